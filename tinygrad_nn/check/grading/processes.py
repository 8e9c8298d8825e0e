"""Marks each submission in a process of its own, so that one that hangs or crashes stops no other."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection, wait
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from ...cores import usable_cores
from .marking import UNCHECKED, Outcome, outcome_for

WATCHDOG = [sys.executable, "-IS", str(Path(__file__).with_name("watchdog.py"))]


def in_own_process(reference: Path, pipe: Connection) -> None:
    """Marks the one submission that the pipe names, and sends back its outcome."""
    if hasattr(os, "setsid"):
        os.setsid()  # so that what it starts can be stopped with it
    os.environ["MPLBACKEND"] = "Agg"  # or plt.show() would wait for ever
    silence = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(silence, stream)
    pipe.send(None)  # the grader answers with the target, once the watchdog has been started
    pipe.send(outcome_for(pipe.recv(), reference))
    pipe.poll(None)  # Windows can find its children only while it is alive


def process_context() -> Any:
    """The context for new processes. Where possible, a server imports the checker once for them all."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload([__name__, "tinygrad_nn.check.strategies", "tinygrad_nn.formulas"])
    # The server imports from its working directory first, where a submission might be named random.py.
    with contextlib.chdir(Path(__file__).parents[3]):
        forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


def grade(targets: list[str], reference: Path, seconds: float) -> Iterator[Outcome]:
    """The outcome for each target, in order. Each may take `seconds`."""
    context = process_context()
    stopped, running = context.Pipe(duplex=False)

    def supervised(target: str) -> Outcome:
        ours, theirs = context.Pipe()
        process = context.Process(target=in_own_process, args=(reference, theirs))
        process.start()
        theirs.close()
        try:
            ours.recv()
            command = [*WATCHDOG, str(process.pid)]
            with Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True):
                ours.send(target)
                if ours in wait([ours, stopped], seconds):
                    return ours.recv()
            return Outcome(UNCHECKED, f"It ran past the time limit of {seconds:g} s.")
        except (EOFError, ConnectionError):
            process.join(1)
            return Outcome(UNCHECKED, f"Its process ended with status {process.exitcode}.")
        finally:
            process.kill()
            process.join()
            ours.close()

    # After Ctrl-C, closing `running` ends every wait, so that the pool does not wait for the time limit.
    with stopped, ThreadPoolExecutor(usable_cores()) as pool, running:
        yield from pool.map(supervised, targets)
