"""The circular and hyperbolic functions and their inverses, in the manner of `elementary`."""

from __future__ import annotations

import math
from fractions import Fraction

from .elementary import at_least, at_most, by_precision, economised, expm1, log1p, pieces, polynomial, rounder
from .writer import DOUBLE, Vector

PI = Fraction("3.141592653589793238462643383279502884197169")
HUGE = 2.0**60  # adding 1 to it changes nothing, and its square is still a float32


def sine(x: Vector, quarter_turns: int, name: str) -> Vector:
    """Returns sin(x + quarter_turns × π/2). `name` is the LLVM function that handles very large arguments.

    Half turns are subtracted in float64, and each one changes the sign.
    """
    wide = x.cast(DOUBLE)
    shifted = wide.fma(1 / math.pi, quarter_turns / 2) + rounder(wide)
    turns, r = shifted - rounder(wide) - quarter_turns / 2, wide
    for piece in pieces(PI, 32, 3):
        r = turns.fma(-piece, r)
    r = r.reinterpret("u").binary("xor", shifted.reinterpret("u") << 63).reinterpret("f")
    series = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, by_precision(x, 7, 12))]
    square = r * r
    result = at_most(at_least((r * square).fma(polynomial(square, series), r), -1), 1).cast(x.dtype)
    is_far = abs(x) > 1e5  # there the C library, lane by lane, reduces the angle exactly
    bits = x.writer.emit(f"bitcast {is_far} to i{x.lanes}")
    return x.writer.unless(
        x.writer.emit(f"icmp ne i{x.lanes} {bits}, 0"),
        result,
        lambda: is_far.choose(x.intrinsic(name), result),
    )


def sin(x: Vector) -> Vector:
    return sine(x, 0, "sin")


def cos(x: Vector) -> Vector:
    return sine(x, 1, "cos")


def tan(x: Vector) -> Vector:
    return sin(x) / cos(x)


def arctan(x: Vector) -> Vector:
    """The angle is measured from the nearest of 0, π/4 and π/2."""
    size, radius = abs(x), math.tan(math.pi / 8)
    is_low, is_high = size < radius, size > 1 / radius
    rise = is_low.choose(size, is_high.choose(-1, size - 1))
    r = rise / is_low.choose(1, is_high.choose(size, size + 1))
    # (arctan r − r) / r³, which has even powers alone
    series = tuple(0 if k % 2 else (-1) ** (k // 2 + 1) / (k + 3) for k in range(45))
    square, terms = r * r, economised(series, radius, by_precision(x, 9, 21))[::2]
    start = is_low.choose(0, is_high.choose(x.like(math.pi / 2), math.pi / 4))
    return (start + (r * square).fma(polynomial(square, terms), r)).intrinsic("copysign", x)


def arcsin(x: Vector) -> Vector:
    return arctan(x / ((1 - x) * (x + 1)).intrinsic("sqrt"))


def arccos(x: Vector) -> Vector:
    return arctan(((1 - x) / (x + 1)).intrinsic("sqrt")) * 2


def hyperbolic(x: Vector, is_odd: bool) -> Vector:
    """Returns sinh |x| if `is_odd`, and otherwise cosh x."""
    size = abs(x)
    is_far = size > 40  # there e⁻ˣ is lost, and eˣ may overflow where its half does not
    rest = expm1(is_far.choose(size * 0.5, size))
    whole = rest + 1
    near = rest + rest / whole if is_odd else whole + 1 / whole
    return is_far.choose(whole * 0.5 * whole, near * 0.5)


def sinh(x: Vector) -> Vector:
    return hyperbolic(x, is_odd=True).intrinsic("copysign", x)


def cosh(x: Vector) -> Vector:
    return hyperbolic(x, is_odd=False)


def area(size: Vector, excess: Vector) -> Vector:
    """Returns ln(1 + excess). For a huge size that is ln(2 × size), and the excess may have overflowed."""
    is_huge = size > HUGE
    return log1p(is_huge.choose(size, excess)) + is_huge.choose(size.like(math.log(2)), 0)


def arcsinh(x: Vector) -> Vector:
    size, square = abs(x), x * x
    return area(size, size + square / ((square + 1).intrinsic("sqrt") + 1)).intrinsic("copysign", x)


def arccosh(x: Vector) -> Vector:
    return (x < 1).choose(math.nan, area(x, x - 1 + ((x - 1) * (x + 1)).intrinsic("sqrt")))


def arctanh(x: Vector) -> Vector:
    size = abs(x)
    return (log1p((size + size) / (1 - size)) * 0.5).intrinsic("copysign", x)
