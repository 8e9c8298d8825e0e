"""The rest of NumPy's functions that act on each entry."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import Array
from .blocks import in_blocks
from .elementwise import POSITIVE, UNIT, copy, elementwise, floating, share, sigmoid, where, zero
from .shapes import operand
from .table import expose

LOG_2, DEGREE = math.log(2), math.pi / 180


@expose("arcsin", "asin")
@elementwise(x=lambda g, x: g / np.sqrt((1 - x) * (1 + x)), domain=UNIT)
def arcsin(x: Array) -> Array:
    """The inverse sine.

    >>> tn.grad(tn.arcsin)(0.6)  # 1 / √(1 − x²)
    array(1.25)
    """
    return in_blocks(np.arcsin, x)


@expose("arccos", "acos")
@elementwise(x=lambda g, x: -g / np.sqrt((1 - x) * (1 + x)), domain=UNIT)
def arccos(x: Array) -> Array:
    """The inverse cosine.

    >>> tn.grad(tn.arccos)(0.6)  # −1 / √(1 − x²)
    array(-1.25)
    """
    return in_blocks(np.arccos, x)


@expose("arctan", "atan")
@elementwise(x=lambda g, x: g / (1 + x * x))
def arctan(x: Array) -> Array:
    """The inverse tangent.

    >>> tn.grad(tn.arctan)(2.0)  # 1 / (1 + x²)
    array(0.2)
    """
    return in_blocks(np.arctan, x)


@expose("arctan2", "atan2")
@elementwise(y=lambda g, y, x: g * x / (x * x + y * y), x=lambda g, y, x: -g * y / (x * x + y * y))
def arctan2(y: Array, x: Array) -> Array:
    """The angle of the point (x, y).

    >>> tn.grad(tn.arctan2, (0, 1))(3.0, 4.0)  # (x, −y) / (x² + y²)
    (array(0.16), array(-0.12))
    """
    return np.arctan2(y, x)


@expose()
@elementwise(x=lambda g, x: g * np.cosh(x))
def sinh(x: Array) -> Array:
    """The hyperbolic sine.

    >>> tn.grad(tn.sinh)(np.log(2))  # cosh x = (2 + ½) / 2
    array(1.25)
    """
    return in_blocks(np.sinh, x)


@expose()
@elementwise(x=lambda g, x: g * np.sinh(x))
def cosh(x: Array) -> Array:
    """The hyperbolic cosine.

    >>> tn.grad(tn.cosh)(np.log(2))  # sinh x = (2 − ½) / 2
    array(0.75)
    """
    return in_blocks(np.cosh, x)


@expose("arcsinh", "asinh")
@elementwise(x=lambda g, out: g / np.cosh(out))
def arcsinh(x: Array) -> Array:
    """The inverse hyperbolic sine.

    >>> tn.grad(tn.arcsinh)(0.75)  # 1 / √(x² + 1)
    array(0.8)
    """
    return in_blocks(np.arcsinh, x)


@expose("arccosh", "acosh")
@elementwise(x=lambda g, out: g / np.sinh(out), domain=(1.2, 4))
def arccosh(x: Array) -> Array:
    """The inverse hyperbolic cosine.

    >>> tn.grad(tn.arccosh)(2.6)  # 1 / √(x² − 1) = 5 / 12
    array(0.41666667)
    """
    return in_blocks(np.arccosh, x)


@expose("arctanh", "atanh")
@elementwise(x=lambda g, x: g / ((1 - x) * (1 + x)), domain=UNIT)
def arctanh(x: Array) -> Array:
    """The inverse hyperbolic tangent.

    >>> tn.grad(tn.arctanh)(0.6)  # 1 / (1 − x²)
    array(1.5625)
    """
    return in_blocks(np.arctanh, x)


def or_one(x: Array) -> Array:
    """A divisor with its zeros made ones, for a quotient whose top is zero there too."""
    return x + (x == 0)


@expose()
@elementwise(x=lambda g, x, out: g * (x / or_one(out)), y=lambda g, y, out: g * (y / or_one(out)))
def hypot(x: Array, y: Array) -> Array:
    """√(x² + y²), with slope 0 at the origin.

    >>> tn.grad(tn.hypot, (0, 1))(3.0, 4.0)  # the unit vector towards the point
    (array(0.6), array(0.8))
    """
    return np.hypot(x, y)


@expose("deg2rad", "radians")
@elementwise(x=lambda g: g * DEGREE, linear=True)
def deg2rad(x: Array) -> Array:
    """Degrees as radians.

    >>> tn.grad(lambda degrees: np.sin(np.deg2rad(degrees)))(0.0)  # π / 180, not 1
    array(0.01745329)
    """
    return np.deg2rad(x)


@expose("rad2deg", "degrees")
@elementwise(x=lambda g: g / DEGREE, linear=True)
def rad2deg(x: Array) -> Array:
    """Radians as degrees.

    >>> tn.rad2deg(tn.Tensor([np.pi / 2, np.pi]))
    Tensor([ 90., 180.])
    """
    return np.rad2deg(x)


def sinc_rule(g: Array, x: Array, order: int) -> Array:
    return g * sinc_derivative(x, order + 1)


@elementwise(x=sinc_rule, sample=lambda s: (s.broadcastable(), s.pick(0, 1, 2)))
def sinc_derivative(x: Array, order: int) -> Array:
    """A derivative of sinc. Near 0, where the quotient rule cancels, it comes from the series."""
    value = np.sinc(x)
    if order == 0:
        return value
    near = np.abs(x) < 0.3
    small, large = math.pi * np.where(near, x, 0), math.pi * np.where(near, 1, x)
    for n in range(1, order + 1):
        value = (np.sin(large + n * math.pi / 2) - n * value) / large
    series = 0
    for power in range(order % 2, 20, 2):
        sign = (-1) ** ((order + power) // 2)
        series = series + sign / ((order + power + 1) * math.factorial(power)) * small**power
    return math.pi**order * np.where(near, series, value)


@expose()
def sinc(x: Array) -> Array:
    """sin(πx) / πx, smooth through 0.

    >>> tn.grad(tn.grad(tn.sinc))(0.0)  # −π² / 3
    array(-3.28986813)
    """
    return sinc_derivative(x, 0)


@expose()
@elementwise(x=lambda g, out: g * out * LOG_2)
def exp2(x: Array) -> Array:
    """2ˣ.

    >>> tn.grad(tn.exp2)(0.0)  # 2ˣ log 2
    array(0.69314718)
    """
    return in_blocks(np.exp2, x)


@expose()
@elementwise(x=lambda g, out: g / (3 * out * out), domain=POSITIVE)
def cbrt(x: Array) -> Array:
    """The cube root.

    >>> tn.grad(tn.cbrt)(-8.0)  # 1 / 12, where x ** (1 / 3) would be NaN
    array(0.08333333)
    """
    return in_blocks(np.cbrt, x)


@expose()
@elementwise(x=lambda g, x, y: g * sigmoid((x - y) * LOG_2), y=lambda g, x, y: g * sigmoid((y - x) * LOG_2))
def logaddexp2(x: Array, y: Array) -> Array:
    """log₂(2ˣ + 2ʸ), without overflow.

    >>> tn.grad(tn.logaddexp2, (0, 1))(5002.0, 5000.0)  # each term's share of the sum
    (array(0.8), array(0.2))
    """
    return np.logaddexp2(x, y)


@expose()
def float_power(x: Array, y: Array) -> Array:
    """x to the power y, in double precision.

    >>> tn.float_power(tn.Tensor([2, 4]), -1)
    Tensor([0.5 , 0.25])
    """
    return operand(x).astype(np.float64) ** y


def winner_rules(beats: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    return {
        "x": lambda g, x, y: share(g, beats(x, y) | np.isnan(y), x == y),
        "y": lambda g, x, y: share(g, beats(y, x) | (np.isnan(x) & (y == y)), x == y),
    }


@expose()
@elementwise(**winner_rules(np.greater))
def fmax(x: Array, y: Array) -> Array:
    """The larger of each pair, passing over NaN.

    >>> tn.grad(tn.fmax, (0, 1))(np.nan, 1.0)
    (array(0.), array(1.))
    """
    return np.fmax(x, y)


@expose()
@elementwise(**winner_rules(np.less))
def fmin(x: Array, y: Array) -> Array:
    """The smaller of each pair, passing over NaN.

    >>> tn.grad(tn.fmin, (0, 1))(1.0, np.nan)
    (array(1.), array(0.))
    """
    return np.fmin(x, y)


@expose()
@elementwise(x=lambda g: g, y=lambda g, x, y, out: g * np.rint((out - x) / y), domain=POSITIVE)
def fmod(x: Array, y: Array) -> Array:
    """The remainder of x / y, with the sign of x.

    >>> tn.grad(tn.fmod, (0, 1))(7.0, 2.0)  # here it is x − 3y
    (array(1.), array(-3.))
    """
    return np.fmod(x, y)


@expose()
def divmod(x: Array, y: Array) -> tuple[Array, Array]:
    """x // y and x % y.

    >>> tn.divmod(tn.Tensor([7.0, -7.0]), 2)
    (Tensor([ 3., -4.]), Tensor([1., 1.]))
    """
    return np.floor_divide(x, y), np.remainder(x, y)


@expose()
def fix(x: Array) -> Array:
    """x rounded towards zero.

    >>> tn.fix(tn.Tensor([2.7, -2.7]))
    Tensor([ 2., -2.])
    """
    return np.trunc(x)


@expose()
def modf(x: Array) -> tuple[Array, Array]:
    """The fractional and the whole part.

    >>> tn.modf(tn.Tensor([2.5, -1.25]))
    (Tensor([ 0.5 , -0.25]), Tensor([ 2., -1.]))
    """
    return fmod(x, 1.0), np.trunc(floating(x))


@expose()
@elementwise(x=lambda g, x, out: g * np.sign(x) * np.sign(out), y=zero)
def copysign(x: Array, y: Array) -> Array:
    """The size of x with the sign of y.

    >>> tn.grad(tn.copysign, (0, 1))(3.0, -5.0)  # here it is −x
    (array(-1.), array(0.))
    """
    return np.copysign(x, y)


@expose()
@elementwise(x=zero, at_zero=lambda g, x: g * (x == 0))
def heaviside(x: Array, at_zero: Array) -> Array:
    """0 below zero, 1 above, and `at_zero` between.

    >>> tn.heaviside(tn.Tensor([-2.0, 0.0, 2.0]), 0.5)
    Tensor([0. , 0.5, 1. ])
    """
    return np.heaviside(x, at_zero)


@expose()
def nan_to_num(
    x: Array, copy: bool = True, nan: Array = 0.0, posinf: Array = None, neginf: Array = None
) -> Array:
    """x with numbers for NaN and ±inf. The entries replaced add nothing to the gradient.

    >>> tn.grad(lambda x: np.nan_to_num(x).sum())(np.array([2.0, np.nan]))
    array([1., 0.])
    """
    x = operand(x)
    if x.dtype.kind != "f":
        return x.copy() if copy else x
    largest = np.finfo(x.dtype).max
    infinite = np.where(x > 0, largest if posinf is None else posinf, -largest if neginf is None else neginf)
    finite = np.where(np.isfinite(x), x, np.where(np.isnan(x), nan, infinite).astype(x.dtype))
    if copy:
        return finite
    x[...] = finite
    return x


@expose("real", "real_if_close")
def real(x: Array, tol: float = 100) -> Array:
    """x itself, since a Tensor is real. For the same reason any `tol` is met.

    >>> tn.grad(tn.real)(2.0)
    array(1.)
    """
    return operand(x)


@expose()
def imag(x: Array) -> Array:
    """Zeros, since a Tensor is real.

    >>> tn.imag(tn.Tensor([1.0, 2.0]))
    Tensor([0., 0.])
    """
    return where(np.zeros_like(x, bool), x, operand(x).dtype.type(0))


@expose("conjugate", "conj")
def conjugate(x: Array) -> Array:
    """A copy, since a Tensor is real.

    >>> tn.grad(lambda x: x * np.conj(x))(3.0)
    array(6.)
    """
    return copy(x)


@expose()
def angle(x: Array, deg: bool = False) -> Array:
    """0 where x is positive and π where it is negative.

    >>> tn.angle(tn.Tensor([2.0, -2.0]), deg=True)
    Tensor([  0., 180.])
    """
    radians = arctan2(0, copysign(1, x))
    return rad2deg(radians) if deg else radians
