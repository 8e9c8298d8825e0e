"""The code of a matrix product or a convolution: a block of the result is summed in registers.

One axis goes by vectors: along it the target and one operand (the wide one) are dense. Along another,
the block's rows, only the other operand moves, and each of its entries is spread over a vector.
"""

import math

from .form import Form
from .machine import cpu
from .nest import Nest, Pointers, Runs, Steps, power_of_two_from
from .writer import Pointer, Variable, Vector

ENOUGH_SUMS = 8  # so many independent multiply-adds keep a core busy
MOST_ROWS = 12


def product_kernel(form: Form) -> Nest:
    """Finds the axis that can go by vectors, and writes the kernel."""
    (instruction,) = form.instructions
    a, b = (operand.key for operand in instruction.operands[:2])
    for narrow, wide in (a, b), (b, a):
        for axis in reversed(range(len(form.space))):
            if [form.strides[key][axis] for key in (instruction.target, wide, narrow)] == [1, 1, 0]:
                return ProductKernel(form, axis, narrow, wide)
    # A tile of one row or one column has lost that axis. Then the vectors are one entry wide.
    return ProductKernel(form.with_unit_axis(1), len(form.space), a, b)


def split(size: int, most: int, fewest: int) -> Runs:
    """Returns blocks that add up to `size`, as (how many, how large). Equal blocks need less code."""
    for block in range(most, fewest - 1, -1):
        if size % block == 0:
            return [(size // block, block)]
    count = math.ceil(size / most)
    block, larger = divmod(size, count)
    return [(larger, block + 1), (count - larger, block)]


class ProductKernel(Nest):
    """Writes a product in two levels, so that each level's data fits in one level of memory.

    The target is cut into *strips* of columns, whose part of the wide operand stays in the cache. A strip is
    cut into *blocks* of rows, whose sums stay in registers. `narrow` and `wide` are numbers of arrays.
    """

    def __init__(self, form: Form, columns: int, narrow: int, wide: int) -> None:
        super().__init__(form.with_unit_axis(0))  # that axis gives the rows if no other can
        (self.instruction,) = self.instructions
        self.columns = columns
        self.narrow = narrow
        self.wide = wide
        self.lanes = cpu().vector_bytes // self.instruction.dtype.itemsize
        target = self.strides[self.instruction.target]

        def merit(axis: int) -> tuple[bool, int, int]:
            """Rows that overlap, as in a convolution's gradient, would each wait for the last one's store."""
            return abs(target[axis]) >= self.space[columns], min(self.space[axis], MOST_ROWS), axis

        axes = range(len(form.space))
        self.summed = [axis for axis in axes if not target[axis]]
        kept = [axis for axis in axes if target[axis] and axis != columns]
        outer = [axis for axis in kept if self.strides[wide][axis]]
        inner = [axis for axis in kept if axis not in outer]
        self.rows = max(inner, key=merit, default=len(axes))
        order = [*outer, columns, *(axis for axis in inner if axis != self.rows), self.rows]
        for pointers, steps in self.nest(order, self.origin, {}):
            self.block(pointers, steps[self.rows], steps[columns])

    def runs(self, axis: int, steps: Steps) -> Runs:
        """The columns go strip by strip, and the rows in blocks that fill the registers."""
        if axis == self.columns:
            return self.strips()
        if axis != self.rows:
            return [(self.space[axis], 1)]
        vectors = math.ceil(steps[self.columns] / self.lanes)
        most = min(MOST_ROWS, (cpu().registers - vectors - 1) // vectors)
        return split(self.space[axis], most, math.ceil(ENOUGH_SUMS / vectors))

    def strips(self) -> Runs:
        """Strips of columns, as (how many, how wide). Only the last may end in part of a vector."""
        size = self.space[self.columns]
        vectors = math.ceil(size / self.lanes)
        registers = cpu().registers
        # With few rows, only a wider strip has enough sums.
        widest = max(3 if registers <= 16 else 4, (registers - 1) // (self.space[self.rows] + 1))
        blocks = split(vectors, widest, max(2, widest - 2))
        strips = [width * self.lanes for count, width in blocks for _ in range(count)]
        strips[-1] -= vectors * self.lanes - size
        return [(strips.count(width), width) for width in dict.fromkeys(strips)]

    def block(self, pointers: Pointers, rows: int, width: int) -> None:
        """Writes the innermost loop: each term adds an outer product to a block of sums in registers."""
        target = pointers[self.instruction.target]
        start = self.instruction.operands[2:]
        lanes = min(self.lanes, power_of_two_from(width))
        counts = {column: min(lanes, width - column) for column in range(0, width, lanes)}

        def place(corner: Pointer, row: int, column: int) -> Pointer:
            return corner.plus(row * corner.strides[self.rows] + column * corner.strides[self.columns])

        def load(corner: Pointer, row: int, column: int) -> Vector:
            return place(corner, row, column).load(self.columns, counts[column], lanes)

        zero = self.constant(0, self.instruction.dtype, lanes)
        sums = {
            (row, column): Variable(load(pointers[start[0].key], row, column) if start else zero)
            for row in range(rows)
            for column in counts
        }
        for term, _ in self.nest(self.summed, pointers, {}):
            vectors = {column: load(term[self.wide], 0, column) for column in counts}
            for row in range(rows):
                entry = load(term[self.narrow], row, 0)
                for column, vector in vectors.items():
                    sums[row, column].set(entry.fma(vector, sums[row, column].get()))
        for (row, column), variable in sums.items():
            total = variable.get()
            if self.instruction.adds_on:
                total += load(target, row, column)
            place(target, row, column).store(total, self.columns, counts[column])
