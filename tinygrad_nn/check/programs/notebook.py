"""`%%check`, which checks the training loop in a notebook's cell."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...capture.editing import tapping
from ...capture.scripts import as_python
from ..user_code import Randomness
from .program import Program
from .state import State

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def check_cell(shell: InteractiveShell, loss: str, cell: str) -> None:
    """Checks the cell's training loop, and leaves the notebook's variables as they were.

    `%%check --loss NAME` names the loss, where there are several.
    """
    from IPython.display import display

    variables = shell.user_ns
    program = Program(loss.removeprefix("--loss").strip() or None, 30)
    state = State([variables])
    source = "\n" + as_python(cell)  # the first line is that of `%%check`
    try:
        with Randomness(), tapping(variables, program):
            findings = program.run([("this cell", source)], variables)
    finally:
        state.restore()
    for finding in findings:
        if finding.report is None:
            print(finding.text())
        else:
            display(finding.report)
