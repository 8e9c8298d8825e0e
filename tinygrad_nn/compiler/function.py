"""The decorator, and each compiled function's cache of programs."""

from __future__ import annotations

import contextlib
import functools
import gc
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..engine import Tensor, current_mode
from ..engine.buffers import is_array
from .errors import JitError, NeedsValues, RunsPlain
from .frontend.equality import same
from .frontend.guards import Site
from .frontend.recording import Recording
from .frontend.replay import MISS, PLAIN, Replay, write_plain, write_replay
from .plan import LARGE, Executable, is_compiling

MOST_PROGRAMS = 16  # kept for one function
FIRST_WAIT, LONGEST_WAIT = 16, 4096  # plain calls between compilations, once those have come too often
recording_lock = threading.RLock()  # while a function is recorded, its tensors hold tracers


def jit(function: Callable[..., Any]) -> Any:
    """Compiles a function of tensors or arrays, a whole training step, or `tn.value_and_grad(f)`.

    Every call gives what the plain call would, to rounding, or raises `JitError`. What the function
    reaches by name is guarded, so a change to it takes effect. `f.program(*args)` gives the program for
    those arguments, to print, and `f.compilations` counts the programs made.

    >>> slope = tn.jit(tn.grad(lambda x: np.sum(x**2)))
    >>> slope(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    if not callable(function):
        raise TypeError(f"jit compiles a function, not a {type(function).__name__}. Write tn.jit(f)(x).")
    cache = Cache(function)

    def compiled(*args: Any, **kwargs: Any) -> Any:
        result = cache.latest(args, kwargs)
        if result is MISS:
            result = cache.search(args, kwargs)
        return function(*args, **kwargs) if result is PLAIN else result

    functools.update_wrapper(compiled, function, updated=())
    cache.public = vars(compiled)
    cache.public.update(program=cache.program, compilations=0)
    return compiled


class Entry(NamedTuple):
    """How the calls that pass one set of guards are made."""

    replay: Replay
    executable: Executable | str  # or the reason why there is none
    is_on_trial: bool = False  # recording failed, and the plain call may well fail too


class Cache:
    """The programs of one function, the latest used first."""

    followed_attributes = ("function",)  # by a compiled function that calls this one

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.latest: Replay = lambda args, kwargs: MISS
        self.entries: list[Entry] = []
        self.public: dict[str, Any] = {}  # the compiled function's attributes
        self.seen: dict[str, Any] = {}  # by label: the number that a site held, or a sketch of its array
        self.varying_labels: set[str] = set()  # these have changed, and so become inputs
        self.fixed_labels: set[str] = set()  # these cannot be inputs
        self.credit, self.misses, self.wait = MOST_PROGRAMS, 0, FIRST_WAIT

    def search(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Makes a call that the latest program does not suit."""
        if current_mode().interpreter is not None:  # an outer `jit` or a checker wants to see the ops
            return PLAIN
        for entry in self.entries[1:]:
            if (result := entry.replay(args, kwargs)) is not MISS:
                self.put_first(entry)
                return result
        if not self.may_compile():
            return PLAIN
        entry = self.compile(args, kwargs)
        result = self.function(*args, **kwargs) if entry.is_on_trial else entry.replay(args, kwargs)
        self.credit -= 1
        self.put_first(entry)
        return PLAIN if result is MISS else result

    def put_first(self, entry: Entry) -> None:
        self.entries = [entry, *(other for other in self.entries if other is not entry)][:MOST_PROGRAMS]
        self.latest = entry.replay

    def may_compile(self) -> bool:
        """A function whose guards keep failing runs plain, and is compiled ever more rarely."""
        self.misses += 1
        if self.credit <= 0 and self.misses > self.wait:
            self.credit, self.wait = 1, min(2 * self.wait, LONGEST_WAIT)
        if self.credit > 0:
            self.misses = 0
        return self.credit > 0

    def compile(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Entry:
        """Records and compiles a call, without making it. If it cannot be compiled, the entry says why."""
        with recording_lock, undisturbed():
            try:
                recording = Recording(self.function, args, kwargs)
            except Exception as reason:
                return Entry(lambda args, kwargs: PLAIN, f"what it reaches cannot be guarded ({reason})")
            try:
                self.record(recording)
            except RunsPlain as reason:
                return Entry(write_plain(recording), str(reason))
            except JitError:
                raise
            except Exception as error:
                return Entry(write_plain(recording), f"recording it raised {error!r}", is_on_trial=True)
            try:
                executable = recording.backend.build(recording.plan)
            except Exception as reason:  # the recording was valid, so the plain call is too
                return Entry(
                    write_plain(recording), str(reason) if isinstance(reason, RunsPlain) else repr(reason)
                )
            self.public["compilations"] += 1
            return Entry(write_replay(recording, executable), executable)

    def record(self, recording: Recording) -> None:
        """Records with all that is likely to change as an input or, failing that, built in."""
        sites = [site for site in recording.guards.sites if not isinstance(site.value, Tensor)]
        for site in sites:
            sketch = sketch_of(site.value)
            if not same(self.seen.setdefault(site.label, sketch), sketch) or is_large(site.value):
                self.varying_labels.add(site.label)
        optional = {site.label for site in sites if not must_vary(site)} & self.varying_labels
        optional -= self.fixed_labels
        may_abstract, built_in = "print" not in recording.guards.global_names, set[str]()
        while True:
            try:
                recording.record(
                    {site for site in sites if must_vary(site) or site.label in optional}, may_abstract
                )
            except (Exception, NeedsValues) as error:
                if recording.has_side_effects:
                    raise
                if (
                    may_abstract
                    and recording.used_abstract_values
                    and not isinstance(error, JitError | RunsPlain)
                ):
                    may_abstract = False
                elif optional:
                    built_in, optional = optional, set()
                else:
                    raise
            else:
                self.fixed_labels |= built_in
                return

    def program(self, *args: Any, **kwargs: Any) -> Executable:
        """The program for these arguments, without running it. It prints as a listing of what was fused."""
        executable = self.compile(args, kwargs).executable
        if isinstance(executable, str):
            raise JitError(f"This call has no program, and runs as the plain function: {executable}.")
        return executable


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """The collector would run unrelated code in a recording, and an op's kernel would be used only once."""
    was_enabled, token = gc.isenabled(), is_compiling.set(True)
    gc.disable()
    try:
        yield
    finally:
        is_compiling.reset(token)
        if was_enabled:
            gc.enable()


def must_vary(site: Site) -> bool:
    """Whether it is an input from the first call on, as an array argument and a learning rate are."""
    return (site.varies and not is_array(site.value)) or (site.is_argument and hasattr(site.value, "dtype"))


def is_large(value: Any) -> bool:
    return is_array(value) and value.nbytes > LARGE


def sketch_of(value: Any) -> Any:
    """Enough to tell that a number or a small array has changed."""
    if not is_array(value):
        return value
    return None if is_large(value) else hash(value.tobytes())
