"""`tinygrad-nn notes`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def notes(
    lessons: Annotated[
        list[str] | None, Argument(metavar="[LESSON]...", help="The lessons to run. The default is all.")
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the report.")] = Path("notes-report"),
    full: Annotated[bool, Option("--full", help="Run the published recipes on all of MNIST.")] = False,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="A folder of IDX files, searched with its subfolders.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="The seed for all random numbers.")] = 0,
    device: Annotated[str, Option(metavar="cpu|cuda", help="Where to train.")] = "cpu",
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Train on a running Dask cluster.")
    ] = None,
    list_lessons: Annotated[bool, Option("--list", help="List the lessons, and run none.")] = False,
) -> None:
    """Reproduce the notes on backpropagation, claim by claim, and write a report.

    Exit status: 0 if every claim holds, 1 if one fails, 2 if the run could not start.
    """
    # Imported here, so that --help, --list and the other commands start quickly.
    from tinygrad_nn.notes.lesson import LESSONS

    if list_lessons:
        for name, lesson in LESSONS.items():
            typer.echo(f"{name:<21}{lesson.title}")
        return

    from tinygrad_nn.data import DataError
    from tinygrad_nn.notes import runner
    from tinygrad_nn.notes.errors import NotesError

    try:
        outcomes = runner.run(
            lessons or [], out=out, full=full, data=data, seed=seed, device=device, scheduler=scheduler
        )
    except (NotesError, DataError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        typer.echo(f"Interrupted. Finished stages are in {out}: run the same command to resume.", err=True)
        raise typer.Exit(130) from None
    if not all(outcome.ok for outcome in outcomes):
        raise typer.Exit(1)
