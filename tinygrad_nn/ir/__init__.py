"""The one form of a recorded computation, with the analyses that `check`, `explain` and `jit` share."""

from .program import Line, Program, Step, Value

__all__ = ["Line", "Program", "Step", "Value"]
