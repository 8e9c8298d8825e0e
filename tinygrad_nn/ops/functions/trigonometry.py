"""Angles and lengths, and the inverse trigonometric and the hyperbolic functions."""

import math

import numpy as np

from ...engine import Array, Tensor
from ..elementwise import UNIT, elementwise, floating, where_op
from .elementary import copysign, or_one

__all__ = [
    "acos", "acosh", "angle", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh",
    "asin", "asinh", "atan", "atan2", "atanh", "cosh", "deg2rad", "degrees", "hypot", "rad2deg", "radians",
    "sinc", "sinh",
]  # fmt: skip

DEGREE = math.pi / 180


@elementwise(x=lambda g, x: g / np.sqrt((1 - x) * (1 + x)), domain=UNIT)
def arcsin(x: Array) -> Array:
    """The inverse sine.

    >>> tn.grad(tn.arcsin)(0.6)  # 1 / √(1 − x²)
    array(1.25)
    """
    return np.arcsin(x)


asin = arcsin


@elementwise(x=lambda g, x: -g / np.sqrt((1 - x) * (1 + x)), domain=UNIT)
def arccos(x: Array) -> Array:
    """The inverse cosine.

    >>> tn.grad(tn.arccos)(0.6)  # −1 / √(1 − x²)
    array(-1.25)
    """
    return np.arccos(x)


acos = arccos


@elementwise(x=lambda g, x: g / (1 + x * x))
def arctan(x: Array) -> Array:
    """The inverse tangent.

    >>> tn.grad(tn.arctan)(2.0)  # 1 / (1 + x²)
    array(0.2)
    """
    return np.arctan(x)


atan = arctan


def over_squared_length(x: Array, y: Array) -> Array:
    """x / (x² + y²), with no overflow or underflow in the squares."""
    length = np.hypot(x, y)
    return x / length / length


@elementwise(
    y=lambda g, y, x: g * over_squared_length(x, y), x=lambda g, y, x: -g * over_squared_length(y, x)
)
def arctan2(y: Array, x: Array) -> Array:
    """The angle of the point (x, y).

    >>> tn.grad(tn.arctan2, (0, 1))(3.0, 4.0)  # (x, −y) / (x² + y²)
    (array(0.16), array(-0.12))
    """
    return np.arctan2(y, x)


atan2 = arctan2


@elementwise(x=lambda g, x: g * np.cosh(x))
def sinh(x: Array) -> Array:
    """The hyperbolic sine.

    >>> tn.grad(tn.sinh)(np.log(2))  # cosh x = (2 + ½) / 2
    array(1.25)
    """
    return np.sinh(x)


@elementwise(x=lambda g, x: g * np.sinh(x))
def cosh(x: Array) -> Array:
    """The hyperbolic cosine.

    >>> tn.grad(tn.cosh)(np.log(2))  # sinh x = (2 − ½) / 2
    array(0.75)
    """
    return np.cosh(x)


@elementwise(x=lambda g, out: g / np.cosh(out))
def arcsinh(x: Array) -> Array:
    """The inverse hyperbolic sine.

    >>> tn.grad(tn.arcsinh)(0.75)  # 1 / √(x² + 1)
    array(0.8)
    """
    return np.arcsinh(x)


asinh = arcsinh


@elementwise(x=lambda g, out: g / np.sinh(out), domain=(1.2, 4))
def arccosh(x: Array) -> Array:
    """The inverse hyperbolic cosine.

    >>> tn.grad(tn.arccosh)(2.6)  # 1 / √(x² − 1) = 5 / 12
    array(0.41666667)
    """
    return np.arccosh(x)


acosh = arccosh


@elementwise(x=lambda g, x: g / ((1 - x) * (1 + x)), domain=UNIT)
def arctanh(x: Array) -> Array:
    """The inverse hyperbolic tangent.

    >>> tn.grad(tn.arctanh)(0.6)  # 1 / (1 − x²)
    array(1.5625)
    """
    return np.arctanh(x)


atanh = arctanh


@elementwise(x=lambda g, x, out: g * (x / or_one(out)), y=lambda g, y, out: g * (y / or_one(out)))
def hypot(x: Array, y: Array) -> Array:
    """√(x² + y²), with derivative 0 at the origin.

    >>> tn.grad(tn.hypot, (0, 1))(3.0, 4.0)  # the unit vector towards the point
    (array(0.6), array(0.8))
    """
    return np.hypot(x, y)


def deg2rad(x: Array) -> Tensor:
    """Degrees as radians.

    >>> tn.grad(lambda degrees: np.sin(np.deg2rad(degrees)))(0.0)  # π / 180, not 1
    array(0.01745329)
    """
    return np.multiply(x, DEGREE)


radians = deg2rad


def rad2deg(x: Array) -> Tensor:
    """Radians as degrees.

    >>> tn.rad2deg(tn.Tensor([np.pi / 2, np.pi]))
    Tensor([ 90., 180.])
    """
    return np.multiply(x, 1 / DEGREE)


degrees = rad2deg


def sinc(x: Array) -> Tensor:
    """sin(πx) / πx, smooth through 0.

    >>> tn.grad(tn.grad(tn.sinc))(0.0)  # −π² / 3
    array(-3.28986813)
    """
    x = floating(x)
    near = np.abs(x) < 0.3  # there the quotient rule would lose its digits, so the Taylor series is used
    small = math.pi * np.where(near, x, 0)
    large = math.pi * np.where(near, 1, x)
    series: Array = 1
    for n in range(20, 0, -2):
        series = 1 - series * small**2 / (n * (n + 1))
    return where_op(near, series, np.sin(large) / large)


def angle(x: Array, deg: bool = False) -> Tensor:
    """0 where x is positive and π where it is negative.

    >>> tn.angle(tn.Tensor([2.0, -2.0]), deg=True)
    Tensor([  0., 180.])
    """
    radians = arctan2(0, copysign(1, x))
    return rad2deg(radians) if deg else radians
