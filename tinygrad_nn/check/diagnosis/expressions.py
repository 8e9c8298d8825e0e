"""Writes a recorded value as the user would: by its name, or as a short formula."""

from ...ir import Value
from ...ir.expressions import operand
from ..known_ops import VIEWS


def root_of(value: Value) -> Value:
    """The array of which it is an unnamed view: W, for W[:, 1:].T."""
    while value.step and value.step.op in VIEWS and not value.name:
        value = value.step.args[0]
    return value


def written(x: Value, least: int = 0) -> str:
    """A value's name, or else a formula of two levels. `least` is as for `operand`."""
    return operand(root_of(x), {}, 2, least)
