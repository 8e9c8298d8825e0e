"""Reports each instruction of user code just before it runs, by means of Python's tracing hook."""

import dis
import functools
import logging
import sys
import weakref
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from .origins import Origin, origin_of

# What these call is not part of the user's computation, even if it is user code.
UNREPORTED = (logging.__file__, "<frozen importlib._bootstrap>")


class Stop(BaseException):
    """Ends the monitored call. No `except Exception` may catch it."""


@functools.lru_cache(maxsize=1024)
def instructions_of(code: CodeType) -> dict[int, dis.Instruction]:
    """The instructions by their offsets. Python reports one with a large argument at its prefix."""
    found: dict[int, dis.Instruction] = {}
    for instruction in reversed(list(dis.get_instructions(code))):
        is_prefix = instruction.opname == "EXTENDED_ARG"
        found[instruction.offset] = found[instruction.offset + 2] if is_prefix else instruction
    return found


def is_generated_for_library(frame: FrameType) -> bool:
    """Whether it is a method such as `__init__` of one of our dataclasses, or any named tuple's `__new__`."""
    module = frame.f_globals.get("__name__", "")
    return frame.f_code.co_filename == "<string>" and module.startswith(("tinygrad_nn.", "namedtuple_"))


def unmonitored(function: Callable[..., Any], *args: Any) -> Any:
    """Returns `function(*args)` with the hook off, which also makes it twice as fast."""
    previous = sys.gettrace()
    sys.settrace(None)
    try:
        return function(*args)
    finally:
        sys.settrace(previous)


class Monitor:
    """Runs a function in this thread, and calls the `on_` methods. A debugger's hook waits meanwhile."""

    is_on = False
    is_stopped = False
    frame: FrameType | None = None  # of the latest instruction, until it returns
    unreported: FrameType | None = None  # a running call, inside which nothing is reported

    def on_instruction(self, frame: FrameType, instruction: dis.Instruction, notes: list[Any]) -> None:
        """May raise `Stop`, and then the instruction does not run. `notes` belongs to the frame."""

    def on_exception(self, kind: type[BaseException]) -> None:
        """An exception has reached user code."""

    def is_unreported(self, frame: FrameType) -> bool:
        """Whether to leave out this call, and all that it calls."""
        return frame.f_code.co_filename in UNREPORTED

    def run(self, function: Callable[[], Any]) -> Any:
        def monitored() -> Any:
            # Python 3.12 reports instructions only after some frame has asked for them.
            sys._getframe().f_trace_opcodes = True
            self.switch(True)
            return function()

        previous = sys.gettrace()
        try:
            return sys.call_tracing(monitored, ())  # at a debugger's prompt, tracing is otherwise off
        finally:
            self.is_on = False
            sys.settrace(previous)

    def switch(self, on: bool) -> None:
        self.is_on = on
        sys.settrace(self.on_call if on else None)

    def on_call(self, frame: FrameType, *_: object) -> Any:
        """The hook for a new frame. It returns the hook for that frame's own events."""
        if self.unreported is not None:
            return None
        origin = origin_of(frame.f_code.co_filename)
        if origin is Origin.LIBRARY or is_generated_for_library(frame):
            return None
        if self.is_unreported(frame):
            self.unreported = frame
        elif origin is Origin.PLATFORM:
            return None
        frame.f_trace = functools.partial(self.on_event, instructions_of(frame.f_code), [])
        frame.f_trace_lines = False
        frame.f_trace_opcodes = self.unreported is None
        return frame.f_trace

    def on_event(
        self,
        instructions: dict[int, dis.Instruction],
        notes: list[Any],
        frame: FrameType,
        event: str,
        arg: Any,
    ) -> Any:
        if frame is self.unreported:
            self.unreported = None if event == "return" else frame
        elif event == "return":
            self.frame = None
        elif event == "exception":
            self.on_exception(arg[0])
        elif event == "opcode":
            instruction = instructions[frame.f_lasti]
            try:
                if not self.is_stopped:
                    self.on_instruction(frame, instruction, notes)
                elif instruction.opname.startswith(("LOAD", "JUMP_BACKWARD")):
                    raise Stop  # a `finally` or an `except` must do nothing either
            except Stop:
                self.is_stopped = True
                # Python removes the hooks when one of them raises. They are set again as this one is freed.
                weakref.finalize(frame.f_trace, self.resume, frame)
                raise
        return frame.f_trace

    def resume(self, frame: FrameType) -> None:
        if self.is_on:
            self.switch(True)
            self.on_call(frame)
