"""What a run prints: progress with the time remaining, and each claim as it is settled."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import Progress
from rich.text import Text

from tinygrad_nn.notes.claims import Claim

LABELS = {
    "holds": ("  holds    ", "green"),
    "fails": ("  FAILS    ", "bold red"),
    "measured": ("  measured ", "yellow"),
}
LOG_EVERY = 10  # seconds between lines of progress where there is no terminal for a bar

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
say = console.print


def say_claim(claim: Claim) -> None:
    figures = f"\n           expected {claim.expected_text}, measured {claim.measured_text}"
    control = f"; control, {claim.control_text}"
    say(Text.assemble(LABELS[claim.verdict], claim.text, figures, (control, "dim")))


@contextmanager
def progress(stage: str, iterations: int) -> Iterator[Callable[[Any], None]]:
    """Shows a stage's progress. It yields the callback for `optim.minimize`."""
    bar = Progress(
        *Progress.get_default_columns(),
        "remaining",
        console=console,
        transient=True,
        disable=not console.is_interactive,
        refresh_per_second=4,
    )
    task = bar.add_task(f"  {stage}", total=iterations)
    started = logged = time.monotonic()

    def advance(state: Any) -> None:
        nonlocal logged
        bar.advance(task)
        now = time.monotonic()
        if bar.disable and now - logged >= LOG_EVERY:
            logged = now
            remaining = timedelta(seconds=round((now - started) * (iterations / state.nit - 1)))
            say(f"  {stage}: iteration {state.nit} of {iterations}, {remaining} remaining")

    with bar:
        yield advance
