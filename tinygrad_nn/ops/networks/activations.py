"""The activations that earn a rule of their own. `nn.functional` builds the rest from other ops."""

import math

import numpy as np

from ...engine import Array
from ...fast.kernels import fused
from ..blocks import in_blocks
from ..elementwise import elementwise, floating, sigmoid
from ..probability import softplus_tail

# Φ(x) = 1 / (1 + exp(x · P(x²))) to within 3e-8. P is a minimax fit on |x| ≤ 6, and only falls beyond that.
PROBIT = (
    -3.5123462e-09,
    2.6452683e-07,
    -7.9294906e-06,
    0.0001106124,
    6.5189933e-05,
    -0.072666169,
    -1.5957699,
)


def single_precision_cdf(x: Array, out: Array = None) -> Array:
    with np.errstate(over="ignore"):  # ±∞ gives the right value
        square = x * x
        total = square * PROBIT[0]
        for coefficient in PROBIT[1:-1]:
            total += coefficient
            total *= square
        total += PROBIT[-1]
        total *= x
        total = np.exp(total)
    total += 1
    return 1 / total if out is None else np.divide(1, total, out)


def density_rule(g: Array, x: Array) -> Array:
    exponent = x * -0.5
    exponent *= x
    exponent -= math.log(2 * math.pi) / 2
    return g * np.exp(exponent)


@elementwise(x=density_rule, symbol="Φ")
def normal_cdf(x: Array) -> Array:
    """Φ(x), as GELU needs it. In float32 it is quicker than `ndtr`, and less exact far into the left tail."""
    x = floating(x)
    if x.dtype == np.float32:
        return in_blocks(single_precision_cdf, x)
    from scipy.special import ndtr

    return in_blocks(ndtr, x).astype(x.dtype, copy=False)


def gated(x: Array) -> tuple[Array, Array]:
    cdf = normal_cdf(x)
    return x * cdf, cdf


@elementwise(x=lambda g, x, cdf: g * cdf + density_rule(g * x, x), residuals={"cdf": lambda x: normal_cdf(x)})
def gelu(x: Array) -> Array:
    """x · Φ(x)."""
    return fused(gated, floating(x))


def leak(x: Array, slope: float, like: Array) -> Array:
    """1 where x is positive and `slope` elsewhere. `np.where` is slow on a random mask."""
    positive = (x > 0).astype(like.dtype)
    return positive + (1 - positive) * slope


def leaked(x: Array, slope: float) -> Array:
    return np.maximum(x, x * slope) if 0 < slope <= 1 else x * leak(x, slope, x)


@elementwise(x=lambda g, x, slope: g * leak(x, slope, g), sample=lambda s: (s.broadcastable(), 0.1))
def leaky_relu(x: Array, slope: float) -> Array:
    """x where it is positive, and slope · x elsewhere."""
    return fused(leaked, floating(x), slope)


def saturated(x: Array, alpha: float) -> Array:
    # tanh gives eˣ − 1 as exactly as expm1, which NumPy does not vectorise.
    half = np.tanh(np.clip(x, -math.inf, 0) * 0.5)
    return np.clip(x, 0, math.inf) + (2 * alpha) * half / (1 - half)


@elementwise(
    x=lambda g, x, alpha: g * leak(x, alpha, g) * np.exp(np.clip(x, -math.inf, 0)),
    sample=lambda s: (s.broadcastable(), 1.5),
)
def elu(x: Array, alpha: float) -> Array:
    """x where it is positive, and α(eˣ − 1) elsewhere."""
    return fused(saturated, floating(x), alpha)


@elementwise(
    x=lambda g, x, low, high: g * ((x > low) & (x < high)), sample=lambda s: (s.broadcastable(), -1.0, 1.5)
)
def hardtanh(x: Array, low: float, high: float) -> Array:
    """x held between two bounds. On a bound its slope is 0, where `clip` has 1."""
    return np.clip(floating(x), low, high)


def ramp_up_to(x: Array, threshold: float) -> Array:
    return np.clip(x, 0, math.inf) + softplus_tail(x) * (x <= threshold)


@elementwise(
    x=lambda g, x, threshold: g * (sigmoid(x) * (x <= threshold) + (x > threshold)),
    sample=lambda s: (s.broadcastable(), 20.0),
)
def softplus_up_to(x: Array, threshold: float) -> Array:
    """log(1 + eˣ), and plain x past a threshold that is not negative."""
    return fused(ramp_up_to, floating(x), threshold)
