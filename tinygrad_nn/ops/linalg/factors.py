"""Factorisations with a triangular factor: Cholesky and QR."""

from typing import NamedTuple

import numpy as np

from ...engine import Array, Shape, Tensor, op
from ..arrays.diagonals import beside, tril
from ..devices import with_linalg_errors
from ..elementwise import floating
from ..memory_order import results_in_order
from ..shapes import concatenate
from .systems import inv, solve_op


class QRResult(NamedTuple):
    Q: Array
    R: Array


def matrices(a: Array) -> Array:
    if np.ndim(a) < 2:
        raise np.linalg.LinAlgError(f"Expected a matrix or a stack of matrices, not shape {np.shape(a)}.")
    return floating(a)


def lower_half(x: Array) -> Array:
    """The lower triangle, with half of the diagonal."""
    lower = np.tri(x.shape[-1], dtype=x.dtype)
    np.fill_diagonal(lower, 0.5)
    return x * beside(x, lower)


def to_triangle(g: Array, triangle: str) -> Array:
    """The gradient of a symmetric matrix, moved to the one triangle that NumPy reads."""
    lower = lower_half(g + g.mT)
    return lower if triangle == "L" else lower.mT


def cholesky_rule(g: Array, out: Array) -> Array:
    """L⁻ᵀ Φ L⁻¹, where Φ is the lower half of Lᵀ g. Its transpose gives the same result."""
    half = solve_op(out.mT, lower_half(out.mT @ tril(g)))
    return to_triangle(solve_op(out.mT, half.mT), "L")


@op(a=cholesky_rule, takes_stacks=True)
def cholesky_op(a: Array) -> Array:
    """The lower triangular L for which L @ L.T = a."""
    return with_linalg_errors(np.linalg.cholesky, a)


@results_in_order("C")
def cholesky(a: Array, *, upper: bool = False) -> Tensor:
    """The Cholesky factor of a positive definite matrix. It reads only the matching triangle.

    >>> tn.linalg.cholesky(tn.Tensor([[4.0, 2.0], [2.0, 10.0]]))
    Tensor([[2., 0.],
            [1., 3.]])
    """
    return cholesky_op(matrices(a).mT).mT if upper else cholesky_op(a)


def qr_rule(g: Array, out: Array, a_shape: Shape) -> Array:
    rows = a_shape[-2]
    q, r, of_q, of_r = out[..., :rows, :], out[..., rows:, :], g[..., :rows, :], g[..., rows:, :]
    lower = lower_half(r @ tril(of_r.mT) - of_q.mT @ q)
    return (of_q + q @ (lower + lower.mT)) @ inv(r.mT)


@op(a=qr_rule, takes_stacks=True)
def qr_op(a: Array) -> Array:
    """The two factors of a matrix that is square or tall, one above the other."""
    return np.concatenate(np.linalg.qr(a), -2)


@results_in_order("C")
def qr(a: Array, mode: str = "reduced") -> Array:
    """Orthonormal Q and upper triangular R with Q @ R = a; with mode="r", only R.

    >>> tn.grad(lambda A: abs(np.linalg.qr(A).R[0, 0]))(np.array([[3.0], [4.0]]))  # the first column's length
    array([[0.6],
           [0.8]])
    """
    a = matrices(a)
    rows, columns = a.shape[-2:]
    if mode not in ("reduced", "r") and (mode != "complete" or rows > columns):
        raise ValueError(f'qr has a gradient in the modes "reduced" and "r", not {mode!r}.')
    both = qr_op(a[..., :rows] if columns > rows else a)
    q = both[..., :rows, :]
    r = both[..., rows:, :]
    if columns > rows:
        r = concatenate([r, q.mT @ a[..., rows:]], -1)
    return r if mode == "r" else QRResult(q, r)
