"""Sorting, and the statistics that use it. An entry's gradient follows it to its new place."""

from typing import Any

import numpy as np

from ...engine import Array, Axis, Tensor, axes_of, count, op
from ..arrays.diagonals import beside
from ..arrays.selecting import take_along_axis
from ..elementwise import where_op
from ..memory_order import results_in_order
from ..shapes import moveaxis, operand, reshape_op, with_axis

__all__ = [
    "argpartition", "argsort", "median", "nanmedian", "partition", "percentile", "quantile", "sort", "topk",
]  # fmt: skip


@op(x=None)
def argsort(x: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    """The positions that would sort x. It has no gradient.

    >>> tn.Tensor([30, 10, 20]).argsort()
    Tensor([1, 2, 0])
    """
    order: Any = "stable" if stable else kind
    return np.argsort(x, axis, order)


@results_in_order("K")
def sort(x: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Tensor:
    """Each line along an axis in ascending order, with NaN last.

    >>> tn.grad(lambda x: np.sort(x) @ [1, 2, 3])(np.array([30.0, 10.0, 20.0]))  # each one's rank
    array([3., 1., 2.])
    """
    x, axis = with_axis(x, axis)
    return take_along_axis(x, argsort(x, axis, kind, stable=stable), axis)


@op(x=None)
def argpartition(x: Array, kth: Any, axis: int | None = -1) -> Array:
    """Positions that would put the kth smallest entry in its sorted place. It has no gradient.

    >>> np.argpartition(tn.Tensor([30, 10, 20]), 1)
    Tensor([1, 2, 0])
    """
    return np.argpartition(x, kth, axis)


@op(x=None)
def partition_order(x: Array, kth: Any, axis: int) -> Array:
    """Where each entry of NumPy's `partition` comes from, which its `argpartition` need not say."""
    ranks = np.argsort(np.argsort(np.partition(x, kth, axis), axis), axis)
    return np.take_along_axis(np.argsort(x, axis), ranks, axis)


@results_in_order("K")
def partition(x: Array, kth: Any, axis: int | None = -1) -> Tensor:
    """x with its kth smallest entry in its sorted place, and no larger entry before it.

    >>> tn.grad(lambda x: np.partition(x, 2)[2:].sum())(np.array([9.0, 1.0, 7.0, 2.0]))  # the top two
    array([1., 0., 1., 0.])
    """
    x, axis = with_axis(x, axis)
    return take_along_axis(x, partition_order(x, kth, axis), axis)


def topk(x: Array, k: int, axis: int = -1, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The k largest entries along an axis, the largest first, and their positions. NaN counts as largest.

    >>> tn.topk(tn.Tensor([5.0, 9.0, 7.0]), 2)
    (Tensor([9., 7.]), Tensor([1, 2]))
    """
    x = operand(x)
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"k must be from 0 to the axis's length {x.shape[axis]}, not {k}.")
    ranks = -1 - np.arange(k) if largest else np.arange(k)
    positions: Array = np.take(argsort(x, axis, stable=True), ranks, axis)
    return take_along_axis(x, positions, axis), positions


def as_lines(x: Array, axis: Axis, keepdims: bool) -> tuple[Array, tuple[int, ...]]:
    """A matrix with a row for each result of a reduction, and the shape of those results."""
    x = operand(x)
    axes = axes_of(axis, x.ndim)
    shape = tuple(1 if i in axes else size for i, size in enumerate(x.shape) if keepdims or i not in axes)
    if not (length := count(x.shape, axis)):
        raise ValueError(f"A median or quantile needs at least one entry, but the input has shape {x.shape}.")
    return reshape_op(moveaxis(x, axes, range(-len(axes), 0)), (-1, length)), shape


def ranked(lines: Array) -> Array:
    """Each row in ascending order, or all NaN if it holds one."""
    ordered = sort(lines)
    largest = ordered[:, -1:]
    return where_op(np.isnan(largest), largest, ordered)


def median(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The middle entry, or the mean of the middle two.

    >>> tn.grad(np.median)(np.array([5.0, 1.0, 4.0, 2.0]))
    array([0. , 0. , 0.5, 0.5])
    """
    lines, shape = as_lines(x, axis, keepdims)
    length = lines.shape[1]
    return reshape_op(ranked(lines)[:, (length - 1) // 2 : length // 2 + 1].mean(1), shape)


def nanmedian(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The median of the entries that are not NaN.

    >>> tn.grad(np.nanmedian)(np.array([5.0, np.nan, 4.0, 2.0]))
    array([0., 0., 1., 0.])
    """
    lines, shape = as_lines(x, axis, keepdims)
    lengths = np.sum(~np.isnan(lines), 1)
    return reshape_op(take_along_axis(sort(lines), np.stack([lengths - 1, lengths], 1) // 2).mean(1), shape)


def quantile(
    x: Array, q: Any, axis: Axis = None, *, method: Any = "linear", keepdims: bool = False
) -> Tensor:
    """The value below which a fraction q of the entries lie, by any of NumPy's methods.

    >>> tn.value_and_grad(lambda x: np.quantile(x, 0.25))(np.array([0.0, 8.0]))
    (array(2.), array([0.75, 0.25]))
    """
    lines, shape = as_lines(x, axis, keepdims)
    q = np.asarray(q) if isinstance(q, Tensor) else q
    lines = lines.astype(np.quantile(np.zeros(2, lines.dtype), q, method=method).dtype, copy=False)
    # The quantiles of 0, 1, 2... are the places between the sorted entries that each method takes.
    places = np.ravel(np.quantile(np.arange(float(lines.shape[1])), q, method=method))
    ordered = ranked(lines)
    fractions = places % 1
    values = ordered[:, places.astype(int)]
    if fractions.any():  # or else ∞ − ∞ would give NaN for an entry that is only selected
        following = ordered[:, np.ceil(places).astype(int)]
        values = values + (following - values) * beside(lines, fractions.astype(lines.dtype))
    return reshape_op(values.T, np.shape(q) + shape)


def percentile(x: Array, q: Any, axis: Axis = None, **keywords: Any) -> Tensor:
    """`quantile`, with q from 0 to 100.

    >>> np.percentile(tn.Tensor([0.0, 8.0]), [25, 50])
    Tensor([2., 4.])
    """
    return quantile(x, q / 100 if isinstance(q, int | float) else np.true_divide(q, 100), axis, **keywords)
