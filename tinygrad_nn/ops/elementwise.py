"""Arithmetic, and the functions that act on each entry."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..engine import Array, Tensor, op
from ..engine.declare import P

__all__ = [
    "abs", "absolute", "add", "astype", "clip", "cos", "detach", "divide", "exp", "expit", "expm1", "fabs",
    "log", "log1p", "log2", "log10", "logaddexp", "maximum", "minimum", "multiply", "negative", "pow",
    "power", "reciprocal", "relu", "sigmoid", "sin", "sqrt", "square", "subtract", "tan", "tanh",
    "true_divide", "where",
]  # fmt: skip

POSITIVE = (0.3, 3.0)
UNIT = -0.8, 0.8


def elementwise(**declared: Any) -> Callable[[Callable[P, Array]], Callable[P, Tensor]]:
    """Declares an op in which each entry of the result depends on the matching entries alone."""
    return op(elementwise=True, **declared)


def floating(x: Array) -> Array:
    """x itself if it holds floats, or else a copy in float64."""
    return x if hasattr(x, "dtype") and x.dtype.kind == "f" else cast(x, np.float64)


def zero(g: Array) -> Array:
    """The rule of a function that is flat between its steps."""
    return np.zeros_like(g)


@elementwise(x=lambda g: g, y=lambda g: g, linear=True, symbol="+")
def add(x: Array, y: Array) -> Array:
    """x + y.

    >>> tn.grad(lambda b: np.sum(np.ones((3, 2)) + b))(np.zeros(2))  # summed over the broadcast rows
    array([3., 3.])
    """
    return x + y


@elementwise(x=lambda g: g, y=lambda g: -g, symbol="−")
def subtract(x: Array, y: Array) -> Array:
    """x − y.

    >>> tn.grad(tn.subtract, (0, 1))(5.0, 2.0)
    (array(1.), array(-1.))
    """
    return x - y


@elementwise(x=lambda g, y: g * y, y=lambda g, x: g * x, symbol="×")
def multiply(x: Array, y: Array) -> Array:
    """x times y, entry by entry.

    >>> tn.grad(tn.multiply, (0, 1))(5.0, 2.0)
    (array(2.), array(5.))
    """
    return x * y


@elementwise(x=lambda g, y: g / y, y=lambda g, y, out: -g * out / y, symbol="÷", domain=POSITIVE)
def divide(x: Array, y: Array) -> Array:
    """x / y.

    >>> tn.grad(tn.divide, (0, 1))(1.0, 2.0)
    (array(0.5), array(-0.25))
    """
    return x / y


true_divide = divide


@elementwise(x=lambda g: -g, symbol="−")
def negative(x: Array) -> Array:
    """−x.

    >>> tn.grad(tn.negative)(2.0)
    array(-1.)
    """
    return -x


def power_rule(g: Array, x: Array, y: Array) -> Array:
    if isinstance(y, int | float):
        return zero(g) if y == 0 else g * y * (x if y == 2 else x ** (y - 1))
    return g * y * x ** np.where((y == 0) & (x == 0), 1, y - 1)  # 0⁰ is flat in x, not 0 × ∞


def exponent_rule(g: Array, x: Array, out: Array) -> Array:
    return g * out * np.log(x + (x == 0))  # 0ʸ is flat in y, not 0 × −∞


@elementwise(x=power_rule, y=exponent_rule, symbol="^", domain=POSITIVE)
def power(x: Array, y: Array) -> Array:
    """x to the power y.

    >>> tn.grad(tn.power)(2.0, 3)
    array(12.)
    """
    return x**y


pow = power


@elementwise(x=lambda g, x: g * 2 * x)
def square(x: Array) -> Array:
    """x².

    >>> tn.grad(tn.square)(3.0)
    array(6.)
    """
    return x * x


@elementwise(x=lambda g, out: g / (2 * out), symbol="√", domain=POSITIVE)
def sqrt(x: Array) -> Array:
    """The square root.

    >>> tn.grad(tn.sqrt)(4.0)
    array(0.25)
    """
    return np.sqrt(x)


@elementwise(x=lambda g, out: -g * out * out, domain=POSITIVE)
def reciprocal(x: Array) -> Array:
    """1 / x.

    >>> tn.grad(tn.reciprocal)(2.0)
    array(-0.25)
    """
    return np.reciprocal(x)


@elementwise(x=lambda g, x: g * np.sign(x))
def absolute(x: Array) -> Array:
    """|x|, with derivative 0 at 0.

    >>> tn.grad(lambda x: abs(x).sum())(np.array([-2.0, 0.0, 3.0]))
    array([-1.,  0.,  1.])
    """
    return np.absolute(x)


abs = fabs = absolute


@elementwise(x=lambda g, out: g * out)
def exp(x: Array) -> Array:
    """eˣ.

    >>> tn.grad(tn.exp)(0.0)
    array(1.)
    """
    return np.exp(x)


@elementwise(x=lambda g, x: g * np.exp(x))
def expm1(x: Array) -> Array:
    """eˣ − 1, exact near 0.

    >>> tn.expm1(np.array([1e-20]))
    array([1.e-20])
    """
    return np.expm1(x)


@elementwise(x=lambda g, x: g / x, domain=POSITIVE)
def log(x: Array) -> Array:
    """The natural logarithm.

    >>> tn.grad(tn.log)(4.0)
    array(0.25)
    """
    return np.log(x)


@elementwise(x=lambda g, x: g / (1 + x), domain=UNIT)
def log1p(x: Array) -> Array:
    """log(1 + x), exact near 0.

    >>> tn.log1p(np.array([1e-20]))
    array([1.e-20])
    """
    return np.log1p(x)


@elementwise(x=lambda g, x: g / (x * math.log(2)), domain=POSITIVE)
def log2(x: Array) -> Array:
    """The logarithm to base 2.

    >>> tn.grad(tn.log2)(1.0)  # 1 / ln 2
    array(1.44269504)
    """
    return np.log2(x)


@elementwise(x=lambda g, x: g / (x * math.log(10)), domain=POSITIVE)
def log10(x: Array) -> Array:
    """The logarithm to base 10.

    >>> tn.grad(tn.log10)(1.0)  # 1 / ln 10
    array(0.43429448)
    """
    return np.log10(x)


@elementwise(x=lambda g, x, y: g * sigmoid(x - y), y=lambda g, x, y: g * sigmoid(y - x))
def logaddexp(x: Array, y: Array) -> Array:
    """log(eˣ + eʸ), without overflow.

    >>> tn.grad(tn.logaddexp)(1000.0, 1000.0)
    array(0.5)
    """
    return np.logaddexp(x, y)


@elementwise(x=lambda g, x: g * np.cos(x))
def sin(x: Array) -> Array:
    """The sine.

    >>> tn.grad(tn.sin)(0.0)
    array(1.)
    """
    return np.sin(x)


@elementwise(x=lambda g, x: -g * np.sin(x))
def cos(x: Array) -> Array:
    """The cosine.

    >>> tn.grad(tn.cos)(np.pi / 2)
    array(-1.)
    """
    return np.cos(x)


@elementwise(x=lambda g, out: g * (1 + out * out), domain=UNIT)
def tan(x: Array) -> Array:
    """The tangent.

    >>> tn.grad(tn.tan)(np.pi / 4)
    array(2.)
    """
    return np.tan(x)


@elementwise(x=lambda g, out: g * (1 - out * out))
def tanh(x: Array) -> Array:
    """The hyperbolic tangent.

    >>> tn.grad(tn.tanh)(0.0)
    array(1.)
    """
    return np.tanh(x)


@elementwise(x=lambda g, out: g * out * (1 - out), symbol="σ")
@np.errstate(over="ignore")  # e⁻ˣ = ∞ gives the right value, 0
def sigmoid(x: Array) -> Array:
    """The logistic function, without overflow at either end.

    >>> tn.grad(tn.sigmoid)(0.0)
    array(0.25)
    """
    return 1 / (1 + np.exp(-floating(x)))


expit = sigmoid


@elementwise(x=lambda g, out: g * (out > 0))
def relu(x: Array) -> Array:
    """max(x, 0), with derivative 0 at 0.

    >>> tn.grad(lambda x: tn.relu(x).sum())(np.array([-2.0, 0.0, 3.0]))
    array([0., 0., 1.])
    """
    return np.maximum(x, 0)


def to_winner(g: Array, wins: Array, ties: Array) -> Array:
    """All of g where an input is chosen, and half of g where the two are equal."""
    return g * wins + 0.5 * g * ties


@elementwise(x=lambda g, x, y: to_winner(g, x > y, x == y), y=lambda g, x, y: to_winner(g, y > x, x == y))
def maximum(x: Array, y: Array) -> Array:
    """The larger of each pair. Equal entries get equal parts of the gradient.

    >>> tn.grad(tn.maximum, (0, 1))(2.0, 2.0)
    (array(0.5), array(0.5))
    """
    return np.maximum(x, y)


@elementwise(x=lambda g, x, y: to_winner(g, x < y, x == y), y=lambda g, x, y: to_winner(g, y < x, x == y))
def minimum(x: Array, y: Array) -> Array:
    """The smaller of each pair. Equal entries get equal parts of the gradient.

    >>> tn.grad(tn.minimum, (0, 1))(1.0, 2.0)
    (array(1.), array(0.))
    """
    return np.minimum(x, y)


@elementwise(
    x=lambda g, x, low, high: g * ((x >= low) & (x <= high)),
    low=lambda g, x, low, high: g * ((x < low) & (low < high)),
    high=lambda g, x, low, high: g * ((x > high) | (low > high) | ((x < low) & (low == high))),
)
def clip_op(x: Array, low: Array, high: Array) -> Array:
    """x clipped between two bounds. On a bound, the gradient goes to x."""
    return np.minimum(np.maximum(x, low), high)


def clip(
    x: Array, a_min: Array = None, a_max: Array = None, *, min: Array = None, max: Array = None
) -> Tensor:
    """x clipped between two bounds, either of which may be None.

    >>> tn.grad(lambda x: tn.clip(x, 0, 1).sum())(np.array([0.5, 1.0, 2.0]))
    array([1., 1., 0.])
    """
    low = min if a_min is None else a_min
    high = max if a_max is None else a_max
    if (low is None or high is None) and np.result_type(getattr(x, "dtype", float)).kind != "f":
        x = x if low is None else maximum(x, low)  # ∞ would turn integers into floats
        return x if high is None else minimum(x, high)
    return clip_op(x, -math.inf if low is None else low, math.inf if high is None else high)


@elementwise(
    condition=None,
    x=lambda g, condition: np.where(condition, g, 0),
    y=lambda g, condition: np.where(condition, 0, g),
    linear=True,
    selects=True,
)
def where_op(condition: Array, x: Array, y: Array) -> Array:
    """x where the condition holds, else y. The branch not taken adds nothing to the gradient."""
    return np.where(np.bool_(condition) if isinstance(condition, int) else condition, x, y)  # for CuPy


def where(condition: Array, *branches: Array) -> Array:
    """x where the condition holds, else y; or, given only a condition, the places where it holds.

    >>> tn.grad(lambda x: np.where(x > 0, np.sqrt(x), 0))(0.0)  # √x has derivative ∞ there
    array(0.)
    """
    return where_op(condition, *branches) if branches else np.nonzero(condition != 0)


@elementwise(x=lambda g: g, linear=True)
def cast(x: Array, dtype: DTypeLike | None) -> Array:
    """A copy in another dtype."""
    if np.dtype(dtype).kind not in "fiub":
        raise TypeError(f"A Tensor holds real numbers, not {np.dtype(dtype)}.")
    return x.astype(dtype) if hasattr(x, "astype") else np.asarray(x, dtype)


def astype(x: Array, dtype: DTypeLike | None, copy: bool = True) -> Tensor:
    """The values in another dtype.

    >>> tn.Tensor([1.0], requires_grad=True).astype(np.float32).requires_grad
    True
    """
    return cast(x, dtype) if copy or x.dtype != dtype else x


@elementwise(x=lambda g: g, linear=True)
def identity(x: Array) -> Array:
    """The same values, as a node of their own."""
    return x


@elementwise(x=None)
def detach(x: Array) -> Array:
    """The same values, outside the graph.

    >>> tn.grad(lambda x: x * tn.detach(x))(3.0)
    array(3.)
    """
    return x
