"""New tensors to fill in, and what NumPy can tell of a tensor without its values."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..engine import Array, Axis, Tensor, count, is_array, op
from ..randomness import generator

__all__ = [
    "empty_like", "full", "full_like", "ndim", "ones", "ones_like", "result_type", "shape", "size", "zeros",
    "zeros_like",
]  # fmt: skip


def full(shape: Any, fill_value: Any, dtype: DTypeLike | None = None, requires_grad: bool = False) -> Tensor:
    """A Tensor filled with one value.

    >>> tn.full(2, 0.5, requires_grad=True)
    Tensor([0.5, 0.5], requires_grad=True)
    """
    if isinstance(dtype, int):
        raise TypeError(f"A shape is one argument. Write it as a tuple, such as ({shape}, {dtype}).")
    if isinstance(fill_value, Tensor) and not requires_grad:
        return full_like(fill_value, fill_value, dtype, shape=shape)
    return Tensor(np.full(shape, fill_value, dtype), requires_grad)


def zeros(shape: Any, dtype: DTypeLike = float, requires_grad: bool = False) -> Tensor:
    """A Tensor of zeros, into which tracked values can be written.

    >>> out = tn.zeros(3)
    >>> out[1] = tn.Tensor(2.0, requires_grad=True)
    >>> out
    Tensor([0., 2., 0.], requires_grad=True)
    """
    return full(shape, 0, dtype, requires_grad)


def ones(shape: Any, dtype: DTypeLike = float, requires_grad: bool = False) -> Tensor:
    """A Tensor of ones.

    >>> tn.ones((1, 2), np.float32)
    Tensor([[1., 1.]], dtype=float32)
    """
    return full(shape, 1, dtype, requires_grad)


@op(x=None, reads_only_shape=True)
def full_like_op(x: Array, number: float, dtype: DTypeLike | None, shape: Any) -> Array:
    """One number, in an array that is otherwise like x."""
    return np.full_like(x, number, dtype, shape=shape)


def full_like(x: Array, fill_value: Array, dtype: DTypeLike | None = None, *, shape: Any = None) -> Tensor:
    """Like x, filled with one value.

    >>> tn.grad(lambda c: np.sum(tn.full_like(np.ones(3), c)))(5.0)  # c is used three times
    array(3.)
    """
    if not isinstance(fill_value, Tensor):
        return full_like_op(x, fill_value, dtype, shape)
    result = full_like_op(x, 0, dtype, shape)
    if np.broadcast_shapes(fill_value.shape, result.shape) != result.shape:
        raise ValueError(f"A value of shape {fill_value.shape} cannot fill the shape {result.shape}.")
    return (result + fill_value).astype(result.dtype)


def zeros_like(x: Array, dtype: DTypeLike | None = None, *, shape: Any = None) -> Tensor:
    """Like x, filled with zeros.

    >>> np.zeros_like(tn.Tensor([1.0, 2.0], requires_grad=True))  # it does not depend on x's values
    Tensor([0., 0.])
    """
    return full_like_op(x, 0, dtype, shape)


empty_like = zeros_like


def ones_like(x: Array, dtype: DTypeLike | None = None, *, shape: Any = None) -> Tensor:
    """Like x, filled with ones.

    >>> np.ones_like(tn.Tensor([7, 8]), shape=3)
    Tensor([1, 1, 1])
    """
    return full_like_op(x, 1, dtype, shape)


@op(x=None, random=True)
def uniform_like(x: Array) -> Array:
    """Numbers drawn from [0, 1), in x's shape. It is an op, so each compiled call draws new ones."""
    drawn = generator().random(x.shape, np.float64 if x.dtype == np.float64 else np.float32)
    return np.asarray(drawn, like=x) if is_array(x) else drawn


def shape(x: Array) -> tuple[int, ...]:
    """The size of each axis.

    >>> np.shape(tn.zeros((2, 3)))
    (2, 3)
    """
    return x.shape if isinstance(x, Tensor) else np.shape(x)


def ndim(x: Array) -> int:
    """The number of axes.

    >>> np.ndim(tn.zeros((2, 3)))
    2
    """
    return len(shape(x))


def size(x: Array, axis: Axis = None) -> int:
    """The number of entries, in all or along some axes.

    >>> np.size(tn.zeros((2, 3))), np.size(tn.zeros((2, 3)), axis=1)
    (6, 3)
    """
    return count(shape(x), axis)


def result_type(*xs: Any) -> np.dtype[Any]:
    """The dtype that NumPy's promotion gives.

    >>> np.result_type(tn.ones(2, np.float32), 0.1)  # a Python number widens nothing
    dtype('float32')
    """
    return np.result_type(*[x.dtype if isinstance(x, Tensor) else x for x in xs])
