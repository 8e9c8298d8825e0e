"""Flipping, rolling and repeating."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...engine import Array, Axis, Shape, Tensor, op
from ..creation import full_like
from ..indexing import getitem
from ..memory_order import results_in_order
from ..reductions import sum_op
from ..shapes import (
    along,
    as_shape,
    broadcast_to,
    chosen_axes,
    numbered_axes,
    operand,
    positions,
    ravel,
    reshape,
    resized,
    shape_only,
    swapaxes,
    transpose,
    with_axis,
)
from ..table import expose

__all__ = [
    "broadcast_arrays", "flip", "fliplr", "flipud", "meshgrid", "repeat", "resize", "roll", "rollaxis",
    "rot90", "tile",
]  # fmt: skip


def flip(x: Array, axis: Axis = None) -> Tensor:
    """A view with the given axes reversed, or all of them.

    >>> np.flip(tn.Tensor([1, 2, 3]))
    Tensor([3, 2, 1])
    """
    x = operand(x)
    axes = chosen_axes(x, axis)
    return x[tuple(slice(None, None, -1 if i in axes else 1) for i in range(x.ndim))]


def flipud(x: Array) -> Tensor:
    """A view with the rows in reverse order.

    >>> np.flipud(tn.Tensor([[1, 2], [3, 4]]))
    Tensor([[3, 4],
            [1, 2]])
    """
    return flip(x, 0)


def fliplr(x: Array) -> Tensor:
    """A view with the columns in reverse order.

    >>> np.fliplr(tn.Tensor([[1, 2], [3, 4]]))
    Tensor([[2, 1],
            [4, 3]])
    """
    return flip(x, 1)


def rot90(x: Array, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    """A view rotated k times by 90°, from the first of two axes towards the second.

    >>> np.rot90(tn.Tensor([[1, 2], [3, 4]]))
    Tensor([[2, 4],
            [1, 3]])
    """
    first, second = normalize_axis_tuple(axes, np.ndim(x))
    flipped = flip(x, [(), (second,), (first, second), (first,)][k % 4])
    return swapaxes(flipped, first, second) if k % 2 else flipped


def rollaxis(x: Array, axis: int, start: int = 0) -> Tensor:
    """A view with one axis moved to just before `start`.

    >>> np.rollaxis(tn.zeros((2, 3, 4)), 2).shape
    (4, 2, 3)
    """
    return transpose(x, np.rollaxis(numbered_axes(x), axis, start).shape)


@op(
    x=lambda g, shift, axis: roll(g, np.negative(shift, dtype=np.intp, casting="unsafe").tolist(), axis),
    linear=True,
)
def roll(x: Array, shift: Any, axis: Axis = None) -> Array:
    """The entries shifted along axes. Those that leave at one end come back at the other.

    >>> tn.grad(lambda x: np.roll(x, 1)[0])(np.ones(3))  # the last entry comes first
    array([0., 0., 1.])
    """
    shift = shift.tolist() if hasattr(shift, "tolist") else shift  # an unsigned one cannot be negated
    return np.roll(x, shift, axis)


def rearranged(numpy_function: Callable[..., Array], x: Array, setting: Any) -> Tensor:
    """Applies a NumPy function that only moves entries to their positions, and reads x at the result."""
    return getitem(ravel(x), numpy_function(positions(np.shape(x)), setting))


@expose("fft.fftshift")
@results_in_order("K")
def fftshift(x: Array, axes: Any = None) -> Tensor:
    """x rolled so that its first entry is in the middle.

    >>> np.fft.fftshift(tn.Tensor([0, 1, 2, -2, -1]))
    Tensor([-2, -1, 0, 1, 2])
    """
    return rearranged(np.fft.fftshift, x, axes)


@expose("fft.ifftshift")
@results_in_order("K")
def ifftshift(x: Array, axes: Any = None) -> Tensor:
    """Undoes `fftshift`.

    >>> np.fft.ifftshift(tn.Tensor([-2, -1, 0, 1, 2]))
    Tensor([ 0, 1, 2, -2, -1])
    """
    return rearranged(np.fft.ifftshift, x, axes)


def tile_rule(g: Array, x_shape: Shape, reps: Any) -> Array:
    """Each axis of g is split in two: which copy, and the place within it. The copies are added up."""
    counts, sizes = ((1,) * (g.ndim - len(shape)) + shape for shape in (as_shape(reps), x_shape))
    copies = g.reshape([size for pair in zip(counts, sizes, strict=True) for size in pair])
    return sum_op(copies, tuple(range(0, copies.ndim, 2)), False).reshape(x_shape)


@op(x=tile_rule, linear=True)
def tile(x: Array, reps: Any) -> Array:
    """Copies of x, as many along each axis as `reps` gives.

    >>> tn.grad(lambda x: np.tile(x, 2) @ [1, 2, 10, 20])(np.ones(2))  # the copies add up
    array([11., 22.])
    """
    return np.tile(x, reps)


def repeat_rule(g: Array, x_shape: Shape, count: int, axis: int) -> Array:
    return sum_op(g.reshape(resized(x_shape, axis, x_shape[axis], count)), axis + 1, False)


@op(x=repeat_rule, linear=True)
def repeat_op(x: Array, count: int, axis: int) -> Array:
    """Each entry repeated `count` times along an axis."""
    return x.repeat(count, axis)


@results_in_order("C")
def repeat(x: Array, repeats: Any, axis: int | None = None) -> Tensor:
    """Each entry repeated along an axis, all equally often or each as often as given.

    >>> tn.grad(lambda x: np.repeat(x, [3, 0, 1]).sum())(np.ones(3))
    array([3., 0., 1.])
    """
    x, axis = with_axis(x, axis)
    if np.ndim(repeats) == 0:
        return repeat_op(x, operator.index(repeats), axis)
    return getitem(x, *along(axis, np.arange(x.shape[axis]).repeat(np.asarray(repeats))))


def resize(x: Array, new_shape: Any) -> Tensor:
    """The entries of x, repeated until they fill a shape.

    >>> np.resize(tn.Tensor([1, 2]), 5)
    Tensor([1, 2, 1, 2, 1])
    """
    return rearranged(np.resize, x, new_shape) if np.size(x) else full_like(x, 0, shape=new_shape)


def broadcast_arrays(*xs: Array) -> tuple[Tensor, ...]:
    """Each argument as a view of the shape that they all broadcast to.

    >>> [x.shape for x in np.broadcast_arrays(tn.zeros((2, 1)), tn.zeros(3))]
    [(2, 3), (2, 3)]
    """
    shape = np.broadcast_shapes(*map(np.shape, xs))
    return tuple(operand(x) if np.shape(x) == shape else broadcast_to(x, shape) for x in xs)


def meshgrid(*xs: Array, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Tensor, ...]:
    """The coordinates of each point of a grid, from those along each of its axes.

    >>> x, y = np.meshgrid(tn.Tensor([1, 2, 3]), tn.Tensor([10, 20]))
    >>> x + y
    Tensor([[11, 12, 13],
            [21, 22, 23]])
    """
    models = np.meshgrid(*map(shape_only, xs), sparse=True, indexing=indexing)  # type: ignore[call-overload]
    lines = [reshape(x, model.shape) for x, model in zip(xs, models, strict=True)]
    return tuple(x.copy() if copy else x for x in (lines if sparse else broadcast_arrays(*lines)))
