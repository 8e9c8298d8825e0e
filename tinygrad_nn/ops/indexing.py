"""Reading and writing entries."""

import operator
from sys import getrefcount
from typing import Any

import numpy as np

from ..engine import (
    HALF,
    Array,
    Shape,
    Tensor,
    current_mode,
    is_float,
    is_private,
    new_array,
    op,
    op_of,
    replaceable,
)
from .devices import add_to_entries, read_entries, write_entries, zeros_beside
from .elementwise import where_op
from .views import as_view, check_writable, overwrite

BASIC = frozenset({int, slice, type(None), type(...)})


def is_basic(index: tuple[Any, ...]) -> bool:
    """Whether NumPy would give a view, in which no entry can come twice."""
    return BASIC.issuperset(map(type, index))


@op(x=lambda g, x_shape, index: scatter(g, x_shape, *index), linear=True)
def getitem(x: Array, *index: Any) -> Array:
    """x[index]."""
    return read_entries(x, index)


@replaceable
def add_at(total: Array, part: Array, index: tuple[Any, ...]) -> None:
    """Adds `part` to total[index] in place, once for each occurrence of a position."""
    if is_basic(index):  # no position comes twice
        total[index] += part
    elif total.dtype == HALF:  # its sums would stop at 2048
        wide = total.astype(np.float64)
        add_at(wide, part.astype(np.float64), index)
        total[...] = wide
    else:
        add_to_entries(total, index, part)


@op(part=lambda g, index: getitem(g, *index), linear=True)
def scatter(part: Array, shape: Shape, *index: Any) -> Array:
    """Zeros, with `part` added at the index."""
    total = zeros_beside(part, shape)
    if is_basic(index):
        total[index] = part
    else:
        add_at(total, part, index)
    return total


@op(g=None, reads_only_shape=True)
def last_writes(g: Array, *index: Any) -> Array:
    """Which entries of g[index] are not overwritten by a later occurrence of the same position."""
    writer = np.empty_like(g, dtype=np.intp)
    shape = writer[index].shape
    turns = np.arange(np.prod(shape, dtype=int), like=writer).reshape(shape)
    write_entries(writer, index, turns)
    return writer[index] == turns


def written_rule(g: Array, value_shape: Shape, index: tuple[Any, ...]) -> Array:
    part = getitem(g, *index)
    if not is_basic(index):
        part = where_op(last_writes(g, *index), part, 0)
    spare = len(value_shape) - part.ndim  # NumPy lets the value have more axes, of size 1
    return part.reshape((1,) * spare + part.shape) if spare > 0 else part


@op(x=lambda g, index: setitem(g, 0, *index), value=written_rule, linear=True)
def setitem(x: Array, value: Array, *index: Any, in_place: bool = False) -> Array:
    """x with x[index] = value."""
    if not in_place:
        x = new_array(x, "K")
    write_entries(x, index, value)
    return x


def as_index(index: Any) -> tuple[Any, ...]:
    """The index as a tuple of plain ints, slices and arrays, which the caller can no longer change."""
    parts = index if type(index) is tuple else (index,)
    return tuple([part if type(part) is int else index_part(part) for part in parts])


def index_part(part: Any) -> Any:
    if isinstance(part, slice):
        bounds = (part.start, part.stop, part.step)
        return slice(*[bound if bound is None else operator.index(bound) for bound in bounds])
    if isinstance(part, np.integer):
        return int(part)
    if isinstance(part, Tensor) and is_float(part):
        raise IndexError(f"An index must be of integers or booleans, not {part.dtype}. Write .astype(int).")
    if isinstance(part, list | tuple | range):
        return np.array(part) if len(part) else np.empty(0, np.intp)
    return part


def put_back(parent: Tensor, new: Array, *index: Any) -> Tensor:
    """The parent after a write, in its own buffer if nothing else can see that."""
    mine = parent._settled and is_private(getrefcount(parent._array), parent._array)
    return setitem(parent, new, *index, in_place=mine and current_mode().interpreter is None)


def read(tensor: Tensor, index: Any) -> Tensor:
    """tensor[index]."""
    if type(index) is int:
        index = (index,)
        is_view = tensor._array.ndim > 1
    else:
        kinds = set(map(type, index := as_index(index)))
        is_view = kinds <= BASIC and not (kinds <= {int} and len(index) == tensor._array.ndim)
    if not is_view:
        return getitem(tensor, *index)
    return as_view(tensor, op_of(getitem), index, put_back)


def length(tensor: Tensor) -> int:
    if tensor.ndim == 0:
        raise TypeError("A 0-d tensor has no length, and cannot be iterated. Write .item() for its value.")
    return tensor.shape[0]


def refuse_rounding(x: Array, value: Any) -> None:
    """Raises if a tracked value is about to be put among integers."""
    if not is_float(x) and getattr(value, "requires_grad", False) and current_mode().tracking:
        raise TypeError(
            f"A tensor of {x.dtype} would round this tracked value and lose its gradient. "
            "Make it a float tensor first, with .astype(float)."
        )


def write(tensor: Tensor, index: Any, value: Array) -> None:
    """tensor[index] = value."""
    check_writable(tensor, value)
    refuse_rounding(tensor, value)
    if index is ... and isinstance(value, Tensor) and value.shape == tensor.shape:
        return overwrite(tensor, value.astype(tensor.dtype))
    return overwrite(tensor, put_back(tensor, value, *as_index(index)))
