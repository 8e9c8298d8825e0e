"""Where a sliding window falls on images of shape (batch, channels, rows, columns)."""

import functools
from typing import TypeAlias

import numpy as np

from ...engine import Array, Shape

Pair: TypeAlias = tuple[int, int]  # down the rows, then along the columns
Padding: TypeAlias = tuple[Pair, ...]  # (top, bottom), (left, right)
NO_PADDING = ((0, 0), (0, 0))


def reach_of(kernel: Shape, dilation: Shape) -> Shape:
    """How many pixels a window spans along each axis."""
    return tuple(gap * (k - 1) + 1 for k, gap in zip(kernel, dilation, strict=True))


@functools.lru_cache(maxsize=256)
def output_size(size: Shape, kernel: Shape, stride: Shape, padding: Padding, dilation: Shape) -> Shape:
    """How many windows fit along each axis."""
    axes = zip(size, reach_of(kernel, dilation), stride, padding, strict=True)
    return tuple((n + sum(sides) - reach) // step + 1 for n, reach, step, sides in axes)


def padded_shape(shape: Shape, padding: Padding) -> Shape:
    batch, channels, rows, columns = shape
    return batch, channels, rows + sum(padding[0]), columns + sum(padding[1])


def inside(images: Array, padding: Padding) -> Array:
    """A view of padded images that leaves out the padding."""
    (top, bottom), (left, right) = padding
    return images[..., top : images.shape[2] - bottom, left : images.shape[3] - right]


def padded(x: Array, padding: Padding, value: float = 0) -> Array:
    """A copy of the images, with a border that holds `value`."""
    images = np.full_like(x, value, shape=padded_shape(x.shape, padding))
    inside(images, padding)[...] = x
    return images


def places(images: Array, kernel: Shape, stride: Shape, dilation: Shape) -> list[Array]:
    """For each place in the window, row by row: a view of the pixel that every window has there.

    Each view has shape (batch, channels, rows of windows, columns of windows).
    """
    rows, columns = (
        [slice(i * gap, n - (k - 1 - i) * gap, step) for i in range(k)]
        for n, k, step, gap in zip(images.shape[2:], kernel, stride, dilation, strict=True)
    )
    return [images[..., row, column] for row in rows for column in columns]
