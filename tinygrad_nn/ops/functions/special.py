"""From `scipy.special`: the normal distribution, measures of information and robust losses.

SciPy itself is imported when the first of its functions is called.
"""

import math

import numpy as np

from ...engine import Array, Tensor
from ..devices import through_host
from ..elementwise import POSITIVE, UNIT, elementwise

__all__ = [
    "entr", "erf", "erfc", "erfcinv", "erfcx", "erfinv", "huber", "kl_div", "log_ndtr", "logit", "ndtr",
    "ndtri", "pseudo_huber", "rel_entr", "xlog1py", "xlogy",
]  # fmt: skip

PROBABILITY = (0.1, 0.9)
NOT_IN_CUPY = {"jv", "yv", "iv", "kv", "ive", "polygamma"}  # as ufuncs, which is how a call would reach it
ERF_SCALE = 2 / math.sqrt(math.pi)
LOG_NORMAL_PEAK = -math.log(2 * math.pi) / 2


def evaluate(name: str, *args: Array) -> Array:
    """SciPy's function of this name, on either device."""
    import scipy.special

    function = getattr(scipy.special, name)
    return through_host(function, *args) if name in NOT_IN_CUPY else function(*args)


@elementwise(x=lambda g, x: g * ERF_SCALE * np.exp(-x * x))
def erf(x: Array) -> Array:
    """The error function.

    >>> tn.grad(tn.erf)(0.0)  # 2 / √π
    array(1.12837917)
    """
    return evaluate("erf", x)


@elementwise(x=lambda g, x: g * -ERF_SCALE * np.exp(-x * x))
def erfc(x: Array) -> Array:
    """1 − erf(x).

    >>> print(f"{tn.erfc(10.0):.2e}", 1 - tn.erf(10.0))
    2.09e-45 0.0
    """
    return evaluate("erfc", x)


@elementwise(x=lambda g, x, out: g * (2 * x * out - ERF_SCALE))
def erfcx(x: Array) -> Array:
    """exp(x²) erfc(x).

    >>> tn.erfcx(tn.Tensor([0.0, 1000.0]))  # it tends to 1 / (x √π)
    Tensor([1.00000000e+00, 5.64189301e-04])
    """
    return evaluate("erfcx", x)


@elementwise(x=lambda g, out: g / ERF_SCALE * np.exp(out * out), domain=UNIT)
def erfinv(x: Array) -> Array:
    """The inverse of erf.

    >>> tn.grad(tn.erfinv)(0.0)  # √π / 2
    array(0.88622693)
    """
    return evaluate("erfinv", x)


@elementwise(x=lambda g, out: g / -ERF_SCALE * np.exp(out * out), domain=PROBABILITY)
def erfcinv(x: Array) -> Array:
    """The inverse of erfc.

    >>> tn.grad(lambda x: tn.erfcinv(tn.erfc(x)))(3.0)
    array(1.)
    """
    return evaluate("erfcinv", x)


def density_rule(g: Array, x: Array) -> Array:
    """g times the density of the standard normal distribution, which is the derivative of Φ."""
    return g * np.exp(LOG_NORMAL_PEAK - 0.5 * x * x)


@elementwise(x=density_rule)
def ndtr(x: Array) -> Array:
    """The normal distribution function, Φ.

    >>> tn.grad(tn.ndtr)(0.0)  # the density's peak, 1 / √(2π)
    array(0.39894228)
    """
    return evaluate("ndtr", x)


@elementwise(x=lambda g, x: g * (ERF_SCALE / math.sqrt(2)) / erfcx(x / -math.sqrt(2)))
def log_ndtr(x: Array) -> Array:
    """log Φ(x), finite far into the tail.

    >>> tn.grad(tn.log_ndtr)(-1000.0)  # it tends to −x − 1 / x
    array(1000.001)
    """
    return evaluate("log_ndtr", x)


@elementwise(x=lambda g, out: g * np.exp(out * out / 2 - LOG_NORMAL_PEAK), domain=PROBABILITY)
def ndtri(x: Array) -> Array:
    """The inverse of Φ.

    >>> tn.ndtri(tn.Tensor([0.5, 0.975]))
    Tensor([0.        , 1.95996398])
    """
    return evaluate("ndtri", x)


@elementwise(x=lambda g, x: g / (x * (1 - x)), domain=PROBABILITY)
def logit(x: Array) -> Array:
    """The inverse of sigmoid.

    >>> tn.grad(tn.logit)(0.5)  # 1 / (x (1 − x))
    array(4.)
    """
    return evaluate("logit", x)


def unless_both_zero(x: Array, y: Array) -> Array:
    """y, or 1 where a weight x of 0 meets log 0. The value is 0 there, and so are the derivatives."""
    return y + ((x == 0) & (y == 0))


@elementwise(
    x=lambda g, x, y: g * np.log(unless_both_zero(x, y)),
    y=lambda g, x, y: g * x / unless_both_zero(x, y),
    domain=POSITIVE,
)
def xlogy(x: Array, y: Array) -> Array:
    """x log y, and 0 where x is 0.

    >>> tn.grad(lambda y: tn.xlogy([1, 0], y).sum())(np.array([0.5, 0.0]))
    array([2., 0.])
    """
    return evaluate("xlogy", x, y)


@elementwise(
    x=lambda g, x, y: g * np.log1p(y + ((x == 0) & (y == -1))),
    y=lambda g, x, y: g * x / unless_both_zero(x, 1 + y),
    domain=POSITIVE,
)
def xlog1py(x: Array, y: Array) -> Array:
    """x log(1 + y), and 0 where x is 0.

    >>> tn.grad(tn.xlog1py, 1)(6.0, 2.0)  # x / (1 + y)
    array(2.)
    """
    return evaluate("xlog1py", x, y)


@elementwise(x=lambda g, x: -g * (np.log(x) + 1), domain=POSITIVE)
def entr(x: Array) -> Array:
    """−x log x.

    >>> tn.entr(tn.Tensor([0.5, 0.5, 0.0])).sum() / np.log(2)  # a fair coin, in bits
    Tensor(1.)
    """
    return evaluate("entr", x)


@elementwise(
    x=lambda g, x, y: g * (np.log(x / y) + 1),
    y=lambda g, x, y: -g * x / unless_both_zero(x, y),
    domain=POSITIVE,
)
def rel_entr(x: Array, y: Array) -> Array:
    """x log(x / y).

    >>> tn.grad(tn.rel_entr, 1)(0.5, 0.25)  # −x / y
    array(-2.)
    """
    return evaluate("rel_entr", x, y)


def kl_div(x: Array, y: Array) -> Tensor:
    """x log(x / y) − x + y.

    >>> tn.grad(tn.kl_div, (0, 1))(0.3, 0.3)  # it is least where the two agree
    (array(0.), array(0.))
    """
    return rel_entr(x, y) - x + y


@elementwise(
    delta=lambda g, delta, x: g * np.maximum(np.abs(x) - delta, 0),
    x=lambda g, delta, x: g * np.clip(x, -delta, delta),
)
def huber(delta: Array, x: Array) -> Array:
    """x² / 2 up to |x| = delta, and a straight line beyond.

    >>> tn.grad(lambda x: tn.huber(1.0, x).sum())(np.array([0.5, 100.0]))
    array([0.5, 1. ])
    """
    return evaluate("huber", delta, x)


@elementwise(
    delta=lambda g, delta, x, out: g * (2 * out - delta * x * x / np.hypot(delta, x)) / delta,
    x=lambda g, delta, x: g * delta * x / np.hypot(delta, x),
)
def pseudo_huber(delta: Array, x: Array) -> Array:
    """A smooth `huber`: delta² (√(1 + (x / delta)²) − 1).

    >>> tn.grad(tn.pseudo_huber, 1)(1.0, 0.75)  # x / √(1 + x²)
    array(0.6)
    """
    return evaluate("pseudo_huber", delta, x)
