"""Reshaping, transposing, broadcasting and joining."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..engine import Array, Axis, Shape, Tensor, current_mode, op, op_of
from .elementwise import cast
from .indexing import getitem
from .views import as_view, can_reshape_as_view, true_layout

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_to", "concat", "concatenate", "expand_dims",
    "flatten", "matrix_transpose", "moveaxis", "permute_dims", "ravel", "reshape", "squeeze", "stack",
    "swapaxes", "transpose",
]  # fmt: skip

NO_BYTES = np.dtype([])  # for arrays of which only the shape matters


def operand(x: Any) -> Array:
    """Anything with a shape, as it is; lists and numbers as arrays."""
    return x if hasattr(x, "shape") else np.asarray(x)


def with_axis(x: Array, axis: int | None) -> tuple[Array, int]:
    """x and an axis counted from the front. As in NumPy, None stands for x read as a vector."""
    x = operand(x)
    if axis is None or x.ndim == 0:
        x = x if x.ndim == 1 else reshape_op(x, (-1,))
    return x, normalize_axis_index(axis or 0, x.ndim)


def chosen_axes(x: Array, axis: Axis) -> Shape:
    """The given axes of x counted from the front, or all of them for None."""
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """An index that acts on one axis, which is counted from the front."""
    return (*[slice(None)] * axis, index)


def resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    """The shape with another size, or several, in place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def with_ndim(x: Array, ndim: int) -> Array:
    """x with axes of size 1 in front, until it has at least `ndim` axes."""
    return reshape_op(operand(x), (1,) * (ndim - np.ndim(x)) + np.shape(x))


def part(x: Array, axis: int, start: int | None, stop: int | None) -> Array:
    """A range of x along an axis, which later writes to x do not reach."""
    return getitem(x, *along(axis, slice(start, stop)))


def unpacked(packed: Array, shapes: Sequence[Shape]) -> list[Array]:
    """The arrays of these shapes whose entries lie end to end along the last axis."""
    arrays = []
    start = 0
    for shape in shapes:
        end = start + math.prod(shape)
        arrays.append(packed[..., start:end].reshape(packed.shape[:-1] + shape))
        start = end
    return arrays


def positions(shape: Shape) -> Array:
    """Each entry's position in an array of this shape, read as a vector.

    Given these, a NumPy function that only moves entries tells where each entry of its result comes from.
    """
    return np.arange(math.prod(shape)).reshape(shape)


def as_shape(shape: Any) -> Shape:
    return tuple(map(operator.index, shape)) if np.iterable(shape) else (operator.index(shape),)


@op(x=lambda g, x_shape: g.reshape(x_shape), linear=True)
def reshape_op(x: Array, shape: Shape) -> Array:
    """The same entries in another shape."""
    return x.reshape(shape)


def is_in_order(axes: Sequence[int]) -> bool:
    """Whether these are the axes 0, 1, 2 and so on."""
    return list(axes) == list(range(len(axes)))


def order_of(strides: Shape) -> Shape:
    """Returns the axes from the outermost in memory to the innermost. Broadcast axes keep their places."""
    moving = [axis for axis, stride in enumerate(strides) if stride]
    ranked = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
    return tuple([next(ranked) if axis in moving else axis for axis in range(len(strides))])


def inverse_permutation(axes: Shape) -> Shape:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


@op(x=lambda g, axes: g.transpose(inverse_permutation(axes)), linear=True, symbol="ᵀ")
def transpose_op(x: Array, axes: Shape) -> Array:
    """The axes in another order."""
    return x.transpose(axes)


@op(x=lambda g: g, linear=True)
def broadcast_to_op(x: Array, shape: Shape) -> Array:
    """x repeated to fill a shape, by the rules of broadcasting."""
    return np.broadcast_to(x, shape)


def packed(sizes: tuple[Any, ...]) -> Any:
    """NumPy's methods take (2, 3) or 2, 3."""
    return sizes[0] if len(sizes) == 1 and not isinstance(sizes[0], int) else sizes


def new_order(tensor: Tensor, axes: tuple[Any, ...]) -> Any:
    """The axes that were given to the method `transpose`."""
    if tensor.ndim == len(axes) == 2 and axes in ((0, 1), (0, -1), (-2, 1), (-2, -1)):
        raise ValueError(
            f"transpose{axes} would leave this matrix as it is, because NumPy's transpose takes the new "
            f"order of the axes. To exchange them, as PyTorch does, write t.T or t.swapaxes{axes}."
        )
    return packed(axes) if axes else None


def unreshape(parent: Tensor, new: Tensor, shape: Shape) -> Tensor:
    return reshape_op(new, parent.shape)


def untranspose(parent: Tensor, new: Tensor, axes: Shape) -> Tensor:
    return transpose_op(new, inverse_permutation(axes))


def reshape(x: Array, shape: Any, order: str = "C") -> Tensor:
    """The same entries in another shape, read by rows ("C") or by columns ("F").

    >>> np.reshape(tn.Tensor([1, 2, 3, 4]), (2, 2), order="F")  # as Octave does
    Tensor([[1, 3],
            [2, 4]])
    """
    x = operand(x)
    shape = as_shape(shape)
    if order in ("F", "f"):
        return transpose(reshape(transpose(x), shape[::-1]))
    if order not in ("C", "c"):
        hint = " For PyTorch's flatten(1), write t.reshape(len(t), -1)." if isinstance(order, int) else ""
        raise ValueError(f'order must be "C" or "F", not {order!r}.{hint}')
    if can_reshape_as_view(x, shape):
        return as_view(x, op_of(reshape_op), (shape,), unreshape)
    return reshape_op(x, shape)


def transpose(x: Array, axes: Sequence[int] | None = None) -> Tensor:
    """The axes reversed, or in the order given.

    >>> tn.grad(lambda x: x.T[0, 1])(np.ones((2, 2)))
    array([[0., 0.],
           [1., 0.]])
    """
    x = operand(x)
    if x.ndim == 0 and not axes:
        return x
    order = tuple(range(x.ndim - 1, -1, -1)) if axes is None else normalize_axis_tuple(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(
            f"transpose needs all {x.ndim} axes, not {axes}. To exchange two, write t.swapaxes(i, j)."
        )
    return as_view(x, op_of(transpose_op), (order,), untranspose)


permute_dims = transpose


def broadcast_to(x: Array, shape: Any) -> Tensor:
    """x repeated to fill a shape. The result is read-only.

    >>> tn.grad(lambda x: np.broadcast_to(x, (3, 2)).sum())(np.ones(2))  # the copies add up
    array([3., 3.])
    """
    return as_view(operand(x), op_of(broadcast_to_op), (as_shape(shape),), None)


def ravel(x: Array, order: str = "C") -> Tensor:
    """The entries as a vector, which is a view where they lie in that order already.

    >>> tn.Tensor([[1, 2], [3, 4]]).ravel()
    Tensor([1, 2, 3, 4])
    """
    if isinstance(x, Tensor) and not getattr(true_layout(x).flags, f"{order.lower()}_contiguous", True):
        return flatten(x, order)
    return reshape(x, -1, order)


def flatten(x: Array, order: str = "C") -> Tensor:
    """A copy of the entries as a vector.

    >>> tn.Tensor([[1, 2], [3, 4]]).flatten("F")
    Tensor([1, 3, 2, 4])
    """
    vector = reshape(x, -1, order)
    return cast(vector, vector.dtype)


def numbered_axes(x: Array) -> Array:
    """An empty array of shape (0, 1, 2...). Once NumPy has moved its axes, its shape is their new order."""
    return np.empty(range(np.ndim(x)), NO_BYTES)


def swapaxes(x: Array, axis1: int, axis2: int) -> Tensor:
    """Two axes exchanged.

    >>> tn.zeros((2, 3, 4)).swapaxes(0, 1).shape
    (3, 2, 4)
    """
    return transpose(x, numbered_axes(x).swapaxes(axis1, axis2).shape)


def matrix_transpose(x: Array) -> Tensor:
    """The last two axes exchanged.

    >>> np.matrix_transpose(tn.zeros((2, 3, 4))).shape
    (2, 4, 3)
    """
    return swapaxes(x, -1, -2)


def moveaxis(x: Array, source: Any, destination: Any) -> Tensor:
    """Some axes moved to new places, the rest in their order.

    >>> np.moveaxis(tn.zeros((8, 28, 28, 3)), -1, 1).shape  # channels first
    (8, 3, 28, 28)
    """
    return transpose(x, np.moveaxis(numbered_axes(x), source, destination).shape)


def shape_only(x: Array) -> Array:
    """An array of x's shape that takes no memory, for NumPy to work out a new shape on."""
    return np.empty(np.shape(x), NO_BYTES)


def squeeze(x: Array, axis: Axis = None) -> Tensor:
    """Axes of size 1 removed.

    >>> tn.zeros((5, 1)).squeeze().shape
    (5,)
    """
    if axis is None and isinstance(x, Tensor) and (interpreter := current_mode().interpreter):
        interpreter.use_unit_axes(x)
    return reshape(x, shape_only(x).squeeze(axis).shape)


def expand_dims(x: Array, axis: int | Sequence[int]) -> Tensor:
    """Axes of size 1 inserted.

    >>> np.expand_dims(tn.zeros(5), -1).shape
    (5, 1)
    """
    return reshape(x, np.expand_dims(shape_only(x), axis).shape)


def with_axes(ndim: int, numpy_function: Callable[..., Array], xs: Sequence[Array]) -> Array:
    padded = [
        operand(x) if np.ndim(x) >= ndim else reshape(x, numpy_function(shape_only(x)).shape) for x in xs
    ]
    return padded[0] if len(xs) == 1 else tuple(padded)


def atleast_1d(*xs: Array) -> Array:
    """Each argument with at least one axis.

    >>> np.atleast_1d(tn.Tensor(2.0))
    Tensor([2.])
    """
    return with_axes(1, np.atleast_1d, xs)


def atleast_2d(*xs: Array) -> Array:
    """Each argument with at least two axes. A vector becomes a row.

    >>> np.atleast_2d(tn.zeros(3)).shape
    (1, 3)
    """
    return with_axes(2, np.atleast_2d, xs)


def atleast_3d(*xs: Array) -> Array:
    """Each argument with at least three axes. A matrix gets a last one.

    >>> np.atleast_3d(tn.zeros((2, 3))).shape
    (2, 3, 1)
    """
    return with_axes(3, np.atleast_3d, xs)


def bounds_of(xs_shape: Sequence[Shape], axis: int) -> Shape:
    return (0, *itertools.accumulate(shape[axis] for shape in xs_shape))


def part_rule(g: Array, position: int, bounds: Shape, xs_shape: Sequence[Shape], axis: int) -> Array:
    """`xs_shape` is here for the definition of `bounds`, which needs it."""
    return getitem(g, *along(axis % g.ndim, slice(bounds[position], bounds[position + 1])))


@op(xs=part_rule, residuals={"bounds": bounds_of}, linear=True)
def concatenate_op(*xs: Array, axis: int) -> Array:
    """Arrays joined along an axis."""
    return np.concatenate(xs, axis), bounds_of([x.shape for x in xs], axis)


@op(xs=lambda g, position, axis: getitem(g, *along(axis % g.ndim, position)), linear=True)
def stack_op(*xs: Array, axis: int) -> Array:
    """Arrays joined along a new axis."""
    return np.stack(xs, axis)


def concatenate(xs: Sequence[Array], axis: int | None = 0) -> Tensor:
    """Arrays joined along an axis, or end to end if it is None.

    >>> tn.grad(lambda x: np.concatenate([[1.0], x]) @ [5, 6, 7])(np.ones(2))  # its own part of g
    array([6., 7.])
    """
    return concatenate_op(*map(ravel, xs), axis=0) if axis is None else concatenate_op(*xs, axis=axis)


concat = concatenate


def stack(xs: Sequence[Array], axis: int = 0) -> Tensor:
    """Arrays joined along a new axis.

    >>> np.stack([tn.Tensor([1, 2]), tn.Tensor([3, 4])], axis=1)
    Tensor([[1, 3],
            [2, 4]])
    """
    return stack_op(*xs, axis=axis)
