"""The text and the syntax tree of the user's code, and what a function's definition says about it."""

import inspect
import linecache
from collections.abc import Callable
from typing import Any

from ..ir import Line


def text_of(line: Line) -> str:
    """The line without its indentation. It is empty if the file cannot be read."""
    return linecache.getline(line.file, line.number).strip()


def as_in_traceback(line: Line | None) -> str:
    """The line as Python's tracebacks show it, to follow a message."""
    return "" if line is None else f'\n  File "{line.file}", line {line.number}\n    {text_of(line)}'.rstrip()


def definition_of(function: Callable[..., Any]) -> Line | None:
    """The first line of a function, or of the function inside a partial or a decorator."""
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    return code and Line(code.co_filename, code.co_firstlineno)


def local_names(function: Callable[..., Any]) -> set[str]:
    """The names of a function's parameters and other variables."""
    code = getattr(function, "__code__", None)
    return {*code.co_varnames, *code.co_cellvars} if code else set()
