"""Writes a recorded value as the user would: by its name, or as a short formula."""

from __future__ import annotations

from ...engine import Op
from ...ir import Value
from ..known_ops import ABSOLUTE, NEGATIVE, OPERATORS, VIEWS


def root_of(value: Value) -> Value:
    """The array of which it is an unnamed view: W, for W[:, 1:].T."""
    while value.step and value.step.op in VIEWS and not value.name:
        value = value.step.args[0]
    return value


def spelling(op: Op) -> str:
    return "abs" if op is ABSOLUTE else op.name


def written(x: object, depth: int = 2, is_operand: bool = False) -> str:
    """A value's name, or else a formula of up to `depth` levels. As an operand, it has parentheses."""
    if not isinstance(x, Value):
        return f"{x:.4g}" if isinstance(x, float) else str(x)
    if (root := root_of(x)).name or not root.step or not depth:
        return root.name or ("(unnamed)" if depth == 2 else "…")
    op = root.step.op
    args = root.step.args
    if op in OPERATORS:
        formula = OPERATORS[op].join(written(arg, depth - 1, is_operand=True) for arg in args)
        return f"({formula})" if is_operand else formula
    if op is NEGATIVE:
        return f"-{written(args[0], depth - 1, is_operand=True)}"
    others = ", …" if len(args if op.elementwise else root.step.operands) > 1 else ""
    return f"{spelling(op)}({written(args[0], depth - 1)}{others})"
