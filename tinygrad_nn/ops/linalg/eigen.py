"""Eigenvalues and eigenvectors, and what the singular value decomposition shares with them.

Values and vectors are separate ops, so that a cost that uses only the values never divides by the
gaps between them. To factorise only once, each is given `known`: all the factors, in one array.
"""

import math
from typing import NamedTuple

import numpy as np

from ...engine import Array, Tensor, op
from ..arrays.diagonals import beside
from ..devices import with_linalg_errors
from ..elementwise import where_op
from ..memory_order import results_in_order
from ..shapes import unpacked
from .factors import matrices, to_triangle
from .systems import solve_op


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


FACTORISE = {
    "L": lambda a: np.linalg.eigh(a, "L"),
    "U": lambda a: np.linalg.eigh(a, "U"),
    "eig": lambda a: np.linalg.eig(a),
    "thin": lambda a: np.linalg.svd(a, full_matrices=False),
    "full": lambda a: np.linalg.svd(a, full_matrices=True),
}


@op(a=None, takes_stacks=True)
def factorised(a: Array, kind: str) -> Array:
    """All the factors of each matrix, end to end."""
    found = with_linalg_errors(FACTORISE[kind], a)
    stack = a.shape[:-2]
    if found[0].dtype.kind == "c" and np.imag(found[0]).any():  # newer NumPy's eig is always complex
        raise TypeError(
            "This matrix has complex eigenvalues, and a Tensor holds real numbers. If it is symmetric, "
            "write np.linalg.eigh. If no gradient is needed, pass t.numpy()."
        )
    return np.concatenate([np.real(x).reshape(*stack, math.prod(x.shape[len(stack) :])) for x in found], -1)


def factors(a: Array, kind: str, known: Array) -> list[Array]:
    """The factors that lie end to end in `known`, as views."""
    m, n = a.shape[-2:]
    k = min(m, n)
    shapes = {"thin": [(m, k), (k,), (k, n)], "full": [(m, m), (k,), (n, n)]}.get(kind, [(n,), (n, n)])
    return unpacked(factorised(a, kind) if known is None else known, shapes)


def over_gaps(top: Array, of_rows: Array, of_columns: Array) -> Array:
    """top[i, j] / (of_columns[j] − of_rows[i]) off the diagonal.

    Vectors whose values are equal to rounding are arbitrary. If the cost uses them, the result is NaN.
    """
    gaps = of_columns[..., None, :] - of_rows[..., :, None]
    itself = beside(top, np.eye(*gaps.shape[-2:], dtype=bool))
    rounding = 16 * np.finfo(top.dtype).eps * np.linalg.norm(of_columns, axis=-1)[..., None, None]
    arbitrary = (gaps == 0) | ((np.abs(gaps) <= rounding) & (top != 0))
    return top / where_op(itself, np.inf, where_op(arbitrary, np.nan, gaps))


def from_eigenbasis(rows: Array, vectors: Array, kind: str) -> Array:
    """V⁻ᵀ @ rows, where V holds the eigenvectors."""
    return solve_op(vectors.mT, rows) if kind == "eig" else to_triangle(vectors @ rows, kind)


def eigenvalue_rule(g: Array, a: Array, kind: str, known: Array) -> Array:
    vectors = eigenvectors(a, kind, known)
    return from_eigenbasis(g[..., None] * vectors.mT, vectors, kind)


def eigenvector_rule(g: Array, a: Array, kind: str, known: Array, out: Array) -> Array:
    values = eigenvalues(a, kind, known)
    projected = out.mT @ g
    if kind == "eig":  # each vector keeps its length, though they are not orthogonal
        projected = projected - out.mT @ out * np.diagonal(projected, 0, -2, -1)[..., None, :]
    return from_eigenbasis(over_gaps(projected, values, values) @ out.mT, out, kind)


@op(a=eigenvalue_rule, known=None, takes_stacks=True)
def eigenvalues(a: Array, kind: str, known: Array) -> Array:
    """The eigenvalues."""
    return factors(a, kind, known)[0]


@op(a=eigenvector_rule, known=None, takes_stacks=True)
def eigenvectors(a: Array, kind: str, known: Array) -> Array:
    """The eigenvectors, as columns of length 1."""
    return factors(a, kind, known)[1]


def eigensystem(a: Array, kind: str) -> EigResult:
    a = matrices(a)
    known = factorised(a, kind)
    return EigResult(eigenvalues(a, kind, known), eigenvectors(a, kind, known))


@results_in_order("C")
def eigh(a: Array, UPLO: str = "L") -> EigResult:
    """The eigenvalues, in ascending order, and the eigenvectors of a symmetric matrix. It reads one triangle.

    >>> values, vectors = tn.linalg.eigh(tn.Tensor([[2.0, 1.0], [1.0, 2.0]]))
    >>> values, vectors[:, 1] ** 2
    (Tensor([1., 3.]), Tensor([0.5, 0.5]))
    """
    if UPLO.upper() not in ("L", "U"):
        raise ValueError(f'UPLO must be "L" or "U", not {UPLO!r}.')
    return eigensystem(a, UPLO.upper())


def eigvalsh(a: Array, UPLO: str = "L") -> Tensor:
    """The eigenvalues of a symmetric matrix, in ascending order. It reads one triangle.

    >>> largest = lambda A: np.linalg.eigvalsh((A + A.T) / 2)[-1]
    >>> tn.grad(largest)(np.array([[2.0, 1.0], [1.0, 2.0]]))  # v vᵀ, for its eigenvector v
    array([[0.5, 0.5],
           [0.5, 0.5]])
    """
    return eigh(a, UPLO).eigenvalues


@results_in_order("C")
def eig(a: Array) -> EigResult:
    """The eigenvalues and eigenvectors of a square matrix, if they are real. Their dtype is real too.

    >>> values, vectors = tn.linalg.eig(tn.Tensor([[1.0, 3.0], [0.0, 5.0]]))
    >>> values, abs(vectors[:, 1])
    (Tensor([1., 5.]), Tensor([0.6, 0.8]))
    """
    return eigensystem(a, "eig")


def eigvals(a: Array) -> Tensor:
    """The eigenvalues of a square matrix, if they are real.

    >>> tn.grad(lambda A: np.linalg.eigvals(A).prod())(np.array([[4.0, 1.0], [2.0, 3.0]]))  # the determinant
    array([[ 3., -2.],
           [-1.,  4.]])
    """
    return eig(a).eigenvalues
