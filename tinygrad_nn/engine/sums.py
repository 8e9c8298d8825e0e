"""Summing over axes, which is also how a gradient is taken back through broadcasting.

Terms that are added one at a time lose digits: float16 stops at 2048, and a million float32 terms come out
1% wrong. So long sums are made pairwise, in short runs, or in a wider type.
"""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .graph import Array, Node, Shape

F = TypeVar("F", bound=Callable[..., Array])
HALF = np.dtype(np.float16)
RUN = 256  # terms that may be added one at a time in float32


def axes_of(axis: Any, ndim: int) -> Shape:
    if type(axis) is int and ndim:
        return (normalize_axis_index(axis, ndim),)
    return tuple(range(ndim)) if axis is None or not ndim else normalize_axis_tuple(axis, ndim)


def count(x_shape: Shape, axis: Any) -> int:
    """How many entries go into each result."""
    return math.prod(x_shape if axis is None else [x_shape[i] for i in axes_of(axis, len(x_shape))])


@functools.lru_cache(maxsize=16)
def ones(length: int, dtype: np.dtype[Any]) -> Array:
    return np.ones(length, dtype)


def column_sums(x: Array) -> Array:
    if len(x) < 8 * RUN:
        return ones(len(x), x.dtype).dot(x)
    rest = len(x) % RUN
    runs = ones(RUN, x.dtype) @ x[rest:].reshape(-1, RUN, x.shape[1])
    return (np.add.reduce(runs, 0, np.float64) + column_sums(x[:rest])).astype(x.dtype)


def sequential_terms(x: Array, axis: Any) -> int:
    """How many terms NumPy adds one at a time. It adds pairwise only along the innermost axes in memory."""
    axes, innermost = set(axes_of(axis, x.ndim)), x.ndim - 1
    while x.flags.c_contiguous and innermost in axes:
        axes.remove(innermost)
        innermost -= 1
    return count(x.shape, tuple(axes))


def add_up(x: Array, axis: Any, keepdims: bool = False) -> Array:
    """`x.sum(axis, keepdims=keepdims)`, by the quickest route that is accurate."""
    if type(x) is not np.ndarray:
        return np.sum(x, axis=axis, keepdims=keepdims)
    if x.ndim > 2 and axis in (-1, x.ndim - 1) and x.size and x.flags.c_contiguous:
        return add_up(x.reshape(-1, x.shape[-1]), 1).reshape(x.shape[:-1] + (1,) * keepdims)
    # NumPy pays for each short row, and BLAS does not. Long rows keep NumPy's pairwise accuracy.
    if x.ndim == 2 and x.dtype.char in "fd" and len(x) >= 4 and x.flags.forc:
        if axis in (0, (0,)) and x.shape[1] > 1:
            total = column_sums(x)
            return total[None] if keepdims else total
        if axis in (1, -1, (1,)) and x.shape[1] <= 128 and len(x) <= 1 << 17:
            total = x.dot(ones(x.shape[1], x.dtype))
            return total[:, None] if keepdims else total
    kind = x.dtype.char
    if kind == "e" or (kind == "f" and x.size > 8 * RUN and sequential_terms(x, axis) > RUN):
        return np.add.reduce(x, axis, np.float64, None, keepdims).astype(x.dtype)  # type: ignore[call-overload]
    return np.add.reduce(x, axis, None, None, keepdims)  # type: ignore[call-overload]


def in_float32(function: F) -> F:
    """Computes in float32 if the first argument is float16, and rounds only the result.

    It is for functions with a sum inside, which would overflow at 65,504 long before the result does.
    """
    first, *others = inspect.signature(function).parameters

    @functools.wraps(function)
    def widened(*args: Array, **kwargs: Array) -> Array:
        if not args and first in kwargs:
            args = (kwargs.pop(first),)
        if not args or getattr(args[0], "dtype", None) != HALF:
            return function(*args, **kwargs)
        result = function(args[0].astype(np.float32), *args[1:], **kwargs)
        given = dict(zip(others, args[1:], strict=False)) | kwargs
        floats = [x.dtype for x in given.values() if isinstance(getattr(x, "dtype", None), np.dtype)]
        rounded = np.result_type(HALF, *[dtype for dtype in floats if dtype.kind == "f"])
        return result.astype(given.get("dtype") or rounded)

    return cast(F, widened)


def unbroadcast(grad: Array, shape: Shape, node: Node | None = None) -> Array:
    """An input that was stretched over an axis gets the sum of the gradient along it."""
    given, extra = grad.shape, grad.ndim - len(shape)
    if extra == 1 and given[1:] == shape:  # a bias
        is_small = type(grad) is np.ndarray and len(shape) == 1 and grad.size < 4096 and grad.itemsize > 2
        return ones(given[0], grad.dtype).dot(grad) if is_small else add_up(grad, 0)
    if given == shape:
        return grad
    stretched = [extra + i for i, size in enumerate(shape) if extra >= 0 and size != given[extra + i]]
    if extra < 0 or any(shape[axis - extra] != 1 for axis in stretched):
        name = node.op.name if node and node.op else "An op"
        raise ValueError(f"{name}'s rule returned shape {given} for an input of shape {shape}.")
    total = add_up(grad, (*range(extra), *stretched), keepdims=True)
    return total.reshape(shape) if extra else total
