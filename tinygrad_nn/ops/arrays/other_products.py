"""NumPy's other products: of vectors and of blocks."""

import operator

import numpy as np

from ...engine import Array, Tensor
from ..memory_order import results_in_order
from ..products import matmul
from ..shapes import expand_dims, moveaxis, operand, ravel, reshape_op, stack, with_ndim
from .contractions import einsum

__all__ = ["cross", "kron", "matvec", "outer", "vdot", "vecdot", "vecmat"]


def outer(x: Array, y: Array) -> Tensor:
    """The matrix of each entry of x times each entry of y.

    >>> tn.outer(tn.Tensor([1.0, 2.0]), [1.0, 10.0])
    Tensor([[ 1., 10.],
            [ 2., 20.]])
    """
    return matmul(reshape_op(operand(x), (-1, 1)), reshape_op(operand(y), (1, -1)))


def vdot(x: Array, y: Array) -> Tensor:
    """The dot product of the two, read as vectors.

    >>> tn.grad(lambda A: np.vdot(A, A))(np.eye(2))  # the sum of the squares
    array([[2., 0.],
           [0., 2.]])
    """
    return matmul(ravel(x), ravel(y))


def vecdot(x: Array, y: Array, *, axis: int = -1) -> Tensor:
    """The dot products of vectors that lie along an axis.

    >>> tn.vecdot(tn.Tensor([[1.0, 2.0], [3.0, 4.0]]), [[1.0, 1.0], [1.0, -1.0]])
    Tensor([ 3., -1.])
    """
    x = moveaxis(x, axis, -1)
    y = moveaxis(y, axis, -1)
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(f"vecdot needs vectors of the same length, not {x.shape[-1]} and {y.shape[-1]}.")
    return einsum("...i,...i->...", x, y)  # which turns broadcasting into a matrix product


def matvec(x: Array, y: Array) -> Tensor:
    """Each matrix of x times the matching vector of y.

    >>> tn.matvec(tn.ones((10, 2, 3)), tn.ones((10, 3))).shape
    (10, 2)
    """
    return matmul(x, operand(y)[..., None])[..., 0]


def vecmat(x: Array, y: Array) -> Tensor:
    """Each vector of x times the matching matrix of y.

    >>> tn.vecmat(tn.ones((10, 2)), tn.ones((10, 2, 3))).shape
    (10, 3)
    """
    return matmul(operand(x)[..., None, :], y)[..., 0, :]


def kron(x: Array, y: Array) -> Tensor:
    """The Kronecker product: a copy of y for each entry of x, scaled by it.

    >>> tn.kron(tn.Tensor([1.0, 10.0]), [1.0, 2.0, 3.0])
    Tensor([ 1.,  2.,  3., 10., 20., 30.])
    """
    x, y = with_ndim(x, np.ndim(y)), with_ndim(y, np.ndim(x))
    axes = tuple(range(2 * x.ndim))  # those of x alternate with those of y
    pairs = expand_dims(x, axes[1::2]) * expand_dims(y, axes[::2])
    return reshape_op(pairs, tuple(map(operator.mul, x.shape, y.shape)))


@results_in_order("C")
def cross(
    x: Array, y: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    """The cross products of vectors of three entries. Two entries stand for a vector in the plane.

    >>> tn.grad(lambda x: np.cross(x, [0, 1, 0]) @ [0, 0, 1])(np.ones(3))  # of (x × y) · z, it is y × z
    array([1., 0., 0.])
    """
    if axis is not None:
        axisa = axisb = axisc = axis
    x = moveaxis(x, axisa, 0)
    y = moveaxis(y, axisb, 0)
    if not {len(x), len(y)} <= {2, 3}:
        raise ValueError(f"cross needs vectors of 2 or 3 entries, not {len(x)} and {len(y)}.")
    a, b = [*x, 0], [*y, 0]  # the third entry of a vector in the plane is 0

    def area(i: int, j: int) -> Array:
        return a[i] * b[j] - a[j] * b[i]

    return area(0, 1) if len(x) == len(y) == 2 else stack([area(1, 2), area(2, 0), area(0, 1)], axisc)
