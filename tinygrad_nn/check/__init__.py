"""Checks a hand-derived gradient three ways, and names the mistake if there is one.

The three ways are the user's derivation, the engine's backward pass, and finite differences.

| where | job |
| --- | --- |
| comparison, verification, engine_check | `compare`, `verify` and `gradcheck` |
| problem, case, claims | call the user's functions, and match each gradient to an input or a variable |
| replay, gradients, known_ops | run the recorded cost again, for the engine's gradients |
| differences, judging, verdict, report | finite differences, the verdict on each gradient, and the table |
| strategies, search, redrawing | draw inputs, and find the smallest that fail |
| diagnosis/ | names the mistake, and proves a repair |
| programs/ | finds the loss and the gradients in a whole program, or in a course's file |
| grading/ | checks files, for the `check` command |
"""

import importlib
from typing import TYPE_CHECKING

from .comparison import compare
from .differences import numeric_grad
from .engine_check import gradcheck
from .report import Diagnosis, GradientError, Report, Row
from .user_code import CheckError
from .verification import verify

__all__ = [
    "CheckError",
    "Diagnosis",
    "GradientError",
    "Report",
    "Row",
    "compare",
    "gradcheck",
    "numeric_grad",
    "strategies",
    "verify",
]


# Hypothesis loads only for those who use it. Type checkers read the import, and Python runs the other branch.
if TYPE_CHECKING:
    from . import strategies
else:

    def __getattr__(name: str) -> object:
        if name == "strategies":
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
