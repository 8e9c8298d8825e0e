"""Lays a schedule out as the tables that runtime.ll walks, and compiles the kernels that they call."""

import math
import weakref
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...engine import Array
from ..loops.builder import constant
from ..loops.fusion import Kernel
from ..loops.memory import LINE, Memory, Schedule
from ..loops.stages import Stage
from ..loops.statements import Statement, View, new_view
from ..loops.tiling import work_of
from .form import Form, form_of
from .loop_kernel import LoopKernel
from .machine import Code
from .product_kernel import product_kernel
from .runtime import address_of, matmul_loop, runtime

SHARED_TIME = 6000  # nanoseconds: a shorter stage is not worth synchronising the cores


class Address(NamedTuple):
    """bases[base] + offset + row × per_row + part × per_part, in bytes. Base 0 is null; the slots follow."""

    base: int
    offset: int
    per_row: int = 0
    per_part: int = 0


Call = tuple[Form | int, list[Address]]  # a kernel's form, or the address of a fixed function


class Row(NamedTuple):
    """One stage, as `%Stage` has it."""

    first: list[Call]  # once for each part
    each: list[Call]
    last: list[Call]  # for the last tile, which may be shorter
    counts: tuple[int, ...] = (1, 1, 0, False)  # parts, tiles, rows in a tile, and whether it is shared


@dataclass
class Compiled:
    """A kernel's address, with the code that it points into, which must stay alive."""

    address: int
    code: Code


in_use: weakref.WeakValueDictionary[Form, Compiled] = weakref.WeakValueDictionary()


def compile_forms(forms: Collection[Form]) -> dict[Form, Compiled]:
    """Returns the code of each form. One that a living program already has is not compiled again."""
    known = {form: compiled for form in forms if (compiled := in_use.get(form))}
    new = {f"kernel{i}": form for i, form in enumerate(forms) if form not in known}
    texts: set[str] = set()
    for name, form in new.items():
        is_product = form.instructions[0].function == "product"
        writer = product_kernel(form) if is_product else LoopKernel(form)
        texts |= writer.texts(f"void @{name}(ptr %operands)")
    if new:
        code = Code("\n".join(sorted(texts)))
        for name, form in new.items():
            known[form] = in_use[form] = Compiled(code.address(name), code)
    return known


def flat_copy(like: View, source: View, combine: str = "") -> Form:
    """Returns the form that copies so many entries from the source, or combines them with the target's."""
    target = new_view((like.entries,), like.dtype)
    statement = Statement(
        "copy", target, (source.broadcast(target.shape),), like.dtype, combine, bool(combine)
    )
    return form_of(Kernel([statement]), 0)[0]


class Table:
    """A schedule as arrays of integers, which runtime.ll reads as lists of stages and of calls.

    A statement that runs through NumPy needs Python, so it splits the program. `segments` holds the address
    of each run of stages, and `breaks` holds the statements between them.
    """

    def __init__(self, schedule: Schedule, arena: Array = None) -> None:
        self.memory = Memory(schedule)
        self.kept: list[Any] = []  # whatever the tables point into
        if arena is None:
            arena = np.empty(self.memory.size + LINE, np.uint8)
        self.arena = arena[-address_of(arena) % LINE :]
        self.start = address_of(self.arena)
        self.breaks: list[Statement] = []
        segments: list[list[Row]] = [[]]
        for stage, kernels in schedule.items():
            if stage.rows:
                segments[-1].append(self.tiled(stage, kernels))
                continue
            segments[-1].append(row := Row([], [], []))
            for kernel in kernels:
                if kernel.first.function == "numpy":
                    self.breaks += kernel.statements
                    segments.append([row := Row([], [], [])])
                else:
                    row.last.extend(self.calls(kernel, stage, 0))
        calls = [call for segment in segments for row in segment for call in row.first + row.each + row.last]
        self.compiled = compile_forms(dict.fromkeys(form for form, _ in calls if isinstance(form, Form)))
        self.segments = [self.encode_segment(segment) for segment in segments]

    def keep(self, words: Any) -> int:
        """Stores the integers for as long as the table lives, and returns their address."""
        self.kept.append(np.array(words, np.int64))
        return address_of(self.kept[-1])

    def encode_segment(self, rows: list[Row]) -> int:
        """Returns the address of a list of `%Stage`, which ends in a zero."""
        words: list[int] = []
        for row in rows:
            words += [*row.counts, *map(self.encode_calls, (row.first, row.each, row.last))]
        return self.keep([*words, 0])

    def encode_calls(self, calls: list[Call]) -> int:
        """Returns the address of a list of calls, which ends in a zero."""
        words = []
        for function, addresses in calls:
            words.append(self.compiled[function].address if isinstance(function, Form) else function)
            words += [len(addresses), *(word for address in addresses for word in address)]
        return self.keep([*words, 0])

    def tiled(self, stage: Stage, kernels: list[Kernel]) -> Row:
        """Returns the calls of a tiled stage: for the start of a part, for each tile, and for the last."""
        tiles = self.memory.tiles[stage]
        resets = [self.reset(each, stage) for each in stage.statements if each.target.buffer.parts]
        by_rows = {
            rows: [call for kernel in kernels for call in self.calls(kernel, stage, rows)]
            for rows in {tiles.rows, stage.rows - (tiles.count - 1) * tiles.rows}
        }
        is_shared = stage.parts > 1 and sum(map(work_of, stage.statements)) > SHARED_TIME
        counts = stage.parts, tiles.count, tiles.rows, is_shared
        return Row(resets, by_rows[tiles.rows], by_rows[min(by_rows)], counts)

    def reset(self, statement: Statement, stage: Stage) -> Call:
        """Returns the call that sets one part's partial result to its starting value."""
        target = statement.target
        start = constant(np.array(statement.start, target.dtype))
        return flat_copy(target, start), [self.address(target, statement.axis, stage)]

    def address(self, view: View, axis: int | None, stage: Stage) -> Address:
        """Returns where a view starts, as a formula in the row and the part that are running."""
        buffer = view.buffer
        size = view.dtype.itemsize
        offset = view.offset * size
        per_row = 0 if axis is None else view.strides[axis] * size
        if buffer.slot is not None:
            return Address(1 + buffer.slot, offset, per_row)
        if buffer.constant is not None:
            self.kept.append(buffer.constant)
            return Address(0, address_of(buffer.constant) + offset, per_row)
        if buffer not in self.memory.offsets:
            return self.in_tile(buffer, stage, offset)
        # A sum over the rows stays in place from row to row, and each core has a partial result of its own.
        per_part = buffer.nbytes // buffer.parts if buffer.parts and axis is not None and not per_row else 0
        return Address(0, self.start + self.memory.offsets[buffer] + offset, per_row, per_part)

    def in_tile(self, key: Any, stage: Stage, offset: int = 0) -> Address:
        """Returns an address within something that exists only for one tile."""
        tiles = self.memory.tiles[stage]
        return Address(
            0, self.start + self.memory.offsets[stage] + tiles.offsets[key] + offset, 0, tiles.room
        )

    def calls(self, kernel: Kernel, stage: Stage, rows: int) -> list[Call]:
        """Returns the calls that run a kernel on a tile of so many rows."""
        if kernel.first.function == "blas":
            return self.blas_calls(kernel, stage, rows)
        form, views = form_of(kernel, rows)
        return [(form, [self.address(view, kernel.first.axis, stage) for view in views])]

    def blas_calls(self, kernel: Kernel, stage: Stage, rows: int) -> list[Call]:
        """Returns the calls of NumPy's matmul loop, which handles the axes m, n and k and one batch axis.

        It can only overwrite its target, so a product that adds to one goes through a temporary.
        """
        (statement,) = kernel.statements
        a, b, target = views = (*statement.operands, statement.target)
        axis = statement.axis
        *batch, m, n, k = (rows if i == axis else count for i, count in enumerate(statement.space))
        addresses = [self.address(view, axis, stage) for view in views]
        afterwards: list[Call] = []
        if statement.adds_on:
            room = self.in_tile(kernel, stage)
            adding = flat_copy(target, new_view((target.entries,), target.dtype), "add")
            afterwards = [(adding, [room, addresses[2]])]
            addresses[2] = room
        strides = [view.strides[0] if batch else 0 for view in views]
        strides += [a.strides[-3], a.strides[-1], b.strides[-1], b.strides[-2], *target.strides[-3:-1]]
        sizes = self.keep([math.prod(batch), m, k, n])
        settings = matmul_loop(target.dtype), sizes, self.keep(np.multiply(strides, target.dtype.itemsize))
        return [(runtime().matmul, addresses + [Address(0, word) for word in settings]), *afterwards]
