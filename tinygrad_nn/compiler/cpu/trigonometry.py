"""The sine and the cosine, in the manner of `elementary`."""

import math

from .elementary import by_precision, clipped, polynomial, rounder
from .writer import DOUBLE, Variable, Vector

# These add up to π. The first two have only 32 bits, so that their multiples are exact.
PI_PIECES = 3.1415926534682512, 1.2154201012607932e-10, 4.044532497591901e-21


def sine(x: Vector, quarter_turns: int, name: str) -> Vector:
    """Returns sin(x + quarter_turns × π/2). `name` is the LLVM function that handles very large arguments.

    Half turns are subtracted in float64, and each one changes the sign.
    """
    wide = x.cast(DOUBLE)
    shifted = wide.fma(1 / math.pi, quarter_turns / 2) + rounder(wide)
    turns = shifted - rounder(wide) - quarter_turns / 2
    r = wide
    for piece in PI_PIECES:
        r = turns.fma(-piece, r)
    r = r.reinterpret("u").binary("xor", shifted.reinterpret("u") << 63).reinterpret("f")
    series = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, by_precision(x, 7, 12))]
    square = r * r
    result = Variable(clipped((r * square).fma(polynomial(square, series), r), -1, 1).cast(x.dtype))
    is_far = abs(x) > 1e5  # there the C library, lane by lane, reduces the angle exactly
    with x.writer.if_any(is_far):
        result.set(is_far.choose(x.intrinsic(name), result.get()))
    return result.get()


def sin(x: Vector) -> Vector:
    return sine(x, 0, "sin")


def cos(x: Vector) -> Vector:
    return sine(x, 1, "cos")
