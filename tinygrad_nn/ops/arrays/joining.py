"""Joining arrays in NumPy's other ways, and splitting them."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine import Array, Tensor
from ...trees import leaves, rebuild
from ..indexing import getitem
from ..shapes import (
    along,
    atleast_1d,
    atleast_2d,
    atleast_3d,
    concatenate,
    moveaxis,
    reshape,
    unpacked,
    with_axis,
)

__all__ = [
    "append", "array_split", "block", "column_stack", "dsplit", "dstack", "hsplit", "hstack", "split",
    "unstack", "vsplit", "vstack",
]  # fmt: skip


def append(x: Array, values: Array, axis: int | None = None) -> Tensor:
    """x with more values at its end.

    >>> np.append(tn.Tensor([1, 2]), 3)
    Tensor([1, 2, 3])
    """
    return concatenate([x, values], axis)


def vstack(xs: Sequence[Array]) -> Tensor:
    """Arrays joined as rows.

    >>> np.vstack([tn.Tensor([1, 2]), [3, 4]])
    Tensor([[1, 2],
            [3, 4]])
    """
    return concatenate([atleast_2d(x) for x in xs], 0)


def hstack(xs: Sequence[Array]) -> Tensor:
    """Matrices side by side, or vectors end to end.

    >>> np.hstack([1.0, tn.Tensor([0.5, 0.2])])  # a bias unit in front
    Tensor([1. , 0.5, 0.2])
    """
    xs = [atleast_1d(x) for x in xs]
    return concatenate(xs, 0 if xs[0].ndim == 1 else 1)


def column_stack(xs: Sequence[Array]) -> Tensor:
    """Vectors and matrices joined as columns.

    >>> np.column_stack([tn.Tensor([1, 2]), [3, 4]])
    Tensor([[1, 3],
            [2, 4]])
    """
    return concatenate([x if np.ndim(x) > 1 else reshape(x, (-1, 1)) for x in xs], 1)


def dstack(xs: Sequence[Array]) -> Tensor:
    """Arrays joined along the third axis.

    >>> np.dstack([tn.zeros((4, 5))] * 3).shape
    (4, 5, 3)
    """
    return concatenate([atleast_3d(x) for x in xs], 2)


def block(arrays: Any) -> Tensor:
    """One array from nested lists of blocks. The innermost lists are joined along the last axis.

    >>> a = tn.Tensor([[1]])
    >>> np.block([[a, 0], [0, -a]])
    Tensor([[ 1, 0],
            [ 0, -1]])
    """
    blocks = leaves(arrays)
    entries = concatenate(blocks, None)
    # NumPy arranges the positions of the entries, and so tells where each one goes.
    sources = unpacked(np.arange(entries.size), [np.shape(x) for x in blocks])
    return getitem(entries, np.block(rebuild(arrays, sources)))


def array_split(x: Array, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Views of x, split at the given positions or into a number of nearly equal parts.

    >>> np.array_split(tn.Tensor([1, 2, 3]), 2)
    [Tensor([1, 2]), Tensor([3])]
    """
    x, axis = with_axis(x, operator.index(axis))
    cuts = indices_or_sections
    if not np.iterable(cuts):
        if int(cuts) < 1:
            raise ValueError(f"The number of parts must be at least 1, not {cuts}.")
        size, longer = divmod(x.shape[axis], int(cuts))
        cuts = [i * size + min(i, longer) for i in range(1, int(cuts))]
    return [x[along(axis, slice(*ends))] for ends in itertools.pairwise([None, *cuts, None])]


def split(x: Array, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Views of x, split at the given positions or into a number of equal parts.

    >>> tn.grad(lambda x: np.dot(*np.split(x, 2)))(np.array([1.0, 2.0, 3.0, 4.0]))
    array([3., 4., 1., 2.])
    """
    parts = array_split(x, indices_or_sections, axis)
    if not np.iterable(indices_or_sections) and parts[0].shape != parts[-1].shape:
        raise ValueError(
            f"An axis of size {np.shape(x)[axis]} does not split into {indices_or_sections} equal parts. "
            "For nearly equal ones, write np.array_split."
        )
    return parts


def vsplit(x: Array, indices_or_sections: Any) -> list[Tensor]:
    """`split` between rows.

    >>> [part.shape for part in np.vsplit(tn.zeros((4, 3)), [1])]
    [(1, 3), (3, 3)]
    """
    return split(x, indices_or_sections, 0)


def hsplit(x: Array, indices_or_sections: Any) -> list[Tensor]:
    """`split` between columns, or between the entries of a vector.

    >>> [part.shape for part in np.hsplit(tn.zeros((4, 3)), [1])]
    [(4, 1), (4, 2)]
    """
    return split(x, indices_or_sections, 1 if np.ndim(x) > 1 else 0)


def dsplit(x: Array, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the third axis.

    >>> [part.shape for part in np.dsplit(tn.zeros((4, 3, 2)), 2)]
    [(4, 3, 1), (4, 3, 1)]
    """
    return split(x, indices_or_sections, 2)


def unstack(x: Array, *, axis: int = 0) -> tuple[Tensor, ...]:
    """A view for each position along an axis.

    >>> np.unstack(tn.Tensor([[1, 2], [3, 4]]), axis=1)
    (Tensor([1, 3]), Tensor([2, 4]))
    """
    return tuple(moveaxis(x, axis, 0))
