"""Sums, means, products and extremes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..engine import Array, Axis, Shape, Tensor, add_up, axes_of, count, in_float32, op, shape_with_ones
from .elementwise import cast
from .shapes import broadcast_to_op, operand
from .table import FUNCTIONS

__all__ = ["all", "amax", "amin", "any", "argmax", "argmin", "max", "mean", "min", "prod", "sum"]


def restore(result: Array, x_shape: Shape, axis: Axis) -> Array:
    """A reduction's result with its reduced axes put back, so that it broadcasts against x."""
    if axis is None or result.ndim in (0, len(x_shape)):
        return result
    axes = axes_of(axis, len(x_shape))
    if axes == (0,):
        return result
    return result.reshape(shape_with_ones(x_shape, axes))


def sum_rule(g: Array, x_shape: Shape, axis: Axis) -> Array:
    """Each entry gets the gradient of the sum that it went into."""
    return broadcast_to_op(restore(g, x_shape, axis), x_shape)


@op(x=sum_rule, linear=True, symbol="Σ")
def sum_op(x: Array, axis: Axis, keepdims: bool) -> Array:
    """The sum."""
    return add_up(x, axis, keepdims)


@op(x=lambda g, x_shape, axis: sum_rule(g / (count(x_shape, axis) or 1), x_shape, axis), linear=True)
def mean_op(x: Array, axis: Axis, keepdims: bool) -> Array:
    """The mean."""
    if getattr(x, "size", 0) and x.dtype.char in "fd":
        return add_up(x, axis, keepdims) / count(x.shape, axis)
    return np.mean(x, axis, keepdims=keepdims)


def limits_of(dtype: np.dtype[Any]) -> tuple[float, float]:
    """The lowest and the highest value of a dtype, from which a maximum and a minimum start."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (-np.inf, np.inf) if dtype.kind == "f" else (False, True)


def extreme_rule(g: Array, x: Array, out: Array, axis: Axis) -> Array:
    """The gradient goes to the entries that equal the result, in equal parts."""
    is_extreme = x == restore(out, x.shape, axis)
    return restore(g, x.shape, axis) / add_up(is_extreme.astype(x.dtype), axis, True) * is_extreme


@op(x=extreme_rule)
def max(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """The largest entry. Equal entries get equal parts of the gradient.

    >>> tn.grad(np.max)(np.array([1.0, 3.0, 3.0]))
    array([0. , 0.5, 0.5])
    """
    return operand(x).max(axis, keepdims=keepdims)


amax = max


@op(x=extreme_rule)
def min(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """The smallest entry. Equal entries get equal parts of the gradient.

    >>> tn.grad(np.min)(np.array([2.0, 1.0, 3.0]))
    array([0., 1., 0.])
    """
    return operand(x).min(axis, keepdims=keepdims)


amin = min


def products_before(x: Array) -> Array:
    """Along the last axis, the product of all earlier entries."""
    return np.cumprod(np.concatenate([np.ones_like(x[..., :1]), x[..., :-1]], -1), -1)


def products_of_others(x: Array) -> Array:
    """Along the last axis, the product of all the other entries."""
    return products_before(x) * products_before(x[..., ::-1])[..., ::-1]


def product_rule(g: Array, x: Array, out: Array, axis: Axis) -> Array:
    """g times the product of the other entries. That equals out / x, except at zeros and on underflow."""
    axes = axes_of(axis, x.ndim)
    last = tuple(range(-len(axes), 0))
    moved = np.moveaxis(x, axes, last)
    rows = moved.reshape(out.size, count(x.shape, axis))
    return restore(g, x.shape, axis) * np.moveaxis(products_of_others(rows).reshape(moved.shape), last, axes)


@op(x=product_rule, symbol="Π")
def prod_op(x: Array, axis: Axis, keepdims: bool) -> Array:
    """The product."""
    return np.prod(x, axis, keepdims=keepdims)


def in_dtype(reduce: Callable[..., Any], dtype: DTypeLike | None, x: Array, *settings: Any) -> Array:
    """`reduce(x, *settings)`, with its terms and its result in a dtype if one is given."""
    if dtype is None:
        return reduce(x, *settings)
    kind = getattr(dtype, "type", dtype)  # a ufunc's methods also take a class, such as Float64DType
    return cast(reduce(cast(x, kind), *settings), kind)


def sum(x: Array, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Tensor:
    """The sum.

    >>> tn.grad(np.sum)(np.array([4.0, 5.0]))
    array([1., 1.])
    """
    return sum_op(x, axis, keepdims) if dtype is None else in_dtype(sum_op, dtype, x, axis, keepdims)


@in_float32
def mean(x: Array, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Tensor:
    """The mean.

    >>> tn.grad(np.mean)(np.ones(4))
    array([0.25, 0.25, 0.25, 0.25])
    """
    return mean_op(x, axis, keepdims) if dtype is None else in_dtype(mean_op, dtype, x, axis, keepdims)


def prod(x: Array, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Tensor:
    """The product. Its gradient is right at zeros too.

    >>> tn.grad(np.prod)(np.array([2.0, 0.0, 3.0]))  # the product of the others
    array([0., 6., 0.])
    """
    return in_dtype(prod_op, dtype, x, axis, keepdims)


@op(x=None)
def argmax(x: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The position of the first largest entry. It has no gradient.

    >>> tn.Tensor([[0.1, 0.9], [0.8, 0.2]]).argmax(1)
    Tensor([1, 0])
    """
    return np.argmax(x, axis=axis, keepdims=keepdims)


@op(x=None)
def argmin(x: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The position of the first smallest entry. It has no gradient.

    >>> tn.Tensor([[0.1, 0.9], [0.8, 0.2]]).argmin(1)
    Tensor([0, 1])
    """
    return np.argmin(x, axis=axis, keepdims=keepdims)


@op(x=None)
def any(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """Whether some entry is not 0. It has no gradient.

    >>> tn.Tensor([[0, 0], [0, 2]]).any(1)
    Tensor([False, True])
    """
    return np.any(x, axis=axis, keepdims=keepdims)


@op(x=None)
def all(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """Whether no entry is 0. It has no gradient.

    >>> tn.Tensor([[1, 3], [0, 2]]).all(1)
    Tensor([ True, False])
    """
    return np.all(x, axis=axis, keepdims=keepdims)


def expose_method(name: str, function: Callable[..., Any]) -> None:
    """Offers a function as a method of a ufunc, such as "add.reduce". There the default axis is the first."""
    FUNCTIONS[name] = lambda x, axis=0, **keywords: function(x, axis, **keywords)


expose_method("add.reduce", sum)
expose_method("multiply.reduce", prod)
expose_method("maximum.reduce", max)
expose_method("minimum.reduce", min)
