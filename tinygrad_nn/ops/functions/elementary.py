"""The rest of NumPy's functions that act on each entry."""

import math

import numpy as np

from ...engine import Array, Tensor, is_float
from ..comparisons import divisor_rule
from ..elementwise import POSITIVE, elementwise, floating, sigmoid, where_op, zero
from ..memory_order import copy
from ..shapes import operand

__all__ = [
    "cbrt", "conj", "conjugate", "copysign", "divmod", "exp2", "fix", "float_power", "fmax", "fmin", "fmod",
    "heaviside", "imag", "logaddexp2", "modf", "nan_to_num", "real", "real_if_close",
]  # fmt: skip

LOG_2 = math.log(2)


def or_one(x: Array) -> Array:
    """A divisor with its zeros replaced by ones, for a quotient whose numerator is zero there too."""
    return x + (x == 0)


@elementwise(x=lambda g, out: g * out * LOG_2)
def exp2(x: Array) -> Array:
    """2ˣ.

    >>> tn.grad(tn.exp2)(0.0)  # 2ˣ log 2
    array(0.69314718)
    """
    return np.exp2(x)


@elementwise(x=lambda g, out: g / (3 * out * out), domain=POSITIVE)
def cbrt(x: Array) -> Array:
    """The cube root.

    >>> tn.grad(tn.cbrt)(-8.0)  # 1 / 12, where x ** (1 / 3) would be NaN
    array(0.08333333)
    """
    return np.cbrt(x)


@elementwise(x=lambda g, x, y: g * sigmoid((x - y) * LOG_2), y=lambda g, x, y: g * sigmoid((y - x) * LOG_2))
def logaddexp2(x: Array, y: Array) -> Array:
    """log₂(2ˣ + 2ʸ), without overflow.

    >>> tn.grad(tn.logaddexp2, (0, 1))(5002.0, 5000.0)  # each term's fraction of the sum
    (array(0.8), array(0.2))
    """
    return np.logaddexp2(x, y)


def float_power(x: Array, y: Array) -> Tensor:
    """x to the power y, in double precision.

    >>> tn.float_power(tn.Tensor([2, 4]), -1)
    Tensor([0.5 , 0.25])
    """
    return operand(x).astype(np.float64) ** y


def unless_nan(result: Array, x: Array, y: Array) -> Array:
    """The result where x and y are both numbers. Where one of them is NaN, it is the other."""
    return where_op(np.isnan(y), x, where_op(np.isnan(x), y, result))


def fmax(x: Array, y: Array) -> Tensor:
    """The larger of each pair, ignoring NaN.

    >>> tn.grad(tn.fmax, (0, 1))(np.nan, 1.0)
    (array(0.), array(1.))
    """
    return unless_nan(np.maximum(x, y), x, y)


def fmin(x: Array, y: Array) -> Tensor:
    """The smaller of each pair, ignoring NaN.

    >>> tn.grad(tn.fmin, (0, 1))(1.0, np.nan)
    (array(1.), array(0.))
    """
    return unless_nan(np.minimum(x, y), x, y)


@elementwise(x=lambda g: g, y=divisor_rule, domain=POSITIVE)
def fmod(x: Array, y: Array) -> Array:
    """The remainder of x / y, with the sign of x.

    >>> tn.grad(tn.fmod, (0, 1))(7.0, 2.0)  # here it is x − 3y
    (array(1.), array(-3.))
    """
    return np.fmod(x, y)


def divmod(x: Array, y: Array) -> tuple[Tensor, Tensor]:
    """x // y and x % y.

    >>> tn.divmod(tn.Tensor([7.0, -7.0]), 2)
    (Tensor([ 3., -4.]), Tensor([1., 1.]))
    """
    return np.floor_divide(x, y), np.remainder(x, y)


def fix(x: Array) -> Tensor:
    """x rounded towards zero.

    >>> tn.fix(tn.Tensor([2.7, -2.7]))
    Tensor([ 2., -2.])
    """
    return np.trunc(x)


def modf(x: Array) -> tuple[Tensor, Tensor]:
    """The fractional and the whole part.

    >>> tn.modf(tn.Tensor([2.5, -1.25]))
    (Tensor([ 0.5 , -0.25]), Tensor([ 2., -1.]))
    """
    x = floating(x)
    return fmod(np.where(np.isinf(x), 0, x), 1.0), np.trunc(x)


@elementwise(x=lambda g, x, out: g * np.sign(x) * np.sign(out), y=zero)
def copysign(x: Array, y: Array) -> Array:
    """The absolute value of x, with the sign of y.

    >>> tn.grad(tn.copysign, (0, 1))(3.0, -5.0)  # here it is −x
    (array(-1.), array(0.))
    """
    return np.copysign(x, y)


@elementwise(x=zero, at_zero=lambda g, x: g * (x == 0))
def heaviside(x: Array, at_zero: Array) -> Array:
    """0 below zero, 1 above, and `at_zero` between.

    >>> tn.heaviside(tn.Tensor([-2.0, 0.0, 2.0]), 0.5)
    Tensor([0. , 0.5, 1. ])
    """
    return np.heaviside(x, at_zero)


def nan_to_num(
    x: Array, copy: bool = True, nan: Array = 0.0, posinf: Array = None, neginf: Array = None
) -> Tensor:
    """x with numbers for NaN and ±inf. The entries replaced add nothing to the gradient.

    >>> tn.grad(lambda x: np.nan_to_num(x).sum())(np.array([2.0, np.nan]))
    array([1., 0.])
    """
    x = operand(x)
    if not is_float(x):
        return x.copy() if copy else x
    largest = np.finfo(x.dtype).max
    infinite = np.where(x > 0, largest if posinf is None else posinf, -largest if neginf is None else neginf)
    finite = np.where(np.isfinite(x), x, np.where(np.isnan(x), nan, infinite).astype(x.dtype))
    if copy:
        return finite
    x[...] = finite
    return x


def real(x: Array, tol: float = 100) -> Tensor:
    """x itself, since a Tensor is real. For the same reason any `tol` is met.

    >>> tn.grad(tn.real)(2.0)
    array(1.)
    """
    return operand(x)


real_if_close = real


def imag(x: Array) -> Tensor:
    """Zeros, since a Tensor is real.

    >>> tn.imag(tn.Tensor([1.0, 2.0]))
    Tensor([0., 0.])
    """
    return where_op(np.zeros_like(x, bool), x, operand(x).dtype.type(0))  # tracked, with gradient 0


def conjugate(x: Array) -> Tensor:
    """A copy, since a Tensor is real.

    >>> tn.grad(lambda x: x * np.conj(x))(3.0)
    array(6.)
    """
    return copy(x)


conj = conjugate
