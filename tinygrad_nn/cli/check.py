"""The `check` and `new` commands."""

from collections import Counter
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

WORDS = [("right", "green"), ("wrong", "red"), ("not checked", "yellow")]  # by exit status


def check(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE[:NAME]...", help="Files with cost, by_hand and inputs. NAME replaces by_hand."
        ),
    ],
    against: Annotated[
        Path | None,
        typer.Option(metavar="REF", help="A teacher's file, with cost, inputs and the gradients required."),
    ] = None,
    time_limit: Annotated[float, typer.Option(min=0.1, help="Seconds for each file, with --against.")] = 30,
) -> None:
    """Verify a hand-derived gradient, and name the mistake. It runs the files' code, and is no sandbox.

    Exit status: 0 right, 1 wrong, 2 could not check.
    """
    if against is None:
        statuses = [check_one(file, titled=len(files) > 1) for file in files]
    else:
        statuses = check_submissions(files, against, time_limit)
    raise typer.Exit(max(statuses))


def check_one(target: str, titled: bool) -> int:
    from tinygrad_nn.check import CheckError
    from tinygrad_nn.check.grading import files, marking

    if titled:
        typer.secho(f"\n{target}", bold=True)
    try:
        report = files.check_alone(*files.parse(target))
    except CheckError as error:
        typer.secho(str(error), fg="yellow", err=True)
        return marking.UNCHECKED
    status = marking.RIGHT if report.ok else marking.WRONG
    first, _, rest = str(report).partition("\n")
    typer.secho(first, fg=WORDS[status][1], bold=True)
    typer.echo(rest)
    return status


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
