"""Random draws as Tensors. They follow `tn.manual_seed`, and are drawn again in each call under `jit`.

Each is a formula in uniform numbers, so it is differentiable in its location and scale. The arguments are
those of NumPy's `Generator`.
"""

import numpy as np
from numpy.typing import DTypeLike

from .engine import Array, Shape, Tensor, as_tensor, handle, is_float
from .ops.conversions import holds
from .ops.creation import uniform_like
from .ops.shapes import as_shape, operand

__all__ = ["bernoulli", "categorical", "choice", "integers", "normal", "permutation", "uniform"]

Size = int | Shape | None


def unit(size: Size, dtype: DTypeLike | None = float, like: Array = 0.0) -> Tensor:
    """Numbers from [0, 1), on the device of `like`, which also gives a `size` or a `dtype` that is None."""
    zeros = np.zeros_like(like, dtype or np.result_type(like, 0.0), shape=size)
    if not is_float(zeros):
        raise TypeError(f"dtype must be a floating-point type, not {zeros.dtype}.")
    if np.broadcast_shapes(np.shape(like), zeros.shape) != zeros.shape:
        raise ValueError(f"size={size} does not fit arguments of shape {np.shape(like)}.")
    return uniform_like(handle(zeros)).astype(zeros.dtype, copy=False)


def require(condition: Array, message: str) -> None:
    if holds(~np.all(condition)):
        raise ValueError(message)


def uniform(low: Array = 0.0, high: Array = 1.0, size: Size = None, dtype: DTypeLike | None = None) -> Tensor:
    """Numbers between `low` and `high`.

    >>> tn.random.uniform(2, 3, size=4) >= 2
    Tensor([ True,  True,  True,  True])
    """
    width = np.subtract(high, low)
    u = unit(size, dtype, width)
    return (low + width * u).astype(u.dtype, copy=False)


def normal(loc: Array = 0.0, scale: Array = 1.0, size: Size = None, dtype: DTypeLike | None = None) -> Tensor:
    """Normally distributed numbers, by the Box-Muller transform.

    >>> tn.grad(lambda mean: tn.random.normal(mean, 0.1).sum())(np.zeros(2))
    array([1., 1.])
    """
    require(operand(scale) >= 0, "scale must be 0 or more.")
    like = np.add(loc, scale)  # it gives the default shape and dtype, and the device
    u = unit(size, dtype, like)
    v = unit(size, dtype, like)
    return (loc + scale * (np.sqrt(-2 * np.log(1 - u)) * np.cos(2 * np.pi * v))).astype(u.dtype, copy=False)


def integers(low: Array, high: Array = None, size: Size = None, dtype: DTypeLike = np.int64) -> Tensor:
    """Whole numbers from `low` up to, but not including, `high`. With one bound, they start at 0.

    >>> tn.random.integers(5, 6, size=2)
    Tensor([5, 5])
    """
    low, high = (0, low) if high is None else (low, high)
    width = np.subtract(high, low)
    limits = np.iinfo(dtype)
    require((width > 0) & (width <= 2**53), "high must be above low, by at most 2**53.")
    require(
        (low + width - 1 <= limits.max) & (operand(low) >= limits.min),
        f"The range does not fit in {limits.dtype}.",
    )
    return (low + (width * unit(size, float, width)).astype(np.int64)).astype(dtype)


def bernoulli(p: Array, size: Size = None, dtype: DTypeLike = bool) -> Tensor:
    """True with probability p.

    >>> tn.random.bernoulli(np.array([0.0, 1.0]))
    Tensor([False,  True])
    """
    require(abs(operand(p) - 0.5) <= 0.5, "p must be between 0 and 1.")
    return (unit(size, float, p) < p).astype(dtype)


def categorical(logits: Array, axis: int = -1, dtype: DTypeLike = np.int64) -> Tensor:
    """The position of one class along the axis, with the probabilities softmax(logits).

    >>> tn.random.categorical(np.array([[0.0, 99.0], [99.0, 0.0]]))
    Tensor([1, 0])
    """
    require(
        np.isfinite(np.max(operand(logits), axis)), "Each row of logits needs a finite maximum, and no NaN."
    )
    gumbel_noise = -np.log(-np.log(unit(None, float, logits)))
    return (logits + gumbel_noise).argmax(axis).astype(dtype)


def items_of(x: Array) -> Tensor:
    """A whole number n stands for 0, 1, …, n − 1."""
    return handle(x if np.ndim(x) else np.arange(x))


def permutation(x: Array, axis: int = 0) -> Tensor:
    """The array in a random order along the axis, or for a whole number, its range.

    >>> np.sort(tn.random.permutation(3))
    Tensor([0, 1, 2])
    """
    items = items_of(x)
    return items.take(unit(items.shape[axis]).argsort(), axis)


def choice(a: Array, size: Size = None, replace: bool = True, p: Array = None, axis: int = 0) -> Tensor:
    """Items from along the axis, with the probabilities `p` or else with equal ones.

    >>> tn.random.choice([7, 8, 9], size=2, p=[0, 1, 0])
    Tensor([8, 8])
    """
    items = items_of(a)
    shape = as_shape(() if size is None else size)
    count = items.shape[axis]
    p = as_tensor(np.ones(count) / count if p is None else p)
    require(
        (p >= 0) & (abs(p.sum() - 1) < 1e-5) & (p.shape == (count,)),
        f"p must be {count} probabilities whose sum is 1.",
    )
    if replace:
        totals = p.detach().cumsum()
        return items.take(totals.searchsorted(unit(shape) * totals[-1], "right"), axis)
    require(np.sum(p > 0) >= np.prod(shape), f"There are too few items for size={size} with replace=False.")
    # The items come in the order of exponential waiting times, whose rates are p.
    order = (p.detach() / np.log(unit(count))).argsort()
    return items.take(order[: int(np.prod(shape))].reshape(shape), axis)
