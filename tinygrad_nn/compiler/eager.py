"""Machine code for single ops on large arrays, outside `jit`. `fast/kernels.py` asks for it.

A function is recorded and compiled as under `jit`, but with no guards: it may depend only on its arguments.
Each entry point returns None if there is no kernel, and the caller then uses NumPy. A given call always takes
the same route within a process, so results repeat to the last bit.
"""

from __future__ import annotations

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ..engine import Array, Function, Mode, is_float, is_numpy
from ..trees import leaves
from .cpu.executable import CpuExecutable
from .cpu.repeated import Repeated
from .errors import RunsPlain
from .frontend.interpreter import record
from .layouts import Layout, as_matrices, memory_order, packed, transposed, unpacked
from .loops.lower import PRIMITIVES
from .loops.statements import order_of
from .plan import is_compiling, undisturbed

TILE = 2048  # entries
SAMPLE = 10_000  # entries of a result that a new kernel is tried on
MOST_SCRATCH = 8 << 20  # bytes. A kernel keeps its temporaries for good, so one that needs more is not used
MOST_KERNELS = 32  # for one function. Past that, as when its shapes keep changing, NumPy does the work

kernels: dict[Function, dict[Hashable, Any]] = defaultdict(dict)
compile_lock = threading.Lock()


def by_tiles(function: Function, args: Sequence[Any], by_rows: bool, in_place: int) -> list[Array] | None:
    """Records the function on one small tile of rows, and runs that code down the whole array.

    So one kernel serves any number of rows and, for an elementwise function, any shape.
    """
    shape = args[0].shape
    arrays = arrays_in(args)
    order = None if by_rows or arrays[0].flags.c_contiguous else memory_order(arrays, shape)
    if order is not None:
        arrays = [transposed(x, shape, order) for x in arrays]
        shape = arrays[0].shape
    if not all(x.flags.carray and x.shape == shape for x in arrays[:in_place]):
        return None
    if (found := as_matrices(arrays, shape, by_rows)) is None:
        return None
    matrices, rows, columns = found
    tile = 1 << max(0, (TILE // columns).bit_length() - 1)  # rows
    has_rows = tuple([len(matrix) == rows for matrix in matrices])
    tiles = with_arrays(args, [matrix[:tile] for matrix in matrices])
    kernel = kernel_for(build_repeated, function, tiles, tile, has_rows, in_place)
    if kernel is None or (results := kernel(matrices, rows)) is None:
        return None
    if by_rows:
        return [x.reshape(*shape[:-1], -1) for x in results]
    # A result is narrow if all that went into it was.
    results = [(x if x.shape[1] == columns else x.repeat(columns, 1)).reshape(shape) for x in results]
    return results if order is None else [x.transpose(np.argsort(order)) for x in results]


def whole(function: Function, args: Sequence[Any]) -> Sequence[Array] | None:
    """Compiles the function for just these shapes, so it may also sum over rows, or multiply matrices."""
    arrays = arrays_in(args)
    layouts = tuple([(x.shape, order_of(x.strides)) for x in arrays])
    dense = list(map(packed, arrays))
    kernel = kernel_for(build_whole, function, with_arrays(args, dense), layouts)
    return kernel and kernel(dense)


def prepared(function: Function, args: list[Any]) -> Any:
    """Returns the kernel for arguments like these, which takes a list of dense arrays, or None."""
    return kernel_for(build_whole, function, args)


def arrays_in(args: Sequence[Any]) -> list[Array]:
    return [np.asarray(x) for x in args if is_numpy(x)]


def with_arrays(args: Sequence[Any], arrays: Iterable[Any]) -> list[Any]:
    """Returns the arguments with these arrays in place of their own."""
    remaining = iter(arrays)
    return [next(remaining) if is_numpy(x) else x for x in args]


def cache_key(arg: Any) -> Hashable:
    """A setting is known by its text, since 1, 1.0 and True are equal, and so are 0.0 and −0.0."""
    return (arg.shape, arg.dtype) if hasattr(arg, "dtype") else repr(arg)


def kernel_for(build: Callable[..., Any], function: Function, args: list[Any], *settings: Hashable) -> Any:
    """Returns `build(function, args, *settings)`, which is cached. A failure is cached as None."""
    known, key = kernels[function], (settings, *map(cache_key, args))
    if is_compiling.get():  # recording runs the function, which may be the one that asked
        return None
    if key not in known and len(known) < MOST_KERNELS:
        with compile_lock, undisturbed(), Mode(False, None), np.errstate(all="ignore"):
            try:
                known[key] = known.get(key) or build(function, args, *settings)
            except Exception:  # it has no loops, or bad arguments, which NumPy will name
                known[key] = None
    return known.get(key)


def build_repeated(
    function: Function, args: list[Any], tile: int, has_rows: Sequence[bool], in_place: int
) -> Any:
    """Compiles the function for one tile, and checks the kernel against NumPy."""

    def examples() -> list[Array]:
        """Values between 0 and 1, which every function here accepts."""
        rng = np.random.default_rng(0)
        return [rng.uniform(0.1, 0.9, x.shape).astype(x.dtype) for x in arrays_in(args)]

    plan = record(lambda *arrays: function(*with_arrays(args, arrays)), examples(), PRIMITIVES, not in_place)
    plan.replaces = {i: i for i in range(in_place)}
    kernel = Repeated(plan, tile, has_rows)
    confirm(sampled(kernel(examples(), tile)), sampled(function(*with_arrays(args, examples()))))
    return kernel


def build_whole(function: Function, args: list[Any], layouts: Sequence[Layout] = ()) -> Any:
    """Compiles the function for these very shapes, and checks the kernel against NumPy."""

    def on_dense(*dense: Any) -> Any:
        return function(*with_arrays(args, map(unpacked, dense, layouts) if layouts else dense))

    def kernel(arrays: list[Array]) -> Sequence[Array] | None:
        with lock:  # it has one arena
            try:
                return run(*arrays, *spares)
            except RunsPlain:  # one of the function's own checks failed
                return None

    arrays = arrays_in(args)
    executable = CpuExecutable(record(on_dense, arrays, PRIMITIVES))
    if executable.table.breaks or executable.table.memory.size > MOST_SCRATCH:
        raise RunsPlain
    run, spares, lock = executable.run, [None] * len(executable.plan.outputs), threading.Lock()
    confirm(sampled(kernel(arrays)), sampled(on_dense(*arrays)))
    return kernel


def sampled(results: Any) -> list[Array]:
    """Returns evenly spaced entries of each result."""
    return [x.flat[:: x.size // SAMPLE | 1] for x in leaves(results)]


def confirm(ours: list[Array], numpys: list[Array]) -> None:
    """Raises `RunsPlain` unless the results agree. The user did not ask for a kernel, so it is checked."""
    for x, wanted in zip(ours, numpys, strict=True):
        slack = math.sqrt(np.finfo(x.dtype).eps) if is_float(x) else 0
        size = np.max(abs(wanted), initial=0, where=np.isfinite(wanted))
        if not np.allclose(x, wanted, 0, slack * size, equal_nan=True):
            raise RunsPlain
