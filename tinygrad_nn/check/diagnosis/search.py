"""Tries the candidates in order, and keeps the one that accounts for the most wrong gradients."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from ..replay import Item
from .activations import derivatives
from .evidence import SHAPE_ERRORS, Block, Evidence, Mistake
from .jacobians import jacobians
from .relations import penalties, relations
from .structure import missed_examples, structure
from .target import Target
from .terms import terms

SECONDS = 3  # of processor time for one search, which only very large or long programs use up


def candidates(evidence: Evidence, block: Block, known: list[Mistake]) -> Iterator[Mistake]:
    """The mistakes that could make the block wrong, besides the `known` ones.

    Two mistakes can give the same numbers. The first is then reported, so the likeliest come first.
    """
    yield from relations(evidence, block, known)
    if not evidence.graph:
        yield from penalties(evidence, block, known)
        return
    target = Target(evidence, evidence.graph, block, known)
    yield from derivatives(target, of_activations=True)
    yield from jacobians(target)
    yield from missed_examples(target)
    yield from terms(target)
    yield from structure(target)
    yield from penalties(evidence, block, known)  # late, since any one wrong entry resembles a penalised bias
    yield from derivatives(target, of_activations=False)


def best(
    options: Iterable[Item], score: Callable[[Item], set[Block]], enough: int
) -> tuple[Item | None, set[Block]]:
    """The first option that accounts for the most blocks, and those blocks. It stops at `enough` blocks."""
    deadline = time.thread_time() + SECONDS
    winner = None
    most = set[Block]()
    for option in options:
        if time.thread_time() >= deadline:
            break
        if len(blocks := score(option)) > len(most):
            winner, most = option, blocks
            if len(most) >= enough:
                break
    return winner, most


class Explanation:
    """The result of the searches: the `mistakes` in the backward pass, if any are found.

    `explained` holds the blocks that it accounts for, of those that are `wrong`.
    """

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.wrong = evidence.sample.wrong if evidence.samples else []
        self.misshapen = [block for block in self.wrong if evidence.sample.is_misshapen(block)]
        self.mistakes: list[Mistake] = []
        self.explained: set[Block] = set()
        if self.wrong and evidence.is_confirmable and self.wrong[0] not in self.misshapen:
            with contextlib.suppress(*SHAPE_ERRORS):
                self.find_mistakes()
            if not self.explained:
                self.find_local_mistake(self.wrong[0])

    def find_mistakes(self) -> None:
        """Finds the mistake nearest the cost, and then mistakes of the same kind wherever else they are."""
        evidence = self.evidence
        known = self.mistakes
        while left := [block for block in self.wrong if block not in self.explained]:
            options = (
                m for m in candidates(evidence, left[0], known) if not known or m.kind == known[0].kind
            )
            enough = len(self.explained) + 1 if known else len(self.wrong)
            mistake, blocks = best(options, partial(evidence.explained, left[0], *known), enough)
            if not mistake or not blocks > self.explained:
                break
            known.append(mistake)
            self.explained = blocks

    def find_local_mistake(self, first: Block) -> None:
        """Each gradient may have a formula of its own, so a mistake may be in only one of them."""
        score = partial(self.evidence.explained, first, everywhere=False)
        mistake, self.explained = best(self.evidence.near_misses, score, len(self.wrong))
        self.mistakes = [mistake] if mistake else []

    @property
    def merit(self) -> tuple[int, int]:
        """It is larger if fewer blocks are left unexplained, and then if fewer mistakes are needed."""
        return len(self.explained) - len(self.wrong), -max(len(self.mistakes), 1)

    @property
    def is_complete(self) -> bool:
        """Whether one mistake accounts for every wrong block."""
        return self.merit == (0, -1)
