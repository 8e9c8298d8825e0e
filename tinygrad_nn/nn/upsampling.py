"""Making sequences and images larger: by interpolation, or by a transposed convolution."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..engine import Array, Tensor
from ..ops.arrays.diagonals import beside
from ..ops.elementwise import floating
from ..ops.networks.conv import conv_input_gradient
from ..ops.networks.windows import padded, reach_of
from ..ops.shapes import operand
from .conv import Convolution, window_settings
from .function_layer import FunctionLayer
from .images import as_images, check_images, like_input, window_geometry
from .validation import Sizes, check_choice, check_shape, per_axis, wrong_shape

Factors = float | Sequence[float] | None
LINEAR = ("linear", "bilinear", "trilinear")  # by the number of axes


def interpolate(
    input: ArrayLike,
    size: Sizes | None = None,
    scale_factor: Factors = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """Resizes the axes after the batch and the channels, to a `size` or by a `scale_factor`.

    >>> F.interpolate(np.array([[[0.0, 3.0]]]), size=4, mode="linear", align_corners=True)
    array([[[0., 1., 2., 3.]]])
    """
    x = operand(input) if mode == "nearest" else floating(input)
    if not 3 <= x.ndim <= 5:
        raise wrong_shape("interpolate", "(batch, channels, and one to three more axes)", x)
    check_choice(f"For {x.ndim} axes, interpolate's mode", mode, ("nearest", LINEAR[x.ndim - 3]))
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate needs either size or scale_factor, and not both.")
    old = np.array(x.shape[2:])
    if scale_factor is not None:
        size = (old * scale_factor).astype(int).tolist()
    new = per_axis("interpolate", "size", size, len(old))
    ratios = old / new if scale_factor is None else np.ones(len(old)) / scale_factor
    for axis, (n, m, ratio) in enumerate(zip(old, new, ratios, strict=True), 2):
        if mode == "nearest":  # PyTorch finds the positions in float32
            places = np.arange(m, dtype=np.float32) * np.float32(ratio)
        else:
            places = np.linspace(0, n - 1, m) if align_corners else (np.arange(m) + 0.5) * ratio - 0.5
        fractions, below = np.modf(places.clip(0, n - 1))
        left = np.take(x, below.astype(int), axis)
        if mode != "nearest":
            weights = beside(x, fractions.astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1)))
            left = left + (np.take(x, (below + 1).clip(0, n - 1).astype(int), axis) - left) * weights
        x = left
    return x


class Upsample(FunctionLayer, function=interpolate):
    """`F.interpolate` as a layer.

    >>> nn.Upsample(scale_factor=2)(np.array([[[1.0, 2.0]]]))
    array([[[1., 1., 2., 2.]]])
    """

    size: Sizes | None = None
    scale_factor: Factors = None
    mode: str = "nearest"
    align_corners: bool | None = None


def convolve_transposed(
    axes: int,
    x: Array,
    weight: Array,
    bias: Array,
    stride: Sizes,
    padding: Sizes | str,
    output_padding: Sizes,
    groups: int,
    dilation: Sizes,
) -> Tensor:
    """It is the gradient of a convolution with respect to that convolution's input."""
    layer, x, weight = f"ConvTranspose{axes}d", operand(x), operand(weight)
    if weight.ndim != axes + 2 or len(weight) % per_axis(layer, "groups", groups, 1)[0]:
        raise wrong_shape(
            layer, "(in_channels, out_channels / groups, the kernel's sizes)", weight, "a weight"
        )
    check_images(f"{layer} with a weight of shape {weight.shape}", x, axes, len(weight))
    kernel = weight.shape[2:]
    channels = weight.shape[1] * groups
    stride, sides, dilation = window_settings(layer, kernel, stride, padding, dilation)
    extra = np.array(per_axis(layer, "output_padding", output_padding, axes, least=0))
    size = (np.array(x.shape[-axes:]) - 1) * stride + reach_of(kernel, dilation) + extra - np.sum(sides, 1)
    if min(size) < 1 or any(extra >= np.maximum(stride, dilation)):
        raise ValueError(
            f"{layer} needs an output_padding below its stride or its dilation, and a padding that leaves "
            "a result."
        )
    geometry = window_geometry(layer, (channels, *size), kernel, stride, sides, dilation)
    rows, columns = [0, *extra // stride][-2:]  # of further windows that fit the result, and add nothing
    height, width = [1, *size.tolist()][-2:]
    images = padded(as_images(x, axes), ((0, rows), (0, columns)))
    out = conv_input_gradient(images, as_images(weight, axes), (height, width), (*geometry[1:], groups))
    if bias is not None:
        check_shape(layer, operand(bias), (channels,), what="a bias")
        out = out + operand(bias)[:, None, None]
    return like_input(out, x, axes)


def conv_transpose1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """Adds up copies of the kernels, one for each position of the sequences, `stride` apart.

    >>> F.conv_transpose1d(np.array([[[1.0, 10.0]]]), np.array([[[1.0, 2.0]]]))
    array([[[ 1., 12., 20.]]])
    """
    return convolve_transposed(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """As `conv_transpose1d`, for images.

    >>> F.conv_transpose2d(np.ones((1, 3, 4, 4)), np.ones((3, 5, 2, 2)), stride=2).shape
    (1, 5, 8, 8)
    """
    return convolve_transposed(2, input, weight, bias, stride, padding, output_padding, groups, dilation)


class TransposedConvolution(Convolution):
    """The base of `ConvTranspose1d` and `ConvTranspose2d`. Its weight has the input channels first."""

    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        *,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        settings = kernel_size, stride, padding, dilation, groups, bias
        super().__init__(in_channels, out_channels, *settings, device=device, dtype=dtype)
        self.output_padding = output_padding

    def forward(self, input: ArrayLike) -> Tensor:
        settings = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return convolve_transposed(self.axes, input, self.weight, self.bias, *settings)


class ConvTranspose1d(TransposedConvolution):
    """`F.conv_transpose1d` as a layer.

    >>> nn.ConvTranspose1d(3, 5, 2, stride=2)(np.ones((1, 3, 4))).shape
    (1, 5, 8)
    """

    axes = 1


class ConvTranspose2d(TransposedConvolution):
    """`F.conv_transpose2d` as a layer.

    >>> nn.ConvTranspose2d(3, 5, 4, stride=2, padding=1)(np.ones((1, 3, 7, 7))).shape
    (1, 5, 14, 14)
    """

    axes = 2
