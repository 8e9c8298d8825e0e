"""Sends large images through the loops that `tn.jit` makes for convolution and pooling."""

import numpy as np

from ..engine import Array, Shape
from .kernels import Function, in_order
from .thresholds import WINDOW_ENTRIES


def by_loops(
    function: Function, otherwise: Function, entries: int, *args: Array, order: Shape = (0, 2, 3, 1)
) -> Array:
    """`function(*args)` as machine code if its images have enough entries, or else `otherwise(*args)`.

    The compiled result has its axes in memory in this `order`. The loops are quickest with the channels
    innermost, and elementwise ops keep that order, so only a network's first layer has to copy.
    """
    x = args[0]
    is_large = type(x) is np.ndarray and entries >= WINDOW_ENTRIES and x.dtype.kind == "f"
    if is_large and (results := in_order(order, function, *args)):
        return results[0]
    return otherwise(*args)
