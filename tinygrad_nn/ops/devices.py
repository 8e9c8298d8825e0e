"""Moving tensors between the host and a GPU. There, the same ops and rules run on CuPy's arrays."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..engine import Array, Shape, Tensor, beside, is_array, is_float, is_on_gpu, op
from .conversions import on_host

__all__ = ["to"]


def load_cupy() -> Any:
    """CuPy, once it is known to have a GPU to work on."""
    try:
        import cupy
    except ImportError as error:
        raise ImportError(
            'The device "cuda" needs CuPy. Install it with: pip install "cupy-cuda12x[ctk]"'
        ) from error
    try:
        cause = None if cupy.cuda.runtime.getDeviceCount() else "the device count is 0"
    except cupy.cuda.runtime.CUDARuntimeError as error:
        cause = str(error)
    if cause is not None:
        raise RuntimeError(
            f"CuPy finds no GPU ({cause}). Check that nvidia-smi lists a card, with a driver for CUDA 12 "
            'or later, and that CUDA_VISIBLE_DEVICES does not hide it. Otherwise use "cpu".'
        )
    return cupy


def device_of(x: Any) -> str:
    return "cpu" if getattr(x, "device", "cpu") == "cpu" else "cuda"


@op(x=lambda g, source, target: transfer(g, target, source), linear=True)
def transfer(x: Array, source: str, target: str) -> Array:
    """A copy on another device. Its gradient is copied back."""
    if source == target:
        return x.copy()
    return on_host(x) if target == "cpu" else load_cupy().asarray(x)


def to(x: Array, device: Any = None, dtype: DTypeLike | None = None) -> Tensor:
    """x on the device "cpu" or "cuda", in another dtype, or both. If nothing changes it is x itself.

    >>> tn.Tensor([1.0, 2.0]).to("cpu", np.float32)
    Tensor([1., 2.], dtype=float32)
    """
    if isinstance(device, type | np.dtype) and dtype is None:
        device, dtype = None, device
    if not (device is None or (isinstance(device, str) and device in ("cpu", "cuda"))):
        raise ValueError(
            f'The device is "cpu" or "cuda", not {device!r}. To choose among several GPUs, set '
            "CUDA_VISIBLE_DEVICES. To change the dtype, write to(dtype=...)."
        )
    if not (isinstance(x, Tensor | np.generic) or is_array(x)):
        x = np.asarray(x)
    if dtype is not None:
        x = x.astype(dtype, copy=False)
    source = device_of(x)
    return x if device in (None, source) else transfer(x, source, device)


def through_host(function: Callable[..., Array], *args: Array) -> Array:
    """`function(*args)`, computed on the host and returned on the arguments' device."""
    return beside(function(*map(on_host, args)), next(filter(is_on_gpu, args), None))


def with_linalg_errors(function: Callable[..., Array], a: Array, *others: Array) -> Array:
    """`function(a, *others)`. By default CuPy returns numbers for a singular matrix, where NumPy raises."""
    if not is_on_gpu(a):
        return function(a, *others)
    import cupyx

    with cupyx.errstate(linalg="raise"):
        return function(a, *others)


def zeros_beside(x: Array, shape: Shape) -> Array:
    """Zeros with x's dtype and device."""
    return np.zeros(shape, x.dtype) if isinstance(x, np.ndarray) else np.zeros_like(x, shape=shape)


# Indexing that acts as NumPy's does on either device. With arrays in the index, CuPy silently differs.


def parts_with_axes(index: tuple[Any, ...], ndim: int) -> Iterator[tuple[Any, int]]:
    """Yields each part of an index, with the first of the axes that it applies to."""

    def axes_used(part: Any) -> int:
        is_mask = isinstance(part, bool) or getattr(part, "dtype", None) == np.bool_
        return np.ndim(part) if is_mask else int(part is not None and part is not ...)

    axis = 0
    for part in index:
        yield part, axis
        axis += ndim - sum(map(axes_used, index)) if part is ... else axes_used(part)


def require_in_range(shape: Shape, index: tuple[Any, ...]) -> None:
    """CuPy wraps an integer array's entries into range, where NumPy raises."""
    for i, axis in parts_with_axes(index, len(shape)):
        if is_array(i) and i.dtype.kind != "b" and axis < len(shape):
            size = shape[axis]
            if (outside := i[(i < -size) | (i >= size)]).size:
                raise IndexError(f"index {int(outside[0])} is out of bounds for axis {axis} with size {size}")


def read_entries(x: Array, index: tuple[Any, ...]) -> Array:
    """`x[index]`."""
    if is_on_gpu(x):
        require_in_range(x.shape, index)
    return x[index]


def add_to_entries(total: Array, index: tuple[Any, ...], part: Array) -> None:
    """`np.add.at`, which does not pass a tuple on to CuPy."""
    if isinstance(total, np.ndarray):
        np.add.at(total, index, part)
    elif is_float(total) or total.itemsize >= 4:
        load_cupy().add.at(total, index, part)
    else:  # CuPy has no atomic addition for Booleans and short integers
        wide = total.astype(np.int32)
        add_to_entries(wide, index, part)
        total[...] = wide


def write_entries(x: Array, index: tuple[Any, ...], value: Array) -> None:
    """`x[index] = value`. Of several writes to one entry CuPy keeps any, and NumPy the last."""
    if isinstance(x, np.ndarray):
        x[index] = value
        return
    cupy = load_cupy()
    require_in_range(x.shape, index)
    if np.ndim(value):  # NumPy lets it have more axes than its place, if their size is 1
        value = value.reshape(value.shape[max(value.ndim - x[index].ndim, 0) :])
    if np.ndim(value) and any(is_array(i) and i.dtype.kind != "b" for i in index):
        places = cupy.arange(x.size).reshape(x.shape)[index]
        last = cupy.zeros(x.size, np.int64)
        cupy.maximum.at(last, places.ravel(), cupy.arange(places.size))
        value = cupy.broadcast_to(value, places.shape).ravel()[last[places]]
    x[index] = value
