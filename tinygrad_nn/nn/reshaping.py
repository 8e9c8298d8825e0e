"""Layers that change an array's shape, and none of its values."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..engine import Tensor
from ..ops.shapes import as_shape, operand, resized
from .function_layer import FunctionLayer
from .module import Module

T = TypeVar("T")
NUMPY_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can replace another layer.

    >>> nn.Identity()(3)
    3
    """

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def forward(self, input: T) -> T:
        return input


def pad(input: ArrayLike, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Adds entries before and after the last axis, then the one before it, and so on. Negative counts crop.

    >>> F.pad([[1, 2, 3]], (1, -1, 0, 1))
    array([[0, 1, 2],
           [0, 0, 0]])
    """
    x = operand(input)
    if len(pad) % 2 or len(pad) > 2 * x.ndim:
        raise ValueError(f"pad takes two counts for each of the last axes of shape {x.shape}, not {pad}.")
    cuts = min(pad, default=0) < 0
    if mode not in NUMPY_MODES or (mode != "constant" and (value or cuts)):
        raise ValueError(
            f'pad\'s mode must be one of {[*NUMPY_MODES]}, and only "constant" takes a value or a negative '
            f"count. It was given {mode!r}, value={value} and {pad}."
        )
    counts = np.zeros((x.ndim, 2), int)
    counts[x.ndim - len(pad) // 2 :] = np.reshape(as_shape(pad), (-1, 2))[::-1]
    options = {"constant_values": value} if value else {}
    padded = np.pad(x, np.maximum(counts, 0).tolist(), NUMPY_MODES[mode], **options)  # type: ignore[call-overload]
    if not cuts:
        return padded
    if any(n + sum(sides) < 0 for n, sides in zip(x.shape, counts.tolist(), strict=True)):
        raise ValueError(f"pad cannot cut {pad} from shape {x.shape}, because an axis is too short.")
    return padded[*(slice(max(-before, 0), min(after, 0) or None) for before, after in counts.tolist())]


def flatten(input: ArrayLike, start_dim: int = 1, end_dim: int = -1) -> Tensor:
    input = operand(input)
    shape = input.shape
    ndim = len(shape)
    axes = range(-ndim, ndim)
    if start_dim not in axes or end_dim not in axes or start_dim % ndim > end_dim % ndim:
        raise ValueError(
            f"Flatten cannot join axes {start_dim} to {end_dim} of shape {shape}. It takes a batch: for one "
            "example, write x[None]."
        )
    start = start_dim % ndim
    end = end_dim % ndim + 1
    return input.reshape((*shape[:start], math.prod(shape[start:end]), *shape[end:]))


def unflatten(input: ArrayLike, dim: int, unflattened_size: Sequence[int]) -> Tensor:
    input = operand(input)
    sizes = tuple(unflattened_size)
    try:
        axis = range(input.ndim)[dim]
        return input.reshape(resized(input.shape, axis, *sizes))
    except (IndexError, ValueError):
        raise ValueError(f"Unflatten cannot split axis {dim} of shape {input.shape} into {sizes}.") from None


class Flatten(FunctionLayer, function=flatten):
    """Joins the axes from `start_dim` to `end_dim` into one: by default, all but the batch's.

    >>> nn.Flatten()(np.ones((5, 3, 4))).shape
    (5, 12)
    """

    start_dim: int = 1
    end_dim: int = -1


class Unflatten(FunctionLayer, function=unflatten):
    """Splits axis `dim` into several.

    >>> nn.Unflatten(1, (1, 28, 28))(np.ones((5, 784))).shape
    (5, 1, 28, 28)
    """

    dim: int
    unflattened_size: Sequence[int]
