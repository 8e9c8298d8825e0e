"""Linear systems and determinants. All take a stack of matrices as well as one."""

from typing import NamedTuple

import numpy as np

from ...engine import Array, Tensor, op
from ..arrays.diagonals import identity_like, matrix_trace
from ..conversions import holds
from ..devices import with_linalg_errors
from ..products import rows, summed_product
from ..reductions import products_of_others
from ..shapes import operand


def scaled(numbers: Array, matrices: Array) -> Array:
    return numbers[..., None, None] * matrices


@op(a=lambda g, out: -(out.mT @ g @ out.mT))
def inv(a: Array) -> Array:
    """The inverse.

    >>> tn.grad(lambda A: np.linalg.inv(A)[0, 0])(np.array([[2.0]]))  # −1 / a²
    array([[-0.25]])
    """
    return with_linalg_errors(np.linalg.inv, a)


@op(
    a=lambda g, a, out: summed_product(solve_op(a.mT, -g), out.mT, a.shape),
    b=lambda g, a: solve_op(a.mT, g),
)
def solve_op(a: Array, b: Array) -> Array:
    """The matrix x for which a @ x = b."""
    if a.ndim == 2 < b.ndim:  # NumPy would factorise it anew for each of b's matrices
        return solve_op(a, rows(b.mT).T).T.reshape(b.mT.shape).mT.copy()
    if a.shape[:-2] != b.shape[:-2]:  # CuPy does not broadcast them
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b))
    return with_linalg_errors(np.linalg.solve, a, b)


def solve(a: Array, b: Array) -> Tensor:
    """The x for which a @ x = b, where b is one vector or holds matrices.

    >>> A = np.array([[2.0, 1.0], [0.0, 1.0]])
    >>> tn.grad(lambda b: np.linalg.solve(A, b)[0])(np.ones(2))  # the first row of A's inverse
    array([ 0.5, -0.5])
    """
    a = operand(a)
    b = operand(b)
    if a.ndim > 1 and b.shape[-2:][:1] != a.shape[-1:]:
        raise ValueError(
            f"solve needs b to be one vector or to hold matrices, with a row for each of a's columns, not "
            f"shapes {a.shape} and {b.shape}. For a stack of vectors, write solve(a, b[..., None])[..., 0]."
        )
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    return solve_op(a, b)


# The determinant is a polynomial, smooth at singular matrices too. There its first two derivatives
# cannot come from the inverse, and come from the singular values.


def signed_svd(a: Array) -> tuple[Array, ...]:
    """a = u @ diag(s) @ vh, with the sign of the determinant of u @ vh."""
    u, s, vh = with_linalg_errors(np.linalg.svd, a)
    return u, s, vh, np.linalg.det(u @ vh)


def third_derivative_rule(g: Array, a: Array, direction: Array) -> Array:
    inverse = inv(a)
    p = inverse @ direction
    q = inverse @ g
    p_trace = matrix_trace(p)
    q_trace = matrix_trace(q)
    total = scaled(p_trace * q_trace - matrix_trace(p @ q), identity_like(a))
    total = total - scaled(p_trace, q) - scaled(q_trace, p) + p @ q + q @ p
    return scaled(det(a), total @ inverse).mT


@op(
    a=third_derivative_rule,
    direction=lambda g, a: cofactor_slopes(a, g),
)
def cofactor_slopes(a: Array, direction: Array) -> Array:
    """How the cofactors change as a moves in a direction."""
    u, s, vh, sign = signed_svd(a)
    eye = identity_like(s)
    without_two = products_of_others(np.where(eye, 1, s[..., None, :])) * (1 - eye)
    turned = u.mT @ direction @ vh.mT
    changes = eye * (without_two @ turned.diagonal(0, -2, -1)[..., None]) - without_two * turned.mT
    return scaled(sign, u @ changes @ vh)


@op(a=lambda g, a: cofactor_slopes(a, g), known=None)
def cofactors(a: Array, known: Array) -> Array:
    """The matrix of cofactors, which is the gradient of the determinant. That may be `known` already."""
    determinant = np.linalg.det(a) if known is None else known
    if not holds(np.any(np.abs(determinant) < np.finfo(determinant.dtype).tiny)):
        return scaled(determinant, np.linalg.inv(a).mT)
    u, s, vh, sign = signed_svd(a)
    return scaled(sign, u * products_of_others(s)[..., None, :] @ vh)


@op(a=lambda g, a, out: scaled(g, cofactors(a, out)))
def det(a: Array) -> Array:
    """The determinant. Its gradient and Hessian are right at singular matrices too.

    >>> tn.grad(np.linalg.det)(np.array([[1.0, 2.0], [2.0, 4.0]]))  # of ad − bc, where that is 0
    array([[ 4., -2.],
           [-2.,  1.]])
    """
    return np.linalg.det(a)


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


@op(a=lambda g, a: scaled(g[1], inv(a).mT))
def slogdet_op(a: Array) -> Array:
    """The determinant's sign, stacked on the logarithm of its size."""
    return np.stack(np.linalg.slogdet(a))


def slogdet(a: Array) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its size.

    >>> tn.grad(lambda A: np.linalg.slogdet(A).logabsdet)(np.array([[1.0, 2.0], [3.0, 4.0]]))  # A⁻ᵀ
    array([[-2. ,  1.5],
           [ 1. , -0.5]])
    """
    return SlogdetResult(*slogdet_op(a))
