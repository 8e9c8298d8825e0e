"""Tests one small edit of the user's recorded derivation, to see whether it makes the gradients right.

This finds mistakes in formulas that were simplified by hand, such as `z3 - Y`. Such a formula stands for
several steps of the cost, so no change to one rule of the backward pass reproduces it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...ir import Program, Step
from ..case import Derivation
from .evidence import SHAPE_ERRORS, Block, Evidence


class Repair(NamedTuple):
    kind: str
    instruction: str  # such as "use a instead of z"
    steps: list[Step]  # each takes the place of the recorded step that has the same result


def corrected(evidence: Evidence, derivation: Derivation, first: Block, repair: Repair) -> set[Block]:
    """The wrong blocks that the repair makes right on every sample.

    There are none if `first` is not among them, or if it makes a right block wrong.
    """
    edited = {step.out: step for step in repair.steps}
    program = Program([edited.get(step.out, step) for step in derivation.after(edited).steps])
    blocks = set(evidence.sample.wrong)
    for sample in evidence.samples:
        values = sample.values | sample.hand_values
        for step in program.steps:
            del values[step.out]
        try:
            for block in sorted(evidence.blocks, key=lambda block: block is not first):
                hand = sample.whole_hand[block.claim]
                if result := derivation.results.get(block.claim):
                    values = program.needed_for([result]).run(values)  # most repairs fail on the first block
                    hand = evidence.gradients.as_ours(block.claim, np.asarray(values[result]))
                if not sample.agrees(block, block.of(hand), sample.true[block]):
                    if block is first or block not in sample.wrong + evidence.sample.wrong:
                        return set()
                    blocks.discard(block)
        except SHAPE_ERRORS:
            return set()
    return blocks
