"""Runs the checks of the `check` command, and prints each verdict as it is reached."""

import contextlib
import sys
from collections import Counter
from collections.abc import Generator
from pathlib import Path

import typer

from tinygrad_nn.check import CheckError
from tinygrad_nn.check.grading.assignment import Assignment
from tinygrad_nn.check.grading.feedback import Mark, Reveal, mark_of, page_of
from tinygrad_nn.check.grading.files import check_file
from tinygrad_nn.check.grading.processes import grade, process_context

WORDS = {"right": "right", "wrong": "wrong", "unchecked": "not checked"}
COLOURS = {"right": "green", "wrong": "red", "unchecked": "yellow"}
COMMONEST = 5  # mistakes that the summary of a class lists
Results = Generator[list[Mark], None, None]


class Verdicts:
    """Each method yields the marks of one target after another. Nothing is printed unless it `shows` them."""

    def __init__(self, targets: list[str], seconds: float, has_pages: bool, shows: bool) -> None:
        self.targets, self.seconds, self.has_pages, self.shows = targets, seconds, has_pages, shows
        self.stdout = sys.stdout  # the command silences the checked code

    def say(self, text: str, is_an_error: bool = False) -> None:
        if self.shows:
            typer.echo(text, sys.stderr if is_an_error else self.stdout)

    def alone(self, loss: str | None, reveal: Reveal) -> Results:
        for target in self.targets:
            if len(self.targets) > 1:
                self.say(typer.style(f"\n{target}", bold=True))
            findings = check_file(target, loss, self.seconds)
            marks = [mark_of(finding, reveal) for finding in findings]
            for i, (finding, mark) in enumerate(zip(findings, marks, strict=True)):
                text = mark.text if mark.mistake and reveal != "repair" else finding.text()
                first, newline, rest = (f"{mark.name}: " * (len(marks) > 1) + text).partition("\n")
                first = typer.style(first, fg=COLOURS[mark.verdict], bold=True)
                self.say("\n" * (i > 0) + first + newline + rest, mark.verdict == "unchecked")
                if self.has_pages and finding.gradients:
                    mark.page = page_of(finding.gradients, reveal)
            yield marks

    def graded(self, reference: Path, reveal: Reveal) -> Results:
        process_context()  # its imports run while the reference is checked
        try:
            assignment = Assignment(reference)
        except CheckError as error:
            raise CheckError(f"The reference {reference} does not pass its own check.\n{error}") from None
        width, tally, mistakes = max(map(len, self.targets)), Counter[str](), Counter[str]()
        with contextlib.closing(
            grade(self.targets, assignment, self.seconds, reveal, self.has_pages)
        ) as results:
            for target, marks in zip(self.targets, results, strict=True):
                if marks[1:]:
                    most = sum(task.points for task in assignment.tasks)
                    self.say(f"{target:{width}}  {sum(mark.score for mark in marks):g} of {most:g}")
                for mark in marks:
                    word = typer.style(WORDS[mark.verdict], fg=COLOURS[mark.verdict])
                    if mark.verdict != "right" or not marks[1:]:
                        name = f"  {mark.name}" if marks[1:] else f"{target:{width}}"
                        self.say(f"{name}  {word}{': ' * bool(mark.text)}{mark.line()}")
                    if mark.verdict != "right":
                        kind = mark.mistake.kind if mark.mistake else "not checked"
                        mistakes[f"{mark.name}: {kind}"] += 1
                tally.update(mark.verdict for mark in marks)
                yield marks
        self.say(
            ", ".join(f"{tally[verdict]} {word}" for verdict, word in WORDS.items() if tally[verdict]), True
        )
        if mistakes and len(self.targets) > 1:
            lines = [f"{count:5} {name}" for name, count in mistakes.most_common(COMMONEST)]
            self.say("\n".join(["The most common mistakes:", *lines]), True)
