"""The `check` and `new` commands."""

import contextlib
import json
import sys
from collections import Counter
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

VERDICTS = ["right", "wrong", "unchecked"]
WORDS = [("right", "green"), ("wrong", "red"), ("not checked", "yellow")]  # by exit status


def check(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE[:NAME]...",
            help="Scripts, notebooks or assignments, or files with cost, by_hand (or NAME) and inputs.",
        ),
    ],
    against: Annotated[
        Path | None,
        typer.Option(metavar="REF", help="A teacher's file, with cost, inputs and the gradients required."),
    ] = None,
    time_limit: Annotated[
        float,
        typer.Option(min=0.1, help="Seconds for each submission, or for a program to come to its training."),
    ] = 30,
    loss: Annotated[
        str | None, typer.Option(metavar="NAME", help="The variable or function that is the loss.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print only a list of the verdicts, as JSON.")
    ] = False,
) -> None:
    """Check hand-written gradients, and repair the mistake. It runs the files' code, and is no sandbox.

    Exit status: 0 right, 1 wrong, 2 could not check.
    """
    if against is None:
        statuses = check_each(files, loss, time_limit, as_json)
    else:
        statuses = check_submissions(files, against, time_limit)
    raise typer.Exit(max(statuses))


def check_each(targets: list[str], loss: str | None, seconds: float, as_json: bool) -> list[int]:
    from tinygrad_nn.check.grading import files

    statuses, objects = [], []
    for target in targets:
        if len(targets) > 1 and not as_json:
            typer.secho(f"\n{target}", bold=True)
        with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
            findings = files.check_file(target, loss, seconds)
        objects += [finding.as_json(files.parse(target)[0]) for finding in findings]
        found = [VERDICTS.index(finding.verdict) for finding in findings]
        statuses.append(1 if 1 in found else max(found))
        for i, (finding, status) in enumerate(zip([] if as_json else findings, found, strict=False)):
            first, _, rest = finding.text(is_named=len(findings) > 1).partition("\n")
            typer.secho("\n" * (i > 0) + first, fg=WORDS[status][1], bold=True, err=status == 2)
            typer.echo(rest, nl=bool(rest), err=status == 2)
    if as_json:
        typer.echo(json.dumps(objects, indent=2))
    return statuses


def check_submissions(targets: list[str], reference: Path, seconds: float) -> list[int]:
    from tinygrad_nn.check import CheckError
    from tinygrad_nn.check.grading import files, marking, processes

    processes.process_context()  # its imports run while the reference is checked
    try:
        report = files.check_alone(reference, needs_gradients=False)
        if not report.ok:
            raise CheckError(str(report))
    except CheckError as error:
        typer.secho(f"The reference {reference} does not pass its own check.\n{error}", fg="yellow", err=True)
        return [marking.UNCHECKED]
    statuses, width = [], max(map(len, targets))
    for target, (status, text) in zip(targets, processes.grade(targets, reference, seconds), strict=True):
        word, colour = WORDS[status]
        shown = "".join(c if c.isprintable() else " " for c in text[:400])  # it must stay on its line
        typer.echo(f"{target:{width}}  {typer.style(word, fg=colour)}{': ' * bool(shown)}{shown}")
        statuses.append(status)
    tally = sorted(Counter(statuses).items())
    typer.echo(", ".join(f"{count} {WORDS[status][0]}" for status, count in tally), err=True)
    return statuses


def new(file: Annotated[Path, typer.Argument(help="The file to write. It must not exist yet.")]) -> None:
    """Write a starter file for `check`."""
    starter = resources.files("tinygrad_nn").joinpath("check", "starter.txt").read_bytes()
    try:
        with file.open("xb") as out:
            out.write(starter)
    except OSError as error:
        typer.secho(f"Cannot write {file}: {error.strerror}. Choose another name.", fg="yellow", err=True)
        raise typer.Exit(2) from None
    typer.echo(f"Wrote {file}. Next: tinygrad-nn check {file}")
