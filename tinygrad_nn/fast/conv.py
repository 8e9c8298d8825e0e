"""Convolution by compiled loops on large images, and otherwise by matrix products (im2col).

For those, each window is copied into a column of a matrix, a few rows of windows at a time. The batch
is innermost in memory, because NumPy is slow on short runs, and a row of a small image is one.
"""

from collections.abc import Iterator

import numpy as np

from ..engine import Array, Shape
from ..ops.networks.conv import Geometry, by_place, conv, conv_input_gradient, conv_weight_gradient
from ..ops.networks.windows import Pair, inside, output_size, padded, padded_shape, places
from .registry import forward_of
from .thresholds import COLUMN_ENTRIES, GPU_COLUMN_ENTRIES
from .windows import by_loops

TO_BATCH_LAST = (1, 2, 3, 0)
FROM_BATCH_LAST = (3, 0, 1, 2)


def as_matrices(x: Array, groups: int) -> Array:
    """Images with the axes: group, channel, and rows × columns × batch. It is a view where it can be."""
    batch, channels, rows, columns = x.shape
    return x.transpose(TO_BATCH_LAST).reshape(groups, channels // groups, rows * columns * batch)


def columns_of(x: Array, kernel: Shape, geometry: Geometry) -> Iterator[tuple[slice, Array]]:
    """Yields a slice of the last axis of `as_matrices(result)`, and matrices of the windows for it."""
    stride, padding, dilation, groups = geometry
    images = padded(x.transpose(TO_BATCH_LAST).copy().transpose(FROM_BATCH_LAST), padding)
    pixels = [pixel.transpose(TO_BATCH_LAST) for pixel in places(images, kernel, stride, dilation)]
    channels, rows, columns, batch = pixels[0].shape
    window = channels * len(pixels)
    row = columns * batch
    entries = COLUMN_ENTRIES if type(x) is np.ndarray else GPU_COLUMN_ENTRIES
    height = entries // (window * row or 1) or 1
    for top in range(0, rows, height):
        copies = np.stack([pixel[:, top : top + height] for pixel in pixels], 1)
        yield slice(top * row, (top + height) * row), copies.reshape(groups, window // groups, -1)


def conv_by_columns(x: Array, weight: Array, bias: Array, geometry: Geometry) -> Array:
    """`conv`, as the product of the kernels, one in each row, and the windows, one in each column."""
    groups = geometry[3]
    size = output_size(x.shape[2:], weight.shape[2:], *geometry[:3])
    dtype = np.result_type(x, weight, weight if bias is None else bias)
    out = np.empty((len(weight), *size, len(x)), dtype, like=x).transpose(FROM_BATCH_LAST)
    kernels = weight.reshape(groups, len(weight) // groups, -1)
    matrices = as_matrices(out, groups)
    for part, columns in columns_of(x, weight.shape[2:], geometry):
        np.matmul(kernels, columns, out=matrices[..., part])
    if bias is not None:
        matrices += bias.reshape(groups, -1, 1)
    return out


def input_gradient_by_products(delta: Array, weight: Array, size: Pair, geometry: Geometry) -> Array:
    """`conv_input_gradient`, with one matrix product for each place in the window."""
    stride, padding, dilation, groups = geometry
    batch, *shape = padded_shape((len(delta), groups * weight.shape[1], *size), padding)
    images = np.zeros((*shape, batch), np.result_type(delta, weight), like=delta).transpose(FROM_BATCH_LAST)
    deltas = as_matrices(delta, groups)
    pixels = places(images, weight.shape[2:], stride, dilation)
    for pixel, w in zip(pixels, by_place(weight, groups).mT.copy(), strict=True):
        pixel = pixel.transpose(TO_BATCH_LAST)
        pixel += (w @ deltas).reshape(pixel.shape)
    return inside(images, padding)


def weight_gradient_by_columns(x: Array, delta: Array, kernel: Pair, geometry: Geometry) -> Array:
    """`conv_weight_gradient`, as the product of the windows and the result's gradient."""
    deltas = as_matrices(delta, geometry[3])
    total: Array = sum(columns @ deltas[..., part].mT for part, columns in columns_of(x, kernel, geometry))
    return total.mT.reshape(delta.shape[1], -1, *kernel)


# The entries of the images and of the result are counted as if the two had the same size.
@forward_of(conv)
def fast_conv(x: Array, weight: Array, bias: Array, geometry: Geometry) -> Array:
    return by_loops(conv, conv_by_columns, x.size + x[:, :1].size * len(weight), x, weight, bias, geometry)


@forward_of(conv_input_gradient)
def fast_input_gradient(delta: Array, weight: Array, size: Pair, geometry: Geometry) -> Array:
    entries = delta.size + delta[:, :1].size * weight.shape[1]
    return by_loops(conv_input_gradient, input_gradient_by_products, entries, delta, weight, size, geometry)


@forward_of(conv_weight_gradient)
def fast_weight_gradient(x: Array, delta: Array, kernel: Pair, geometry: Geometry) -> Array:
    args = x, delta, kernel, geometry
    return by_loops(
        conv_weight_gradient, weight_gradient_by_columns, x.size + delta.size, *args, order=(0, 1, 2, 3)
    )
