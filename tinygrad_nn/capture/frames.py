"""The user's running lines and variables, read from Python's stack."""

import itertools
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ..ir import Line
from ..ops import conversions
from .origins import Origin, is_local, is_users, origin_of


def frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    """The frame and its callers, innermost first."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def user_frames() -> Iterator[FrameType]:
    """The running frames of user code, innermost first."""
    return (frame for frame in frames_from(sys._getframe(1)) if is_users(frame.f_code.co_filename))


class NewFrames:
    """Tells the frames that start from now on from those that are running already."""

    def __init__(self) -> None:
        self.earlier = set(user_frames())
        self.first: FrameType | None = None

    def running(self) -> list[FrameType]:
        """The later frames of user code that are running now, innermost first."""
        return list(itertools.takewhile(lambda frame: frame not in self.earlier, user_frames()))

    def note_first(self) -> None:
        """Holds the outermost later frame, so that `first_locals` can be read after it has returned."""
        self.first = self.first or next(reversed(self.running()), None)

    def first_locals(self) -> dict[str, Any]:
        return locals_of(self.first) if self.first else {}


def line_at(frame: FrameType) -> Line:
    return Line(frame.f_code.co_filename, frame.f_lineno)


def user_line() -> Line | None:
    """The innermost running line of user code."""
    return next(map(line_at, user_frames()), None)


def call_stack() -> tuple[int, ...]:
    """The instruction that each frame of user code is at. It is the same for all calls from one loop."""
    return tuple(frame.f_lasti for frame in user_frames())


def user_locals() -> dict[str, Any]:
    """The variables of the innermost running function of user code."""
    return next(map(locals_of, user_frames()), {})


def user_globals() -> dict[str, Any] | None:
    """The globals of the innermost running function of user code."""
    return next((frame.f_globals for frame in user_frames()), None)


def is_called_by_user() -> bool:
    """Whether the function that asks was called directly by user code."""
    return is_users(sys._getframe(2).f_code.co_filename)


def locals_of(frame: FrameType) -> dict[str, Any]:
    """A copy of the frame's variables."""
    local = frame.f_locals
    code = frame.f_code
    if sys.version_info[:2] != (3, 13) or isinstance(local, dict):
        return dict(local)
    # Early releases of Python 3.13 crash on a name that one comprehension captures and another reuses.
    risky = set(code.co_cellvars).intersection(code.co_varnames[code.co_argcount + code.co_kwonlyargcount :])
    names = (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
    return {name: local[name] for name in names if name not in risky and name in local}


def error_lines(error: BaseException) -> list[Line]:
    """The traceback's lines in local code, outermost first. If it has none, all its lines but ours."""
    lines = [Line(frame.f_code.co_filename, n) for frame, n in traceback.walk_tb(error.__traceback__)]
    local = [line for line in lines if is_local(line.file)]
    return local or [line for line in lines if origin_of(line.file) is not Origin.LIBRARY]


def calling_module(packages: tuple[str, ...]) -> str:
    """If one of these packages has called us, the module by which it was entered. Otherwise it is empty."""
    entered = ""
    for frame in frames_from(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if module.startswith(packages):
            entered = module
        elif entered or origin_of(frame.f_code.co_filename) is not Origin.LIBRARY:
            break
    return entered


conversions.calling_module = calling_module
