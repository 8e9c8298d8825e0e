"""Brings a caller's arrays, however they are broadcast or transposed, to the dense form that kernels take."""

import math
from collections.abc import Sequence

import numpy as np

from ..engine import Array, Shape
from ..ops.shapes import inverse_permutation
from .loops.statements import coalesce, order_of

Layout = tuple[Shape, Shape]  # an array's shape, and its axes from the outermost in memory to the innermost


def packed(x: Array) -> Array:
    """Returns the dense array that gives x when transposed and broadcast. It is a copy if x has gaps."""
    distinct = x[*[slice(None if stride else 1) for stride in x.strides], ...]
    return dense(distinct.transpose(order_of(x.strides)))


def unpacked(x: Array, layout: Layout) -> Array:
    """The inverse of `packed`. It runs on Tensors too, so it can be recorded as part of a kernel."""
    shape, order = layout
    return broadcast(x.transpose(inverse_permutation(order)), shape)


def dense(x: Array) -> Array:
    """Returns x in C's order, copied only if it has to be."""
    return x if x.flags.c_contiguous and x.flags.aligned else x.copy()


def broadcast(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else np.broadcast_to(x, shape)


def transposed(x: Array, shape: Shape, order: Shape) -> Array:
    return broadcast(x, shape).transpose(order) if x.ndim else x


def memory_order(arrays: Sequence[Array], shape: Shape) -> Shape | None:
    """Returns the order of axes of the first array that is not broadcast, or None."""
    return next((order_of(x.strides) for x in arrays if x.shape == shape and all(x.strides)), None)


def is_flat(x: Array, shape: Shape) -> bool:
    """Whether x is one number, or has this shape in C's order. Most arrays are, and they need no copy."""
    return x.size == 1 or (x.shape == shape and x.flags.carray)


def as_matrices(arrays: Sequence[Array], shape: Shape, by_rows: bool) -> tuple[list[Array], int, int] | None:
    """Returns the arrays as matrices, and the number of rows and of columns of their common shape.

    A matrix has one row or one column where its array is broadcast. The result is None if an array has its
    axes in another order in memory, since transposing it would cost more than the kernel saves.
    """
    uneven = [x for x in arrays if not is_flat(x, shape)]
    sizes, strides = coalesce(shape, [broadcast(x, shape).strides for x in uneven])
    if any(order_of(each) != tuple(range(len(sizes))) for each in strides):
        return None
    if by_rows:
        sizes = shape
    elif len(sizes) == 1:
        sizes += (1,)
    return [as_matrix(x, shape, sizes, by_rows) for x in arrays], math.prod(sizes[:-1]), sizes[-1]


def as_matrix(x: Array, shape: Shape, sizes: Shape, by_rows: bool) -> Array:
    """Returns one array of `as_matrices`. `sizes` is `shape`, perhaps with neighbouring axes merged."""
    if is_flat(x, shape):
        return x.reshape(-1, min(x.size, sizes[-1]))
    if by_rows:  # a sum along a row needs all of the row, even if it is broadcast
        x = broadcast(x, shape[:-1] + x.shape[-1:])
    else:
        x = broadcast(x, shape).reshape(sizes)
        x = x if x.strides[-1] else x[..., :1]
    distinct_rows = x if any(x.strides[:-1]) else x[(0,) * (x.ndim - 1)]
    return dense(distinct_rows).reshape(-1, x.shape[-1])
