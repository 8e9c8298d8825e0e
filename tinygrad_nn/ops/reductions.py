"""Sums, means, products and extremes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import Array, Shape, Tensor, op
from ..engine.declare import P
from ..engine.sums import add_up, axes_of, count, in_float32
from ..fast.kernels import at_once, fused
from .elementwise import cast
from .shapes import broadcast_to_op, operand
from .slabs import by_lines, has_short_rows, is_bulky
from .table import FUNCTIONS

__all__ = ["all", "amax", "amin", "any", "argmax", "argmin", "max", "mean", "min", "prod", "sum"]


def reduction(**declared: Any) -> Callable[[Callable[P, Array]], Callable[P, Tensor]]:
    """Declares an op of the form f(x, axis, keepdims)."""
    return op(sample=lambda s: s.reduction(), **declared)


def restore(result: Array, x_shape: Shape, axis: Any) -> Array:
    """A reduction's result with its lost axes put back, so that it broadcasts against x."""
    if axis is None or result.ndim in (0, len(x_shape)):
        return result
    axes = axes_of(axis, len(x_shape))
    if axes == (0,):
        return result
    return result.reshape([1 if i in axes else size for i, size in enumerate(x_shape)])


def spread(g: Array, x_shape: Shape, axis: Any) -> Array:
    return broadcast_to_op(restore(g, x_shape, axis), x_shape)


@reduction(x=spread, linear=True, symbol="Σ")
def sum_op(x: Array, axis: Any, keepdims: bool) -> Array:
    """The sum."""
    return add_up(x, axis, keepdims)


@reduction(x=lambda g, x_shape, axis: spread(g / (count(x_shape, axis) or 1), x_shape, axis), linear=True)
def mean_op(x: Array, axis: Any, keepdims: bool) -> Array:
    """The mean."""
    if getattr(x, "size", 0) and x.dtype.char in "fd":
        return add_up(x, axis, keepdims) / count(x.shape, axis)
    return np.mean(x, axis, keepdims=keepdims)


def extreme(x: Array, which: str, axis: Any, keepdims: bool) -> Array:
    return getattr(operand(x), which)(axis, keepdims=keepdims)


def count_winners(x: Array, best: Array, axis: Any) -> Array:
    return add_up((x == best).astype(x.dtype), axis, True)


def to_winners(x: Array, best: Array, share: Array) -> Array:
    return share * (x == best)


def extreme_rule(g: Array, x: Array, out: Array, axis: Any) -> Array:
    best = restore(out, x.shape, axis)
    share = restore(g, x.shape, axis) / at_once(count_winners, x, best, axis)
    return at_once(to_winners, x, best, share)


@reduction(x=extreme_rule)
def max(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The largest entry. Equal entries share the gradient.

    >>> tn.grad(np.max)(np.array([1.0, 3.0, 3.0]))
    array([0. , 0.5, 0.5])
    """
    return at_once(extreme, x, "max", axis, keepdims)


amax = max


@reduction(x=extreme_rule)
def min(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The smallest entry. Equal entries share the gradient.

    >>> tn.grad(np.min)(np.array([2.0, 1.0, 3.0]))
    array([0., 1., 0.])
    """
    return at_once(extreme, x, "min", axis, keepdims)


amin = min


def products_before(x: Array) -> Array:
    """Along the last axis, the product of all earlier entries, in log n steps and with no division."""
    before, reach = np.concatenate([np.ones_like(x[..., :1]), x[..., :-1]], -1), 1
    while reach < x.shape[-1]:
        before = np.concatenate([before[..., :reach], before[..., reach:] * before[..., :-reach]], -1)
        reach *= 2
    return before


def range_of_sizes(x: Array) -> tuple[Array, Array]:
    sizes = abs(x)
    return sizes.min(), sizes.max()


def is_normal(x: Array) -> bool:
    """Whether there are entries, each finite and far enough from 0 to have all its digits."""
    least, most = at_once(range_of_sizes, x) if x.size else (0, 0)
    return bool(np.finfo(x.dtype).tiny <= least and most < np.inf)


def over_each(x: Array, product: Array, g: Array) -> Array:
    return product / x * g


def product_rule(g: Array, x: Array, out: Array, axis: Any) -> Array:
    """The product of the other entries. Dividing by x is quicker, but fails at zeros and on underflow."""
    if type(x) is np.ndarray and is_normal(out):
        return fused(over_each, x, restore(out, x.shape, axis), restore(g, x.shape, axis))
    axes = axes_of(axis, x.ndim)
    last = tuple(range(x.ndim - len(axes), x.ndim))
    moved = np.moveaxis(x, axes, last)
    rows = moved.reshape((*moved.shape[: x.ndim - len(axes)], count(x.shape, axis)))
    others = products_before(rows) * products_before(rows[..., ::-1])[..., ::-1]
    return restore(g, x.shape, axis) * np.moveaxis(others.reshape(moved.shape), last, axes)


@reduction(x=product_rule, symbol="Π")
def prod_op(x: Array, axis: Any, keepdims: bool) -> Array:
    """The product."""
    if is_bulky(x) and has_short_rows(x) and axis in (-1, x.ndim - 1):
        out = by_lines(lambda rows: np.asfortranarray(rows).prod(-1, keepdims=True), x, -1)  # in long loops
        return out if keepdims else out[..., 0]
    return np.prod(x, axis, keepdims=keepdims)


def in_dtype(reduce: Callable[..., Any], x: Array, axis: Any, dtype: Any, keepdims: bool) -> Array:
    return cast(reduce(cast(x, dtype), axis, keepdims), dtype)


def sum(x: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The sum.

    >>> tn.grad(np.sum)(np.array([4.0, 5.0]))
    array([1., 1.])
    """
    return sum_op(x, axis, keepdims) if dtype is None else in_dtype(sum_op, x, axis, dtype, keepdims)


@in_float32
def mean(x: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The mean.

    >>> tn.grad(np.mean)(np.ones(4))
    array([0.25, 0.25, 0.25, 0.25])
    """
    return mean_op(x, axis, keepdims) if dtype is None else in_dtype(mean_op, x, axis, dtype, keepdims)


def prod(x: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The product. Its gradient is right at zeros too.

    >>> tn.grad(np.prod)(np.array([2.0, 0.0, 3.0]))  # the product of the others
    array([0., 6., 0.])
    """
    return prod_op(x, axis, keepdims) if dtype is None else in_dtype(prod_op, x, axis, dtype, keepdims)


without_gradient = op(x=None, sample=lambda s: (s.array("m n"), s.pick(None, 0, -1), s.pick(False, True)))


@without_gradient
def argmax(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The position of the first largest entry. It has no gradient.

    >>> tn.Tensor([[0.1, 0.9], [0.8, 0.2]]).argmax(1)
    Tensor([1, 0])
    """
    return np.argmax(x, axis=axis, keepdims=keepdims)


@without_gradient
def argmin(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The position of the first smallest entry. It has no gradient.

    >>> tn.Tensor([[0.1, 0.9], [0.8, 0.2]]).argmin(1)
    Tensor([0, 1])
    """
    return np.argmin(x, axis=axis, keepdims=keepdims)


@without_gradient
def any(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Whether some entry is not 0. It has no gradient.

    >>> tn.Tensor([[0, 0], [0, 2]]).any(1)
    Tensor([False, True])
    """
    return np.any(x, axis=axis, keepdims=keepdims)


@without_gradient
def all(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Whether no entry is 0. It has no gradient.

    >>> tn.Tensor([[1, 3], [0, 2]]).all(1)
    Tensor([ True, False])
    """
    return np.all(x, axis=axis, keepdims=keepdims)


def along_first_axis(reduce: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axis=0, **keywords: reduce(x, axis, **keywords)


for _name, _reduce in [("add", sum), ("multiply", prod), ("maximum", max), ("minimum", min)]:
    FUNCTIONS[f"{_name}.reduce"] = along_first_axis(_reduce)
