"""Tells which functions the user's code calls, by means of Python's profiling hook."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Container
from types import BuiltinFunctionType, FrameType
from typing import Any

from .frames import frames_from
from .origins import is_users


class CallMonitor:
    """Reports the calls that this thread makes inside a `with` block. Under a profiler it reports none."""

    names: Container[str] = ()  # of the Python functions to report
    is_on = False

    def on_function(self, module: str, qualified_name: str) -> None:
        """Any code is calling a Python function that has one of the `names`."""

    def on_builtin(self, function: BuiltinFunctionType) -> None:
        """User code is calling a function that is written in C."""

    def __enter__(self) -> None:
        if sys.getprofile() is None:  # a running profiler could not be put back
            self.switch(True)

    def __exit__(self, *exception: object) -> None:
        if self.is_on:
            self.switch(False)

    def switch(self, on: bool) -> None:
        self.is_on = on
        sys.setprofile(self.on_event if on else None)

    def unmonitored(self, function: Callable[..., Any], *args: Any) -> Any:
        """Returns `function(*args)`, and reports none of its calls, which makes it twice as fast."""
        if not self.is_on:
            return function(*args)
        self.switch(False)
        try:
            return function(*args)
        finally:
            self.switch(True)

    def on_event(self, frame: FrameType, event: str, function: Any) -> None:
        code = frame.f_code
        if event == "call" and code.co_name in self.names:
            self.on_function(frame.f_globals.get("__name__", ""), code.co_qualname)
        elif event == "c_call" and (
            is_users(code.co_filename) or (function is os.urandom and is_seed(frame))
        ):
            self.on_builtin(function)


def is_seed(frame: FrameType) -> bool:
    """Whether random bytes are for the user, as in `np.random.default_rng()`, and not for an import."""
    for caller in frames_from(frame):
        if "importlib" in caller.f_code.co_filename:
            break
        if is_users(caller.f_code.co_filename):
            return True
    return False
