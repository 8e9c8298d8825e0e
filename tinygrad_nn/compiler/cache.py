"""A compiled function's programs, and the choice between using one, making one and running plain."""

import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from ..capture import definition_of, user_line
from ..capture.source import as_in_traceback
from ..engine import current_mode
from ..ir import Line
from .errors import JitError, JitWarning, RunsPlain
from .frontend.choices import Choices
from .frontend.replay import MISS, PLAIN, Replay, Writer, write_plain
from .plan import Executable, undisturbed

MOST_PROGRAMS = 16  # kept for one function
FIRST_WAIT = 16  # plain calls between two compilations, after there have been too many
LONGEST_WAIT = 4096
recording_lock = threading.RLock()  # while a function is recorded, its tensors hold tracers


PRINTS = "prints or logs only while it is being recorded. To see each call, return the values and print them."
RUNS_PLAIN = "is not compiled here, and runs as plain Python."
KEEPS_CHANGING = (
    "Too many of its calls have needed new programs. Use only a few different shapes, objects and numbers "
    "that it branches on, or make them Tensors."
)
FELL_BACK = (
    "Its program did not apply to this call: a check on the values failed, np.errstate asks for errors, you "
    "hold the .data of a tensor that it updates, or another thread was inside it. Avoid those for full speed."
)


class Entry(NamedTuple):
    """How the calls that pass one set of guards are made."""

    replay: Replay
    executable: Executable | RunsPlain  # or the reason why there is none
    is_on_trial: bool = False  # recording failed, and the plain call may well fail too


class Cache:
    """The programs of one function, the latest used first."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.choices = Choices()
        self.latest: Replay = lambda args, kwargs: MISS
        self.entries: list[Entry] = []
        self.warned: set[str] = set()
        self.compilations = 0
        self.credit = MOST_PROGRAMS  # compilations that may still be made without a wait
        self.misses = 0  # calls that found no program, since the latest compilation
        self.wait = FIRST_WAIT

    def search(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Makes a call that the latest program does not suit."""
        if current_mode().interpreter is not None:  # an outer `jit` or a checker wants to see the ops
            return self.function(*args, **kwargs)
        for entry in self.entries[1:]:
            if (result := entry.replay(args, kwargs)) is not MISS:
                self.put_first(entry)
                return result
        if not self.may_compile():
            self.warn(RUNS_PLAIN, KEEPS_CHANGING, user_line())
            return PLAIN
        entry = self.compile(args, kwargs)
        result = self.function(*args, **kwargs) if entry.is_on_trial else entry.replay(args, kwargs)
        self.credit -= 1
        self.put_first(entry)
        if isinstance(entry.executable, RunsPlain):
            self.warn(RUNS_PLAIN, entry.executable, entry.executable.line)
        return PLAIN if result is MISS else result

    def run_plain(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Calls the function itself. The warning comes afterwards, since bad data raises its own error."""
        result = self.function(*args, **kwargs)
        if RUNS_PLAIN not in self.warned and current_mode().interpreter is None:
            self.warn(RUNS_PLAIN, FELL_BACK, user_line())
        return result

    def warn(self, what: str, reason: object, line: Line | None) -> None:
        """Gives each kind of warning once for each function."""
        if what not in self.warned:
            self.warned.add(what)
            name = getattr(self.function, "__name__", type(self.function).__name__)
            line = line or definition_of(self.function) or Line(name, 0)
            warnings.warn_explicit(f"{name} {what} {reason}".strip(), JitWarning, *line)

    def put_first(self, entry: Entry) -> None:
        self.entries = [entry, *(other for other in self.entries if other is not entry)][:MOST_PROGRAMS]
        self.latest = entry.replay

    def may_compile(self) -> bool:
        """A function whose guards keep failing runs plain, and is compiled ever more rarely."""
        if self.credit <= 0:
            self.misses += 1
            if self.misses <= self.wait:
                return False
            self.credit = 1
            self.misses = 0
            self.wait = min(2 * self.wait, LONGEST_WAIT)
        return True

    def compile(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Entry:
        """Records and compiles a call, without making it. If it cannot be compiled, the entry says why."""
        if (hook := sys.gettrace()) and not callable(hook):  # Python could not set such a hook again
            return Entry(
                lambda args, kwargs: PLAIN, RunsPlain("Another tool is tracing it. Turn that tool off.")
            )
        with recording_lock, undisturbed():
            recording = self.choices.record(self.function, args, kwargs)
            error = recording.error
            if isinstance(error, JitError):
                raise error
            if error is None:
                try:
                    plan = recording.make_plan()
                    executable = recording.backend.build(plan)
                except Exception as failure:  # the recording was valid, so the plain call is too
                    error = failure
            if isinstance(error, RunsPlain):
                return Entry(write_plain(recording), error)
            if error is not None:
                return Entry(
                    write_plain(recording), RunsPlain(f"Compiling it raised {error!r}."), is_on_trial=True
                )
            self.compilations += 1
            entry = Entry(Writer(recording).replay(plan, executable), executable)
        if recording.guards.output:
            self.warn(PRINTS, "", recording.guards.output)
        return entry

    def program(self, *args: Any, **kwargs: Any) -> Executable:
        """The program for these arguments, without running it. It prints as a listing of what was fused."""
        executable = self.compile(args, kwargs).executable
        if isinstance(executable, RunsPlain):
            raise JitError(f"This call has no program. {executable}{as_in_traceback(executable.line)}")
        return executable
