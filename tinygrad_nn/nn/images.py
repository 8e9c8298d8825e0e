"""What convolution and pooling share. Their ops take a batch of images, and a sequence is one row."""

from ..engine import Array, Shape
from ..ops.networks.pooling import Geometry
from ..ops.networks.windows import Pair, output_size, reach_of
from .validation import check_shape

AXES = {1: ("length",), 2: ("height", "width")}


def check_images(layer: str, x: Array, axes: int, channels: int | str = "channels") -> None:
    one = channels, *AXES[axes]
    repair = "Channels come before the other axes. For a single channel, write x[:, None]."
    check_shape(layer, x, ("batch", *one), one, repair=repair)


def as_images(x: Array, axes: int) -> Array:
    """A batch of images, from a batch or from one, of images or of sequences."""
    if axes == 2:
        return x if x.ndim == 4 else x.reshape(1, *x.shape)
    return x.reshape(len(x) if x.ndim == 3 else 1, x.shape[-2], 1, x.shape[-1])


def like_input(images: Array, x: Array, axes: int) -> Array:
    """Undoes what `as_images` did to x."""
    if x.ndim == 4:
        return images
    return images.reshape(*x.shape[: -axes - 1], images.shape[1], *images.shape[-axes:])


def window_geometry(
    layer: str, shape: Shape, kernel: Shape, stride: Shape, padding: tuple[Pair, ...], dilation: Shape
) -> Geometry:
    """Checks that the window fits an input of this shape, and returns its settings for two axes."""
    axes = len(kernel)
    if min(output_size(shape[-axes:], kernel, stride, padding, dilation)) < 1 or 0 in shape[-axes - 1 :]:
        raise ValueError(
            f"{layer} has a window of shape {reach_of(kernel, dilation)}, which does not fit an input of "
            f"shape {shape}. Give it a larger input, a smaller kernel_size or more padding."
        )
    if axes == 1:
        kernel, stride, padding, dilation = (1, *kernel), (1, *stride), ((0, 0), *padding), (1, *dilation)
    return kernel, stride, padding, dilation  # type: ignore[return-value]
