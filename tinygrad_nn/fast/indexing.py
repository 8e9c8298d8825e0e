"""Fast forms of indexing. A loop over the rows of a large tensor costs only those rows, in both passes."""

import math
import operator
from typing import Any

import numpy as np
from numpy import ndarray  # np.ndarray is a slow look-up, since NumPy has a __getattr__

from ..engine import Array
from ..ops.indexing import add_at, getitem, is_basic, setitem
from .registry import ADD_TO, OVERWRITE, forward_of, reference, reuse_buffers, rule_of
from .thresholds import FEW, MANY

ADD_TO[rule_of(getitem, "x")] = lambda total, g, x_shape, index: add_at(total, g, index)
OVERWRITE[rule_of(setitem, "x")] = lambda g, index: operator.setitem(g, index, 0)
reuse_buffers(getitem, above=-1)  # it is the input that is large
reuse_buffers(setitem)


def picks_rows(index: tuple[Any, ...]) -> bool:
    """Whether the index is one array of positions, as that of an embedding is."""
    return len(index) == 1 and type(index[0]) is ndarray and index[0].dtype == np.intp


@forward_of(getitem)
def picked(x: Array, *index: Any) -> Array:
    """Copies a small slice. A view would hold on to all of x, and so the next write would have to copy x."""
    if type(x) is ndarray and x.size > FEW and x.flags.c_contiguous and picks_rows(index):
        return x.take(index[0], 0)
    part = x[index] if type(x) is ndarray or is_basic(index) else reference(getitem)(x, *index)
    is_small = 2 * part.size <= x.size and (part.nbytes < MANY or 8 * part.size <= x.size)
    return part.copy("K") if is_small and part.base is not None else part


@forward_of(add_at)
def add_at_flat_positions(total: Array, part: Array, index: tuple[Any, ...]) -> None:
    """`np.add.at` is quick only along one axis, so this first works out where each entry lies in memory."""
    indexed = total.shape[:1] if picks_rows(index) else total.shape
    is_worth_it = part.size > FEW and total.size > 0 and math.prod(indexed) <= 8 * part.size
    is_plain = type(total) is ndarray and total.dtype.char in "fd" and total.flags.c_contiguous
    if not (is_worth_it and is_plain) or is_basic(index):
        return reference(add_at)(total, part, index)
    row = total.shape[len(indexed) :]
    places = np.arange(0, total.size, math.prod(row)).reshape(indexed)[index]
    places = np.add.outer(places, np.arange(math.prod(row)).reshape(row)) if row else places
    return np.add.at(total.reshape(-1), places.ravel(), np.broadcast_to(part, places.shape).ravel())
