"""Writes a formula as LaTeX, using only commands that MathJax, KaTeX and latex2mathml all support."""

import re
from typing import Any

from sympy.core.alphabets import greeks

from ..ir.wording import short_exponent
from .atoms import Expr, Kind, complexity, head, shape_of
from .printing import ATOM, POWER, PRODUCT, Powers, Printed
from .text import Text

CAPITALS = {"Gamma", "Delta", "Theta", "Lambda", "Sigma", "Phi", "Omega"}
GREEK = CAPITALS.union(greeks) - {"omicron"}  # LaTeX has no command for that
ABBREVIATIONS = {
    "δ": "delta",
    "lam": "lambda",
    "lambd": "lambda",
    "lmbda": "lambda",
    "lambda_": "lambda",
    "eps": "epsilon",
}
WORDS = {
    "σ": r"\sigma", "Σ": r"\sum", "Π": r"\prod", "exp": r"\exp", "log": r"\log", "tanh": r"\tanh",
    "sin": r"\sin", "cos": r"\cos", "max": r"\max", "min": r"\min", "≤": r"\le", "≥": r"\ge", "≠": r"\ne",
    "<": "<", ">": ">", "=": "=", "&": r"\land", "|": r"\lor", "⊗": r"\otimes", "I": "I", "‖": r"\Vert ",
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


class Latex(Text):
    """The notation of `Text`, typeset."""

    minus, times, elementwise, dot = "-", r"\,", r" \odot ", r"\,"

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
            stem, below = filter(None, match.groups())
            if stem in GREEK or len(stem) == 1 or below.isdigit():
                return f"{self.name(stem)}_{{{self.name(below)}}}"
        if (letter := ABBREVIATIONS.get(label, label)) in GREEK:
            return f"\\{letter} "
        return label if re.fullmatch("[A-Za-z]|[0-9]+", label) else literal(label)

    def delta(self, of: str) -> str:
        return rf"\delta_{{{self.name(of)}}}"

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
        behind = (
            [] if shape_of(*dict(below)) else [x for x in above if shape_of(x[0]) or complexity(x[0]) > 1]
        )
        front = self.factors([power for power in above if power not in behind])[0] or 1
        return (
            rf"\frac{{{front}}}{{{self.factors(below)[0]}}}\,{self.within(self.factors(behind), PRODUCT)}",
            PRODUCT,
        )

    def root(self, x: Expr) -> Printed:
        return rf"\sqrt{{{self(x)}}}", POWER

    def raised(self, base: Expr, exponent: Expr) -> str:
        return f"{{{self(base, ATOM)}}}^{{{exponent if exponent.is_Rational else self(exponent)}}}"

    def transposed(self, x: Expr) -> Printed:
        return rf"{self(x, ATOM)}^{{\top}}", POWER
