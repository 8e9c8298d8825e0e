"""Backward passes that treat a softmax or a normalisation as if it were elementwise.

These functions mix the entries of a row, so their derivative is a matrix: the Jacobian.
"""

from collections.abc import Iterator

import numpy as np

from ...engine import Array
from ...ir import Program
from ...ir.chains import Chain, runs
from ...ops.probability import softmax
from ...transforms import jacobian
from ..known_ops import PRODUCTS, RESHAPE, TOTALS, TRANSPOSE
from .activations import passed_on
from .backward import Backward, Change, Edge, nothing
from .evidence import Mistake
from .target import Target

LARGEST = 400  # entries of the input


def mixes(chain: Chain) -> bool:
    """Whether it mixes entries, and is small enough for its Jacobian to be computed."""
    is_plain = all(step.op.elementwise or step.op in (RESHAPE, TRANSPOSE) for step in chain.steps)
    return not is_plain and 1 < chain.input.size <= LARGEST


def times_diagonal(chain: Chain, backward: Backward, edge: Edge) -> Array:
    constants = {value: x for value, x in backward.values.items() if value.step not in chain.steps}
    x = backward.values[chain.input]
    matrix = jacobian(lambda x: Program(chain.steps).run({**constants, chain.input: x})[chain.output])(x)
    return passed_on(chain, backward, edge) * matrix.reshape(x.size, x.size).diagonal().reshape(x.shape)


def jacobians(target: Target) -> Iterator[Mistake]:
    """The Jacobian is left out, the sums inside it are treated as constants, or only its diagonal is used."""
    found = runs(target.replay.program, target.graph.varying, lambda step: step.op not in PRODUCTS)
    for group in target.chain_groups([chain for options in found for chain in options if mixes(chain)]):
        first = group[0]
        x = first.input.example
        name = first.output.name or "this step"
        sums: Change = {
            Edge(step, 0): nothing for chain in group for step in chain.steps if step.op in TOTALS
        }
        if any(np.allclose(softmax(x, axis), first.output.example) for axis in range(x.ndim)):
            name = "the softmax"
            yield target.on_chains(
                group, passed_on, "missing-derivative", "The softmax's derivative is missing"
            )
        elif len(sums) > len(group):
            description = f"The means and sums inside {name} are treated as constants"
            yield Mistake("missing-term", description, first.input, sums)
        description = f"Only the diagonal of {name}'s Jacobian is used"
        yield target.on_chains(group, times_diagonal, "wrong-derivative", description)
