"""The property test: the comparison on many inputs, then a diagnosis, then the smallest failing case."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .case import Case
from .comparison import checking, diagnosed, judged
from .gradients import Gradients
from .problem import Inputs, Problem
from .redrawing import on_other_examples, redrawn
from .report import Diagnosis, GradientError, Report, engine_agrees
from .search import cases, shrink, sizes_of, total_size
from .user_code import CheckError, Function, HandError

# An example dict is redrawn only twice if it is larger than this, or if its cost is longer.
LARGE = 10_000  # entries
LONG = 2_000  # steps


def verify(
    cost: Function, by_hand: Function | None = None, *, inputs: Any, max_examples: int = 20, seed: int = 0
) -> Report:
    """Checks a derivation on many inputs. Returns the Report, or raises `GradientError` with a diagnosis.

    `inputs` is a Hypothesis strategy of dicts, or one dict, around which the checked values are redrawn.

    >>> def cost(W, X):
    ...     return np.sum((X @ W) ** 2) / 2
    >>> inputs = check.strategies.inputs(W="n k", X="m n")
    >>> check.verify(cost, lambda W, X: {"W": X.T @ X @ W}, inputs=inputs).ok
    True
    """
    __tracebackhide__ = True  # pytest then shows the report, and not this function
    if max_examples < 1:
        raise ValueError(f"max_examples must be at least 1, not {max_examples}.")
    with checking(cost, by_hand):
        report = Verification(Problem(cost, by_hand), inputs, max_examples, seed).run()
    if not report.ok:
        raise GradientError(report)
    return report


class Crash(NamedTuple):
    """The derivation raised an error, as one with a missing transpose does unless the sizes are equal."""

    text: str
    cause: BaseException | None
    inputs: Inputs


class Verification:
    """One call of `verify`. It stops at the first wrong case, and counts those that cannot be checked."""

    def __init__(self, problem: Problem, inputs: Any, count: int, seed: int) -> None:
        self.problem = problem
        self.inputs = inputs
        self.count = count
        self.seed = seed
        self.is_drawn = not isinstance(inputs, Mapping)
        if self.is_drawn and not hasattr(inputs, "do_draw"):
            raise CheckError(
                f"inputs must be a dict, or a strategy such as st.inputs(W='k n'), not {type(inputs)}."
            )
        self.errors: list[CheckError] = []
        self.crash: Crash | None = None  # the first
        self.gradients: Gradients | None = None  # of the latest case

    def candidates(self) -> Iterator[Any]:
        """The inputs to try: draws from the strategy, or else the given case and then redrawn copies."""
        if self.is_drawn:
            yield from cases(self.inputs, self.count, self.seed)
            return
        first = Case(self.problem, self.inputs)
        yield first
        is_long = first.replay and len(first.replay.steps) > LONG
        count = min(self.count, 3) if is_long or total_size(self.inputs) > LARGE else self.count
        yield from (redrawn(first, self.seed * self.count + i) for i in range(1, count))
        yield from on_other_examples(first)

    def run(self) -> Report:
        passed: list[Report] = []
        self.problem.randomness.seed(self.seed)
        for inputs in self.candidates():
            try:
                gradients = Gradients(inputs if isinstance(inputs, Case) else Case(self.problem, inputs))
                report = judged(gradients)
                self.gradients = gradients
            except CheckError as error:
                self.errors.append(error)
                if isinstance(error, HandError) and not self.crash:
                    text = f"With {sizes_of(inputs) or 'other inputs'}, {error}"
                    self.crash = Crash(text, error.__cause__, inputs)
                continue
            if report.wrong:
                return self.explained(gradients, report, len(passed) + 1)
            if report.ok:
                passed.append(report)
            self.problem.randomness.seed(self.seed + len(passed))  # each case has its own dropout masks
        return self.concluded(passed)

    def explained(self, gradients: Gradients, report: Report, examples: int) -> Report:
        """The report with its diagnosis and the smallest failing case, which is too small to diagnose."""
        report = diagnosed(gradients, report)
        report.examples = examples
        if self.crash:
            report.notes.append(self.crash.text)
        report.smallest = gradients.case.given
        if self.is_drawn:
            report.smallest = shrink(self.inputs, lambda x: self.fails(x, report), report.smallest, self.seed)
            report.sizes = sizes_of(report.smallest) or None
        return report

    def fails(self, inputs: Any, original: Report) -> bool:
        """Whether they fail as the original did. A checked engine makes finite differences unnecessary."""
        try:
            gradients = Gradients(Case(self.problem, inputs))
            if not gradients.case.replay or not engine_agrees(original):
                return bool(judged(gradients).wrong)
        except CheckError:
            return False
        claims = [claim for claim in gradients.claims if claim.name in original.wrong] or gradients.claims
        return any(claim.path in gradients.case.changed or gradients.differs(claim) for claim in claims)

    def concluded(self, passed: list[Report]) -> Report:
        """One report for all the cases that passed, with the worst error of each gradient."""
        # A few draws may be outside the cost's domain. If most fail, the cost itself has a fault.
        fails_on_most = self.is_drawn and len(self.errors) > 3 * len(passed) and not self.crash
        if self.errors and (not passed or fails_on_most):
            raise self.errors[0]
        if not passed:
            raise CheckError(
                f"{self.problem.cost_name} is not smooth at any of these inputs. Give other inputs."
            )
        # A gradient may be None only in a deep network, or be skipped only at one point.
        report = max(passed, key=lambda report: (len(report.left_out), len(report.compared)))
        report.examples = len(passed)
        rows = [row for other in passed for row in other.rows]
        worst = {row.name: row for row in sorted(rows, key=lambda row: row.error)}
        for row in report.rows:
            row.hand_error = worst[row.name].hand_error
            row.engine_error = worst[row.name].engine_error
        # The notes that describe the derivation, and not just one case, all begin with this word.
        others = [note for other in passed for note in other.notes if note.startswith("The ")]
        report.notes = list(dict.fromkeys(report.notes + others))
        if self.crash:
            crash, cause, inputs = self.crash
            if not self.is_drawn or not isinstance(cause, ValueError | IndexError):
                raise CheckError(crash) from cause
            for row in report.rows:
                row.ok = False
            text = f"Your derivation is right only where some sizes happen to be equal. {crash}"
            report.diagnosis = Diagnosis("shape", text)
            report.smallest = inputs
        elif self.errors:
            report.notes.append(f"Cases that could not be checked: {len(self.errors)}. {self.errors[0]}")
        return report
