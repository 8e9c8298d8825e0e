"""Matrix products."""

import math
import operator
from typing import Any

import numpy as np
from numpy import ndarray  # np.ndarray is a slow look-up, since NumPy has a __getattr__

from ..engine import Array, Shape, Tensor, op
from ..fast.kernels import MANY, by_tiles, fused, whole
from .blocks import is_thin, thin_product
from .shapes import moveaxis, operand

__all__ = ["dot", "matmul"]

SHORT = 16  # entries: for a row or a few columns as short as this, a call to BLAS costs more than the work


def product(x: Array, y: Array) -> Array:
    """x @ y. On two small matrices, `dot` starts in half the time."""
    if type(x) is type(y) is ndarray and x.ndim == y.ndim == 2:
        if x.size + y.size < 1 << 14 and len(y) > 1:
            return x.dot(y)
        if x.shape[1] == len(y) == 1:
            return table_of(x, y)
        if (out := thin_product(x, y)) is not None:
            return out
    return x @ y


def table_of(column: Array, row: Array) -> Array:
    """column * row. Broadcasting would pay for each row, and BLAS would clear the result first."""
    if type(column) is type(row) is ndarray and column.nbytes * row.shape[-1] >= MANY:
        stretched = np.broadcast_to(column, np.broadcast_shapes(column.shape, row.shape))
        results = by_tiles(operator.mul, stretched, row) if row.size == row.shape[-1] else None
        return results[0] if results else np.einsum("...,...->...", column, row, order="C")
    return column * row


def rows(x: Array) -> Array:
    """All leading axes as one, so that a batch of products with one matrix is one product."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def stacked_product(x: Array, y: Array) -> Array:
    """x @ y, where either is a stack of matrices. NumPy would take them one at a time."""
    if x.shape[-1] != y.shape[-2] or not x.size or not y.size:
        return x @ y
    if x.ndim >= y.ndim and y.size == math.prod(y.shape[-2:]):
        return product(rows(x), rows(y)).reshape(*x.shape[:-1], y.shape[-1])
    if type(y) is ndarray and x.size + y.size >= 1 << 12:
        if x.size == math.prod(x.shape[-2:]) and x.ndim <= y.ndim and y.shape[-1] < SHORT:
            return np.ascontiguousarray(stacked_product(y.mT, x.mT).mT)
        if x.shape[-1] == 1:
            return table_of(x, y)
        are_tiny = max(*x.shape[-2:], y.shape[-1]) < SHORT and x.nbytes + y.nbytes >= MANY
        if (
            are_tiny
            and x.dtype == y.dtype
            and x.dtype.kind == "f"
            and (results := whole(operator.matmul, x, y))
        ):
            return results[0]
    return x @ y


def summed_product(x: Array, y: Array, shape: Shape) -> Array:
    """x @ y, as the gradient of an array of this shape that was broadcast over a stack.

    The axes to add up over join the inner axis, so that the stack of terms is never made.
    """
    axes = [
        axis
        for axis in range(-min(x.ndim, y.ndim), -2)
        if x.shape[axis] != 1 != y.shape[axis] and (-axis > len(shape) or shape[axis] == 1)
    ]
    if not axes:
        return matmul(x, y)

    def joined(z: Array) -> Array:
        cut = -2 - len(axes)
        z = moveaxis(z, axes, range(cut, -2))
        return z.reshape(*z.shape[:cut], math.prod(z.shape[cut:-1]), z.shape[-1])

    return matmul(joined(x.mT).mT, joined(y)).reshape(shape)


def left_rule(g: Array, y: Array, x_shape: Shape) -> Array:
    if y.ndim == 1:
        return table_of(g[..., None], y) if g.ndim else g * y
    if y.ndim == 2:
        return product(g, y.T) if g.ndim <= 2 else matmul(g, y.T)
    return (y @ g[..., None])[..., 0] if len(x_shape) == 1 else summed_product(g, y.mT, x_shape)


def right_rule(g: Array, x: Array, y: Array) -> Array:
    if x.ndim == 1:
        return g * x if y.ndim == 1 else table_of(x[:, None], g[..., None, :])
    if y.ndim == 1:
        return g @ x if x.ndim == 2 else g.reshape(-1) @ rows(x)
    if y.ndim > 2:
        return summed_product(x.mT, g, y.shape)
    if type(y) is ndarray and not y.flags.c_contiguous:  # y is some W.T, so lay the result out for W
        return product(rows(g).T, rows(x)).T
    return product(rows(x).T, rows(g))


def sample_factors(s: Any) -> tuple[Array, Array]:
    left, right = s.pick("n", "m n", "m n", "b m n", "c 1 m n"), s.pick("n", "n k", "n k", "b n k", "1 n k")
    return s.array(left), s.array(right)


@op(x=left_rule, y=right_rule, symbol="@", sample=sample_factors)
def matmul(x: Array, y: Array) -> Array:
    """x @ y.

    >>> X = np.array([[1.0, 2.0], [3.0, 4.0]])
    >>> tn.grad(lambda w: np.sum(X @ w))(np.zeros(2))  # Xᵀ times the upstream gradient
    array([4., 6.])
    """
    try:
        x_ndim, y_ndim = getattr(x, "ndim", 0), getattr(y, "ndim", 0)
        return stacked_product(x, y) if x_ndim + y_ndim > 4 and x_ndim > 1 < y_ndim else product(x, y)
    except ValueError:
        raise ValueError(
            f"A matrix product of shapes {np.shape(x)} and {np.shape(y)} needs as many columns on the left "
            "as rows on the right, and leading axes that broadcast. Is a .T missing? For a scalar, write *."
        ) from None


def dot(a: Array, b: Array) -> Tensor:
    """NumPy's `dot`: sums over a's last axis and b's last but one.

    >>> tn.grad(lambda x: np.dot(x, x))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    x, y = operand(a), operand(b)
    if x.ndim == 0 or y.ndim == 0:
        return x * y
    if x.ndim == 1 or y.ndim <= 2:
        return matmul(x, y)
    columns = rows(y.mT).T
    return matmul(x, columns).reshape(*x.shape[:-1], *y.shape[:-2], y.shape[-1])


def sums_of_products(x: Array, y: Array) -> Array:
    return np.sum(x * y, -1, keepdims=True, dtype=np.result_type(x, y))


@op(
    x=lambda g, y: fused(operator.mul, y, g[..., None]),
    y=lambda g, x: fused(operator.mul, x, g[..., None]),
    sample=lambda s: (s.array(s.pick("n", "m n", "b m n")), s.array(s.pick("n", "m n", "b 1 n"))),
)
def vecdot_op(x: Array, y: Array) -> Array:
    """The dot product of each row of x with the matching row of y."""
    if type(x) is type(y) is ndarray:
        results = x.shape[-1] < SHORT and by_tiles(sums_of_products, x, y, by_rows=True)
        return results[0][..., 0] if results else np.vecdot(x, y)
    return sums_of_products(x, y)[..., 0]


def thin_layer(x: Array, weight: Array, bias: Array) -> Any:
    """As `thin_product`, adding the bias in the same pass."""
    usable = x.dtype == weight.dtype == bias.dtype and x.dtype.kind == "f"
    return (
        usable and is_thin(x.size // x.shape[-1], x.shape[-1], len(weight)) and whole(linear, x, weight, bias)
    )


@op(
    x=lambda g, weight: product(g, weight) if g.ndim <= 2 else matmul(g, weight),
    weight=lambda g, x: product(g.T, x) if g.ndim == 2 else product(rows(g).T, rows(x)),
    bias=lambda g: g if g.ndim <= 2 else rows(g),
    sample=lambda s: (s.array(s.pick("n", "m n", "b m n")), s.array("k n"), s.pick(None, s.array("k"))),
)
def linear(x: Array, weight: Array, bias: Array = None) -> Array:
    """x @ weight.T + bias, as one op.

    >>> F.linear(tn.Tensor([[1.0, 2.0]]), np.array([[3.0, 4.0]]), np.array([0.5]))
    Tensor([[11.5]])
    """
    if weight.ndim != 2 or not x.ndim or x.shape[-1] != weight.shape[1]:
        raise ValueError(
            f"linear needs a weight of shape (outputs, inputs) and an input whose last axis is as long, "
            f"but the input has shape {x.shape} and the weight {weight.shape}."
        )
    if bias is not None:
        if getattr(bias, "shape", None) != (len(weight),):
            raise ValueError(f"A weight of shape {weight.shape} needs a bias of shape {weight.shape[:1]}.")
        if type(x) is ndarray and x.nbytes >= MANY and (results := thin_layer(x, weight, bias)):
            return results[0]
    out = product(x, weight.T) if x.ndim <= 2 else matmul(x, weight.T)
    if bias is None:
        return out
    if bias.dtype is not out.dtype:
        return out + bias
    out += bias
    return out
