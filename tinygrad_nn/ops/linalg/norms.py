"""Norms of vectors and matrices, and the condition number."""

import weakref
from typing import Any, NamedTuple

import numpy as np

from ...engine import Array, Axis, Node, Tensor, add_up, backpropagate, in_float32, op
from ..conversions import holds
from ..elementwise import floating, where_op
from ..functions.elementary import or_one
from ..reductions import restore, sum_op
from ..shapes import chosen_axes, expand_dims, moveaxis
from .singular_values import svdvals
from .systems import inv


def length_rule(g: Array, x: Array, out: Array, axis: Axis) -> Array:
    ratio = g / or_one(out)
    if isinstance(g, Tensor) and g.requires_grad and holds(np.any(both_zero := (g == 0) & (out == 0))):
        # As in norm(x)**2 at 0. The gradient is 0 whatever 0 / 0 is, but the Hessian needs its limit.
        limit = derivative_in(g, out, both_zero)
        ratio = where_op(both_zero & np.isfinite(limit), limit, ratio)
    return x * restore(ratio, x.shape, axis)


class Since(NamedTuple):
    """A node, and all that were made after it."""

    first: Node

    def __contains__(self, node: Any) -> bool:
        return node.order <= self.first.order


@np.errstate(all="ignore")
def derivative_in(g: Tensor, out: Tensor, entries: Tensor) -> Array:
    """The derivative of g in `out` at some entries, which by l'Hôpital's rule is the limit of g / out."""
    root = g._node
    node = out._node
    assert root is not None and node is not None
    node.owner = node.owner or weakref.ref(Tensor(0))  # only a node with an owner gets its gradient
    found = backpropagate(root, entries.astype(g.dtype), retain_graph=True, within=Since(node))
    return found.get(node, np.zeros_like(g))


@op(x=length_rule)
def norm_op(x: Array, axis: Axis, keepdims: bool) -> Array:
    """√Σx², with derivative 0 at the zero vector."""
    return np.sqrt(add_up(x * x, axis, keepdims))


@in_float32
def vector_norm(x: Array, *, axis: Axis = None, keepdims: bool = False, ord: Any = 2) -> Tensor:
    """The p-norm of the entries along some axes, with derivative 0 at the zero vector.

    >>> tn.grad(lambda x: tn.linalg.vector_norm(x, ord=1))(np.array([3.0, -4.0, 0.0]))
    array([ 1., -1.,  0.])
    """
    x = floating(x)
    if ord is None or ord == 2:
        return norm_op(x, axis, keepdims)
    if isinstance(ord, str):
        raise ValueError(f"ord={ord!r} is a norm of matrices. For vectors, give a number.")
    sizes = np.abs(x)
    if ord in (0, 1):
        return sum_op(sizes if ord else np.sign(sizes), axis, keepdims)
    if abs(ord) == np.inf:
        return (np.max if ord > 0 else np.min)(sizes, axis, keepdims=keepdims)
    p = float(ord)
    # Below order 1, a power's derivative at 0 is infinite. Below order 0, one zero makes the whole norm 0.
    total = np.sum(sizes**p if p > 1 else where_op(x == 0, 0, or_one(sizes) ** p), axis, keepdims=keepdims)
    is_zero = total == 0 if p > 0 else np.any(x == 0, axis, keepdims=keepdims)
    return where_op(is_zero, 0, or_one(total) ** (1 / p))


@in_float32
def matrix_norm(x: Array, *, keepdims: bool = False, ord: Any = "fro") -> Tensor:
    """A norm of the last two axes: "fro", "nuc", ±1, ±2 or ±inf.

    >>> tn.linalg.matrix_norm(tn.Tensor([[3.0, 0.0], [0.0, -4.0]]), ord="nuc")  # the singular values' sum
    Tensor(7.)
    """
    x = floating(x)
    match ord:
        case None | "fro" | "f":
            return norm_op(x, (-2, -1), keepdims)
        case "nuc" | 2 | -2:
            sizes = svdvals(x)
        case 1 | -1:
            sizes = np.abs(x).sum(-2)
        case _ if ord in (np.inf, -np.inf):
            sizes = np.abs(x).sum(-1)
        case _:
            raise ValueError(f'The norms of a matrix are "fro", "nuc", ±1, ±2 and ±inf, not {ord!r}.')
    result = sizes.sum(-1) if ord == "nuc" else sizes.max(-1) if ord > 0 else sizes.min(-1)
    return result[..., None, None] if keepdims else result


def norm(x: Array, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The norm of a vector or a matrix, or of each one along one axis or two.

    >>> tn.grad(np.linalg.norm)(np.array([3.0, 4.0]))  # x / ‖x‖
    array([0.6, 0.8])
    """
    x = floating(x)
    axes = chosen_axes(x, axis)
    if len(axes) == 1 or (ord is None and axis is None):
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"norm takes one axis or two, not {len(axes)}. Use np.linalg.vector_norm.")
    result = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return expand_dims(result, axes) if keepdims else result


def cond(x: Array, p: Any = None) -> Tensor:
    """The condition number, in the matrix norm p.

    >>> tn.linalg.cond(tn.Tensor([[8.0, 0.0], [0.0, 0.5]]))
    Tensor(16.)
    """
    if p not in (None, 2, -2):
        return matrix_norm(x, ord=p) * matrix_norm(inv(x), ord=p)
    s = svdvals(x)
    largest = s[..., 0]
    smallest = s[..., -1]
    return smallest / largest if p == -2 else largest / smallest
