"""Tracers: Tensors that stand for arrays and NumPy's scalars while a function is recorded.

To the user's code a tracer answers as its value would, or else the recording is refused.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...capture.frames import is_called_by_user
from ...capture.tracing_numpy import type_proxy
from ...engine import Array, Tensor, wrap

IN_PLACE = "iadd isub imul itruediv ifloordiv imod ipow iand ior ixor"


class Tracer(Tensor):
    """It stands for an array. Being of a subclass, it is changed in place by `+=` even if it is 0-d."""

    def _example(self) -> Any:
        """A value of the type that the plain call would have here."""
        return self._array

    def __getattribute__(self, name: str) -> Any:
        if (name[0] != "_" or name.startswith("__")) and name[:7] != "__array" and is_called_by_user():
            found = getattr(self._example(), name)  # the same AttributeError as in the plain call
            if name == "__class__":
                return found
            if not hasattr(Tensor, name) or name in ("data", "__doc__"):
                self._reveal(f".{name}")
                return found
        return object.__getattribute__(self, name)

    def __hash__(self) -> int:
        self._reveal("A set or a dict")
        return hash(self._example())

    def __repr__(self) -> str:
        self._reveal("text")
        return repr(self._example())

    def __format__(self, spec: str) -> str:
        self._reveal("text")
        return format(self._example(), spec)

    def __str__(self) -> str:
        return format(self)


class ScalarTracer(Tracer):
    """It stands for one of NumPy's scalars, for which `+=` makes a new one."""

    def _example(self) -> Any:
        return np.asarray(self._array)[()] if type(self._array) is np.ndarray else self._array

    def __setitem__(self, index: object, value: object) -> None:
        raise TypeError("A NumPy scalar does not support item assignment.")

    def __deepcopy__(self, memo: object = None) -> Tensor:
        return self

    __copy__ = __deepcopy__


for name in IN_PLACE.split():
    setattr(ScalarTracer, f"__{name}__", lambda self, other: NotImplemented)


def new_tracer(array: Array, kind: type[Tracer] = Tracer) -> Any:
    tracer = wrap(array)
    tracer.__class__ = kind
    return tracer


def on_examples(original: Callable[..., Any]) -> Callable[..., Any]:
    """A test of a value's type, which answers the user about a tracer as it would in the plain call."""

    def test(x: object, *args: object) -> Any:
        answer = original(x._example() if isinstance(x, Tracer) and is_called_by_user() else x, *args)
        return TYPE_TESTS[id(type)] if answer is type else answer

    return test


TYPE_TESTS: dict[int, Any] = {id(test): on_examples(test) for test in (isinstance, np.isscalar, np.iterable)}
TYPE_TESTS[id(type)] = type_proxy(type, on_examples(type))


def shared(name: str) -> Any:
    """A property that reads and writes the owner's attribute of this name."""
    return property(
        lambda self: getattr(self._owner, name), lambda self, value: setattr(self._owner, name, value)
    )


class DataOf(Tracer):
    """A tensor's `.data`: the same values, now and after a write to either, but outside the graph."""

    _array = shared("_array")
    _version = shared("_version")
    _constant = shared("_constant")

    def __init__(self, owner: Tensor) -> None:
        self._owner = owner
        self._node = None
        self._settled = True

    def _point_at(self, node: Any) -> None:
        self._constant = None


def data_of(tensor: Tensor) -> Tensor:
    """The tracer for a tensor's `.data`."""
    view = tensor._view
    return DataOf(tensor) if view is None else view.of_array(DataOf(view.root))
