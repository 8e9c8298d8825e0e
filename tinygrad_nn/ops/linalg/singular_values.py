"""The singular value decomposition, the pseudo-inverse and least squares. See eigen.py for `known`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...engine import Array, Tensor, op
from ..arrays.padding import pad
from ..conversions import holds
from ..elementwise import floating, where_op
from ..functions.elementary import or_one
from ..memory_order import results_in_order
from .eigen import factorised, factors, over_gaps
from .factors import matrices


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def singular_value_rule(g: Array, a: Array, kind: str, known: Array) -> Array:
    u, v = (singular_vectors(a, kind, known, left)[..., : g.shape[-1]] for left in (True, False))
    return u * g[..., None, :] @ v.mT


def singular_vector_rule(g: Array, a: Array, kind: str, known: Array, left: bool, out: Array) -> Array:
    s = singular_values(a, kind, known)
    length, count = out.shape[-2:]
    k = s.shape[-1]
    projected = out.mT @ g
    skew = projected - projected.mT
    padded = s if count == k else pad(s, {-1: (0, count - k)})
    in_a_row = s[..., None, :]
    weight = in_a_row / or_one(in_a_row + padded[..., :, None])
    result = out @ (over_gaps(skew[..., :k], padded, s) * weight)
    if count < length:
        result = result + (g - out @ projected) / in_a_row
    if count > k + 1:  # any rotation of the spare vectors among themselves is equally valid
        spare, of_spare = (np.linalg.norm(x, axis=(-2, -1)) for x in (skew[..., k:, k:], g[..., k:]))
        arbitrary = spare > np.sqrt(np.finfo(g.dtype).eps) * of_spare
        result = where_op(arbitrary[..., None, None], np.nan, result)
    result = result @ singular_vectors(a, kind, known, not left)[..., :k].mT
    return result if left else result.mT


@op(a=singular_value_rule, known=None, takes_stacks=True)
def singular_values(a: Array, kind: str, known: Array) -> Array:
    """The singular values, largest first."""
    return factors(a, kind, known)[1]


@op(a=singular_vector_rule, known=None, takes_stacks=True)
def singular_vectors(a: Array, kind: str, known: Array, left: bool) -> Array:
    """The left or the right singular vectors, as columns."""
    u, _, vh = factors(a, kind, known)
    return u if left else vh.mT


def svdvals(a: Array) -> Tensor:
    """The singular values, largest first.

    >>> tn.grad(lambda A: np.linalg.svdvals(A)[0])(np.array([[3.0, 4.0]]))  # u vᵀ, for its two vectors
    array([[0.6, 0.8]])
    """
    return singular_values(a, "thin", factorised(a, "thin"))


def decomposition(a: Array, kind: str, known: Array) -> SVDResult:
    u, v = (singular_vectors(a, kind, known, left) for left in (True, False))
    return SVDResult(u, singular_values(a, kind, known), v.mT)


@results_in_order("C")
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Array:
    """U, S and Vh, with a = U @ diag(S) @ Vh; with compute_uv=False, only S.

    >>> U, S, Vh = tn.linalg.svd(tn.Tensor([[2.0, 1.0], [1.0, 2.0]]))
    >>> S[0] * np.outer(U[:, 0], Vh[0])  # the nearest matrix of rank 1
    Tensor([[1.5, 1.5],
            [1.5, 1.5]])
    """
    a = matrices(a)
    kind = "full" if full_matrices else "thin"
    return decomposition(a, kind, factorised(a, kind)) if compute_uv else svdvals(a)


def pseudo_inverse_rule(g: Array, a: Array, out: Array) -> Array:
    if a.shape[-2] < a.shape[-1]:  # so that no product is square in the longer side
        return pseudo_inverse_rule(g.mT, a.mT, out.mT).mT
    back = g @ out.mT
    square = out @ out.mT
    off_columns = (g.mT - a @ back.mT) @ square
    off_rows = out.mT @ (back.mT - back.mT @ (out @ a))
    return off_columns + off_rows - out.mT @ back


def are_above(s: Array, fraction: float) -> Array:
    """Which singular values are above this fraction of the largest."""
    return s > fraction * s[..., :1]


def inverted(svd: Sequence[Array], rcond: float) -> Array:
    u, s, vh = svd
    kept = are_above(s, rcond)
    return vh.mT * where_op(kept, 1 / where_op(kept, s, 1), 0)[..., None, :] @ u.mT


@op(a=pseudo_inverse_rule, known=None, takes_stacks=True)
def pseudo_inverse(a: Array, rcond: float, known: Array) -> Array:
    """The pseudo-inverse. Its gradient is that among matrices of the same rank."""
    return inverted(factors(a, "thin", known), rcond)


def cut_off_inverse(a: Array, rcond: float, known: Array) -> Array:
    rounding = max(a.shape[-2:]) * np.finfo(a.dtype).eps
    if rcond > max(rounding, 1e-15):
        _, s, _ = factors(a, "thin", known)
        if holds(np.any(are_above(s, rounding) & ~are_above(s, rcond))):
            return inverted(decomposition(a, "thin", known), rcond)  # the dropped vectors still depend on a
    return pseudo_inverse(a, rcond, known)


def pinv(a: Array, rcond: float | None = None, *, rtol: float | None = None) -> Tensor:
    """The pseudo-inverse, in which singular values up to rcond times the largest count as zero.

    >>> tn.linalg.pinv(tn.Tensor([[3.0], [4.0]]))  # for one column, aᵀ / aᵀa
    Tensor([[0.12, 0.16]])
    """
    a = matrices(a)
    if rcond is None:
        rcond = 1e-15 if rtol is None else rtol
    return cut_off_inverse(a, float(rcond), factorised(a, "thin"))


def lstsq(a: Array, b: Array, rcond: float | None = None) -> tuple[Array, ...]:
    """The shortest x that minimises ‖a @ x − b‖, the squared residuals, a's rank and its singular values.

    >>> X = np.array([[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]])
    >>> tn.grad(lambda y: np.linalg.lstsq(X, y)[0][0])(np.ones(3))  # each point's weight in the intercept
    array([ 0.83333333,  0.33333333, -0.16666667])
    """
    a = matrices(a)
    b = floating(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(
            f"lstsq needs a matrix a, and a vector or matrix b with as many rows, not shapes {a.shape} "
            f"and {b.shape}."
        )
    eps = float(np.finfo(a.dtype).eps)
    if rcond is None:
        rcond = eps * max(a.shape)
    rcond = eps if rcond < 0 else float(rcond)
    known = factorised(a, "thin")
    x = cut_off_inverse(a, rcond, known) @ b
    s = singular_values(a, "thin", known)
    rank = int(np.sum(are_above(s, rcond)))
    residuals = np.atleast_1d(np.sum((a @ x - b) ** 2, 0))
    return x, residuals if len(a) > rank == a.shape[1] else residuals[:0], rank, s
