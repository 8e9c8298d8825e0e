"""A recorded computation, which `check`, `explain` and `jit` share."""

from .record import Recorder, locals_of, user_frames
from .steps import Line, Program, Step, Value

__all__ = ["Line", "Program", "Recorder", "Step", "Value", "locals_of", "user_frames"]
