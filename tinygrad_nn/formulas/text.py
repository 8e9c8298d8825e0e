"""Writes a formula in mathematical notation, as plain text."""

from typing import Any

import numpy as np
import sympy

from .. import ops
from ..engine import Op, by_op
from ..ir.wording import SUPERSCRIPTS, index_text, inputs_and_settings, short_exponent
from ..ops.reductions import prod_op, sum_op
from . import known
from .atoms import FILLS, Atom, Expr, Kind, atoms_in, head, rank_of
from .printing import ATOM, COMPARISON, POWER, PRODUCT, SUM, Printed, Printer

LETTERS = by_op({ops.sigmoid: "σ", sum_op: "Σ", prod_op: "Π"})


class Text(Printer):
    """`cost` is the name of the cost's variable."""

    minus, times, elementwise = "−", " · ", " ⊙ "

    def __init__(self, cost: str) -> None:
        super().__init__()
        self.cost = cost

    def sentence(self, note: tuple[Any, ...]) -> str:
        """Writes a note, whose parts are text and formulas."""
        context = SUM if note[1:] else COMPARISON
        return "".join(self.prose(part) if isinstance(part, str) else self(part, context) for part in note)

    def atom(self, x: Atom) -> Printed:
        match x.parts:
            case Kind.INDICATOR, condition:
                return self(condition, SUM), ATOM
            case Kind.OUTER, left, right:
                return f"{self(left, POWER)} {self.word('⊗')} {self(right, POWER)}", PRODUCT
            case Kind.EYE, *_:
                return self.word("I"), ATOM
            case (Kind.ONES | Kind.ZEROS) as fill, shape:
                return self.call(fill, *shape)
            case Kind.ONEHOT, labels, _:
                return self.call("onehot", labels)
            case known.ABSOLUTE, array:
                return f"|{self(array)}|", ATOM
            case known.NORM, array, axis, _ if axis is None or np.size(axis) == rank_of(array):
                return self.word("‖") + self(array) + self.word("‖"), ATOM
            case known.POWER, base, exponent:
                return self.raised(base, exponent), POWER
            case (known.SOFTMAX | known.LOG_SOFTMAX) as op, z, axis:
                is_default = rank_of(z) == 1 or axis in (-1, rank_of(z) - 1)
                return self.call(op.name, z) if is_default else self.call(op.name, z, axis=axis)
            case known.RESHAPE, array, ():
                return self.write(array)
            case known.SCATTER, part, _, *index:
                return self.word("place") + self.brackets(f"{self(part)}, {index_text(index, self)}"), ATOM
            case known.SETITEM, array, value, *index:
                assignment = f"{self(array)}, {index_text(index, self)} = {self(value)}"
                return self.word("set") + self.brackets(assignment), ATOM
            case known.CONCATENATE, parts, axis if axis >= len(x.shape) - 2:
                return self.block_matrix(parts, axis - len(x.shape)), ATOM
        return super().atom(x)

    def block_matrix(self, parts: tuple[Expr, ...], axis: int) -> str:
        """Returns [A, B] for axis −1 and [A; B] for axis −2. A single row or column of ones is written 1."""
        fills = {a: FILLS[a.op] for a in atoms_in(parts) if a.op in FILLS and a.shape[axis:][:1] == (1,)}
        return f"[{(', ' if axis == -1 else '; ').join(self(part.xreplace(fills)) for part in parts)}]"

    def op_call(self, op: Op, args: tuple[Any, ...]) -> Printed:
        inputs, settings = inputs_and_settings(op, args)
        for key in "keepdims", "geometry":
            settings.pop(key, None)
        match inputs:
            case [sympy.Basic() as x] if rank_of(x) == 1:  # a vector has only one axis
                settings.pop("axis", None)
        return self.call(LETTERS.get(op, op.name), *inputs, **settings)

    def separator(self, left: Expr, right: Expr) -> str:
        return "" if left.is_Integer and head(right) is Kind.SIZE else super().separator(left, right)

    def root(self, x: Expr) -> Printed:
        return f"√{self(x, ATOM)}", POWER

    def raised(self, base: Expr, exponent: Expr) -> str:
        above = str(exponent).translate(SUPERSCRIPTS) if exponent.is_Integer else f"^{self(exponent, ATOM)}"
        return self(base, ATOM) + above

    def transposed(self, x: Expr) -> Printed:
        return f"{self(x, ATOM)}ᵀ", POWER

    def word(self, name: str) -> str:
        return name

    prose = word  # a sentence is also written unchanged, but LaTeX must escape it

    def delta(self, of: str) -> str:
        return f"δ{of}" if of.isdigit() or len(of) == 1 else f"δ_{of}"

    def gradient(self, of: str) -> str:
        return f"∂{self.cost}/∂{of}"

    def setting(self, x: Any) -> str:
        if isinstance(x, tuple):
            return self.sequence(x)
        if isinstance(x, float):
            x = short_exponent(f"{x:.8g}").replace("inf", "∞")
        return self.word(str(getattr(x, "__name__", x)).replace("-", self.minus))
