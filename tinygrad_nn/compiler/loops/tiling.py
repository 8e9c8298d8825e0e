"""Tiling: decides which statements run on a few rows at a time, and which axis gives the rows.

Each core keeps its own part of a sum over the rows, and these partial results are added up afterwards, always
in the same order. So a result does not depend on which thread came first.
"""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from ...engine import shape_with_ones
from .instructions import TRANSCENDENTAL
from .statements import Buffer, Statement, View, new_view

# Rough times in nanoseconds, for each byte of a statement's space.
PRODUCT_TIME, LOOP_TIME, SLOW_LOOP_TIME = 0.005, 0.02, 0.15
SLOW = {*TRANSCENDENTAL, "power", "sqrt", "sin", "cos", "gather", "scatter"}
CORE_TIME = 20_000  # the least work that is worth another core
LONG_AXIS = 8  # rows, from which an axis is cut into tiles
GAP = 256  # bytes between what two cores write, so that neither fetches the other's lines
WIDE = 128  # entries in a row, from which a loop adds each row to the total in memory
LONG_SUM = 4096  # such rows, from which the total is kept in float64
PREPARATION = 0.05  # the share of the work that may be done ahead and whole, as counting the labels is


def work_of(statement: Statement) -> float:
    """Returns a rough estimate of the statement's time, in nanoseconds."""
    time = SLOW_LOOP_TIME if statement.function in SLOW else LOOP_TIME if statement.is_loop else PRODUCT_TIME
    return math.prod(statement.space) * statement.dtype.itemsize * time


def keeps_to_rows(statement: Statement, buffer: Buffer) -> bool:
    """Whether row r of the statement touches only the r-th equal share of the buffer.

    It is enough that the rows are one share apart. If a row reached beyond its share, by a stride or by any
    valid index, then the first row or the last would reach beyond the buffer, which no view does.
    """
    axis = statement.axis
    if axis is None or buffer.parts:
        return False
    return all(x.strides[axis] * x.shape[axis] == buffer.size for x in statement.views if x.buffer is buffer)


def choose_axis(statement: Statement, cores: int) -> int | None:
    """Returns the axis to tile along, or None if no axis is long or two tiles could write one entry."""
    target = statement.target
    long = [axis for axis, size in enumerate(statement.space) if size >= LONG_AXIS]
    if statement.function == "numpy" or not long:
        return None
    axis = long[0] if statement.is_loop else product_axis(statement, long, cores)
    if statement.function == "scatter" or (statement.adds_on and target.overlaps):
        # Rows of windows overlap, but whole images do not, however few they are.
        return next((i for i in (axis, 0) if keeps_to_rows(replace(statement, axis=i), target.buffer)), None)
    return axis


def product_axis(statement: Statement, long: list[int], cores: int) -> int:
    """Returns the one of the `long` axes along which a product is tiled."""
    target = statement.target
    a, b = statement.operands[:2]
    kept = [axis for axis in long if target.strides[axis]]
    summed = statement.reduced[0]
    # A weight's gradient goes with the rows that it sums over, unless it is as large as they are.
    is_outermost = all(view.strides[summed] == max(view.strides) for view in (a, b))
    if summed in long and is_outermost and 2 * cores * target.entries <= a.entries + b.entries:
        return summed
    if statement.function == "blas" and len(kept) == 2 and b.entries > max(a.entries, target.entries):
        return kept[1]  # with a short batch and a large weight, each core reads a share of the weight
    return (kept or long)[0]


class Tiling:
    """`statements` have their `axis` set, and each split sum is followed by the total of its parts."""

    def __init__(self, statements: list[Statement], cores: int) -> None:
        self.cores = cores
        self.work: dict[int, float] = defaultdict(float)  # by the number of rows
        for statement in statements:
            statement.axis = choose_axis(statement, cores)
            self.work[statement.rows] += work_of(statement)
        self.done_ahead: dict[int, float] = defaultdict(float)
        self.tiled: set[Buffer] = set()
        self.statements: list[Statement] = []
        for statement in statements:
            self.add(statement)

    def parts(self, rows: int) -> int:
        """Returns how many cores share the statements that have so many rows."""
        return max(1, min(self.cores, rows, int(self.work[rows] // CORE_TIME)))

    def add(self, statement: Statement) -> None:
        """Appends a statement, and settles whether it is tiled."""
        self.statements.append(statement)
        if self.work[statement.rows] < 2 * CORE_TIME or self.do_ahead(statement):
            statement.axis = None
        elif statement.axis in statement.reduced:
            self.split_sum(statement)
        elif statement.axis is not None:
            self.tiled.add(statement.target.buffer)

    def do_ahead(self, statement: Statement) -> bool:
        """Whether a cheap statement runs whole before the tiles, as counting the labels does.

        Tiled, its total would be known only after the last tile, and the backward pass would have to wait for
        it.
        """
        rows = statement.rows
        work = work_of(statement)
        follows = any(x.buffer in self.tiled and keeps_to_rows(statement, x.buffer) for x in statement.views)
        if (
            follows
            or statement.space != (rows,)
            or self.done_ahead[rows] + work > PREPARATION * self.work[rows]
        ):
            return False
        self.done_ahead[rows] += work
        return True

    def split_sum(self, statement: Statement) -> None:
        """Gives a sum over the rows a partial result for each core, and adds statements that join them."""
        whole = statement.target
        parts = self.parts(statement.rows)
        kept = [axis for axis in whole.order if whole.strides[axis]]
        shape = shape_with_ones(whole.shape, statement.reduced)
        is_long = statement.is_loop and whole.entries >= WIDE and statement.rows > LONG_SUM
        partial = new_view(
            shape, np.float64 if is_long and whole.dtype == np.float32 else whole.dtype, whole.order
        )
        apart = whole.entries + (GAP // whole.dtype.itemsize if parts > 1 else 0)
        partial.buffer.size = apart * parts
        partial.buffer.parts = parts
        terms = [partial._replace(offset=part * apart).axes(kept) for part in range(parts)]
        if not statement.is_loop:
            terms += [start.axes(kept) for start in statement.operands[2:]]
            statement.operands = statement.operands[:2]
        final_combine = statement.combine if statement.adds_on else ""  # with what the target holds already
        statement.adds_on = True
        statement.target = partial.broadcast(whole.shape)

        def then(function: str, target: View, *operands: View, combine: str = "") -> View:
            finish = Statement(
                function, target, operands, whole.dtype, combine, bool(combine), statement.step
            )
            finish.axis = choose_axis(finish, self.cores)
            self.add(finish)
            return target

        total = terms[0]
        for term in terms[1:]:
            total = then(statement.combine, new_view(total.shape, total.dtype), total, term)
        then("copy", whole.axes(kept), total, combine=final_combine)
