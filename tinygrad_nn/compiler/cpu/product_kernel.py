"""The code of a matrix product or a convolution: a block of the result is summed in registers.

One axis goes by vectors: along it the target and one operand (the wide one) are dense. Along another,
the block's rows, only the other operand moves, and each of its entries is spread over a vector.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

from ...engine import Shape
from .form import Form
from .loop_kernel import power_of_two_from
from .machine import cpu
from .writer import Variable, Vector, Writer

ENOUGH_SUMS = 8  # so many independent multiply-adds keep a core busy
MOST_ROWS = 12


class Cursor(NamedTuple):
    """The present position in one of the arrays."""

    pointer: str
    strides: Shape


Sizes = dict[int, int]  # for each axis of a nest of loops, how many steps


def product_kernel(form: Form) -> Writer:
    """Finds the axis that can go by vectors, and writes the kernel."""
    (instruction,) = form.instructions
    strides = [form.accesses[operand.key].strides for operand in instruction.operands]
    target = form.accesses[instruction.target].strides
    for wide in (1, 0):
        for axis in reversed(range(len(form.space))):
            if (target[axis], strides[wide][axis], strides[1 - wide][axis]) == (1, 1, 0):
                return ProductKernel(form, axis, wide).write()
    # A tile of one row or one column has lost that axis. Then the vectors are one entry wide.
    return ProductKernel(form.with_unit_axis(1), len(form.space), 1).write()


def split(size: int, most: int, fewest: int) -> list[tuple[int, int]]:
    """Returns blocks that add up to `size`, as (how many, how large). Equal blocks need less code."""
    for block in range(most, fewest - 1, -1):
        if size % block == 0:
            return [(size // block, block)]
    count = math.ceil(size / most)
    block, larger = divmod(size, count)
    return [pair for pair in ((larger, block + 1), (count - larger, block)) if pair[0]]


class ProductKernel:
    """Writes a product in two levels, so that each level's data fits in one level of memory.

    The target is cut into *strips* of columns, whose part of the wide operand stays in the cache. A strip is
    cut into *blocks* of rows, whose sums stay in registers.
    """

    def __init__(self, form: Form, columns: int, wide: int) -> None:
        (self.instruction,) = form.instructions
        self.writer, self.space, self.columns = Writer(), form.space, columns
        self.dtype = self.instruction.dtype
        self.lanes = cpu().vector_bytes // self.dtype.itemsize
        numbers = [operand.key for operand in self.instruction.operands]
        # The target, the narrow operand, the wide one and, if there is one, the start of each sum.
        numbers = [self.instruction.target, numbers[1 - wide], numbers[wide], *numbers[2:]]
        pointers = self.writer.pointers(len(form.accesses))
        self.cursors = [Cursor(pointers[number], form.accesses[number].strides) for number in numbers]
        target, _, dense = (cursor.strides for cursor in self.cursors[:3])
        sizes = list(enumerate(self.space))
        self.summed = {axis: size for axis, size in sizes if not target[axis]}
        kept = {axis: size for axis, size in sizes if target[axis] and axis != columns}

        def merit(axis: int) -> tuple[bool, int, int]:
            """Rows that overlap, as in a convolution's gradient, would each wait for the last one's store."""
            return abs(target[axis]) >= self.space[columns], min(self.space[axis], MOST_ROWS), axis

        self.outer = {axis: size for axis, size in kept.items() if dense[axis]}
        self.more_rows = {axis: size for axis, size in kept.items() if not dense[axis]}
        self.rows = max(self.more_rows, key=merit, default=None)
        self.height = 1 if self.rows is None else self.more_rows.pop(self.rows)

    def strips(self) -> list[tuple[int, int]]:
        """Strips of columns, as (how many, how wide). Only the last may end in part of a vector."""
        size = self.space[self.columns]
        vectors = math.ceil(size / self.lanes)
        registers = cpu().registers
        # With few rows, only a wider strip has enough sums.
        widest = max(3 if registers <= 16 else 4, (registers - 1) // (self.height + 1))
        blocks = split(vectors, widest, max(2, widest - 2))
        strips = [width * self.lanes for count, width in blocks for _ in range(count)]
        strips[-1] -= vectors * self.lanes - size
        return [(strips.count(width), width) for width in dict.fromkeys(strips)]

    def blocks_of(self, width: int) -> list[tuple[int, int]]:
        """A strip's blocks, as (how many, how many rows)."""
        vectors = math.ceil(width / self.lanes)
        most = min(MOST_ROWS, (cpu().registers - vectors - 1) // vectors)
        return split(self.height, most, math.ceil(ENOUGH_SUMS / vectors))

    def write(self) -> Writer:
        """Writes the whole kernel, strip by strip and block by block."""
        with self.loops(self.outer, self.cursors) as cursors:
            for strip, width in self.pieces(cursors, self.columns, self.strips()):
                with self.loops(self.more_rows, strip) as moved:
                    for block, rows in self.pieces(moved, self.rows, self.blocks_of(width)):
                        self.block(block, rows, width)
        return self.writer

    def moved(self, cursor: Cursor, axis: int | None, step: int, index: str | None = None) -> Cursor:
        stride = 0 if axis is None else cursor.strides[axis]
        return Cursor(self.writer.moved(cursor.pointer, self.dtype, stride * step, index), cursor.strides)

    def pieces(
        self, cursors: list[Cursor], axis: int | None, runs: list[tuple[int, int]]
    ) -> Iterator[tuple[list[Cursor], int]]:
        """Writes a loop along an axis for each (how many, how large), and yields its cursors and its step."""
        for count, size in runs:
            with self.writer.loop(count) as index:
                yield [self.moved(cursor, axis, size, index) for cursor in cursors], size
            cursors = [self.moved(cursor, axis, count * size) for cursor in cursors]

    @contextlib.contextmanager
    def loops(self, sizes: Sizes, cursors: list[Cursor]) -> Iterator[list[Cursor]]:
        """Writes nested loops along these axes, and yields the cursors inside the innermost."""
        with contextlib.ExitStack() as stack:
            for axis, size in sizes.items():
                index = stack.enter_context(self.writer.loop(size))
                cursors = [self.moved(cursor, axis, 1, index) for cursor in cursors]
            yield cursors

    def place(self, cursor: Cursor, row: int, column: int) -> str:
        step = row * cursor.strides[self.rows or 0] + column * cursor.strides[self.columns]
        return self.writer.moved(cursor.pointer, self.dtype, step)

    def load(self, cursor: Cursor, row: int, column: int, width: int) -> Vector:
        """Loads one vector of a strip that is `width` columns wide."""
        lanes = min(self.lanes, power_of_two_from(width))
        stride = cursor.strides[self.columns]
        count = min(lanes, width - column)
        return self.writer.load(self.place(cursor, row, column), self.dtype, stride, count, lanes)

    def block(self, cursors: list[Cursor], rows: int, width: int) -> None:
        """Writes the innermost loop: each term adds an outer product to a block of sums in registers."""
        target, *factors = cursors[:3]
        columns = range(0, width, self.lanes)
        zero = self.writer.constant(0, self.dtype, min(self.lanes, power_of_two_from(width)))
        sums = {
            (row, column): Variable(self.load(cursors[3], row, column, width) if cursors[3:] else zero)
            for row in range(rows)
            for column in columns
        }
        with self.loops(self.summed, factors) as (narrow, wide):
            vectors = {column: self.load(wide, 0, column, width) for column in columns}
            for row in range(rows):
                entry = self.load(narrow, row, 0, width)
                for column, vector in vectors.items():
                    sums[row, column].set(entry.fma(vector, sums[row, column].get()))
        for (row, column), variable in sums.items():
            total = variable.get()
            if self.instruction.adds_on:
                total += self.load(target, row, column, width)
            self.writer.store(total, self.place(target, row, column), 1, min(total.lanes, width - column))
