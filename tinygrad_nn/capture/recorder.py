"""The one recorder. It runs the user's code as usual, and notes each op that touches a Tensor."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np

from ..engine import Array, Interpreter, Op, Tensor, current_mode
from ..engine.buffers import is_array, snapshot
from ..engine.tensor import wrap
from ..ir.program import Line, Program, Step, Value

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
NOT_THE_USERS = (PACKAGE, os.path.dirname(np.__file__) + os.sep, "<op")
LESSONS = PACKAGE + "notes" + os.sep  # they are written as a user would write them


@functools.cache
def is_users_file(file: str) -> bool:
    return not file.startswith(NOT_THE_USERS) or file.startswith(LESSONS)


def user_frames() -> Iterator[FrameType]:
    """The running frames of code that is neither ours nor NumPy's, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if is_users_file(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def locals_of(frame: FrameType) -> dict[str, Any]:
    """Early releases of Python 3.13 crash on a name that one comprehension captures and another reuses."""
    local, code = frame.f_locals, frame.f_code
    if sys.version_info[:2] != (3, 13) or isinstance(local, dict):
        return dict(local)
    risky = set(code.co_cellvars).intersection(code.co_varnames[code.co_argcount + code.co_kwonlyargcount :])
    names = (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
    return {name: local[name] for name in names if name not in risky and name in local}


class Recorder(Interpreter):
    """Builds `program` inside `with interpreting(recorder)`. Backward passes are recorded as ops too.

    A value is known by the identity of its buffer. The recorder holds every buffer, so each write
    makes a new one, and a Value never changes.
    """

    wants_tensors = True

    def __init__(self) -> None:
        self.program = Program()
        self.values: dict[int, tuple[Array, Value]] = {}

    def value_of(self, x: Array) -> Value:
        """The Value that a Tensor or an array holds now. One not seen before has no step."""
        buffer = x._read() if isinstance(x, Tensor) else snapshot(x)
        if id(buffer) not in self.values:
            self.values[id(buffer)] = buffer, self.first_seen(x, buffer)
        value = self.values[id(buffer)][1]
        if isinstance(x, Tensor) and x.name is not None:
            value.name = x.name
        return value

    def first_seen(self, x: Array, buffer: Array) -> Value:
        """Makes the Value for an input or a constant."""
        return Value(buffer)

    def call(self, op: Op, args: tuple[Any, ...]) -> Any:
        if not any(isinstance(arg, Tensor) for arg in args):
            return super().call(op, args)
        recorded, passed = [], []
        for arg in args:
            if isinstance(arg, Tensor) or is_array(arg):
                value = self.value_of(arg)
                # The op is handed the Value's own buffer, so what its rules keep is known again later.
                arg = wrap(value.example, arg._node if isinstance(arg, Tensor) else None)
                recorded.append(value)
            else:
                recorded.append(snapshot(arg))
            passed.append(arg)
        result = super().call(op, tuple(passed))
        kept = result._array
        # An op may return its input, or NumPy's one True: the result needs an identity of its own.
        result._array = kept.view() if is_array(kept) else np.array(kept)
        out = Value(result._array)
        self.values[id(out.example)] = out.example, out
        if not isinstance(kept, np.bool_):
            self.values.setdefault(id(kept), (kept, out))
        frame = next(user_frames(), None)
        line = frame and Line(frame.f_code.co_filename, frame.f_lineno)
        out.step = Step(op, tuple(recorded), out, current_mode().tracking, line)
        self.program.steps.append(out.step)
        return result
