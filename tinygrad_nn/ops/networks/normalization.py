"""Layer normalisation as one op, and the steps of batch normalisation that save passes over memory."""

from typing import Any

import numpy as np

from ...engine import Array, Shape, op
from ...engine.sums import count, unbroadcast
from ...fast.kernels import at_once, fused
from ..elementwise import subtract
from ..products import rows
from ..reductions import mean_op


def sample_axes(s: Any) -> tuple[Array, Any]:
    return s.pick((s.array("m n"), 0), (s.array("m n"), 1), (s.array("b m n"), (0, 2)))


def less_mean(x: Array, axis: Any) -> Array:
    return subtract(x, mean_op(x, axis, True))


@op(x=lambda g, axis: centred(g, axis), sample=sample_axes)
def centred(x: Array, axis: Any) -> Array:
    """x less its mean along the axes."""
    return at_once(less_mean, x, axis)


def mean_product(x: Array, y: Array, axis: Any) -> Array:
    return mean_op(x * y, axis, True)


@op(x=lambda g, x, axis: fused(np.multiply, x, g * (2 / (count(x.shape, axis) or 1))), sample=sample_axes)
def mean_square(x: Array, axis: Any) -> Array:
    """The mean of x² along the axes, which are kept with size 1."""
    return at_once(mean_product, x, x, axis)


def sum_of_products(g: Array, x: Array, shape: Shape) -> Array:
    return unbroadcast(g * x, shape)


def times_plus(x: Array, factor: Array, shift: Array) -> Array:
    return x * factor if shift is None else x * factor + shift


@op(
    x=lambda g, factor: fused(np.multiply, g, factor),
    factor=lambda g, x, factor_shape: at_once(sum_of_products, g, x, factor_shape),
    shift=lambda g: g,
    sample=lambda s: (s.array("b m n"), s.array("m 1"), s.pick(None, s.array("m 1"))),
)
def rescaled(x: Array, factor: Array, shift: Array) -> Array:
    """x · factor + shift, where those two are small and broadcast."""
    return fused(times_plus, x, factor, shift)


def row_means(x: Array, y: Array = None) -> Array:
    """The mean of each row of x, or of x · y, as a column. Sums by BLAS make no temporary array."""
    if type(x) is not np.ndarray or x.dtype.char not in "fd":
        return (x if y is None else x * y).mean(axis=1, keepdims=True)
    sums = x.dot(np.ones(x.shape[1], x.dtype)) if y is None else np.vecdot(x, y)
    return sums[:, None] / x.shape[1]


def standardised(x: Array, eps: float) -> tuple[Array, Array]:
    """x as a matrix whose rows have mean 0 and variance 1, and the column that scaled them."""
    deviations = rows(x) - row_means(rows(x))
    scale = 1 / np.sqrt(row_means(deviations, deviations) + eps)
    deviations *= scale
    return deviations, scale


def scaled_and_shifted(x: Array, weight: Array, bias: Array, eps: float) -> tuple[Array, Array, Array]:
    standard, scale = standardised(x, eps)
    out = standard if weight is None else standard * weight
    return out if bias is None else out + bias, standard, scale


def through_standardising(g: Array, weight: Array, standard: Array, scale: Array) -> Array:
    pulled = g * scale
    if weight is not None:
        pulled *= weight
    # Stretching or shifting a row changes nothing, so those two directions come out of the gradient.
    pulled -= standard * row_means(pulled, standard)
    pulled -= row_means(pulled)
    return pulled


def layer_norm_rule(g: Array, x: Array, weight: Array, eps: float, standard: Array, scale: Array) -> Array:
    return fused(through_standardising, rows(g), weight, standard, scale, by_rows=True).reshape(x.shape)


def sample_layer_norm(s: Any) -> tuple[Any, ...]:
    return s.array(s.pick("m 3", "b m 3")), s.pick(None, s.array("3")), s.pick(None, s.array("3")), 0.1


@op(
    accumulates=True,
    x=layer_norm_rule,
    weight=lambda g, x, eps, standard: at_once(sum_of_products, rows(g), standard, x.shape[-1:]),
    bias=lambda g: rows(g),
    residuals={
        "standard": lambda x, eps: standardised(x, eps)[0],
        "scale": lambda x, eps: standardised(x, eps)[1],
    },
    sample=sample_layer_norm,
)
def layer_norm_op(x: Array, weight: Array, bias: Array, eps: float) -> Array:
    """Each vector along the last axis brought to mean 0 and variance 1, times weight, plus bias."""
    out, standard, scale = fused(scaled_and_shifted, rows(x), weight, bias, eps, by_rows=True)
    return out.reshape(x.shape), standard, scale
