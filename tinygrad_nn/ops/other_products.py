"""NumPy's other products: of vectors, of blocks, and of chains of matrices."""

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from ..engine import Array, Shape, op
from .contractions import einsum
from .diagonals import identity_like
from .kernels import fused
from .linalg import inv
from .memory_order import results_in_order
from .products import dot, matmul, row_products
from .shapes import concatenate, moveaxis, operand, ravel, reshaped, transposed
from .table import expose


@expose("outer", "linalg.outer")
def outer(x: Array, y: Array) -> Array:
    """The matrix of each entry of x times each entry of y.

    >>> tn.outer(tn.Tensor([1.0, 2.0]), [1.0, 10.0])
    Tensor([[ 1., 10.],
            [ 2., 20.]])
    """
    return matmul(reshaped(operand(x), (-1, 1)), reshaped(operand(y), (1, -1)))


@expose()
def vdot(x: Array, y: Array) -> Array:
    """The dot product of the two, read as vectors.

    >>> tn.grad(lambda A: np.vdot(A, A))(np.eye(2))  # the sum of the squares
    array([[2., 0.],
           [0., 2.]])
    """
    return matmul(ravel(x), ravel(y))


def last(x: Array, axis: int) -> Array:
    """x with this axis at the end."""
    x = operand(x)
    return x if axis == -1 and x.ndim else moveaxis(x, axis, -1)


@expose("vecdot", "linalg.vecdot")
def vecdot(x: Array, y: Array, *, axis: int = -1) -> Array:
    """The dot products of vectors that lie along an axis.

    >>> tn.vecdot(tn.Tensor([[1.0, 2.0], [3.0, 4.0]]), [[1.0, 1.0], [1.0, -1.0]])
    Tensor([ 3., -1.])
    """
    x, y = last(x, axis), last(y, axis)
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(f"vecdot needs vectors of one length, not {x.shape[-1]} and {y.shape[-1]}.")
    if x.shape == y.shape:
        return row_products(x, y)
    return einsum("...i,...i->...", x, y)  # which turns broadcasting into a matrix product


@expose()
def matvec(x: Array, y: Array) -> Array:
    """Each matrix of x times the matching vector of y.

    >>> tn.matvec(tn.ones((10, 2, 3)), tn.ones((10, 3))).shape
    (10, 2)
    """
    return matmul(x, operand(y)[..., None])[..., 0]


@expose()
def vecmat(x: Array, y: Array) -> Array:
    """Each vector of x times the matching matrix of y.

    >>> tn.vecmat(tn.ones((10, 2)), tn.ones((10, 2, 3))).shape
    (10, 3)
    """
    return matmul(operand(x)[..., None, :], y)[..., 0, :]


@expose()
def kron(x: Array, y: Array) -> Array:
    """The Kronecker product: a copy of y for each entry of x, scaled by it.

    >>> tn.kron(tn.Tensor([1.0, 10.0]), [1.0, 2.0, 3.0])
    Tensor([ 1.,  2.,  3., 10., 20., 30.])
    """
    x, y = operand(x), operand(y)
    outers, inners = (1,) * (y.ndim - x.ndim) + x.shape, (1,) * (x.ndim - y.ndim) + y.shape
    pairs = reshaped(outer(x, y), outers + inners)
    in_turns = tuple(axis + offset for axis in range(len(outers)) for offset in (0, len(outers)))
    return reshaped(transposed(pairs, in_turns), tuple(map(operator.mul, outers, inners)))


def cross_by_columns(x: Array, y: Array) -> Array:
    a, b = ([v[..., i : i + 1] for i in range(3)] for v in (x, y))
    return np.concatenate([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)], -1)


@op(
    x=lambda g, y: crossed(y, g),
    y=lambda g, x: crossed(g, x),
    sample=lambda s: (s.array(s.pick("3", "m 3")), s.array(s.pick("3", "m 3", "b 1 3"))),
)
def crossed(x: Array, y: Array) -> Array:
    """The cross products of vectors along the last axis."""
    return fused(cross_by_columns, x, y, by_rows=True)


@expose("cross", "linalg.cross")
@results_in_order("C")
def cross(
    x: Array, y: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    """The cross products of vectors of three entries. Two entries stand for a vector in the plane.

    >>> tn.grad(lambda x: np.cross(x, [0, 1, 0]) @ [0, 0, 1])(np.ones(3))  # of (x × y) · z, it is y × z
    array([1., 0., 0.])
    """
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = last(x, axisa), last(y, axisb)
    lengths = x.shape[-1], y.shape[-1]
    if not set(lengths) <= {2, 3}:
        raise ValueError(f"cross needs vectors of 2 or 3 entries, not {lengths[0]} and {lengths[1]}.")
    if lengths == (2, 2):
        return x[..., 0] * y[..., 1] - x[..., 1] * y[..., 0]
    x, y = (v if v.shape[-1] == 3 else concatenate([v, np.zeros_like(v[..., :1])], -1) for v in (x, y))
    return crossed(x, y) if axisc == -1 else moveaxis(crossed(x, y), -1, axisc)


@functools.lru_cache(maxsize=64)
def cheapest_order(sides: Shape) -> list[int]:
    """For a chain of matrices, which of the sides between them to sum over first, which next, and so on."""
    best: dict[Shape, tuple[int, list[int]]] = {(i, i + 1): (0, []) for i in range(len(sides) - 1)}
    for length in range(2, len(sides)):
        for start in range(len(sides) - length):
            end = start + length
            cost, cut = min(
                (best[start, cut][0] + best[cut, end][0] + sides[start] * sides[cut] * sides[end], cut)
                for cut in range(start + 1, end)
            )
            best[start, end] = cost, [*best[start, cut][1], *best[cut, end][1], cut]
    return best[0, len(sides) - 1][1]


@expose("linalg.multi_dot")
def multi_dot(xs: Sequence[Array]) -> Array:
    """The product of a chain of matrices, in the cheapest order. It may have a vector at either end.

    >>> A = tn.Tensor([[1.0, 1.0], [1.0, 0.0]])
    >>> tn.linalg.multi_dot([A, A, A, [1.0, 1.0]])  # from the right, so no two matrices meet
    Tensor([5., 3.])
    """
    xs = [operand(x) for x in xs]
    if len(xs) < 2:
        raise ValueError(f"multi_dot needs at least two arrays, not {len(xs)}.")
    if len(xs) == 2:
        return dot(*xs)
    if any(x.ndim != 2 for x in xs[1:-1]) or not {xs[0].ndim, xs[-1].ndim} <= {1, 2}:
        shapes = ", ".join(str(x.shape) for x in xs)
        raise np.linalg.LinAlgError(f"multi_dot needs matrices, or a vector at either end, not {shapes}.")
    sides = (math.prod(xs[0].shape[:-1]), *[len(x) for x in xs[1:]], math.prod(xs[-1].shape[1:]))
    between = list(range(1, len(xs)))
    for side in cheapest_order(sides):
        i = between.index(side)
        xs[i : i + 2] = [matmul(xs[i], xs[i + 1])]
        del between[i]
    return xs[0]


@expose("linalg.matrix_power")
def matrix_power(x: Array, n: int) -> Array:
    """A square matrix multiplied by itself n times, or its inverse if n is negative.

    >>> tn.linalg.matrix_power(tn.Tensor([[1.0, 1.0], [1.0, 0.0]]), 10)  # Fibonacci's numbers
    Tensor([[89., 55.],
            [55., 34.]])
    """
    x, n = operand(x), operator.index(n)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise np.linalg.LinAlgError(f"matrix_power needs square matrices, not shape {x.shape}.")
    if n < 0:
        return matrix_power(inv(x), -n)
    if n < 2:
        return x if n else np.where(np.zeros_like(x, bool), x, identity_like(x))
    half = matrix_power(x, n // 2)
    return half @ half @ x if n % 2 else half @ half
