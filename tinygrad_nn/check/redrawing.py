"""New values for the parameters, around those of an example."""

from __future__ import annotations

import numpy as np

from ..capture.names import Path
from ..ir import Step, Value
from .case import Case
from .judging import largest
from .problem import Inputs, with_input

PARTIAL = ("log", "log1p", "log2", "log10", "sqrt", "reciprocal", "xlogy", "arcsin", "arccos", "arctanh")
ARITHMETIC = ("subtract", "multiply", "divide", "negative", "clip", "maximum", "minimum")


def redrawn(case: Case, seed: int, nearness: float = 0) -> Inputs:
    """`nearness` takes them that share of the way back to the example."""
    rng, inputs = np.random.default_rng(seed), case.inputs
    for path in case.parameters:
        x = case.array_at(path)
        if x.size and is_confined(case, path):
            shares = rng.uniform(0.5, 1, x.shape)  # towards the middle, so that no bound is crossed
            new = shares * x + (1 - shares) * rng.uniform(0.5, 1, x.shape) * x.mean()
        else:
            # Tiny weights hide mistakes, and wide layers saturate unless their weights are small.
            least = min(0.5, max((1, *x.shape)) ** -0.5)
            new = x + np.clip(largest(x) / 2, least, 1) * rng.uniform(-1, 1, x.shape)
        new = new + nearness * (x - new)
        inputs = with_input(inputs, path, new)
    return case.copies(inputs)


def has_a_domain(step: Step, reached: set[Value]) -> bool:
    if step.op.name == "power":
        return not (isinstance(step.args[1], int) and step.args[1] >= 0)
    return step.op.name in PARTIAL or (step.op.name == "divide" and step.args[1] in reached)


def is_confined(case: Case, path: Path) -> bool:
    """Whether it is positive and may have to stay so, as a probability or a variance must."""
    if not (case.array_at(path) > 0).all():
        return False
    if case.replay is None or path not in case.replay.recording.inputs:
        return True
    reached = {case.replay.recording.inputs[path]}
    for step in case.replay.steps:
        if not reached.isdisjoint(step.operands):
            if has_a_domain(step, reached):
                return True
            if step.op.linear or step.op.name in ARITHMETIC:
                reached.add(step.out)
    return False
