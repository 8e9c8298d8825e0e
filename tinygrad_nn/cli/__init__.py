"""The `tinygrad-nn` command."""

from typing import Annotated

import typer

from tinygrad_nn import __version__
from tinygrad_nn.cli import check, notes

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in notes.notes, check.check, check.new:
    app.command()(command)


def show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"tinygrad-nn {__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Learn backpropagation, and prove a derivation right."""


main = app  # the entry point of the installed command
