"""Convolution as matrix products. It and its two gradients are each other's rules, to any order.

The usual way copies every window into a column of one matrix, which for a k × k kernel is k² times
the image. Here only the k shifts along a row are copied. With the rows outermost in memory, k
adjacent rows of that copy already are the matrix for one row of the result. This is the idea of Cho
and Brand's "MEC: Memory-efficient Convolution". It is done tile by tile, to stay in cache.

With the `jit` extra, large images go through the compiler's loops, which copy no window at all.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...engine import Array, Shape, op
from ...engine.sums import add_up
from .windows import (
    FROM_BATCH_LAST,
    SHORT_RUN,
    Padding,
    Pair,
    batch_last,
    by_loops,
    output_size,
    overlap,
    reach_of,
)

TILE_ENTRIES = 1 << 19
GPU_TILE_ENTRIES = 1 << 26  # there each call costs more than a cache miss


def stacked_rows(lines: Array, count: int, step: int, gap: int) -> Array:
    """From (groups, rows, m, n), each run of `count` rows as one matrix. With gap 1 this is a view."""
    runs = sliding_window_view(lines, gap * (count - 1) + 1, axis=1)[:, ::step, :, :, ::gap]
    return runs.transpose(0, 1, 4, 2, 3).reshape(*runs.shape[:2], -1, lines.shape[3])


def between_zeros(lines: Array, margin: int, dtype: Any) -> Array:
    if not margin:
        return lines
    groups, rows, *matrix = lines.shape
    padded = np.zeros((groups, rows + 2 * margin, *matrix), dtype, like=lines)
    padded[:, margin : margin + rows] = lines
    return padded


class Tile:
    """A rectangle of the result, and the part of the images that it reads."""

    def __init__(self, plan: "Plan", rows: range, columns: range) -> None:
        self.plan, self.rows, self.columns = plan, rows, columns
        (top, _), (left, _) = plan.padding
        self.height = (len(rows) - 1) * plan.stride[0] + plan.reach
        first_row = rows.start * plan.stride[0] - top
        first_column = columns.start * plan.stride[1] - left
        self.inside, self.image_rows = overlap(self.height, first_row, 1, plan.size[0])
        self.shifts = [
            overlap(len(columns), first_column + j * plan.dilation[1], plan.stride[1], plan.size[1])
            for j in range(plan.kernel[1])
        ]

    def of(self, result: Array) -> Array:
        """Its part of a batch-last result, as a view: (groups, rows, channels, columns × batch)."""
        batch = self.plan.batch
        lines = result.reshape(len(result), self.plan.groups, -1, result.shape[2] * batch).swapaxes(0, 1)
        rows, columns = self.rows, self.columns
        return lines[:, rows.start : rows.stop, :, columns.start * batch : columns.stop * batch]

    def blank(self, like: Array, dtype: Any) -> Array:
        """Room for the shifted copies: (groups, rows, shifts, channels, columns, batch)."""
        plan = self.plan
        shape = (plan.groups, self.height, plan.kernel[1], plan.channels, len(self.columns), plan.batch)
        return np.zeros(shape, dtype, like=like)

    def pairs(self, shifted: Array, images: Array) -> Iterator[tuple[Array, Array]]:
        """For each shift, matching views of the copies and of the batch-last images."""
        plan = self.plan
        grouped = images.reshape(len(images), plan.groups, plan.channels, *images.shape[2:]).swapaxes(0, 1)
        for j, (inside, image_columns) in enumerate(self.shifts):
            copy = shifted[:, self.inside, j, :, inside]
            source = grouped[:, self.image_rows, :, image_columns]
            if plan.stride[1] > 1 and plan.batch < SHORT_RUN:
                yield from ((copy[..., i], source[..., i]) for i in range(plan.batch))
            else:
                yield copy, source

    def windows(self, images: Array, dtype: Any) -> Array:
        """A window in each column: (groups, rows, kernel rows × shifts × channels, columns × batch)."""
        plan, shifted = self.plan, self.blank(images, dtype)
        for copy, source in self.pairs(shifted, images):
            copy[...] = source
        lines = shifted.reshape(plan.groups, self.height, -1, len(self.columns) * plan.batch)
        return stacked_rows(lines, plan.kernel[0], plan.stride[0], plan.dilation[0])


class Plan:
    """The sizes of one convolution."""

    def __init__(
        self, images: Shape, kernel: Shape, stride: Pair, padding: Padding, dilation: Pair, groups: int
    ) -> None:
        self.batch, self.channels, self.size = images[0], images[1] // groups, images[2:]
        self.kernel, self.stride, self.padding, self.dilation = kernel, stride, padding, dilation
        self.groups, self.reach = groups, reach_of(kernel, dilation)[0]
        self.result = output_size(self.size, kernel, stride, padding, dilation)

    def tiles(self, like: Array) -> Iterator[Tile]:
        if not self.batch:
            return
        entries = TILE_ENTRIES if type(like) is np.ndarray else GPU_TILE_ENTRIES
        places = entries // (self.groups * self.channels * self.kernel[1] * self.batch)
        rows, columns = self.result
        # Tiles overlap by the kernel's reach, so each is several times as tall as that.
        # BLAS needs a few hundred columns to reach its speed, even if they do not fit the cache.
        width = min(columns, max(places // min(4 * self.reach, self.size[0]), math.ceil(512 / self.batch)))
        height = max(3 * self.reach, places // width) // self.stride[0] or 1
        for top in range(0, rows, height):
            for left in range(0, columns, width):
                yield Tile(self, range(top, min(top + height, rows)), range(left, min(left + width, columns)))


def sample_convolution(s: Any) -> tuple[Any, ...]:
    """Images, a weight, a gradient for the result, and the settings."""
    groups, kernel = s.pick(1, 1, 2), (s.pick(1, 2), s.pick(1, 2, 3))
    stride, dilation = (s.pick(1, 2), s.pick(1, 2)), (s.pick(1, 2), 1)
    padding = s.pick(((0, 0), (0, 0)), ((1, 1), (0, 1)))
    rows, columns = output_size((3, 4), kernel, stride, padding, dilation)
    x, weight = s.array("2 2 3 4"), s.array(f"2 {2 // groups} {kernel[0]} {kernel[1]}")
    return x, weight, s.array(f"2 2 {rows} {columns}"), (stride, padding, dilation, groups)


@op(
    x=lambda g, weight, x_shape, geometry: conv_input_gradient(g, weight, x_shape[2:], geometry),
    weight=lambda g, x, weight_shape, geometry: conv_weight_gradient(x, g, weight_shape[2:], geometry),
    bias=lambda g: add_up(g, (0, 2, 3)),
    sample=lambda s: (*(drawn := sample_convolution(s))[:2], s.pick(None, s.array("2")), drawn[3]),
)
def conv(x: Array, weight: Array, bias: Array, geometry: tuple[Any, ...]) -> Array:
    """Each kernel's dot product with each window of x. `geometry` is (stride, padding, dilation, groups)."""
    plan = Plan(x.shape, weight.shape[2:], *geometry)
    entries = x.size + len(x) * len(weight) * math.prod(plan.result)
    if (result := by_loops(conv, entries, x, weight, bias, geometry)) is not None:
        return result
    dtype = np.result_type(x, weight, weight if bias is None else bias)
    images = batch_last(x)
    kernels = weight.transpose(0, 2, 3, 1).reshape(plan.groups, 1, len(weight) // plan.groups, -1)
    kernels = kernels.astype(dtype, copy=False)
    result = np.empty((plan.result[0], len(weight), plan.result[1], plan.batch), dtype, like=x)
    for tile in plan.tiles(x):
        part = tile.of(result)
        np.matmul(kernels, tile.windows(images, dtype), out=part)
        if bias is not None:
            part += bias.reshape(plan.groups, 1, -1, 1)
    return result.transpose(FROM_BATCH_LAST)


@op(
    delta=lambda g, weight, geometry: conv(g, weight, None, geometry),
    weight=lambda g, delta, weight_shape, geometry: conv_weight_gradient(
        g, delta, weight_shape[2:], geometry
    ),
    sample=lambda s: ((drawn := sample_convolution(s))[2], drawn[1], (3, 4), drawn[3]),
)
def conv_input_gradient(delta: Array, weight: Array, size: Pair, geometry: tuple[Any, ...]) -> Array:
    """The gradient for `conv`'s images, of `size` rows and columns, given `delta` for its result."""
    groups, dtype = geometry[-1], np.result_type(delta, weight)
    plan = Plan((len(delta), groups * weight.shape[1], *size), weight.shape[2:], *geometry)
    entries = delta.size + len(delta) * groups * plan.channels * math.prod(size)
    if (images := by_loops(conv_input_gradient, entries, delta, weight, size, geometry)) is not None:
        return images
    deltas = batch_last(delta)
    # A row of the image gathers from the rows of delta that read it, which is a convolution again. With a
    # stride, only every `period`th row of the kernel reaches it, so there is one such for each phase.
    common = math.gcd(plan.stride[0], plan.dilation[0])
    period, gap = plan.stride[0] // common, plan.dilation[0] // common
    # The axes become: groups, 1, shifts, channels, kernel rows, outputs.
    kernels = weight.reshape(groups, 1, -1, *weight.shape[1:]).transpose(0, 1, 5, 3, 4, 2)
    phases = []
    for phase in range(min(period, plan.kernel[0])):
        upside_down = kernels[..., phase::period, :][..., ::-1, :].astype(dtype, order="C")
        phases.append(upside_down.reshape(groups, 1, plan.kernel[1] * plan.channels, -1))
    images = np.zeros((size[0], groups * plan.channels, size[1], plan.batch), dtype, like=delta)
    for tile in plan.tiles(delta):
        part, shifted = tile.of(deltas), tile.blank(delta, dtype)
        lines = shifted.reshape(groups, tile.height, -1, part.shape[-1])
        for phase, kernel in enumerate(phases):
            count = len(range(phase, plan.kernel[0], period))
            gathered = stacked_rows(between_zeros(part, gap * (count - 1), dtype), count, 1, gap)
            reached = lines[:, phase * plan.dilation[0] :: plan.stride[0]]
            np.matmul(kernel, gathered, out=reached[:, : gathered.shape[1]])
        for copy, source in tile.pairs(shifted, images):
            source += copy
    return images.transpose(FROM_BATCH_LAST)


@op(
    x=lambda g, delta, x_shape, geometry: conv_input_gradient(delta, g, x_shape[2:], geometry),
    delta=lambda g, x, geometry: conv(x, g, None, geometry),
    sample=lambda s: ((drawn := sample_convolution(s))[0], drawn[2], drawn[1].shape[2:], drawn[3]),
)
def conv_weight_gradient(x: Array, delta: Array, kernel: Pair, geometry: tuple[Any, ...]) -> Array:
    """The gradient for `conv`'s weight, of `kernel` rows and columns, given `delta` for its result."""
    arguments = x, delta, kernel, geometry
    if (
        total := by_loops(conv_weight_gradient, x.size + delta.size, *arguments, order=(0, 1, 2, 3))
    ) is not None:
        return total
    plan, dtype = Plan(x.shape, kernel, *geometry), np.result_type(x, delta)
    images, deltas = batch_last(x), batch_last(delta)
    outputs = delta.shape[1]
    window = math.prod(kernel) * plan.channels
    total = np.zeros((plan.groups, window, outputs // plan.groups), dtype, like=x)
    for tile in plan.tiles(x):
        total += (tile.windows(images, dtype) @ tile.of(deltas).swapaxes(2, 3)).sum(axis=1)
    return total.swapaxes(1, 2).reshape(outputs, *kernel, plan.channels).transpose(0, 3, 1, 2).copy()
