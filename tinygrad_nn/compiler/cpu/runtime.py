"""Loads runtime.ll, starts the threads that share its stages, and finds NumPy's BLAS."""

import ctypes
import functools
import os
from importlib import resources
from string import Template
from typing import Any

import numpy as np

from ...cores import usable_cores
from ..loops.fusion import LONGEST
from ..loops.statements import DType
from .machine import Code, is_x86

MOST_CORES = 16
PATIENCE = 1 << 15  # turns for which an idle worker stays awake: about a millisecond
METH_FASTCALL = 0x80
PYTHON_FUNCTIONS = (
    "PyEval_SaveThread", "PyEval_RestoreThread", "PyLong_FromLongLong", "PyThread_acquire_lock",
    "PyThread_release_lock",
)  # fmt: skip


def cores() -> int:
    return min(usable_cores(), MOST_CORES)


def address_of(thing: Any) -> int:
    """Returns the address of an array's entries, or of a ctypes object."""
    if isinstance(thing, np.ndarray):
        # The first field of a PyArrayObject. `.ctypes.data` takes ten times as long.
        return ctypes.c_size_t.from_address(id(thing) + object.__basicsize__).value
    return ctypes.cast(thing, ctypes.c_void_p).value or 0


def python_function(name: str, result: Any, *parameters: Any) -> Any:
    """Returns a function of CPython's C interface, with this signature."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


class Runtime:
    """The compiled form of runtime.ll, and its pool of worker threads. A process has one."""

    def __init__(self) -> None:
        self.pool = np.zeros(7, np.int64)
        self.workers = np.zeros((0, 3), np.int64)
        give_way = ctypes.windll.kernel32.SwitchToThread if os.name == "nt" else ctypes.CDLL(None).sched_yield  # type: ignore[attr-defined]
        addresses = {name: address_of(getattr(ctypes.pythonapi, name)) for name in PYTHON_FUNCTIONS}
        addresses |= {"pool": address_of(self.pool), "ndarray": id(np.ndarray), "yield": address_of(give_way)}
        text = Template(resources.files(__package__).joinpath("runtime.ll").read_text("utf-8")).substitute(
            {name: f"inttoptr (i64 {address} to ptr)" for name, address in addresses.items()},
            object_size=object.__basicsize__,
            most_operands=4 * LONGEST,
            patience=PATIENCE,
            pause="call void @llvm.x86.sse2.pause()" if is_x86() else "",
        )
        code = Code(text)
        enter, self.work, self.matmul = map(code.address, ("enter", "work", "matmul"))
        # A call through ctypes frees the GIL.
        self.repeat = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(code.address("repeat"))
        code.engine.detach()  # so that it is never freed
        self.name = ctypes.create_string_buffer(b"program")
        self.method = np.array([address_of(self.name), enter, METH_FASTCALL, 0])

    def function(self, entry: np.ndarray[Any, Any]) -> Any:
        """Returns `enter` as a built-in function, since a ctypes call takes as long as a small step."""
        new = python_function(
            "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
        )
        return new(address_of(self.method), entry, None)

    def start_workers(self) -> None:
        """Starts threads that never hold the GIL. A forked process has none, and works alone."""
        if len(self.workers):
            return
        self.workers = np.zeros((cores() - 1, 3), np.int64)
        pointer = ctypes.c_void_p
        for worker in self.workers:
            lock = python_function("PyThread_allocate_lock", pointer)()
            python_function("PyThread_acquire_lock", ctypes.c_int, pointer, ctypes.c_int)(lock, 1)
            worker[1:] = lock, address_of(self.pool)
            start = python_function("PyThread_start_new_thread", ctypes.c_ulong, pointer, pointer)
            start(self.work, address_of(worker))
        self.pool[6] = address_of(self.workers)
        self.pool[5] = len(self.workers)


@functools.cache
def runtime() -> Runtime:
    """Returns the one Runtime. It is never freed, as workers may still use it while Python shuts down."""
    made = Runtime()
    python_function("Py_IncRef", None, ctypes.py_object)(made)
    return made


class UfuncHead(ctypes.Structure):
    """The start of NumPy's PyUFuncObject, as its public header has it."""

    _fields_ = (
        ("object", ctypes.c_byte * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
    )


def matmul_loop(dtype: DType) -> int:
    """Returns the address of the C function that `np.matmul` runs for this dtype. It calls BLAS."""
    return UfuncHead.from_address(id(np.matmul)).functions[
        np.matmul.types.index(f"{dtype.char}{dtype.char}->{dtype.char}")
    ]
