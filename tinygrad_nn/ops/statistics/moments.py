"""Variance, weighted means, covariance, and the reductions that ignore NaN."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...engine import Array, Axis, Function, Tensor, count, in_float32, is_float
from ..arrays.diagonals import diagonal
from ..conversions import holds
from ..elementwise import cast, floating, where_op
from ..linalg.norms import norm_op
from ..reductions import mean_op, sum_op
from ..shapes import atleast_2d, chosen_axes, concatenate, moveaxis, operand, reshape_op, squeeze, with_ndim
from .scans import cumprod, cumsum

__all__ = [
    "average", "corrcoef", "cov", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin", "nanprod",
    "nanstd", "nansum", "nanvar", "ptp", "std", "var",
]  # fmt: skip


def in_floats(x: Array, dtype: DTypeLike | None) -> Array:
    """x in the given dtype, or else as floats."""
    return floating(x) if dtype is None else cast(x, dtype)


def deviations_of(
    x: Array, axis: Axis, dtype: DTypeLike | None, ddof: float, correction: Any
) -> tuple[Array, float]:
    """x minus its mean, and the degrees of freedom. `correction` is NumPy's other name for ddof."""
    x = in_floats(x, dtype)
    freedom = count(x.shape, axis) - (ddof if correction is None else correction)
    return x - mean_op(x, axis, True), max(freedom, 0)


@in_float32
def var(
    x: Array,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: Any = None,
) -> Tensor:
    """The variance: the sum of squared deviations over n − ddof.

    >>> tn.grad(np.var)(np.array([1.0, 3.0]))  # 2(x − mean) / n
    array([-1., 1.])
    """
    deviations, freedom = deviations_of(x, axis, dtype, ddof, correction)
    return sum_op(deviations**2, axis, keepdims) / freedom


@in_float32
def std(
    x: Array,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: Any = None,
) -> Tensor:
    """The standard deviation, with derivative 0 where all entries are equal.

    >>> tn.grad(np.std)(np.array([1.0, 3.0]))  # of two entries, half their distance
    array([-0.5, 0.5])
    """
    deviations, freedom = deviations_of(x, axis, dtype, ddof, correction)
    return norm_op(deviations, axis, keepdims) / freedom**0.5


def ptp(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The largest entry minus the smallest.

    >>> tn.grad(np.ptp)(np.array([2.0, 9.0, 1.0]))
    array([ 0., 1., -1.])
    """
    return np.max(x, axis, keepdims=keepdims) - np.min(x, axis, keepdims=keepdims)


def average(
    x: Array, axis: Axis = None, weights: Array = None, returned: bool = False, *, keepdims: bool = False
) -> Array:
    """The mean, with weights of x's shape or along the axis. `returned` adds the sum of the weights.

    >>> tn.grad(lambda x: np.average(x, weights=[1, 3]))(np.ones(2))
    array([0.25, 0.75])
    """
    x = operand(x)
    if weights is None:
        mean = np.mean(x, axis, keepdims=keepdims)
        return (mean, np.full_like(mean, x.size / (mean.size or 1))) if returned else mean
    weights = operand(weights)
    weights = cast(weights, np.result_type(floating(x).dtype, weights.dtype))
    if weights.shape != x.shape:
        axes = chosen_axes(x, axis)
        if weights.shape != tuple(x.shape[i] for i in axes):
            raise ValueError(f"Weights of shape {weights.shape} fit neither {x.shape} nor its axis {axis}.")
        weights = moveaxis(with_ndim(weights, x.ndim), range(-len(axes), 0), axes)
    total = np.sum(weights, axis, keepdims=keepdims)
    mean = np.sum(x * weights, axis, keepdims=keepdims) / total
    return (mean, np.broadcast_to(total, mean.shape).copy()) if returned else mean


def variables(x: Array, rowvar: bool) -> Array:
    if np.ndim(x) > 2:
        raise ValueError(f"A covariance needs vectors or matrices, not shape {np.shape(x)}.")
    return atleast_2d(x) if rowvar or np.ndim(x) < 2 else operand(x).T


def cov(
    x: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Array = None,
    aweights: Array = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The covariance matrix of the rows, or with rowvar=False of the columns.

    >>> np.cov(tn.Tensor([[0, 1, 2], [4, 2, 0]]))
    Tensor([[ 1., -2.],
            [-2., 4.]])
    """
    rows = variables(x, rowvar)
    if y is not None:  # NumPy reads a single row as one variable here, whatever rowvar says
        rows = concatenate([rows, variables(y, rowvar or len(atleast_2d(y)) == 1)])
    dtype = dtype or np.float64
    rows = cast(rows, dtype)
    ddof = int(not bias) if ddof is None else ddof
    ones = np.ones_like(rows, shape=rows.shape[1])
    frequency, importance = (ones if w is None else cast(w, dtype) for w in (fweights, aweights))
    weights: Array = frequency * importance
    if holds(np.any(weights < 0)):
        raise ValueError("A covariance cannot have negative weights.")
    deviations = rows - average(rows, 1, weights, keepdims=True)
    freedom = np.sum(weights) - ddof * average(importance, weights=weights)
    return squeeze(deviations * weights @ deviations.T / np.maximum(freedom, 0))


def corrcoef(x: Array, y: Array = None, rowvar: bool = True, *, dtype: DTypeLike | None = None) -> Tensor:
    """The matrix of Pearson's correlations.

    >>> np.corrcoef(tn.Tensor([0, 1, 2]), [4, 2, 0])
    Tensor([[ 1., -1.],
            [-1., 1.]])
    """
    covariance = cov(x, y, rowvar, dtype=dtype)
    if covariance.ndim == 0:
        return covariance / covariance
    deviation = np.sqrt(diagonal(covariance))
    return np.clip(covariance / deviation[:, None] / deviation, -1, 1)


def replacing_nan(x: Array, number: float) -> Array:
    x = operand(x)
    return where_op(np.isnan(x), number, x) if is_float(x) else x


def nansum(x: Array, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Tensor:
    """`sum`, with 0 for each NaN.

    >>> tn.grad(np.nansum)(np.array([1.0, np.nan, 3.0]))
    array([1., 0., 1.])
    """
    return np.sum(replacing_nan(x, 0), axis, dtype, keepdims=keepdims)


def nanprod(x: Array, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Tensor:
    """`prod`, with 1 for each NaN.

    >>> tn.grad(np.nanprod)(np.array([2.0, np.nan, 3.0]))
    array([3., 0., 2.])
    """
    return np.prod(replacing_nan(x, 1), axis, dtype, keepdims=keepdims)


def nancumsum(x: Array, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """`cumsum`, with 0 for each NaN.

    >>> np.nancumsum(tn.Tensor([2.0, np.nan, 3.0]))
    Tensor([2., 2., 5.])
    """
    return cumsum(replacing_nan(x, 0), axis, dtype)


def nancumprod(x: Array, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """`cumprod`, with 1 for each NaN.

    >>> np.nancumprod(tn.Tensor([2.0, np.nan, 3.0]))
    Tensor([2., 2., 6.])
    """
    return cumprod(replacing_nan(x, 1), axis, dtype)


def nanmax(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The largest entry that is not NaN.

    >>> tn.grad(np.nanmax)(np.array([1.0, np.nan, 3.0]))
    array([0., 0., 1.])
    """
    return extreme_number(np.max, -np.inf, x, axis, keepdims)


def nanmin(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The smallest entry that is not NaN.

    >>> tn.grad(np.nanmin)(np.array([1.0, np.nan, 3.0]))
    array([1., 0., 0.])
    """
    return extreme_number(np.min, np.inf, x, axis, keepdims)


def extreme_number(reduce: Function, neutral: float, x: Array, axis: Axis, keepdims: bool) -> Array:
    """The maximum or the minimum with `neutral` for each NaN, or NaN where all the entries are."""
    result = reduce(replacing_nan(x, neutral), axis, keepdims=keepdims)
    if not is_float(result):
        return result
    return where_op(np.all(np.isnan(x), axis, keepdims=keepdims), np.nan, result)


def numbers_in(x: Array, axis: Axis) -> Array:
    """How many entries that are not NaN go into each result."""
    return np.sum(~np.isnan(x), axis)


def per(total: Array, number: Array) -> Array:
    """total / number, and NaN with no warning and no gradient where that is not above 0."""
    number = cast(reshape_op(number, total.shape), total.dtype)
    none = number <= 0
    return where_op(none, np.nan, total / where_op(none, 1, number))


@in_float32
def nanmean(x: Array, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Tensor:
    """The mean of the entries that are not NaN.

    >>> tn.grad(np.nanmean)(np.array([1.0, np.nan, 3.0]))
    array([0.5, 0. , 0.5])
    """
    x = in_floats(x, dtype)
    return per(nansum(x, axis, keepdims=keepdims), numbers_in(x, axis))


def nan_deviations_of(x: Array, axis: Axis, dtype: DTypeLike | None) -> Array:
    x = in_floats(x, dtype)
    return where_op(np.isnan(x), 0, x - nanmean(x, axis, keepdims=True))


@in_float32
def nanvar(
    x: Array, axis: Axis = None, dtype: DTypeLike | None = None, *, ddof: float = 0, keepdims: bool = False
) -> Tensor:
    """The variance of the entries that are not NaN.

    >>> tn.grad(np.nanvar)(np.array([1.0, np.nan, 3.0]))
    array([-1., 0., 1.])
    """
    deviations = nan_deviations_of(x, axis, dtype)
    return per(sum_op(deviations**2, axis, keepdims), numbers_in(x, axis) - ddof)


@in_float32
def nanstd(
    x: Array, axis: Axis = None, dtype: DTypeLike | None = None, *, ddof: float = 0, keepdims: bool = False
) -> Tensor:
    """The standard deviation of the entries that are not NaN, with derivative 0 where they are all equal.

    >>> tn.grad(np.nanstd)(np.array([1.0, np.nan, 3.0]))
    array([-0.5, 0. , 0.5])
    """
    deviations = nan_deviations_of(x, axis, dtype)
    return per(norm_op(deviations, axis, keepdims), np.sqrt(np.maximum(numbers_in(x, axis) - ddof, 0)))
