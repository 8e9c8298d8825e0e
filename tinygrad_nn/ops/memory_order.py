"""The order of a result's entries in memory, which is NumPy's.

It decides whether `ravel` and `reshape` give a view or a copy, and so whether a write reaches the original.
"""

import functools
from collections.abc import Callable
from typing import cast

import numpy as np

from ..engine import Array, F, Tensor
from ..trees import map_leaves
from .elementwise import astype
from .shapes import inverse_permutation, reshape_op, transpose_op
from .views import true_layout

__all__ = ["copy", "positive"]


def layout_of(x: Array) -> Array:
    return true_layout(x) if isinstance(x, Tensor) else x


def in_order(result: Array, order: str, model: Array) -> Array:
    """The result, copied if it does not lie in memory as `np.copy(model, order)` would."""
    if np.ndim(result) < 2:
        return result
    model = layout_of(model if hasattr(model, "shape") else result)
    strides = np.empty_like(model, bool, order, shape=result.shape).strides  # type: ignore[call-overload]
    axes = tuple(sorted(range(result.ndim), key=lambda axis: -strides[axis]))
    if layout_of(result).transpose(axes).flags.c_contiguous:
        return result
    moved = transpose_op(result, axes)
    return transpose_op(reshape_op(reshape_op(moved, (-1,)), moved.shape), inverse_permutation(axes))


def results_in_order(order: str) -> Callable[[F], F]:
    """Gives a function's results one of NumPy's orders. "K" and "A" follow its first argument."""

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def ordered(*args: Array, **kwargs: Array) -> Array:
            model = args[0] if args else None
            return map_leaves(lambda result: in_order(result, order, model), function(*args, **kwargs))

        return cast(F, ordered)

    return decorate


def copy(x: Array, order: str = "K") -> Tensor:
    """The same values, which later writes to x do not reach. It is differentiable.

    >>> tn.grad(tn.copy)(2.0)
    array(1.)
    """
    if order not in tuple("CFAK"):
        raise ValueError(f'order must be "C", "F", "A" or "K", not {order!r}.')
    result: Array = astype(x, x.dtype) if hasattr(x, "dtype") else np.array(x)
    return result if order == "K" else in_order(result, order, x)


positive = copy
