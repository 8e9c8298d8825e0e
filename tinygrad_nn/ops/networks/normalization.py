"""Layer normalisation as one op, and the three steps of batch normalisation."""

import numpy as np

from ...engine import Array, Axis, op
from ...engine.sums import add_up, count, unbroadcast
from ..products import rows
from ..reductions import mean_op


@op(x=lambda g, axis: centred(g, axis))
def centred(x: Array, axis: Axis) -> Array:
    """x minus its mean along the axes."""
    return x - mean_op(x, axis, True)


@op(x=lambda g, x, axis: x * (g * (2 / (count(x.shape, axis) or 1))))
def mean_square(x: Array, axis: Axis) -> Array:
    """The mean of x² along the axes, which are kept with size 1."""
    return mean_op(x * x, axis, True)


@op(
    x=lambda g, factor: g * factor,
    factor=lambda g, x, factor_shape: unbroadcast(g * x, factor_shape),
    shift=lambda g: g,
)
def rescaled(x: Array, factor: Array, shift: Array) -> Array:
    """x · factor + shift, where those two are small and broadcast. The shift may be None."""
    return x * factor if shift is None else x * factor + shift


def row_means(x: Array) -> Array:
    """The mean along the last axis, which is kept with size 1."""
    return add_up(x, -1, True) / x.shape[-1]


def standardised(x: Array, eps: float) -> tuple[Array, Array]:
    """x with mean 0 and variance 1 along its last axis, and the factors that scaled it."""
    deviations = x - row_means(x)
    scale = 1 / np.sqrt(row_means(deviations * deviations) + eps)
    return deviations * scale, scale


def layer_norm_rule(g: Array, x: Array, weight: Array, eps: float, standard: Array, scale: Array) -> Array:
    gradient = g * scale if weight is None else g * scale * weight
    # Scaling or shifting a row does not change the result, so those two directions are removed.
    gradient -= standard * row_means(gradient * standard)
    gradient -= row_means(gradient)
    return gradient


@op(
    accumulates=True,
    x=layer_norm_rule,
    weight=lambda g, x, eps, standard: unbroadcast(rows(g * standard), x.shape[-1:]),
    bias=lambda g: rows(g),
    residuals={
        "standard": lambda x, eps: standardised(x, eps)[0],
        "scale": lambda x, eps: standardised(x, eps)[1],
    },
)
def layer_norm_op(x: Array, weight: Array, bias: Array, eps: float) -> Array:
    """Each vector along the last axis brought to mean 0 and variance 1, times weight, plus bias."""
    standard, scale = standardised(x, eps)
    out = standard if weight is None else standard * weight
    return out if bias is None else out + bias, standard, scale
