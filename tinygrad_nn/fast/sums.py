"""Sums that are handed to BLAS, or left in float32 where NumPy adds pairwise."""

import functools
import math
from typing import Any

import numpy as np

from ..engine import Array, Axis, axes_of, sums
from ..ops.products import rows
from .kernels import is_large, whole
from .registry import forward_of, reference
from .thresholds import RUN, SHORT_ROW


@functools.lru_cache(maxsize=16)
def ones(length: int, dtype: np.dtype[Any]) -> Array:
    return np.ones(length, dtype)


def column_sums(x: Array) -> Array:
    """The sums down the columns of a matrix, or of each matrix in a stack."""
    length = x.shape[-2]
    if length < 8 * RUN:
        return ones(length, x.dtype).dot(x) if x.ndim == 2 else ones(length, x.dtype) @ x
    rest = length % RUN
    runs = ones(RUN, x.dtype) @ x[..., rest:, :].reshape(*x.shape[:-2], -1, RUN, x.shape[-1])
    return (np.add.reduce(runs, -2, np.float64) + column_sums(x[..., :rest, :])).astype(x.dtype)


def sequential_terms(x: Array, axis: Axis) -> int:
    """How many terms NumPy may add one at a time.

    It adds pairwise only along the innermost axes in memory and, before version 2.3, only within one buffer.
    """
    axes = axes_of(axis, x.ndim)
    end = x.ndim
    while x.flags.c_contiguous and end - 1 in axes:
        end -= 1
    return math.prod([x.shape[i] for i in axes if i < end]) + math.prod(x.shape[end:]) // np.getbufsize()


@forward_of(sums.add_up)
def add_up(x: Array, axis: Axis, keepdims: bool = False) -> Array:
    """`x.sum(axis, keepdims=keepdims)`, by the quickest route that is accurate."""
    if type(x) is not np.ndarray:
        return np.sum(x, axis=axis, keepdims=keepdims)
    kind = x.dtype.char
    kinds = "f" if axis is None else "fd"  # NumPy's pairwise sum of all entries is more accurate in float64
    if is_large(x) and kind in kinds and (results := whole(sums.add_up, x, axis, keepdims)):
        return results[0]
    # NumPy pays for each short row, and BLAS and einsum do not. Long rows keep NumPy's pairwise accuracy.
    if x.ndim > 1 and x.size and kind in "fd":
        if axis in (x.ndim - 2, (x.ndim - 2,)) and x.flags.forc:
            total = column_sums(x)
            return total[..., None, :] if keepdims else total
        if axis in (-1, x.ndim - 1, (x.ndim - 1,)) and x.shape[-1] <= SHORT_ROW and x.flags.c_contiguous:
            return np.einsum("ij->i", rows(x)).reshape(x.shape[:-1] + (1,) * keepdims)
    if kind == "e" or (kind == "f" and x.size > 8 * RUN and sequential_terms(x, axis) > RUN):
        return reference(sums.add_up)(x, axis, keepdims)
    return np.add.reduce(x, axis, None, None, keepdims)  # type: ignore[call-overload]
