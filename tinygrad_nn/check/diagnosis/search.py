"""Tries the candidates in order, and keeps the one that accounts for the most wrong gradients."""

import contextlib
import time
from collections.abc import Iterator
from typing import NamedTuple

from .activations import derivatives
from .evidence import Block, Evidence, Mistake
from .jacobians import jacobians
from .relations import penalties, relations
from .structure import missed_examples, with_rules, wrong_rules
from .target import Target
from .terms import terms

SECONDS = 3  # of processor time for one search, which only very large or long programs use up
# What a candidate may raise if it does not fit the shapes.
SHAPE_ERRORS = (ValueError, IndexError, TypeError, AttributeError, ArithmeticError)


class Explanation(NamedTuple):
    """The mistake that best accounts for the evidence, if any reproduces the first wrong block."""

    evidence: Evidence
    mistake: Mistake | None
    unexplained: int  # how many wrong blocks it does not reproduce


def candidates(evidence: Evidence) -> Iterator[Mistake]:
    """The mistakes that could make the first wrong block wrong.

    Two mistakes can give the same numbers. The first is then reported, so the likeliest come first.
    """
    block = evidence.wrong[0]
    yield from relations(evidence, block)
    if not evidence.graph:
        yield from penalties(evidence, block)
        return
    target = Target(evidence, evidence.graph, block)
    yield from derivatives(target, of_activations=True)
    yield from jacobians(target)
    yield from with_rules(target, missed_examples)
    yield from terms(target)
    yield from with_rules(target, wrong_rules)
    # This comes late, since any one wrong entry resembles a penalised bias.
    yield from penalties(evidence, block, target.penalty)
    yield from derivatives(target, of_activations=False)


def faults_of(mistake: Mistake, evidence: Evidence) -> tuple[bool, int] | None:
    """Whether it would make a right block wrong, and how many wrong ones it does not reproduce.

    It is None unless the first wrong block is reproduced on every sample. To make a right block wrong does
    not rule a mistake out, because each gradient may have a formula of its own.
    """
    wrong = evidence.wrong
    first = wrong[0]
    spoilt: set[Block] = set()
    missed: set[Block] = set()
    for sample in evidence.samples:
        # Most candidates fail on the first block, which takes only a part of the backward pass.
        if not sample.agrees(first, sample.predict(mistake, first.claim.values)[first]):
            return None
        differing = {block for block, x in sample.predict(mistake).items() if not sample.agrees(block, x)}
        spoilt |= differing.difference(wrong, sample.wrong)
        missed |= differing.intersection(wrong)
    return bool(spoilt and mistake.change), len(missed)


def explanation_of(evidence: Evidence) -> Explanation:
    """Finds the first candidate with the fewest faults. It stops at one that has none."""
    wrong = evidence.wrong
    best = None
    fewest = True, len(wrong)
    if wrong and evidence.is_confirmable and not evidence.sample.is_misshapen(wrong[0]):
        deadline = time.thread_time() + SECONDS
        with contextlib.suppress(*SHAPE_ERRORS):
            for mistake in candidates(evidence):
                if time.thread_time() >= deadline:
                    break
                with contextlib.suppress(*SHAPE_ERRORS):
                    if (faults := faults_of(mistake, evidence)) and faults < fewest:
                        best = mistake
                        fewest = faults
                if not any(fewest):
                    break
    return Explanation(evidence, best, fewest[1])
