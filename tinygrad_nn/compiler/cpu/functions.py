"""The code of each instruction of the loop language, on vectors, with NumPy's treatment of NaN."""

import functools
import operator
from collections.abc import Callable

from ..loops.instructions import COMPARISONS, INTRINSICS
from ..loops.statements import DType
from . import elementary
from .writer import Vector, Writer


def extreme(relation: str) -> Callable[[Vector, Vector], Vector]:
    """Returns the code of maximum or minimum. The result is NaN if either operand is."""

    def function(x: Vector, y: Vector) -> Vector:
        winner = y.compare(relation, x).choose(y, x)
        return y.compare("ne", y).choose(y, winner) if x.dtype.kind == "f" else winner

    return function


def sign(x: Vector) -> Vector:
    return (x > 0).choose(1, (x < 0).choose(-1, x))


def method(name: str, *settings: str) -> Callable[..., Vector]:
    """Returns a function that calls a method of Vector with these settings first."""
    return lambda x, *others: getattr(x, name)(*settings, *others)


FUNCTIONS: dict[str, Callable[..., Vector]] = {
    "copy": lambda x: x,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": abs,
    "sign": sign,
    "maximum": extreme("gt"),
    "minimum": extreme("lt"),
    "where": Vector.choose,
    "invert": lambda x: x.binary("xor", -1),
    "power": method("intrinsic", "pow"),
    **{f"bitwise_{name}": method("binary", name) for name in ("and", "or", "xor")},
    **{name: method("intrinsic", name) for name in INTRINSICS},
    **{name: method("compare", relation) for name, relation in COMPARISONS.items()},
}


def apply(name: str, *operands: Vector) -> Vector:
    """Writes one instruction, and returns its result."""
    if name in FUNCTIONS:
        return FUNCTIONS[name](*operands)
    (x,) = operands
    function, texts = definition(name, x.dtype, x.lanes)
    x.writer.dependencies |= texts
    return x.new(f"call {x.type} {function}({x})")


@functools.cache
def definition(name: str, dtype: DType, lanes: int) -> tuple[str, set[str]]:
    """Returns the name of an LLVM function for a transcendental instruction, and the texts that define it.

    On vectors it is inlined. On single numbers it stays a call, since many copies would be slow to compile.
    """
    writer = Writer()
    function = f"@{name}.{lanes}.{dtype.name}"
    x = Vector(writer, "%x", dtype, lanes)
    result = getattr(elementary, name)(x)
    head = f"internal {x.type} {function}({x}) {'alwaysinline' if lanes > 1 else 'noinline'}"
    return function, writer.texts(head, str(result))


def across_lanes(combine: str, x: Vector) -> Vector:
    """Returns the sum or the extreme of a vector's lanes, by combining its halves repeatedly."""
    while (half := x.lanes // 2) > 0:
        x = FUNCTIONS[combine](x.shuffle(range(half)), x.shuffle(range(half, 2 * half)))
    return x
