"""From `scipy.special`: Bessel functions, differentiable in x and not in the order.

The derivative of each is half the sum or difference of its neighbours in order.
"""

from collections.abc import Callable

import numpy as np

from ...engine import Array, Tensor
from ..elementwise import POSITIVE, elementwise
from .special import evaluate

__all__ = [
    "i0", "i0e", "i1", "i1e", "iv", "ive", "j0", "j1", "jn", "jv", "k0", "k1", "kn", "kv", "y0", "y1", "yn",
    "yv",
]  # fmt: skip


def half_sum(f: Callable[..., Array], v: Array, x: Array) -> Array:
    return (f(v - 1, x) + f(v + 1, x)) / 2


def half_difference(f: Callable[..., Array], v: Array, x: Array) -> Array:
    return (f(v - 1, x) - f(v + 1, x)) / 2


@elementwise(x=lambda g, v, x: g * half_difference(jv, v, x))
def jv(v: Array, x: Array) -> Array:
    """The Bessel function J of order v.

    >>> tn.grad(tn.grad(lambda x: tn.jv(2, x)))(0.0)  # near 0 it is x² / 8
    array(0.25)
    """
    return evaluate("jv", v, x)


jn = jv


@elementwise(x=lambda g, v, x: g * half_difference(yv, v, x), domain=POSITIVE)
def yv(v: Array, x: Array) -> Array:
    """The Bessel function Y of order v.

    >>> np.pi * tn.yv(0.5, tn.Tensor(np.pi))  # yv(½, x) = −√(2 / πx) cos x
    Tensor(1.41421356)
    """
    return evaluate("yv", v, x)


yn = yv


@elementwise(x=lambda g, v, x: g * half_sum(iv, v, x))
def iv(v: Array, x: Array) -> Array:
    """The Bessel function I of order v.

    >>> tn.grad(tn.grad(lambda x: tn.iv(2, x)))(0.0)  # near 0 it is x² / 8
    array(0.25)
    """
    return evaluate("iv", v, x)


@elementwise(x=lambda g, v, x: -g * half_sum(kv, v, x), domain=POSITIVE)
def kv(v: Array, x: Array) -> Array:
    """The Bessel function K of order v.

    >>> tn.grad(lambda x: np.log(tn.kv(0.5, x)))(1.0)  # kv(½, x) = √(π / 2x) e⁻ˣ
    array(-1.5)
    """
    return evaluate("kv", v, x)


kn = kv


@elementwise(x=lambda g, v, x, out: g * (half_sum(ive, v, x) - np.sign(x) * out))
def ive(v: Array, x: Array) -> Array:
    """iv(v, x) exp(−|x|).

    >>> tn.grad(lambda x: np.log(tn.ive(0.5, x)))(1000.0)  # it falls as 1 / √x
    array(-0.0005)
    """
    return evaluate("ive", v, x)


def j0(x: Array) -> Tensor:
    """jv(0, x).

    >>> tn.grad(tn.grad(tn.j0))(0.0)  # near 0 it is 1 − x² / 4
    array(-0.5)
    """
    return jv(0, x)


def j1(x: Array) -> Tensor:
    """jv(1, x).

    >>> tn.grad(tn.j1)(0.0)  # near 0 it is x / 2
    array(0.5)
    """
    return jv(1, x)


def y0(x: Array) -> Tensor:
    """yv(0, x).

    >>> tn.grad(tn.y0)(1.0) / tn.y1(tn.Tensor(1.0))
    Tensor(-1.)
    """
    return yv(0, x)


def y1(x: Array) -> Tensor:
    """yv(1, x).

    >>> tn.grad(lambda x: x * tn.y1(x) / tn.y0(2.0))(2.0)  # (x y1)′ = x y0
    array(2.)
    """
    return yv(1, x)


def i0(x: Array) -> Tensor:
    """iv(0, x).

    >>> tn.grad(tn.grad(tn.i0))(0.0)  # near 0 it is 1 + x² / 4
    array(0.5)
    """
    return iv(0, x)


def i1(x: Array) -> Tensor:
    """iv(1, x).

    >>> tn.grad(tn.i1)(0.0)  # near 0 it is x / 2
    array(0.5)
    """
    return iv(1, x)


def k0(x: Array) -> Tensor:
    """kv(0, x).

    >>> tn.grad(tn.k0)(1.0) / tn.k1(tn.Tensor(1.0))
    Tensor(-1.)
    """
    return kv(0, x)


def k1(x: Array) -> Tensor:
    """kv(1, x).

    >>> tn.grad(lambda x: x * tn.k1(x) / tn.k0(2.0))(2.0)  # (x k1)′ = −x k0
    array(-2.)
    """
    return kv(1, x)


# These two are ops of their own, because `ive` gives NaN where x is very large.
@elementwise(x=lambda g, x, out: g * (i1e(x) - np.sign(x) * out))
def i0e(x: Array) -> Array:
    """ive(0, x).

    >>> tn.grad(lambda x: x + np.log(tn.i0e(x)))(10000.0)  # log i0(x), where i0 overflows: 1 − 1 / 2x
    array(0.99995)
    """
    return evaluate("i0e", x)


def i1e_rule(g: Array, x: Array, out: Array) -> Array:
    """The derivative of I₁ is I₀ − I₁ / x. Near 0 it is (I₀ + I₂) / 2."""
    near = np.abs(x) < 0.05
    slope = np.where(near, half_sum(ive, 1, np.where(near, x, 0)), i0e(x) - out / np.where(near, 1, x))
    return g * (slope - np.sign(x) * out)


@elementwise(x=i1e_rule)
def i1e(x: Array) -> Array:
    """ive(1, x).

    >>> tn.grad(tn.i1e)(0.0)
    array(0.5)
    """
    return evaluate("i1e", x)
