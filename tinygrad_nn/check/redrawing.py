"""New values for the parameters, around those of an example."""

from collections.abc import Iterator

import numpy as np

from ..capture.names import Path
from ..ir import Step, Value
from .case import Case
from .judging import largest
from .known_ops import ARITHMETIC, CHOICES, DIVIDE, NEGATIVE, POWER, RESTRICTED
from .problem import ITERATION, Inputs, with_input
from .search import total_size

TINY = 30  # parameters
ROUNDS = 12  # sets of parameters on which each other iteration of a tiny network is checked
# These pass on a bound: if an argument must be positive, so may the input from which it is computed.
KEEP_BOUNDS = ARITHMETIC | CHOICES | {NEGATIVE}


def redrawn(case: Case, seed: int, nearness: float = 0) -> Inputs:
    """The inputs, with new parameters. A `nearness` between 0 and 1 moves them back towards the example."""
    rng = np.random.default_rng(seed)
    inputs = case.inputs
    for path in case.parameters:
        x = case.array_at(path)
        if case.problem.keeps_scale:
            new = x * rng.uniform(0.5, 1.5, x.shape) * rng.choice([-1, 1], x.shape)
        elif x.size and is_confined(case, path):
            weights = rng.uniform(0.5, 1, x.shape)  # towards the middle, so that no bound is crossed
            new = weights * x + (1 - weights) * rng.uniform(0.5, 1, x.shape) * x.mean()
        else:
            # Tiny weights hide mistakes, and wide layers saturate unless their weights are small.
            least = min(0.5, max((1, *x.shape)) ** -0.5)
            new = x + np.clip(largest(x) / 2, least, 1) * rng.uniform(-1, 1, x.shape)
        inputs = with_input(inputs, path, new + nearness * (x - new))
    return case.copies(inputs)


def on_other_examples(case: Case) -> Iterator[Inputs]:
    """New inputs for each other iteration of a training loop. One example, such as (0, 1), hides much."""
    # A tiny network may have a formula for each weight, and a ReLU that is off hides those behind it.
    rounds = ROUNDS if total_size(case.inputs) <= TINY else 1
    for seed, iteration in enumerate(case.problem.iterations * rounds):
        if iteration is not case.iteration:
            yield redrawn(case, 3000 + seed) | {ITERATION: iteration}


def has_a_domain(step: Step, reached: set[Value]) -> bool:
    """Whether the step is undefined for some values of those of its arguments that are `reached`."""
    if step.op is POWER:
        return not (isinstance(step.args[1], int) and step.args[1] >= 0)
    return step.op in RESTRICTED or (step.op is DIVIDE and step.args[1] in reached)


def is_confined(case: Case, path: Path) -> bool:
    """Whether it is positive and may have to stay so, as a probability or a variance must."""
    if not (case.array_at(path) > 0).all():
        return False
    if not (replay := case.replay) or path not in replay.inputs:
        return True
    reached = replay.program.downstream([replay.inputs[path]], lambda s: s.op.linear or s.op in KEEP_BOUNDS)
    return any(has_a_domain(step, reached) for step in replay.steps if not reached.isdisjoint(step.operands))
