"""One backward pass for many upstream gradients.

The rules are given a Tensor that holds the first gradient, and know nothing of the others. An interpreter
repeats each op that they call on all the rows, which lie along a new first axis. So no derivative is
written twice: what is written here is how an op's *value* takes one more axis. An op that is not listed
is looped over.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import Array, GraphError, Interpreter, Op, Shape, Tensor, current_mode
from ..engine.buffers import is_array
from ..engine.sums import axes_of
from ..engine.tensor import wrap
from ..ops.indexing import getitem, is_basic
from ..ops.shapes import broadcast_to_op, moveaxis, reshape_op, stack_op, transpose_op
from ..trees import map_leaves
from .trace import plain

SHAPE_ONLY = {"full_like", "last_writes"}  # they do not read their operand's values
EVERY_ROW = slice(None)


class Rows:
    """An argument that differs from row to row. `shape` is that of one row."""

    __slots__ = ("all", "shape")

    def __init__(self, rows: Tensor) -> None:
        self.all, self.shape = rows, rows.shape[1:]

    def shaped(self, shape: Shape) -> Tensor:
        return self.all if shape == self.shape else reshape_op(self.all, (self.all.shape[0], *shape))


class ManyRows(Interpreter):
    """Carries `count` rows through all that is done to a Tensor from `first_of`."""

    wants_tensors = True

    def __init__(self, count: int) -> None:
        self.count = count
        self.rows: dict[int, tuple[Rows, Any]] = {}  # by the first row's buffer, for as long as that lives

    def first_of(self, rows: Tensor) -> Tensor:
        """A Tensor of one row's shape, which stands for them all."""
        # The buffer is a view of its own, which is held by nothing but Tensors that stand for these rows.
        first, table = rows._array[0, ...], self.rows
        key = id(first)
        table[key] = Rows(rows), weakref.ref(first, lambda _: table.pop(key))
        return wrap(first)

    def rows_of(self, x: Any) -> Any:
        """The Rows that x stands for, or else x."""
        entry = self.rows.get(id(x._read())) if isinstance(x, Tensor) else None
        return x if entry is None else entry[0]

    def call(self, op: Op, args: tuple[Any, ...]) -> Any:
        operands = [self.rows_of(x) for x in args]
        with self.below():
            if Rows not in map(type, operands):
                return op(*args)
            if op.name in SHAPE_ONLY:
                return op(*row(operands, 0))
            lift = elementwise if op.elementwise else LIFTS.get(op.name)
            result = lift and lift(op, self.count, *operands)
            return self.first_of(one_by_one(op, self.count, operands) if result is None else result)

    def reveal(self, tensor: Tensor, route: str) -> Any:
        if self.rows_of(tensor) is not tensor:  # none of the library's rules may, and users' are kept apart
            raise GraphError(f"A rule read its gradient's values by {route}, and saw only the first row's.")
        return super().reveal(tensor, route)


def row(operands: list[Any], i: int) -> list[Any]:
    return [getitem(x.all, i) if type(x) is Rows else x for x in operands]


def one_by_one(function: Callable[..., Array], count: int, operands: list[Any]) -> Tensor:
    return stack_op(*[function(*row(operands, i)) for i in range(count)], axis=0)


def kept_apart(rule: Callable[..., Array], on_tensors: bool) -> Callable[..., Array]:
    """A user's rule may do anything with g. So it meets one row at a time, as in a pass of its own."""

    def for_one_row(*args: Any) -> Tensor:
        result = rule(*(args if on_tensors else map_leaves(plain, args)))
        return result if isinstance(result, Tensor) else wrap(result)

    def for_each_row(g: Array, *kept: Any) -> Array:
        interpreter = current_mode().interpreter
        if not isinstance(interpreter, ManyRows):
            return rule(g, *kept)
        with interpreter.below():
            if (rows := interpreter.rows_of(g)) is g:
                return for_one_row(g, *kept)
            return interpreter.first_of(one_by_one(for_one_row, interpreter.count, [rows, *kept]))

    return for_each_row


# A lift is given the op, the number of rows and the arguments. It returns every row's result, or None.


def padded(x: Any, ndim: int) -> Any:
    """An argument that broadcasts against rows of `ndim` axes as its own rows would."""
    return x.shaped((1,) * (ndim - len(x.shape)) + x.shape) if type(x) is Rows else x


def in_full(x: Any, count: int) -> Array:
    return x.all if type(x) is Rows else broadcast_to_op(x, (count, *np.shape(x)))


def elementwise(op: Op, count: int, *args: Any) -> Array:
    ndim = max(len(x.shape) for x in args if isinstance(x, Rows | Tensor) or is_array(x))
    return op(*[padded(x, ndim) for x in args])


def along_axes(op: Op, count: int, *args: Any) -> Array:
    """For an op whose first argument is its only array, and which works along `axis`."""
    x, *settings = args
    place = op.parameters.index("axis") - 1
    axes = tuple(axis + 1 for axis in axes_of(settings[place], len(x.shape)))
    settings[place] = axes[0] if len(axes) == 1 else axes
    return op(x.all, *settings)


def joining(op: Op, count: int, *args: Any) -> Array:
    *xs, axis = args
    return op(*[in_full(x, count) for x in xs], axis if axis < 0 else axis + 1)


def is_span(part: Any) -> bool:
    return part is None or part is ... or type(part) is slice


def keeps_rows_first(index: tuple[Any, ...]) -> bool:
    """NumPy moves the axes of index arrays to the very front, if a slice stands between them."""
    places = [i for i, part in enumerate(index) if not is_span(part)]
    return is_basic(index) or places[-1] - places[0] < len(places)


def ndim_at(shape: Shape, index: tuple[Any, ...]) -> int:
    """The number of axes of x[index], for an x of this shape."""
    ndim, from_arrays = len(shape), 0
    for part in index:
        if part is None:
            ndim += 1
        elif not is_span(part):
            taken, given = (np.ndim(part), 1) if np.result_type(part).kind == "b" else (1, np.ndim(part))
            ndim, from_arrays = ndim - taken, max(from_arrays, given)
    return ndim + from_arrays


def reading(op: Op, count: int, x: Rows, *index: Any) -> Array:
    return op(x.all, EVERY_ROW, *index) if keeps_rows_first(index) else None


def scattering(op: Op, count: int, part: Rows, shape: Shape, *index: Any) -> Array:
    if not keeps_rows_first(index):
        return None
    return op(padded(part, ndim_at(shape, index)), (count, *shape), EVERY_ROW, *index)


def writing(op: Op, count: int, x: Any, value: Any, *rest: Any) -> Array:
    index = rest[:-1]
    if not keeps_rows_first(index):
        return None
    return op(in_full(x, count), padded(value, ndim_at(x.shape, index)), EVERY_ROW, *index, False)


def multiplying(op: Op, count: int, x: Any, y: Any) -> Array:
    """Where the other factor is one matrix, all the rows meet it in one product."""
    if type(y) is not Rows and y.ndim <= 2:
        return op(x.all, y)
    if type(x) is not Rows and x.ndim <= 2 and len(y.shape) == 1:
        return op(y.all, x.T)
    ndim = max(len(x.shape), len(y.shape))
    if min(len(x.shape), len(y.shape)) >= 2:
        return op(padded(x, ndim), padded(y, ndim))
    return None


def solving(op: Op, count: int, a: Any, b: Rows) -> Array:
    """The rows become more columns of b, so that the matrix is factorised once."""
    if type(a) is Rows:
        return None
    *leading, columns = b.shape
    as_columns = transpose_op(b.all, (*range(1, len(b.shape) + 1), 0))
    solution = op(a, reshape_op(as_columns, (*leading, columns * count)))
    return moveaxis(reshape_op(solution, (*solution.shape[:-1], columns, count)), -1, 0)


LIFTS: dict[str, Callable[..., Array]] = {
    "reshape": lambda op, count, x, shape: op(x.all, (count, *shape)),
    "transpose": lambda op, count, x, axes: op(x.all, (0, *[axis % len(axes) + 1 for axis in axes])),
    "broadcast_to": lambda op, count, x, shape: op(padded(x, len(shape)), (count, *shape)),
    "getitem": reading,
    "scatter": scattering,
    "setitem": writing,
    "matmul": multiplying,
    "solve": solving,
    **dict.fromkeys(["concatenate", "stack"], joining),
    **dict.fromkeys(["sum", "mean", "centred", "cumsum", "repeat"], along_axes),
}
