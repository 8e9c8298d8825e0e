"""The expression tree. A formula is elementwise SymPy arithmetic on atoms, such as W or X @ W."""

import functools
import itertools
from collections.abc import Iterator
from enum import StrEnum
from fractions import Fraction
from typing import Any, Self, TypeAlias

import sympy

from ..engine import Op
from ..trees import leaves
from . import known

Expr: TypeAlias = Any  # a SymPy expression; SymPy has no type annotations to check it against
Shape: TypeAlias = tuple[Any, ...]  # integers, or formulas in the sizes
ONE = sympy.S.One
ZERO = sympy.S.Zero
_serials = itertools.count()


class Kind(StrEnum):
    """The nodes that are not calls of an op. The value is the name under which a function is printed."""

    # These are written as a name.
    VARIABLE = "variable"
    LITERAL = "literal"  # a constant array with no pattern
    SIZE = "size"
    DELTA = "delta"
    GRADIENT = "gradient"
    # These have operands.
    NUMBER = "number"  # a decimal that SymPy must not combine with others
    INDICATOR = "indicator"  # 1 where a condition holds, and 0 elsewhere
    OUTER = "outer"
    ONEHOT = "onehot"
    ONES = "ones"
    ZEROS = "zeros"
    FULL = "full"
    ARANGE = "arange"
    EYE = "eye"
    TRI = "tri"


Head: TypeAlias = Op | Kind | str  # a condition on the sizes gives the name of a NumPy ufunc
FILLS: dict[Head, Expr] = {Kind.ONES: ONE, Kind.ZEROS: ZERO}


class Atom(sympy.Dummy):
    """The call `op(*operands)`, or a variable with a `label`. SymPy treats it as a single symbol."""

    __match_args__ = ("op", "operands")

    op: Head
    operands: tuple[Any, ...]
    shape: Shape
    dtype_kind: str
    label: Any = None  # its name, once it has one
    example: Any = None  # its value for the example inputs, if that is known
    complexity: float
    definition: Expr = None  # the right side of its equation, if it has a line of its own
    of: Any = None  # for a δ or a gradient, the variable that it belongs to

    def __new__(
        cls, op: Head, operands: tuple[Any, ...] = (), shape: Shape = (), kind: str = "f", **fields: object
    ) -> Self:
        """`fields` sets any of the other attributes, such as `label`."""
        is_count = True if op is Kind.SIZE else None  # SymPy takes None for "not known"
        name = f"t{next(_serials):09}"  # later atoms have later names
        self = super().__new__(cls, name, positive=is_count, integer=is_count)
        vars(self).update(op=op, operands=operands, shape=shape, dtype_kind=kind, **fields)
        arrays = [x for x in leaves(operands) if isinstance(x, sympy.Basic) and not is_size(x)]
        self.complexity = (op not in (known.TRANSPOSE, Kind.INDICATOR)) + sum(map(complexity, arrays))
        return self

    @property
    def parts(self) -> tuple[Any, ...]:
        """The op and then the operands, for a `match` statement."""
        return self.op, *self.operands


def head(x: object) -> Head | None:
    """Returns the op or the kind of an atom, and None for anything else."""
    return x.op if isinstance(x, Atom) else None


def resolved(x: Expr) -> Expr:
    """Returns the definition of a variable or a δ that has one, and otherwise x."""
    return getattr(x, "definition", None) or x


def is_size(x: Expr) -> bool:
    """Whether x is made of sizes and rational numbers alone."""
    return all(atom.op is Kind.SIZE for atom in x.free_symbols)


def is_negative(term: Expr) -> bool:
    """Whether a term is written with a minus sign."""
    return bool(term.as_coeff_Mul()[0] < 0)


@functools.lru_cache(maxsize=1024)
def decimal(value: float) -> Atom:
    return Atom(Kind.NUMBER, (value,), example=value)


def number(value: Any) -> Expr:
    """Returns a number as a formula. Integers and simple fractions are exact, and 1e-8 stays as written."""
    if isinstance(value, sympy.Basic):
        return value
    value = float(value)
    if value < 0:
        return -number(-value)
    largest = 4 if len(str(value)) < 16 else 10_000  # 1/6 has no short decimal
    if value < 1e9 and float(fraction := Fraction(value).limit_denominator(largest)) == value:
        return sympy.Rational(fraction)
    return decimal(value)


def evaluate(x: Expr, sizes: dict[Any, int] | None = None) -> float:
    """Returns the value of a number or of a formula in the sizes. They default to those of the example."""
    if isinstance(x, sympy.Basic):
        x = x.xreplace({atom: atom.example for atom in x.free_symbols} | (sizes or {}))
    return float(x)


@functools.lru_cache(16_384)
def shape_of(*formulas: Expr) -> Shape:
    """Returns the shape to which NumPy would broadcast the atoms in these formulas."""
    shapes = [atom.shape[::-1] for x in formulas for atom in x.free_symbols]
    backwards = itertools.zip_longest(*shapes, fillvalue=1)
    return tuple(next((n for n in lengths if n != 1), 1) for lengths in backwards)[::-1]


def rank_of(x: Expr) -> int:
    return len(shape_of(x))


def content(x: Expr) -> tuple[Expr, Expr]:
    """Returns 2 and a − b for 2a − 2b. They are a pair because SymPy would multiply them out again."""
    factors = {abs(term.as_coeff_Mul()[0]) for term in x.args}
    if len(factors) != 1:
        return ONE, x
    (factor,) = factors
    return factor, x / factor


@functools.lru_cache(16_384)
def complexity(x: Expr) -> float:
    """Returns roughly how many words it takes to write x."""
    if isinstance(x, Atom):
        return x.complexity
    if x.is_Add:
        factor, rest = content(x)
        return (factor != 1) + sum(map(complexity, rest.args)) + 0.5 * len(rest.args)
    if x.is_Pow:
        return complexity(x.base) + (0.1 if x.exp == -1 else 0.5 * complexity(x.exp))
    return sum(complexity(part) for part in x.args if part != -1) if x.is_Mul else 1


def atoms_in(*parts: Any) -> Iterator[Atom]:
    """Yields each mention of an atom in these formulas or operands, including those inside calls."""
    for x in leaves(parts):
        match x:
            case Atom():
                yield x
                yield from atoms_in(x.operands)
            case sympy.Basic():
                yield from atoms_in(x.args)
            case slice():
                yield from atoms_in(x.start, x.stop, x.step)
