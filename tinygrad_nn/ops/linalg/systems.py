"""Linear systems and determinants. All take a stack of matrices as well as one."""

from typing import NamedTuple

import numpy as np

from ...engine import Array, Tensor, op
from ..arrays.diagonals import beside, identity_like
from ..conversions import holds
from ..devices import with_linalg_errors
from ..elementwise import where_op
from ..products import rows, summed_product
from ..reductions import products_of_others
from ..shapes import operand


def scaled(numbers: Array, matrices: Array) -> Array:
    return numbers[..., None, None] * matrices


@op(a=lambda g, out: -(out.mT @ g @ out.mT), takes_stacks=True)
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
    if a.ndim == 2 < b.ndim:  # NumPy would factorise it again for each of b's matrices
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


def cofactor_rule(g: Array, a: Array) -> Array:
    """The determinant is linear in each row, so Σ g ⊙ cofactors(a) = Σₖ det(a with row k taken from g).

    The gradient of each term is again a matrix of cofactors, except in the row that is not from a. So a
    second derivative of an n×n determinant takes n times the work and the memory of its gradient.
    """
    is_row = beside(a, np.eye(a.shape[-1], dtype=bool)[:, :, None])
    terms = where_op(is_row, g[..., None, :, :], a[..., None, :, :])
    return where_op(is_row, 0, cofactors(terms, None)).sum(-3)


@op(a=cofactor_rule, known=None, takes_stacks=True)
def cofactors(a: Array, known: Array) -> Array:
    """The matrix of cofactors, which is the gradient of the determinant. That may be `known` already."""
    determinant = np.linalg.det(a) if known is None else known
    if not holds(np.any(np.abs(determinant) < np.finfo(determinant.dtype).tiny)):
        return scaled(determinant, np.linalg.inv(a).mT)
    # A singular matrix has no inverse, so its cofactors come from its singular values.
    u, s, vh = with_linalg_errors(np.linalg.svd, a)
    return scaled(np.linalg.det(u @ vh), u * products_of_others(s)[..., None, :] @ vh)


@op(a=lambda g, a, out: scaled(g, cofactors(a, out)), takes_stacks=True)
def det(a: Array) -> Array:
    """The determinant. All its derivatives are right at singular matrices too.

    >>> tn.grad(np.linalg.det)(np.array([[1.0, 2.0], [2.0, 4.0]]))  # of ad − bc, where that is 0
    array([[ 4., -2.],
           [-2.,  1.]])
    """
    return np.linalg.det(a)


def solve_triangular(a: Array, b: Array, *, lower: bool = False, unit_diagonal: bool = False) -> Tensor:
    """As `solve`, but it reads only one triangle of a, as SciPy's function does.

    >>> tn.linalg.solve_triangular(np.array([[2.0, 99.0], [1.0, 1.0]]), np.array([2.0, 3.0]), lower=True)
    array([1., 2.])
    """
    a = operand(a)
    if unit_diagonal:
        a = where_op(identity_like(a) == 1, 1, a)
    return solve(np.tril(a) if lower else np.triu(a), b)


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


@op(a=lambda g, a: scaled(g[1], inv(a).mT))
def slogdet_op(a: Array) -> Array:
    """The determinant's sign, stacked on the logarithm of its absolute value."""
    return np.stack(np.linalg.slogdet(a))


def slogdet(a: Array) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its absolute value.

    >>> tn.grad(lambda A: np.linalg.slogdet(A).logabsdet)(np.array([[1.0, 2.0], [3.0, 4.0]]))  # A⁻ᵀ
    array([[-2. ,  1.5],
           [ 1. , -0.5]])
    """
    return SlogdetResult(*slogdet_op(a))
