"""The private part of a Tensor: its array, its node, and the copy-on-write that protects saved values."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from sys import getrefcount
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from .buffers import beside, is_array, is_private, new_array, read_only, real_array, snapshot
from .graph import Array, GraphError, Node
from .interpreters import current_mode, differentiated

if TYPE_CHECKING:
    from .tensor import Tensor

GENERAL_REPAIR = (
    "Write np.exp(t) for math.exp(t), np.stack([t, u]) for np.array([t, u]), array @ t for "
    "array.dot(t), tn.logsumexp for SciPy's, and fill a tn.zeros(...) in place of an array. "
    "To leave on purpose: t.item(), t.numpy() or t.detach()."
)
WEIGHTS_REPAIR = (
    "For the gradient of a module's weights, call loss.backward() and read each parameter's .grad, or "
    "compute with the argument itself, as in F.linear(x, W)."
)


class Storage:
    """The base class of Tensor. The modules beneath tensor.py know a Tensor by this class."""

    __slots__ = ("__dict__", "__weakref__", "_array", "_node", "_settled")
    _array: Array
    _node: Node | None  # None unless tracked
    _settled: bool  # False while its values may change from outside: as a slice, or with .data on loan
    _view: Any = None  # for a slice, how to take it from its root again
    _version = 0  # counts changes, so that slices notice them
    _grad: Array = None
    _name: str | None = None
    _retains = False
    _is_parameter = False  # it is an nn.Parameter
    _constant: Node | None = None  # stands for it in graphs while it is not tracked
    _trail: Any = None  # what the backward pass from here saw, if it was the latest
    _wrap: Callable[..., Tensor]  # `tensor.wrap`, for the modules that cannot import it

    def _is_tracked(self) -> bool:
        if self._view is not None:
            self._read()
        return self._node is not None

    def _set_tracked(self, wanted: bool) -> None:
        if wanted == self._is_tracked():
            return
        if self._is_computed():
            raise GraphError("Only a leaf can stop being tracked. For a computed tensor, write t.detach().")
        if self._array.dtype.kind != "f":
            raise TypeError(f"{self._array.dtype} values have no gradient. Write t.astype(float) first.")
        if self._view is not None:
            self._view = None
            self._settled = True
        self._version += 1
        self._point_at(Node(None, self._array, (), []) if wanted else None)

    def _lend(self) -> Array:
        """The array for `.data`, which its holder may write to."""
        if (tracer := self._reveal("data")) is not None:
            return tracer
        if self._view is not None:
            return self._view.of_array(self._view.root.data)
        if self._is_computed():
            return read_only(self._array if is_array(self._array) else np.array(self._array))
        loan = self._writable().view()
        self._settled = False
        return loan

    def _is_computed(self) -> bool:
        return self._is_tracked() and self._node.op is not None  # type: ignore[union-attr]

    def _on_loan(self) -> bool:
        """Whether an array from `.data` is still held, and so may have been written to."""
        if self._settled:
            return False
        self._version += 1
        self._settled = is_private(getrefcount(self._array), self._array)
        return not self._settled

    def _read(self) -> Array:
        """The present values, in a buffer that nothing will change."""
        if self._view is not None:
            self._view.refresh(self)
        elif self._on_loan():
            return snapshot(self._array)
        return self._array

    def _writable(self) -> Array:
        """The buffer of a tensor that is no slice, made safe to change in place."""
        if self._settled and not is_private(getrefcount(self._array), self._array):
            self._array = new_array(self._array, "K")
        self._version += 1
        self._constant = None
        return self._array

    def _point_at(self, node: Node | None) -> None:
        if self._node is not None:
            self._node.owner = None
        self._node = node
        self._constant = None
        if node is not None:
            node.name = self._name
            if node.op is None or self._retains or self._name is not None:
                node.owner = weakref.ref(cast("Tensor", self))

    def _reveal(self, route: str) -> Any:
        interpreter = current_mode().interpreter
        return None if interpreter is None else interpreter.reveal(cast("Tensor", self), route)

    def _leave(self, route: str, repair: str | None = None) -> Array:
        """The values, for a route that the user may not know ends the graph. `repair` is for the error."""
        if (tracer := self._reveal(route)) is not None:
            return tracer
        array = self._read()
        node = self._node
        if node is None or node.finished or not current_mode().tracking:
            return array
        raise TypeError(
            f"{route} would take a tracked tensor out of the graph, and its gradient would be lost. "
            f"{repair or GENERAL_REPAIR}"
        )


def fitted(tensor: Tensor, value: Array, what: str, keep_tensor: bool = False) -> Array:
    """A value for `.grad` or `.data`, in the tensor's shape and dtype."""
    if np.shape(value) not in (tensor.shape, ()):
        raise ValueError(f"{what} must have the tensor's shape {tensor.shape}, not {np.shape(value)}.")
    if isinstance(value, Storage):
        other = cast("Tensor", value)
        value = other.detach().astype(tensor.dtype) if keep_tensor else other.numpy()
    if keep_tensor:
        return value
    array = np.empty_like(tensor._array)
    array[...] = beside(value if is_array(value) else real_array(value), array)
    return array


def plain(x: Array) -> Array:
    """A Tensor's present values, or anything else as it is."""
    return x._read() if isinstance(x, Storage) else x


def owner_of(node: Node) -> Tensor | None:
    """The Tensor whose `.grad` the node fills, if there is one."""
    return node.owner() if node.owner else None


def ancestors(nodes: Iterable[Node], start: int = 1) -> set[Node]:
    """The nodes, and all that their gradients reach. The search stops at a node of order `start` or older."""
    found = set()
    stack = list(nodes)
    while stack:
        if (node := stack.pop()) not in found:
            found.add(node)
            stack += [parent for parent, _, _ in node.edges or () if node.order < start]
    return found


def require_constant(value: object, route: str) -> None:
    """Refuses to copy the bare values of a tensor whose gradient a running transform needs."""
    if not (isinstance(value, Storage) and (sources := differentiated.get())):
        return
    node = (value if value._view is None else value._view.root)._node  # a slice under no_grad has none
    if node is not None and sources & ancestors([node]):
        raise GraphError(
            f"{route} copies only the values of this tensor, which depends on an argument that is being "
            f"differentiated, so that gradient would be lost. {WEIGHTS_REPAIR} If the values should count as "
            "constants, pass t.detach()."
        )
