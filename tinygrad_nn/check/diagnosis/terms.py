"""Backward passes in which one term of a sum is missing, scaled or overwritten.

A value that is used several times gets the sum of the gradients from all its uses. Each of them is a term.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...engine import Array
from ...ir import Value
from ..known_ops import ADDITIVE, GETITEM, PRODUCTS, TOTALS
from ..replay import groups_by, is_array, number
from .backward import Backward, Change, Edge, Graph, nothing
from .evidence import Mistake, Words
from .expressions import root_of, written
from .factors import exact_factor, fitted, in_words, is_multiple, undoing
from .target import Target

PENALTY = "The penalty's term"


def scaled(factor: float, backward: Backward, edge: Edge) -> Array:
    return factor * backward.vjp(edge)


def overwritten(what: str) -> Words:
    return "overwrite", f"This uses = instead of +=, so only one {what} counts", "Add each one with +=."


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
    right, wrong = target.sample.backward.true, target.sample.backward.run(change)
    named = (value for value in target.graph.order if value.name and value in target.leading)
    return next((v for v in named if np.any(wrong[v]) and not is_multiple(wrong[v], right[v])), None)


class Term:
    """A group of edges, and the `part` of the block's gradient that passes through them."""

    def __init__(self, target: Target, group: list[Edge]) -> None:
        self.target, self.group, self.edge = target, group, group[0]
        self.part, self.symbols = target.current - target.without(group), target.evidence.symbols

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
            return "wrong-derivative", description, "Differentiate the activation again, one step at a time."
        what = self.name()
        if factor == 0 and self.is_running_total():
            return overwritten("iteration of the loop")
        if factor == 0:
            return "missing-term", f"{what} is missing", self.how_to_add(what)
        if math.isclose(factor, -1, rel_tol=1e-4):
            return "sign", f"{what} has the wrong sign", "Negate it."
        description = f"{what} is multiplied by {in_words(factor, self.symbols)}"
        return "scale" if self.is_main() else "scaled-term", description, undoing(factor, self.symbols)

    def is_running_total(self) -> bool:
        """Whether the edge leads to the earlier value of a number that a loop adds to."""
        step, total, sites = self.edge.step, self.edge.operand, self.target.replay.sites
        return bool(
            total.step and step.op in ADDITIVE and not is_array(total) and sites[total.step] == sites[step]
        )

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
        while not result.name and graph.incoming[result]:
            result = graph.incoming[result][-1].step.out
        source, end = written(value), result.name or ("the result" if result.shape else "the cost")
        way = "from" if root_of(value).name else "through"
        return f"The path {way} {source} into {'the next ' * (source == end)}{end}"

    def how_to_add(self, what: str) -> str:
        block = self.target.block
        if what != PENALTY or not block.claim.path:
            return "Add it, with += and not =: a value that is used twice gets the sum of both gradients."
        weights = np.where(self.part != 0, self.target.sample.point(block), 0)
        if not (rate := exact_factor(self.part, weights)):
            return "Add its gradient."
        exception = "" if np.all(self.part) else ", except for the bias"
        return f"Add {in_words(rate, self.symbols)} * {block.name}{exception}."


def overwrites(target: Target) -> Iterator[Mistake]:
    """`=` is written for `+=`, or a loop misses an example. The cost itself need not have the loop."""
    for group in target.groups:
        if group[0].step.op is GETITEM:
            for order in (group, group[::-1]):
                yield target.on_edges(group, partial(last_write_only, order), *overwritten("use of an entry"))
        uses = groups_by(group, lambda edge: root_of(edge.operand))
        if len(uses) < len(group) and len({target.replay.sites[edge.step] for edge in group}) == 1:
            for end in (0, -1):
                lost = [edge for edges in uses for edge in edges if edge is not edges[end]]
                yield target.on_edges(lost, nothing, *overwritten("iteration of the loop"))
    for group in target.groups:
        step = group[0].step
        is_broadcast = step.op.elementwise and group[0].operand.shape != step.out.shape
        if step.op in PRODUCTS | TOTALS or is_broadcast:
            for axis in np.flatnonzero(np.array(step.out.shape) > 1).tolist():
                for end, which in [(-1, "last"), (0, "first")]:
                    yield target.on_edges(
                        group, partial(some_examples, axis, end, True), *overwritten("example")
                    )
                    words = "missing-term", f"The {which} example is missing", "Check the loop's range."
                    yield target.on_edges(group, partial(some_examples, axis, end, False), *words)


def some_examples(axis: int, end: int, only: bool, backward: Backward, edge: Edge) -> Array:
    """The gradient from only the example at one end of the axis, or from all but that one."""
    g = backward.upstream(edge)
    is_at_end = np.zeros(g.shape, bool)
    np.moveaxis(is_at_end, axis, 0)[end] = True
    return backward.vjp(edge, np.where(is_at_end == only, g, 0))


def last_write_only(order: list[Edge], backward: Backward, edge: Edge) -> Array:
    """The gradient of an indexed array, in the entries that no later edge overwrites."""
    sent = nothing(backward, edge)
    for write in order[order.index(edge) :]:
        if write.operand is edge.operand:
            sent[*backward.arguments(write.step)[1:]] = backward.upstream(edge) if write == edge else 0
    return sent
