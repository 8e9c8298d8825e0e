"""Runs the lessons, one after another, and writes their report."""

import time
import traceback
from collections import Counter
from pathlib import Path

from tinygrad_nn.notes import output, report
from tinygrad_nn.notes.backends import open_backend
from tinygrad_nn.notes.dataset import Dataset
from tinygrad_nn.notes.lab import Lab, Outcome
from tinygrad_nn.notes.lesson import Lesson, choose
from tinygrad_nn.notes.terminal import Terminal
from tinygrad_nn.notes.training import Trainer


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
    """What `tinygrad-nn notes` does. Everything that can refuse the run does so before the first lesson."""
    lessons = choose(names)
    terminal = Terminal()
    outcomes = []
    with open_backend(device, scheduler) as backend:
        dataset = Dataset.load(data, full)
        output.prepare(out)
        trainer = Trainer(backend, out / output.STAGES, terminal)
        terminal.say(f"Reproducing the notes on {dataset.name}, with seed {seed}.")
        for number, lesson in enumerate(lessons, 1):
            terminal.say(f"\n[{number}/{len(lessons)}] {lesson.name}: {lesson.title}", "bold")
            outcomes.append(run_lesson(lesson, dataset, trainer, seed))

    summary = summarise(outcomes)
    output.write(out, outcomes, report.render(outcomes, summary, dataset, seed))
    terminal.say(f"\n{summary}", "bold green" if all(outcome.ok for outcome in outcomes) else "bold red")
    terminal.say(f"Report: {out / output.PAGE}")
    return outcomes


def run_lesson(lesson: Lesson, dataset: Dataset, trainer: Trainer, seed: int) -> Outcome:
    """One lesson. If it raises, the claims made so far count and the error is part of its outcome."""
    outcome = Outcome(lesson)
    lab = Lab(outcome, dataset, trainer, seed)
    started = time.perf_counter()
    try:
        for derivation in lesson.module.DERIVATIONS:
            lab.verify(derivation)
        lab.restart()
        lesson.module.run(lab)
    except Exception as error:
        outcome.error = f"{type(error).__name__}: {error}"
        outcome.traceback = traceback.format_exc()
        trainer.terminal.say(f"  FAILS    The lesson stopped with {outcome.error}", "bold red")
    outcome.seconds = time.perf_counter() - started
    return outcome


def summarise(outcomes: list[Outcome]) -> str:
    """The run in a few sentences. If a lesson raised, some claims were never made, so no total is given."""
    counts = Counter(claim.verdict for outcome in outcomes for claim in outcome.claims)
    judged = counts["holds"] + counts["fails"]
    sentences = []
    if stopped := [outcome.lesson.name for outcome in outcomes if outcome.error]:
        sentences.append(f"The run is incomplete: {', '.join(stopped)} stopped with an error.")
        sentences.append(
            f"Of the claims that were reached, {counts['holds']} hold and {counts['fails']} fail."
        )
    else:
        sentences.append(f"{counts['holds']} of {judged} claims hold.")
    if counts["measured"]:
        sentences.append(f"{counts['measured']} more are about MNIST, and so were measured but not judged.")
    if failed := [outcome.lesson.name for outcome in outcomes if not outcome.ok]:
        sentences.append(f"Failed: {', '.join(failed)}.")
    return " ".join(sentences)
