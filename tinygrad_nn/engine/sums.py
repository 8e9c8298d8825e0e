"""Summing over axes, which is also how a gradient is taken back through broadcasting.

Terms that are added one at a time lose digits: float16 stops at 2048, and a million float32 terms come out
1% wrong. So long sums are made in a wider type.
"""

import functools
import inspect
import math
from collections.abc import Container
from typing import cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .graph import Array, Axis, Node, Shape
from .implementations import F, replaceable

HALF = np.dtype(np.float16)


def axes_of(axis: Axis, ndim: int) -> Shape:
    if type(axis) is int and ndim:
        return (normalize_axis_index(axis, ndim),)
    return tuple(range(ndim)) if axis is None or not ndim else normalize_axis_tuple(axis, ndim)


def count(x_shape: Shape, axis: Axis) -> int:
    """How many entries go into each result."""
    return math.prod(x_shape if axis is None else [x_shape[i] for i in axes_of(axis, len(x_shape))])


def shape_with_ones(shape: Shape, axes: Container[int]) -> Shape:
    """The shape of a reduction over these axes, if it keeps them."""
    return tuple([1 if i in axes else size for i, size in enumerate(shape)])


def squeezed(shape: Shape) -> Shape:
    """The shape without its axes of size 1."""
    return tuple(n for n in shape if n != 1)


@replaceable
def add_up(x: Array, axis: Axis, keepdims: bool = False) -> Array:
    """`x.sum(axis, keepdims=keepdims)`, with float16 and float32 terms added in float64."""
    if type(x) is np.ndarray and x.dtype.char in "ef":
        return np.sum(x, axis, np.float64, keepdims=keepdims).astype(x.dtype)
    return np.sum(x, axis=axis, keepdims=keepdims)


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
        given = dict(zip(others, args[1:])) | kwargs
        dtypes = [getattr(x, "dtype", None) for x in given.values()]
        rounded = np.result_type(HALF, *[dtype for dtype in dtypes if getattr(dtype, "kind", "") == "f"])
        return result.astype(given.get("dtype") or rounded)

    return cast(F, widened)


def fit_gradient(gradient: Array, parent: Node, node: Node) -> Array:
    """Gives a rule's result the shape and the dtype of the input that it belongs to."""
    gradient = unbroadcast(gradient, parent.shape, node)
    return gradient if gradient.dtype == parent.dtype else gradient.astype(parent.dtype)


def unbroadcast(grad: Array, shape: Shape, node: Node | None = None) -> Array:
    """An input that was broadcast over an axis gets the sum of the gradient along it."""
    given = grad.shape
    extra = grad.ndim - len(shape)
    if extra == 1 and given[1:] == shape:  # a bias
        return add_up(grad, 0)
    if given == shape:
        return grad
    axes = [i for i, size in enumerate(given) if i < extra or size != shape[i - extra]]
    total = add_up(grad, tuple(axes), True)
    if total.shape[extra:] != shape:
        name = node.op.name if node and node.op else "An op"
        raise ValueError(f"{name}'s rule returned shape {given} for an input of shape {shape}.")
    return total.reshape(shape) if extra else total
