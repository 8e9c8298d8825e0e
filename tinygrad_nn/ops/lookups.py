"""Reading and adding at arrays of positions. NumPy is quick at these only along one flat axis."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import Array, Shape
from ..fast.kernels import whole
from .blocks import WORTH_IT

FEW = 2048  # entries, up to which plain indexing is as quick


def is_positions(part: Any) -> bool:
    return type(part) is np.ndarray and part.dtype == np.intp and part.ndim > 0


def is_by_positions(x: Array, index: tuple[Any, ...]) -> bool:
    """Whether the index is an array of positions for each of the leading axes."""
    return len(index) <= x.ndim and all(map(is_positions, index))


def is_mask(x: Array, index: tuple[Any, ...]) -> bool:
    """Whether the index is one array, with a yes or no for each entry."""
    return (
        len(index) == 1
        and type(index[0]) is np.ndarray
        and index[0].dtype == bool
        and index[0].shape == x.shape
    )


def from_the_front(positions: Array, axis: int, size: int) -> Array:
    """Positions along an axis, checked, and with none negative."""
    if positions.view(np.uintp).max(initial=0) < size:  # a negative number reads as a huge one
        return positions
    outside = positions[(positions < -size) | (positions >= size)]
    if outside.size:
        raise IndexError(f"index {outside[0]} is out of bounds for axis {axis} with size {size}")
    return positions % size


def flat_places(shape: Shape, index: tuple[Array, ...]) -> Array:
    """Where the entries that arrays of positions pick lie in a flat array."""
    terms = []
    for axis, positions in enumerate(index):
        positions, stride = from_the_front(positions, axis, shape[axis]), math.prod(shape[axis + 1 :])
        terms.append(positions if stride == 1 else positions * stride)
    places = functools.reduce(np.add, sorted(terms, key=np.size))
    if row := shape[len(index) :]:
        return np.add.outer(places, np.arange(math.prod(row)).reshape(row))
    return places


def counts_up(positions: Array) -> bool:
    if positions.size != max(positions.shape):
        return False
    return np.array_equal(positions.ravel(), np.arange(positions.size))


def with_counts(lookup: Callable[..., Array], count: int, *args: Any) -> Array:
    """Calls a lookup whose index follows `count` other arguments, and has a shape for each `np.arange`."""
    index = [np.arange(max(i)).reshape(i) if type(i) is tuple else i for i in args[count:]]
    return lookup(*args[:count], *index)


def compiled(lookup: Callable[..., Array], args: tuple[Any, ...], index: tuple[Array, ...]) -> Array:
    """`lookup(*args, *index)` from machine code, or None.

    A range is built in, as in z[np.arange(m), y]. That shows that rows never meet, so the cores share them.
    """
    made = whole(with_counts, lookup, len(args), *args, *[i.shape if counts_up(i) else i for i in index])
    return made[0] if made else None


def picked(x: Array, *index: Array) -> Array:
    return x[index]


def gather(x: Array, index: tuple[Any, ...]) -> Array:
    """`x[index]`, for a NumPy array."""
    if x.size <= FEW or not x.flags.c_contiguous:
        return x[index]
    if is_mask(x, index):
        return x.compress(index[0].ravel())
    if not is_by_positions(x, index):
        return x[index]
    if len(index) == 1:
        return x.take(index[0], 0)
    most = max(positions.size for positions in index)
    if len(index) < x.ndim or most <= FEW:
        return x[index]
    if most * x.itemsize >= WORTH_IT and (part := compiled(picked, (x,), index)) is not None:
        return part
    return x.take(flat_places(x.shape, index))


def add_up_at(total: Array, part: Array, index: tuple[Any, ...]) -> None:
    """`np.add.at(total, index, part)`, on NumPy arrays."""
    is_worth_it = part.size > FEW and total.flags.c_contiguous
    if is_worth_it and is_mask(total, index):
        places = np.flatnonzero(index[0])
    elif is_worth_it and is_by_positions(total, index):
        places = flat_places(total.shape, index)
    elif is_worth_it and part.size > total.size // 8:
        places = np.arange(total.size).reshape(total.shape)[index]
    else:
        np.add.at(total, index, part)
        return
    part = part if part.shape == places.shape else np.broadcast_to(part, places.shape)
    np.add.at(total.reshape(-1), places.ravel(), part.ravel())
