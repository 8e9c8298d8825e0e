"""Runs each submission in a process of its own, so that one that hangs or crashes stops no other."""

import contextlib
import functools
import json
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

import psutil

from ...cores import usable_cores
from ...engine import Array
from ..user_code import CheckError, NoGradientsError
from .assignment import Assignment
from .feedback import Mark, Reveal
from .marking import mark
from .submission import Submission

WATCHDOG = [sys.executable, "-IS", str(Path(__file__).with_name("watchdog.py"))]
MOST_MEMORY = 2 * 10**9  # bytes that a submission's process may hold
LONGEST_ANSWER = 10**8  # bytes
# The reference runs with other modules and another search path, which a new process must not inherit.
_teachers_lock = threading.Lock()


def serve(pipe: Connection, scratch: str, *args: Any) -> None:
    """Answers the grader's requests until it is killed. Windows can find its children only while it lives."""
    if hasattr(os, "setsid"):
        os.setsid()  # so that what it starts can be stopped with it
    silence = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(silence, stream)
    tempfile.tempdir = scratch
    submission = Submission(*args)
    pipe.send_bytes(b"")  # the grader starts the watchdog before its first request
    while True:
        pipe.send_bytes(submission.reply(*pipe.recv()).encode())


@functools.cache
def process_context() -> Any:
    """The context for new processes. Where possible, a server imports the checker once for them all."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(
        [__name__, "tinygrad_nn.check.strategies", "tinygrad_nn.formulas.explanation"]
    )
    # The server imports from its working directory first, where a submission might be named random.py.
    with contextlib.chdir(Path(__file__).parents[3]):
        forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


class Worker(contextlib.ExitStack):
    """One submission's process. If it has to be stopped, the next request starts another."""

    def __init__(self, seconds: float, interrupted: Connection, *args: object) -> None:
        super().__init__()
        self.seconds = seconds
        self.interrupted = interrupted
        self.args = args
        self.is_running = False

    def start(self) -> None:
        scratch = self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        with _teachers_lock:
            context = process_context()
            self.pipe, theirs = context.Pipe()
            self.process = context.Process(target=serve, args=(theirs, scratch, *self.args))
            self.process.start()
            theirs.close()
        for action in self.pipe.close, self.process.join, self.process.kill:
            self.callback(action)
        self.pipe.recv_bytes()
        command = [*WATCHDOG, str(self.process.pid)]
        self.enter_context(Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True))
        self.is_running = True

    def ask(self, *request: object) -> dict[str, Array]:
        """Calls a method of the Submission. Its errors, and a process that fails, raise CheckError."""
        try:
            if not self.is_running:
                self.start()
            self.pipe.send(request)
            if (reason := self.wait_for_answer()) is None:
                answer = json.loads(self.pipe.recv_bytes(LONGEST_ANSWER))
        except (EOFError, OSError, psutil.Error):
            self.process.join(1)
            reason = f"Its process ended with status {self.process.exitcode}."
        if reason:
            self.is_running = False
            self.close()
            raise CheckError(reason)
        if "error" in answer:
            raise (NoGradientsError if answer["is_wrong"] else CheckError)(answer["error"])
        return answer

    def wait_for_answer(self) -> str | None:
        """Returns the reason for stopping the process, or None if it has answered."""
        deadline = time.monotonic() + self.seconds
        while self.pipe not in (ready := wait([self.pipe, self.interrupted], 0.05)):
            if ready or time.monotonic() > deadline:
                return f"It exceeded the time limit of {self.seconds:g} s."
            if psutil.Process(self.process.pid).memory_info().rss > MOST_MEMORY:
                return f"It used more than {MOST_MEMORY / 1e9:g} GB of memory."
        return None


def grade(
    targets: list[str], assignment: Assignment, seconds: float, reveal: Reveal, has_pages: bool = False
) -> Generator[list[Mark], None, None]:
    """The marks of each target, in order. Each call of one of its functions may take `seconds`."""
    interrupted, running = multiprocessing.Pipe(duplex=False)

    @contextlib.contextmanager
    def as_teacher() -> Iterator[None]:
        with _teachers_lock, assignment.imports.active():
            yield

    def marks_of(target: str) -> list[Mark]:
        with Worker(seconds, interrupted, target, assignment.path, reveal, has_pages) as worker:
            return [
                replace(mark(task, worker.ask, reveal, as_teacher), points=task.points)
                for task in assignment.tasks
            ]

    # After Ctrl-C, closing `running` ends every wait, so that the pool does not wait for the time limit.
    with interrupted, ThreadPoolExecutor(usable_cores()) as pool, running:
        yield from pool.map(marks_of, targets)
