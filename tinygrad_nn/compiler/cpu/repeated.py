"""A plan for one tile of rows, as code that runs down any number of rows on every core."""

import ctypes
import functools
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
HEAD = 19  # words that a call needs beside its arrays' addresses


class Repeated(Table):
    """A kernel for matrices of any height. It raises `RunsPlain` if the plan does not go row by row.

    The inputs that `has_rows` marks have a row for each row of the outputs, and the others are the same for
    every row. Outputs that replace inputs come first, as do those inputs.
    """

    def __init__(self, plan: Plan, tile: int, has_rows: Sequence[bool]) -> None:
        self.plan, self.tile, self.has_rows = plan, tile, has_rows
        # Each tile has failure flags of its own, as outputs, since the cores would race for a shared one.
        extended = replace(plan, outputs=plan.outputs + plan.assertions, assertions=[])
        statements, failure = lower(extended, cpu().vector_bytes)
        is_by_rows = all(value.ndim == 2 and value.shape[0] == tile for value in plan.outputs)
        if not is_by_rows or not all(x.is_loop and x.target.buffer is not failure for x in statements):
            raise RunsPlain
        if not all(map(are_alike, plan.inputs, plan.outputs[: len(plan.replaces)])):
            raise RunsPlain
        link(statements)
        schedule = fuse([Stage(statements=statements)])
        if may_overwrite(schedule, plan, failure) != plan.replaces.keys() or (
            plan.replaces and plan.assertions
        ):
            raise RunsPlain
        self.slots = len(plan.inputs + extended.outputs)
        self.work = sum(map(work_of, statements))
        self.most_parts = PARTS * cores()
        super().__init__(schedule)
        runtime().start_workers()
        signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_void_p, ctypes.c_int64)
        self.enter = signature(int(runtime().method[1]))

    @functools.cached_property
    def room(self) -> int:
        """The bytes that one part needs for its temporaries."""
        return self.memory.size + GAP

    def address(self, view: View, axis: int | None, stage: Stage, is_target: bool = False) -> Address:
        """Here the runtime's row is the number of a tile, and each call brings its own arena."""
        address = super().address(view, axis, stage, is_target)
        buffer = view.buffer
        if buffer.slot is not None:
            has_rows = buffer.slot >= len(self.has_rows) or self.has_rows[buffer.slot]
            return address._replace(per_row=buffer.nbytes * has_rows)
        if buffer.constant is not None:
            return address
        return Address(1 + self.slots, address.offset - self.start, per_part=self.room)

    def encode_segment(self, rows: list[Row]) -> int:
        """Returns only the list of calls, since `run` makes the stage anew for each height."""
        return self.encode_calls([call for row in rows for call in row.last])

    def __call__(self, inputs: Sequence[Array], rows: int) -> list[Array] | None:
        """Returns the outputs, or None if an assertion failed."""
        tile = self.tile
        count = len(self.plan.replaces)
        fresh = [np.empty((rows, value.shape[1]), value.dtype) for value in self.plan.outputs[count:]]
        overwritten = inputs[:count]
        ends = []
        failures = np.zeros((len(self.plan.assertions), rows // tile + 1), bool)
        if rows % tile:  # the last rows go in a tile that overlaps the one before
            ends = [x[-tile:].copy() for x in overwritten]
            rest = [x[-tile:] for x in (*inputs[count:], *ends, *fresh)]
            self.run([*ends, *rest, *failures[:, -1:]], 1)
        self.run([*inputs, *overwritten, *fresh, *failures], rows // tile)
        for x, end in zip(overwritten, ends, strict=False):
            x[-tile:] = end
        return None if np.count_nonzero(failures) else [*overwritten, *fresh]

    def run(self, arrays: list[Array], tiles: int) -> None:
        """Runs so many tiles. Its tables and its arena are new, so several threads may call it at once."""
        parts = max(1, min(tiles, self.most_parts, int(tiles * self.work // CORE_TIME)))
        used = HEAD + len(arrays)
        words = np.empty(used + parts * self.room // 8 + LINE, np.int64)
        start = address_of(words)
        (calls,) = self.segments
        # In the layout of runtime.ll: an Entry, a Stage, a zero that ends any list, a flag, and the bases.
        stage, zero, failure, bases = start + 8 * 7, start + 8 * 14, start + 8 * 15, start + 8 * 17
        arena = rounded_up(start + 8 * used, LINE)
        words[:used] = (
            *(0, 0, stage, bases, 0, True, failure),
            *(parts, tiles, 1, parts > 1, zero, calls, calls),
            *(0, 0, failure, 0, *map(address_of, arrays), arena),
        )
        self.enter(words, None, 0)
