"""A recorder that needs less memory than the plain call, although it cannot work in place.

It holds no large buffer itself. And since a recording needs only shapes, it may hand on each very
large result as a blank: zeros, in memory that all blanks share. Should anything look at a value that
a blank went into, the recording is made again without them.
"""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from ..capture import Recorder
from ..engine import Array, Interpreter, Op, Tensor
from ..ir import Value
from .errors import NeedsValues
from .plan import is_ours

HELD = 1024  # entries
BLANK = 1 << 16  # bytes
NOTHING = bytes(16)


def hollow(array: Array) -> Array:
    """An array of the same shape, dtype and device that takes no memory."""
    if type(array) is np.ndarray:
        return np.ndarray(array.shape, array.dtype, NOTHING, 0, (0,) * array.ndim)
    return np.broadcast_to(np.zeros_like(array, shape=()), array.shape)


class Identities(dict[int, tuple[Array, Value]]):
    """`Recorder.values`, which knows a large buffer for just as long as something else holds it."""

    def __setitem__(self, key: int, entry: tuple[Array, Value]) -> None:
        if entry[0].size > HELD:
            entry = weakref.ref(entry[0], lambda _: self.pop(key, None)), entry[1]
        super().__setitem__(key, entry)

    def setdefault(self, key: int, entry: Any) -> None:  # type: ignore[override]
        if key not in self:
            self[key] = entry


class Blanks(Interpreter):
    """Runs each op for the recorder."""

    may_blank = False
    zeros = b""  # the system gives them pages only if they are written to
    made_blank = False  # in the latest call

    def call(self, op: Op, args: tuple[Any, ...]) -> Any:
        result = super().call(op, args)
        real = result._array if isinstance(result, Tensor) else None
        self.made_blank = False
        if self.may_blank and type(real) is np.ndarray and real.nbytes >= BLANK and is_new(real, args):
            if len(self.zeros) < real.nbytes:
                self.zeros = bytes(real.nbytes)
            result._array = blank = np.ndarray(real.shape, real.dtype, self.zeros, 0, real.strides)
            self.made_blank = True
            if (node := result._node) is not None:  # its rules may have kept the result
                node.edges = [
                    (parent, rule, tuple([blank if x is real else x for x in kept]))
                    for parent, rule, kept in node.edges
                ]
        return result


def is_new(array: Array, args: tuple[Any, ...]) -> bool:
    """Whether it is dense, and no view of an argument."""
    span = sum(stride * (size - 1) for stride, size in zip(array.strides, array.shape, strict=True))
    if min(array.strides) < 0 or span + array.itemsize != array.nbytes:
        return False
    return not any(np.may_share_memory(array, x._array) for x in args if isinstance(x, Tensor))


class LeanRecorder(Recorder, Blanks):
    def __init__(self) -> None:
        super().__init__()
        self.values = Identities()
        self.unreal: set[Value] = set()  # those that a blank went into

    def value_of(self, x: Array) -> Value:
        value = super().value_of(x)
        if value.step is not None and isinstance(x, Tensor):
            value.example = x._array  # until the op that asked is done
        return value

    def call(self, op: Op, args: tuple[Any, ...]) -> Any:
        """Needs a Tensor among the arguments."""
        if self.unreal and not is_ours(op):
            self.need_values(*[arg for arg in args if isinstance(arg, Tensor)])
        if self.unreal:
            with np.errstate(all="ignore"):
                result = super().call(op, args)
        else:
            result = super().call(op, args)
        step = self.program.steps[-1]
        if self.made_blank or (self.unreal and not self.unreal.isdisjoint(step.operands)):
            self.unreal.add(step.out)
        for value in (*step.operands, step.out):
            let_go(value)
        return result

    def known_as(self, x: Array) -> Value:
        return let_go(self.value_of(x))

    def need_values(self, *tensors: Tensor) -> None:
        if not self.unreal.isdisjoint(map(self.known_as, tensors)):
            raise NeedsValues


def let_go(value: Value) -> Value:
    if value.step is not None and value.example.size > HELD:
        value.example = hollow(value.example)
    return value
