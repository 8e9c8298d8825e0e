"""The real CuPy without a GPU, with the stand-in to supply the values that its kernels would compute.

Each call runs in CuPy first, so its errors, dtypes, shapes, strides and views are CuPy's own. Then the
stand-in repeats it on the same memory, and fills in the result. So the tests take the branches that they
would take on a GPU, and the stand-in is compared with CuPy on every call.
"""

import contextlib
import ctypes
import functools
import sys
import threading

import numpy as np

from tinygrad_nn import Tensor
from tinygrad_nn.trees import leaves

from . import emulator, stand_in, surface

BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
OTHERS = "lt le eq ne gt ge neg pos abs invert divmod getitem setitem array_ufunc array_function"
OPERATORS = [f"__{side}{name}__" for name in BINARY.split() for side in ("", "r", "i")]
OPERATORS += [f"__{name}__" for name in OTHERS.split()]
FUNCTIONS = ["arange", "asarray", "ones"]  # those with kernels that the package or a test calls by name
# The size of their result depends on values, which CuPy's kernels have not computed.
SIZED_BY_VALUES = {
    "__getitem__",
    "argwhere",
    "bincount",
    "flatnonzero",
    "nonzero",
    "repeat",
    "unique",
    "where",
}
DIFFERS = "the stand-in differs from CuPy in {}"


class Calls(threading.local):
    in_cupy = False


calls = Calls()


@contextlib.contextmanager
def inside_cupy():
    """The calls that CuPy makes to itself are not repeated on the stand-in."""
    outer, calls.in_cupy = calls.in_cupy, True
    try:
        yield
    finally:
        calls.in_cupy = outer


def memory_of(array):
    """A NumPy array on the same memory."""
    if not array.size:
        return np.empty(array.shape, array.dtype)
    first = np.frombuffer((ctypes.c_char * array.itemsize).from_address(array.data.ptr), array.dtype)
    return np.lib.stride_tricks.as_strided(first, array.shape, array.strides)


def to_stand_in(x):
    if isinstance(x, sys.modules["cupy"].ndarray):
        return stand_in.ndarray(memory_of(x))
    if isinstance(x, list | tuple):
        return (list if isinstance(x, list) else tuple)(map(to_stand_in, x))
    if type(x) is dict:
        return {key: to_stand_in(item) for key, item in x.items()}
    if type(x) is slice:
        return slice(*to_stand_in((x.start, x.stop, x.step)))
    return stand_in.ndarray if x is sys.modules["cupy"].ndarray else x


def filled(name, result, model, inputs):
    """CuPy's result, with the values of the stand-in's."""
    cupy = sys.modules["cupy"]
    if isinstance(result, list | tuple):
        parts = [filled(name, *pair, inputs) for pair in zip(result, model, strict=True)]
        return getattr(type(result), "_make", type(result))(parts)
    if not isinstance(result, cupy.ndarray):
        return result
    values = stand_in.to_host(model)
    if result.shape != np.shape(values) and name in SIZED_BY_VALUES:
        result = cupy.empty(values.shape, result.dtype)
    is_view = any(result.data.mem is x.data.mem for x in inputs)
    is_model_view = any(np.may_share_memory(values, memory_of(x)) for x in inputs)
    assert (result.shape, result.dtype) == (np.shape(values), np.result_type(values)), DIFFERS.format(name)
    assert is_view == is_model_view or not result.size, DIFFERS.format(name)
    if not is_view:
        memory_of(result)[...] = values
    return result


def is_refused(model, args, kwargs):
    try:
        return model(*args, **kwargs) is NotImplemented
    except Exception:
        return True


def paired(name, real, model):
    """A function that calls `real`, and takes the values from `model`."""

    def call(*args, **kwargs):
        given = leaves((args, kwargs))
        if calls.in_cupy or any(isinstance(x, Tensor) for x in given):  # CuPy defers to a Tensor
            return real(*args, **kwargs)
        called = args[1].__name__ if name.startswith("__array_") else name
        model_args, model_kwargs = to_stand_in(args), to_stand_in(kwargs)
        with inside_cupy():
            try:
                result = real(*args, **kwargs)
            except Exception:
                assert is_refused(model, model_args, model_kwargs), DIFFERS.format(called)
                raise
            if result is NotImplemented:
                return result
            inputs = [x for x in given if isinstance(x, sys.modules["cupy"].ndarray)]
            return filled(called, result, model(*model_args, **model_kwargs), inputs)

    return call


def downloading(real):
    """`get`, which needs a kernel if the array is not contiguous."""

    def get(array, *args, **kwargs):
        with inside_cupy():
            result = real(array, *args, **kwargs)
        result[...] = memory_of(array)
        return result

    return get


class Ufunc:
    """One whose `at` is called by name."""

    def __init__(self, real, model):
        self.real, self.at = real, paired("at", real.at, model.at)

    def __call__(self, *args, **kwargs):
        return self.real(*args, **kwargs)

    def __getattr__(self, name):
        return getattr(self.real, name)


class RawModule:
    """CuPy takes the arguments of each launch, and the emulator runs the kernel."""

    def __init__(self, *modules):
        self.modules = modules

    def compile(self):
        for module in self.modules:
            module.compile()

    def get_function(self, name):
        kernels = [module.get_function(name) for module in self.modules]
        return lambda *args: [kernel(*args) for kernel in kernels]


def raw_module(real, **settings):
    return real(**settings) if calls.in_cupy else RawModule(real(**settings), emulator.RawModule(**settings))


def attach(patch):
    """Makes CuPy report a GPU and give values, for as long as the monkeypatch lasts."""
    import cupy
    import cupyx

    for name in {*OPERATORS, *surface.METHODS} - {"view"}:  # CuPy calls `view` in its own way
        if hasattr(cupy.ndarray, name):
            methods = (getattr(kind, name) for kind in (cupy.ndarray, stand_in.ndarray))
            patch.setattr(cupy.ndarray, name, paired(name, *methods))
    patch.setattr(cupy.ndarray, "get", downloading(cupy.ndarray.get))
    for name in FUNCTIONS:
        patch.setattr(cupy, name, paired(name, getattr(cupy, name), getattr(stand_in, name)))
    for name in surface.UFUNCS_WITH["at"]:
        patch.setattr(cupy, name, Ufunc(getattr(cupy, name), getattr(stand_in, name)))
    patch.setattr(cupy, "RawModule", functools.partial(raw_module, cupy.RawModule))
    patch.setattr(cupy.cuda.runtime, "getDeviceCount", lambda: 1)
    patch.setattr(stand_in, "cupyx", cupyx)
    patch.setattr(emulator, "current_stream", lambda: emulator.streams[cupy.cuda.get_current_stream().ptr])
    patch.setitem(emulator.streams, 0, emulator.Stream())
    patch.setitem(sys.modules, "nvmath.bindings", emulator.bindings)
