"""Writes a value as an expression, such as `σ(X @ Wᵀ + b)`."""

from collections.abc import Mapping

import numpy as np

from ..engine import Array
from ..ops.elementwise import cast, negative, power, sigmoid
from ..ops.indexing import getitem
from ..ops.shapes import broadcast_to_op, reshape_op, transpose_op
from .program import Value
from .wording import index_text, inputs_and_settings, number

PRECEDENCE = {"+": 1, "−": 1, "×": 2, "÷": 2, "@": 2, "//": 2, "%": 2, "^": 3}
ATOM = 4
RESHAPES = (reshape_op, broadcast_to_op)  # of a number or a constant, they say nothing
DEEPEST = 10  # levels of an expression, which could otherwise double in length with each level
Names = Mapping[Value, str]


def formula(value: Value, names: Names) -> str:
    """Returns the call that made the value. An operand that has no name is written out too."""
    return written(value, names, DEEPEST)[0]


def operand(arg: object, names: Names, depth: int = DEEPEST, least: int = 0) -> str:
    """Returns an argument's text, in parentheses if its precedence is below `least`."""
    if not isinstance(arg, Value):
        text = number(float(arg)) if isinstance(arg, float | int | np.number) else str(arg)
        return f"({text})" if text[:1] == "−" and least == ATOM else text
    if name := names.get(arg, arg.name):
        return name
    function = arg.step and arg.step.op.function
    if arg.step and (function is cast or (function in RESHAPES and is_plain(arg.step.args[0], names))):
        return operand(arg.step.args[0], names, depth, least)
    if arg.step and depth:
        text, precedence = written(arg, names, depth - 1)
        return f"({text})" if precedence < least else text
    entries: Array = np.unique(arg.example) if isinstance(arg.example, np.ndarray) and not arg.step else []
    return number(float(entries[0])) if len(entries) == 1 else "…"


def is_plain(value: Value, names: Names) -> bool:
    """Whether it is one number, or a constant with no name."""
    return value.size == 1 or not (value.step or value in names)


def written(value: Value, names: Names, depth: int) -> tuple[str, int]:
    """Returns the text of the value's call, and the precedence of its outermost operator."""
    assert value.step
    op = value.step.op
    args = value.step.args

    def text(arg: object, least: int = 0) -> str:
        return operand(arg, names, depth, least)

    if not args:
        return f"{op.name}(…), freed", ATOM
    if op.function is getitem:
        return text(args[0], ATOM) + index_text(args[1:], text), ATOM
    if op.function is transpose_op and args[1:] == ((1, 0),):
        return f"{text(args[0], ATOM)}ᵀ".removesuffix("ᵀᵀ"), ATOM
    inputs, settings = inputs_and_settings(op, args)
    if op.symbol and len(inputs) == 2:
        level = PRECEDENCE.get(op.symbol, 0)
        left = text(inputs[0], ATOM if op.function is power else level)  # (a ^ b) ^ c needs its parentheses
        return f"{left} {op.symbol} {text(inputs[1], level + 1)}", level
    if op.function is negative:
        return f"−{text(inputs[0], 3)}", 2
    operands = list(map(text, inputs)) if len(inputs) <= 3 else [text(inputs[0]), "…", text(inputs[-1])]
    if "axis" in settings:
        operands.append(f"axis={settings['axis']}")
    return f"{op.symbol if op.function is sigmoid else op.name}({', '.join(operands)})", ATOM
