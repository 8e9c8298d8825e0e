"""Writes a formula as LaTeX, in the part of it that MathJax, KaTeX and latex2mathml all know."""

from __future__ import annotations

import re
from typing import Any

from .atoms import Expr, op_of, shape_of
from .printing import ATOM, POWER, PRODUCT, Printed, Text

GREEK = {
    "alpha", "beta", "gamma", "delta", "epsilon", "eta", "theta", "kappa", "lambda", "mu", "nu", "xi", "pi",
    "rho", "sigma", "tau", "phi", "psi", "omega", "Gamma", "Delta", "Theta", "Lambda", "Sigma",
    "Phi", "Omega",
}  # fmt: skip
SHORT = {"lam": "lambda", "lambd": "lambda", "lmbda": "lambda", "lambda_": "lambda", "eps": "epsilon"}
WORDS = {
    "sigmoid": r"\sigma", "prod": r"\prod", "exp": r"\exp", "log": r"\log", "tanh": r"\tanh", "sin": r"\sin",
    "cos": r"\cos", "max": r"\max", "min": r"\min", "≤": r"\le", "≥": r"\ge", "≠": r"\ne", "<": "<", ">": ">",
    "=": "=", "and": r"\land", "or": r"\lor", "I": "I", "δ": r"\delta", "‖": r"\Vert ",
}  # fmt: skip
SPECIAL = {
    "\\": r"\backslash ",
    "^": r"\wedge ",
    "~": r"\sim ",
    "\n": r"\hookleftarrow ",
    " ": r"\;",
    "|": r"\vert ",
}


def literal(text: str) -> str:
    """Any text, as typed. Signs are set in math mode, since renderers differ on escapes in \\text."""

    def piece(match: re.Match[str]) -> str:
        found = match.group()
        if found in SPECIAL or found in set("{}_%#&$"):
            return SPECIAL.get(found, "\\" + found)
        return f"{{{found}}}" if found in set("<>[]") else rf"\text{{{found}}}"

    return re.sub(r"[^\\^~\n|{}_%#&$<>\[\]]+|.", piece, text, flags=re.DOTALL)


def is_coefficient(x: Expr) -> bool:
    is_long = op_of(x) in ("sum", "mean") or (x.is_Add and len(x.free_symbols) > 1)
    return not shape_of(x) and not is_long


class Latex(Text):
    minus, times, entrywise, dot = "-", r"\,", r" \odot ", r"\,"

    def brackets(self, text: str) -> str:
        return rf"\left({text}\right)" if re.search(r"\\frac|\\sum|\\left", text) else f"({text})"

    def word(self, name: str) -> str:
        return WORDS.get(name) or (
            rf"\mathrm{{{name}}}" if re.fullmatch("[A-Za-z0-9]+", name) else literal(name)
        )

    def prose(self, text: str) -> str:
        return literal(text)

    def name(self, label: str) -> str:
        """Theta1 as Θ₁, rho_hat as ρ̂, W[0] as W₀."""
        if match := re.fullmatch(r"([A-Za-z]+?)_?(hat|bar)", label):
            return rf"\{match[2]}{{{self.name(match[1])}}}"
        if match := re.fullmatch(r"([A-Za-z]+)(?:_?([0-9]+)|\[([0-9]+)\]|_([A-Za-z0-9]+))", label):
            below = match[2] or match[3] or match[4]
            if match[1] in GREEK or len(match[1]) == 1 or below.isdigit():
                return f"{self.name(match[1])}_{{{below if below.isdigit() else self.name(below)}}}"
        if SHORT.get(label, label) in GREEK:
            return f"\\{SHORT.get(label, label)} "
        return label if re.fullmatch("[A-Za-z]", label) else literal(label)

    def delta(self, of: str) -> str:
        return rf"\delta_{{{of if of.isdigit() else self.name(of)}}}"

    def gradient(self, of: str) -> str:
        return rf"\frac{{\partial {self.name(self.cost)}}}{{\partial {self.name(of)}}}"

    def setting(self, x: Any) -> str:
        if isinstance(x, float):
            text = re.sub(r"e\+?(-?)0*(\d+)", r"\\cdot 10^{\1\2}", f"{x:.8g}").replace("inf", r"\infty")
            return f"{{{text.removeprefix('1' + chr(92) + 'cdot ')}}}"
        return str(x) if isinstance(x, int) and not isinstance(x, bool) else super().setting(x)

    def joint(self, left: Expr, right: Expr) -> str:
        return r" \cdot " if op_of(right) == "number" or right.is_number else super().joint(left, right)

    def fraction(self, above: list[Any], below: list[Any]) -> Printed:
        """Scalars stand in front, as in (λ/m) W."""
        behind = [(base, exponent) for base, exponent in above if not is_coefficient(base)]
        if not behind or any(shape_of(base) for base, _ in below):
            return rf"\frac{{{self.factors(above)[0]}}}{{{self.factors(below)[0]}}}", PRODUCT
        front = [power for power in above if power not in behind]
        text, binding = self.factors(behind)
        text = self.brackets(text) if binding < PRODUCT else text
        return (
            rf"\frac{{{self.factors(front)[0] if front else 1}}}{{{self.factors(below)[0]}}}\,{text}",
            PRODUCT,
        )

    def root(self, x: Expr) -> Printed:
        return rf"\sqrt{{{self(x)}}}", POWER

    def raised(self, base: Expr, exponent: Expr) -> str:
        return f"{{{self(base, ATOM)}}}^{{{exponent if exponent.is_Rational else self(exponent)}}}"

    def turned(self, x: Expr, rank: int) -> Printed:
        return rf"{self(x, ATOM)}^{{\top}}", POWER

    def on_outer(self, left: Expr, right: Expr) -> Printed:
        return self(left, POWER) + self.dot + self.turned(right, 1)[0], PRODUCT

    def on_sum(self, x: Expr, axes: tuple[int, ...], keepdims: bool, name: str = "sum") -> Printed:
        if name != "sum":
            return super().on_sum(x, axes, keepdims, name)
        over = "" if len(axes) == len(shape_of(x)) else rf"_{{\mathrm{{axis}}\,{','.join(map(str, axes))}}}"
        return rf"\sum{over} {self(x, POWER)}", PRODUCT
