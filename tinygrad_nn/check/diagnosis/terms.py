"""Backward passes in which one term of a sum is missing or scaled.

A value that is used several times gets the sum of the gradients from all its uses. Each of them is a term.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...engine import Array
from ...ir import Value
from ..known_ops import TOTALS
from ..replay import number
from .backward import Backward, Change, Edge, Graph
from .evidence import Mistake, Words
from .expressions import root_of, written
from .factors import fitted, in_words, is_multiple
from .target import Target

PENALTY = "The penalty's term"


def scaled(factor: float, backward: Backward, edge: Edge) -> Array:
    return factor * backward.vjp(edge)


def is_branch(graph: Graph, group: list[Edge]) -> bool:
    """Whether the group starts or ends a path. All edges along one path have the same effect."""
    edge = group[0]
    is_join = any(len(graph.incoming[end.operand]) > 1 for end in (edge, group[-1]))
    is_split = len(graph.outgoing[edge.step.out]) > 1
    are_sums = len(group) > 1 and edge.step.op in TOTALS
    return is_join or is_split or are_sums or edge.operand in graph.sources


def terms(target: Target) -> Iterator[Mistake]:
    """One term is multiplied by a constant, which may be 0 or -1."""
    groups = [group for group in target.groups if is_branch(target.graph, group)]
    groups.sort(key=lambda group: group[0].step in target.inside_activations)
    # The first or the last iteration of a loop may be wrong alone.
    groups += [[edge] for group in groups if len(group) > 2 for edge in (group[0], group[-1])]
    for group in groups:
        term = Term(target, group)
        for factor in term.factors():
            mistake = target.on_edges(group, partial(scaled, factor), *term.words(factor))
            mistake.value = None if term.is_main() else first_affected(target, mistake.change)
            yield mistake


def first_affected(target: Target, change: Change) -> Value | None:
    """The variable at which the wrong term is first added to the right ones."""
    right = target.sample.backward.true
    wrong = target.sample.backward.run(change)
    named = (value for value in target.graph.outgoing if value.name and value in target.leading)
    return next((v for v in named if np.any(wrong[v]) and not is_multiple(wrong[v], right[v])), None)


class Term:
    """A group of edges, and the `part` of the block's gradient that passes through them."""

    def __init__(self, target: Target, group: list[Edge]) -> None:
        self.target, self.group, self.edge = target, group, group[0]
        self.part = target.current - target.without(group)
        self.symbols = target.evidence.symbols

    def factors(self) -> list[float]:
        """The factors to try. The gradient is linear in what one edge sends, so least squares finds it."""
        sample, block, current = self.target.sample, self.target.block, self.target.current
        excess = fitted(sample.hand[block] - current, self.part)
        if excess is None or np.abs(self.part).max() <= sample.tolerances[block] / 100:
            return []
        if sample.agrees(block, current + excess * self.part):
            return [0.0 if abs(1 + excess) < 1e-4 else 1 + excess]
        # In a recurrence the factor is applied again at each step, so only the usual ones can be tried.
        count = next(iter(self.symbols.values()))
        left_out = [1 / factor for factor in map(number, self.edge.step.args) if factor]
        return [-1, 2, 0.5, count, 1 / count, *left_out] if len(self.group) > 1 else []

    def is_main(self) -> bool:
        """Whether it is all of the gradient, apart from the penalty."""
        current = self.target.current
        if current.size == 1:  # any one number is a multiple of any other
            return np.allclose(self.part, current, atol=0)
        return is_multiple(self.part, current) or is_multiple(self.part, current - self.target.penalty)

    def words(self, factor: float) -> Words:
        if self.edge.step in self.target.inside_activations:
            description = f"One part of an activation's derivative is {'wrong' if factor else 'missing'}"
            return "wrong-derivative", description
        what = self.name()
        if factor == 0:
            return "missing-term", f"{what} is missing"
        if math.isclose(factor, -1, rel_tol=1e-4):
            return "sign", f"{what} has the wrong sign"
        description = f"{what} is multiplied by {in_words(factor, self.symbols)}"
        return "scale" if self.is_main() else "scaled-term", description

    def name(self) -> str:
        """What to call the term, as the start of a sentence."""
        graph, value, result = self.target.graph, self.edge.operand, self.edge.step.out
        if is_multiple(self.part, self.target.penalty):
            return PENALTY
        if self.is_main():
            return "The error's term" if self.target.penalty.any() else "The gradient"
        if not value.shape and len(self.group) == 1:
            while not value.name and len(graph.outgoing[value]) == 1:
                value = graph.outgoing[value][0].operand
            return (
                f"The cost's term {value.name}" if value.name and not value.shape else "One term of the cost"
            )
        while not result.name and result is not graph.output:
            result = graph.incoming[result][-1].step.out
        source = written(value)
        end = result.name or ("the result" if result.shape else "the cost")
        way = "from" if root_of(value).name else "through"
        return f"The path {way} {source} into {'the next ' * (source == end)}{end}"
