"""Pooling: the largest or the mean entry of each window, channel by channel."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..engine import Array, Shape, Tensor, in_float32
from ..ops.elementwise import floating
from ..ops.networks.pooling import Geometry, max_pool, pool_winners, sum_pool
from ..ops.networks.windows import NO_PADDING, reach_of
from ..ops.shapes import along, operand
from .function_layer import FunctionLayer
from .images import as_images, check_images, like_input, window_geometry
from .validation import Sizes, per_axis, wrong_shape

OutputSize = int | Sequence[int | None]


def pool_geometry(
    layer: str,
    x: Array,
    axes: int,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil: bool,
) -> Geometry:
    """Checks the input and the settings, and returns the settings in the form that the ops take."""
    check_images(layer, x, axes)
    kernel = per_axis(layer, "kernel_size", kernel_size, axes)
    stride = kernel if stride is None else per_axis(layer, "stride", stride, axes)
    padding = per_axis(layer, "padding", padding, axes, least=0)
    dilation = per_axis(layer, "dilation", dilation, axes)
    return padded_geometry(layer, x.shape, kernel, stride, padding, dilation, bool(ceil))


@functools.lru_cache(maxsize=64)
def padded_geometry(
    layer: str, shape: Shape, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape, ceil: bool
) -> Geometry:
    """The geometry, with the extra padding that `ceil_mode` needs after each axis."""
    sides = []
    for n, k, reach, step, pad in zip(
        shape[-len(kernel) :], kernel, reach_of(kernel, dilation), stride, padding, strict=True
    ):
        if 2 * pad > k:
            raise ValueError(f"{layer}'s padding {padding} may be at most half of its kernel_size {kernel}.")
        room = n + 2 * pad - reach
        overhang = -room % step  # of one more window, which ceil_mode adds unless it starts past the image
        sides.append((pad, pad + (overhang if ceil and room + overhang < n + pad else 0)))
    return window_geometry(layer, shape, kernel, stride, tuple(sides), dilation)


def max_pool_nd(axes: int, x: Array, return_indices: bool, *settings: Any) -> Array:
    """The maxima over one or two axes, or the maxima and the position of each in its flattened image."""
    x = operand(x)
    geometry = pool_geometry(f"MaxPool{axes}d", x, axes, *settings)
    images = as_images(x, axes)
    maxima = max_pool(images, geometry)
    if not return_indices:
        return like_input(maxima, x, axes)
    numbers = np.arange(math.prod(images.shape[2:]), like=images).reshape(images.shape[2:])
    winners = pool_winners(images, maxima, geometry)
    indices = sum_pool(np.broadcast_to(numbers, images.shape), winners, geometry)
    return like_input(maxima, x, axes), like_input(indices, x, axes)


def window_sizes(images: Array, geometry: Geometry, count_padding: bool) -> Array:
    """How many entries each window holds. What ceil_mode adds beyond the padding never counts."""
    if geometry[2] == NO_PADDING:
        return math.prod(geometry[0])
    lengths = []
    for n, k, step, (before, after) in zip(images.shape[2:], *geometry[:3], strict=True):
        counted = np.repeat([count_padding, 1, count_padding, 0], [before, n, before, after - before])
        lengths.append(np.convolve(counted, [1] * k, "valid")[::step])
    return np.asarray(np.outer(*lengths), images.dtype, like=images)


@in_float32
def avg_pool_nd(
    x: Array,
    axes: int,
    kernel: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    ceil: bool,
    count_padding: bool,
    divisor: int | None,
) -> Array:
    layer = f"AvgPool{axes}d"
    x = floating(x)
    geometry = pool_geometry(layer, x, axes, kernel, stride, padding, 1, ceil)
    images = as_images(x, axes)
    if divisor == 0:
        raise ValueError(f"{layer} cannot divide by divisor_override=0. Pass None for the mean.")
    divisor = divisor or window_sizes(images, geometry, count_padding)
    return like_input((sum_pool(images, None, geometry) / divisor).astype(x.dtype, copy=False), x, axes)


def adaptive_avg_pool_nd(axes: int, x: Array, wanted: OutputSize) -> Array:
    layer = f"AdaptiveAvgPool{axes}d"
    x = floating(x)
    check_images(layer, x, axes)
    size: Shape = x.shape[-axes:]
    if 0 in size:
        raise wrong_shape(layer, "(..., 1 or more)", x)
    if isinstance(wanted, tuple | list) and len(wanted) == axes:
        wanted = [n if count is None else count for n, count in zip(size, wanted, strict=True)]
    counts = per_axis(layer, "output_size", wanted, axes)
    pooled = tuple(range(x.ndim - axes, x.ndim))
    if max(counts) == 1:
        return x.mean(axis=pooled, keepdims=True)
    for axis, n, count in zip(pooled, size, counts, strict=True):
        spans = [slice(i * n // count, math.ceil((i + 1) * n / count)) for i in range(count)]
        x = np.stack([x[along(axis, span)].mean(axis=axis) for span in spans], axis)
    return x


def max_pool1d(
    input: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """The largest entry of each window along a sequence. Among equals, the first gets the gradient.

    >>> F.max_pool1d([[1.0, 3.0, 2.0, 0.0]], 2)
    array([[3., 2.]])
    """
    return max_pool_nd(1, input, return_indices, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool2d(
    input: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """The largest entry of each window of an image. Among equals, the first gets the gradient.

    >>> F.max_pool2d([[[1.0, 3.0], [2.0, 0.0]]], 2)
    array([[[3.]]])
    """
    return max_pool_nd(2, input, return_indices, kernel_size, stride, padding, dilation, ceil_mode)


def avg_pool1d(
    input: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window along a sequence.

    >>> F.avg_pool1d([[1.0, 3.0, 2.0, 0.0]], 2)
    array([[2., 1.]])
    """
    return avg_pool_nd(input, 1, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


def avg_pool2d(
    input: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of an image.

    >>> F.avg_pool2d([[[1.0, 3.0], [2.0, 0.0]]], 2)
    array([[[1.5]]])
    """
    return avg_pool_nd(input, 2, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def adaptive_avg_pool1d(input: ArrayLike, output_size: OutputSize) -> Tensor:
    """The means of `output_size` windows that cover a sequence evenly.

    >>> F.adaptive_avg_pool1d([[1.0, 3.0, 2.0]], 2)
    array([[2. , 2.5]])
    """
    return adaptive_avg_pool_nd(1, input, output_size)


def adaptive_avg_pool2d(input: ArrayLike, output_size: OutputSize) -> Tensor:
    """The means of `output_size` windows that cover an image evenly. None keeps an axis as it is.

    >>> F.adaptive_avg_pool2d(np.ones((3, 7, 9)), (2, None)).shape
    (3, 2, 9)
    """
    return adaptive_avg_pool_nd(2, input, output_size)


@dataclass(init=False, repr=False, eq=False)
class Pooling(FunctionLayer):
    """The base of the layers that pool over a sliding window."""

    kernel_size: Sizes
    stride: Sizes | None = None
    padding: Sizes = 0


class MaxPool1d(Pooling, function=max_pool1d):
    """`F.max_pool1d` as a layer.

    >>> nn.MaxPool1d(2)(np.ones((10, 3, 8))).shape
    (10, 3, 4)
    """

    dilation: Sizes = 1
    return_indices: bool = False
    ceil_mode: bool = False


class MaxPool2d(Pooling, function=max_pool2d):
    """`F.max_pool2d` as a layer.

    >>> nn.MaxPool2d(2)(np.ones((10, 3, 8, 8))).shape
    (10, 3, 4, 4)
    """

    dilation: Sizes = 1
    return_indices: bool = False
    ceil_mode: bool = False


class AvgPool1d(Pooling, function=avg_pool1d):
    """`F.avg_pool1d` as a layer.

    >>> nn.AvgPool1d(2)(np.ones((10, 3, 8))).shape
    (10, 3, 4)
    """

    ceil_mode: bool = False
    count_include_pad: bool = True


class AvgPool2d(Pooling, function=avg_pool2d):
    """`F.avg_pool2d` as a layer.

    >>> nn.AvgPool2d(2)(np.ones((10, 3, 8, 8))).shape
    (10, 3, 4, 4)
    """

    ceil_mode: bool = False
    count_include_pad: bool = True
    divisor_override: int | None = None


class AdaptiveAvgPool1d(FunctionLayer, function=adaptive_avg_pool1d):
    """`F.adaptive_avg_pool1d` as a layer.

    >>> nn.AdaptiveAvgPool1d(3)(np.ones((10, 2, 8))).shape
    (10, 2, 3)
    """

    output_size: OutputSize


class AdaptiveAvgPool2d(FunctionLayer, function=adaptive_avg_pool2d):
    """`F.adaptive_avg_pool2d` as a layer.

    >>> nn.AdaptiveAvgPool2d(1)(np.ones((10, 3, 8, 8))).shape
    (10, 3, 1, 1)
    """

    output_size: OutputSize
