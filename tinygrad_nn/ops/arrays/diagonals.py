"""Diagonals and triangles of matrices."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from ...engine import Array, Shape, Tensor, buffer_of, buffers, op, op_of
from ..elementwise import where_op
from ..indexing import scatter, setitem
from ..shapes import moveaxis, operand, ravel
from ..views import as_view

__all__ = ["diag", "diagflat", "diagonal", "trace", "tril", "triu"]


def beside(x: Array, constant: Array) -> Array:
    """A constant array, on the device that holds x."""
    return buffers.beside(constant, buffer_of(x))


def identity_like(x: Array) -> Array:
    """The identity matrix that x can be multiplied by."""
    return beside(x, np.eye(x.shape[-1], dtype=x.dtype))


def diagonal_index(shape: Shape, offset: int) -> tuple[Any, ...]:
    rows = np.arange(max(0, -offset), min(shape[-2], shape[-1] - offset))
    return ..., rows, rows + offset


@op(
    x=lambda g, x_shape, offset: scatter(g, x_shape, *diagonal_index(x_shape, offset)),
    linear=True,
    takes_stacks=True,
)
def diagonal_op(x: Array, offset: int, writable: bool) -> Array:
    """A diagonal of the last two axes. NumPy lets one be written to only if it comes from `einsum`."""
    return np.einsum("...ii->...i", x) if writable else x.diagonal(offset, -2, -1)


def with_diagonal(parent: Tensor, new: Tensor, offset: int, writable: bool) -> Tensor:
    return setitem(parent, new, *diagonal_index(parent.shape, offset))


def diagonal_view(x: Array, offset: int, axes: Shape, writable: bool) -> Array:
    x = operand(x)
    if x.ndim < 2:
        raise ValueError(f"A diagonal needs at least two axes, but the input has shape {x.shape}.")
    if normalize_axis_tuple(axes, x.ndim) != (x.ndim - 2, x.ndim - 1):
        x = moveaxis(x, axes, (-2, -1))
    return as_view(x, op_of(diagonal_op), (offset, writable), with_diagonal if writable else None)


def diagonal(x: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A diagonal of two axes, as the last axis of a read-only view.

    >>> np.diagonal(tn.Tensor([[1, 2, 3], [4, 5, 6]]), 1)
    Tensor([2, 6])
    """
    return diagonal_view(x, offset, (axis1, axis2), writable=False)


def matrix_diagonal(x: Array, *, offset: int = 0) -> Tensor:
    """A diagonal of the last two axes.

    >>> np.linalg.diagonal(tn.zeros((5, 3, 3))).shape
    (5, 3)
    """
    return diagonal(x, offset, -2, -1)


def trace(
    x: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> Tensor:
    """The sum along a diagonal.

    >>> tn.grad(np.trace)(np.ones((2, 2)))
    array([[1., 0.],
           [0., 1.]])
    """
    return diagonal(x, offset, axis1, axis2).sum(-1, dtype)


def matrix_trace(x: Array, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sum along a diagonal of the last two axes.

    >>> np.linalg.trace(tn.ones((2, 3, 3)))
    Tensor([3., 3.])
    """
    return trace(x, offset, -2, -1, dtype)


def diagflat(x: Array, k: int = 0) -> Tensor:
    """A square matrix with all of x's entries on its kth diagonal.

    >>> np.diagflat(tn.Tensor([[1], [2]]))
    Tensor([[1, 0],
            [0, 2]])
    """
    x = ravel(x)
    shape = (x.size + abs(k),) * 2
    return scatter(x, shape, *diagonal_index(shape, k))


def diag(x: Array, k: int = 0) -> Tensor:
    """The kth diagonal of a matrix, or the matrix that has a vector there.

    >>> np.diag(np.diag(tn.Tensor([[1, 2], [3, 4]])))
    Tensor([[1, 0],
            [0, 4]])
    """
    if np.ndim(x) not in (1, 2):
        raise ValueError(f"diag takes a vector or a matrix, not shape {np.shape(x)}. Use np.diagonal.")
    return diagflat(x, k) if np.ndim(x) == 1 else diagonal(x, k)


def lower_mask(x: Array, k: int) -> Array:
    return beside(x, np.tri(x.shape[-2:][0], x.shape[-1], k, bool))  # a vector is broadcast to a square


def tril(x: Array, k: int = 0) -> Tensor:
    """x with zeros above its kth diagonal.

    >>> tn.grad(lambda x: np.tril(x).sum())(np.ones((2, 2)))
    array([[1., 0.],
           [1., 1.]])
    """
    x = operand(x)
    return where_op(lower_mask(x, k), x, x.dtype.type(0))


def triu(x: Array, k: int = 0) -> Tensor:
    """x with zeros below its kth diagonal.

    >>> np.triu(tn.Tensor([[1, 2], [3, 4]]), 1)
    Tensor([[0, 2],
            [0, 0]])
    """
    x = operand(x)
    return where_op(lower_mask(x, k - 1), x.dtype.type(0), x)
