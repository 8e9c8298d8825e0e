"""Runs work on a large array block by block, on every core, in machine code or else in NumPy.

A block's temporaries stay in cache, and no fresh memory is asked for but the result's.
"""

from __future__ import annotations

import contextvars
import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from ..engine import Array
from ..fast.kernels import MANY, by_tiles, whole

BLOCK = 1 << 19  # bytes
WORTH_IT = 3 * BLOCK // 2
SMALL_LAYER = 1 << 14  # weights
ONE_THREAD = 1 << 18  # multiplications up to which OpenBLAS leaves its own threads asleep

# glibc hands freed memory back to the system, and each step then pays a page fault per page to get it
# again, unless it has once seen a block this large come and go. The block is never touched.
np.empty(30 << 20, np.uint8)


def is_large(x: Array) -> bool:
    return type(x) is np.ndarray and x.nbytes >= WORTH_IT and x.flags.c_contiguous


def usable_cores() -> int:
    """The cores that this process may run on, or OMP_NUM_THREADS if that is fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(limit))) if limit.isdigit() else cores


@functools.cache
def helpers() -> tuple[Any, int]:
    """A pool of threads to work beside the caller's, and their number."""
    from concurrent.futures import ThreadPoolExecutor

    count = min(usable_cores(), 4) - 1  # more would only queue for the GIL
    return ThreadPoolExecutor(max(count, 1), "tinygrad-nn"), count


def share_out(work: Callable[[int], Any], turns: range) -> None:
    remaining = iter(turns)

    def take_turns() -> None:
        for turn in remaining:
            work(turn)

    pool, count = helpers()
    jobs = [pool.submit(contextvars.copy_context().run, take_turns) for _ in range(count)]  # np.errstate too
    try:
        take_turns()
    finally:
        for job in jobs:
            if not job.cancel():  # one that has not begun, as after a fork, is not waited for
                job.result()


def for_each_block(work: Callable[..., None], *arrays: Array) -> None:
    """Calls `work` on matching blocks of the arrays. The first is large; the rest broadcast against it."""
    shape = arrays[0].shape
    if all(np.ndim(a) == 0 or (a.shape == shape and a.flags.c_contiguous) for a in arrays):
        arrays = tuple(a.reshape(-1) if np.ndim(a) else a for a in arrays)
    lead = arrays[0]
    cut = [np.ndim(a) == lead.ndim and len(a) > 1 for a in arrays]
    rows = max(1, BLOCK * len(lead) // lead.nbytes)

    def on_rows(start: int) -> None:
        work(*[a[start : start + rows] if is_cut else a for a, is_cut in zip(arrays, cut, strict=True)])

    share_out(on_rows, range(0, len(lead), rows))


def in_blocks(function: Callable[..., Array], x: Array) -> Array:
    """`function(x)`, for an elementwise function that takes `out` second, as a ufunc does."""
    if type(x) is not ndarray or x.nbytes < MANY:
        return function(x)
    if results := by_tiles(function, x):
        return results[0]
    if x.dtype.kind != "f" or not is_large(x):
        return function(x)
    out = np.empty_like(x)
    for_each_block(function, x, out)
    return out


def overwrite_with(rule: Callable[..., Array], g: Array, *kept: Any) -> bool:
    """Replaces a large g by what an elementwise rule makes of it, and says whether it did."""
    if by_tiles(rule, g, *kept, in_place=1):
        return True
    if is_large(g):
        for_each_block(lambda part, *args: np.copyto(part, rule(part, *args)), g, *kept)
    return is_large(g)


def is_thin(m: int, k: int, n: int) -> bool:
    """Whether a product of these sides is one of a large batch and a small layer, that would wake BLAS."""
    batch = max(m, k)
    return batch >= 1024 and ONE_THREAD < m * k * n <= batch * SMALL_LAYER


def thin_product(x: Array, y: Array) -> Array:
    """x @ y for a large batch and a small layer, or None for any other pair of matrices.

    After a product on several threads, OpenBLAS's threads spin, and leave the elementwise work no core.
    Beside a small layer that work is most of a step, so we share out products too small to wake them.
    """
    (m, k), n = x.shape, y.shape[1]
    if x.dtype != y.dtype or x.dtype.char not in "fd" or k != len(y):
        return None
    if is_thin(m, k, n) and (results := whole(np.matmul, x, y)):
        return results[0]
    summing = k > m  # the batch runs along the axis that is summed over: a weight's gradient
    batch, layer = (x.T, m * n) if summing else (x, k * n)
    rows = ONE_THREAD // max(layer, 1)
    if not batch.flags.c_contiguous or rows < 64 or len(batch) < 16 * rows or not helpers()[1]:
        return None
    count = len(batch) // rows
    even, run = count * rows, -(-count // (2 * helpers()[1] + 2))
    lefts = batch[:even].reshape(count, rows, -1)
    if summing:
        lefts, rights, parts = lefts.mT, y[:even].reshape(count, rows, n), np.empty((count, m, n), x.dtype)
    else:
        out = np.empty((m, n), x.dtype)
        rights, parts = np.broadcast_to(y, (count, k, n)), out[:even].reshape(count, rows, n)
    share_out(lambda i: np.matmul(*[a[i : i + run] for a in (lefts, rights, parts)]), range(0, count, run))
    if summing:
        return parts.sum(0) + x[:, even:] @ y[even:]
    out[even:] = x[even:] @ y
    return out
