"""The sine and the cosine, in the manner of `elementary`."""

import math
from fractions import Fraction

from .elementary import by_precision, clipped, pieces, polynomial, rounder
from .writer import DOUBLE, Vector

PI = Fraction("3.141592653589793238462643383279502884197169")


def sine(x: Vector, quarter_turns: int, name: str) -> Vector:
    """Returns sin(x + quarter_turns × π/2). `name` is the LLVM function that handles very large arguments.

    Half turns are subtracted in float64, and each one changes the sign.
    """
    wide = x.cast(DOUBLE)
    shifted = wide.fma(1 / math.pi, quarter_turns / 2) + rounder(wide)
    turns = shifted - rounder(wide) - quarter_turns / 2
    r = wide
    for piece in pieces(PI, 32, 3):
        r = turns.fma(-piece, r)
    r = r.reinterpret("u").binary("xor", shifted.reinterpret("u") << 63).reinterpret("f")
    series = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, by_precision(x, 7, 12))]
    square = r * r
    result = clipped((r * square).fma(polynomial(square, series), r), -1, 1).cast(x.dtype)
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
