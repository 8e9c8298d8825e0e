"""Taking, inserting and deleting entries by their positions or by conditions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine import Array, Function, Shape, Tensor
from ..conversions import holds
from ..elementwise import cast, where_op
from ..indexing import as_index, getitem, index_part, refuse_rounding, scatter
from ..memory_order import in_order, results_in_order
from ..shapes import (
    along,
    broadcast_to_op,
    concatenate,
    moveaxis,
    operand,
    part,
    positions,
    ravel,
    reshape_op,
    resized,
    stack,
    with_axis,
    with_ndim,
)
from .diagonals import beside

__all__ = [
    "apply_along_axis", "bincount", "choose", "compress", "delete", "extract", "insert", "select", "take",
    "take_along_axis",
]  # fmt: skip


def fitted_to(x: Array, values: Any) -> Array:
    """Values that will be written to x or joined to it, in its dtype."""
    refuse_rounding(x, values)
    values = values if hasattr(values, "shape") else beside(x, np.array(values))
    return values.astype(x.dtype, copy=False)


def as_positions(indices: Any) -> Array:
    """Positions as NumPy's index type, in which arithmetic on them cannot overflow."""
    indices = operand(*as_index((indices,)))
    if indices.dtype.kind not in "iub":
        raise TypeError(f"Positions must be integers, not {indices.dtype}. Write .astype(int).")
    return indices.astype(np.intp, copy=False)


def wrapped_or_clipped(indices: Array, size: int, mode: str) -> Array:
    match mode:
        case "raise":
            return indices
        case "wrap":
            return indices % size
        case "clip":
            return np.clip(indices, 0, size - 1)
    raise ValueError(f'mode must be "raise", "wrap" or "clip", not {mode!r}.')


@results_in_order("C")
def take(x: Array, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Tensor:
    """The entries at the given positions along an axis.

    >>> tn.grad(lambda x: np.take(x, [0, 0, 2]).sum())(np.ones(3))
    array([2., 0., 1.])
    """
    x, axis = with_axis(x, axis)
    return getitem(x, *along(axis, wrapped_or_clipped(as_positions(indices), x.shape[axis], mode)))


def index_along(shape: Shape, indices: Array, axis: int) -> tuple[Array, ...]:
    """An index that takes, from each line along an axis, the positions that `indices` gives for it."""
    indices = operand(indices)
    if indices.dtype.kind not in "iu" or indices.ndim != len(shape):
        raise IndexError(
            f"An array of shape {shape} needs integer indices with as many axes, but they are "
            f"{indices.dtype} of shape {indices.shape}."
        )
    index = np.indices(shape, sparse=True)
    return *index[:axis], indices, *index[axis + 1 :]


def take_along_axis(x: Array, indices: Array, axis: int | None = -1) -> Tensor:
    """From each line along an axis, the entries that the matching line of `indices` names.

    >>> np.take_along_axis(tn.Tensor([[0.1, 0.9], [0.8, 0.2]]), np.array([[1], [0]]), 1)
    Tensor([[0.9],
            [0.8]])
    """
    x, axis = with_axis(x, axis)
    return getitem(x, *index_along(x.shape, indices, axis))


def compress(condition: Array, x: Array, axis: int | None = None) -> Tensor:
    """The positions along an axis at which a vector of conditions holds.

    >>> np.compress([False, True], tn.Tensor([[1, 2], [3, 4]]), axis=0)
    Tensor([[3, 4]])
    """
    if np.ndim(condition) != 1:
        raise ValueError(f"compress needs a vector of conditions, not shape {np.shape(condition)}.")
    return take(x, np.flatnonzero(condition), axis)


def extract(condition: Array, x: Array) -> Tensor:
    """The entries at which a condition holds, as a vector.

    >>> tn.grad(lambda x: np.extract(x > 0, x).mean())(np.array([-1.0, 2.0, 3.0]))
    array([0. , 0.5, 0.5])
    """
    return compress(ravel(condition), x)


@results_in_order("C")
def select(condlist: Sequence[Array], choicelist: Sequence[Array], default: Array = 0) -> Tensor:
    """At each entry, the choice of the first condition that holds, or else the default.

    >>> tn.grad(lambda x: np.select([x < 0, x < 1], [-x, 2 * x], 2).sum())(np.array([-1.0, 0.5, 3.0]))
    array([-1., 2., 0.])
    """
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(
            f"select needs a choice for each condition, and at least one condition. The number of "
            f"choices is {len(choicelist)}, and of conditions {len(condlist)}."
        )
    for i in reversed(range(len(condlist))):
        default = where_op(condlist[i], choicelist[i], default)
    return default


def choose(indices: Array, choices: Sequence[Array], *, mode: str = "raise") -> Tensor:
    """At each entry, that of the choice that `indices` names.

    >>> np.choose([1, 0, 1], tn.Tensor([[1, 2, 3], [10, 20, 30]]))
    Tensor([10, 2, 30])
    """
    count = len(choices)
    indices = wrapped_or_clipped(as_positions(indices), count, mode)
    if holds(np.any((indices < 0) | (indices >= count))):
        raise ValueError(f"With {count} choices, each index must be from 0 to {count - 1}.")
    return select([indices == i for i in range(count)], choices, choices[0])


def plain_places(obj: Any) -> Any:
    """The places to delete or to insert at, without a Tensor, for which NumPy would call us again."""
    return obj if isinstance(obj, slice) else np.asarray(index_part(obj))


def delete(x: Array, obj: Any, axis: int | None = None) -> Tensor:
    """x without the given positions along an axis.

    >>> tn.grad(lambda x: np.delete(x, 0).sum())(np.ones(3))  # the bias is left out
    array([0., 1., 1.])
    """
    x, axis = with_axis(x, axis)
    if isinstance(obj, int | np.integer):
        place = range(x.shape[axis])[obj]
        return in_order(
            concatenate([part(x, axis, None, place), part(x, axis, place + 1, None)], axis), "A", x
        )
    rest = getitem(x, *along(axis, np.delete(np.arange(x.shape[axis]), plain_places(obj))))
    return in_order(rest, "A", x) if isinstance(obj, slice) or np.size(obj) == 1 else rest


@results_in_order("A")
def insert(x: Array, obj: Any, values: Array, axis: int | None = None) -> Tensor:
    """x with values put in before the given positions along an axis.

    >>> np.insert(tn.Tensor([[5, 6], [7, 8]]), 0, 1, axis=1)  # a column of ones
    Tensor([[1, 5, 6],
            [1, 7, 8]])
    """
    x, axis = with_axis(x, axis)
    values = fitted_to(x, values)
    if isinstance(obj, int | np.integer) and abs(obj) <= x.shape[axis]:
        place = int(obj)
        # As in NumPy, the first axis of the values counts the new lines.
        lines = moveaxis(with_ndim(values, x.ndim), 0, axis)
        lines = broadcast_to_op(lines, resized(x.shape, axis, lines.shape[axis]))
        return concatenate([part(x, axis, None, place), lines, part(x, axis, place, None)], axis)
    sources = np.insert(positions(x.shape), plain_places(obj), x.size + positions(values.shape), axis)
    return getitem(concatenate([x, values], None), sources)


def bincount(x: Array, weights: Array = None, minlength: int = 0) -> Array:
    """How often each integer occurs in x, or the sum of its weights.

    >>> np.bincount([0, 2, 2], tn.Tensor([0.5, 1.0, 2.0]))
    Tensor([0.5, 0. , 3. ])
    """
    counts = np.bincount(np.asarray(x), minlength=minlength)
    if weights is None:
        return counts
    if np.shape(weights) != np.shape(x):
        raise ValueError(
            f"bincount needs a weight for each entry, so shape {np.shape(x)}, not {np.shape(weights)}."
        )
    return scatter(cast(weights, np.float64), counts.shape, as_positions(x))


def apply_along_axis(func1d: Function, axis: int, arr: Array, *args: Any, **kwargs: Any) -> Tensor:
    """A function's result on each line along an axis, in that axis's place.

    >>> np.apply_along_axis(lambda row: row @ row, 1, tn.Tensor([[1, 2], [3, 4]]))
    Tensor([ 5, 25])
    """
    x, axis = with_axis(arr, axis)
    lines = moveaxis(x, axis, -1)
    other_axes = lines.shape[:-1]
    results = stack([func1d(lines[*at, ...], *args, **kwargs) for at in np.ndindex(other_axes)])
    added = results.ndim - 1
    results = reshape_op(results, other_axes + results.shape[1:])
    return moveaxis(results, range(-added, 0), range(axis, axis + added))
