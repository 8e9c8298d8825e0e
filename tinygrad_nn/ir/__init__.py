"""The one form of a recorded computation, with the analyses that `check`, `explain` and `jit` share."""

# `name as name` tells type checkers that the name is exported.
# ruff: noqa: I001
from .program import Line as Line, Program as Program, Step as Step, Value as Value
