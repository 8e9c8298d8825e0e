"""Who may write to an array. A buffer that a graph keeps never changes: writers take a copy first."""

import copy
import functools
from collections.abc import Callable, Sequence
from numbers import Number
from sys import getrefcount
from typing import Any, TypeGuard

import numpy as np

from .graph import Array

IMMUTABLE = frozenset({float, int, bool, str, type(None), type(...), np.float64, np.float32})
BORROWED_MEMORY = ("UnownedMemory", "DLPackMemory")  # CuPy's names for memory that has another owner
TWO_DEVICES = (
    'tensors on different devices, cpu and cuda. Move them all to one: t.to("cuda"), model.to("cuda").'
)


def has_gpu_interface(kind: type) -> bool:
    """PyTorch's tensors have the first of these, wherever they are."""
    return hasattr(kind, "__cuda_array_interface__") and hasattr(kind, "__array_function__")


is_gpu_type: Callable[[type], bool] = functools.cache(has_gpu_interface)


def is_on_gpu(value: Any) -> bool:
    return is_gpu_type(type(value))


def is_array(value: Any) -> bool:
    """True of NumPy's and CuPy's arrays, and not of Tensors or NumPy's scalars."""
    return type(value) is np.ndarray or is_gpu_type(type(value))


def is_numpy(value: object) -> TypeGuard[np.ndarray | np.generic]:
    """True of NumPy's arrays and scalars."""
    return isinstance(value, np.ndarray | np.generic)


def is_float(x: Array) -> bool:
    """Whether its entries are floating-point numbers."""
    return x.dtype.kind == "f"


def are_alike(x: Array, y: Array) -> bool:
    """Whether the two have the same shape and the same dtype."""
    return x.shape == y.shape and x.dtype == y.dtype


def is_dense(array: Array) -> bool:
    """Whether it runs forwards through as much memory as its entries need."""
    span = sum((size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True))
    return span + array.itemsize == array.nbytes


def holds_numbers(x: object) -> bool:
    return hasattr(x, "__array__") or (isinstance(x, Number | Sequence) and not isinstance(x, str | bytes))


def beside(value: Any, array: Array) -> Array:
    """The value on that array's device."""
    return np.asarray(value, like=array) if is_on_gpu(array) else value


def is_private(references: int, array: Array, holders: int = 1) -> bool:
    """Whether only its known holders can reach this memory.

    `references` is `getrefcount(a.b)` or `getrefcount(a[b])`, which counts itself once on every
    CPython. A view holds its base, so views are counted too. A debugger can only raise the count.
    """
    if references != holders + 1 or not is_array(array):
        return False
    if type(array) is not np.ndarray:
        return owns_gpu_memory(array)
    if array.base is None:
        return array.flags.writeable
    whole = array.flags.forc and array.flags.writeable and is_array(array.base)
    return whole and array.base.base is None and getrefcount(array.base) == 2


def owns_gpu_memory(array: Array) -> bool:
    """Whether no other CuPy array uses this one's memory, and no two of its entries overlap.

    `.base` does not tell: CuPy's `as_strided` and sliding windows neither set it nor hold their source.
    But every array holds a pointer, `.data`, and every pointer holds its allocation, `.mem`.
    """
    return (
        getrefcount(array.data) == getrefcount(array.data.mem) == 2
        and type(array.data.mem).__name__ not in BORROWED_MEMORY
        and is_dense(array)
    )


def snapshot(value: Any) -> Any:
    """The caller's array or setting as it is now, whatever they do to it later."""
    if type(value) in IMMUTABLE:
        return value
    if is_array(value):
        return value.copy(order="K")
    if type(value) in (tuple, list):
        return type(value)(map(snapshot, value))
    return value if callable(value) else copy.copy(value)


def new_array(value: Array, order: str = "C") -> Array:
    """A copy that is an array, even if the value is one of NumPy's scalars."""
    return value.copy(order) if is_array(value) else np.array(value)


def read_only(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(read_only, value))
    if not isinstance(value, np.ndarray):
        return snapshot(value) if is_array(value) else value  # CuPy has no such flag
    view = value.view()
    view.flags.writeable = False
    return view


def real_array(data: Any, dtype: Any = None) -> Array:
    """A new array of real numbers, or an error that says what is wrong with `data`."""
    if isinstance(data, np.matrix):
        raise TypeError("np.matrix changes what * means. Write np.asarray(A), and @ for the product.")
    if hasattr(data, "mask") and isinstance(data, np.ma.MaskedArray):
        raise TypeError("A Tensor would lose a masked array's mask. Write A.filled(0), or use np.where.")
    array = new_array(data, "K")
    for each in array.dtype, np.dtype(dtype):
        if each.kind not in "fiub":
            repair = (
                "Keep the real and imaginary parts apart." if each.kind == "c" else "Convert the data first."
            )
            raise TypeError(f"A Tensor holds real numbers, not {each}. {repair}")
    return array if dtype is None else array.astype(dtype, copy=False)
