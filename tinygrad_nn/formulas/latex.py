"""Writes a formula as LaTeX, using only commands that MathJax, KaTeX and latex2mathml all support."""

import re
from typing import Any

import numpy as np
from sympy.core.alphabets import greeks

from . import known
from .atoms import Atom, Expr, Kind, head, shape_of
from .printing import ATOM, POWER, PRODUCT, Powers, Printed
from .text import Text
from .wording import short_exponent

CAPITALS = {"Gamma", "Delta", "Theta", "Lambda", "Sigma", "Phi", "Omega"}
GREEK = CAPITALS.union(greeks) - {"omicron"}  # LaTeX has no command for that
ABBREVIATIONS = {"lam": "lambda", "lambd": "lambda", "lmbda": "lambda", "lambda_": "lambda", "eps": "epsilon"}
WORDS = {
    "σ": r"\sigma", "Π": r"\prod", "exp": r"\exp", "log": r"\log", "tanh": r"\tanh", "sin": r"\sin",
    "cos": r"\cos", "max": r"\max", "min": r"\min", "≤": r"\le", "≥": r"\ge", "≠": r"\ne", "<": "<", ">": ">",
    "=": "=", "and": r"\land", "or": r"\lor", "I": "I", "δ": r"\delta", "‖": r"\Vert ",
}  # fmt: skip
ESCAPES = {
    "\\": r"\backslash ", "^": r"\wedge ", "~": r"\sim ", "\n": r"\hookleftarrow ", "|": r"\vert ",
    **{sign: "\\" + sign for sign in "{}_%#&$"},
    **{sign: f"{{{sign}}}" for sign in "<>[]"},
}  # fmt: skip


def literal(text: str) -> str:
    """Returns LaTeX that shows any text as typed. Signs are in math mode, as renderers differ in \\text."""
    pieces = re.split(r"([\\^~\n|{}_%#&$<>\[\]])", text)
    return "".join(ESCAPES.get(piece, rf"\text{{{piece}}}") for piece in pieces if piece)


def is_coefficient(x: Expr) -> bool:
    """Whether x is a scalar that is short enough for the numerator of a fraction in front of an array."""
    is_long = head(x) in (known.SUM, known.MEAN) or (x.is_Add and len(x.free_symbols) > 1)
    return not shape_of(x) and not is_long


class Latex(Text):
    """The notation of `Text`, typeset."""

    minus, times, elementwise, dot = "-", r"\,", r" \odot ", r"\,"

    def atom(self, x: Atom) -> Printed:
        match x.parts:
            case Kind.OUTER, left, right:
                return self(left, POWER) + self.dot + self.transposed(right)[0], PRODUCT
            case known.SUM, array, axis, _:
                over = "" if axis is None else rf"_{{\mathrm{{axis}}\,{','.join(map(str, np.ravel(axis)))}}}"
                return rf"\sum{over} {self(array, POWER)}", PRODUCT
        return super().atom(x)

    def brackets(self, text: str) -> str:
        return rf"\left({text}\right)" if re.search(r"\\frac|\\sum|\\left", text) else f"({text})"

    def word(self, name: str) -> str:
        return WORDS.get(name) or (
            rf"\mathrm{{{name}}}" if re.fullmatch("[A-Za-z0-9]+", name) else literal(name)
        )

    def prose(self, text: str) -> str:
        return literal(text)

    def name(self, label: str) -> str:
        """Writes Theta1 as Θ₁, rho_hat as ρ̂, W[0] as W₀."""
        if match := re.fullmatch(r"([A-Za-z]+?)_?(hat|bar)", label):
            return rf"\{match[2]}{{{self.name(match[1])}}}"
        if match := re.fullmatch(r"([A-Za-z]+)(?:_?([0-9]+)|\[([0-9]+)\]|_([A-Za-z0-9]+))", label):
            below = match[2] or match[3] or match[4]
            if match[1] in GREEK or len(match[1]) == 1 or below.isdigit():
                return f"{self.name(match[1])}_{{{below if below.isdigit() else self.name(below)}}}"
        if (letter := ABBREVIATIONS.get(label, label)) in GREEK:
            return f"\\{letter} "
        return label if re.fullmatch("[A-Za-z]", label) else literal(label)

    def delta(self, of: str) -> str:
        return rf"\delta_{{{of if of.isdigit() else self.name(of)}}}"

    def gradient(self, of: str) -> str:
        return rf"\frac{{\partial {self.name(self.cost)}}}{{\partial {self.name(of)}}}"

    def setting(self, x: Any) -> str:
        if isinstance(x, float):
            text = re.sub(r"e(.+)", r"\\cdot 10^{\1}", short_exponent(f"{x:.8g}"))
            return "{" + text.replace("inf", r"\infty").removeprefix(r"1\cdot ") + "}"
        return str(x) if type(x) is int else super().setting(x)

    def separator(self, left: Expr, right: Expr) -> str:
        return r" \cdot " if head(right) is Kind.NUMBER or right.is_number else super().separator(left, right)

    def fraction(self, above: Powers, below: Powers) -> Printed:
        """Writes a quotient. If the denominator is a scalar, arrays follow the fraction, as in (λ/m) W."""
        behind = [] if shape_of(*dict(below)) else [power for power in above if not is_coefficient(power[0])]
        front = [power for power in above if power not in behind]
        text = rf"\frac{{{self.factors(front)[0] if front else 1}}}{{{self.factors(below)[0]}}}"
        return text + (rf"\,{self.within(self.factors(behind), PRODUCT)}" if behind else ""), PRODUCT

    def root(self, x: Expr) -> Printed:
        return rf"\sqrt{{{self(x)}}}", POWER

    def raised(self, base: Expr, exponent: Expr) -> str:
        return f"{{{self(base, ATOM)}}}^{{{exponent if exponent.is_Rational else self(exponent)}}}"

    def transposed(self, x: Expr) -> Printed:
        return rf"{self(x, ATOM)}^{{\top}}", POWER
