"""`einsum` and `tensordot`. Each is computed by transposes, reshapes and one product per pair."""

import functools
import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from ...engine import Array, Shape, Tensor
from ..creation import result_type
from ..elementwise import multiply
from ..memory_order import copy
from ..products import matmul
from ..reductions import sum_op
from ..shapes import is_in_order, operand, reshape_op, transpose, transpose_op
from .diagonals import diagonal_view

__all__ = ["einsum", "inner", "tensordot"]

LETTERS = string.ascii_uppercase + string.ascii_lowercase  # in the order of NumPy's numbered axes
Term = tuple[Array, str]  # an operand, and a label for each of its axes


def as_subscripts(args: Sequence[Any]) -> tuple[str, Sequence[Array]]:
    """Reads the form einsum(x, [0, 1], y, [1, 2], [0, 2]) too."""
    if isinstance(args[0], str):
        return args[0], args[1:]

    def spell(axes: Sequence[Any]) -> str:
        return "".join("..." if axis is ... else LETTERS[axis] for axis in axes)

    output = "->" + spell(args[-1]) if len(args) % 2 else ""
    return ",".join(map(spell, args[1::2])) + output, args[:-1:2]


def written_out(subscripts: str, shapes: tuple[Shape, ...]) -> list[str]:
    """The labels of each operand and then of the result, with letters in place of "..."."""
    single_entries = [np.empty((1,) * len(shape)) for shape in shapes]
    try:
        np.einsum(subscripts, *single_entries)  # NumPy checks the subscripts
    except ValueError as error:
        raise ValueError(f"einsum({subscripts!r}) cannot take the shapes {list(shapes)}: {error}") from None
    _, report = np.einsum_path(subscripts, *single_entries)  # it begins "Complete contraction: ij,jk->ik"
    return report.split()[2].replace("->", ",").split(",")


@functools.lru_cache(maxsize=512)
def plan(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[str], str, dict[str, int], list[Shape]]:
    """The labels of the operands and of the result, the size of each label, and the order of the products.

    Each entry of the order says which of the terms that are left to multiply next.
    """
    *inputs, output = written_out(subscripts, shapes)
    sizes: dict[str, int] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        for label, size in zip(labels, shape, strict=True):
            known = sizes.get(label, 1)
            if size != shape[labels.index(label)] or (size != known and 1 not in (size, known)):
                raise ValueError(
                    f"einsum({subscripts!r}) cannot take the shapes {list(shapes)}: the axis "
                    f"{label if label in subscripts else '...'} has both size {known} and size {size}."
                )
            sizes[label] = size if known == 1 else known
    placeholders = [np.broadcast_to(0.0, shape) for shape in shapes]
    path = np.einsum_path(subscripts, *placeholders, optimize=("greedy", 2**62))[0][1:]
    return inputs, output, sizes, path


def simplified(x: Array, labels: str, sizes: dict[str, int]) -> Term:
    """The term without repeated labels, and without the axes along which it is only broadcast."""
    while len(set(labels)) < len(labels):
        label = max(labels, key=labels.count)
        first = labels.index(label)
        x = diagonal_view(x, 0, (first, labels.index(label, first + 1)), writable=True)
        labels = labels.replace(label, "", 2) + label
    full = "".join([label for label, size in zip(labels, x.shape, strict=True) if size == sizes[label]])
    return with_shape(x, [sizes[label] for label in full]), full


def with_shape(x: Array, shape: list[int]) -> Array:
    """x in this shape, with no op if it has that already."""
    return x if list(x.shape) == shape else reshape_op(x, tuple(shape))


def among(labels: str, others: str) -> str:
    return "".join([label for label in labels if label in others])


def without(labels: str, others: str) -> str:
    return "".join([label for label in labels if label not in others])


def summed_to(x: Array, labels: str, needed: str) -> Term:
    axes = tuple([axis for axis, label in enumerate(labels) if label not in needed])
    if not axes:
        return x, labels
    return sum_op(x, axes, False).astype(x.dtype, copy=False), among(labels, needed)


def arranged(x: Array, labels: str, groups: Sequence[str], sizes: dict[str, int]) -> Array:
    """x with one axis for each group of labels. A label that x lacks counts as size 1."""
    order = tuple(map(labels.index, among("".join(groups), labels)))
    if not is_in_order(order):
        x = transpose_op(x, order)
    return with_shape(
        x, [math.prod([sizes[label] for label in group if label in labels]) for group in groups]
    )


def contract(first: Term, second: Term, needed: str, sizes: dict[str, int]) -> Term:
    """The product of two terms, summed over the labels that are not needed later."""
    x, x_labels = summed_to(*first, needed + second[1])
    y, y_labels = summed_to(*second, needed + first[1])
    rows = without(x_labels, y_labels)
    columns = without(y_labels, x_labels)
    shared = among(x_labels, y_labels)
    batch = among(shared, needed)
    inner = without(shared, needed)
    if not (inner or (rows and columns)) or (batch and not (rows or columns)):  # it needs no matrix product
        labels = y_labels if columns else x_labels
        product = multiply(arranged(x, x_labels, labels, sizes), arranged(y, y_labels, labels, sizes))
        return summed_to(product, labels, needed)
    x = arranged(x, x_labels, [*batch, rows, inner], sizes)
    y = arranged(y, y_labels, [*batch, inner, columns], sizes)
    labels = batch + rows + columns
    return with_shape(matmul(x, y), [sizes[label] for label in labels]), labels


def einsum(*args: Any, dtype: DTypeLike | None = None, optimize: Any = True) -> Tensor:
    """Sums of products, in Einstein's notation. The order of the products is always optimised.

    >>> tn.grad(lambda A: np.einsum("ii", A))(np.ones((2, 2)))  # the trace
    array([[1., 0.],
           [0., 1.]])
    """
    subscripts, xs = as_subscripts(args)
    dtype = dtype or result_type(*map(operand, xs))
    xs = [operand(x).astype(dtype, copy=False) for x in xs]
    inputs, output, sizes, path = plan(subscripts, tuple([x.shape for x in xs]))
    terms = [simplified(x, labels, sizes) for x, labels in zip(xs, inputs, strict=True)]
    for positions in path:
        term, *others = [terms.pop(position) for position in sorted(positions, reverse=True)][::-1]
        while others:
            other = others.pop(0)
            needed = output + "".join([labels for _, labels in terms + others])
            term = contract(term, other, needed, sizes)
        terms.append(term)
    result, labels = summed_to(*terms[0], output)
    if result is xs[0] and not output:
        return copy(result)
    return result if labels == output else transpose(result, [labels.index(label) for label in output])


def tensordot(x: Array, y: Array, axes: Any = 2) -> Tensor:
    """Sums over x's last `axes` axes and y's first, or over a pair of lists of axes.

    >>> tn.tensordot(tn.ones((2, 3, 4)), tn.ones((4, 5, 3)), ([1, 2], [2, 0])).shape
    (2, 5)
    """
    x = operand(x)
    y = operand(y)
    of_x, of_y = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    of_x = normalize_axis_tuple(of_x, x.ndim)
    of_y = normalize_axis_tuple(of_y, y.ndim)
    if [x.shape[axis] for axis in of_x] != [y.shape[axis] for axis in of_y]:
        raise ValueError(f"The axes {of_x} of shape {x.shape} do not match the axes {of_y} of {y.shape}.")
    y_labels = [of_x[of_y.index(axis)] if axis in of_y else x.ndim + axis for axis in range(y.ndim)]
    return einsum(x, range(x.ndim), y, y_labels)


def inner(x: Array, y: Array) -> Tensor:
    """Sums over the last axis of both.

    >>> tn.inner(tn.Tensor([[1.0, 2.0], [3.0, 4.0]]), [1.0, 10.0])
    Tensor([21., 43.])
    """
    return tensordot(x, y, (-1, -1) if np.ndim(x) and np.ndim(y) else 0)
