"""A fast form of broadcasting, with which the gradient of every sum starts."""

import math

import numpy as np

from ..engine import Array, Shape
from ..ops.shapes import broadcast_to_op
from .registry import forward_of
from .thresholds import FEW


@forward_of(broadcast_to_op)
def filled(x: Array, shape: Shape) -> Array:
    """A small copy is quicker to make than NumPy's view, and to use."""
    if isinstance(x, np.ndarray | np.generic) and x.ndim <= len(shape) and math.prod(shape) <= FEW:
        out = np.empty(shape, x.dtype)
        out[...] = x
        return out
    return np.broadcast_to(x, shape)
