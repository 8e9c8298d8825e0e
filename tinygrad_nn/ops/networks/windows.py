"""Where a sliding window falls, and how images lie in memory, for convolution and pooling."""

import functools
from typing import Any, TypeAlias

import numpy as np

from ...engine import Array, Shape
from ...fast.kernels import MANY, Function, whole

Pair: TypeAlias = tuple[int, int]  # down the rows, then along the columns
Padding: TypeAlias = tuple[Pair, Pair]  # (top, bottom), (left, right)
NO_PADDING = ((0, 0), (0, 0))
TO_BATCH_LAST, FROM_BATCH_LAST = (2, 1, 3, 0), (3, 1, 0, 2)
SHORT_RUN = 8  # in a smaller batch, NumPy is quicker along a row, even with a stride, than across the batch


def reach_of(kernel: Shape, dilation: Shape) -> Shape:
    """How far a window stretches along each axis."""
    return tuple(gap * (k - 1) + 1 for k, gap in zip(kernel, dilation, strict=True))


@functools.lru_cache(maxsize=256)
def output_size(
    size: Shape, kernel: Shape, stride: Shape, padding: tuple[Pair, ...], dilation: Shape
) -> Shape:
    """How many windows fit along each axis."""
    axes = zip(size, reach_of(kernel, dilation), stride, padding, strict=True)
    return tuple((n + sum(sides) - reach) // step + 1 for n, reach, step, sides in axes)


def overlap(count: int, start: int, step: int, size: int) -> tuple[slice, slice]:
    """Of `count` places, at start, start + step, …: which lie in range(size), and where.

    The rest are padding, which therefore never has to be made.
    """
    first = max(0, -(start // step))
    last = max(first, min(count, -((start - size) // step)))
    return slice(first, last), slice(start + first * step, start + last * step, step)


def batch_last(x: Array) -> Array:
    """Images of shape (batch, channels, rows, columns) as a dense (rows, channels, columns, batch).

    NumPy pays for each run of adjacent entries, and a row of a small image is a short one. In this
    order a run holds the whole batch. Results are handed on as transposed views, and elementwise ops
    keep the order in memory, so only a network's first layer has to copy.
    """
    moved = x.transpose(TO_BATCH_LAST)
    if moved.flags.c_contiguous:
        return moved
    if type(x) is not np.ndarray:
        return moved.copy()
    dense = np.empty(moved.shape, x.dtype)
    if len(x) < SHORT_RUN:
        for i in range(len(x)):
            dense[..., i] = moved[..., i]
        return dense
    # Images that lie a large power of two apart compete for the same cache lines, so space them out.
    spaced = np.empty((min(len(x), 64), x[0].size + 16), x.dtype)
    for i in range(0, len(x), 64):
        images = x[i : i + 64]
        copies = spaced[: len(images), :-16].reshape(images.shape)
        copies[...] = images
        dense[..., i : i + 64] = copies.transpose(TO_BATCH_LAST)
    return dense


@functools.cache
def in_order(function: Function, order: Shape) -> Function:
    return lambda *args: function(*args).transpose(order)


def by_loops(function: Function, entries: int, *args: Any, order: Shape = (0, 2, 3, 1)) -> Array:
    """`function(*args)` by the loops that `jit` makes of it, or None, and then NumPy has to do it.

    `entries` counts its images, before and after. The result has its axes in memory in this `order`.
    Those loops are quickest with the channels innermost.
    """
    x = args[0]
    if type(x) is not np.ndarray or entries * x.itemsize < MANY or x.dtype.kind != "f":
        return None
    results = whole(in_order(function, order), *args)
    return results[0].transpose(np.argsort(order)) if results else None
