"""The verdict, as a table for a terminal, pytest's output or a notebook."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..engine import Shape

COLUMNS = ("", "shape", "by hand", "engine", "numeric", "error", "")


def listed(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


@dataclass
class Row:
    """One gradient. Its three numbers are those of the entry, or random direction, that agrees worst.

    >>> check.compare(lambda w: w**2, lambda w: 2 * w, inputs={"w": 3.0}).rows[0].engine
    6.0
    """

    name: str
    shape: Shape
    ok: bool = True
    is_delta: bool = False  # of an intermediate value
    hand: float | None = None
    engine: float | None = None
    numeric: float | None = None
    hand_error: float | None = None  # relative to the gradient's largest entry
    engine_error: float | None = None  # against the finite differences
    engine_ok: bool = True
    checked: bool = True  # False if nothing was left to compare
    skipped: int = 0  # entries on a kink
    directions: int = 0  # random directions, where there were too many entries to try each

    @property
    def error(self) -> float:
        """The derivation's relative error, or the engine's if no derivation was given.

        >>> check.Row("w", (3,), hand_error=0.5, engine_error=1e-9).error
        0.5
        """
        return (self.engine_error if self.hand_error is None else self.hand_error) or 0.0

    def cells(self) -> tuple[str, ...]:
        """Its line of the table.

        >>> check.Row("W", (2, 3), ok=False, hand=3.0, engine=2.0, numeric=2.0, hand_error=0.5).cells()
        ('W', '2×3', '3', '2', '2', '5e-01', 'WRONG')
        """
        numbers = ["–" if x is None else f"{x:.6g}" for x in (self.hand, self.engine, self.numeric)]
        verdict = "WRONG" if not self.ok else "ok" if self.checked else "not checked"
        if self.skipped:
            verdict += f", {self.skipped} skipped"
        if self.directions:
            verdict += f", {self.directions} directions"
        error = f"{self.error:.0e}" if self.checked and self.error < math.inf else "–"
        shape = "×".join(map(str, self.shape)) or "scalar"
        return f"δ {self.name}" if self.is_delta else self.name, shape, *numbers, error, verdict


@dataclass
class Diagnosis:
    """What went wrong: `kind` is one word for programs, and `text` is for people.

    >>> check.compare(lambda w: w**2, lambda w: -2 * w, inputs={"w": 3.0}).diagnosis.kind
    'sign'
    """

    kind: str
    text: str
    where: str | None = None  # the variable at which the mistake enters
    # These are None unless a repair has been proven.
    file: str | None = None
    line: int | None = None
    code: str | None = None  # the user's line
    repair: str | None = None  # what to put in its place


def entering(kind: str, where: str, text: str) -> Diagnosis:
    return Diagnosis(kind, f"The mistake enters at {where}.\n{text}", where)


@dataclass(repr=False)
class Report:
    """The three-way comparison. It is true if all agree, and it prints as a table.

    >>> report = check.compare(lambda w: np.sum(w**2), lambda w: w, inputs={"w": np.ones(3)})
    >>> report.ok, report.wrong, report.diagnosis.kind
    (False, ['w'], 'scale')
    """

    rows: list[Row]  # nearest the cost first
    inputs: dict[str, Any] = field(default_factory=dict)
    diagnosis: Diagnosis | None = None
    notes: list[str] = field(default_factory=list)
    delta_factor: int = 1  # m if δ is that of one example's cost
    examples: int = 1  # how many cases were checked
    smallest: dict[str, Any] | None = None  # the inputs of the smallest failing case
    sizes: str | None = None  # and its sizes
    subject: str | None = None  # what was checked, if `check` had to find that out
    # The float inputs with no gradient, and each δ that is None.
    left_out: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether something was compared, and every gradient agrees.

        >>> check.compare(lambda w: w**2, lambda w: 2 * w, inputs={"w": 3.0}).ok
        True
        """
        return bool(self.compared) and not self.wrong

    @property
    def compared(self) -> list[str]:
        """The names of the gradients of which at least one entry was compared.

        >>> check.compare(lambda a, b: a * b, lambda a, b: (b, None), inputs={"a": 2.0, "b": 3.0}).compared
        ['a']
        """
        return [row.name for row in self.rows if row.checked]

    def coverage(self) -> str:
        """What was compared and what was not, or an empty string if everything was.

        >>> check.compare(lambda a, b: a * b, lambda a, b: (b, None), inputs={"a": 2.0, "b": 3.0}).coverage()
        'Compared: a. Not compared: b.'
        """
        others = [row.name for row in self.rows if not row.checked] + self.left_out
        if not others:
            return ""
        return f"Compared: {listed(self.compared or ['nothing'])}. Not compared: {listed(others)}."

    @property
    def wrong(self) -> list[str]:
        """The names whose gradients disagree, nearest the cost first.

        >>> check.compare(lambda a, b: a * b, lambda a, b: (b, b), inputs={"a": 2.0, "b": 3.0}).wrong
        ['b']
        """
        return [row.name for row in self.rows if not row.ok]

    @property
    def skipped(self) -> int:
        """How many entries were left out because they sit on a kink.

        >>> check.gradcheck(np.abs, np.array([-1.0, 0.0, 2.0])).skipped
        1
        """
        return sum(row.skipped for row in self.rows)

    @property
    def error(self) -> float:
        """The worst relative error of any row.

        >>> check.compare(lambda w: w**2, lambda w: 3 * w, inputs={"w": 2.0}).error
        0.5
        """
        return max((row.error for row in self.rows), default=0.0)

    def __bool__(self) -> bool:
        return self.ok

    def verdict(self) -> str:
        """The words above the table: the diagnosis, or what agreed.

        >>> check.gradcheck(np.tanh, 0.5).verdict()
        'Right: the engine and finite differences agree.'
        """
        if self.wrong:
            text = self.diagnosis.text if self.diagnosis else f"Wrong: {listed(self.wrong)}."
            return text + (f"\nSmallest failing case: {self.sizes}" if self.sizes else "")
        checked = [row for row in self.rows if row.checked]
        if not checked:
            return "Nothing could be compared at this point."
        ways = ["your derivation"] if any(row.hand is not None for row in checked) else []
        if all(row.engine is not None and row.engine_ok for row in checked):
            ways.append("the engine")
        cases = f" on {self.examples} cases" if self.examples > 1 else ""
        return f"Right: {listed([*ways, 'finite differences'])} agree{cases}. {self.coverage()}".rstrip()

    def heading(self) -> str:
        """The line that says which parameters and which loss were checked, for a whole program.

        >>> check.Report([], subject="W against `loss`").heading()
        'Checked W against `loss`.\\n'
        """
        return f"Checked {self.subject}.\n" if self.subject else ""

    def __str__(self) -> str:
        table = [COLUMNS, *(row.cells() for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        aligns = "<<>>>><"
        lines = ["  ".join(map("{:{}{}}".format, cells, aligns, widths)).rstrip() for cells in table]
        return "\n\n".join(
            filter(None, [self.heading() + self.verdict(), "\n".join(lines), "\n".join(self.notes)])
        )

    __repr__ = __str__

    def _repr_html_(self) -> str:
        import jinja2

        source = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
        return jinja2.Template(source, autoescape=True).render(report=self, columns=COLUMNS)


def engine_agrees(report: Report) -> bool:
    return all(row.engine_ok for row in report.rows)


class GradientError(AssertionError):
    """A gradient is wrong. `.report` has the details.

    >>> try:
    ...     check.verify(lambda w: w**2, lambda w: w, inputs={"w": 3.0})
    ... except check.GradientError as error:
    ...     error.report.wrong
    ['w']
    """

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
