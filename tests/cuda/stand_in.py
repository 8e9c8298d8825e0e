"""A stand-in for CuPy, so that code meant for a GPU can be run without one.

Its arrays compute with NumPy, but refuse what CuPy's refuse: conversion to NumPy, mixing with NumPy's
arrays, and the functions and keywords that CuPy lacks. They also share CuPy's silent differences: an
index out of range wraps, repeated indices are written in no set order, a singular matrix gives NaN
unless `cupyx.errstate` says otherwise in that thread, sliding windows have no `.base`, one NaN spoils a
whole `convolve`, and nothing warns of overflow.

It says nothing about speed, or about rounding on a card.
"""

import contextlib
import threading
from functools import partial
from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tinygrad_nn.trees import leaves

from . import emulator, surface

# Elements copied between host and device so far, and how often the host had to wait for the device.
traffic = SimpleNamespace(elements=0, waits=0)

UPLOADING = {"array", "asarray", "asanyarray", "ascontiguousarray"}
METADATA_ONLY = {"result_type", "shape", "ndim", "size", "can_cast", "iscomplexobj", "common_type"}
# These take scalars, as ufuncs do. Other functions call a method of their first argument.
SCALAR_FIRST = {"arange", "linspace", "eye", "identity", "tri", "zeros", "ones", "empty", "full", "einsum"}


class Device:
    id = 0

    def __init__(self, device=None):
        pass

    def __eq__(self, other):
        return isinstance(other, Device)

    def __repr__(self):
        return "<CUDA Device 0>"

    def synchronize(self):
        traffic.waits += 1


class MemoryPointer:
    """An array's `.data`. All pointers into one allocation hold the same `.mem`."""

    __slots__ = ("_values", "mem")
    ptr = property(lambda self: self._values.ctypes.data)

    def __init__(self, values, mem):
        self._values, self.mem = values, mem


class ndarray(NDArrayOperatorsMixin):
    __slots__ = ("__weakref__", "_values", "base", "data")
    __hash__ = None
    __array_priority__ = 100
    device = Device()

    def __init__(self, values, base=None):
        self._values, self.base = np.asarray(values), base
        self.data = MemoryPointer(self._values, object() if base is None else base.data.mem)
        if self._values.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {self._values.dtype}")

    shape, dtype, ndim, size, strides, nbytes, itemsize = (
        property(lambda self, name=name: getattr(self._values, name))
        for name in ("shape", "dtype", "ndim", "size", "strides", "nbytes", "itemsize")
    )
    T = property(lambda self: self.transpose())
    mT = property(lambda self: self.swapaxes(-1, -2))
    real = property(lambda self: self)

    @property
    def flags(self):
        return Flags(self._values.flags)

    @property
    def __cuda_array_interface__(self):
        return self._values.__array_interface__

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def get(self, order="C"):
        traffic.elements += self.size
        traffic.waits += 1
        return self._values.copy(order)

    def set(self, host):
        if (host.shape, host.dtype) != (self.shape, self.dtype):
            raise ValueError("Shape or dtype mismatch")
        traffic.elements += self.size
        self._values[...] = host

    def item(self):
        return self.get().item()

    def tobytes(self):
        return self.get().tobytes()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())

    def __format__(self, spec):
        return format(self.get(), spec)

    def __repr__(self):
        return repr(self.get())

    def __str__(self):
        return str(self.get())

    def __reduce__(self):
        return asarray, (self.get(),)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index):
        index = wrapped(index, self.shape)
        return from_host(self._values[index if any(i is ... for i in index) else (*index, ...)], [self])

    def __setitem__(self, index, value):
        index = wrapped(index, self.shape)
        if not any(isinstance(i, np.ndarray) for i in index):
            if not isinstance(value, ndarray) and np.ndim(value):
                raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
            self._values[index] = to_host(value, allow_host=True)
            return
        # Of several writes to one entry NumPy keeps the last. CuPy keeps any; this keeps the first.
        places = np.arange(self.size).reshape(self.shape)[index]
        values = np.broadcast_to(to_host(value, allow_host=True), places.shape)
        self._values.flat[places.ravel()[::-1]] = values.ravel()[::-1]

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        known = (ndarray, np.ndarray, np.generic, int, float, complex)  # so no tuple, even as an index
        operands = inputs + kwargs.get("out", ())
        if ufunc.__name__ in surface.MISSING + surface.MISSING_SPECIAL or not all(
            isinstance(x, known) for x in operands
        ):
            return NotImplemented
        if ufunc.__name__ in surface.COMPARISONS:  # NumPy's scalars arrive here as arrays
            inputs = [x.item() if isinstance(x, np.ndarray) and not x.ndim else x for x in inputs]
        return apply(ufunc, method, *inputs, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        if name in surface.MISSING or not all(issubclass(t, ndarray | np.ndarray) for t in types):
            return NotImplemented
        return call(name, function, args, kwargs)


SEARCHABLE = (ndarray, int, float)


class Flags:
    __slots__ = ("c_contiguous", "f_contiguous", "forc", "owndata")

    def __init__(self, flags):
        for name in self.__slots__:
            setattr(self, name, getattr(flags, name))


def method(name, keywords):
    def run(self, *args, **kwargs):
        if unknown := set(kwargs) - set(keywords.split()):
            raise TypeError(f"{name}() got an unexpected keyword argument {unknown}")
        if name == "dot" and not isinstance(args[0], ndarray):
            raise TypeError(f"Argument 'b' has incorrect type (expected cupy.ndarray, got {type(args[0])})")
        if name == "take":
            return call(name, np.take, (self, *args), kwargs)
        return compute(getattr(np.ndarray, name), (self, *args), kwargs)

    return run


for name, keywords in surface.METHODS.items():
    setattr(ndarray, name, method(name, keywords))


def apply(ufunc, method, *inputs, **kwargs):
    """What CuPy's ufunc of the same name does."""
    if ufunc.__name__ not in surface.UFUNCS_WITH.get(method, {ufunc.__name__}):
        raise NotImplementedError(f"`cupy_{ufunc.__name__}.{method}` is not supported yet")
    if unknown := set(kwargs) - surface.UFUNC_KEYWORDS[method]:
        raise TypeError(f"Wrong arguments {unknown}")
    if method in ("at", "reduceat"):
        first, index, *rest = inputs
        if method == "at" and first.dtype.kind != "f" and first.itemsize < 4:
            raise TypeError(f"cupy.{ufunc.__name__}.at does not support {first.dtype}")
        index = wrapped(index, first.shape) if method == "at" else to_host(index, allow_host=True)
        return from_host(getattr(ufunc, method)(first._values, index, *to_host(rest), **to_host(kwargs)), ())
    return compute(getattr(ufunc, method), inputs, kwargs)


def call(name, function, args, kwargs):
    """What CuPy's function of this name does."""
    if unknown := set(kwargs) & set(surface.MISSING_KEYWORDS.get(name, ())):
        raise TypeError(f"{name}() got an unexpected keyword argument {unknown}")
    if name in METADATA_ONLY:
        return function(*to_host(args, allow_host=True), **kwargs)
    if name in UPLOADING:
        if not isinstance(args[0], ndarray):
            traffic.elements += np.size(to_host(args[0], allow_host=True))
            args = (ndarray(np.array(to_host(args[0], allow_host=True))), *args[1:])
    elif name == "take":
        args, kwargs = (args[0], *map(asarray, args[1:2]), *args[2:]), {**kwargs, "mode": "wrap"}
    elif name in ("concatenate", "stack"):
        if not all(isinstance(x, ndarray) for x in args[0]):
            raise TypeError("Only cupy arrays can be concatenated")
    elif name == "lib.stride_tricks.sliding_window_view":
        windows = function(*to_host(args), **kwargs)
        return as_strided(args[0], windows.shape, windows.strides)
    elif name == "linalg.solve" and args[1].ndim > 1 and args[0].shape[:-1] != args[1].shape[:-1]:
        raise ValueError("a must have (..., M, M) shape and b must have (..., M, K)")
    elif name == "linalg.eig":
        return tuple(x.astype(np.result_type(x.dtype, "F")) for x in compute(function, args, kwargs))
    elif name == "searchsorted" and not (isinstance(args[0], ndarray) and isinstance(args[1], SEARCHABLE)):
        raise NotImplementedError("Only python scalars or ndarrays are supported")
    elif name in ("convolve", "correlate") and not all(np.isfinite(x._values).all() for x in args[:2]):
        return np.full_like(compute(function, args, kwargs), np.nan)  # as its FFT gives
    elif name == "where":
        args = (args[0].astype(bool, copy=False), *args[1:])
    elif name not in SCALAR_FIRST and args and np.isscalar(args[0]):
        raise TypeError(f"{name}() was given {type(args[0])}, not a cupy.ndarray")
    try:
        return compute(function, args, kwargs)
    except np.linalg.LinAlgError as error:
        is_singular = "ingular" in str(error) or "positive definite" in str(error)
        if cupyx.geterr()["linalg"] == "raise" or not is_singular:
            raise
        return np.full_like(args[-1], np.nan)


def compute(function, args, kwargs):
    with np.errstate(all="ignore"):
        result = function(*to_host(args), **to_host(kwargs))
    return from_host(result, [x for x in leaves((args, kwargs)) if isinstance(x, ndarray)])


def to_host(x, allow_host=False):
    if isinstance(x, ndarray):
        return x._values
    if isinstance(x, np.ndarray) and not allow_host:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(x, list | tuple):
        return (list if isinstance(x, list) else tuple)(to_host(item, allow_host) for item in x)
    if type(x) is dict:
        return {key: to_host(item, allow_host) for key, item in x.items()}
    return x


def from_host(result, inputs):
    """Scalars become 0-d arrays, and a view knows its base."""
    if isinstance(result, list | tuple):
        return (list if isinstance(result, list) else tuple)(from_host(item, inputs) for item in result)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    for x in inputs:
        if result is x._values:
            return x
        if result.base is not None and (result.base is x._values or result.base is x._values.base):
            return ndarray(result, x if x.base is None else x.base)
    return ndarray(result)


def wrapped(index, shape):
    """An index as a tuple for NumPy, with its integer arrays wrapped into range."""
    index = to_host(index if isinstance(index, tuple) else (index,), allow_host=True)
    index = [np.array(i, None if len(i) else int) if isinstance(i, list | tuple) else i for i in index]
    masks = [isinstance(i, np.ndarray) and i.dtype == bool for i in index]
    traffic.waits += sum(masks)  # the result's size must reach the host
    widths = [i.ndim if mask else int(i is not None and i is not ...) for i, mask in zip(index, masks)]
    axis = 0
    for position, i in enumerate(index):
        if isinstance(i, np.ndarray) and i.dtype.kind in "iu" and axis < len(shape) and shape[axis]:
            index[position] = np.asarray(i % shape[axis])
        axis += len(shape) - sum(widths) if i is ... else widths[position]
    return tuple(index)


def asarray(a, dtype=None, order=None):
    return call("asarray", np.asarray, (a,), {"dtype": dtype, "order": order})


def as_strided(x, shape, strides):
    """The result shares x's pointer. It has no base, does not hold x, and can be written to."""
    view = ndarray(np.lib.stride_tricks.as_strided(x._values, shape, strides))
    view.data = x.data
    return view


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def __getattr__(name):
    """`cupy.zeros`, `cupy.exp` and the rest."""
    if name.startswith("_") or name in surface.MISSING or not hasattr(np, name):
        raise AttributeError(f"module 'cupy' has no attribute {name!r}")
    function = getattr(np, name)
    if isinstance(function, np.ufunc):
        ufunc = partial(apply, function, "__call__")
        ufunc.at = partial(apply, function, "at")
        return ufunc
    if isinstance(function, type) or not callable(function):
        return function
    return lambda *args, **kwargs: call(name, function, args, kwargs)


class Errors(threading.local):
    """What `cupyx.errstate` sets, for one thread."""

    def __init__(self):
        self.linalg = "ignore"


@contextlib.contextmanager
def errstate(*, linalg):
    before, errors.linalg = errors.linalg, linalg
    try:
        yield
    finally:
        errors.linalg = before


errors = Errors()
cuda = SimpleNamespace(
    Device=Device,
    Stream=emulator.Stream,
    get_current_stream=emulator.current_stream,
    runtime=SimpleNamespace(getDeviceCount=lambda: 1, CUDARuntimeError=type("Error", (RuntimeError,), {})),
)
cupyx = SimpleNamespace(geterr=lambda: dict(vars(errors)), errstate=errstate)
lib = SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=as_strided))
RawModule = emulator.RawModule
