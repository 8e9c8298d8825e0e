"""The search from the other side: one small edit to the user's recorded derivation that makes it right.

It finds slips in formulas that were simplified by hand, such as `z3 - Y`, which match no rule of the cost's.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...engine import Array
from ...ir import Step, Value
from ..claims import Claim
from ..replay import Replay
from .evidence import MISFITS, Block, Evidence
from .graph import Edit, arguments


class Repair(NamedTuple):
    kind: str
    story: str  # follows "Yours becomes right if"
    edits: dict[Step, Any]  # a new Step, an Edit, or a function of the old one's arguments


class Workbench(NamedTuple):
    """Runs the recorded derivation with edits, to see which of its wrong blocks come right."""

    evidence: Evidence
    replay: Replay
    outputs: dict[Claim, Value]
    block: Block

    def run(self, edits: dict[Step, Any], values: dict[Value, Array]) -> dict[Value, Array]:
        for step in self.replay.after([], edits).steps:
            edit = edits.get(step, step)
            function, source = (edit.op, edit) if isinstance(edit, Step | Edit) else (edit, step)
            values[step.out] = function(*arguments(source, values))
        return values

    def mended(self, repair: Repair) -> set[Block]:
        """The wrong blocks that it makes right on every scene, if it breaks none."""
        evidence, mended = self.evidence, set(self.evidence.scene.wrong)
        for scene in evidence.scenes:
            try:
                values = self.run(repair.edits, scene.values | scene.hand_values)
                for block in sorted(evidence.blocks, key=lambda block: block is not self.block):
                    hand = scene.whole_hand[block.claim]
                    if block.claim in self.outputs:
                        result = np.asarray(values[self.outputs[block.claim]])
                        hand = evidence.gradients.as_ours(block.claim, result)
                    if not scene.agrees(block, block.of(hand), scene.true[block]):
                        if block is self.block or block not in {*scene.wrong, *evidence.scene.wrong}:
                            return set()
                        mended.discard(block)
            except MISFITS:  # the edit does not fit the shapes
                return set()
        return mended
