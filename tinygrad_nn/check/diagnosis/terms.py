"""Backward passes in which one term is left out, scaled or written over."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...engine import Array
from ...ir import Step, Value
from ..replay import groups_by, is_array, number
from .evidence import SUMS, Mistake
from .factors import exact_factor, fitted, in_words, is_multiple, symbols_of, undoing
from .graph import Change, Edge, Pass, arguments, nothing
from .paths import PRODUCTS, TOTALS, Paths, root_of, written

PENALTY = "the penalty's term"


def scaled(factor: float, backward: Pass, edge: Edge) -> Array:
    return factor * backward.pull(edge)


def overwritten(what: str) -> tuple[str, str, str]:
    return (
        "overwrite",
        f"= is written for +=, so that only one {what} counts",
        "Add each one's share with +=.",
    )


class Terms:
    """The gradient is linear in what any one edge sends, so that edge's factor can be solved for."""

    def __init__(self, paths: Paths, inside_activations: set[Step]) -> None:
        self.paths, self.graph, self.inside_activations = paths, paths.graph, inside_activations
        self.symbols = symbols_of(paths.evidence.gradients)

    def is_fork(self, group: list[Edge]) -> bool:
        """Along a path that does not branch, all edges have the same effect."""
        graph, edge = self.graph, group[0]
        is_join = any(len(graph.incoming[end.operand]) > 1 for end in (edge, group[-1]))
        is_split = len(graph.outgoing[edge.step.out]) > 1
        are_sums = len(group) > 1 and edge.step.op.name in TOTALS
        return is_join or is_split or are_sums or edge.operand in graph.sources

    def guesses(self) -> Iterator[Mistake]:
        paths = self.paths
        forks = sorted(filter(self.is_fork, paths.groups), key=lambda g: g[0].step in self.inside_activations)
        ends = [[edge] for group in forks if len(group) > 2 for edge in (group[0], group[-1])]
        for group in forks + ends:
            share = paths.start - paths.without(group)
            for factor in self.factors(group, share):
                mistake = paths.guess(group, partial(scaled, factor), *self.words(group, share, factor))
                mistake.value = None if self.is_main(share) else self.entry(mistake.change)
                yield mistake

    def factors(self, group: list[Edge], share: Array) -> list[float]:
        scene, block, start = self.paths.scene, self.paths.block, self.paths.start
        excess = fitted(scene.hand[block] - start, share)
        if excess is None or np.abs(share).max() <= scene.tolerances[block] / 100:
            return []
        if scene.agrees(block, start + excess * share):
            return [0.0 if abs(1 + excess) < 1e-4 else 1 + excess]
        # Round a recurrence the factor compounds, so only the usual ones can be tried.
        count = next(iter(self.symbols.values()))
        left_out = [1 / factor for factor in map(number, group[0].step.args) if factor]
        return [-1, 2, 0.5, count, 1 / count, *left_out] if len(group) > 1 else []

    def is_main(self, share: Array) -> bool:
        """Whether it is all of the gradient, but for the penalty."""
        start = self.paths.start
        if start.size == 1:  # any one number is a multiple of any other
            return bool(np.allclose(share, start, atol=0))
        return is_multiple(share, start) or is_multiple(share, start - self.paths.penalty)

    def entry(self, change: Change) -> Value | None:
        """The variable at which the wrong term first joins the right ones."""
        right = self.paths.scene.right
        assert right is not None
        wrong = right.changed(change).gradients
        for value in filter(self.paths.leads_on, self.graph.order):
            if value.name and np.any(wrong[value]) and not is_multiple(wrong[value], right.gradients[value]):
                return value
        return None

    def words(self, group: list[Edge], share: Array, factor: float) -> tuple[str, str, str]:
        edge, what = group[0], self.described(group, share)
        if edge.step in self.inside_activations:
            story = f"one part of an activation's derivative is {'mistaken' if factor else 'left out'}"
            return "wrong-derivative", story, "Differentiate the activation again, piece by piece."
        if factor == 0 and self.is_running_total(edge):
            return overwritten("turn of the loop")
        if factor == 0:
            return "missing-term", f"{what} is left out", self.adding(what, share)
        if math.isclose(factor, -1, rel_tol=1e-4):
            return "sign", f"{what} has the wrong sign", "Negate it."
        story = f"{what} is multiplied by {in_words(factor, self.symbols)}"
        return "scale" if self.is_main(share) else "scaled-term", story, undoing(factor, self.symbols)

    def is_running_total(self, edge: Edge) -> bool:
        before = edge.operand.step
        if before is None or edge.step.op.name not in SUMS or is_array(edge.operand):
            return False
        return self.graph.site(before) == self.graph.site(edge.step)

    def described(self, group: list[Edge], share: Array) -> str:
        graph, value, target = self.graph, group[0].operand, group[0].step.out
        if is_multiple(share, self.paths.penalty):
            return PENALTY
        if self.is_main(share):
            return "the error's term" if self.paths.penalty.any() else "the gradient"
        if not value.shape and len(group) == 1:
            while not value.name and len(graph.outgoing.get(value, ())) == 1:
                value = graph.outgoing[value][0].operand
            return (
                f"the cost's term {value.name}" if value.name and not value.shape else "one term of the cost"
            )
        while not target.name and graph.incoming[target]:
            target = graph.incoming[target][-1].step.out
        source, end = written(value), target.name or ("the result" if target.shape else "the cost")
        way = "from" if root_of(value).name else "through"
        return f"the path {way} {source} into {'the next ' * (source == end)}{end}"

    def adding(self, what: str, share: Array) -> str:
        block = self.paths.block
        if what != PENALTY or block.claim.path is None:
            return "Add it, with += and not =: a value that is used twice gets the sum of both gradients."
        weights = np.where(share != 0, self.paths.scene.point(block), 0)
        if not (rate := exact_factor(share, weights)):
            return "Add its gradient."
        but = "" if np.all(share) else ", but for the bias"
        return f"Add {in_words(rate, self.symbols)} * {block.name}{but}."


def overwrites(paths: Paths) -> Iterator[Mistake]:
    """`=` for `+=`, whether or not the cost itself has the loop."""
    for group in paths.groups:
        if group[0].step.op.name == "getitem":
            for order in (group, group[::-1]):
                yield paths.guess(group, partial(last_write_wins, order), *overwritten("use of an entry"))
        uses = groups_by(group, lambda edge: root_of(edge.operand))
        if len(uses) < len(group) and len({paths.graph.site(edge.step) for edge in group}) == 1:
            for end in (0, -1):
                lost = [edge for edges in uses for edge in edges if edge is not edges[end]]
                yield paths.guess(lost, nothing, *overwritten("turn of the loop"))
    for group in paths.groups:
        step = group[0].step
        is_broadcast = step.op.elementwise and group[0].operand.shape != step.out.shape
        if step.op.name in PRODUCTS + TOTALS or is_broadcast:
            for axis in np.flatnonzero(np.array(step.out.shape) > 1).tolist():
                for end, which in [(-1, "last"), (0, "first")]:
                    yield paths.guess(group, partial(some_examples, axis, end, True), *overwritten("example"))
                    words = "missing-term", f"the {which} example is left out", "Mind the loop's range."
                    yield paths.guess(group, partial(some_examples, axis, end, False), *words)


def some_examples(axis: int, end: int, only: bool, backward: Pass, edge: Edge) -> Array:
    """Only the example at one end, or all but that one."""
    g = backward.upstream(edge)
    is_at_end = np.zeros(g.shape, bool)
    np.moveaxis(is_at_end, axis, 0)[end] = True
    return backward.pull(edge, np.where(is_at_end == only, g, 0))


def last_write_wins(order: list[Edge], backward: Pass, edge: Edge) -> Array:
    def index(edge: Edge) -> Any:
        return tuple(arguments(edge.step, backward.values)[1:])

    sent = np.zeros(edge.operand.shape)
    sent[index(edge)] = backward.upstream(edge)
    for later in order[order.index(edge) + 1 :]:
        if later.operand is edge.operand:
            sent[index(later)] = 0
    return sent
