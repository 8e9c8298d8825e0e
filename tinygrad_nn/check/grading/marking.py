"""Checks a learner's derivation against the cost and the inputs in a teacher's file."""

from __future__ import annotations

import math
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ...capture.imports import Imports
from ...capture.names import label
from ..case import Case
from ..claims import input_names, numeric_paths
from ..comparison import checking
from ..problem import Problem
from ..report import Report, listed
from ..user_code import CheckError, Function, NoGradientsError, parameters_of, raised
from .files import load, member, parse, verified

RIGHT, WRONG, UNCHECKED = 0, 1, 2  # also the command's exit status


class Outcome(NamedTuple):
    status: int
    text: str  # one line, with the reason


def case_of(cost: Function, by_hand: Function | None, inputs: Any) -> Case:
    with checking(cost, by_hand):
        return Case(Problem(cost, by_hand), inputs)


def check_against(target: str, reference: Path) -> Outcome:
    """Loads both files, each with its own helper modules, and marks the learner's function."""
    path, name = parse(target)
    ours = Imports(reference)
    theirs = Imports(path, ours.names)
    with ours.active():
        teacher = load(reference)
    with theirs.active():
        learner = load(path)
    model_answer = vars(teacher).get("by_hand")
    is_joint = model_answer is None and "by_hand" not in vars(learner) and "cost" in vars(learner)
    by_hand = member(learner, name or ("cost" if is_joint else "by_hand"))
    parameters_of(by_hand)  # refuses what is no function, before it is wrapped in one
    with ours.active():
        return marked(teacher, model_answer, theirs.active()(by_hand), is_joint)


def marked(teacher: ModuleType, model_answer: Function | None, by_hand: Function, is_joint: bool) -> Outcome:
    """It is right if it gives every required gradient. If `is_joint`, it must give the right cost too."""
    report = verified(teacher.cost, by_hand, teacher.inputs)
    if report.diagnosis is not None:
        lines = report.diagnosis.text.partition("The mistake enters")[2].splitlines()[1:2]
        sentences = [line.rstrip(":.") + "." for line in lines]
        summary = f"{report.diagnosis.kind} at {report.diagnosis.where or report.wrong[0]}"
        return Outcome(WRONG, ". ".join([summary, *sentences]))
    model = case_of(teacher.cost, model_answer, report.inputs)
    if is_joint:
        ours = model.centre
        theirs = case_of(by_hand, None, report.inputs).centre
        if not math.isclose(ours, theirs, rel_tol=1e-6):
            return Outcome(WRONG, f"The gradient is right, but the cost is {theirs:.6g} and not {ours:.6g}.")
    required = vars(teacher).get("required") or [claim.name for claim in model.claims if model.has_derivation]
    if missing := left_out(required, report):
        return Outcome(WRONG, f"No gradient is given for {listed(missing)}.")
    return Outcome(RIGHT, report.coverage())


def left_out(required: list[str], report: Report) -> list[str]:
    """The required names that the report lacks. The name of a list or a dict stands for all its entries."""
    given = [row.name for row in report.rows]
    inputs = input_names(numeric_paths(report.inputs))
    missing = []
    for name in required:
        entries = [inputs[path] for path in inputs if name in (path[0], label(path, short=False))]
        entries = entries or [other for other in given + report.left_out if other.startswith(f"{name}[")]
        # One array may hold the δ of every iteration of a loop.
        missing += [
            entry for entry in entries or [name] if {entry, entry.partition("[")[0]}.isdisjoint(given)
        ]
    return missing


def outcome_for(target: str, reference: Path) -> Outcome:
    """As `check_against`, but any error becomes an outcome."""
    try:
        return check_against(target, reference)
    except BaseException as error:
        text = str(error) if isinstance(error, CheckError) else raised("It", error)
        return Outcome(WRONG if isinstance(error, NoGradientsError) else UNCHECKED, text.splitlines()[0])
