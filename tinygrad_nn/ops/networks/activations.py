"""The activations that have a rule of their own. `nn.functional` builds the rest from other ops."""

import math

import numpy as np

from ...engine import Array
from ..elementwise import elementwise, floating, sigmoid
from ..functions.special import density_rule
from ..probability import softplus_tail


@elementwise(x=density_rule, symbol="Φ")
def normal_cdf(x: Array) -> Array:
    """Φ(x), the probability that a standard normal variable is below x."""
    from scipy.special import ndtr

    x = floating(x)
    return ndtr(x).astype(x.dtype, copy=False)


@elementwise(x=lambda g, x, cdf: g * cdf + density_rule(g * x, x), residuals={"cdf": normal_cdf})
def gelu(x: Array) -> Array:
    """x · Φ(x)."""
    cdf = normal_cdf(x)
    return x * cdf, cdf


def leak(x: Array, slope: float, like: Array) -> Array:
    """1 where x is positive and `slope` elsewhere, in the dtype of `like`."""
    positive = (x > 0).astype(like.dtype)
    return positive + (1 - positive) * slope


@elementwise(x=lambda g, x, slope: g * leak(x, slope, g))
def leaky_relu(x: Array, slope: float) -> Array:
    """x where it is positive, and slope · x elsewhere."""
    x = floating(x)
    return np.clip(x, 0, math.inf) + slope * np.clip(x, -math.inf, 0)


@elementwise(x=lambda g, x, alpha: g * leak(x, alpha, g) * np.exp(np.clip(x, -math.inf, 0)))
def elu(x: Array, alpha: float) -> Array:
    """x where it is positive, and α(eˣ − 1) elsewhere."""
    x = floating(x)
    return np.clip(x, 0, math.inf) + alpha * np.expm1(np.clip(x, -math.inf, 0))


@elementwise(x=lambda g, x, low, high: g * ((x > low) & (x < high)))
def hardtanh(x: Array, low: float, high: float) -> Array:
    """x clipped between two bounds. On a bound its derivative is 0, where `clip` has 1."""
    return np.clip(floating(x), low, high)


@elementwise(x=lambda g, x, threshold: g * (sigmoid(x) * (x <= threshold) + (x > threshold)))
def softplus_up_to(x: Array, threshold: float) -> Array:
    """log(1 + eˣ), and x itself above a threshold that is not negative."""
    x = floating(x)
    return np.clip(x, 0, math.inf) + softplus_tail(x) * (x <= threshold)
