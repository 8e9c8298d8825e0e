"""Gives Tensor its operators and methods."""

import functools
from collections.abc import Iterator, Sequence
from numbers import Number
from typing import Any

import numpy as np

from ..engine import Array, Tensor, current_mode
from ..engine.backward import backward
from ..engine.buffers import is_on_gpu
from . import creation, probability, products, reductions, steps  # noqa: F401 (they fill the table)
from .dispatch import array_function, array_ufunc
from .exits import EXITS
from .habits import MISSING
from .indexing import read, write
from .memory_order import copy
from .shapes import matrix_transpose, reshape, transpose
from .table import FUNCTIONS, Function, find
from .views import check_writable, store

BINARY = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide",
    "mod": "remainder", "pow": "power", "matmul": "matmul",
    "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
}  # fmt: skip
OTHER = {
    "neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert", "round": "round",
    "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal",
}  # fmt: skip
METHODS = [
    "abs", "all", "any", "argmax", "argmin", "argpartition", "argsort", "astype", "choose", "clip", "conj",
    "conjugate", "cos", "cumprod", "cumsum", "detach", "diagonal", "dot", "exp", "flatten", "log",
    "log_softmax", "logsumexp", "max", "mean", "min", "prod", "ravel", "relu", "repeat", "round",
    "searchsorted", "sigmoid", "sin", "softmax", "sqrt", "squeeze", "std", "sum", "swapaxes", "take", "tanh",
    "to", "trace", "var",
]  # fmt: skip


def in_place(function: Function) -> Function:
    def update(tensor: Tensor, other: Array) -> Tensor:
        if tensor._array.ndim == 0 and not is_parameter_update(tensor):
            return function(tensor, other)  # as on a NumPy scalar, the name is rebound
        check_writable(tensor, other)
        return store(tensor, function(tensor, other))

    return update


def is_parameter_update(scalar: Tensor) -> bool:
    """Tells `w -= lr * w.grad` from `total += term`, where `total` began as another name for a leaf."""
    if scalar._node is None:  # frozen, or never tracked
        return type(scalar) is not Tensor
    is_in_training = type(scalar) is not Tensor or scalar._grad is not None
    return scalar._node.op is None and (is_in_training or not current_mode().tracking)


def reflected(function: Function) -> Function:
    return lambda tensor, other: function(other, tensor)


def holds_numbers(x: Any) -> bool:
    return hasattr(x, "__array__") or (isinstance(x, Number | Sequence) and not isinstance(x, str | bytes))


def equality(function: Function) -> Function:
    """Python compares by identity with what holds no numbers, so `t == None` and `t in layers` work."""

    def compare(tensor: Tensor, other: Any) -> Any:
        return function(tensor, other) if holds_numbers(other) else NotImplemented

    return compare


def by_name(name: str) -> Function:
    """A method whose family is loaded when it is first called."""
    return lambda *args, **kwargs: find(name)(*args, **kwargs)  # type: ignore[misc]


def fill(tensor: Tensor, value: Array) -> None:
    """Sets every entry to one value, in place.

    >>> t = tn.zeros(2)
    >>> t.fill(7)
    >>> t
    Tensor([7., 7.])
    """
    write(tensor, ..., value)


def sort(tensor: Tensor, axis: int = -1, **options: Any) -> None:
    """Sorts in place, as an array's method does. `np.sort(t)` returns a new tensor."""
    write(tensor, ..., np.sort(tensor, axis, **options))


def partition(tensor: Tensor, kth: Any, axis: int = -1) -> None:
    """`np.partition`, in place."""
    write(tensor, ..., np.partition(tensor, kth, axis))


def nonzero(tensor: Tensor) -> tuple[Array, ...]:
    """For each axis, the positions of the entries that are not zero.

    >>> tn.Tensor([0.0, 3.0, 4.0]).nonzero()
    (array([1, 2]),)
    """
    return np.nonzero(tensor)


def length(tensor: Tensor) -> int:
    if tensor.ndim == 0:
        raise TypeError("A 0-d tensor has no length, and nothing to loop over. Write .item() for its value.")
    return tensor.shape[0]


def iterate(tensor: Tensor) -> Iterator[Tensor]:
    return (read(tensor, i) for i in range(length(tensor)))


def packed(sizes: tuple[Any, ...]) -> Any:
    """NumPy's methods take (2, 3) or 2, 3."""
    return sizes[0] if len(sizes) == 1 and not isinstance(sizes[0], int) else sizes


def transpose_method(tensor: Tensor, *axes: Any) -> Tensor:
    if tensor.ndim == len(axes) == 2 and axes in ((0, 1), (0, -1), (-2, 1), (-2, -1)):
        raise ValueError(
            f"transpose{axes} would leave this matrix as it is, because NumPy's transpose takes the new "
            f"order of the axes. To exchange them, as PyTorch does, write t.T or t.swapaxes{axes}."
        )
    return transpose(tensor, packed(axes) if axes else None)


def attach() -> None:
    members: dict[str, Any] = {f"__{short}__": FUNCTIONS[name] for short, name in (BINARY | OTHER).items()}
    members |= {f"__r{short}__": reflected(FUNCTIONS[name]) for short, name in BINARY.items()}
    members |= {f"__i{short}__": in_place(FUNCTIONS[name]) for short, name in BINARY.items()}
    members |= {name: find(name) if name in FUNCTIONS else by_name(name) for name in METHODS}
    members |= (
        MISSING
        | EXITS
        | {
            "__eq__": equality(steps.equal),
            "__ne__": equality(steps.not_equal),
            "__divmod__": by_name("divmod"),
            "__rdivmod__": reflected(by_name("divmod")),
            "__dir__": lambda tensor: set(object.__dir__(tensor)) - (MISSING.keys() - vars(tensor).keys()),
            "__getitem__": read,
            "__setitem__": write,
            "__len__": length,
            "__iter__": iterate,
            "__contains__": lambda tensor, value: bool((tensor == value).any()),
            "__array_function__": array_function,
            "__array_ufunc__": array_ufunc,
            "__array_priority__": 1000,
            "backward": backward,
            "T": property(transpose),
            "real": property(by_name("real")),
            "imag": property(by_name("imag")),
            "nbytes": property(lambda tensor: tensor._array.nbytes),
            "itemsize": property(lambda tensor: tensor.dtype.itemsize),
            "mT": property(matrix_transpose),
            "device": property(lambda tensor: "cuda" if is_on_gpu(tensor._array) else "cpu"),
            "reshape": lambda tensor, *shape, order="C": reshape(tensor, packed(shape), order),
            "transpose": transpose_method,
            "copy": functools.wraps(copy)(lambda tensor, order="C": copy(tensor, order)),
            "fill": fill,
            "nonzero": nonzero,
            "partition": partition,
            "compress": lambda tensor, condition, axis=None: np.compress(condition, tensor, axis),
            "sort": sort,
        }
    )
    for name, member in members.items():
        setattr(Tensor, name, member)


attach()
