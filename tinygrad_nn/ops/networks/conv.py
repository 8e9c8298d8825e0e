"""Convolution and its two gradients. The three are each other's rules, to any order.

Each is a sum of products of two of: the images, the weight, and the result. The axes are b (batch),
g (group), c (input channel), o (output channel), and y and x (a position in the result).
"""

from typing import TypeAlias

import numpy as np

from ...engine import Array, Shape, add_up, op
from .windows import Padding, Pair, inside, padded, padded_shape, places

Geometry: TypeAlias = tuple[Shape, Padding, Shape, int]  # stride, padding, dilation, groups


def grouped(images: Array, groups: int) -> Array:
    """A view in which the channels are split into two axes: the group, and the channel within it."""
    batch, channels, *size = images.shape
    return images.reshape(batch, groups, channels // groups, *size)


def by_place(weight: Array, groups: int) -> Array:
    """The weight with the axes: place in the window, g, o, c."""
    outputs, channels = weight.shape[:2]
    return weight.transpose(2, 3, 0, 1).reshape(-1, groups, outputs // groups, channels)


@op(
    x=lambda g, weight, x_shape, geometry: conv_input_gradient(g, weight, x_shape[2:], geometry),
    weight=lambda g, x, weight_shape, geometry: conv_weight_gradient(x, g, weight_shape[2:], geometry),
    bias=lambda g: add_up(g, (0, 2, 3)),
)
def conv(x: Array, weight: Array, bias: Array, geometry: Geometry) -> Array:
    """Each kernel's dot product with each window of x. `geometry` is (stride, padding, dilation, groups)."""
    stride, padding, dilation, groups = geometry
    pixels = places(padded(x, padding), weight.shape[2:], stride, dilation)
    out: Array = sum(
        np.einsum("bgcyx,goc->bgoyx", grouped(pixel, groups), w)
        for pixel, w in zip(pixels, by_place(weight, groups), strict=True)
    )
    out = out.reshape(len(x), len(weight), *out.shape[3:])
    return out if bias is None else out + bias[:, None, None]


@op(
    delta=lambda g, weight, geometry: conv(g, weight, None, geometry),
    weight=lambda g, delta, weight_shape, geometry: conv_weight_gradient(
        g, delta, weight_shape[2:], geometry
    ),
)
def conv_input_gradient(delta: Array, weight: Array, size: Pair, geometry: Geometry) -> Array:
    """The gradient for `conv`'s images, of `size` rows and columns, given `delta` for its result."""
    stride, padding, dilation, groups = geometry
    shape = padded_shape((len(delta), groups * weight.shape[1], *size), padding)
    images = np.zeros_like(delta, np.result_type(delta, weight), shape=shape)
    pixels = places(images, weight.shape[2:], stride, dilation)
    for pixel, w in zip(pixels, by_place(weight, groups), strict=True):
        pixel += np.einsum("bgoyx,goc->bgcyx", grouped(delta, groups), w).reshape(pixel.shape)
    return inside(images, padding)


@op(
    x=lambda g, delta, x_shape, geometry: conv_input_gradient(delta, g, x_shape[2:], geometry),
    delta=lambda g, x, geometry: conv(x, g, None, geometry),
)
def conv_weight_gradient(x: Array, delta: Array, kernel: Pair, geometry: Geometry) -> Array:
    """The gradient for `conv`'s weight, of `kernel` rows and columns, given `delta` for its result."""
    stride, padding, dilation, groups = geometry
    sums = [
        np.einsum("bgcyx,bgoyx->goc", grouped(pixel, groups), grouped(delta, groups))
        for pixel in places(padded(x, padding), kernel, stride, dilation)
    ]
    return np.stack(sums, -1).reshape(delta.shape[1], -1, *kernel)
