"""Matrix products."""

import math

import numpy as np

from ..engine import Array, Shape, Tensor, op
from .shapes import moveaxis, operand

__all__ = ["dot", "matmul"]


def rows(x: Array) -> Array:
    """All leading axes as one, so that a batch of products with one matrix is one product."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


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
    """g @ yᵀ. The other cases are the same formula for vectors and for stacks of matrices."""
    if y.ndim == 2:
        return g @ y.T
    if y.ndim == 1:
        return g[..., None] * y if g.ndim else g * y
    return (y @ g[..., None])[..., 0] if len(x_shape) == 1 else summed_product(g, y.mT, x_shape)


def right_rule(g: Array, x: Array, y: Array) -> Array:
    """xᵀ @ g. The other cases are the same formula for vectors and for stacks of matrices."""
    if x.ndim == 1:
        return g * x if y.ndim == 1 else x[:, None] @ g[..., None, :]
    if y.ndim == 1:
        return g @ x if x.ndim == 2 else g.reshape(-1) @ rows(x)
    return rows(x).T @ rows(g) if y.ndim == 2 else summed_product(x.mT, g, y.shape)


@op(x=left_rule, y=right_rule, symbol="@")
def matmul(x: Array, y: Array) -> Array:
    """x @ y.

    >>> X = np.array([[1.0, 2.0], [3.0, 4.0]])
    >>> tn.grad(lambda w: np.sum(X @ w))(np.zeros(2))  # Xᵀ times the upstream gradient
    array([4., 6.])
    """
    try:
        return x @ y
    except ValueError:
        raise ValueError(
            f"A matrix product of shapes {np.shape(x)} and {np.shape(y)} needs as many columns on the left "
            "as rows on the right, and leading axes that broadcast. Is a .T missing? For a scalar, write *."
        ) from None


def dot(a: Array, b: Array) -> Tensor:
    """NumPy's `dot`: sums over a's last axis and b's second to last.

    >>> tn.grad(lambda x: np.dot(x, x))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    x = operand(a)
    y = operand(b)
    if x.ndim == 0 or y.ndim == 0:
        return x * y
    if x.ndim == 1 or y.ndim <= 2:
        return matmul(x, y)
    return np.tensordot(x, y, (-1, -2))  # type: ignore[return-value]


@op(
    x=lambda g, weight: g @ weight,
    weight=lambda g, x: rows(g).T @ rows(x),
    bias=lambda g: g if g.ndim <= 2 else rows(g),
)
def linear(x: Array, weight: Array, bias: Array = None) -> Array:
    """x @ weight.T + bias, as one op.

    >>> F.linear(tn.Tensor([[1.0, 2.0]]), np.array([[3.0, 4.0]]), np.array([0.5]))
    Tensor([[11.5]])
    """
    if weight.ndim != 2 or np.shape(x)[-1:] != weight.shape[1:]:
        raise ValueError(
            "A Linear layer needs a weight of shape (outputs, inputs) and an input of shape (..., inputs), "
            f"but the weight has shape {weight.shape} and the input {np.shape(x)}. Put each example in a "
            "row (with .T, .reshape or nn.Flatten), or change in_features."
        )
    if bias is not None and getattr(bias, "shape", None) != (len(weight),):
        raise ValueError(f"A weight of shape {weight.shape} needs a bias of shape {weight.shape[:1]}.")
    return x @ weight.T if bias is None else x @ weight.T + bias
