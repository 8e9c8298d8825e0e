"""Works through large NumPy arrays slab by slab, so that temporaries stay in cache.

Each function gives just what the plain NumPy in its docstring would, and is that for any other array.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..engine import Array, Shape
from .blocks import BLOCK, WORTH_IT, share_out

SHORT = 32  # entries in a row, up to which NumPy spends more on starting the row than on running it
PAGE = 4096  # bytes in the narrowest slab, so that memory is read in long stretches
HUGE = 16 << 20  # bytes, from which even a copy repays waking other cores


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """An index that acts on one axis, which is counted from the front."""
    return (*[slice(None)] * axis, index)


def is_bulky(x: Array) -> bool:
    return type(x) is np.ndarray and x.nbytes >= WORTH_IT


def has_short_rows(x: Array) -> bool:
    return x.ndim > 1 and x.shape[-1] <= SHORT and x.strides[-1] == x.itemsize


def axis_to_cut(x: Array, kept: int | None) -> int | None:
    """The outermost axis in memory, other than the one that must stay whole."""
    axes = [axis for axis, size in enumerate(x.shape) if axis != kept and size > 1]
    return max(axes, key=lambda axis: abs(x.strides[axis]), default=None)


def for_each_slab(
    work: Callable[..., Any], kept: int | None, *arrays: Array, is_slow: bool = False, lines: int = 1
) -> None:
    """`work(*arrays)`, on slabs that each hold at least so many whole lines along the axis `kept`.

    The arrays match on all other axes. Slow work is shared among the cores, as is any on a huge array.
    """
    lead = arrays[0]
    if not is_bulky(lead) or (cut := axis_to_cut(lead, kept)) is None:
        work(*arrays)
        return
    line = 1 if kept is None else lead.shape[kept]
    entries = max(BLOCK // lead.itemsize, lines * line)
    step = max(math.ceil(entries * lead.shape[cut] / lead.size), PAGE // (abs(lead.strides[cut]) or PAGE))

    def on_slab(start: int) -> None:
        slab = along(cut, slice(start, start + step))
        work(*[x[slab] for x in arrays])

    starts = range(0, lead.shape[cut], step)
    if is_slow or lead.nbytes >= HUGE:
        share_out(on_slab, starts)
    else:
        for start in starts:
            on_slab(start)


def by_lines(function: Callable[[Array], Array], x: Array, axis: int | None, is_slow: bool = False) -> Array:
    """`function(x)`, which keeps every axis and treats each line along `axis` alone. None is all of x."""
    if axis is None or not is_bulky(x):
        return function(x)
    axis = normalize_axis_index(axis, x.ndim)
    if (cut := axis_to_cut(x, axis)) is None:
        return function(x)
    empty = function(x[along(cut, slice(0))])  # for the result's shape and dtype
    out = np.empty(resized(empty.shape, cut, x.shape[cut]), empty.dtype)
    for_each_slab(lambda slab, result: np.copyto(result, function(slab)), axis, x, out, is_slow=is_slow)
    return out


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def copy_into(target: Array, source: Array) -> None:
    """`target[...] = source`, where the two share no memory."""
    if is_bulky(target) and type(source) is np.ndarray and source.shape == target.shape:
        if source.dtype == target.dtype and has_short_rows(source) and has_short_rows(target):
            row = np.dtype((np.void, target.shape[-1] * target.itemsize))  # a whole row as one item
            target, source = target.view(row), source.view(row)
        for_each_slab(lambda slab, values: operator.setitem(slab, ..., values), None, target, source)
    else:
        target[...] = source


def copied(x: Array) -> Array:
    """`x.copy("K")`."""
    if not is_bulky(x):
        return x.copy("K")
    out = np.empty_like(x)
    copy_into(out, x)
    return out


def add_into(target: Array, source: Array) -> None:
    """`target += source`, where the two share no memory."""
    if source.shape == target.shape:
        for_each_slab(operator.iadd, None, target, source)
    else:
        target += source
