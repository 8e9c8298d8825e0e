"""Finds the line of the derivation to quote: the first whose result holds the wrong numbers."""

from __future__ import annotations

import itertools

import numpy as np

from ...engine import Array
from ...ir import Line, Step
from ..case import Derivation
from .backward import Graph
from .evidence import Block, Evidence, Mistake
from .factors import exact_factor, is_multiple

MOST_VARIABLES = 40  # nearest the cost, whose δ is looked for in the derivation


class Suspects:
    """The `steps` of the derivation that may hold the mistake in a block.

    They exclude the forward pass, which may be in the same function, and all that a right gradient uses.
    """

    def __init__(self, evidence: Evidence, derivation: Derivation, block: Block) -> None:
        self.evidence, self.sample, cost = evidence, evidence.sample, evidence.replay
        forward = {cost.stacks[step] for step in cost.steps} if cost else set()
        wrong = {block.claim for sample in evidence.samples for block in sample.wrong}
        right = derivation.program.upstream(
            v for claim, v in derivation.results.items() if claim not in wrong
        )
        self.steps = [
            s for s in derivation.steps if derivation.stacks[s] not in forward and s.out not in right
        ]
        self.hand = self.without_penalty = self.sample.hand[block]
        if block in evidence.penalties and not self.sample.is_misshapen(block):
            self.without_penalty = self.hand - evidence.penalties[block]

    def holding(self, numbers: Array) -> dict[Step, float]:
        """The steps whose results are a multiple of these numbers or of their transpose, with the factors."""
        found = {}
        for step in self.steps:
            if step.out.example.size == numbers.size > 1:
                held = np.asarray(self.sample.hand_values[step.out], float)
                for array in (held.T, held):
                    if factor := exact_factor(array.ravel(), numbers.ravel()):
                        found[step] = factor
        return found

    def with_wrong_factor(self, graph: Graph) -> list[Step]:
        """The δ that already have the wrong factor, or else the last places where it could have entered."""
        usual = [1, *self.evidence.gradients.example_counts(graph.replay)]
        named = (value for value in graph.order if value.name and value.step)
        odd = {
            step
            for value in itertools.islice(named, MOST_VARIABLES)
            for step, factor in self.holding(self.sample.backward.true[value]).items()
            if step.out.name and not np.isclose(factor, usual).any()
        }
        return [step for step in self.steps if step in odd] or [*reversed(self.holding(self.without_penalty))]

    def with_wrong_delta(self, graph: Graph, mistake: Mistake) -> list[Step]:
        """The steps that hold the first δ that the mistake makes wrong and that the derivation computes."""
        if not mistake.value or mistake.value not in graph.reach:
            return []
        right, wrong = self.sample.backward.true, self.sample.backward.run(mistake.change)
        affected = (v for v in graph.order if v.name and not is_multiple(wrong[v], right[v]))
        for value in [mistake.value, *itertools.islice(affected, MOST_VARIABLES)]:
            if is_multiple(delta := wrong[value], right[value]):
                return []
            # The derivation may take one example at a time, even if the cost does not.
            parts = [delta, np.atleast_2d(delta)[0], np.atleast_2d(delta.T)[0]]
            if found := [step for part in parts for step in self.holding(part)]:
                return found
        return list(self.holding(self.without_penalty))

    def likeliest(self, mistake: Mistake | None) -> list[Step]:
        """The steps that show the mistake, the best to quote first."""
        found, graph = list[Step](), self.evidence.graph
        if mistake and mistake.kind == "layout" and mistake.afterwards:
            # The right matrix holds the same numbers, so the arrangement must be the same too.
            alike = [step for step in self.holding(self.hand) if step.out.shape == self.hand.shape]
            return [step for step in alike if np.allclose(self.sample.hand_values[step.out], self.hand)]
        if mistake and graph:
            is_factor = mistake.kind in ("scale", "sign") and not mistake.value
            found = self.with_wrong_factor(graph) if is_factor else self.with_wrong_delta(graph, mistake)
        return found or [step for step, factor in self.holding(self.hand).items() if np.isclose(factor, 1)]


def line_to_quote(evidence: Evidence, block: Block, mistake: Mistake | None = None) -> Line | None:
    """The line that shows the mistake, or else the one that computes the block, if either is known."""
    if not (derivation := evidence.case.derivation):
        return None
    for step in Suspects(evidence, derivation, block).likeliest(mistake):
        in_a_small_helper = len(derivation.stacks[step]) <= 2 and not step.out.name
        return derivation.line(step, outermost=in_a_small_helper)
    result = derivation.results.get(block.claim)
    return derivation.line(result.step) if result else None
