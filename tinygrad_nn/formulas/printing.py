"""Writes a formula as text. The LaTeX and NumPy printers change only the spelling."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np
import sympy

from .atoms import FILLS, ONE, Atom, Expr, content, is_size, op_of, shape_of, weight
from .ordering import factor_order, has_scalars, is_negative, term_order, ugliness
from .wording import OP_NAMES, index_text, layer_of

# How tightly each form binds.
LOGIC, COMPARISON, SUM, PRODUCT, POWER, ATOM = range(6)
Printed = tuple[str, int]
SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
COMPARISONS = {
    "less": "<",
    "less_equal": "≤",
    "greater": ">",
    "greater_equal": "≥",
    "equal": "=",
    "not_equal": "≠",
}
CONNECTIVES = {"logical_and": "and", "bitwise_and": "and", "logical_or": "or", "bitwise_or": "or"}


class Text:
    minus, times, entrywise, dot = "−", " · ", " ⊙ ", " @ "

    def __init__(self, cost: str, sizes: dict[Atom, int]) -> None:
        self.cost, self.sizes = cost, sizes
        self.used: dict[Atom, None] = {}  # the variables and sizes that have been written

    def __call__(self, x: Any, context: int = LOGIC) -> str:
        text, binding = self.write(x)
        return self.brackets(text) if binding < context else text

    def write(self, x: Any) -> Printed:
        if isinstance(x, Atom):
            if x.op in ("variable", "constant", "size", "delta", "gradient"):
                self.used[x] = None
                return self.variable(x), ATOM
            known = getattr(self, f"on_{x.op}", None)
            return (known and known(*x.operands)) or self.other(x)
        if not isinstance(x, sympy.Basic):
            return self.setting(x), SUM if isinstance(x, int | float) and x < 0 else ATOM
        if x.is_Integer and x >= 0:
            return str(x), ATOM
        if x.is_Add and (content(x)[0] == 1 or any(map(has_scalars, x.args))):
            return self.total(x)
        return self.product(x)

    def total(self, x: Expr) -> Printed:
        others = sorted(x.args, key=term_order)
        may_lead = 4 if all(term.free_symbols for term in others) else math.inf  # with a minus sign
        first = next((term for term in others if not is_negative(term) or weight(term) > may_lead), others[0])
        others.remove(first)
        text = self(first, SUM)
        for term in others:
            text += f" {self.minus} {self(-term, PRODUCT)}" if is_negative(term) else f" + {self(term, SUM)}"
        return text, SUM

    def product(self, x: Expr) -> Printed:
        coefficient, powers = ONE, []
        for factor in sympy.Mul.make_args(x):
            base, exponent = factor.as_base_exp()
            if factor.is_Rational:
                coefficient *= factor
                continue
            if base.is_Add and exponent.is_Integer:
                scale, base = content(base)
                if ugliness(-base) < ugliness(base) and not is_size(base):
                    scale, base = -scale, -base
                coefficient *= scale**exponent
            powers.append((base, exponent))
        powers.sort(key=lambda power: factor_order(power[0]))
        for power in [power for power in powers if power[0].is_Symbol and (1 - power[0], power[1]) in powers]:
            powers.remove(power)  # a ⊙ (1 − a) stay together
            powers.insert(powers.index((1 - power[0], power[1])), power)
        for i, (base, exponent) in enumerate(powers):  # −(a − b) is b − a
            if coefficient < 0 and base.is_Add and exponent == 1 and any(map(is_negative, base.args)):
                if base.as_coeff_Add()[0] > 0 and len(powers) > 1:
                    continue
                coefficient, powers[i] = -coefficient, (-base, exponent)
        above = [(base, e) for base, e in powers if not is_negative(e)]
        below = [(base, -e) for base, e in powers if is_negative(e)]
        above = [(abs(coefficient.p) * ONE, ONE)] * (abs(coefficient.p) != 1 or not above) + above
        below = [(coefficient.q * ONE, ONE)] * (coefficient.q != 1) + below
        text, binding = self.fraction(above, below) if below else self.factors(above)
        if coefficient < 0:
            return self.minus + (self.brackets(text) if binding < PRODUCT else text), SUM
        return text, binding

    def factors(self, powers: list[tuple[Expr, Expr]]) -> Printed:
        if len(powers) == 1:
            return self.power(*powers[0])
        text, arrays = "", sum(bool(shape_of(base)) for base, _ in powers)
        for i, (base, exponent) in enumerate(powers):
            part, binding = self.factor(base, exponent)
            if binding < PRODUCT or (
                binding == PRODUCT and (arrays > 1 or op_of(base) not in ("matmul", "outer"))
            ):
                part = self.brackets(part)
            text += (self.joint(powers[i - 1][0], base) if i else "") + part
        return text, PRODUCT

    def factor(self, base: Expr, exponent: Expr) -> Printed:
        return self.power(base, exponent)

    def joint(self, left: Expr, right: Expr) -> str:
        if left.is_Integer and op_of(right) == "size":
            return ""
        return self.entrywise if shape_of(left) and shape_of(right) else self.times

    def fraction(self, above: list[Any], below: list[Any]) -> Printed:
        (top, top_binding), (bottom, bottom_binding) = self.factors(above), self.factors(below)
        top = self.brackets(top) if top_binding < PRODUCT else top
        return f"{top} / {self.brackets(bottom) if bottom_binding <= PRODUCT else bottom}", PRODUCT

    def power(self, base: Expr, exponent: Expr) -> Printed:
        if exponent == 1:
            return self.write(base)
        return self.root(base) if exponent == ONE / 2 else (self.raised(base, exponent), POWER)

    def root(self, x: Expr) -> Printed:
        return f"√{self(x, ATOM)}", POWER

    def raised(self, base: Expr, exponent: Expr) -> str:
        raised = str(exponent).translate(SUPERSCRIPTS) if exponent.is_Integer else f"^{self(exponent, ATOM)}"
        return self(base, ATOM) + raised

    # The spelling

    def brackets(self, text: str) -> str:
        return f"({text})"

    def word(self, name: str) -> str:
        return {"sigmoid": "σ", "sum": "Σ", "prod": "Π"}.get(name, name)

    def prose(self, text: str) -> str:
        return text

    def name(self, label: str) -> str:
        return label

    def variable(self, x: Atom) -> str:
        if x.op == "delta":
            return self.delta(layer_of(x.of.label))
        return self.gradient(x.of.label) if x.op == "gradient" else self.name(str(x.label))

    def delta(self, of: str) -> str:
        return f"δ{of}" if of.isdigit() or len(of) == 1 else f"δ_{of}"

    def gradient(self, of: str) -> str:
        return f"∂{self.cost}/∂{of}"

    def setting(self, x: Any) -> str:
        if isinstance(x, tuple):
            return self.brackets(", ".join(map(self, x)) + "," * (len(x) == 1))
        if isinstance(x, float):
            return re.sub(r"e\+?(-?)0*", r"e\1", f"{x:.8g}").replace("inf", "∞").replace("-", self.minus)
        return self.word(str(getattr(x, "__name__", x)).replace("-", self.minus))

    def call(self, name: str, /, *args: Any, **keywords: Any) -> Printed:
        listed = [*map(self, args), *(f"{self.word(key)}={self(x)}" for key, x in keywords.items())]
        return self.word(name) + self.brackets(", ".join(listed)), ATOM

    def index(self, index: tuple[Any, ...]) -> str:
        return f"[{index_text(index, self)}]"

    def other(self, x: Atom) -> Printed:
        if x.op in COMPARISONS:
            return f" {self.word(COMPARISONS[x.op])} ".join(self(y, SUM) for y in x.operands), COMPARISON
        if x.op in CONNECTIVES:
            return f" {self.word(CONNECTIVES[x.op])} ".join(self(y, SUM) for y in x.operands), LOGIC
        if x.declared is None:
            return self.call(OP_NAMES.get(x.op, x.op), *x.operands)
        named = x.declared.bind(x.operands)
        arrays = [value for key, value in named.items() if key in x.declared.rules and value is not None]
        settings = {
            key: value
            for key, value in named.items()
            if key not in (*x.declared.rules, "keepdims", "geometry")
            and value is not None
            and value is not False
        }
        if arrays and isinstance(arrays[0], sympy.Basic) and len(shape_of(arrays[0])) == 1:
            settings.pop("axis", None)
        return self.call(OP_NAMES.get(x.op, x.declared.name), *arrays, **settings)

    # Calls that have a notation of their own

    def on_number(self, value: float) -> Printed:
        return self.setting(value), ATOM

    def on_indicator(self, condition: Expr) -> Printed:
        return self(condition, SUM), ATOM

    def on_matmul(self, left: Expr, right: Expr) -> Printed:
        return self(left, PRODUCT if op_of(left) == "matmul" else POWER) + self.dot + self(
            right, POWER
        ), PRODUCT

    def on_outer(self, left: Expr, right: Expr) -> Printed:
        return f"{self(left, POWER)} ⊗ {self(right, POWER)}", PRODUCT

    def on_transpose(self, x: Expr, axes: tuple[int, ...]) -> Printed:
        swaps_the_last_two = axes == (*range(len(axes) - 2), len(axes) - 1, len(axes) - 2)
        return self.turned(x, len(axes)) if swaps_the_last_two else self.call("transpose", x, axes)

    def turned(self, x: Expr, rank: int) -> Printed:
        return f"{self(x, ATOM)}ᵀ", POWER

    def on_sum(self, x: Expr, axes: tuple[int, ...], keepdims: bool, name: str = "sum") -> Printed:
        is_whole = len(axes) == len(shape_of(x))
        return (
            self.call(name, x) if is_whole else self.call(name, x, axis=axes[0] if len(axes) == 1 else axes)
        )

    def on_mean(self, x: Expr, axes: tuple[int, ...], keepdims: bool) -> Printed:
        return self.on_sum(x, axes, keepdims, "mean")

    def on_softmax(self, x: Expr, axis: Any, name: str = "softmax") -> Printed:
        rank = len(shape_of(x))
        return self.call(name, x) if rank == 1 or axis in (-1, rank - 1) else self.call(name, x, axis=axis)

    def on_log_softmax(self, x: Expr, axis: Any) -> Printed:
        return self.on_softmax(x, axis, "log_softmax")

    def on_absolute(self, x: Expr) -> Printed:
        return f"|{self(x)}|", ATOM

    def on_euclidean_length(self, x: Expr, axis: Any, keepdims: bool) -> Printed | None:
        is_whole = axis is None or len(shape_of(x)) == 1 or np.size(axis) == len(shape_of(x))
        return (f"{self.word('‖')}{self(x)}{self.word('‖')}", ATOM) if is_whole else None

    def on_power(self, x: Any, y: Any) -> Printed:
        return self.raised(x, y if isinstance(y, sympy.Basic) else sympy.nsimplify(y)), POWER

    def on_getitem(self, x: Expr, *index: Any) -> Printed:
        return self(x, ATOM) + self.index(index), ATOM

    def on_reshape(self, x: Expr, shape: tuple[Any, ...]) -> Printed:
        if tuple(n for n in shape if n != 1) == shape_of(x) and len(shape) <= 3:
            return self.on_getitem(x, *[None if n == 1 else slice(None) for n in shape])
        if not shape:
            return self.write(x)
        return self.call("ravel", x) if len(shape) == 1 else self.call("reshape", x, shape)

    def on_scatter(self, part: Expr, shape: tuple[Any, ...], *index: Any) -> Printed:
        return self.word("place") + self.brackets(f"{self(part)}, {self.index(index)}"), ATOM

    def on_setitem(self, x: Expr, value: Expr, *index: Any) -> Printed:
        return self.word("set") + self.brackets(f"{self(x)}, {self.index(index)} = {self(value)}"), ATOM

    def on_concatenate(self, parts: tuple[Expr, ...], axis: int) -> Printed:
        rank = len(shape_of(parts[0]))
        parts = tuple(part for part in parts if self.has_entries(part))
        if axis not in (rank - 1, rank - 2):
            return self.call("concatenate", parts, axis=axis)
        written = []
        for part in parts:  # a single column of ones is written 1
            fills = {a: FILLS[a.op] for a in part.free_symbols if a.op in FILLS and a.shape[axis - rank] == 1}
            written.append(self(part.xreplace(fills)))
        return f"[{(', ' if axis == rank - 1 else '; ').join(written)}]", ATOM

    def has_entries(self, x: Expr) -> bool:
        """x[2:] is empty where x has two entries, though the source must allow for more."""
        return all(sympy.sympify(n).xreplace(self.sizes) != 0 for n in shape_of(x))

    def on_stack(self, parts: tuple[Expr, ...], axis: int) -> Printed:
        return self.call("stack", *parts, **({"axis": axis} if axis else {}))

    def on_ones(self, shape: tuple[Any, ...]) -> Printed:
        return self.call("ones", *shape)

    def on_zeros(self, shape: tuple[Any, ...]) -> Printed:
        return self.call("zeros", *shape)

    def on_eye(self, shape: tuple[Any, ...]) -> Printed:
        return self.word("I"), ATOM

    def on_arange(self, start: Any, stop: Any) -> Printed:
        return self.call("arange", *[start] * (start != 0), stop)

    def on_onehot(self, labels: Expr, classes: Any) -> Printed:
        return self.call("onehot", labels)

    def on_broadcast_to(self, x: Expr, shape: tuple[Any, ...], kind: str) -> Printed:
        return self.call("broadcast_to", x, shape)
