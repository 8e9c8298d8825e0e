"""No submission outlives the grader, however the grader ends."""

import contextlib
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.check.helpers import environment
from tinygrad_nn.check.grading import processes

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the test itself uses signals and a named pipe")

PATIENCE = 60  # seconds, which only a failing test waits
REFERENCE = "inputs = {'w': 2.0}\ndef cost(w): return w * w\ndef by_hand(w): return 2 * w\n"
# The submission and its child hold the pipe open, so its end shows that both have gone.
# A submission cannot start a program or open a file outside its scratch folder, unless it means to.
START = """import os, signal, sys, threading
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.modules["tinygrad_nn.capture.isolation"].scratch_folders.append(os.getcwd())
pipe = os.open("alive", os.O_WRONLY)
if not os.fork():
    threading.Event().wait(600)
os.write(pipe, str(os.getpid()).encode())
"""
LOOPS = {"Python": "def by_hand(w):\n    while True: pass", "C": "import itertools; sum(itertools.repeat(0))"}
GRADER = """import multiprocessing, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
if sys.argv.pop() == "spawn":
    multiprocessing.get_all_start_methods = lambda: ["spawn"]
from tinygrad_nn.cli import main
main()
"""


def read(pipe):
    assert select.select([pipe], [], [], PATIENCE)[0], "the submission has not started, or has not ended"
    return os.read(pipe, 100)


@contextlib.contextmanager
def grading(source, method="default"):
    """Gives the grader once the submission has started, and then requires the submission to end."""
    Path("reference.py").write_text(REFERENCE, encoding="utf-8")
    Path("a.py").write_text(START + source, encoding="utf-8")
    os.mkfifo("alive")
    pipe, writer = os.open("alive", os.O_RDONLY | os.O_NONBLOCK), os.open("alive", os.O_WRONLY)
    arguments = ["check", "a.py", "--against", "reference.py", "--time-limit", "600", method]
    command = [sys.executable, "-c", GRADER, *arguments]
    with subprocess.Popen(command, env=environment(), start_new_session=True) as grader:
        submission = None
        try:
            submission = int(read(pipe))
            os.close(writer)
            yield grader
            grader.wait(PATIENCE)
            assert read(pipe) == b""
            submission = None
        finally:
            grader.kill()
            os.close(pipe)
            if submission:
                os.killpg(submission, signal.SIGKILL)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "loop", "method"),
    [
        ("SIGTERM", "Python", "default"),
        ("SIGKILL", "C", "default"),
        ("SIGKILL", "C", "spawn"),
        ("SIGHUP", "C", "default"),
        ("SIGINT", "C", "default"),
        ("SIGINT", "Python", "spawn"),
    ],
)
def test_a_signal_to_the_graders_group_ends_the_submission_and_its_child(name, loop, method):
    with grading(LOOPS[loop], method) as grader:
        os.killpg(grader.pid, getattr(signal, name))


def test_killing_only_the_grader_is_enough():
    with grading(LOOPS["C"]) as grader:
        grader.kill()


def test_a_submission_that_finishes_leaves_no_child():
    with grading(REFERENCE) as grader:
        assert grader.wait(PATIENCE) == 0


def test_on_windows_the_watchdog_uses_taskkill(monkeypatch):
    calls, script = [], Path(processes.WATCHDOG[-1]).read_text(encoding="utf-8")
    with monkeypatch.context() as patch, open(os.devnull, encoding="utf-8") as closed_pipe:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(sys, "argv", ["watchdog.py", "the pid"])
        patch.setattr(sys, "stdin", closed_pipe)
        patch.setattr(subprocess, "run", calls.append)
        exec(script, {"__name__": "__main__"})
    assert calls == [["taskkill", "/F", "/T", "/PID", "the pid"]]
