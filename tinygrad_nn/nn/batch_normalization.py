"""Batch normalisation, and the running statistics that replace the batch's after `eval()`."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..engine import Tensor, in_float32, no_grad
from ..ops.elementwise import floating
from ..ops.networks.normalization import normalised, variance
from ..ops.shapes import operand
from .normalization import Normalization, along_channels, check_shapes
from .parameter import new_parameter
from .validation import Layout, check_counts, check_shape, wrong_shape


@in_float32
def batch_norm(
    input: ArrayLike,
    running_mean: Tensor | NDArray[Any] | None,
    running_var: Tensor | NDArray[Any] | None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel (axis 1) by the running statistics or, in training, by the batch's own.

    In training, running statistics that are not None move towards the batch's, in place.

    >>> F.batch_norm([[1.0], [3.0]], None, None, training=True, eps=0)
    array([[-1.],
           [ 1.]])
    """
    x = floating(input)
    if x.ndim < 2:
        raise wrong_shape("BatchNorm", "(batch, channels, ...)", x)
    check_shapes(
        "BatchNorm",
        x,
        x.shape[1:2],
        weight=weight,
        bias=bias,
        running_mean=running_mean,
        running_var=running_var,
    )
    axes = (0, *range(2, x.ndim))
    if training:
        count = len(x) * math.prod(x.shape[2:])
        if count < 2:
            raise ValueError(
                f"BatchNorm needs two or more values in each channel to find a variance, but got shape "
                f"{x.shape}. To predict, call model.eval() first. To train, skip any batch with one example."
            )
        with no_grad():
            if running_mean is not None:
                running_mean[...] = (1 - momentum) * running_mean + momentum * x.mean(axis=axes)
            if running_var is not None:
                unbiased = variance(x, axes).reshape(-1) * (count / (count - 1))
                running_var[...] = (1 - momentum) * running_var + momentum * unbiased
        return normalised(x, along_channels(weight, x), along_channels(bias, x), eps, axes)
    if running_mean is None or running_var is None:
        raise ValueError("BatchNorm needs running_mean and running_var, unless training=True.")
    scale = (along_channels(operand(running_var), x) + eps) ** -0.5
    factor = scale if weight is None else scale * along_channels(weight, x)
    shift = -factor * along_channels(running_mean, x)
    return x * factor + (shift if bias is None else shift + along_channels(bias, x))


class BatchNorm(Normalization):
    """The base of `BatchNorm1d` and `BatchNorm2d`."""

    layouts: tuple[Layout, ...]  # of the axes after the channels
    running_mean: Tensor  # these three are None unless track_running_stats
    running_var: Tensor
    num_batches_tracked: Tensor

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        check_counts(self, num_features=num_features)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        zeros = new_parameter(num_features, dtype, device).detach()
        count = np.zeros_like(zeros, np.int64, shape=())
        starts: dict[str, ArrayLike] = {
            "running_mean": zeros,
            "running_var": zeros + 1,
            "num_batches_tracked": count,
        }
        for name, start in starts.items():
            self.register_buffer(name, start if track_running_stats else None)
        self._add_weights(num_features, affine, bias, device, dtype)

    def reset_running_stats(self) -> None:
        """Forgets the batches seen so far.

        >>> nn.BatchNorm1d(3).reset_running_stats()
        """
        if self.running_mean is not None:
            self.running_mean[...] = 0
            self.running_var[...] = 1
            self.num_batches_tracked[...] = 0

    def reset_parameters(self) -> None:
        """Sets the scale to 1 and the shift to 0, and forgets the batches seen so far."""
        super().reset_parameters()
        self.reset_running_stats()

    def forward(self, input: ArrayLike) -> Tensor:
        x = operand(input)
        check_shape(self, x, *[("batch", self.num_features, *rest) for rest in self.layouts])
        arrays = x, self.running_mean, self.running_var, self.weight, self.bias
        if not self.training and self.running_mean is not None:
            return batch_norm(*arrays, eps=self.eps)
        if not self.track_running_stats:
            return batch_norm(x, None, None, self.weight, self.bias, True, eps=self.eps)
        seen = self.num_batches_tracked + 1
        out = batch_norm(*arrays, True, 1 / seen if self.momentum is None else self.momentum, self.eps)
        self.num_batches_tracked[...] = seen
        return out


class BatchNorm1d(BatchNorm):
    """Normalises each feature over the batch, or after `eval()` by running averages of past batches.

    With `momentum=None`, all past batches count equally.

    >>> layer = nn.BatchNorm1d(1, eps=0)
    >>> layer([[1.0], [3.0]]).numpy().ravel(), layer.running_mean.numpy()
    (array([-1.,  1.]), array([0.2], dtype=float32))
    """

    layouts = (), ("length",)


class BatchNorm2d(BatchNorm):
    """As `BatchNorm1d`, for each channel of images.

    >>> nn.BatchNorm2d(3)(np.ones((10, 3, 8, 8))).shape
    (10, 3, 8, 8)
    """

    layouts = (("height", "width"),)
