"""Lets the real CuPy run without a GPU. Device memory is the host's, and kernels do nothing.

CuPy's compiled modules call CUDA through function pointers, which they read from `runtime` and `driver`
when they are imported. So `install` must replace those pointers before the first `import cupy`.
"""

import ctypes
import functools
import sys
from types import ModuleType

import numpy as np

from . import emulator

ALIGNMENT = 512
DEVICE_TO_DEVICE = 3
COMPUTE_CAPABILITY = {75: 9, 76: 0}  # the attributes for its major and minor number: an H100
C_TYPES = {"int": ctypes.c_int, "unsigned int": ctypes.c_uint, "PyObject *": ctypes.py_object}

allocations, graphs, callbacks = {}, {}, []
capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
set_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_SetPointer", ctypes.pythonapi)
)


def returning(value):
    return lambda *args, **kwargs: value


def allocate(size, *flags):
    block = np.zeros(size + ALIGNMENT, np.uint8)
    address = block.ctypes.data + -block.ctypes.data % ALIGNMENT
    allocations[address] = block
    return address


def release(address, *flags):
    del allocations[address]


def copy(target, source, size, kind, *stream):
    if kind != DEVICE_TO_DEVICE:  # such a copy could spread the result of a kernel that did nothing
        ctypes.memmove(target, source, size)


def end_capture(stream, *flags):
    graphs[len(graphs) + 1] = emulator.streams[stream].end_capture()
    return len(graphs)


RUNTIME = {
    **dict.fromkeys(["_ensure_context", "setDevice", "deviceSynchronize", "streamDestroy"], returning(None)),
    **dict.fromkeys(["memset", "memsetAsync", "graphDestroy", "graphExecDestroy"], returning(None)),
    **dict.fromkeys(["eventRecord", "eventDestroy"], returning(None)),
    **dict.fromkeys(["getDevice", "eventQuery", "pointerGetMemoryType"], returning(0)),
    **dict.fromkeys(["driverGetVersion", "runtimeGetVersion"], returning(12090)),
    **dict.fromkeys(["malloc", "hostAlloc"], allocate),
    **dict.fromkeys(["free", "freeHost"], release),
    **dict.fromkeys(["memcpy", "memcpyAsync"], copy),
    **dict.fromkeys(["getDeviceCount", "eventCreateWithFlags"], returning(1)),
    "getDeviceProperties": returning({"warpSize": 32}),
    "deviceGetAttribute": lambda attribute, *device: COMPUTE_CAPABILITY.get(attribute, 1024),
    **dict.fromkeys(
        ["streamCreateWithFlags", "streamCreateWithPriority"], lambda *flags: emulator.Stream().ptr
    ),
    "streamSynchronize": lambda stream, *_: emulator.streams[stream].synchronize(),
    "streamIsCapturing": lambda stream, *_: emulator.streams[stream].captured is not None,
    "streamBeginCapture": lambda stream, *_: emulator.streams[stream].begin_capture(),
    "streamEndCapture": end_capture,
    "graphInstantiate": lambda graph, *_: graph,
    "graphLaunch": lambda graph, *_: graphs[graph].launch() and None,
}
DRIVER = {"moduleGetFunction": returning(1), "launchKernel": returning(None)}


def replace(module, name, function):
    """For callers in Python and in Cython. A capsule's name is the function's signature in C."""
    capsule = module.__pyx_capi__[name]
    result, _, parameters = capsule_name(capsule).decode().rstrip(")").partition("(")
    declared = [result, *parameters.split(",")] if parameters != "void" else [result]
    types = [
        C_TYPES.get(text.replace("__pyx_skip_dispatch", "").strip(), ctypes.c_ssize_t) for text in declared
    ]
    callbacks.append(ctypes.PYFUNCTYPE(*types)(function))
    # Arrays are still freed while Python shuts down, so the callback must never be.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(callbacks[-1]))
    set_capsule(capsule, ctypes.cast(callbacks[-1], ctypes.c_void_p))
    setattr(module, name, function)


@functools.cache
def install():
    """Returns the reason why it cannot be done, or None."""
    try:
        from cupy_backends.cuda.api import driver, runtime
    except ImportError:
        return "it needs CuPy, which comes with the extra `cuda`"
    count_devices = runtime.getDeviceCount
    try:
        if count_devices():
            return "there is a GPU, so CuPy runs on that"
    except runtime.CUDARuntimeError:
        pass
    if not (RUNTIME.keys() <= runtime.__pyx_capi__.keys() and DRIVER.keys() <= driver.__pyx_capi__.keys()):
        return "this version of CuPy calls CUDA in another way"
    assert "cupy" not in sys.modules
    for module, functions in ((runtime, RUNTIME), (driver, DRIVER)):
        for name, function in functions.items():
            replace(module, name, function)
    runtime.getDeviceCount = count_devices  # so the package finds no GPU, except in a dry run
    silence_libraries()
    return None


class Library(ModuleType):
    """Takes the place of cuBLAS or cuSOLVER, which need not be installed."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        if name.isupper():
            return 0
        if name.startswith("x") and name.endswith("_bufferSize"):  # on the device, and on the host
            return returning((1, 1))
        if name.endswith("getrsBatched"):  # its status is on the host
            return lambda *args: ctypes.memset(args[-2], 0, 4)
        return returning(99999 if "version" in name.lower() else 1)


def batched_decompositions(cupy):
    """CuPy's module of these is linked to cuSOLVER, so only the shapes of their results are given here."""

    def empty(a, *shapes):
        return tuple(cupy.empty(a.shape[:-2] + shape, np.result_type(a.dtype, "f")) for shape in shapes)

    def eigh(a, triangle, with_vectors):
        values, vectors = empty(a, a.shape[-1:], a.shape[-2:])
        return (values, vectors) if with_vectors else values

    def svd(a, full_matrices, with_vectors, overwrite):
        (m, n), k = a.shape[-2:], min(a.shape[-2:])
        u, s, v = empty(a, (m, m if full_matrices else k), (k,), (n, n if full_matrices else k))
        return (u, s, v) if with_vectors else s

    def qr(a, mode):
        (m, n), k = a.shape[-2:], min(a.shape[-2:])
        return empty(a, (m, k), (k, n))

    module = Library("cupyx._cusolver")
    module.syevj, module._gesvdj_batched, module._geqrf_orgqr_batched = eigh, svd, qr
    return module


def silence_libraries():
    """The compiler, cuBLAS, cuSOLVER and Thrust do nothing either."""
    from cupy_backends.cuda import libs

    for name in ("cublas", "cusolver"):
        library = Library(f"{libs.__name__}.{name}")
        sys.modules[library.__name__] = vars(libs)[name] = library

    import cupy
    from cupy.cuda import thrust

    def empty_module(*args, name_expressions=None, **kwargs):
        module = cupy.cuda.Module()
        module._set_mapping({name: name for name in name_expressions or ()})
        return module

    sys.modules["cupyx._cusolver"] = batched_decompositions(cupy)
    cupy.cuda.set_allocator(None)  # without a pool, new memory always holds zeros
    cupy._core.set_routine_accelerators([])
    cupy._core.set_reduction_accelerators([])
    cupy.cuda.compiler._compile_module_with_cache = empty_module
    thrust.sort = thrust.argsort = thrust.lexsort = returning(None)
