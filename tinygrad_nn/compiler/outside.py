"""Notices a recorded function that draws on what no replay would: a generator, the clock, a file."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable
from threading import Thread
from types import FrameType
from typing import Any

from ..engine import Tensor
from ..ops.conversions import to_format, to_text
from ..randomness import generator, manual_seed
from .code import is_users
from .errors import JitError, at_users_line

SOURCES = {"time", "posix", "nt", "io", "_io", "datetime"}  # modules and classes
HARMLESS = {"sleep", "fspath", "write", "flush"}
NOTABLE = {"submit", *(f.__code__.co_name for f in (to_text, to_format, manual_seed, Thread.start))}
DIRECT_DRAW = "it seeds or draws from the library's generator, other than through an op"


def state_of(source: Any) -> bytes:
    source = getattr(source, "bit_generator", source) if not hasattr(source, "get_state") else source
    getter = getattr(source, "get_state", None) or getattr(source, "getstate", None)
    return pickle.dumps(getter() if getter else source.state)


class Outside:
    """Keeps watch for the length of a `with` block, and then puts the library's generator back."""

    def __init__(self, generators: dict[str, Any]) -> None:
        self.generators = {label: source for label, source in generators.items() if source is not generator()}
        self.refusal: JitError | None = None
        self.unseen: str | None = None  # what the function did that is sound, but is not in the recording
        self.is_profiling = sys.getprofile() is None  # a running profiler could not be put back
        self.on_text: Callable[[Tensor], None] = lambda tensor: None  # it is about to be printed

    def __enter__(self) -> Outside:
        self.states = {label: state_of(source) for label, source in self.generators.items()}
        self.first = self.expected = generator().bit_generator.state
        if self.is_profiling:
            sys.setprofile(self.on_event)
        return self

    def __exit__(self, *exception: object) -> None:
        if self.is_profiling:
            sys.setprofile(None)
        self.before_draw()
        if generator().bit_generator.state != self.first:
            generator().bit_generator.state = self.first
        for label, source in self.generators.items():
            if state_of(source) != self.states[label]:
                self.refusal = self.refusal or JitError(
                    f"The function draws from {label}, so every compiled call would get the same numbers. "
                    "Draw them outside and pass them in, or use the library's own, such as F.dropout."
                )

    def before_draw(self) -> None:
        if generator().bit_generator.state != self.expected:
            self.unseen = DIRECT_DRAW

    def after_draw(self) -> None:
        self.expected = generator().bit_generator.state

    def on_event(self, frame: FrameType, event: str, function: Any) -> None:
        """Python calls this several times for each op, so it leaves early."""
        if event == "call" and frame.f_code.co_name in NOTABLE:
            self.on_call(frame)
        elif event == "c_call" and (is_users(frame.f_code.co_filename) or is_fresh_seed(function, frame)):
            self.on_builtin(function)

    def on_call(self, frame: FrameType) -> None:
        code = frame.f_code
        if code is to_text.__code__ or code is to_format.__code__:
            self.on_text(frame.f_locals["tensor"])
        elif code is manual_seed.__code__:
            self.unseen = DIRECT_DRAW
        elif code is Thread.start.__code__ or code.co_name == "submit":
            self.unseen = "it hands work to another thread, where that is not recorded"

    def on_builtin(self, function: Any) -> None:
        name = function.__name__
        home = function.__module__ or function.__qualname__.partition(".")[0]
        if self.refusal is None and (name == "input" or (home in SOURCES and name not in HARMLESS)):
            self.refusal = at_users_line(
                f"The function reads {name}(), which a compiled call would not do again. Call it "
                "outside, and pass in what is needed."
            )


def is_fresh_seed(function: Any, frame: FrameType | None) -> bool:
    """As for `np.random.default_rng()`, and not for a module that is being imported."""
    while function is os.urandom and frame is not None and "importlib" not in frame.f_code.co_filename:
        if is_users(frame.f_code.co_filename):
            return True
        frame = frame.f_back
    return False
