"""Fast forms of indexing. A loop over the rows of a large tensor costs only those rows, in both passes."""

import contextlib
import math
import operator
from typing import Any

import numpy as np
from numpy import ndarray  # np.ndarray is a slow look-up, since NumPy has a __getattr__

from ..engine import Array, Shape
from ..ops.indexing import add_at, getitem, is_basic, scatter, setitem
from ..ops.shapes import positions
from .kernels import is_large, whole
from .registry import ADD_TO, OVERWRITE, forward_of, reference, reuse_buffers, rule_of
from .thresholds import FEW, MANY, TABLE

ADD_TO[rule_of(getitem, "x")] = lambda total, g, x_shape, index: add_at(total, g, index)
OVERWRITE[rule_of(setitem, "x")] = lambda g, index: operator.setitem(g, index, 0)
reuse_buffers(getitem, above=-1)  # it is the input that is large
reuse_buffers(setitem)


def are_positions(index: tuple[Any, ...]) -> bool:
    """Whether the index holds nothing but arrays of positions, as that of an embedding does."""
    return all(type(part) is ndarray and part.dtype == np.intp for part in index)


@forward_of(getitem)
def picked(x: Array, *index: Any) -> Array:
    """Copies a small slice. A view would hold on to all of x, and so the next write would have to copy x."""
    part = x[index] if type(x) is ndarray or is_basic(index) else reference(getitem)(x, *index)
    is_small = 2 * part.size <= x.size and (part.nbytes < MANY or 8 * part.size <= x.size)
    return part.copy("K") if is_small and part.base is not None else part


@forward_of(scatter)
def fused_scatter(part: Array, shape: Shape, *index: Any) -> Array:
    results = is_large(part) and are_positions(index) and whole(scatter, part, shape, *index)
    return results[0] if results else reference(scatter)(part, shape, *index)


def flat_positions(x: Array, index: tuple[Any, ...], count: int) -> Array:
    """Where the `count` entries of x[index] lie in x.ravel(), or None if that would be slow to find."""
    if are_positions(index):
        row = x.shape[len(index) :]
        with contextlib.suppress(ValueError):  # a position is negative or out of range
            starts = np.ravel_multi_index(index, x.shape[: len(index)])
            return np.add.outer(starts * math.prod(row), positions(row)) if row else starts
    return positions(x.shape)[index] if x.size <= TABLE * count else None


@forward_of(add_at)
def add_at_flat_positions(total: Array, part: Array, index: tuple[Any, ...]) -> None:
    """`np.add.at` is quick only along one axis."""
    is_plain = type(total) is ndarray and total.dtype.char in "fd" and total.flags.c_contiguous
    is_worth_it = is_plain and part.size > FEW and not is_basic(index)
    if is_worth_it and (places := flat_positions(total, index, part.size)) is not None:
        np.add.at(total.reshape(-1), places.ravel(), np.broadcast_to(part, places.shape).ravel())
    else:
        reference(add_at)(total, part, index)
