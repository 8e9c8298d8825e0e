"""exp, log and related functions as polynomials, so that they run on whole vectors.

Each reduces its argument to a short range, on which a truncated series is accurate to a few units in the last
place (ulp). The coefficients are computed here, and not copied from a table.
"""

import functools
import math
from collections.abc import Iterable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from .writer import Vector

# These add up to ln 2. The head has only 12 bits, so that its multiples are exact even in float32.
LN2_HEAD = 0.693115234375
LN2_TAIL = 3.1946184945309415e-05


def by_precision(x: Vector, single: int, double: int) -> int:
    """Returns the first number for float32, and the second for float64."""
    return single if x.dtype.itemsize == 4 else double


def polynomial(x: Vector, coefficients: Iterable[complex]) -> Vector:
    """Evaluates a polynomial by Horner's scheme, given its coefficients from the constant term up."""
    *lower, total = map(x.like, coefficients)
    for coefficient in reversed(lower):
        total = total.fma(x, coefficient)
    return total


def clipped(x: Vector, low: float, high: float) -> Vector:
    return (x > high).choose(high, (x < low).choose(low, x))  # NaN stays


def exponent_bias(x: Vector) -> int:
    """Returns what a float's exponent field holds for 2⁰."""
    return by_precision(x, 127, 1023)


def rounder(x: Vector) -> float:
    """Returns the number whose addition rounds a float to an integer, which is then in its lowest bits."""
    return 1.5 * 2 ** np.finfo(x.dtype).nmant


def power_of_two(biased: Vector) -> Vector:
    """Returns 2ⁿ, by moving n plus the exponent's bias into a float's exponent field."""
    return (biased << by_precision(biased, 23, 52)).reinterpret("f")


def reduced(x: Vector, low: float, bias: int) -> tuple[Vector, Vector]:
    """Range reduction: for x = n ln 2 + r, returns r and bits that end in n + bias.

    x is first held between `low` and the point at which eˣ overflows.
    """
    x = clipped(x, low, by_precision(x, 89, 710))
    shifted = x.fma(1 / math.log(2), rounder(x) + bias)
    n = shifted - (rounder(x) + bias)
    return n.fma(-LN2_TAIL, n.fma(-LN2_HEAD, x)), shifted.reinterpret("u")


def small_expm1(r: Vector) -> Vector:
    """Returns eʳ − 1 for |r| ≤ ln 2 / 2."""
    series = [1 / math.factorial(k) for k in range(2, by_precision(r, 8, 14))]
    return (r * r).fma(polynomial(r, series), r)


def exp(x: Vector) -> Vector:
    """Returns 2ⁿ eʳ. The power is applied as two factors, so that it underflows and overflows correctly."""
    r, twice_biased = reduced(x, by_precision(x, -105, -746), 2 * exponent_bias(x))
    half = twice_biased >> 1
    first = power_of_two(half)
    return small_expm1(r).fma(first, first) * power_of_two(twice_biased - half)


def expm1(x: Vector) -> Vector:
    r, biased = reduced(x, -40, exponent_bias(x) - 1)
    half = power_of_two(biased)  # 2ⁿ itself may overflow where the result does not
    return (abs(x) < 1e-30).choose(x, small_expm1(r).fma(half, half - 0.5) * 2)


def tanh(x: Vector) -> Vector:
    """For u = e^(−2|x|) − 1, which cannot overflow, the result has the size of u / (u + 2)."""
    u = expm1(abs(x) * -2)
    return (u / (u + 2)).intrinsic("copysign", x)


def sigmoid(x: Vector) -> Vector:
    """Unlike `exp`, it applies 2ⁿ as one factor, since an early overflow only rounds a tiny result to 0."""
    r, biased = reduced(-x, -40, exponent_bias(x))
    return 1 / (small_expm1(r) + 1).fma(power_of_two(biased), 1)


def log(x: Vector) -> Vector:
    """For x = 2ⁿ m, returns n ln 2 + ln m. Zero, negative numbers, inf and NaN give what NumPy gives."""
    info = np.finfo(x.dtype)
    is_tiny = x < float(info.tiny)
    bits = is_tiny.choose(x * 2.0**60, x).reinterpret("u")
    root, one = (x.like(value).reinterpret("u") for value in (math.sqrt(0.5), 1))
    moved = bits + (one - root)  # so that x = 2ⁿ m with m in [√½, √2)
    m = (moved.binary("and", 2**info.nmant - 1) + root).reinterpret("f")
    biased = (moved >> info.nmant).cast(np.dtype(np.int32)).cast(x.dtype)
    n = biased - is_tiny.choose(x.like(exponent_bias(x) + 60), exponent_bias(x))
    # log m = 2 atanh(s), where s = (m − 1) / (m + 1)
    f = m - 1
    s = f / (m + 1)
    square = s * s
    tail = square * polynomial(square, [2 / (2 * k + 3) for k in range(by_precision(x, 4, 10))])
    result = n.fma(math.log(2), s.fma(tail - f, f))
    odd = x.compare("eq", 0).choose(-math.inf, (x < 0).choose(math.nan, x))
    return ((x > 0) * (x < math.inf)).choose(result, odd)


def log1p(x: Vector) -> Vector:
    total = x + 1
    lost = (x - (total - 1)) / total  # the rounding error of 1 + x, times the logarithm's slope
    return log(total) + (abs(lost) < 1).choose(lost, 0)


@functools.cache
def tail_fit(far: float, degree: int) -> Polynomial:
    """Returns P, for erfc(a) = t e^(−a²) P(u) on [0, far]. Here t = 1 / (3 + a), and u is t on [−1, 1]."""
    from scipy.special import erfcx  # e^(a²) erfc(a)

    u = np.cos(np.linspace(0, math.pi, 16 * degree))
    t = np.interp(u, [-1, 1], [1 / (3 + far), 1 / 3])
    values = erfcx(1 / t - 3) / t
    fit = Polynomial([0])
    for _ in range(2):  # the second round fits what the first one's rounding left
        fit += Chebyshev.fit(u, values - fit(u), degree).convert(kind=Polynomial)
    return fit


def erfc_of_positive(a: Vector) -> Vector:
    far = by_precision(a, 10, 26)
    low = 1 / (3 + far)
    high = 1 / 3
    t = 1 / (a + 3)
    u = t.fma(2 / (high - low), -(low + high) / (high - low))
    return polynomial(u, tail_fit(far, by_precision(a, 9, 23))) * t * exp(-(a * a))


def erf(x: Vector) -> Vector:
    """Uses the Taylor series near 0, and 1 − erfc elsewhere."""
    terms = range(by_precision(x, 11, 19))
    series = [2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in terms]
    far = (1 - erfc_of_positive(abs(x))).intrinsic("copysign", x)
    return (abs(x) < 1).choose(x * polynomial(x * x, series), far)


def ndtr(x: Vector) -> Vector:
    """The normal distribution function. Its lower tail comes from erfc, so that it stays accurate."""
    tail = erfc_of_positive(abs(x) * math.sqrt(0.5)) * 0.5
    return (x < 0).choose(tail, 1 - tail)
