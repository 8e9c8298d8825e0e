"""Convolution over sequences and images. A sequence is run as an image of one row."""

import math
from typing import Any, ClassVar

import numpy as np

from ..engine import Array, Shape
from ..ops.networks.conv import conv
from ..ops.networks.windows import NO_PADDING, Pair, output_size, reach_of
from ..ops.shapes import operand
from . import init
from .module import Module, new_parameter
from .printing import unusual_settings
from .reshaping import pad
from .sizes import check_counts, per_axis, wrong_shape

Sizes = int | tuple[int, ...]
AXES = {1: "length", 2: "height, width"}
PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


def check_images(layer: str, x: Array, axes: int, channels: int | None = None) -> None:
    if x.ndim not in (axes + 1, axes + 2) or channels not in (None, x.shape[-axes - 1]):
        one = f"{channels or 'channels'}, {AXES[axes]}"
        repair = "Channels come before the other axes. For a single channel, write x[:, None]."
        raise wrong_shape(layer, f"(batch, {one}) or ({one})", x, repair=repair)


def check_fit(layer: str, shape: Shape, result: Shape, kernel: Shape, dilation: Shape) -> None:
    if min(result) < 1 or 0 in shape[-len(kernel) - 1 :]:
        raise ValueError(
            f"{layer} has a window of shape {reach_of(kernel, dilation)}, which does not fit an input of "
            f"shape {shape}. Give it a larger input, a smaller kernel_size or more padding."
        )


def as_images(x: Array, axes: int) -> Array:
    """A batch of images, from a batch or from one, of images or of sequences."""
    if axes == 2:
        return x if x.ndim == 4 else x.reshape(1, *x.shape)
    return x.reshape(len(x) if x.ndim == 3 else 1, x.shape[-2], 1, x.shape[-1])


def like_input(images: Array, x: Array, axes: int) -> Array:
    """Undoes what `as_images` did to x."""
    if axes == 2 and x.ndim == 4:
        return images
    return images.reshape(*x.shape[: -axes - 1], images.shape[1], *images.shape[-axes:])


def in_two_axes(setting: tuple[Any, ...], for_one_row: Any = 1) -> tuple[Any, ...]:
    return setting if len(setting) == 2 else (for_one_row, *setting)


def margins(
    layer: str, padding: Sizes | str, kernel: Shape, stride: Shape, dilation: Shape
) -> tuple[Pair, ...]:
    """The padding before and after each axis."""
    if not isinstance(padding, str):
        return tuple((n, n) for n in per_axis(layer, "padding", padding, len(kernel), least=0))
    if padding == "valid":
        return ((0, 0),) * len(kernel)
    if padding != "same" or max(stride) > 1:
        raise ValueError(
            f'{layer}\'s padding must be a number, "valid" or, with stride 1, "same". '
            f"It is {padding!r}, with stride {stride}."
        )
    return tuple(((reach - 1) // 2, reach // 2) for reach in reach_of(kernel, dilation))


def convolve(
    axes: int,
    x: Array,
    weight: Array,
    bias: Array,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
    padding_mode: str = "zeros",
) -> Array:
    layer, x, weight = f"Conv{axes}d", operand(x), operand(weight)
    (groups,) = per_axis(layer, "groups", groups, 1)
    if weight.ndim != axes + 2 or len(weight) % groups or not weight.size:
        wanted = f"(out_channels, in_channels / groups, {AXES[axes]})"
        raise wrong_shape(layer, wanted, weight, "a weight", f"groups={groups} must divide out_channels.")
    if bias is not None and np.shape(bias) != weight.shape[:1]:
        raise wrong_shape(layer, weight.shape[:1], operand(bias), "a bias")
    check_images(f"{layer} with a weight of shape {weight.shape}", x, axes, weight.shape[1] * groups)
    kernel = weight.shape[2:]
    steps, gaps = per_axis(layer, "stride", stride, axes), per_axis(layer, "dilation", dilation, axes)
    around = margins(layer, padding, kernel, steps, gaps)
    check_fit(layer, x.shape, output_size(x.shape[-axes:], kernel, steps, around, gaps), kernel, gaps)
    images, around = as_images(x, axes), in_two_axes(around, (0, 0))
    if padding_mode != "zeros":
        images, around = pad(images, (*around[1], *around[0]), padding_mode), NO_PADDING
    geometry = in_two_axes(steps), around, in_two_axes(gaps), groups
    return like_input(conv(images, as_images(weight, axes), bias, geometry), x, axes)


def conv1d(
    input: Array,
    weight: Array,
    bias: Array = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Array:
    """Slides each kernel, unflipped, along sequences of shape (batch, channels, length).

    >>> F.conv1d([[1.0, 2.0, 4.0]], [[[-1.0, 1.0]]])
    array([[1., 2.]])
    """
    return convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Array,
    weight: Array,
    bias: Array = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Array:
    """Slides each kernel, unflipped, over images of shape (batch, channels, height, width).

    >>> F.conv2d(np.ones((1, 2, 3)), np.ones((1, 1, 3, 3)), padding="same")
    array([[[4., 6., 4.],
            [4., 6., 4.]]])
    """
    return convolve(2, input, weight, bias, stride, padding, dilation, groups)


class Convolution(Module):
    axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        layer = type(self).__name__
        check_counts(self, in_channels=in_channels, out_channels=out_channels, groups=groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{layer}'s groups={groups} must divide in_channels={in_channels} "
                f"and out_channels={out_channels}."
            )
        if padding_mode not in PADDING_MODES:
            raise ValueError(f"{layer} has no padding_mode {padding_mode!r}. Choose from {[*PADDING_MODES]}.")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_axis(layer, "kernel_size", kernel_size, self.axes)
        self.stride = per_axis(layer, "stride", stride, self.axes)
        self.dilation = per_axis(layer, "dilation", dilation, self.axes)
        around = margins(layer, padding, self.kernel_size, self.stride, self.dilation)
        self.padding = padding if isinstance(padding, str) else tuple(before for before, _ in around)
        self.padding_mode = padding_mode
        self.weight = new_parameter((out_channels, in_channels // groups, *self.kernel_size), dtype, device)
        self.bias = new_parameter(out_channels, dtype, device) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the initial values again, uniform in ±1/√(the entries in a kernel).

        >>> nn.Conv2d(1, 6, 5).reset_parameters()
        """
        for parameter in self.parameters():
            init.epsilon_uniform_(parameter, math.prod(self.weight.shape[1:]) ** -0.5)

    def forward(self, input: Array) -> Array:
        settings = self.stride, self.padding, self.dilation, self.groups, self.padding_mode
        return convolve(self.axes, input, self.weight, self.bias, *settings)

    def extra_repr(self) -> str:
        ones, zeros = (1,) * self.axes, (0,) * self.axes
        usual = {"stride": ones, "padding": zeros, "dilation": ones, "groups": 1, "padding_mode": "zeros"}
        sizes = f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}"
        return ", ".join([sizes, *unusual_settings(self, usual)] + ["bias=False"] * (self.bias is None))


class Conv1d(Convolution):
    """Convolution over sequences of shape (batch, in_channels, length).

    >>> nn.Conv1d(3, 8, kernel_size=5, stride=2)(np.ones((10, 3, 21))).shape
    (10, 8, 9)
    """

    axes = 1


class Conv2d(Convolution):
    """Convolution over images of shape (batch, in_channels, height, width).

    >>> nn.Conv2d(1, 6, kernel_size=5, padding="same")(np.ones((10, 1, 28, 28))).shape
    (10, 6, 28, 28)
    """

    axes = 2
