"""The folder that `--out` names: a page for each file and, in grading, the marks."""

import csv
import json
import os
import re
from pathlib import Path

from ...ir.wording import claim_name
from ...viz.stepping import SIGNATURE, Data, render
from ..user_code import CheckError
from .feedback import Mark
from .files import parse

GRADES = "grades.csv"
RESULTS = "results.json"
LONGEST_TEXT = 4000  # characters. A submission chooses the text of its own errors


def as_text(cell: str) -> str:
    """A spreadsheet takes a cell that starts with one of these signs for a formula."""
    return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


class Outputs:
    """It refuses to write over a file, unless that is one of its own pages. Marks may have been edited."""

    def __init__(self, folder: Path, targets: list[str], is_graded: bool) -> None:
        self.folder = folder
        paths = [os.path.abspath(target) for target in targets]
        try:
            common = os.path.commonpath([parse(path)[0].parent for path in paths])
            self.names = [os.path.relpath(path, common) for path in paths]
        except ValueError:  # on Windows, they may be on different drives
            self.names = paths
        taken: set[str] = set()  # in lower case, because many file systems ignore case
        stems = [re.sub(r"[^\w-]+", "_", name.lower())[-60:] for name in self.names]
        self.pages = [f"{claim_name([stem], f'{stem}_', taken)}.html" for stem in stems]
        self.has_results = is_graded and len(targets) == 1
        mark_files = [GRADES, RESULTS] if self.has_results else [GRADES] if is_graded else []
        for name in self.pages + mark_files:
            path = folder / name
            if path.exists() and (name in mark_files or SIGNATURE.encode() not in path.read_bytes()):
                raise CheckError(f"{path} exists already. Move it, or choose another --out.")
        folder.mkdir(parents=True, exist_ok=True)

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_text(text, encoding="utf-8", errors="replace")

    def add(self, position: int, marks: list[Mark]) -> None:
        """Writes the page of one target, and its marks if it has any."""
        name = self.names[position]
        page = self.pages[position]
        sections: list[Data] = []
        for mark in marks:
            score = "" if mark.points is None else f": {mark.score:g} of {mark.points:g}"
            text = mark.text[:LONGEST_TEXT] or "Right."
            sections.append(mark.page | {"name": mark.name + score, "verdict": mark.verdict, "text": text})
        self.write(page, render(f"Feedback on {name}", sections))
        if marks[0].points is not None:
            self.add_grades(name, page, marks, is_first=position == 0)
        if self.has_results:
            tests = [
                {
                    "name": mark.name,
                    "score": mark.score,
                    "max_score": mark.points,
                    "status": "passed" if mark.verdict == "right" else "failed",
                    "output": mark.text[:LONGEST_TEXT],
                }
                for mark in marks
            ]
            results = {
                "score": sum(mark.score for mark in marks),
                "test_name_format": "text",
                "test_output_format": "text",
                "tests": tests,
            }
            self.write(RESULTS, json.dumps(results, indent=2))

    def add_grades(self, name: str, page: str, marks: list[Mark], is_first: bool) -> None:
        """Each row is written at once, so that none is lost if the grading is interrupted."""
        comments = " ".join(f"{mark.name}: {mark.line()}" for mark in marks if mark.verdict != "right")
        scores = [mark.score for mark in marks]
        # Without the byte order mark of utf-8-sig, Excel would show a name such as Müller wrongly.
        with open(self.folder / GRADES, "a", encoding="utf-8-sig", errors="replace", newline="") as file:
            writer = csv.writer(file)
            if is_first:
                functions = [as_text(f"{mark.name} ({mark.points:g})") for mark in marks]
                writer.writerow(["submission", "total", *functions, "page", "comments"])
            writer.writerow(
                [as_text(name), *(f"{x:g}" for x in [sum(scores), *scores]), as_text(page), as_text(comments)]
            )
