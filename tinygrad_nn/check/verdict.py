"""The table of verdicts on one dict of inputs, with its notes."""

import re

import numpy as np

from ..capture.names import record
from ..ir import Line
from .case import Case
from .gradients import Gradients
from .judging import Judge
from .replay import stops_gradient
from .report import Report, Row, engine_agrees, listed
from .user_code import CheckError, line_of, located, quoted

PER_EXAMPLE = "δ is the derivative of one example's cost: m times ∂J/∂z."
WHOLE_COST = "δ is the derivative of the whole cost: ∂J/∂z itself."
BROADCASTS = " An update would broadcast to more entries than the parameter has."


def judged(gradients: Gradients) -> Report:
    """The table and its notes, without a diagnosis."""
    case = gradients.case
    report = Report(
        [], case.inputs, delta_factor=gradients.factor, left_out=case.left_out, subject=case.problem.subject
    )
    for claim in gradients.claims:
        hand = gradients.hand(claim)
        engine = gradients.engine(claim)
        row = Row(claim.name, gradients.shape(claim), is_delta=claim.path is None)
        report.rows.append(row)
        if not claim.path and not claim.values:
            row.checked = False
        elif hand is not None and hand.shape != row.shape:
            row.ok = False
            row.hand_error = np.inf
        else:
            judge = Judge(row, case.surface(claim), gradients.overall)
            judge.judge(hand, engine, gradients.allowed(claim), 20 * claim.epsilon)
            if claim.per_example:
                row.engine, row.numeric, row.hand = (
                    x and x * gradients.factor for x in (row.engine, row.numeric, row.hand)
                )
        if claim.path and np.shape(hand) == row.shape != np.shape(claim.hand) and not case.problem.is_lenient:
            fits = gradients.fits(claim, claim.hand)
            remark = (" The numbers agree." if row.ok else "") + ("" if fits else BROADCASTS)
            report.notes.append(f"{gradients.shapes_in_words(claim)}.{remark}")
            row.ok &= fits
        row.ok &= claim.hand is None or claim.path not in case.changed
    if any(claim.per_example for claim in gradients.claims):
        report.notes.append(PER_EXAMPLE if gradients.factor > 1 else WHOLE_COST)
    report.notes += dict.fromkeys(gradients.notes + case.problem.notes)
    if not case.problem.subject:  # code that was not written for `check` is not expected to suit the engine
        report.notes += engine_notes(case, report)
    if not case.replay and not any(claim.path for claim in case.claims):
        raise CheckError(f"{report.notes[-1]}\nReturn the gradient of an input too, which needs no engine.")
    if report.skipped:
        report.notes.append(
            f"Skipped entries: {report.skipped}. The cost is not smooth there (a kink, such as ReLU's at 0), "
            "or too coarse for finite differences."
        )
    return report


def first_leak(case: Case) -> tuple[str, Line | None]:
    """Why the engine cannot follow the cost, and where. Tracked Tensors raise as soon as one leaves."""
    reason, line = case.obstacle or ("", None)
    leaks = []
    if case.recording:
        weights = case.parameters_in(case.recording)
        leaks = [at for value, at in case.recording.leaks if value in weights or value.step]
    if leaks:
        reason = ""
        line = leaks[0]
    elif "np.matrix" in reason:
        try:
            record(case.problem.cost, case.copies(case.cost_arguments), tracked=True)
        except Exception as error:
            line = line_of(error)
    if "np.matrix" in reason or re.search(r"\b(as)?mat(rix)?\(", quoted(line)):
        return "Products of np.matrix cannot be recorded. Use plain arrays, with @ for the product.", line
    return reason or "A value leaves the graph. Use NumPy's functions and operators on the arrays.", line


def engine_notes(case: Case, report: Report) -> list[str]:
    """Notes on why the engine's column is missing or wrong, so that the derivation is not blamed."""
    if not case.replay:
        reason, line = first_leak(case)
        where = f"{located(line)}\n" if line else ". "
        deltas = [row.name for row in report.rows if row.is_delta]
        verdict = "Only finite differences were used"
        verdict += f", so δ for {listed(deltas)} is not checked." if deltas else "."
        return [f"The engine cannot follow the cost{where}{reason} {verdict}"]
    if engine_agrees(report):
        return []
    cuts = list(filter(stops_gradient, case.replay.steps))
    own = [step for step in case.replay.steps if not step.op.is_builtin]
    if cuts:
        cause = "a value is cut out of the graph"
    elif own:
        cause = f"the op {own[0].op.name} may have a wrong rule (try check.gradcheck on it)"
    else:
        cause = "a step inside the cost is not smooth at this point"
    line = next((step.line for step in cuts + own), None)
    where = f",{located(line)}" if line else "."
    return [f"The engine disagrees with the finite differences, which gave the verdict: {cause}{where}"]
