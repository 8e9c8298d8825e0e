"""Sends large images through the loops that `tn.jit` makes for convolution and pooling."""

import functools

import numpy as np

from ..engine import Array, Shape
from .kernels import MANY, Function, whole


@functools.cache
def in_order(function: Function, order: Shape) -> Function:
    return lambda *args: function(*args).transpose(order)


def by_loops(
    function: Function, otherwise: Function, entries: int, *args: Array, order: Shape = (0, 2, 3, 1)
) -> Array:
    """`function(*args)` as machine code if its images have enough entries, or else `otherwise(*args)`.

    The compiled result has its axes in memory in this `order`. The loops are quickest with the channels
    innermost, and elementwise ops keep that order, so only a network's first layer has to copy.
    """
    x = args[0]
    is_large = type(x) is np.ndarray and entries * x.itemsize >= MANY and x.dtype.kind == "f"
    if is_large and (results := whole(in_order(function, order), *args)):
        return results[0].transpose(np.argsort(order))
    return otherwise(*args)
