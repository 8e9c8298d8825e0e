"""Sums that are handed to BLAS, or left in float32 where NumPy adds pairwise."""

import functools
from typing import Any

import numpy as np

from ..engine import Array, Axis, axes_of, count, sums
from .registry import forward_of, reference
from .thresholds import BLAS_ROW, BLAS_ROWS, FEW_ROWS, RUN


@functools.lru_cache(maxsize=16)
def ones(length: int, dtype: np.dtype[Any]) -> Array:
    return np.ones(length, dtype)


def column_sums(x: Array) -> Array:
    if len(x) < 8 * RUN:
        return ones(len(x), x.dtype).dot(x)
    rest = len(x) % RUN
    runs = ones(RUN, x.dtype) @ x[rest:].reshape(-1, RUN, x.shape[1])
    return (np.add.reduce(runs, 0, np.float64) + column_sums(x[:rest])).astype(x.dtype)


def sequential_terms(x: Array, axis: Axis) -> int:
    """How many terms NumPy adds one at a time. It adds pairwise only along the innermost axes in memory."""
    axes = set(axes_of(axis, x.ndim))
    innermost = x.ndim - 1
    while x.flags.c_contiguous and innermost in axes:
        axes.remove(innermost)
        innermost -= 1
    return count(x.shape, tuple(axes))


@forward_of(sums.add_up)
def add_up(x: Array, axis: Axis, keepdims: bool = False) -> Array:
    """`x.sum(axis, keepdims=keepdims)`, by the quickest route that is accurate."""
    if type(x) is not np.ndarray:
        return np.sum(x, axis=axis, keepdims=keepdims)
    if axis == 0 and x.ndim == 2 and x.size < 8 * RUN and x.dtype.char in "fd" and not keepdims:
        return ones(len(x), x.dtype).dot(x)  # the gradient of a small bias
    if x.ndim > 2 and axis in (-1, x.ndim - 1) and x.size and x.flags.c_contiguous:
        return add_up(x.reshape(-1, x.shape[-1]), 1).reshape(x.shape[:-1] + (1,) * keepdims)
    # NumPy pays for each short row, and BLAS does not. Long rows keep NumPy's pairwise accuracy.
    if x.ndim == 2 and x.dtype.char in "fd" and len(x) >= FEW_ROWS and x.flags.forc:
        if axis in (0, (0,)) and x.shape[1] > 1:
            total = column_sums(x)
            return total[None] if keepdims else total
        if axis in (1, -1, (1,)) and x.shape[1] <= BLAS_ROW:
            total = x.dot(ones(x.shape[1], x.dtype)) if len(x) <= BLAS_ROWS else np.einsum("ij->i", x)
            return total[:, None] if keepdims else total
    kind = x.dtype.char
    if kind == "e" or (kind == "f" and x.size > 8 * RUN and sequential_terms(x, axis) > RUN):
        return reference(sums.add_up)(x, axis, keepdims)
    return np.add.reduce(x, axis, None, None, keepdims)  # type: ignore[call-overload]
