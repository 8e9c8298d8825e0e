"""Convolution over sequences and images."""

from typing import ClassVar

from numpy.typing import ArrayLike, DTypeLike

from ..engine import Array, Shape, Tensor
from ..ops.networks.conv import conv
from ..ops.networks.windows import NO_PADDING, Padding, reach_of
from ..ops.shapes import operand
from .images import AXES, as_images, check_images, like_input, window_geometry
from .linear import Affine
from .reshaping import pad
from .validation import Sizes, check_choice, check_counts, check_shape, per_axis, wrong_shape

PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


def window_settings(
    layer: str, kernel: Shape, stride: Sizes, padding: Sizes | str, dilation: Sizes
) -> tuple[Shape, Padding, Shape]:
    """For each axis: the stride, the padding before and after it, and the dilation."""
    axes = len(kernel)
    stride = per_axis(layer, "stride", stride, axes)
    dilation = per_axis(layer, "dilation", dilation, axes)
    if not isinstance(padding, str):
        sides = [(n, n) for n in per_axis(layer, "padding", padding, axes, least=0)]
    elif padding == "valid":
        sides = [(0, 0)] * axes
    elif padding == "same" and max(stride) == 1:
        sides = [((reach - 1) // 2, reach // 2) for reach in reach_of(kernel, dilation)]
    else:
        raise ValueError(
            f'{layer}\'s padding must be a number, "valid" or, with stride 1, "same". '
            f"It is {padding!r}, with stride {stride}."
        )
    return stride, tuple(sides), dilation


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
) -> Tensor:
    """Checks the arguments of a convolution over one or two axes, and returns its result."""
    layer, x, weight = f"Conv{axes}d", operand(x), operand(weight)
    (groups,) = per_axis(layer, "groups", groups, 1)
    if weight.ndim != axes + 2 or len(weight) % groups or not weight.size:
        wanted = f"(out_channels, in_channels / groups, {', '.join(AXES[axes])})"
        raise wrong_shape(layer, wanted, weight, "a weight", f"groups={groups} must divide out_channels.")
    if bias is not None:
        check_shape(layer, operand(bias), weight.shape[:1], what="a bias")
    check_images(f"{layer} with a weight of shape {weight.shape}", x, axes, weight.shape[1] * groups)
    kernel = weight.shape[2:]
    settings = window_settings(layer, kernel, stride, padding, dilation)
    _, stride, sides, dilation = window_geometry(layer, x.shape, kernel, *settings)
    images = as_images(x, axes)
    if padding_mode != "zeros":
        images = pad(images, (*sides[1], *sides[0]), padding_mode)
        sides = NO_PADDING
    return like_input(conv(images, as_images(weight, axes), bias, (stride, sides, dilation, groups)), x, axes)


def conv1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slides each kernel, unflipped, along sequences of shape (batch, channels, length).

    >>> F.conv1d([[1.0, 2.0, 4.0]], [[[-1.0, 1.0]]])
    array([[1., 2.]])
    """
    return convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slides each kernel, unflipped, over images of shape (batch, channels, height, width).

    >>> F.conv2d(np.ones((1, 2, 3)), np.ones((1, 1, 3, 3)), padding="same")
    array([[[4., 6., 4.],
            [4., 6., 4.]]])
    """
    return convolve(2, input, weight, bias, stride, padding, dilation, groups)


class Convolution(Affine):
    """The base of `Conv1d` and `Conv2d`."""

    axes: ClassVar[int]
    transposed: ClassVar[bool] = False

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
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        layer = type(self).__name__
        check_counts(self, in_channels=in_channels, out_channels=out_channels, groups=groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{layer}'s groups={groups} must divide in_channels={in_channels} "
                f"and out_channels={out_channels}."
            )
        check_choice(f"{layer}'s padding_mode", padding_mode, PADDING_MODES)
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_axis(layer, "kernel_size", kernel_size, self.axes)
        self.stride, sides, self.dilation = window_settings(
            layer, self.kernel_size, stride, padding, dilation
        )
        self.padding = padding if isinstance(padding, str) else tuple(before for before, _ in sides)
        self.padding_mode = padding_mode
        first, second = (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        self._add_weights((first, second // groups, *self.kernel_size), out_channels, bias, device, dtype)

    def forward(self, input: ArrayLike) -> Tensor:
        settings = self.stride, self.padding, self.dilation, self.groups, self.padding_mode
        return convolve(self.axes, input, self.weight, self.bias, *settings)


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
