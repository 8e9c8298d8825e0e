"""Tracers: Tensors that stand for arrays and Python numbers while a function is recorded."""

from __future__ import annotations

from collections.abc import Container
from enum import Enum
from typing import Any

from ... import ops
from ...capture.recorder import input_positions
from ...engine import Array, Op, Tensor, by_op, op_of
from ...engine.buffers import is_array
from ...ops.devices import device_of, transfer

# On Python numbers these ops give a Python number again, and this is how they are written.
OPERATORS = by_op({
    ops.add: "({} + {})", ops.subtract: "({} - {})", ops.multiply: "({} * {})", ops.divide: "({} / {})",
    ops.power: "({} ** {})", ops.floor_divide: "({} // {})", ops.remainder: "({} % {})",
    ops.negative: "(-{})", ops.absolute: "abs({})", ops.equal: "({} == {})", ops.not_equal: "({} != {})",
    ops.less: "({} < {})", ops.less_equal: "({} <= {})", ops.greater: "({} > {})",
    ops.greater_equal: "({} >= {})",
})  # fmt: skip


class Role(Enum):
    """What the plain call would have in a Tensor's place."""

    TENSOR = "a tensor"
    ARRAY = "an array"
    SCALAR = "a NumPy scalar"
    NUMBER = "a Python number"  # held as float64; it takes on the dtype of the array that it meets


def role_of(tensor: Tensor) -> Role:
    return getattr(tensor, "_role", Role.TENSOR)


def role_for(value: Any) -> Role:
    """The role of a tracer that stands for this value."""
    return Role.ARRAY if is_array(value) else Role.NUMBER if is_number(value) else Role.SCALAR


def plain_isinstance(x: Any, kind: Any) -> bool:
    """`isinstance`, which answers for a tracer as it would in the plain call."""
    role = role_of(x) if isinstance(x, Tensor) else Role.TENSOR
    if role is Role.NUMBER:
        raise TypeError("A tracer does not know whether it is an int or a float.")
    return isinstance(x if role is Role.TENSOR else x._array if role is Role.ARRAY else x._array[()], kind)


def is_number(x: Any) -> bool:
    """Whether it is a Python number, or a tracer for one."""
    return role_of(x) is Role.NUMBER if isinstance(x, Tensor) else type(x) in (int, float, bool)


def array_positions(op: Op, args: tuple[Any, ...]) -> Container[int]:
    """Which of the arguments may be arrays. For an elementwise op, all may."""
    return range(len(args)) if op.elementwise else input_positions(op, args)


def uploaded(op: Op, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Plain arrays and numbers follow a tensor to its GPU, so their tracers must too."""
    if op is op_of(transfer) or not any(device_of(arg) == "cuda" for arg in args):
        return args
    inputs = array_positions(op, args)

    def follows(x: Any) -> bool:
        is_plain = role_of(x) is not Role.TENSOR if isinstance(x, Tensor) else is_array(x)
        return is_plain and device_of(x) == "cpu"

    return tuple(transfer(x, "cpu", "cuda") if i in inputs and follows(x) else x for i, x in enumerate(args))


class ArrayTracer(Tensor):
    """Being of a subclass, it is changed in place by `+=` even if it is 0-d, as an array is."""


def new_tracer(array: Array, role: Role) -> Tensor:
    tensor: Any = object.__new__(ArrayTracer if role is Role.ARRAY else Tensor)
    tensor._array, tensor._node, tensor._settled, tensor._role = array, None, True, role
    return tensor


def shared(name: str) -> Any:
    """A property that reads and writes the owner's attribute of this name."""
    return property(
        lambda self: getattr(self.owner, name), lambda self, value: setattr(self.owner, name, value)
    )


class DataOf(Tensor):
    """A tensor's `.data`: the same values, now and after a write to either, but outside the graph."""

    _array, _version, _constant = shared("_array"), shared("_version"), shared("_constant")

    def __init__(self, owner: Tensor) -> None:
        self.owner, self._role = owner, Role.ARRAY
        self._node, self._settled = None, True

    def _point_at(self, node: Any) -> None:
        self._constant = None


def data_of(tensor: Tensor) -> Tensor:
    """The tracer for a tensor's `.data`."""
    view = tensor._view
    if view is None:
        return DataOf(tensor)
    return view.of_array(DataOf(view.root))
