"""Reaches the verdict on one function in the grader's process, from the numbers that a submission returns."""

import contextlib
import copy
import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from ...capture.names import label
from ...engine import Array
from ..case import Case
from ..claims import input_names, numeric_paths
from ..comparison import checking
from ..diagnosis.messages import DESCRIPTIONS
from ..differences import plain
from ..gradients import Gradients, distance
from ..report import Diagnosis, Report, Row, listed
from ..user_code import CheckError, NoGradientsError
from ..verdict import judged
from .assignment import Task
from .feedback import TOLERANCE, Mark, Reveal, wrong
from .submission import untagged

Ask = Callable[..., dict[str, Array]]  # calls a method of the Submission, or raises CheckError
FORWARD_TOLERANCE = 1e-6
KINDS = {*DESCRIPTIONS, "mutation"}


def mark(
    task: Task, ask: Ask, reveal: Reveal, as_teacher: Callable[[], AbstractContextManager[None]]
) -> Mark:
    """The function is right if, on every case, its result and each gradient agree with the reference's."""
    try:
        for model in task.cases:
            inputs = {name: model.given[name] for name in [*model.order, *model.given]}
            answer = ask("answer", task.names, inputs)
            values, gradients = json.loads(answer["numbers"], object_hook=untagged)
            if diagnosis := wrong_result(values, model.value):
                return explained(task, diagnosis, reveal, ask, inputs, model.value)
            changed = {(list(inputs)[i], *keys): True for i, *keys in answer["changed"]}
            with as_teacher(), checking(task.forward):
                report = report_on(model, gradients, changed)
            if report.wrong:
                text = f"The forward pass is right. The gradient of {listed(report.wrong)} is wrong."
                return explained(task, Diagnosis("unknown", text, report.wrong[0]), reveal, ask, inputs)
            required = task.required or [claim.name for claim in model.claims if model.has_derivation]
            if missing := left_out(required, report):
                raise NoGradientsError(f"No gradient is given for {listed(missing)}.")
    except NoGradientsError as error:
        return wrong(task.name, Diagnosis("missing-gradient", str(error)), reveal)
    except CheckError as error:
        return Mark(task.name, "unchecked", str(error))
    except Exception as error:  # a submission can send anything
        return Mark(task.name, "unchecked", f"Its answer could not be read ({type(error).__name__}).")
    return Mark(task.name, "right", report.coverage())


def wrong_result(values: list[Array], right: Array) -> Diagnosis | None:
    """A right gradient of the wrong function is wrong. Axes of length 1 make no difference."""
    for value in map(plain, values):
        given = value.squeeze()
        true = right.squeeze()
        if not (gap := distance(given, true)) <= FORWARD_TOLERANCE:
            if given.shape != true.shape:
                how = f"has shape {value.shape}, and not {right.shape}"
            elif true.ndim:
                how = f"differs by {gap:.2g} of its largest entry"
            else:
                how = f"is {given:.7g}, and not {true:.7g}"
            return Diagnosis(
                "forward", f"The forward pass is wrong, whatever its gradient is.\nIts result {how}."
            )
    return None


def report_on(model: Case, returned: Array, changed: dict[tuple[object, ...], bool]) -> Report:
    """The verdict on gradients that take the place of the teacher's own."""
    case = copy.copy(model)
    case.gradients = returned
    case.changed = changed
    case.has_derivation = True
    case.unguarded_hands = {}
    case.claims = case.find_claims()
    for claim in case.claims:
        claim.epsilon = TOLERANCE / 20  # the checker allows 20 times this
    gradients = Gradients(case)
    # Finite differences have checked the engine on this case, so they are needed only where it disagrees.
    is_clear = all(
        gradients.fits(claim, claim.hand) and not gradients.differs(claim) for claim in case.claims
    )
    if case.replay and is_clear and not changed:
        return Report([Row(claim.name, ()) for claim in case.claims], case.inputs, left_out=case.left_out)
    return judged(gradients)


def explained(task: Task, diagnosis: Diagnosis, reveal: Reveal, ask: Ask, *args: object) -> Mark:
    """Only the submission's process can say why. If it fails to, the verdict stands."""
    found = wrong(task.name, diagnosis, reveal)
    with contextlib.suppress(Exception):
        answer = ask("explain", task.names, *args)
        if answer["diagnosis"] and answer["diagnosis"]["kind"] in KINDS:
            found = wrong(task.name, Diagnosis(**answer["diagnosis"]), reveal)
        found.page = dict(answer["page"])
    return found


def left_out(required: Sequence[str], report: Report) -> list[str]:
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
