"""What a run prints: progress with the time remaining, and each claim as it is settled."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress
from rich.console import Console
from rich.text import Text

from tinygrad_nn.notes.claims import Claim

STYLES = {"holds": "green", "fails": "bold red", "measured": "yellow"}
LOG_EVERY = 10  # seconds between lines of progress where there is no terminal for a bar


class Terminal:
    def __init__(self) -> None:
        self.console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

    def say(self, text: str, style: str = "") -> None:
        self.console.print(text, style=style)

    def claim(self, claim: Claim) -> None:
        label = claim.verdict if claim.ok else claim.verdict.upper()
        self.console.print(Text.assemble((f"  {label:<9}", STYLES[claim.verdict]), claim.text))
        figures = f"expected {claim.expected_text}, measured {claim.measured_text}"
        self.console.print(Text.assemble(" " * 11, figures, (f"; control, {claim.control_text}", "dim")))

    @contextmanager
    def progress(self, stage: str, iterations: int) -> Iterator[Callable[[], None]]:
        """Shows a stage's progress. Call what it yields after each iteration."""
        bar = progress.Progress(
            progress.TextColumn("  {task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("remaining"),
            console=self.console,
            transient=True,
            disable=not self.console.is_interactive,
            refresh_per_second=4,
        )
        task = bar.add_task(stage, total=iterations)
        started = logged = time.monotonic()

        def advance() -> None:
            nonlocal logged
            bar.advance(task)
            now = time.monotonic()
            done = bar.tasks[0].completed
            if bar.disable and now - logged >= LOG_EVERY:
                logged = now
                remaining = timedelta(seconds=round((now - started) * (iterations - done) / done))
                self.say(f"  {stage}: iteration {done} of {iterations}, {remaining} remaining")

        with bar:
            yield advance
