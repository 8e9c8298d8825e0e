"""Finds the line of the derivation to quote: the first whose result holds the wrong numbers."""

from __future__ import annotations

import itertools

import numpy as np

from ...engine import Array
from ...ir import Line, Step, Value
from ..claims import Claim
from ..replay import Replay
from .evidence import Block, Evidence, Mistake
from .factors import exact_factor, is_multiple
from .graph import Pass

MOST_VARIABLES = 40  # nearest the cost, whose δ is looked for in the derivation


class Finder:
    def __init__(
        self, evidence: Evidence, derivation: Replay, outputs: dict[Claim, Value], block: Block
    ) -> None:
        self.evidence, self.scene = evidence, evidence.scene
        # Not the forward pass, which the same function may hold, nor what a right gradient uses.
        cost, stacks = evidence.replay, derivation.recording.stacks
        forward = {cost.recording.stacks[step] for step in cost.steps} if cost else set()
        wrong = {block.claim for scene in evidence.scenes for block in scene.wrong}
        sound = set().union(
            *(derivation.before(value) for claim, value in outputs.items() if claim not in wrong)
        )
        self.suspects = [s for s in derivation.steps if stacks[s] not in forward and s.out not in sound]
        self.hand = self.but_penalty = self.scene.hand[block]
        if block in evidence.penalties and self.hand.shape == evidence.penalties[block].shape:
            self.but_penalty = self.hand - evidence.penalties[block]

    def holders(self, numbers: Array) -> dict[Step, float]:
        """The steps whose results are a multiple of these numbers, with the factors."""
        found = {}
        for step in self.suspects:
            if step.out.example.size == numbers.size > 1:
                held = np.asarray(self.scene.hand_values[step.out], float)
                for flat in (held.T.ravel(), held.ravel()):
                    if factor := exact_factor(flat, numbers.ravel()):
                        found[step] = factor
        return found

    def with_factor(self, right: Pass) -> list[Step]:
        """A δ that already has the stray factor, or else the last place where it could have come in."""
        usual = [1, *self.evidence.gradients.example_counts(right.graph.replay)]
        named = (value for value in right.graph.outgoing if value.name)
        odd = {
            step
            for value in itertools.islice(named, MOST_VARIABLES)
            for step, factor in self.holders(right.gradients[value]).items()
            if step.out.name and not np.isclose(factor, usual).any()
        }
        return [step for step in self.suspects if step in odd] or [*reversed(self.holders(self.but_penalty))]

    def with_wrong_delta(self, right: Pass, mistake: Mistake) -> list[Step]:
        """Of the δ that the mistake spoils, the first that the derivation computes."""
        if mistake.value not in right.gradients:
            return []
        assert mistake.value is not None
        wrong = right.changed(mistake.change).gradients
        spoilt = (v for v in right.graph.order if v.name and not is_multiple(wrong[v], right.gradients[v]))
        for value in [mistake.value, *itertools.islice(spoilt, MOST_VARIABLES)]:
            if is_multiple(delta := wrong[value], right.gradients[value]):
                return []
            # The derivation may go example by example where the cost does not.
            parts = [delta, np.atleast_2d(delta)[0], np.atleast_2d(delta.T)[0]]
            if found := [step for part in parts for step in self.holders(part)]:
                return found
        return list(self.holders(self.but_penalty))

    def steps(self, mistake: Mistake | None) -> list[Step]:
        found, right = list[Step](), self.scene.right
        if mistake is not None and mistake.kind == "layout" and mistake.afterwards:
            # The right matrix holds the same numbers, so only the very same arrangement counts.
            alike = [step for step in self.holders(self.hand) if step.out.shape == self.hand.shape]
            return [step for step in alike if np.allclose(self.scene.hand_values[step.out], self.hand)]
        if mistake is not None and right is not None:
            is_factor = mistake.kind in ("scale", "sign") and mistake.value is None
            found = self.with_factor(right) if is_factor else self.with_wrong_delta(right, mistake)
        return found or [step for step, factor in self.holders(self.hand).items() if np.isclose(factor, 1)]


def hand_line(evidence: Evidence, block: Block, mistake: Mistake | None = None) -> Line | None:
    if evidence.case.hand_replay is None:
        return None
    derivation, outputs = evidence.case.hand_replay
    for step in Finder(evidence, derivation, outputs, block).steps(mistake):
        in_a_small_helper = len(derivation.recording.stacks[step]) <= 2 and not step.out.name
        return derivation.line(step, outermost=in_a_small_helper)
    return derivation.line(outputs[block.claim].step) if block.claim in outputs else None
