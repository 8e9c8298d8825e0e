"""Fast forms of softmax and related functions."""

import numpy as np

from ..engine import Array, Axis, Function
from ..ops.probability import log_softmax, log_total, peak, softmax, softplus
from ..ops.products import rows
from .fusion import fuse, fuse_rule
from .kernels import fused, is_large
from .registry import forward_of, reference
from .thresholds import SHORT_ROW


def by_rows(function: Function, x: Array, *others: Array) -> Array:
    """`function(x, *others)`, whose last argument is an axis. It is fused if that is the last axis."""
    if is_large(x) and others[-1] in (-1, x.ndim - 1):
        return fused(function, x, *others[:-1], -1, by_rows=True)
    return function(x, *others)


fuse(softplus)
fuse(softmax, log_softmax, log_total, how=by_rows)
fuse_rule(softmax, "x", by_rows)
fuse_rule(log_softmax, "x", by_rows)


@forward_of(peak)
def peak_by_columns(x: Array, axis: Axis) -> Array:
    """NumPy pays for each short row, so many short rows are compared column by column."""
    if type(x) is not np.ndarray:
        return reference(peak)(x, axis)
    lowest = np.finfo(x.dtype).min
    if axis in (x.ndim - 1, -1) and x.size >= SHORT_ROW**2 and x.shape[-1] <= SHORT_ROW:
        columns = np.ascontiguousarray(rows(x).T)
        return np.maximum.reduce(columns, 0, initial=lowest).reshape(*x.shape[:-1], 1)
    return np.maximum.reduce(x, axis, keepdims=True, initial=lowest)
