"""Tensors that stand for arrays and Python numbers while a function is recorded."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from enum import Enum
from typing import Any

import numpy as np

from ..engine import Array, Op, Tensor
from ..engine.buffers import is_array
from ..ops.devices import device_of, transfer

# On Python numbers these ops give a Python number again, and this is how they are written.
OPERATORS = {
    "add": "({} + {})", "subtract": "({} - {})", "multiply": "({} * {})", "divide": "({} / {})",
    "power": "({} ** {})", "floor_divide": "({} // {})", "remainder": "({} % {})", "negative": "(-{})",
    "absolute": "abs({})", "equal": "({} == {})", "not_equal": "({} != {})", "less": "({} < {})",
    "less_equal": "({} <= {})", "greater": "({} > {})", "greater_equal": "({} >= {})",
}  # fmt: skip


class Role(Enum):
    """What the plain call would have in a Tensor's place."""

    TENSOR = "a tensor"
    ARRAY = "an array"
    SCALAR = "a NumPy scalar"
    NUMBER = "a Python number"  # held as float64; it takes on the dtype of the array that it meets


def role_of(tensor: Tensor) -> Role:
    return getattr(tensor, "_role", Role.TENSOR)


def role_for(value: Any) -> Role:
    return Role.ARRAY if is_array(value) else Role.NUMBER if is_number(value) else Role.SCALAR


@contextlib.contextmanager
def plain_isinstance(namespaces: dict[int, dict[str, Any]]) -> Iterator[None]:
    """In these globals, `isinstance` answers for a stand-in as it would in the plain call."""

    def answer(x: Any, kind: Any) -> bool:
        role = role_of(x) if isinstance(x, Tensor) else Role.TENSOR
        if role is Role.NUMBER:
            raise TypeError("A stand-in does not know whether it is an int or a float.")
        return isinstance(
            x if role is Role.TENSOR else x._array if role is Role.ARRAY else x._array[()], kind
        )

    for namespace in namespaces.values():
        namespace["isinstance"] = answer
    try:
        yield
    finally:
        for namespace in namespaces.values():
            del namespace["isinstance"]


def is_number(x: Any) -> bool:
    return role_of(x) is Role.NUMBER if isinstance(x, Tensor) else type(x) in (int, float, bool)


def input_places(op: Op, args: tuple[Any, ...]) -> set[int]:
    """Which of the arguments may be arrays, and are not just settings."""
    if op.elementwise:
        return set(range(len(args)))
    places = op.bind(tuple(range(len(args))))
    return {i for name in op.rules for i in np.atleast_1d(places[name])}


def uploaded(op: Op, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Plain arrays and numbers follow a tensor to its GPU, so their stand-ins must too."""
    if op is transfer.op or not any(device_of(arg) == "cuda" for arg in args):  # type: ignore[attr-defined]
        return args
    inputs = input_places(op, args)

    def follows(x: Any) -> bool:
        is_plain = role_of(x) is not Role.TENSOR if isinstance(x, Tensor) else is_array(x)
        return is_plain and device_of(x) == "cpu"

    return tuple(transfer(x, "cpu", "cuda") if i in inputs and follows(x) else x for i, x in enumerate(args))


class ArrayStandIn(Tensor):
    """Being of a subclass, it is changed in place by `+=` even if it is 0-d, as an array is."""


def stand_in(array: Array, role: Role) -> Tensor:
    tensor: Any = object.__new__(ArrayStandIn if role is Role.ARRAY else Tensor)
    tensor._array, tensor._node, tensor._settled, tensor._role = array, None, True, role
    return tensor


def shared(name: str) -> Any:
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
    view = tensor._view
    if view is None:
        return DataOf(tensor)
    return view.of_array(DataOf(view.root))
