"""Normalising each example separately: to length 1, or to mean 0 and variance 1."""

import math

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..engine import Array, Tensor, in_float32
from ..ops.elementwise import floating
from ..ops.linalg.norms import vector_norm
from ..ops.networks.normalization import normalised
from ..ops.shapes import as_shape, operand
from . import init
from .layer import Layer
from .parameter import optional_parameter
from .validation import Sizes, check_counts, per_axis, wrong_shape


def check_shapes(layer: str, x: Array, shape: tuple[int, ...], **arrays: Array) -> None:
    for name, array in arrays.items():
        if array is not None and operand(array).shape != shape:
            raise wrong_shape(f"{layer}, on an input of shape {x.shape},", shape, operand(array), f"a {name}")


def last_axes(layer: str, x: Array, normalized_shape: Sizes, **arrays: Array) -> tuple[int, ...]:
    """Checks that x ends in this shape and that the arrays have it. Returns those axes of x."""
    shape = as_shape(normalized_shape)
    if x.shape[-len(shape) :] != shape:
        raise wrong_shape(f"{layer}({shape})", f"(..., {', '.join(map(str, shape))})", x)
    check_shapes(layer, x, shape, **arrays)
    return tuple(range(-len(shape), 0))


def along_channels(values: Array, x: Array) -> Array:
    """A value for each channel, or None, in a shape that broadcasts along axis 1 of x."""
    return values if values is None or x.ndim == 2 else np.reshape(values, (-1,) + (1,) * (x.ndim - 2))


@in_float32
def normalize(input: ArrayLike, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """Each vector along `dim` over its p-norm, or over `eps` if that is larger.

    >>> F.normalize([[3.0, 4.0], [0.0, 0.0]])
    array([[0.6, 0.8],
           [0. , 0. ]])
    """
    x = floating(input)
    return x / np.clip(vector_norm(x, axis=dim, keepdims=True, ord=p), eps, None)


def cosine_similarity(x1: ArrayLike, x2: ArrayLike, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between matching vectors along `dim`. The two inputs broadcast.

    >>> F.cosine_similarity([[2.0, 0.0]], [[3.0, 4.0], [0.0, 1.0]])
    array([0.6, 0. ])
    """
    x1, x2 = np.broadcast_arrays(floating(x1), floating(x2))
    return (normalize(x1, 2, dim, eps) * normalize(x2, 2, dim, eps)).sum(axis=dim)


def layer_norm(
    input: ArrayLike,
    normalized_shape: Sizes,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each example over its last axes, whose sizes are `normalized_shape`.

    >>> F.layer_norm([[1.0, 3.0], [10.0, 0.0]], 2, eps=0)
    array([[-1.,  1.],
           [ 1., -1.]])
    """
    x = floating(input)
    axes = last_axes("LayerNorm", x, normalized_shape, weight=weight, bias=bias)
    return normalised(x, weight, bias, eps, -1 if len(axes) == 1 else axes)


def group_norm(
    input: ArrayLike,
    num_groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each example over each group of its channels (axis 1). Weight and bias are by channel.

    >>> F.group_norm([[1.0, 3.0, 10.0, 0.0]], 2, eps=0)
    array([[-1.,  1.,  1., -1.]])
    """
    x = floating(input)
    (groups,) = per_axis("GroupNorm", "num_groups", num_groups, 1)
    if x.ndim < 2 or x.shape[1] % groups:
        raise wrong_shape("GroupNorm", f"(batch, a multiple of {groups} channels, ...)", x)
    check_shapes("GroupNorm", x, x.shape[1:2], weight=weight, bias=bias)
    shape = groups, x.shape[1] // groups
    weight, bias = (None if array is None else np.reshape(array, (*shape, 1)) for array in (weight, bias))
    grouped = x.reshape(len(x), *shape, math.prod(x.shape[2:]))
    return normalised(grouped, weight, bias, eps, (2, 3)).reshape(x.shape)


class Normalization(Layer):
    """The base of the normalisation layers, which may scale by a weight and shift by a bias."""

    def _add_weights(
        self, shape: Sizes, affine: bool, bias: bool, device: str | None, dtype: DTypeLike | None
    ) -> None:
        self.weight = optional_parameter(affine, shape, dtype, device)
        self.bias = optional_parameter(affine and bias, shape, dtype, device)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Sets the scale to 1 and the shift to 0.

        >>> nn.LayerNorm(3).reset_parameters()
        """
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class LayerNorm(Normalization):
    """Normalises each example over its last axes, whose sizes are `normalized_shape`.

    >>> nn.LayerNorm(2, eps=0)([1.0, 3.0]).numpy()
    array([-1.,  1.])
    """

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.normalized_shape = as_shape(normalized_shape)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        self._add_weights(normalized_shape, elementwise_affine, bias, device, dtype)

    def forward(self, input: ArrayLike) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


@in_float32
def rms_norm(
    input: ArrayLike, normalized_shape: Sizes, weight: ArrayLike | None = None, eps: float | None = None
) -> Tensor:
    """Divides each example by its root mean square over its last axes. `eps` is by default the dtype's.

    >>> F.rms_norm(np.array([2.0, -2.0]), 2, eps=0)
    array([ 1., -1.])
    """
    x = floating(input)
    axes = last_axes("RMSNorm", x, normalized_shape, weight=weight)
    mean_square = np.mean(x * x, axes, keepdims=True)
    out = x / np.sqrt(mean_square + float(np.finfo(x.dtype).eps if eps is None else eps))
    return out if weight is None else out * weight


class RMSNorm(Normalization):
    """`F.rms_norm` as a layer.

    >>> nn.RMSNorm(4).weight.shape
    (4,)
    """

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.normalized_shape = as_shape(normalized_shape)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        self._add_weights(normalized_shape, elementwise_affine, False, device, dtype)

    def forward(self, input: ArrayLike) -> Tensor:
        return rms_norm(input, self.normalized_shape, self.weight, self.eps)


class GroupNorm(Normalization):
    """`F.group_norm` as a layer. Unlike batch normalisation, it treats each example separately.

    >>> nn.GroupNorm(2, 6)(np.ones((10, 6, 8, 8))).shape
    (10, 6, 8, 8)
    """

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        check_counts(self, num_groups=num_groups, num_channels=num_channels)
        if num_channels % num_groups:
            raise ValueError(f"GroupNorm's num_groups={num_groups} must divide num_channels={num_channels}.")
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine
        self._add_weights(num_channels, affine, bias, device, dtype)

    def forward(self, input: ArrayLike) -> Tensor:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps)
