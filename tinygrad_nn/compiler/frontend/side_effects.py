"""Notices a recorded function that uses what no program would: a generator, the clock, a file or a thread."""

from __future__ import annotations

from collections.abc import Iterable
from types import BuiltinFunctionType
from typing import Any

from ...capture.calls import CallMonitor
from ...capture.generators import has_state, set_state, state_of
from ...randomness import generator, manual_seed
from ..errors import JitError, at_users_line

SOURCES = {"time", "posix", "nt", "io", "_io", "datetime"}  # modules and classes
HARMLESS = {"sleep", "fspath", "write", "flush"}
DIRECT_DRAW = "it seeds or draws from the library's generator, other than through an op"


class SideEffects(CallMonitor):
    """Looks for side effects during a `with` block, and then puts the library's generator back."""

    names = frozenset({"manual_seed", "start", "submit"})

    def __init__(self, generators: Iterable[tuple[str, Any]] = ()) -> None:
        self.generators = [(label, source) for label, source in generators if source is not generator()]
        self.refusal: JitError | None = None
        self.unrecorded: str | None = None  # what the function did that is allowed, but cannot be compiled

    def __enter__(self) -> None:
        self.states = [state_of(source) for _, source in self.generators]
        self.first = self.expected = state_of(generator())
        super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__()
        self.before_draw()
        if not has_state(generator(), self.first):
            set_state(generator(), self.first)
        for (label, source), state in zip(self.generators, self.states, strict=True):
            if not has_state(source, state):
                self.refusal = self.refusal or JitError(
                    f"The function draws from {label}, so every compiled call would get the same numbers. "
                    "Draw them outside and pass them in, or use the library's own, such as F.dropout."
                )

    def before_draw(self) -> None:
        """Checks that only random ops have drawn from the library's generator."""
        if not has_state(generator(), self.expected):
            self.unrecorded = DIRECT_DRAW

    def after_draw(self) -> None:
        self.expected = state_of(generator())

    def on_function(self, module: str, qualified_name: str) -> None:
        if module == manual_seed.__module__:
            self.unrecorded = DIRECT_DRAW
        elif (module, qualified_name) == ("threading", "Thread.start") or qualified_name.endswith("submit"):
            self.unrecorded = "it hands work to another thread, where that is not recorded"

    def on_builtin(self, function: BuiltinFunctionType) -> None:
        name = function.__name__
        home = function.__module__ or function.__qualname__.partition(".")[0]
        if self.refusal is None and (name == "input" or (home in SOURCES and name not in HARMLESS)):
            self.refusal = at_users_line(
                f"The function reads {name}(), which a compiled call would not do again. Call it "
                "outside, and pass in what is needed."
            )
