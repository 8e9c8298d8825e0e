"""An array that remembers how it was computed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias

import numpy as np

from .. import ops  # the one import that points upwards: ops make Tensors, and Tensor's methods call ops
from .accumulation import backward
from .buffers import holds_numbers, is_on_gpu, real_array
from .graph import Array, Axis, GraphError, Node, Shape
from .interpreters import current_mode, is_recording, tracking
from .pytorch_hints import with_pytorch_hints
from .storage import Storage, fitted, require_constant

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray
    from typing_extensions import TypeVar

    Operand: TypeAlias = "Tensor | ArrayLike"
    # With this default, mypy does not take `np.exp(t)` or `array @ t` for a plain array.
    ScalarT = TypeVar("ScalarT", bound=np.generic, default=Any)
else:
    from typing import TypeVar

    ScalarT = TypeVar("ScalarT")


def wrap(array: Array, node: Node | None = None) -> Tensor:
    """A Tensor around an array that nothing will change, with no copy."""
    tensor = object.__new__(Tensor)
    tensor._array, tensor._node, tensor._settled = array, node, True
    return tensor


@with_pytorch_hints
class Tensor(Storage, Generic[ScalarT]):
    """A copy of `data`. With `requires_grad=True`, `backward()` fills in its `.grad`.

    >>> x = tn.Tensor([1.0, 2.0], requires_grad=True)
    >>> np.sum(x**2).backward()
    >>> x.grad
    array([2., 4.])
    """

    _wrap = staticmethod(wrap)

    def __init__(
        self,
        data: Operand,
        requires_grad: bool = False,
        dtype: DTypeLike | None = None,
        name: str | None = None,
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
        if isinstance(array, Tensor):  # an interpreter's tracer
            array = array._array
        self._array, self._node, self._settled, self._name = array, None, True, name
        if requires_grad:
            self._point_at(Node(None, array, (), []))

    # Gradients.

    def backward(
        self, grad: Operand | None = None, retain_graph: bool = False, create_graph: bool = False
    ) -> None:
        """Adds this tensor's gradient to the `.grad` of each leaf and each named tensor behind it.

        >>> x = tn.Tensor([1.0, 2.0], requires_grad=True)
        >>> (x * x).backward([1.0, 10.0])  # the upstream gradient, which a scalar does not need
        >>> x.grad
        array([ 2., 40.])
        """
        backward(self, grad, retain_graph, create_graph)

    @property
    def grad(self) -> Array:
        """None, or an array of this tensor's shape and dtype. It accumulates until set to None."""
        if interpreter := current_mode().interpreter:
            interpreter.use_grad(self, replacing=False)
        return self._grad

    @grad.setter
    def grad(self, value: Array) -> None:
        if value is not None and value is self._grad:  # as in the last part of `p.grad *= 2`
            return
        if interpreter := current_mode().interpreter:
            interpreter.use_grad(self, replacing=True)
        if value is not None:
            if is_recording():
                value = np.zeros_like(self) + fitted(self, value, ".grad", keep_tensor=True)
            else:
                value = fitted(self, value, ".grad")
        self._grad = value

    @property
    def requires_grad(self) -> bool:
        """Whether it is tracked, so that ops on it add to the graph."""
        return self._is_tracked()

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        self._set_tracked(wanted)

    @property
    def name(self) -> str | None:
        """The name that drawings and formulas show."""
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

    # The values, and their attributes.

    @property
    def data(self) -> Array:
        """The values themselves. Writes change the tensor, and never a graph that has used it."""
        return self._lend()

    @data.setter
    def data(self, value: Array) -> None:
        if (self if self._view is None else self._view.root)._is_computed():
            raise GraphError(
                "This tensor was computed from tracked ones, so its gradient would miss a change to "
                ".data. Write t[...] = value, which is differentiable, or change t.detach()."
            )
        require_constant(value, "Setting .data")
        with tracking(False):
            self[...] = fitted(self, value, ".data", keep_tensor=True)

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self._array.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._array.ndim

    @property
    def size(self) -> int:
        """The number of entries."""
        return self._array.size

    @property
    def dtype(self) -> np.dtype[ScalarT]:
        """The type of the entries."""
        return self._array.dtype

    @property
    def itemsize(self) -> int:
        """The bytes in one entry."""
        return self._array.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all the entries."""
        return self._array.nbytes

    @property
    def device(self) -> str:
        """Where the values are: "cpu" or "cuda"."""
        return "cuda" if is_on_gpu(self._array) else "cpu"

    # Operators. Each is an op, with its rule in `ops/`.

    def __add__(self, other: Operand) -> Tensor:
        return ops.add(self, other)

    def __radd__(self, other: Operand) -> Tensor:
        return ops.add(other, self)

    def __iadd__(self, other: Operand) -> Self:
        return ops.views.in_place(ops.add, self, other)

    def __sub__(self, other: Operand) -> Tensor:
        return ops.subtract(self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return ops.subtract(other, self)

    def __isub__(self, other: Operand) -> Self:
        return ops.views.in_place(ops.subtract, self, other)

    def __mul__(self, other: Operand) -> Tensor:
        return ops.multiply(self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return ops.multiply(other, self)

    def __imul__(self, other: Operand) -> Self:
        return ops.views.in_place(ops.multiply, self, other)

    def __truediv__(self, other: Operand) -> Tensor:
        return ops.divide(self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return ops.divide(other, self)

    def __itruediv__(self, other: Operand) -> Self:
        return ops.views.in_place(ops.divide, self, other)

    def __floordiv__(self, other: Operand) -> Tensor:
        return ops.floor_divide(self, other)

    def __rfloordiv__(self, other: Operand) -> Tensor:
        return ops.floor_divide(other, self)

    def __ifloordiv__(self, other: Operand) -> Self:
        return ops.views.in_place(ops.floor_divide, self, other)

    def __mod__(self, other: Operand) -> Tensor:
        return ops.remainder(self, other)

    def __rmod__(self, other: Operand) -> Tensor:
        return ops.remainder(other, self)

    def __imod__(self, other: Operand) -> Self:
        return ops.views.in_place(ops.remainder, self, other)

    def __pow__(self, other: Operand) -> Tensor:
        return ops.power(self, other)

    def __rpow__(self, other: Operand) -> Tensor:
        return ops.power(other, self)

    def __ipow__(self, other: Operand) -> Self:
        return ops.views.in_place(ops.power, self, other)

    def __matmul__(self, other: Operand) -> Tensor:
        return ops.matmul(self, other)

    def __rmatmul__(self, other: Operand) -> Tensor:
        return ops.matmul(other, self)

    def __imatmul__(self, other: Operand) -> Self:
        return ops.views.in_place(ops.matmul, self, other)

    def __and__(self, other: Operand) -> Tensor:
        return ops.bitwise_and(self, other)

    def __rand__(self, other: Operand) -> Tensor:
        return ops.bitwise_and(other, self)

    def __iand__(self, other: Operand) -> Self:
        return ops.views.in_place(ops.bitwise_and, self, other)

    def __or__(self, other: Operand) -> Tensor:
        return ops.bitwise_or(self, other)

    def __ror__(self, other: Operand) -> Tensor:
        return ops.bitwise_or(other, self)

    def __ior__(self, other: Operand) -> Self:
        return ops.views.in_place(ops.bitwise_or, self, other)

    def __xor__(self, other: Operand) -> Tensor:
        return ops.bitwise_xor(self, other)

    def __rxor__(self, other: Operand) -> Tensor:
        return ops.bitwise_xor(other, self)

    def __ixor__(self, other: Operand) -> Self:
        return ops.views.in_place(ops.bitwise_xor, self, other)

    def __divmod__(self, other: Operand) -> tuple[Tensor, Tensor]:
        return ops.load_all().divmod(self, other)

    def __rdivmod__(self, other: Operand) -> tuple[Tensor, Tensor]:
        return ops.load_all().divmod(other, self)

    def __neg__(self) -> Tensor:
        return ops.negative(self)

    def __pos__(self) -> Tensor:
        return ops.positive(self)

    def __abs__(self) -> Tensor:
        return ops.absolute(self)

    def __invert__(self) -> Tensor:
        return ops.invert(self)

    def __round__(self, decimals: int = 0) -> Tensor:
        return ops.round(self, decimals)

    def __lt__(self, other: Operand) -> Tensor:
        return ops.less(self, other)

    def __le__(self, other: Operand) -> Tensor:
        return ops.less_equal(self, other)

    def __gt__(self, other: Operand) -> Tensor:
        return ops.greater(self, other)

    def __ge__(self, other: Operand) -> Tensor:
        return ops.greater_equal(self, other)

    # Python compares by identity with what holds no numbers, so `t == None` and `t in layers` work.
    def __eq__(self, other: object) -> Tensor:  # type: ignore[override]
        return ops.equal(self, other) if holds_numbers(other) else NotImplemented

    def __ne__(self, other: object) -> Tensor:  # type: ignore[override]
        return ops.not_equal(self, other) if holds_numbers(other) else NotImplemented

    __hash__ = object.__hash__

    def __getitem__(self, index: object) -> Tensor:
        return ops.indexing.read(self, index)

    def __setitem__(self, index: object, value: Operand) -> None:
        ops.indexing.write(self, index, value)

    def __len__(self) -> int:
        return ops.indexing.length(self)

    def __iter__(self) -> Iterator[Tensor]:
        return (ops.indexing.read(self, i) for i in range(len(self)))

    def __contains__(self, value: Operand) -> bool:
        return bool((self == value).any())

    # Functions of each entry.

    def abs(self) -> Tensor:
        """The absolute value."""
        return ops.abs(self)

    def exp(self) -> Tensor:
        """eˣ."""
        return ops.exp(self)

    def log(self) -> Tensor:
        """The natural logarithm."""
        return ops.log(self)

    def sqrt(self) -> Tensor:
        """The square root."""
        return ops.sqrt(self)

    def sin(self) -> Tensor:
        """The sine."""
        return ops.sin(self)

    def cos(self) -> Tensor:
        """The cosine."""
        return ops.cos(self)

    def tanh(self) -> Tensor:
        """The hyperbolic tangent."""
        return ops.tanh(self)

    def sigmoid(self) -> Tensor:
        """The logistic function, 1 / (1 + e⁻ˣ)."""
        return ops.sigmoid(self)

    def relu(self) -> Tensor:
        """max(x, 0)."""
        return ops.relu(self)

    def conj(self) -> Tensor:
        """A copy, since a Tensor is real."""
        return ops.load_all().conj(self)

    def conjugate(self) -> Tensor:
        """The same as `conj`."""
        return self.conj()

    def round(self, decimals: int = 0) -> Tensor:
        """The values rounded to so many decimals."""
        return ops.round(self, decimals)

    def clip(
        self,
        a_min: Operand | None = None,
        a_max: Operand | None = None,
        *,
        min: Operand | None = None,
        max: Operand | None = None,
    ) -> Tensor:
        """The values held between two bounds, either of which may be None."""
        return ops.clip(self, a_min, a_max, min=min, max=max)

    # Reductions, and other functions along an axis.

    def sum(self, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Tensor:
        """The sum over the given axes, or all of them."""
        return ops.sum(self, axis, dtype, keepdims=keepdims)

    def mean(self, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Tensor:
        """The mean over the given axes, or all of them."""
        return ops.mean(self, axis, dtype, keepdims=keepdims)

    def prod(self, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Tensor:
        """The product over the given axes, or all of them."""
        return ops.prod(self, axis, dtype, keepdims=keepdims)

    def var(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        correction: float | None = None,
    ) -> Tensor:
        """The variance, with the sum of squares divided by n − ddof."""
        return ops.load_all().var(self, axis, dtype, ddof=ddof, keepdims=keepdims, correction=correction)

    def std(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        correction: float | None = None,
    ) -> Tensor:
        """The standard deviation, with the sum of squares divided by n − ddof."""
        return ops.load_all().std(self, axis, dtype, ddof=ddof, keepdims=keepdims, correction=correction)

    def max(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
        """The largest entry. Equal entries share the gradient."""
        return ops.max(self, axis, keepdims=keepdims)

    def min(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
        """The smallest entry. Equal entries share the gradient."""
        return ops.min(self, axis, keepdims=keepdims)

    def any(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
        """Whether some entry is not 0."""
        return ops.any(self, axis, keepdims=keepdims)

    def all(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
        """Whether no entry is 0."""
        return ops.all(self, axis, keepdims=keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        """The position of the first largest entry."""
        return ops.argmax(self, axis, keepdims=keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        """The position of the first smallest entry."""
        return ops.argmin(self, axis, keepdims=keepdims)

    def cumsum(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
        """The running sum."""
        return ops.load_all().cumsum(self, axis, dtype)

    def cumprod(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
        """The running product."""
        return ops.load_all().cumprod(self, axis, dtype)

    def softmax(self, axis: Axis = -1) -> Tensor:
        """eˣ over its sum along an axis."""
        return ops.softmax(self, axis)

    def log_softmax(self, axis: Axis = -1) -> Tensor:
        """The logarithm of `softmax`, finite even where that rounds to 0."""
        return ops.log_softmax(self, axis)

    def logsumexp(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        """log Σ eˣ, without overflow."""
        return ops.logsumexp(self, axis, keepdims)

    def dot(self, b: Operand) -> Tensor:
        """NumPy's `dot`, which for matrices is their product."""
        return ops.dot(self, b)

    def trace(
        self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
    ) -> Tensor:
        """The sum along a diagonal."""
        return ops.load_all().trace(self, offset, axis1, axis2, dtype)

    # Shapes, dtypes and devices.

    @property
    def T(self) -> Tensor:
        """A view with the axes reversed."""
        return ops.transpose(self)

    @property
    def mT(self) -> Tensor:
        """A view with the last two axes exchanged."""
        return ops.matrix_transpose(self)

    @property
    def real(self) -> Tensor:
        """The tensor itself, since a Tensor is real."""
        return ops.load_all().real(self)

    @property
    def imag(self) -> Tensor:
        """Zeros, since a Tensor is real."""
        return ops.load_all().imag(self)

    def reshape(self, *shape: int | Sequence[int], order: str = "C") -> Tensor:
        """The same entries in another shape. One size may be −1."""
        return ops.reshape(self, ops.shapes.packed(shape), order)

    def transpose(self, *axes: int | Sequence[int] | None) -> Tensor:
        """A view with the axes reversed, or in the order given. To exchange two, use `swapaxes`."""
        return ops.transpose(self, ops.shapes.new_order(self, axes))

    def swapaxes(self, axis1: int, axis2: int) -> Tensor:
        """A view with two axes exchanged."""
        return ops.swapaxes(self, axis1, axis2)

    def squeeze(self, axis: Axis = None) -> Tensor:
        """A view with axes of size 1 removed."""
        return ops.squeeze(self, axis)

    def ravel(self, order: str = "C") -> Tensor:
        """The entries as a vector, which is a view where they lie in that order already."""
        return ops.ravel(self, order)

    def flatten(self, order: str = "C") -> Tensor:
        """A copy of the entries as a vector."""
        return ops.flatten(self, order)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        """A read-only view of a diagonal."""
        return ops.load_all().diagonal(self, offset, axis1, axis2)

    def repeat(self, repeats: Operand, axis: int | None = None) -> Tensor:
        """Each entry repeated along an axis. For whole copies, use `np.tile`."""
        return ops.load_all().repeat(self, repeats, axis)

    def copy(self, order: str = "C") -> Tensor:
        """A differentiable copy."""
        return ops.copy(self, order)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Tensor:
        """The values in another dtype."""
        return ops.astype(self, dtype, copy)

    def to(self, device: DTypeLike | None = None, dtype: DTypeLike | None = None) -> Tensor:
        """The tensor on the device "cpu" or "cuda", in another dtype, or both."""
        return ops.to(self, device, dtype)

    # Selecting and sorting.

    def take(self, indices: Operand, axis: int | None = None, *, mode: str = "raise") -> Tensor:
        """The entries at the given positions along an axis."""
        return ops.load_all().take(self, indices, axis, mode=mode)

    def compress(self, condition: Operand, axis: int | None = None) -> Tensor:
        """The positions along an axis at which a vector of conditions holds."""
        return ops.load_all().compress(condition, self, axis)

    def choose(self, choices: Sequence[Operand] | Tensor | NDArray[Any], *, mode: str = "raise") -> Tensor:
        """At each entry, that of the choice that this tensor names."""
        return ops.load_all().choose(self, list(choices), mode=mode)

    def argsort(
        self, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
    ) -> Tensor:
        """The positions that would sort it."""
        return ops.load_all().argsort(self, axis, kind, stable=stable)

    def argpartition(self, kth: Operand, axis: int | None = -1) -> Tensor:
        """Positions that would put the kth smallest entry in its sorted place."""
        return ops.load_all().argpartition(self, kth, axis)

    def searchsorted(self, values: Operand, side: str = "left", sorter: Operand | None = None) -> Tensor:
        """Where values would go in this sorted vector."""
        return ops.load_all().searchsorted(self, values, side, sorter)

    def sort(self, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
        """Sorts in place, as an array's method does. `np.sort(t)` returns a new tensor."""
        self[...] = ops.load_all().sort(self, axis, kind, stable=stable)

    def partition(self, kth: Operand, axis: int = -1) -> None:
        """`np.partition`, in place."""
        self[...] = ops.load_all().partition(self, kth, axis)

    def fill(self, value: Operand) -> None:
        """Sets every entry to one value, in place.

        >>> t = tn.zeros(2)
        >>> t.fill(7)
        >>> t
        Tensor([7., 7.])
        """
        self[...] = value

    def nonzero(self) -> tuple[NDArray[np.intp], ...]:
        """For each axis, the positions of the entries that are not zero.

        >>> tn.Tensor([0.0, 3.0, 4.0]).nonzero()
        (array([1, 2]),)
        """
        return np.nonzero(self)

    # The ways out of the graph. All but the first three refuse a tracked tensor, or lose no gradient.

    def detach(self) -> Tensor:
        """The same values, outside the graph."""
        return ops.detach(self)

    def numpy(self) -> NDArray[Any]:
        """A copy of the values, as a NumPy array outside the graph.

        >>> tn.Tensor([1.0, 2.0], requires_grad=True).numpy()
        array([1., 2.])
        """
        return ops.conversions.numpy(self)

    def item(self, *position: int | tuple[int, ...]) -> Any:
        """The one value, or that at a position, as a Python number outside the graph.

        >>> tn.Tensor([1.0, 2.0], requires_grad=True).sum().item()
        3.0
        """
        return ops.conversions.item(self, *position)

    def tolist(self) -> Any:
        """The values as nested lists. For a tracked tensor, write `t.numpy().tolist()`.

        >>> tn.Tensor([[1, 2]]).tolist()
        [[1, 2]]
        """
        return ops.conversions.tolist(self)

    def __float__(self) -> float:
        return ops.conversions.to_float(self)

    def __int__(self) -> int:
        return int(ops.conversions.revealed(self, "int()").item())

    def __index__(self) -> int:
        return ops.conversions.to_index(self)

    def __bool__(self) -> bool:
        return bool(ops.conversions.revealed(self, "a branch"))

    def __repr__(self) -> str:
        return ops.conversions.to_text(self)

    def __format__(self, spec: str) -> str:
        return ops.conversions.to_format(self, spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return ops.conversions.to_pickle(self)

    def __copy__(self) -> Tensor:
        return ops.conversions.duplicate(self)

    def __deepcopy__(self, memo: object) -> Tensor:
        return ops.conversions.duplicate(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return ops.conversions.to_array(self, dtype, copy)

    # NumPy calls these in place of its own functions, which is why `np.exp(t)` is differentiable.

    __array_priority__ = 1000
    __pandas_priority__ = 5000  # above a DataFrame's, so that pandas leaves its operators to us

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return ops.dispatch.array_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: object, args: Any, kwargs: dict[str, Any]) -> Any:
        return ops.dispatch.array_function(self, function, args, kwargs)
