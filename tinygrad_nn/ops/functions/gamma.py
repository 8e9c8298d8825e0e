"""From `scipy.special`: the gamma function and related functions."""

import math

import numpy as np

from ...engine import Array, Tensor
from ..elementwise import POSITIVE, elementwise, floating, zero
from .special import PROBABILITY, evaluate, xlog1py, xlogy

__all__ = [
    "beta", "betainc", "betaln", "digamma", "gamma", "gammainc", "gammaincc", "gammaln", "gammasgn",
    "loggamma", "multigammaln", "polygamma", "psi", "rgamma",
]  # fmt: skip


@elementwise(x=lambda g, n, x: g * polygamma(n + 1, x), domain=POSITIVE)
def polygamma(n: Array, x: Array) -> Array:
    """The nth derivative of digamma.

    >>> tn.polygamma(1, tn.Tensor(1.0))  # π² / 6
    Tensor(1.64493407)
    """
    x = floating(x)
    return evaluate("polygamma", n, x).astype(x.dtype, copy=False)


@elementwise(x=lambda g, x: g * polygamma(1, x), domain=POSITIVE)
def psi(x: Array) -> Array:
    """The derivative of gammaln.

    >>> tn.digamma(tn.Tensor(1.0))  # minus Euler's constant
    Tensor(-0.57721566)
    """
    return evaluate("psi", x)


digamma = psi


@elementwise(x=lambda g, x, out: g * out * psi(x), domain=POSITIVE)
def gamma(x: Array) -> Array:
    """Γ(x).

    >>> tn.gamma(tn.Tensor([3.0, 4.0, 5.0]))  # (x − 1)!
    Tensor([ 2.,  6., 24.])
    """
    return evaluate("gamma", x)


def rgamma_rule(g: Array, x: Array, out: Array) -> Array:
    """−ψ(x) / Γ(x). That is ∞ / ∞ at 0, −1, −2 and so on, so below ½ it is written in 1 − x."""
    reflected = x < 0.5
    away = np.where(reflected, 1 - x, x)
    mirror = gamma(np.where(reflected, away, 1)) * np.cos(math.pi * x)
    return g * (np.where(reflected, mirror, 0) - out * psi(away))


@elementwise(x=rgamma_rule, domain=(-3, 3))
def rgamma(x: Array) -> Array:
    """1 / Γ(x).

    >>> tn.grad(tn.rgamma)(0.0)  # it is smooth at Γ's poles
    array(1.)
    """
    return evaluate("rgamma", x)


@elementwise(x=lambda g, x: g * psi(x), domain=POSITIVE)
def gammaln(x: Array) -> Array:
    """log |Γ(x)|.

    >>> tn.grad(lambda x: tn.gammaln(x + 1) - tn.gammaln(x))(1000.0)  # this is log x
    array(0.001)
    """
    return evaluate("gammaln", x)


@elementwise(x=lambda g, x: g * psi(x), domain=POSITIVE)
def loggamma(x: Array) -> Array:
    """log Γ(x), for x above 0.

    >>> np.exp(tn.loggamma(tn.Tensor(5.0)))  # 4!
    Tensor(24.)
    """
    return evaluate("loggamma", x)


@elementwise(x=zero)
def gammasgn(x: Array) -> Array:
    """The sign of Γ(x).

    >>> tn.gammasgn(tn.Tensor([0.5, -0.5, -1.5]))
    Tensor([ 1., -1.,  1.])
    """
    return evaluate("gammasgn", x)


def betaln_derivative(a: Array, b: Array) -> Array:
    """The derivative in a. The function is symmetric, so this gives the one in b too."""
    return psi(a) - psi(a + b)


@elementwise(
    a=lambda g, a, b, out: g * out * betaln_derivative(a, b),
    b=lambda g, a, b, out: g * out * betaln_derivative(b, a),
    domain=POSITIVE,
)
def beta(a: Array, b: Array) -> Array:
    """Γ(a) Γ(b) / Γ(a + b).

    >>> tn.grad(tn.beta)(2.0, 1.0)  # beta(a, 1) = 1 / a
    array(-0.25)
    """
    return evaluate("beta", a, b)


@elementwise(
    a=lambda g, a, b: g * betaln_derivative(a, b),
    b=lambda g, a, b: g * betaln_derivative(b, a),
    domain=POSITIVE,
)
def betaln(a: Array, b: Array) -> Array:
    """log |beta(a, b)|.

    >>> tn.grad(tn.betaln)(2.0, 1.0)  # betaln(a, 1) = −log a
    array(-0.5)
    """
    return evaluate("betaln", a, b)


def gamma_density(a: Array, x: Array) -> Array:
    return np.exp(xlogy(a - 1, x) - x - gammaln(a))


@elementwise(x=lambda g, a, x: g * gamma_density(a, x), domain=POSITIVE)
def gammainc(a: Array, x: Array) -> Array:
    """The gamma distribution function, differentiable in x.

    >>> tn.grad(tn.gammainc, 1)(1.0, np.log(2))  # gammainc(1, x) = 1 − e⁻ˣ
    array(0.5)
    """
    return evaluate("gammainc", a, x)


@elementwise(x=lambda g, a, x: -g * gamma_density(a, x), domain=POSITIVE)
def gammaincc(a: Array, x: Array) -> Array:
    """1 − gammainc(a, x).

    >>> tn.grad(tn.gammaincc, 1)(1.0, np.log(2))  # gammaincc(1, x) = e⁻ˣ
    array(-0.5)
    """
    return evaluate("gammaincc", a, x)


@elementwise(
    x=lambda g, a, b, x: g * np.exp(xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b)), domain=PROBABILITY
)
def betainc(a: Array, b: Array, x: Array) -> Array:
    """The beta distribution function, differentiable in x.

    >>> tn.grad(tn.betainc, 2)(2.0, 2.0, 0.5)  # the density, 6x (1 − x)
    array(1.5)
    """
    return evaluate("betainc", a, b, x)


def multigammaln(a: Array, d: int) -> Tensor:
    """The logarithm of the multivariate gamma function in d dimensions.

    >>> np.exp(tn.multigammaln(tn.Tensor(1.0), 2))  # √π Γ(1) Γ(½)
    Tensor(3.14159265)
    """
    terms: Array = sum(gammaln(a - j / 2) for j in range(d))
    return d * (d - 1) / 4 * math.log(math.pi) + terms
