"""Pooling: the largest or the mean entry of each window, channel by channel."""

import functools
import math
from typing import Any

import numpy as np

from ..engine import Array, Shape
from ..engine.sums import in_float32
from ..ops.elementwise import floating
from ..ops.networks.pooling import Geometry, max_pool, pool_winners, sum_pool
from ..ops.networks.windows import NO_PADDING, output_size, reach_of
from ..ops.shapes import operand
from .conv import Sizes, as_images, check_fit, check_images, in_two_axes, like_input
from .sizes import per_axis, wrong_shape
from .wrappers import FunctionLayer


def lay_out(
    layer: str,
    x: Array,
    axes: int,
    kernel_size: Sizes,
    stride: Any,
    padding: Sizes,
    dilation: Sizes,
    ceil: bool,
) -> Geometry:
    """Checks the input and the settings, and gives them the form that the ops take."""
    check_images(layer, x, axes)
    kernel = per_axis(layer, "kernel_size", kernel_size, axes)
    steps = kernel if stride is None else per_axis(layer, "stride", stride, axes)
    pads, gaps = (
        per_axis(layer, "padding", padding, axes, least=0),
        per_axis(layer, "dilation", dilation, axes),
    )
    return fitted(layer, x.shape, kernel, steps, pads, gaps, bool(ceil))


@functools.lru_cache(maxsize=64)
def fitted(
    layer: str, shape: Shape, kernel: Shape, steps: Shape, pads: Shape, gaps: Shape, ceil: bool
) -> Geometry:
    if any(2 * pad > k for pad, k in zip(pads, kernel, strict=True)):
        raise ValueError(f"{layer}'s padding {pads} may be at most half of its kernel_size {kernel}.")
    size, around = shape[-len(kernel) :], []
    for n, reach, step, pad in zip(size, reach_of(kernel, gaps), steps, pads, strict=True):
        room = n + 2 * pad - reach
        overhang = -room % step  # of one more window, which ceil_mode adds unless it starts past the image
        around.append((pad, pad + (overhang if ceil and room + overhang < n + pad else 0)))
    check_fit(layer, shape, output_size(size, kernel, steps, tuple(around), gaps), kernel, gaps)
    return in_two_axes(kernel), in_two_axes(steps), in_two_axes(tuple(around), (0, 0)), in_two_axes(gaps)


def is_one_window(images: Array, geometry: Geometry) -> bool:
    """Whether one large window is the whole image. A reduction then beats going through its places."""
    kernel, _, padding, _ = geometry
    return kernel == images.shape[2:] and padding == NO_PADDING and math.prod(kernel) > 16


def peak_indices(images: Array, peaks: Array, geometry: Geometry) -> Array:
    numbers = np.arange(math.prod(images.shape[2:]), like=images).reshape(images.shape[2:])
    return sum_pool(np.broadcast_to(numbers, images.shape), pool_winners(images, peaks, geometry), geometry)


def largest(axes: int, x: Array, return_indices: bool, *settings: Any) -> Any:
    x = operand(x)
    geometry, images = lay_out(f"MaxPool{axes}d", x, axes, *settings), as_images(x, axes)
    if is_one_window(images, geometry):
        entries = images.reshape(*images.shape[:2], 1, math.prod(images.shape[2:]))
        indices = entries.argmax(axis=3, keepdims=True)
        peaks: Array = np.take_along_axis(entries, indices, 3)
    else:
        peaks = max_pool(images, geometry)
        indices = peak_indices(images, peaks, geometry) if return_indices else None
    out = like_input(peaks, x, axes)
    return (out, like_input(indices, x, axes)) if return_indices else out


def window_sizes(images: Array, geometry: Geometry, count_padding: bool) -> Array:
    """How many entries each window holds. What ceil_mode adds beyond the padding never counts."""
    if geometry[2] == NO_PADDING:
        return math.prod(geometry[0])
    size, lengths = images.shape[2:], []
    for n, count, k, step, (pad, _) in zip(size, output_size(size, *geometry), *geometry[:3], strict=True):
        starts, margin = np.arange(count) * step - pad, pad * count_padding
        lengths.append(np.minimum(starts + k, n + margin) - np.maximum(starts, -margin))
    sizes = np.outer(*lengths)
    return int(sizes.max()) if sizes.min() == sizes.max() else np.asarray(sizes, images.dtype, like=images)


@in_float32
def average(
    x: Array,
    axes: int,
    kernel: Sizes,
    stride: Any,
    padding: Sizes,
    ceil: bool,
    count_padding: bool,
    divisor: Any,
) -> Array:
    layer, x = f"AvgPool{axes}d", floating(x)
    geometry, images = lay_out(layer, x, axes, kernel, stride, padding, 1, ceil), as_images(x, axes)
    if divisor == 0:
        raise ValueError(f"{layer} cannot divide by divisor_override=0. Leave it None for the mean.")
    divisor = divisor or window_sizes(images, geometry, count_padding)
    whole = is_one_window(images, geometry)
    sums = images.sum(axis=(2, 3), keepdims=True) if whole else sum_pool(images, None, geometry)
    return like_input((sums / divisor).astype(x.dtype, copy=False), x, axes)


def adaptive_average(axes: int, x: Array, wanted: Any) -> Array:
    layer, x = f"AdaptiveAvgPool{axes}d", floating(x)
    check_images(layer, x, axes)
    size: Shape = x.shape[-axes:]
    if 0 in size:
        raise wrong_shape(layer, "(..., 1 or more)", x)
    if isinstance(wanted, tuple | list) and len(wanted) == axes:
        wanted = [n if count is None else count for n, count in zip(size, wanted, strict=True)]
    counts = per_axis(layer, "output_size", wanted, axes)
    if max(counts) == 1:
        return x.mean(axis=tuple(range(-axes, 0)), keepdims=True)
    if not any(n % count for n, count in zip(size, counts, strict=True)):
        kernel = tuple(n // count for n, count in zip(size, counts, strict=True))
        return average(x, axes, kernel, None, 0, False, True, None)
    for axis, n, count in zip(range(-axes, 0), size, counts, strict=True):
        spans = [slice(i * n // count, math.ceil((i + 1) * n / count)) for i in range(count)]
        later_axes = [slice(None)] * (-1 - axis)
        x = np.stack([x[..., span, *later_axes].mean(axis=axis) for span in spans], axis)
    return x


def max_pool1d(
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Array:
    """The largest entry of each window along a sequence. Among equals, the first gets the gradient.

    >>> F.max_pool1d([[1.0, 3.0, 2.0, 0.0]], 2)
    array([[3., 2.]])
    """
    return largest(1, input, return_indices, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool2d(
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Array:
    """The largest entry of each window of an image. Among equals, the first gets the gradient.

    >>> F.max_pool2d([[[1.0, 3.0], [2.0, 0.0]]], 2)
    array([[[3.]]])
    """
    return largest(2, input, return_indices, kernel_size, stride, padding, dilation, ceil_mode)


def avg_pool1d(
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    """The mean of each window along a sequence.

    >>> F.avg_pool1d([[1.0, 3.0, 2.0, 0.0]], 2)
    array([[2., 1.]])
    """
    return average(input, 1, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


def avg_pool2d(
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """The mean of each window of an image.

    >>> F.avg_pool2d([[[1.0, 3.0], [2.0, 0.0]]], 2)
    array([[[1.5]]])
    """
    return average(input, 2, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def adaptive_avg_pool1d(input: Array, output_size: Any) -> Array:
    """The means of `output_size` windows that cover a sequence evenly.

    >>> F.adaptive_avg_pool1d([[1.0, 3.0, 2.0]], 2)
    array([[2. , 2.5]])
    """
    return adaptive_average(1, input, output_size)


def adaptive_avg_pool2d(input: Array, output_size: Any) -> Array:
    """The means of `output_size` windows that cover an image evenly. None keeps an axis as it is.

    >>> F.adaptive_avg_pool2d(np.ones((3, 7, 9)), (2, None)).shape
    (3, 2, 9)
    """
    return adaptive_average(2, input, output_size)


def max_pool_layer(axes: int) -> Any:
    """PyTorch's layers take their last two settings in the other order than its functions do."""

    def pool(
        input: Array,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> Array:
        return largest(axes, input, return_indices, kernel_size, stride, padding, dilation, ceil_mode)

    return pool


class MaxPool1d(FunctionLayer, function=max_pool_layer(1)):
    """`F.max_pool1d` as a layer.

    >>> nn.MaxPool1d(2)(np.ones((10, 3, 8))).shape
    (10, 3, 4)
    """


class MaxPool2d(FunctionLayer, function=max_pool_layer(2)):
    """`F.max_pool2d` as a layer.

    >>> nn.MaxPool2d(2)(np.ones((10, 3, 8, 8))).shape
    (10, 3, 4, 4)
    """


class AvgPool1d(FunctionLayer, function=avg_pool1d):
    """`F.avg_pool1d` as a layer.

    >>> nn.AvgPool1d(2)(np.ones((10, 3, 8))).shape
    (10, 3, 4)
    """


class AvgPool2d(FunctionLayer, function=avg_pool2d):
    """`F.avg_pool2d` as a layer.

    >>> nn.AvgPool2d(2)(np.ones((10, 3, 8, 8))).shape
    (10, 3, 4, 4)
    """


class AdaptiveAvgPool1d(FunctionLayer, function=adaptive_avg_pool1d):
    """`F.adaptive_avg_pool1d` as a layer.

    >>> nn.AdaptiveAvgPool1d(3)(np.ones((10, 2, 8))).shape
    (10, 2, 3)
    """


class AdaptiveAvgPool2d(FunctionLayer, function=adaptive_avg_pool2d):
    """`F.adaptive_avg_pool2d` as a layer.

    >>> nn.AdaptiveAvgPool2d(1)(np.ones((10, 3, 8, 8))).shape
    (10, 3, 1, 1)
    """
