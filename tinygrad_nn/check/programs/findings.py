"""The verdict on each thing in a file that was checked, or the reason why there is none."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from ...capture.taps import Site
from ...engine import Array, Shape
from ...ir import Line
from ..case import Case
from ..comparison import checking, judged
from ..gradients import Gradients, common_factor
from ..problem import Inputs, Problem
from ..redrawing import redrawn
from ..report import Report, Row, entering
from ..user_code import CheckError, NoGradientsError, line_of, place, quoted
from ..verification import Verification
from .step import Step

CASES = 4
OURS = "<assignment"  # the start of the file name of a training loop from assignments.toml
NO_DATA = "Put the data where the program looks for it, or make a few random rows in its place"
FRAMEWORKS = re.compile(r"^\s*(?:import|from) +(torch|tensorflow|keras|jax)\b", re.MULTILINE)
OCTAVE = re.compile(r"^\s*(function .*=|end(function|for)?;?\s*$)|\.\*", re.MULTILINE)
NOT_A_COST = re.compile(r"returns no gradient\.$|of \w*grad.*a cost must be a scalar", re.IGNORECASE)
REBINDING = re.compile(r"for \(?(\w+)\b.* in .*\n(?:.*\n){0,5}?\s+(\1 *= *\1 *([-+]).*)")
PYTHON_2 = re.compile("Missing parentheses in call|'(xrange|raw_input|cPickle|unicode)'|has_key|iteritems")


class Finding(NamedTuple):
    name: str  # such as "training loop", or that of a function
    report: Report | None = None
    reason: str | None = None  # why there is no report
    gradients: Gradients | None = None  # on the last inputs that were tried

    @property
    def verdict(self) -> str:
        return "unchecked" if self.report is None else "right" if self.report.ok else "wrong"

    def is_repaired(self) -> bool:
        return self.report is not None and getattr(self.report.diagnosis, "repair", None) is not None

    def is_a_misreading(self) -> bool:
        """Whether the function returns only a cost or only a gradient, or one that our inputs do not fit."""
        if self.report is None:
            return bool(NOT_A_COST.search(str(self.reason)))
        return all(row.hand is None for row in self.report.rows)

    def summary(self) -> tuple[str | None, ...]:
        return self.name, self.verdict, getattr(self.report, "subject", None)

    def text(self) -> str:
        return f"Not checked. {self.reason}" if self.report is None else str(self.report)


class Growth(NamedTuple):
    """An update that made an array larger, by broadcasting."""

    site: Site
    shape: Shape  # before it
    array: Array


def broadcast(name: str, step: Step, grown: dict[int, Growth]) -> Finding | None:
    """The verdict if a parameter has grown. Its later updates are right, but for another model."""
    growths = {p: grown.get(id(step.first_state.leaves.get(p.paths[0]))) for p in step.parameters}
    widths = {1, *(n for p, growth in growths.items() if not growth for n in p.start.shape)}
    for p, growth in growths.items():
        # A bias may well start as the number 0, and then get one entry for each unit.
        if growth and len(widths) > 1 and (growth.shape or not widths.issuperset(growth.array.shape)):
            text = (
                f"{p.name} has shape {growth.shape}, and its update at {place(growth.site.start)} "
                f"broadcasts it to {growth.array.shape}. A gradient must have the shape of its parameter."
            )
            row = Row(p.name, growth.shape, ok=False, hand_error=np.inf)
            return Finding(
                name,
                Report([row], diagnosis=entering("shape", p.name, text), subject=f"the shape of {p.name}"),
            )
    return None


def first_look(problem: Problem, inputs: Inputs) -> Report:
    """The verdict on one set of inputs, with no diagnosis."""
    with checking(problem.cost, problem.by_hand):
        gradients = Gradients(Case(problem, inputs))
        if not gradients.case.has_derivation:
            raise NoGradientsError(f"{problem.cost_name} returns no gradient.")
        if not any(np.any(hand) for hand in gradients.hands.values()):
            raise CheckError(f"The gradient of {problem.cost_name} is all zeros, as in an empty template.")
        if problem.has_factor:
            first = gradients
            gradients = Gradients(Case(problem, redrawn(gradients.case, 1)))
            if abs((factor := factor_of_both(first, gradients)) - 1) > 1e-4:
                problem.factors[first.case.iteration] *= factor
                gradients = Gradients(gradients.case)
        return judged(gradients)


def factor_of_both(*cases: Gradients) -> float:
    """On one example a missing derivative may be only a factor, but that changes with the parameters."""
    pairs = defaultdict(list)
    for gradients in cases:
        for claim in gradients.claims:
            pairs[claim.name].append(np.reshape(gradients.beside_the_truth(claim), (2, -1)))
    return common_factor([tuple(np.hstack(both)) for both in pairs.values()])


def misfit(problem: Problem, report: Report) -> tuple[bool, float, bool, float]:
    """It is less for a reading under which more is right, and then the gradient nearest the loss.

    Large errors count as equal, so that the usual form of the inputs is then taken.
    """
    share = len(report.wrong) / len(report.rows) + Finding("", report).is_a_misreading()
    return not report.ok, share, not report.rows[0].ok, 0 if problem.is_step else min(report.error, 0.05)


def verified(name: str, problem: Problem, inputs: object, count: int) -> Finding:
    verification = Verification(problem, inputs, count, 0)
    with checking(problem.cost, problem.by_hand):
        return Finding(name, verification.run(), gradients=verification.gradients)


def checked(name: str, readings: Iterable[tuple[Problem, Inputs]]) -> Finding:
    """Code may be read in several ways, as with two losses. It is checked in the way that suits it best."""
    scored: list[tuple[object, int, Problem, Inputs]] = []
    errors = []
    for problem, inputs in readings:
        try:
            report = first_look(problem, inputs)
            if report.compared:
                scored.append((misfit(problem, report), len(scored), problem, inputs))
            if report.ok:
                break
        except CheckError as error:
            errors.append(error)
    for _, _, problem, inputs in sorted(scored)[:1]:
        try:
            return verified(name, problem, inputs, CASES)
        except CheckError as error:
            errors.insert(0, error)
    # An error that the user's code raised is given last, because it may be due to our inputs.
    errors.sort(key=lambda error: error.__cause__ is not None)
    return Finding(name, reason=str([*errors, "The loss is not smooth in the parameters."][0]))


def cause_of(error: BaseException) -> str:
    """Why a program stopped, with the user's line and what to do next."""
    line = line_of(error)
    text = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):
        line = Line(error.filename or "", error.lineno or 1)
        text = f"SyntaxError: {error.msg}"
    if line and line.file.startswith(OURS):
        return f"The assignment's usual calls of it raise {text}. Keep its names and arguments."
    if PYTHON_2.search(text):
        advice = "This is Python 2. Convert it to Python 3"
    elif isinstance(error, ImportError):
        advice = f"Install {error.name or 'what it imports'}, or put it beside the file"
    elif isinstance(error, FileNotFoundError) or "not found" in text:
        advice = NO_DATA
    elif isinstance(error, EOFError):
        advice = "It waits for input. Give those values in the code"
    else:
        advice = "Correct that"
    where = f" at {place(line)}" if line else ""
    return f"The program stopped{where}, with {text}{quoted(line)}\n{advice}, and check again."


def why_unchecked(errors: list[BaseException], sources: list[str], loops: Iterable[Site] = ()) -> str:
    """The `loops` are those that write to parameters."""
    text = "\n".join(sources)
    if any(isinstance(error, SyntaxError) for error in errors) and len(OCTAVE.findall(text)) > 1:
        return "This looks like Octave or MATLAB. Only Python can be checked, so port it to NumPy first."
    if (used := FRAMEWORKS.search(text)) and re.search(r"\.backward\(\)|GradientTape|\.fit\(|\bgrad\(", text):
        return f"It uses {used[1]}, which finds the gradients itself. There is no derivation to check."
    stopped = [error for error in errors if not isinstance(error, SystemExit)]
    has_run = all(isinstance(error, TimeoutError) for error in stopped)
    if has_run and loops:
        where = place(min(loops).start)
        return f"The updates in the loop at {where} are all zero or not finite. Print the gradients there."
    if has_run and (found := REBINDING.search(text)):
        return (
            "The weights never change. This line only gives the loop's variable a new value:\n"
            f"    {found[2]}\nWrite `{found[1]} {found[3]}= ...`, which changes the array itself."
        )
    # A package may be needed only for plots. What follows an undefined name is a result of an earlier error.
    first = takewhile(lambda error: not isinstance(error, NameError), stopped)
    causes = [error for error in first if not isinstance(error, ImportError)] + stopped
    return cause_of(causes[0]) if causes else NOTHING


NOTHING = """It never trained, and has no function of a well-known assignment. These were looked for:
  - a loop that computes a loss, or a − y, and updates what that depends on;
  - a function that is handed to SciPy with its gradient.
Add a loop such as
    for step in range(3):
        loss, gradient = your_function(W, X, y)
        W -= 0.1 * gradient
or define `cost`, `by_hand` and `inputs`, as in the file that `tinygrad-nn new FILE` writes.
If the program needs command-line arguments, give those values in the code."""
