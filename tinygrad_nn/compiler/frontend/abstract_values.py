"""A recorder that needs about as much memory as the plain call, although it cannot work in place.

It holds no large buffer itself. Once an op has run, a recording needs only the shapes of its operands and
its result, so each large example is replaced by an abstract value, which takes no memory.
"""

import weakref
from typing import Any

import numpy as np

from ...capture import Recorder
from ...engine import Array, Op, Tensor
from ...ir import Value

HELD = 1024  # entries of the largest buffer that the recorder holds


def abstract(array: Array) -> Array:
    """An array of the same shape, dtype and device that takes no memory."""
    return np.broadcast_to(np.zeros_like(array, shape=()), array.shape)


class Identities(dict[int, tuple[Array, Value]]):
    """`Recorder.values`, which knows a large buffer for just as long as something else holds it."""

    def __setitem__(self, key: int, entry: tuple[Array, Value]) -> None:
        if entry[0].size > HELD:
            entry = weakref.ref(entry[0], lambda _: self.pop(key, None)), entry[1]
        super().__setitem__(key, entry)


class AbstractRecorder(Recorder):
    """A Value's example holds real entries only if it is small, an input or a constant."""

    def __init__(self) -> None:
        super().__init__()
        self.values = Identities()

    def value_of(self, x: Array) -> Value:
        value = super().value_of(x)
        if value.step and isinstance(x, Tensor):
            value.example = x._array  # until the op that asked is done
        return value

    def call(self, op: Op, args: tuple[Any, ...]) -> Any:
        """Needs a Tensor among the arguments."""
        result = super().call(op, args)
        step = self.program.steps[-1]
        for value in (*step.operands, step.out):
            release(value)
        return result

    def known_as(self, x: Array) -> Value:
        """As `value_of`, for a caller that does not need the entries."""
        return release(self.value_of(x))


def release(value: Value) -> Value:
    """Frees the entries of a large computed value, and returns it."""
    if value.step and value.size > HELD:
        value.example = abstract(value.example)
    return value
