"""A plan for one tile of rows, as code that runs down any number of rows on every core."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...engine import Array, are_alike
from ..errors import RunsPlain
from ..loops.fusion import fuse
from ..loops.lower import lower
from ..loops.memory import LINE, may_overwrite, rounded_up
from ..loops.stages import Stage
from ..loops.statements import View, link
from ..loops.tiling import CORE_TIME, GAP, work_of
from ..plan import Plan
from .machine import cpu
from .runtime import address_of, cores, runtime
from .table import Address, Row, Table

PARTS = 4  # for each core, so that one that starts late, or is shared with BLAS, delays no other


class Repeated(Table):
    """A kernel for matrices of any height. It raises `RunsPlain` if the plan does not go row by row.

    The inputs that `has_rows` marks have a row for each row of the outputs, and the others are the same for
    every row. Outputs that replace inputs come first, as do those inputs.
    """

    def __init__(self, plan: Plan, tile: int, has_rows: Sequence[bool]) -> None:
        self.plan, self.tile = plan, tile
        # Each tile has failure flags of its own, as outputs, since the cores would race for a shared one.
        outputs = plan.outputs + plan.assertions
        statements, failure = lower(replace(plan, outputs=outputs, assertions=[]), cpu().vector_bytes)
        link(statements)
        schedule = fuse([Stage(statements=statements)])
        is_by_rows = all(value.shape[:-1] == (tile,) for value in plan.outputs)
        if not is_by_rows or not all(x.is_loop and x.target.buffer is not failure for x in statements):
            raise RunsPlain
        safe = set() if plan.assertions else may_overwrite(schedule, plan, failure)
        if not all(i in safe and are_alike(plan.inputs[i], outputs[i]) for i in plan.replaces):
            raise RunsPlain
        self.has_rows = [*has_rows, *[True] * len(outputs)]
        self.work = sum(map(work_of, statements))
        self.most_parts = PARTS * cores()
        super().__init__(schedule)
        self.zero = self.keep([0])  # an empty list of calls, and a failure flag that is never set
        runtime().start_workers()

    def address(self, view: View, axis: int | None, stage: Stage) -> Address:
        """Here the runtime's row is the number of a tile, and each call brings its own arena."""
        address = super().address(view, axis, stage)
        buffer = view.buffer
        if buffer.slot is not None:
            return address._replace(per_row=buffer.nbytes * self.has_rows[buffer.slot])
        if buffer.is_temporary:
            return Address(1 + len(self.has_rows), address.offset - self.start, 0, self.memory.size + GAP)
        return address

    def encode_segment(self, rows: list[Row]) -> int:
        """Returns only the list of calls, since `run` makes the stage anew for each height."""
        return self.encode_calls(rows[0].last)

    def __call__(self, inputs: Sequence[Array], rows: int) -> list[Array] | None:
        """Returns the outputs, or None if an assertion failed."""
        tile, plan = self.tile, self.plan
        outputs = [
            inputs[i] if i in plan.replaces else np.empty((rows, value.shape[1]), value.dtype)
            for i, value in enumerate(plan.outputs)
        ]
        failures = np.zeros((len(plan.assertions), rows // tile + 1), bool)
        ends = []
        if rows % tile:  # the last rows go in a tile that overlaps the one before, so it writes elsewhere
            ends = [np.empty_like(y[-tile:]) for y in outputs]
            self.run([*(x[-tile:] for x in inputs), *ends, *failures[:, -1:]], 1)
        self.run([*inputs, *outputs, *failures], rows // tile)
        for y, end in zip(outputs, ends, strict=False):
            y[-tile:] = end
        return None if np.count_nonzero(failures) else outputs

    def run(self, arrays: list[Array], tiles: int) -> None:
        """Runs so many tiles. Its stage and its arena are new, so several threads may call it at once."""
        parts = max(1, min(tiles, self.most_parts, int(tiles * self.work // CORE_TIME)))
        arena = np.empty(parts * (self.memory.size + GAP) + LINE, np.uint8)
        (calls,) = self.segments
        stage = np.array([parts, tiles, 1, parts > 1, self.zero, calls, calls], np.int64)
        bases = np.array([self.zero, 0, *map(address_of, arrays), rounded_up(address_of(arena), LINE)])
        runtime().run_stage(address_of(stage), address_of(bases) + 8)  # the flag is just before the bases
