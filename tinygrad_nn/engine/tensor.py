"""An array that remembers where it came from. `ops` gives it its operators and methods."""

from __future__ import annotations

import weakref
from sys import getrefcount
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .buffers import beside, is_array, is_private, read_only, real_array, snapshot
from .graph import Array, GraphError, Node, Shape
from .mode import current_mode, differentiated, tracking

WEIGHTS_REPAIR = (
    "For the gradient of a module's weights, call loss.backward() and read each parameter's .grad, or "
    "compute with the argument itself, as in F.linear(x, W)."
)
_later: Any = None  # tells type checkers of the operators that `ops` adds


class Tensor:
    """A copy of `data`. With `requires_grad=True`, `backward()` fills in its `.grad`.

    >>> x = tn.Tensor([1.0, 2.0], requires_grad=True)
    >>> np.sum(x**2).backward()
    >>> x.grad
    array([2., 4.])
    """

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

    def __init__(
        self, data: Any, requires_grad: bool = False, dtype: Any = None, name: str | None = None
    ) -> None:
        if requires_grad not in (False, True, None):
            raise TypeError(
                f"A Tensor's second argument is requires_grad, and {requires_grad!r} is neither True nor "
                "False. Write dtype=... for a dtype, or tn.zeros(shape) for a shape."
            )
        if isinstance(data, Tensor):
            data = data._leave("Tensor()")
        array = data.astype(dtype or data.dtype) if isinstance(data, Tensor) else real_array(data, dtype)
        if requires_grad and array.dtype.kind != "f":
            array = array.astype(np.float64)
        if isinstance(array, Tensor):  # an observer's stand-in
            array = array._array
        self._array, self._node, self._settled, self._name = array, None, True, name
        if requires_grad:
            self._point_at(Node(None, array, (), []))

    @property
    def shape(self) -> Shape:
        return self._array.shape

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def size(self) -> int:
        return self._array.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype

    @property
    def name(self) -> str | None:
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name
        self._point_at(self._node)

    def named(self, name: str) -> Self:
        """Gives it a name, and keeps its gradient in `.grad`.

        >>> z = (tn.Tensor(1.0, requires_grad=True) + 2).named("z")
        >>> (z**2).backward()
        >>> z.grad
        array(6.)
        """
        self.name = name
        return self

    def retain_grad(self) -> Self:
        """Keeps the gradient of a computed tensor in `.grad`.

        >>> z = (tn.Tensor(1.0, requires_grad=True) + 2).retain_grad()
        >>> (z**2).backward()
        >>> z.grad
        array(6.)
        """
        self._retains = True
        self._point_at(self._node)
        return self

    @property
    def requires_grad(self) -> bool:
        if self._view is not None:
            self._read()
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted == self.requires_grad:
            return
        if self._is_computed():
            raise GraphError("Only a leaf can stop being tracked. For a computed tensor, write t.detach().")
        if self.dtype.kind != "f":
            raise TypeError(f"{self.dtype} values have no gradient. Write t.astype(float) first.")
        if self._view is not None:
            self._view, self._settled = None, True
        self._version += 1
        self._point_at(Node(None, self._array, (), []) if wanted else None)

    @property
    def grad(self) -> Array:
        """None, or an array of this tensor's shape and dtype. It accumulates until set to None."""
        if (observer := current_mode().observer) is not None:
            observer.use_grad(self, replacing=False)
        return self._grad

    @grad.setter
    def grad(self, value: Array) -> None:
        if (observer := current_mode().observer) is not None:
            observer.use_grad(self, replacing=True)
        if value is not None and value is not self._grad:
            if observer is not None and observer.wants_tensors:
                value = np.zeros_like(self) + self._fitted(value, ".grad", keep_tensor=True)
            else:
                value = self._fitted(value, ".grad")
        self._grad = value

    @property
    def data(self) -> Array:
        """The values themselves. Writes change the tensor, and never a graph that has used it."""
        if (stand_in := self._reveal("data")) is not None:
            return stand_in
        if self._view is not None:
            return self._view.of_array(self._view.root.data)
        if self._is_computed():
            return read_only(self._array if is_array(self._array) else np.array(self._array))
        loan = self._writable().view()
        self._settled = False
        return loan

    @data.setter
    def data(self, value: Array) -> None:
        if (self if self._view is None else self._view.root)._is_computed():
            raise GraphError(
                "This tensor was computed from tracked ones, so its gradient would miss a change to "
                ".data. Write t[...] = value, which is differentiable, or change t.detach()."
            )
        require_constant(value, "Setting .data")
        with tracking(False):
            self[...] = self._fitted(value, ".data", keep_tensor=True)

    def _fitted(self, value: Array, what: str, keep_tensor: bool = False) -> Array:
        if np.shape(value) not in (self.shape, ()):
            raise ValueError(f"{what} must have the tensor's shape {self.shape}, not {np.shape(value)}.")
        if isinstance(value, Tensor):
            value = value.detach().astype(self.dtype) if keep_tensor else value.numpy()
        if keep_tensor:
            return value
        fitted = np.empty_like(self._array)
        fitted[...] = beside(value if is_array(value) else real_array(value), fitted)
        return fitted

    def _is_computed(self) -> bool:
        return self.requires_grad and self._node.op is not None  # type: ignore[union-attr]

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
            self._array = snapshot(self._array) if is_array(self._array) else np.array(self._array)
        self._version += 1
        self._constant = None
        return self._array

    def _point_at(self, node: Node | None) -> None:
        if self._node is not None:
            self._node.owner = None
        self._node, self._constant = node, None
        if node is not None:
            node.name = self._name
            if node.op is None or self._retains or self._name is not None:
                node.owner = weakref.ref(self)

    def _reveal(self, route: str) -> Any:
        observer = current_mode().observer
        return None if observer is None else observer.reveal(self, route)

    def _leave(self, route: str) -> Array:
        """The values, for a route that the user may not know ends the graph."""
        if (stand_in := self._reveal(route)) is not None:
            return stand_in
        array, node = self._read(), self._node
        if node is None or node.finished or not current_mode().tracking:
            return array
        raise TypeError(
            f"{route} would take a tracked tensor out of the graph, and its gradient would be lost. "
            "Write np.exp(t) for math.exp(t), np.stack([t, u]) for np.array([t, u]), array @ t for "
            "array.dot(t), tn.logsumexp for SciPy's, and fill a tn.zeros(...) in place of an array. "
            "To leave on purpose: t.item(), t.numpy() or t.detach()."
        )

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _later
        __pow__ = __rpow__ = __matmul__ = __rmatmul__ = __neg__ = __abs__ = __lt__ = __le__ = __gt__ = _later
        __ge__ = __getitem__ = __setitem__ = __len__ = __iter__ = __float__ = __array__ = _later


def require_constant(value: object, route: str) -> None:
    """Refuses to copy the bare values of a tensor whose gradient a running transform needs."""
    sources = differentiated.get()
    if sources and isinstance(value, Tensor) and value.requires_grad and value._node.depends_on(sources):  # type: ignore[union-attr]
        raise GraphError(
            f"{route} copies only the values of this tensor, which depends on an argument that is being "
            f"differentiated, so that gradient would be lost. {WEIGHTS_REPAIR} If the values should count as "
            "constants, pass t.detach()."
        )


def wrap(array: Array, node: Node | None = None) -> Tensor:
    """A Tensor around an array that nothing will change, with no copy."""
    tensor = object.__new__(Tensor)
    tensor._array, tensor._node, tensor._settled = array, node, True
    return tensor
