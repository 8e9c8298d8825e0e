"""Machine code for single ops on large arrays, outside `jit`. `fast/kernels.py` asks for it.

A function is recorded and compiled as under `jit`, but with no guards: it may depend only on its arguments.
Each entry point returns None if there is no kernel, and the caller then uses NumPy. A given call always takes
the same route within a process, so results repeat to the last bit.
"""

import contextlib
import math
import threading
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ..engine import Array, Function, Mode, Shape, is_float, is_numpy
from ..ops.shapes import inverse_permutation, order_of
from ..trees import leaves
from .cpu.executable import CpuExecutable
from .errors import RunsPlain
from .frontend.interpreter import record
from .loops.lower import PRIMITIVES
from .loops.memory import LINE
from .loops.statements import coalesce
from .plan import is_compiling, undisturbed

SAMPLE = 10_000  # entries of a result that a new kernel is tried on
MOST_SCRATCH = 64 << 20  # bytes. The arena is kept for good, so a kernel that needs more is not used
# Compiling does not pay if a function's shapes keep changing. So each has credit, which reuse earns.
FIRST_CREDIT = 512
PRICE = 16  # of one kernel, in uses of the others

Layout = tuple[Shape, Shape]  # an array's shape, and its axes from the outermost in memory to the innermost
kernels: dict[Function, dict[Hashable, Any]] = defaultdict(dict)
credit: dict[Function, int] = defaultdict(lambda: FIRST_CREDIT)
arena = np.empty(MOST_SCRATCH, np.uint8)  # all kernels share it, and only the part that they use takes memory
arena_lock = threading.Lock()
compile_lock = threading.Lock()


def whole(
    function: Function, args: Sequence[Any], warns: bool = False, in_place: int = 0
) -> Sequence[Array] | None:
    """Compiles the function for just these shapes and layouts. Its results are in C's order.

    The last two arguments are for a function that treats each row alone. If `warns`, a NaN or an inf in a
    result gives None. The first `in_place` arrays may be overwritten by as many results.
    """
    arrays = arrays_in(args)
    layouts = tuple([(x.shape, order_of(x.strides)) for x in arrays])
    dense = list(map(packed, arrays))
    kernel = kernel_for(function, with_arrays(args, dense), layouts, warns, in_place)
    return kernel and kernel(dense)


def elementwise(function: Function, args: Sequence[Any], in_place: int) -> Sequence[Array] | None:
    """As `whole`, with the axes put in their order in memory and merged, so that one loop does it all."""
    shape = args[0].shape
    arrays = arrays_in(args)
    lead = next((x for x in arrays if x.shape == shape and all(x.strides)), args[0])
    order = order_of(lead.strides)
    arrays = [broadcast(x, shape).transpose(order) if x.ndim else x for x in arrays]
    ordered = arrays[0].shape
    merged, _ = coalesce(ordered, [x.strides for x in arrays if x.ndim])
    arrays = [x.reshape(merged) if x.ndim else x for x in arrays]
    results = whole(function, with_arrays(args, arrays), not in_place, in_place)
    return results and [y.reshape(ordered).transpose(inverse_permutation(order)) for y in results]


def by_rows(function: Function, args: Sequence[Any]) -> Sequence[Array] | None:
    """As `whole`, with all axes but the last merged into one, along which the rows are shared out."""
    rows = args[0].shape[:-1]
    matrices = [
        broadcast(x, rows + x.shape[-1:]).reshape(-1, x.shape[-1]) if x.ndim else x for x in arrays_in(args)
    ]
    results = whole(function, with_arrays(args, matrices), warns=True)
    return results and [y.reshape(*rows, -1) for y in results]


def packed(x: Array) -> Array:
    """Returns the dense array that gives x when transposed and broadcast. It is a copy if x has gaps."""
    distinct = x[*[slice(None if stride else 1) for stride in x.strides], ...].transpose(order_of(x.strides))
    return distinct if distinct.flags.c_contiguous and distinct.flags.aligned else distinct.copy()


def unpacked(x: Array, layout: Layout) -> Array:
    """The inverse of `packed`. It runs on Tensors too, so it can be recorded as part of a kernel."""
    shape, order = layout
    return broadcast(x.transpose(inverse_permutation(order)), shape)


def broadcast(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else np.broadcast_to(x, shape)


def arrays_in(args: Sequence[Any]) -> list[Array]:
    return [np.asarray(x) for x in args if is_numpy(x)]


def with_arrays(args: Sequence[Any], arrays: Iterable[Any]) -> list[Any]:
    """Returns the arguments with these arrays in place of their own."""
    remaining = iter(arrays)
    return [next(remaining) if is_numpy(x) else x for x in args]


def cache_key(arg: Any) -> Hashable:
    """A setting is known by its text, since 1, 1.0 and True are equal, and so are 0.0 and −0.0."""
    return (arg.shape, arg.dtype) if hasattr(arg, "dtype") else repr(arg)


def kernel_for(function: Function, args: list[Any], *settings: Hashable) -> Any:
    """Returns `build(function, args, *settings)`, which is cached.

    A failure or a lack of credit is cached as None, so that the same call never changes its route.
    """
    if is_compiling.get():  # recording runs the function, which may be the one that asked
        return None
    known = kernels[function]
    key = (settings, *map(cache_key, args))
    if key not in known:
        with compile_lock, undisturbed(), Mode(False, None), np.errstate(all="ignore"):
            kernel = None
            # If it has no loops, or has bad arguments, NumPy will compute it or name the fault.
            with contextlib.suppress(Exception):
                if credit[function] >= PRICE:
                    credit[function] -= PRICE
                    kernel = build(function, args, *settings)  # type: ignore[arg-type]
            known.setdefault(key, kernel)
    elif known[key]:
        credit[function] += 1
    return known[key]


def build(
    function: Function,
    args: list[Any],
    layouts: Sequence[Layout] = (),
    warns: bool = False,
    in_place: int = 0,
) -> Any:
    """Compiles the function for these very shapes, and checks the kernel against NumPy."""

    def on_dense(*dense: Any) -> Any:
        return function(*with_arrays(args, map(unpacked, dense, layouts) if layouts else dense))

    def kernel(arrays: list[Array]) -> Sequence[Array] | None:
        with lock:
            try:
                return run(*arrays, *arrays[:in_place], *spares)
            except RunsPlain:  # one of the function's own checks failed
                return None

    arrays = arrays_in(args)
    plan = record(on_dense, arrays, PRIMITIVES, warns)
    plan.replaces = {i: i for i in range(in_place)}
    executable = CpuExecutable(plan, arena)
    if executable.table.breaks or executable.table.memory.size >= MOST_SCRATCH - LINE:
        raise RunsPlain
    run = executable.run
    spares = [None] * (len(plan.outputs) - in_place)
    lock = arena_lock if executable.table.memory.size else threading.Lock()
    examples = list(map(example_like, arrays)) if warns or in_place else arrays
    ours = sampled(kernel([x.copy() for x in examples] if in_place else examples))
    confirm(ours, sampled(on_dense(*examples)))
    return kernel


def example_like(x: Array) -> Array:
    """Returns entries between 0 and 1, which every function accepts. The caller's may cancel, or be NaN."""
    return np.resize(np.random.default_rng(0).uniform(0.1, 0.9, SAMPLE).astype(x.dtype), x.shape)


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
