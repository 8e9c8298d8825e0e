"""What a learner is told about one thing that was checked, as plain data."""

import contextlib
import os
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

import numpy as np

from ...engine import Array
from ...ir import Line, Value
from ...viz.computation import Call
from ...viz.folding import Folding
from ...viz.stepping import Data, graph_of, numbers
from ..diagnosis.evidence import blocks_of
from ..gradients import Gradients, distance
from ..programs.findings import Finding
from ..report import Diagnosis
from ..user_code import place
from .files import parse

TOLERANCE = 1e-5  # of a gradient in grading, relative to its largest entry. It allows for guards such as 1e-8
Reveal = Literal["where", "why", "repair"]


@dataclass
class Mark:
    name: str
    verdict: str  # "right", "wrong" or "unchecked"
    text: str = ""
    mistake: Diagnosis | None = None
    page: Data = field(default_factory=dict)  # the graph and the comparisons
    points: float | None = None  # that a right answer earns, if it is graded

    @property
    def score(self) -> float:
        return (self.points or 0) if self.verdict == "right" else 0

    def line(self) -> str:
        """Its text on one short line, with nothing that a terminal would act on."""
        return " ".join("".join(c if c.isprintable() else " " for c in self.text[:400]).split())

    def as_json(self, target: str) -> Data:
        """A file beside the checked one is named as the user would name it."""
        file, _ = parse(target)
        mistake = self.mistake and asdict(self.mistake)
        if mistake and mistake["file"]:
            path, _, cell = str(mistake["file"]).partition(", cell ")
            with contextlib.suppress(ValueError):  # on Windows, it may be on another drive
                path = str(file.parent / os.path.relpath(path, file.resolve().parent))
            mistake["file"] = path
            mistake["cell"] = int(cell) if cell.isdecimal() else None
        return {
            "file": str(file),
            "name": self.name,
            "verdict": self.verdict,
            "reason": self.text if self.verdict == "unchecked" else None,
            "mistake": mistake,
            **({} if self.points is None else {"score": self.score, "max_score": self.points}),
        }


def wrong(name: str, diagnosis: Diagnosis, reveal: Reveal) -> Mark:
    """The first line of a diagnosis says where, the second says why, and the others give the repair."""
    where, why, *_ = *diagnosis.text.splitlines(), ""
    if reveal == "why":
        diagnosis = replace(diagnosis, text=f"{where}\n{why.rstrip(':.')}." if why else where, repair=None)
    elif reveal == "where":
        line = f" See {place(Line(diagnosis.file, diagnosis.line or 0))}." if diagnosis.file else ""
        diagnosis = replace(diagnosis, kind="withheld", text=where + line, repair=None)
    return Mark(name, "wrong", diagnosis.text, diagnosis)


def mark_of(finding: Finding, reveal: Reveal) -> Mark:
    name = finding.name
    if (report := finding.report) is None:
        return Mark(name, "unchecked", str(finding.reason))
    mark = (
        wrong(name, report.diagnosis, reveal)
        if report.diagnosis
        else Mark(name, finding.verdict, report.verdict())
    )
    return replace(mark, text=report.heading() + mark.text)


def page_of(gradients: Gradients, reveal: Reveal, has_graph: bool = True, right_value: Array = None) -> Data:
    """The learner's gradients beside the right ones, or else their result beside the `right_value`."""
    if reveal == "where":
        return {}
    case = gradients.case
    replay = case.replay
    root = None
    graph = []
    ids: dict[Value | None, int] = {}
    if replay and has_graph:
        with contextlib.suppress(Exception):  # it may be too large, and the verdict stands without it
            call = Call(
                replay.recording, replay.outputs[0], case.parameters_in(replay.recording), case.upstream
            )
            graph = graph_of(Folding(call), has_rules=reveal == "repair")
            root = call.root
            ids = {value: i for i, value in enumerate(call.users)}

    def comparison(name: str, value: Value | None, which_pass: str, yours: Array, right: Array) -> Data:
        gap = distance(yours, right)
        worst = int(np.argmax(abs(yours - right))) if 0 < gap < np.inf else 0
        return {
            "name": name,
            "node": ids.get(value),
            "pass": which_pass,
            "differs": gap > TOLERANCE or right is right_value,
            "yours": numbers(yours, worst),
            "right": numbers(right, worst),
        }

    if right_value is not None:
        comparisons = [comparison("result", root, "forward", case.value, right_value)]
    else:
        comparisons = [
            comparison(f"∇{block.name}", block.value, "backward", block.of(hand), block.of(engine))
            for claim in gradients.claims
            if (hand := gradients.hand(claim)) is not None and (engine := gradients.engine(claim)) is not None
            for block in blocks_of(claim, replay)
        ]
    return {"graph": graph, "comparisons": comparisons}
