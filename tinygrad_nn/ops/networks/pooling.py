"""Pooling, one place in the window at a time, for all windows at once.

Max pooling copies out a few small windows whole, and large images go through the compiler's loops.
`geometry` is (kernel, stride, padding, dilation). Padding is passed over: it neither wins nor adds.
"""

import functools
import itertools
import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...engine import Array, Shape, op
from .windows import (
    FROM_BATCH_LAST,
    NO_PADDING,
    SHORT_RUN,
    Padding,
    Pair,
    batch_last,
    by_loops,
    output_size,
    overlap,
    reach_of,
)

Geometry = tuple[Pair, Pair, Padding, Pair]
Index = tuple[Any, slice, slice]
FEW_WINDOWS = 2048  # for so few, the NumPy calls for each place would cost more than copying the windows
FEW_ENTRIES = 1 << 16  # in all those windows together, and in the images


@functools.lru_cache(maxsize=32)
def places(size: Shape, geometry: Geometry) -> list[tuple[Index, Index]]:
    """For each place in the window, row by row: the results that read the image there, and what they read."""
    by_axis = [
        [overlap(count, i * gap - before, step, n) for i in range(k)]
        for n, count, k, step, (before, _), gap in zip(
            size, output_size(size, *geometry), *geometry, strict=True
        )
    ]
    return [
        ((..., rows, columns), (..., image_rows, image_columns))
        for (rows, image_rows), (columns, image_columns) in itertools.product(*by_axis)
    ]


@functools.lru_cache(maxsize=32)
def window_table(shape: Shape, geometry: Geometry) -> Array:
    """A row for each window, of its entries' flat indices. It is None for many windows, or with padding."""
    kernel, (down, along), padding, (row_gap, column_gap) = geometry
    count = math.prod(shape[:2] + output_size(shape[2:], *geometry))
    entries = max(count * math.prod(kernel), math.prod(shape))
    if padding != NO_PADDING or count > FEW_WINDOWS or entries > FEW_ENTRIES:
        return None
    numbers = np.arange(math.prod(shape)).reshape(shape)
    windows = sliding_window_view(numbers, reach_of(kernel, geometry[3]), (2, 3))
    return windows[:, :, ::down, ::along, ::row_gap, ::column_gap].reshape(-1, math.prod(kernel))


def peak_entries(x: Array, geometry: Geometry) -> Array:
    """The flat index of each window's first peak, or None if there is no quick way to find it."""
    if type(x) is not np.ndarray or (table := window_table(x.shape, geometry)) is None:
        return None
    return table[np.arange(len(table)), x.take(table).argmax(1)]


def arranged(x: Array) -> Array:
    """The same images, in the order in memory that gives the longest runs."""
    if x is None or (len(x) < SHORT_RUN and x.strides[3] == x.itemsize):
        return x
    return x.copy() if len(x) < SHORT_RUN else batch_last(x).transpose(FROM_BATCH_LAST)


def full_images(like: Array, size: Shape, value: Any, dtype: Any) -> Array:
    """Images of `size` rows and columns, in the order of `arranged`."""
    batch, channels = like.shape[:2]
    if batch < SHORT_RUN:
        return np.full_like(like, value, dtype, "C", shape=(batch, channels, *size))
    images = np.full_like(like, value, dtype, "C", shape=(size[0], channels, size[1], batch))
    return images.transpose(FROM_BATCH_LAST)


def sample_pooling(s: Any) -> tuple[Array, Array, Geometry]:
    """Images, the winners in other images or None, and a geometry."""
    kernel, stride = (s.pick(2, 3), 2), (s.pick(1, 2), s.pick(1, 2))
    geometry = kernel, stride, s.pick(NO_PADDING, ((1, 1), (0, 1))), (1, s.pick(1, 2))
    other = s.array("2 2 3 4")
    winners = pool_winners(other, max_pool(other, geometry), geometry)
    return s.array("2 2 3 4"), s.pick(None, winners), geometry


def max_pool_rule(g: Array, x: Array, out: Array, geometry: Geometry) -> Array:
    if (images := by_loops(max_pool_rule, x.size, g, x, out, geometry)) is not None:
        return images
    if type(g) is np.ndarray and (peaks := peak_entries(x, geometry)) is not None:
        total = np.zeros(x.size, g.dtype)
        np.add.at(total, peaks, g.ravel())
        return total.reshape(x.shape)
    return unpool(g, pool_winners(x, out, geometry), x.shape[2:], geometry)


@op(x=max_pool_rule, sample=lambda s: sample_pooling(s)[::2])
def max_pool(x: Array, geometry: Geometry) -> Array:
    """The largest entry of each window. Among equals the first gets the gradient, as in PyTorch."""
    if (result := by_loops(max_pool, x.size, x, geometry)) is not None:
        return result
    size = output_size(x.shape[2:], *geometry)
    if (peaks := peak_entries(x, geometry)) is not None:
        return x.take(peaks).reshape(x.shape[:2] + size)
    lowest = -math.inf if x.dtype.kind == "f" else False if x.dtype.kind == "b" else np.iinfo(x.dtype).min
    images = arranged(x)
    result = full_images(x, size, lowest, x.dtype)
    for readers, read in places(x.shape[2:], geometry):
        np.maximum(result[readers], images[read], out=result[readers])
    return result


@op(
    x=None,
    peaks=None,
    sample=lambda s: ((drawn := sample_pooling(s))[0], max_pool(drawn[0], drawn[2]), drawn[2]),
)
def pool_winners(x: Array, peaks: Array, geometry: Geometry) -> Array:
    """The first place in each window, counted row by row, that holds the window's peak."""
    count = math.prod(geometry[0])
    images, wanted = arranged(x), arranged(peaks)
    may_hold_nan = type(x) is not np.ndarray or np.isnan(wanted).any()
    # Arithmetic on small integers is many times quicker than a masked write.
    earliness = full_images(x, peaks.shape[2:], 0, np.min_scalar_type(count))
    for place, (readers, read) in enumerate(places(x.shape[2:], geometry)):
        wins = images[read] == wanted[readers]
        if may_hold_nan:
            wins |= np.isnan(images[read])
        np.maximum(earliness[readers], wins * earliness.dtype.type(count - place), out=earliness[readers])
    return count - earliness


@op(
    x=lambda g, winners, x_shape, geometry: unpool(g, winners, x_shape[2:], geometry),
    winners=None,
    linear=True,
    sample=sample_pooling,
)
def sum_pool(x: Array, winners: Array, geometry: Geometry) -> Array:
    """The sum of each window or, given `winners`, its entry at that place."""
    if (result := by_loops(sum_pool, x.size, x, winners, geometry)) is not None:
        return result
    images, chosen = arranged(x), arranged(winners)
    result = full_images(x, output_size(x.shape[2:], *geometry), 0, x.dtype)
    for place, (readers, read) in enumerate(places(x.shape[2:], geometry)):
        result[readers] += (
            images[read] if chosen is None else np.where(chosen[readers] == place, images[read], 0)
        )
    return result


@op(
    delta=lambda g, winners, geometry: sum_pool(g, winners, geometry),
    winners=None,
    linear=True,
    sample=lambda s: (sum_pool(*(drawn := sample_pooling(s))), drawn[1], (3, 4), drawn[2]),
)
def unpool(delta: Array, winners: Array, size: Pair, geometry: Geometry) -> Array:
    """Images of `size`, with each entry of `delta` added to its whole window, or to its winner alone."""
    entries = math.prod((*delta.shape[:2], *size))
    if (images := by_loops(unpool, entries, delta, winners, size, geometry)) is not None:
        return images
    deltas, chosen = arranged(delta), arranged(winners)
    images = full_images(delta, size, 0, delta.dtype)
    kernel, stride, _, dilation = geometry
    apart = all(step >= reach for step, reach in zip(stride, reach_of(kernel, dilation), strict=True))
    for place, (readers, read) in enumerate(places(size, geometry)):
        share = deltas[readers] if chosen is None else deltas[readers] * (chosen[readers] == place)
        if apart:
            images[read] = share
        else:
            images[read] += share
    # It will meet a convolution's result, and NumPy is slow on two arrays in different orders.
    return batch_last(images).transpose(FROM_BATCH_LAST)
