"""Comparisons, logic and rounding: results that change only in steps."""

import numpy as np

from ..engine import Array
from .elementwise import POSITIVE, elementwise, zero

__all__ = [
    "around", "bitwise_and", "bitwise_or", "bitwise_xor", "ceil", "equal", "floor", "floor_divide", "greater",
    "greater_equal", "invert", "isfinite", "isinf", "isnan", "less", "less_equal", "logical_and",
    "logical_not", "logical_or", "logical_xor", "mod", "not_equal", "remainder", "rint", "round", "sign",
    "trunc",
]  # fmt: skip


@elementwise(x=None, y=None, symbol="<")
def less(x: Array, y: Array) -> Array:
    """x < y.

    >>> tn.Tensor([1, 2, 3]) < 2
    Tensor([ True, False, False])
    """
    return np.less(x, y)


@elementwise(x=None, y=None, symbol="≤")
def less_equal(x: Array, y: Array) -> Array:
    """x ≤ y.

    >>> tn.Tensor([1, 2, 3]) <= 2
    Tensor([ True,  True, False])
    """
    return np.less_equal(x, y)


@elementwise(x=None, y=None, symbol=">")
def greater(x: Array, y: Array) -> Array:
    """x > y. As a factor it is a constant, which is how ReLU gets its derivative.

    >>> tn.grad(lambda x: np.sum(x * (x > 0)))(np.array([-1.0, 2.0]))
    array([0., 1.])
    """
    return np.greater(x, y)


@elementwise(x=None, y=None, symbol="≥")
def greater_equal(x: Array, y: Array) -> Array:
    """x ≥ y.

    >>> tn.Tensor([1, 2, 3]) >= 2
    Tensor([False,  True,  True])
    """
    return np.greater_equal(x, y)


@elementwise(x=None, y=None, symbol="=")
def equal(x: Array, y: Array) -> Array:
    """Whether each pair is equal.

    >>> tn.Tensor([2, 0])[:, None] == np.arange(3)  # one-hot rows
    Tensor([[False, False,  True],
            [ True, False, False]])
    """
    return np.equal(x, y)


@elementwise(x=None, y=None, symbol="≠")
def not_equal(x: Array, y: Array) -> Array:
    """Whether each pair differs. NaN differs from everything.

    >>> tn.Tensor([1.0, np.nan]) != [1.0, np.nan]
    Tensor([False,  True])
    """
    return np.not_equal(x, y)


@elementwise(x=None)
def isnan(x: Array) -> Array:
    """Whether each entry is NaN.

    >>> np.isnan(tn.Tensor([1.0, np.inf, np.nan]))
    Tensor([False, False,  True])
    """
    return np.isnan(x)


@elementwise(x=None)
def isinf(x: Array) -> Array:
    """Whether each entry is ∞ or −∞.

    >>> np.isinf(tn.Tensor([1.0, -np.inf, np.nan]))
    Tensor([False,  True, False])
    """
    return np.isinf(x)


@elementwise(x=None)
def isfinite(x: Array) -> Array:
    """Whether each entry is neither NaN nor infinite.

    >>> np.isfinite(tn.Tensor([1.0, np.inf, np.nan]))
    Tensor([ True, False, False])
    """
    return np.isfinite(x)


@elementwise(x=None, y=None)
def logical_and(x: Array, y: Array) -> Array:
    """Whether both are not 0.

    >>> np.logical_and(tn.Tensor([0, 1, 2]), [5, 0, 5])
    Tensor([False, False,  True])
    """
    return np.logical_and(x, y)


@elementwise(x=None, y=None)
def logical_or(x: Array, y: Array) -> Array:
    """Whether either is not 0.

    >>> np.logical_or(tn.Tensor([0, 0, 2]), [0, 5, 5])
    Tensor([False,  True,  True])
    """
    return np.logical_or(x, y)


@elementwise(x=None, y=None)
def logical_xor(x: Array, y: Array) -> Array:
    """Whether just one of the two is not 0.

    >>> np.logical_xor(tn.Tensor([0, 0, 2]), [0, 5, 5])
    Tensor([False,  True, False])
    """
    return np.logical_xor(x, y)


@elementwise(x=None)
def logical_not(x: Array) -> Array:
    """Whether each entry is 0.

    >>> np.logical_not(tn.Tensor([0.0, 2.0]))
    Tensor([ True, False])
    """
    return np.logical_not(x)


@elementwise(x=None, y=None)
def bitwise_and(x: Array, y: Array) -> Array:
    """x & y, of masks or integers.

    >>> x = tn.Tensor([1, 2, 3])
    >>> (x > 1) & (x < 3)
    Tensor([False,  True, False])
    """
    return np.bitwise_and(x, y)


@elementwise(x=None, y=None)
def bitwise_or(x: Array, y: Array) -> Array:
    """x | y, of masks or integers.

    >>> x = tn.Tensor([1, 2, 3])
    >>> (x < 2) | (x > 2)
    Tensor([ True, False,  True])
    """
    return np.bitwise_or(x, y)


@elementwise(x=None, y=None)
def bitwise_xor(x: Array, y: Array) -> Array:
    """x ^ y, of masks or integers. For a power, write x ** y.

    >>> tn.Tensor([True, False]) ^ True
    Tensor([False,  True])
    """
    return np.bitwise_xor(x, y)


@elementwise(x=None)
def invert(x: Array) -> Array:
    """~x, of a mask or of integers.

    >>> ~(tn.Tensor([1, 2]) > 1)
    Tensor([ True, False])
    """
    return np.invert(x)


@elementwise(x=zero)
def sign(x: Array) -> Array:
    """−1, 0 or 1, with derivative 0.

    >>> tn.value_and_grad(tn.sign)(-3.0)
    (array(-1.), array(0.))
    """
    return np.sign(x)


@elementwise(x=zero)
def floor(x: Array) -> Array:
    """x rounded down, with derivative 0.

    >>> tn.value_and_grad(tn.floor)(-1.5)
    (array(-2.), array(0.))
    """
    return np.floor(x)


@elementwise(x=zero)
def ceil(x: Array) -> Array:
    """x rounded up, with derivative 0.

    >>> tn.value_and_grad(tn.ceil)(1.5)
    (array(2.), array(0.))
    """
    return np.ceil(x)


@elementwise(x=zero)
def trunc(x: Array) -> Array:
    """x rounded towards 0, with derivative 0.

    >>> tn.value_and_grad(tn.trunc)(-1.5)
    (array(-1.), array(0.))
    """
    return np.trunc(x)


@elementwise(x=zero)
def rint(x: Array) -> Array:
    """The nearest integer, with derivative 0. A half is rounded to the even integer.

    >>> np.rint(tn.Tensor([0.5, 1.5, 2.5]))
    Tensor([0., 2., 2.])
    """
    return np.rint(x)


@elementwise(x=zero, y=zero, symbol="//", domain=POSITIVE)
def floor_divide(x: Array, y: Array) -> Array:
    """x // y, with derivative 0.

    >>> tn.Tensor([7.0, -7.0]) // 2
    Tensor([ 3., -4.])
    """
    return np.floor_divide(x, y)


def divisor_rule(g: Array, x: Array, y: Array, out: Array) -> Array:
    """A remainder is x + n × y for a whole number n, which is its derivative in y."""
    return g * np.rint((out - x) / y)


@elementwise(x=lambda g: g, y=divisor_rule, symbol="%", domain=POSITIVE)
def remainder(x: Array, y: Array) -> Array:
    """The remainder of x / y, with the sign of y.

    >>> tn.grad(tn.remainder, (0, 1))(7.0, 2.0)  # 7 − 3 × 2
    (array(1.), array(-3.))
    """
    return np.remainder(x, y)


mod = remainder


@elementwise(x=zero)
def round(x: Array, decimals: int = 0) -> Array:
    """x rounded to the given number of decimals, with derivative 0.

    >>> tn.value_and_grad(lambda x: x + (np.round(x, 1) - x).detach())(0.26)  # straight through
    (array(0.3), array(1.))
    """
    return np.round(x, decimals)


around = round
