"""The `check` and `new` commands."""

import contextlib
import json
import os
import sys
from importlib import resources
from pathlib import Path
from typing import Annotated, Literal, NoReturn

import typer


def refuse(message: str) -> NoReturn:
    typer.secho(message, fg="yellow", err=True)
    raise typer.Exit(2)


def check(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE[:NAME]...",
            help="Scripts, notebooks, submissions, or files with cost, by_hand (or NAME) and inputs.",
        ),
    ],
    against: Annotated[
        Path | None,
        typer.Option(metavar="REF", help="A teacher's file. `new --assignment` writes one."),
    ] = None,
    time_limit: Annotated[
        float,
        typer.Option(min=0.1, help="Seconds for a graded function, or for a program to start its training."),
    ] = 30,
    loss: Annotated[
        str | None, typer.Option(metavar="NAME", help="The variable or function that is the loss.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print only a list of the verdicts, as JSON.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a feedback page for each file, and the marks.")
    ] = None,
    reveal: Annotated[
        Literal["where", "why", "repair"] | None,
        typer.Option(help="How much a learner is told. The default is repair, and with --against it is why."),
    ] = None,
) -> None:
    """Check hand-written gradients, and repair the mistake. It runs the files' code without a sandbox.

    Exit status: 0 right, 1 wrong, 2 could not check.
    """
    from tinygrad_nn.check import CheckError
    from tinygrad_nn.check.grading.outputs import Outputs
    from tinygrad_nn.cli.verdicts import alone, graded

    stdout = sys.stdout  # it is replaced below, to silence the checked code
    if as_json and stdout is sys.__stdout__:  # C libraries, such as LAPACK, print without Python
        stdout = os.fdopen(os.dup(1), "w", encoding="utf-8")
        os.dup2(2, 1)

    def say(text: str, is_an_error: bool = False) -> None:
        if not as_json:
            typer.echo(text, sys.stderr if is_an_error else stdout)

    objects = []
    statuses = []
    try:
        outputs = Outputs(out, files, is_graded=against is not None) if out else None
        if against:
            results = graded(files, against, time_limit, reveal or "why", bool(out), say)
        else:
            results = alone(files, loss, time_limit, reveal or "repair", bool(out), say)
        # What the checked code prints would spoil the verdicts.
        with (
            open(os.devnull, "w", encoding="utf-8") as silence,
            contextlib.redirect_stdout(silence),
            contextlib.closing(results),
        ):
            for position, marks in enumerate(results):
                found = {mark.verdict for mark in marks}
                statuses.append(1 if "wrong" in found else 2 if "unchecked" in found else 0)
                if as_json:
                    objects += [mark.as_json(files[position]) for mark in marks]
                if outputs:
                    outputs.add(position, marks)
    except (CheckError, OSError) as error:
        refuse(str(error))
    if as_json:
        typer.echo(json.dumps(objects, indent=2), stdout)
    raise typer.Exit(max(statuses))


def new(
    file: Annotated[Path, typer.Argument(help="The file to write. It must not exist yet.")],
    assignment: Annotated[
        bool, typer.Option("--assignment", help="Write a teacher's file for --against.")
    ] = False,
) -> None:
    """Write a starter file for `check`."""
    name = "assignment.txt" if assignment else "starter.txt"
    starter = resources.files("tinygrad_nn").joinpath("check", name).read_bytes()
    try:
        with file.open("xb") as out:
            out.write(starter)
    except OSError as error:
        refuse(f"Cannot write {file}: {error.strerror}. Choose another name.")
    typer.echo(
        f"Wrote {file}. Next: tinygrad-nn check {'SUBMISSION... --against ' if assignment else ''}{file}"
    )
