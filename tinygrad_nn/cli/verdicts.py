"""Runs the checks of the `check` command, and prints each verdict as it is reached."""

import contextlib
from collections import Counter
from collections.abc import Callable, Generator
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
Say = Callable[..., None]  # prints a text, to standard error if its second argument is true


def alone(
    targets: list[str], loss: str | None, seconds: float, reveal: Reveal, has_pages: bool, say: Say
) -> Results:
    """Yields the marks of one file after another, each of which is checked against its own cost."""
    for target in targets:
        if len(targets) > 1:
            say(typer.style(f"\n{target}", bold=True))
        findings = check_file(target, loss, seconds)
        marks = [mark_of(finding, reveal) for finding in findings]
        for i, (finding, mark) in enumerate(zip(findings, marks, strict=True)):
            text = mark.text if mark.mistake and reveal != "repair" else finding.text()
            if len(marks) > 1:
                text = f"{mark.name}: {text}"
            first, newline, rest = text.partition("\n")
            first = typer.style(first, fg=COLOURS[mark.verdict], bold=True)
            say(("\n" if i else "") + first + newline + rest, mark.verdict == "unchecked")
            if has_pages and finding.gradients:
                mark.page = page_of(finding.gradients, reveal)
        yield marks


def graded(
    targets: list[str], reference: Path, seconds: float, reveal: Reveal, has_pages: bool, say: Say
) -> Results:
    """Yields the marks of one submission after another, and then prints a summary of them all."""
    process_context()  # its imports run while the reference is checked
    try:
        assignment = Assignment(reference)
    except CheckError as error:
        raise CheckError(f"The reference {reference} does not pass its own check.\n{error}") from None
    width = max(map(len, targets))
    has_several_tasks = len(assignment.tasks) > 1
    tally: Counter[str] = Counter()
    mistakes: Counter[str] = Counter()
    with contextlib.closing(grade(targets, assignment, seconds, reveal, has_pages)) as results:
        for target, marks in zip(targets, results, strict=True):
            if has_several_tasks:
                most = sum(task.points for task in assignment.tasks)
                say(f"{target:{width}}  {sum(mark.score for mark in marks):g} of {most:g}")
            for mark in marks:
                tally[mark.verdict] += 1
                word = typer.style(WORDS[mark.verdict], fg=COLOURS[mark.verdict])
                if mark.verdict != "right" or not has_several_tasks:
                    name = f"  {mark.name}" if has_several_tasks else f"{target:{width}}"
                    say(f"{name}  {word}{': ' if mark.text else ''}{mark.line()}")
                if mark.verdict != "right":
                    kind = mark.mistake.kind if mark.mistake else "not checked"
                    mistakes[f"{mark.name}: {kind}"] += 1
            yield marks
    say(", ".join(f"{tally[verdict]} {word}" for verdict, word in WORDS.items() if tally[verdict]), True)
    if mistakes and len(targets) > 1:
        say("The most common mistakes:", True)
        for name, count in mistakes.most_common(COMMONEST):
            say(f"{count:5} {name}", True)
