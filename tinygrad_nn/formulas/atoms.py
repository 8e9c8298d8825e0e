"""A formula is SymPy arithmetic, entry by entry, on atoms: variables, and calls such as X @ W."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, TypeAlias

import sympy

Expr: TypeAlias = Any
Shape: TypeAlias = tuple[Any, ...]  # whole numbers, or formulas in the sizes
ONE, ZERO = sympy.S.One, sympy.S.Zero
FILLS = {"ones": ONE, "zeros": ZERO}
FREE = {"transpose", "indicator"}  # they add next to nothing to a formula's length
_serials = itertools.count()


class Atom(sympy.Dummy):
    """`op(*operands)`. With a `label` it is a variable, which a line may give a `definition`."""

    op: str
    operands: tuple[Any, ...]
    shape: Shape
    dtype_kind: str
    label: str | None
    definition: Expr
    serial: int  # later atoms have greater ones
    weight: float  # about how many words it takes to write
    declared: Any = None  # the engine's Op, for a call that the algebra does not know
    of: Any = None  # for a δ or a gradient, the variable whose it is

    def __new__(
        cls, op: str, operands: tuple[Any, ...] = (), shape: Shape = (), kind: str = "f", label: Any = None
    ) -> Atom:
        serial = next(_serials)
        self = super().__new__(cls, f"t{serial:09}", positive=True if op == "size" else None)
        self.op, self.operands, self.shape, self.dtype_kind = op, operands, shape, kind
        self.label, self.definition, self.serial = label, None, serial
        flat = [part for x in operands for part in (x if isinstance(x, tuple) else [x])]
        arrays = [x for x in flat if isinstance(x, sympy.Basic) and not is_size(x)]
        self.weight = (op not in FREE) + sum(map(weight, arrays))
        return self


def op_of(x: Any) -> str | None:
    return x.op if isinstance(x, Atom) else None


def resolved(x: Expr) -> Expr:
    """What a variable stands for."""
    return x.definition if isinstance(x, Atom) and x.definition is not None else x


def is_size(x: Expr) -> bool:
    return all(atom.op == "size" for atom in x.free_symbols)


@functools.lru_cache(maxsize=1024)
def decimal(value: float) -> Atom:
    return Atom("number", (value,))


def number(value: Any) -> Expr:
    """Whole numbers and simple fractions take part in the algebra. 1e-8 stays as it was written."""
    if isinstance(value, sympy.Basic):
        return value
    value = float(value)
    if value < 0:
        return -number(-value)
    if value < 1e9:
        fraction = Fraction(value).limit_denominator(4)
        if float(fraction) == value:
            return sympy.Rational(fraction.numerator, fraction.denominator)
    return decimal(value)


@functools.lru_cache(maxsize=1 << 14)
def shape_of(x: Expr) -> Shape:
    """The shape that NumPy would give it. That may be less than the shape that it stands for."""
    backwards = itertools.zip_longest(*[atom.shape[::-1] for atom in x.free_symbols], fillvalue=1)
    return tuple(next((n for n in lengths if n != 1), 1) for lengths in backwards)[::-1]


def content(x: Expr) -> tuple[Expr, Expr]:
    """2a − 2b as 2 and a − b, which SymPy would multiply out again."""
    factors = {abs(term.as_coeff_Mul()[0]) for term in x.args}
    return (factor := factors.pop(), x / factor) if len(factors) == 1 else (ONE, x)


@functools.lru_cache(maxsize=1 << 14)
def weight(x: Expr) -> float:
    if isinstance(x, Atom):
        return x.weight
    if x.is_Add:
        factor, rest = content(x)
        return (factor != 1) + sum(map(weight, rest.args)) + 0.5 * len(rest.args)
    if x.is_Pow:
        return weight(x.base) + (0.1 if x.exp == -1 else 0.5 * weight(x.exp))
    return sum(weight(part) for part in x.args if part != -1) if x.is_Mul else 1


def atoms_in(x: Any) -> Iterator[Atom]:
    """Each mention of an atom in a formula or among some operands, inside calls too."""
    if isinstance(x, slice):
        x = (x.start, x.stop, x.step)
    if isinstance(x, Atom):
        yield x
        yield from atoms_in(x.operands)
    elif isinstance(x, tuple | sympy.Basic):
        for part in x if isinstance(x, tuple) else x.args:
            yield from atoms_in(part)
