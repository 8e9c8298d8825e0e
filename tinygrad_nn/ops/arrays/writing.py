"""NumPy's functions that change their first argument. On a Tensor they are differentiable."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...engine import Array, Function, Tensor
from ..conversions import outside_the_graph
from ..indexing import as_index, scatter
from ..shapes import operand, reshape_op, with_axis
from ..table import expose
from ..views import check_writable, overwrite
from .selecting import fitted_to, index_along

__all__ = ["copyto", "fill_diagonal", "put_along_axis"]


def writer(name: str) -> Callable[[Function], Function]:
    """Offers a function that changes its first argument. A plain array is left to NumPy."""

    def register(write: Function) -> Function:
        @functools.wraps(write)
        def public(x: Array, *args: Any, **kwargs: Any) -> None:
            if isinstance(x, Tensor):
                return write(x, *args, **kwargs)
            numpy_function = operator.attrgetter(name)(np)
            return outside_the_graph(numpy_function, f"np.{name} on a plain array", (x, *args), kwargs)

        return expose(name)(public)

    return register


@writer("add.at")
def add_at(x: Tensor, indices: Any, values: Array) -> None:
    """Adds values to x in place, once for each occurrence of a position.

    >>> x = tn.zeros(3)
    >>> np.add.at(x, [0, 0, 2], 1.0)
    >>> x
    Tensor([2., 0., 1.])
    """
    check_writable(x)
    overwrite(x, x + scatter(fitted_to(x, values), x.shape, *as_index(indices)))


@writer("subtract.at")
def subtract_at(x: Tensor, indices: Any, values: Array) -> None:
    """Subtracts values from x in place, once for each occurrence of a position.

    >>> x = tn.ones(3)
    >>> np.subtract.at(x, [0, 0, 2], 1.0)
    >>> x
    Tensor([-1., 1., 0.])
    """
    add_at(x, indices, -fitted_to(x, values))


@writer("put_along_axis")
def put_along_axis(x: Tensor, indices: Array, values: Array, axis: int | None) -> None:
    """Writes values to the entries that `take_along_axis` would read.

    >>> x = tn.zeros((2, 2))
    >>> np.put_along_axis(x, np.array([[1], [0]]), 1.0, axis=1)
    >>> x
    Tensor([[0., 1.],
            [1., 0.]])
    """
    lines, axis = with_axis(x, axis)
    lines[index_along(lines.shape, indices, axis)] = values
    if lines is not x:
        x[...] = reshape_op(lines, x.shape)


@writer("fill_diagonal")
def fill_diagonal(x: Tensor, val: Array) -> None:
    """Writes values along the main diagonal, repeating them as needed.

    >>> x = tn.ones((2, 2))
    >>> np.fill_diagonal(x, 0)
    >>> x
    Tensor([[0., 1.],
            [1., 0.]])
    """
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ValueError(
            f"fill_diagonal needs a matrix, or axes that all have the same size, not shape {x.shape}."
        )
    steps = np.arange(min(x.shape))
    x[(steps,) * x.ndim] = np.resize(val, len(steps)) if np.ndim(val) else val


@writer("copyto")
def copyto(x: Tensor, src: Array, *, where: Array = True) -> None:
    """Writes values to all of x, or where a condition holds.

    >>> x = tn.Tensor([-1.0, 2.0])
    >>> np.copyto(x, 0, where=x < 0)
    >>> x
    Tensor([0., 2.])
    """
    if not np.can_cast(dtype := operand(src).dtype, x.dtype, "same_kind") and type(src) is not int:
        raise TypeError(f"copyto would round these {dtype} values to {x.dtype}. Convert one with .astype().")
    x[...] = src if where is True else np.where(where, src, x)
