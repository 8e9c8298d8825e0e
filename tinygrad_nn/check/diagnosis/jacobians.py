"""Softmax and normalisation mix the entries of a row, so their derivative is a matrix."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...engine import Array
from ...ir import Program, Value
from ...ir.chains import Chain, runs
from ...ops.probability import softmax
from ...transforms import jacobian
from .derivatives import grouped, guess, passed_on
from .evidence import Mistake
from .graph import Change, Edge, Graph, Pass, nothing
from .paths import PRODUCTS, TOTALS

LARGEST = 400  # entries of the input


def mixes(chain: Chain) -> bool:
    is_plain = all(step.op.elementwise or step.op.name in ("reshape", "transpose") for step in chain.steps)
    return not is_plain and 1 < chain.input.example.size <= LARGEST


def times_diagonal(backward: Pass, chain: Chain) -> Array:
    made = {step.out for step in chain.steps}
    constants = {v: backward.values[v] for step in chain.steps for v in step.operands if v not in made}
    x = backward.values[chain.input]
    matrix = jacobian(lambda x: Program(chain.steps).run({**constants, chain.input: x})[chain.output])(x)
    return passed_on(backward, chain) * matrix.reshape(x.size, x.size).diagonal().reshape(x.shape)


def jacobians(graph: Graph, goal: set[Value]) -> Iterator[Mistake]:
    found = runs(graph.replay.program, graph.varying, lambda s: s.op.name not in PRODUCTS)
    for group in grouped(graph, [chain for options in found for chain in options if mixes(chain)], goal):
        x, y, name = group[0].input.example, group[0].output.example, group[0].output.name or "this step"
        means = [step for chain in group for step in chain.steps if step.op.name in TOTALS]
        repair = "Each output depends on every input of its row."
        if any(np.allclose(softmax(x, axis), y) for axis in range(x.ndim)):
            name, repair = "the softmax", f"{repair} The gradient is p * (g - sum(g * p)), row by row."
            story = "the softmax's derivative is left out"
            yield guess(graph, group, passed_on, "missing-derivative", story, repair)
        elif len(means) > len(group):
            story = f"the means and sums inside {name} are treated as constants"
            mistake = guess(graph, group, passed_on, "missing-term", story, "Add the paths through them.")
            mistake.change = Change({Edge(step, 0): nothing for step in means})
            yield mistake
        story = f"only the diagonal of {name}'s Jacobian is used"
        yield guess(graph, group, times_diagonal, "wrong-derivative", story, repair)
