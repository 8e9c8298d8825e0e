"""Runs the lessons, one after another, and writes their report."""

import time
import traceback
import zlib
from collections import Counter
from pathlib import Path

from tinygrad_nn.notes import output, report
from tinygrad_nn.notes.backends import connect
from tinygrad_nn.notes.dataset import Dataset
from tinygrad_nn.notes.lab import Lab, Outcome
from tinygrad_nn.notes.lesson import Lesson, choose
from tinygrad_nn.notes.terminal import say
from tinygrad_nn.notes.training import Trainer
from tinygrad_nn.randomness import manual_seed


def run(
    names: list[str],
    *,
    out: Path,
    full: bool = False,
    data: Path | None = None,
    seed: int = 0,
    device: str = "cpu",
    scheduler: str | None = None,
) -> list[Outcome]:
    """Runs `tinygrad-nn notes`. Every argument is checked before the first lesson starts."""
    lessons = choose(names)
    outcomes = []
    with connect(device, scheduler) as client:
        dataset = Dataset.load(data, full)
        output.prepare(out)
        trainer = Trainer(out / output.STAGES, device, client)
        say(f"Reproducing the notes on {dataset.name}, with seed {seed}.")
        for number, lesson in enumerate(lessons, 1):
            say(f"\n[{number}/{len(lessons)}] {lesson.name}: {lesson.title}", style="bold")
            outcomes.append(run_lesson(lesson, dataset, trainer, seed))

    summary = summarise(outcomes)
    output.write(out, outcomes, report.render(outcomes, summary, dataset, seed))
    say(f"\n{summary}", style="bold green" if all(outcome.ok for outcome in outcomes) else "bold red")
    say("Report:", out / output.PAGE)
    return outcomes


def run_lesson(lesson: Lesson, dataset: Dataset, trainer: Trainer, seed: int) -> Outcome:
    """Runs one lesson. If it raises, the outcome holds the error and the claims made before it."""
    outcome = Outcome(lesson)
    lab = Lab(outcome, dataset, trainer)
    started = time.perf_counter()
    try:
        for derivation in lesson.module.DERIVATIONS:
            lab.verify(derivation, seed)
        # Each lesson has its own seed, so that its results do not depend on which others run with it.
        manual_seed(seed << 32 | zlib.crc32(lesson.name.encode()))
        lesson.module.run(lab)
    except Exception as error:
        outcome.error = f"{type(error).__name__}: {error}"
        outcome.traceback = traceback.format_exc()
        say("  FAILS    The lesson stopped with", outcome.error, style="bold red")
    outcome.seconds = time.perf_counter() - started
    return outcome


def summarise(outcomes: list[Outcome]) -> str:
    """The run in a few sentences. If a lesson raised, some claims were never made, so no total is given."""
    counts = Counter(claim.verdict for outcome in outcomes for claim in outcome.claims)
    holds = counts["holds"]
    fails = counts["fails"]
    summary = f"{holds} of {holds + fails} claims hold."
    if stopped := ", ".join(outcome.lesson.name for outcome in outcomes if outcome.error):
        summary = (
            f"The run is incomplete: {stopped} stopped with an error. "
            f"Of the claims that were reached, {holds} hold and {fails} fail."
        )
    if counts["measured"]:
        summary += f" {counts['measured']} more are about MNIST, and so were measured but not judged."
    if failed := ", ".join(outcome.lesson.name for outcome in outcomes if not outcome.ok):
        summary += f" Failed: {failed}."
    return summary
