"""The three-way comparison on one dict of inputs."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..engine import tracking
from .case import Case
from .diagnosis import diagnose
from .gradients import Gradients
from .problem import Problem
from .report import Report, entering
from .user_code import Function, Randomness
from .verdict import judged


def compare(cost: Function, by_hand: Function | None = None, *, inputs: dict[str, Any]) -> Report:
    """Checks a derivation on one dict of inputs: by hand, by the engine and by finite differences.

    A wrong gradient is reported, and not raised. `CheckError` means that no check could be made. If every
    entry was skipped, the report is not `ok` and nothing is `wrong`.

    >>> def cost(w, x):
    ...     return np.tanh(w @ x)
    >>> inputs = {"w": np.array([0.5, -1.0]), "x": np.array([1.0, 2.0])}
    >>> check.compare(cost, lambda w, x: {"w": (1 - np.tanh(w @ x) ** 2) * x}, inputs=inputs).ok
    True
    >>> check.compare(cost, lambda w, x: {"w": x}, inputs=inputs).diagnosis.kind
    'missing-derivative'
    """
    with checking(cost, by_hand):
        gradients = Gradients(Case(Problem(cost, by_hand), inputs))
        report = judged(gradients)
        return diagnosed(gradients, report) if report.wrong else report


def undiagnosed(cost: Function, by_hand: Function | None, inputs: dict[str, Any]) -> Report:
    """As `compare`, for those who need only the verdict."""
    with checking(cost, by_hand):
        return judged(Gradients(Case(Problem(cost, by_hand), inputs)))


@contextlib.contextmanager
def checking(*functions: Function | None) -> Iterator[None]:
    """Gradients are on and warnings off, and the random generators are put back afterwards."""
    with tracking(True), np.errstate(all="ignore"), Randomness(*functions):
        yield


def diagnosed(gradients: Gradients, report: Report) -> Report:
    """The report with its diagnosis. Its table is made again if the diagnosis changed the factor in δ."""
    try:
        diagnosis = diagnose(gradients, report)
    except Exception as error:  # it runs the user's code in unusual ways, and the verdict stands without it
        diagnosis = entering("unknown", report.wrong[0], f"The search for its name failed: {error!r}")
    report = report if gradients.factor == report.delta_factor else judged(gradients)
    report.diagnosis = diagnosis
    return report
