"""Tries the candidates in order, and keeps the one that accounts for the most wrong gradients."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator

from .activations import derivatives
from .evidence import Block, Evidence, Mistake
from .jacobians import jacobians
from .relations import penalties, relations
from .structure import missed_examples, structure
from .target import Target
from .terms import terms

SECONDS = 3  # of processor time for one search, which only very large or long programs use up
# What a candidate may raise if it does not fit the shapes.
SHAPE_ERRORS = (ValueError, IndexError, TypeError, AttributeError, ArithmeticError)


def candidates(evidence: Evidence, block: Block) -> Iterator[Mistake]:
    """The mistakes that could make the block wrong.

    Two mistakes can give the same numbers. The first is then reported, so the likeliest come first.
    """
    yield from relations(evidence, block)
    if not evidence.graph:
        yield from penalties(evidence, block)
        return
    target = Target(evidence, evidence.graph, block)
    yield from derivatives(target, of_activations=True)
    yield from jacobians(target)
    yield from missed_examples(target)
    yield from terms(target)
    yield from structure(target)
    yield from penalties(evidence, block)  # late, since any one wrong entry resembles a penalised bias
    yield from derivatives(target, of_activations=False)


class Explanation:
    """The `mistake` that best accounts for the `wrong` blocks, if any reproduces the first of them.

    `unexplained` counts the wrong blocks that it does not reproduce.
    """

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.wrong = evidence.sample.wrong if evidence.samples else []
        self.mistake: Mistake | None = None
        self.unexplained = len(self.wrong)
        if self.wrong and evidence.is_confirmable and not evidence.sample.is_misshapen(self.wrong[0]):
            with contextlib.suppress(*SHAPE_ERRORS):
                self.search()

    def search(self) -> None:
        """Keeps the first candidate with the fewest faults. It stops at one that has none."""
        deadline = time.thread_time() + SECONDS
        fewest = True, len(self.wrong)
        for mistake in candidates(self.evidence, self.wrong[0]):
            if time.thread_time() >= deadline:
                return
            with contextlib.suppress(*SHAPE_ERRORS):
                if (faults := self.faults(mistake)) and faults < fewest:
                    self.mistake, self.unexplained, fewest = mistake, faults[1], faults
            if not any(fewest):
                return

    def faults(self, mistake: Mistake) -> tuple[bool, int] | None:
        """Whether it would make a right block wrong, and how many wrong ones it does not reproduce.

        It is None unless the first wrong block is reproduced on every sample. To make a right block wrong
        does not rule a mistake out, because each gradient may have a formula of its own.
        """
        first = self.wrong[0]
        spoilt, missed = set[Block](), set[Block]()
        for sample in self.evidence.samples:
            # Most candidates fail on the first block, which takes only a part of the backward pass.
            if not sample.agrees(first, sample.predict(mistake, first.claim.values)[first]):
                return None
            differing = {block for block, x in sample.predict(mistake).items() if not sample.agrees(block, x)}
            spoilt |= differing.difference(self.wrong, sample.wrong)
            missed |= differing.intersection(self.wrong)
        return bool(spoilt and mistake.change), len(missed)
