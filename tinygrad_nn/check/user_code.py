"""Calling people's functions: the same random numbers each time, and errors that point at their lines."""

from __future__ import annotations

import copy
import inspect
import os
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from ..capture import definition_of, error_lines, text_of
from ..capture.generators import SHARED, has_state, set_state, state_of
from ..capture.walk import Variables
from ..ir import Line
from ..randomness import generator, manual_seed

Function = Callable[..., Any]


class CheckError(ValueError):
    """The check could not be made, so there is no verdict.

    >>> check.compare(lambda w: w, lambda w: w, inputs={"w": np.ones(2)})
    Traceback (most recent call last):
    tinygrad_nn.check.user_code.CheckError: ... has shape (2,), and a cost must be a scalar. ...
    """


class HandError(CheckError):
    """The derivation raised, on inputs that the cost accepted."""


class NoGradientsError(CheckError):
    """Every gradient is missing or None. In grading, that is a wrong answer."""


def place(line: Line) -> str:
    return f"{os.path.basename(line.file)}, line {line.number}"


def quoted(line: Line | None) -> str:
    """The line's text, indented on a line of its own."""
    text = line and text_of(line)
    return f"\n    {text}" if text else ""


def located(line: Line) -> str:
    return f" at {place(line)}:{quoted(line)}"


def described(function: Function) -> str:
    """Such as `cost (my_net.py, line 3)`."""
    line = definition_of(function)
    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    return name if line is None else f"{name} ({place(line)})"


def line_of(error: BaseException) -> Line | None:
    """The user's innermost line in the traceback."""
    return next(reversed(error_lines(error)), None)


def raised(name: str, error: BaseException) -> str:
    """A sentence that gives the error, and the user's line that raised it."""
    line = line_of(error)
    where = f" at {place(line)}" if line else ""
    return f"{name} raised {type(error).__name__}{where}: {error}{quoted(line)}"


def parameters_of(function: Function, or_none: bool = False) -> tuple[list[str], list[str], bool]:
    """The names of its parameters, of those with no default, and whether it takes any keyword."""
    try:
        declared = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        if or_none and callable(function):
            return [], [], False
        raise CheckError(f"Expected a function of named arguments, but got {function!r}.") from None
    named = [p for p in declared if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    required = [p.name for p in named if p.default is p.empty]
    return [p.name for p in named], required, any(p.kind is p.VAR_KEYWORD for p in declared)


def seed_generators() -> None:
    """Seeds the shared generators, so that the verdict on a file can be repeated."""
    manual_seed(0)
    np.random.seed(0)
    random.seed(0)


class Randomness:
    """Ours, NumPy's and Python's generators, and those that the functions reach by name."""

    def __init__(self, *functions: Function | None) -> None:
        self.sources = [generator(), *(source for _, source in SHARED + Variables(*functions).generators)]
        self.states = list(map(state_of, self.sources))

    def rewind(self) -> None:
        for source, state in zip(self.sources, self.states, strict=True):
            set_state(source, state)

    def seed(self, seed: int) -> None:
        """From now on, the three shared generators start each block from this seed."""
        shared = [np.random.default_rng(seed), np.random.RandomState(seed), random.Random(seed)]
        self.states = [*map(state_of, shared), *self.states[3:]]

    def advanced(self) -> Randomness:
        """A copy in which every generator starts each block some draws further on."""
        later = copy.copy(self)
        with self:
            for source in self.sources * 13:
                getattr(source, "random", float)()  # a bit generator moves with its Generator
            later.states = list(map(state_of, self.sources))
        return later

    def __enter__(self) -> None:
        self.rewind()

    def __exit__(self, *exception: object) -> None:
        self.rewind()

    def has_moved(self) -> bool:
        return not all(map(has_state, self.sources, self.states))

    def release_if_unused(self) -> None:
        """Stops rewinding if nothing has been drawn, which saves time."""
        if not self.has_moved():
            self.sources = []
            self.states = []

    def pin(self, function: Function, name: str, *args: Any) -> tuple[Function, Any]:
        """The function made repeatable, and its value at `args`.

        Rewinding takes longer than a small cost does, so one that draws nothing is left as it is.
        """
        with self:
            first = function(*args)
            draws = self.has_moved()

        def pinned(*args: Any) -> Any:
            self.rewind()
            return function(*args)

        chosen = pinned if draws else function
        if not first == chosen(*args) == chosen(*args):
            raise CheckError(
                f"{name} is not repeatable: the same inputs gave different results. Seed its random "
                "generator inside it, or pass its dropout mask or other state as an input."
            )
        return chosen, first
