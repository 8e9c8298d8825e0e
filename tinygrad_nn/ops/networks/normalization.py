"""Normalisation as one op. Layer, group and batch normalisation differ only in their axes."""

import numpy as np

from ...engine import Array, Axis, add_up, count, op, unbroadcast


def means(x: Array, axis: Axis) -> Array:
    """The mean along the axes, which are kept with size 1."""
    return add_up(x, axis, True) / count(x.shape, axis)


@op(x=None, accumulates=True)
def variance(x: Array, axis: Axis) -> Array:
    """The mean squared deviation along the axes. It is for running statistics, and so has no gradient."""
    deviations = x - means(x, axis)
    return means(deviations * deviations, axis)


def standardised(x: Array, axis: Axis, eps: float) -> tuple[Array, Array]:
    """x with mean 0 and variance 1 along the axes, and the factors that scaled it."""
    deviations = x - means(x, axis)
    scale = 1 / np.sqrt(means(deviations * deviations, axis) + eps)
    return deviations * scale, scale


def normalised_rule(
    g: Array, x: Array, weight: Array, eps: float, standard: Array, scale: Array, axis: Axis
) -> Array:
    g = g if weight is None else g * weight
    # Shifting or scaling x does not change the result, so those two directions are removed.
    return (g - means(g, axis) - standard * means(g * standard, axis)) * scale


@op(
    accumulates=True,
    x=normalised_rule,
    weight=lambda g, x, eps, standard, weight_shape, axis: unbroadcast(g * standard, weight_shape),
    bias=lambda g: g,
    residuals={
        "standard": lambda x, axis, eps: standardised(x, axis, eps)[0],
        "scale": lambda x, axis, eps: standardised(x, axis, eps)[1],
    },
)
def normalised(x: Array, weight: Array, bias: Array, eps: float, axis: Axis) -> Array:
    """x brought to mean 0 and variance 1 along the axes, times weight, plus bias."""
    standard, scale = standardised(x, axis, eps)
    out = standard if weight is None else standard * weight
    return out if bias is None else out + bias, standard, scale
