"""A recorder that needs less memory than the plain call, although it cannot work in place.

It holds no large buffer itself. Since a recording needs only shapes, it may also replace each very large
result by an abstract value: zeros, in memory that all such values share. If anything then reads the entries
of a value that depends on one, the recording is made again with real values.
"""

import weakref
from typing import Any

import numpy as np

from ...capture import Recorder
from ...engine import Array, Interpreter, Op, Tensor
from ...engine.buffers import is_dense
from ...ir import Value
from ..errors import NeedsValues

HELD = 1024  # entries of the largest buffer that the recorder holds
ABSTRACT = 1 << 16  # bytes, from which a result may be made abstract


def abstract(array: Array) -> Array:
    """An array of the same shape, dtype and device that takes no memory."""
    return np.broadcast_to(np.zeros_like(array, shape=()), array.shape)


class Identities(dict[int, tuple[Array, Value]]):
    """`Recorder.values`, which knows a large buffer for just as long as something else holds it."""

    def __setitem__(self, key: int, entry: tuple[Array, Value]) -> None:
        if entry[0].size > HELD:
            entry = weakref.ref(entry[0], lambda _: self.pop(key, None)), entry[1]
        super().__setitem__(key, entry)


class Abstractor(Interpreter):
    """Runs each op for the recorder, and makes a large result abstract."""

    may_abstract = False
    zeros = b""  # the system gives them pages only if they are written to
    made_abstract = False  # in the latest call

    def call(self, op: Op, args: tuple[Any, ...]) -> Any:
        result = super().call(op, args)
        real = result._array if isinstance(result, Tensor) else None
        self.made_abstract = False
        if self.may_abstract and type(real) is np.ndarray and real.nbytes >= ABSTRACT and is_new(real, args):
            if len(self.zeros) < real.nbytes:
                self.zeros = bytes(real.nbytes)
            result._array = zeros = np.ndarray(real.shape, real.dtype, self.zeros, 0, real.strides)
            self.made_abstract = True
            if (node := result._node) is not None:  # its rules may have saved the result
                node.edges = [
                    (parent, rule, tuple([zeros if x is real else x for x in saved]))
                    for parent, rule, saved in node.edges
                ]
        return result


def is_new(array: Array, args: tuple[Any, ...]) -> bool:
    """Whether it is dense, and no view of an argument."""
    if min(array.strides) < 0 or not is_dense(array):
        return False
    return not any(np.may_share_memory(array, x._array) for x in args if isinstance(x, Tensor))


class AbstractRecorder(Recorder, Abstractor):
    """A Value's example holds real entries only if it is small, an input or a constant."""

    def __init__(self) -> None:
        super().__init__()
        self.values = Identities()
        self.abstract_values: set[Value] = set()  # the abstract values, and all that depend on them

    def value_of(self, x: Array) -> Value:
        value = super().value_of(x)
        if value.step and isinstance(x, Tensor):
            value.example = x._array  # until the op that asked is done
        return value

    def call(self, op: Op, args: tuple[Any, ...]) -> Any:
        """Needs a Tensor among the arguments."""
        if self.abstract_values and not op.is_builtin:
            self.need_values(*[arg for arg in args if isinstance(arg, Tensor)])
        with np.errstate(all="ignore" if self.abstract_values else None):
            result = super().call(op, args)
        step = self.program.steps[-1]
        if self.made_abstract or not self.abstract_values.isdisjoint(step.operands):
            self.abstract_values.add(step.out)
        for value in (*step.operands, step.out):
            release(value)
        return result

    def known_as(self, x: Array) -> Value:
        """As `value_of`, for a caller that does not need the entries."""
        return release(self.value_of(x))

    def need_values(self, *tensors: Tensor) -> None:
        """Ends this recording if the entries of any of these tensors are not the real ones."""
        if not self.abstract_values.isdisjoint(map(self.known_as, tensors)):
            raise NeedsValues


def release(value: Value) -> Value:
    """Frees the entries of a large computed value, and returns it."""
    if value.step and value.size > HELD:
        value.example = abstract(value.example)
    return value
