"""What the text, LaTeX and NumPy printers share: precedence, the layout of sums and products, and calls."""

import math
from abc import ABC, abstractmethod
from typing import Any

import sympy

from .. import ops
from ..engine import Op, by_op, squeezed
from ..ir.wording import index_text, layer_of
from ..ops.shapes import is_in_order
from . import known
from .atoms import ONE, Atom, Expr, Kind, complexity, content, head, is_negative, is_size, shape_of
from .ordering import factor_order, has_several_factors, sign_order, term_order

COMPARISON, SUM, PRODUCT, POWER, ATOM = range(5)  # precedences, from the lowest
Printed = tuple[str, int]  # text, and the precedence of its outermost operator
Powers = list[tuple[Expr, Expr]]  # the factors of a product, each as a base and an exponent
INFIX = by_op({
    ops.less: "<", ops.less_equal: "≤", ops.greater: ">", ops.greater_equal: "≥", ops.equal: "=",
    ops.not_equal: "≠", ops.bitwise_and: "&", ops.bitwise_or: "|",
})  # fmt: skip


def arranged(x: Expr) -> tuple[Expr, Powers]:
    """Returns the rational coefficient of a product, and its other factors in the order of writing."""
    coefficient, rest = x.as_coeff_Mul()
    powers = []
    if rest != 1:
        for factor in sympy.Mul.make_args(rest):
            base, exponent = factor.as_base_exp()
            if base.is_Add and exponent.is_Integer:
                scale, base = content(base)
                if sign_order(-base) < sign_order(base) and not is_size(base):
                    scale = -scale
                    base = -base
                coefficient *= scale**exponent
            powers.append((base, exponent))
    powers.sort(key=lambda power: factor_order(power[0]))
    for i, (base, exponent) in enumerate(powers):  # −(a − b) is b − a
        is_difference = base.is_Add and exponent == 1 and any(map(is_negative, base.args))
        if coefficient < 0 and is_difference and (base.as_coeff_Add()[0] <= 0 or len(powers) == 1):
            coefficient = -coefficient
            powers[i] = -base, exponent
    return coefficient, powers


class Printer(ABC):
    """Calling a printer on a formula returns its text. A subclass supplies the notation."""

    minus: str
    times: str  # between two factors, of which one is a scalar
    elementwise: str  # between two arrays
    dot = " @ "

    def __init__(self) -> None:
        self.used: set[Atom] = set()  # the variables and sizes that have been written

    def __call__(self, x: Any, context: int = COMPARISON) -> str:
        """Returns the text of x, in brackets if its precedence is lower than that of the context."""
        return self.within(self.write(x), context)

    def equation(self, atom: Atom) -> str:
        return f"{self(atom)} = {self(atom.definition)}"

    def within(self, printed: Printed, context: int) -> str:
        text, precedence = printed
        return self.brackets(text) if precedence < context else text

    def write(self, x: Any) -> Printed:
        """Writes a formula, or an argument of an op that is not an array."""
        if isinstance(x, Atom):
            return self.atom(x)
        if not isinstance(x, sympy.Basic):
            return self.setting(x), SUM if isinstance(x, int | float) and x < 0 else ATOM
        if x.is_Integer and x >= 0:
            return str(x), ATOM
        if x.is_Add and (content(x)[0] == 1 or any(map(has_several_factors, x.args))):
            return self.total(x)
        return self.product(x)

    # Arithmetic

    def total(self, x: Expr) -> Printed:
        """Writes a sum. It starts with a minus sign only if that term is long, or if all are negative."""
        others = sorted(x.args, key=term_order)
        long = 4 if all(term.free_symbols for term in others) else math.inf
        first = next((term for term in others if not is_negative(term) or complexity(term) > long), others[0])
        others.remove(first)
        text = self(first, SUM)
        for term in others:
            text += f" {self.minus} {self(-term, PRODUCT)}" if is_negative(term) else f" + {self(term, SUM)}"
        return text, SUM

    def product(self, x: Expr) -> Printed:
        coefficient, powers = arranged(x)
        numerator, denominator = abs(coefficient).as_numer_denom()
        above = [(base, e) for base, e in powers if not is_negative(e)]
        below = [(base, -e) for base, e in powers if is_negative(e)]
        if numerator != 1 or not above:
            above.insert(0, (numerator, ONE))
        if denominator != 1:
            below.insert(0, (denominator, ONE))
        printed = self.fraction(above, below) if below else self.factors(above)
        return (self.minus + self.within(printed, PRODUCT), SUM) if coefficient < 0 else printed

    def factors(self, powers: Powers) -> Printed:
        if len(powers) == 1:
            return self.power(*powers[0])
        text = ""
        arrays = sum(bool(shape_of(base)) for base, _ in powers)
        for i, (base, exponent) in enumerate(powers):
            is_unambiguous = arrays <= 1 and head(base) in (known.MATMUL, Kind.OUTER)  # as in 2 · A @ B
            part = self.within(self.power(base, exponent), PRODUCT if is_unambiguous else POWER)
            text += (self.separator(powers[i - 1][0], base) if i else "") + part
        return text, PRODUCT

    def separator(self, left: Expr, right: Expr) -> str:
        """Returns the multiplication sign between two factors."""
        return self.elementwise if shape_of(left) and shape_of(right) else self.times

    def fraction(self, above: Powers, below: Powers) -> Printed:
        return (
            f"{self.within(self.factors(above), PRODUCT)} / {self.within(self.factors(below), POWER)}",
            PRODUCT,
        )

    def power(self, base: Expr, exponent: Expr) -> Printed:
        if exponent == 1:
            return self.write(base)
        return self.root(base) if exponent == ONE / 2 else (self.raised(base, exponent), POWER)

    # Atoms

    def atom(self, x: Atom) -> Printed:
        """Writes an atom. A subclass first matches those that it writes differently."""
        match x.parts:
            case Kind.VARIABLE | Kind.LITERAL | Kind.SIZE | Kind.DELTA | Kind.GRADIENT, *_:
                self.used.add(x)
                return self.variable(x), ATOM
            case Kind.NUMBER, value:
                return self.write(value)
            case Kind.ARANGE, 0, stop:
                return self.call("arange", stop)
            case op, left, right if op in INFIX:
                return f"{self(left, SUM)} {self.word(INFIX[op])} {self(right, SUM)}", COMPARISON
            case known.MATMUL, left, right:
                context = PRODUCT if head(left) is known.MATMUL else POWER
                return self(left, context) + self.dot + self(right, POWER), PRODUCT
            case known.TRANSPOSE, array, (*batch, i, j) if is_in_order((*batch, j, i)):
                return self.transposed(array)
            case known.GETITEM, array, *index:
                return self(array, ATOM) + index_text(index, self), ATOM
            case known.RESHAPE, array, shape if len(shape) <= 3 and squeezed(shape) == shape_of(array):
                index = [None if n == 1 else slice(None) for n in shape]
                return self(array, ATOM) + index_text(index, self), ATOM
            case known.RESHAPE, array, (_,):
                return self.call("ravel", array)
            case (known.RESHAPE | known.TRANSPOSE | known.BROADCAST_TO | known.CAST) as op, *operands:
                return self.call(op.name, *operands)
            case Op() as op, *_:
                return self.op_call(op, x.operands)
        return self.call(str(x.op), *x.operands)

    def variable(self, x: Atom) -> str:
        """Writes an atom that has a name."""
        if x.op is Kind.DELTA:
            return self.delta(layer_of(x.of.label))
        return self.gradient(x.of.label) if x.op is Kind.GRADIENT else self.name(x.label)

    def name(self, label: str) -> str:
        return label

    def call(self, name: str, /, *args: Any, **keywords: Any) -> Printed:
        listed = [*map(self, args), *(f"{self.word(key)}={self(x)}" for key, x in keywords.items())]
        return self.word(name) + self.brackets(", ".join(listed)), ATOM

    def brackets(self, text: str) -> str:
        return f"({text})"

    def sequence(self, items: tuple[Any, ...]) -> str:
        """Writes a tuple, such as a shape."""
        return self.brackets(", ".join(map(self, items)) + ("," if len(items) == 1 else ""))

    # The notation that each subclass chooses

    @abstractmethod
    def word(self, name: str) -> str:
        """Writes the name of a function or a keyword, or the symbol of an operator."""

    @abstractmethod
    def delta(self, of: str) -> str: ...

    @abstractmethod
    def gradient(self, of: str) -> str: ...

    @abstractmethod
    def setting(self, x: Any) -> str:
        """Writes a Python value, such as an axis."""

    @abstractmethod
    def op_call(self, op: Op, args: tuple[Any, ...]) -> Printed:
        """Writes a call of an op that has no notation of its own."""

    @abstractmethod
    def root(self, x: Expr) -> Printed: ...

    @abstractmethod
    def raised(self, base: Expr, exponent: Expr) -> str: ...

    @abstractmethod
    def transposed(self, x: Expr) -> Printed:
        """Writes x with its last two axes exchanged."""
