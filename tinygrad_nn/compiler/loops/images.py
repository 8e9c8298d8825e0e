"""Convolution and the gradient of pooling as loops over windows, which are views and take no memory.

Images are kept with their channels innermost, so that a vector holds one pixel's channels. The axes
are b (batch), y and x (a place in the result), i and j (a place in the window), g (group), c (input
channel) and o (output channel).
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...engine import Array, Op, Shape, by_op
from ...ir import Value
from ...ops.networks import conv as conv_ops
from ...ops.networks import pooling
from ...ops.networks.conv import Geometry as ConvGeometry
from ...ops.networks.pooling import Geometry as PoolGeometry
from ...ops.networks.windows import Padding, Pair, inside, padded_shape, reach_of
from .builder import Builder, constant, require_floats
from .statements import View, new_view

CHANNELS_LAST = (0, 2, 3, 1)
GAP = 16  # entries


def unpadded(images: View, padding: Padding) -> View:
    """The part of padded images that is not padding."""
    return images.moved_by_numpy(lambda array: inside(array, padding))


def pad(b: Builder, x: View, padding: Padding, dtype: np.dtype) -> View:
    """The images with their channels innermost, within a border of zeros."""
    shape = padded_shape(x.shape, padding)
    if shape == x.shape:
        return b.laid_out(x, CHANNELS_LAST, dtype)
    padded = b.zeros(shape, dtype, CHANNELS_LAST)
    b.add("copy", unpadded(padded, padding), [x])
    return padded


def windows(padded: View, kernel: Shape, stride: Shape, dilation: Shape) -> View:
    """A view of every window, with the axes b, y, x, i, j, c."""
    reach = reach_of(kernel, dilation)
    steps = [slice(None, None, step) for step in (*stride, *dilation)]
    every = padded.moved_by_numpy(lambda images: sliding_window_view(images, reach, axis=(2, 3)))
    return every.indexed(..., *steps).axes((0, 2, 3, 4, 5, 1))


def grouped(x: View, axis: int, groups: int) -> View:
    """The axis split into the groups and each one's channels."""
    return x.reshaped((*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :]))  # type: ignore[return-value]


def convolve(
    b: Builder, wanted: str, images: View, weight: View, result: View, geometry: ConvGeometry
) -> None:
    """One of the three, from the two others. Each is the sum of their product over the axes that it lacks."""
    stride, _, dilation, groups = geometry
    patches = grouped(windows(images, weight.shape[2:], stride, dilation), 5, groups)
    sizes = dict(zip("byxijgc", patches.shape, strict=True)) | {"o": weight.shape[0] // groups}
    space = {letter: sizes[letter] for letter in "byxgijco"}
    views = {
        "images": patches.spread("byxijgc", space),
        "result": grouped(result, 1, groups).spread("bgoyx", space),
        "weight": grouped(weight, 0, groups).spread("gocij", space),
    }
    target = views.pop(wanted)
    adds_on = wanted == "images"
    along = sizes["c"] if adds_on else sizes["o"]
    terms = math.prod(target.shape) // target.entries
    function = "product" if along > 1 and terms > 1 else "multiply"
    b.add(function, target, list(views.values()), combine="add", adds_on=adds_on)


OUTPUTS_LAST = (2, 3, 1, 0)  # an order of a weight's axes
INPUTS_LAST = (0, 2, 3, 1)


def conv(b: Builder, out: Value, x: View, weight: View, bias: Array, geometry: ConvGeometry) -> View:
    require_floats(out)
    result = new_view(out.shape, out.dtype, CHANNELS_LAST)
    # Rows that lie a power of two apart would compete for a few sets of the cache, so they get a gap.
    count, *kernel = weight.shape
    gap = GAP if count % (4 * GAP) == 0 else 0
    kernels = new_view((count + gap, *kernel), out.dtype, OUTPUTS_LAST).indexed(slice(count))
    b.add("copy", kernels, [weight])
    convolve(b, "result", pad(b, x, geometry[1], out.dtype), kernels, result, geometry)
    if bias is None:
        return result
    return b.map("add", result, b.view(bias).indexed(..., None, None), dtype=out.dtype)


def conv_weight_gradient(
    b: Builder, out: Value, x: View, delta: View, kernel: Pair, geometry: ConvGeometry
) -> View:
    require_floats(out)
    weight = new_view(out.shape, out.dtype, OUTPUTS_LAST)
    deltas = b.laid_out(delta, CHANNELS_LAST, out.dtype)
    convolve(b, "weight", pad(b, x, geometry[1], out.dtype), weight, deltas, geometry)
    return b.laid_out(weight)


def conv_input_gradient(
    b: Builder, out: Value, delta: View, weight: View, size: Pair, geometry: ConvGeometry
) -> View:
    require_floats(out)
    images = b.zeros(padded_shape(out.shape, geometry[1]), out.dtype, CHANNELS_LAST)
    kernels = b.laid_out(weight, INPUTS_LAST, out.dtype)
    convolve(b, "images", images, kernels, b.laid_out(delta, CHANNELS_LAST, out.dtype), geometry)
    return unpadded(images, geometry[1])


def per_window(b: Builder, x: View) -> View:
    """Images as axes b, y, x, i, j, c, with one entry for each window."""
    return b.laid_out(x, CHANNELS_LAST).axes(CHANNELS_LAST).indexed(..., None, None, slice(None))


def unpool(
    b: Builder, out: Value, delta: View, winners: View | None, size: Pair, geometry: PoolGeometry
) -> View:
    kernel, stride, padding, dilation = geometry
    images = b.zeros(padded_shape(out.shape, padding), out.dtype, CHANNELS_LAST)
    share = per_window(b, delta)
    if winners:
        places = np.arange(math.prod(kernel), dtype=winners.dtype).reshape(*kernel, 1)
        share = b.map("where", b.map("equal", per_window(b, winners), constant(places)), share, 0)
    b.accumulate(windows(images, kernel, stride, dilation), share)
    return unpadded(images, padding)


LOWERINGS: dict[Op, Callable[..., View]] = by_op(
    {
        conv_ops.conv: conv,
        conv_ops.conv_weight_gradient: conv_weight_gradient,
        conv_ops.conv_input_gradient: conv_input_gradient,
        pooling.unpool: unpool,
    }
)
