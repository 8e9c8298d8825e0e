"""The notation that formulas, drawings, diagnoses and listings share. It does not need SymPy."""

import itertools
import re
from collections.abc import Callable, Iterable
from typing import Any

from ..engine import Op

SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
OPERATORS = {"≤": "<=", "≥": ">=", "=": "==", "≠": "!="}  # the symbols that Python writes differently


def inputs_and_settings(op: Op, args: tuple[Any, ...]) -> tuple[list[Any], dict[str, Any]]:
    """Returns the array arguments of a call, and its other arguments by name, without any None or False."""
    inputs: list[Any] = []
    settings = {}
    for name, value in op.bind(args).items():
        if name in op.rules:
            inputs += value if name == op.variadic else [value]
        elif value is not None and value is not False:
            settings[name] = value
    return [x for x in inputs if x is not None], settings


def index_text(index: Iterable[Any], write: Callable[[Any], str]) -> str:
    """Returns an index with its brackets, such as [:, 1:]. `write` gives the text of a number or an array."""

    def part(item: Any) -> str:
        if not isinstance(item, slice):
            return "..." if item is ... else write(item)
        bounds = (item.start, item.stop) if item.step is None else (item.start, item.stop, item.step)
        return ":".join("" if bound is None else write(bound) for bound in bounds)

    return f"[{', '.join(map(part, index)) or '()'}]"


def length_text(array: str, axis: int | None) -> str:
    """Returns the code for the length of an axis. With no axis, the input is itself an integer."""
    return array if axis is None else f"{array}.shape[{axis}]" if axis else f"len({array})"


def short_exponent(number: str) -> str:
    """Returns 1e-8 for 1e-08, and 1e20 for 1e+20."""
    return re.sub(r"e\+?(-?)0*", r"e\1", number)


def claim_name(preferred: Iterable[str], stem: str, taken: set[Any]) -> str:
    """Returns the first preferred name that is free, or else the stem with a number. It is then taken."""
    numbered = (f"{stem}{i}" for i in itertools.count(1))
    name = next(name for name in itertools.chain(preferred, numbered) if name not in taken)
    taken.add(name)
    return name


def layer_of(label: str) -> str:
    """Returns the subscript of a variable's δ: 2 for z2, and the whole label for other names."""
    return label[1:] if re.fullmatch(r"[zZ][0-9]+", label) else label


def number(value: float, digits: int = 3) -> str:
    """Returns a number in a short form: 0.25, −1250, 3.1e−7."""
    text = f"{value:.0f}" if 10**digits - 0.5 <= abs(value) < 1e6 else f"{value + 0.0:.{digits}g}"
    if 0 < abs(value) < 1e-3:
        text = f"{value:.1e}"
    return short_exponent(text).replace("-", "−").replace("nan", "NaN")
