"""How `fast/` supplies a quicker implementation, without anything beneath it knowing that it exists."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .graph import Array

F = TypeVar("F", bound=Callable[..., Array])

# Each is given an op or a replaceable function just before its first call, so that fast forms load late.
LOADERS: list[Callable[[Any], None]] = []


class Replaceable:
    """A function of plain arrays that is not an op. As on an `Op`, `compute` may be a faster `forward`."""

    def __init__(self, forward: Callable[..., Array]) -> None:
        self.forward = forward
        self.compute = self.first_call

    def first_call(self, *args: Array) -> Array:
        self.compute = self.forward
        for load in LOADERS:
            load(self)
        return self.compute(*args)


def replaceable(forward: F) -> F:
    """Lets `fast/` replace a function. Its arguments must be passed by position."""
    record = Replaceable(forward)

    @functools.wraps(forward)
    def function(*args: Array) -> Array:
        return record.compute(*args)

    vars(function)["op"] = record
    return cast(F, function)
