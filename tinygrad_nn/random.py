"""Random draws as Tensors. They follow `tn.manual_seed`, and are drawn afresh in each call under `jit`.

Each is a formula in uniform numbers, so it is differentiable in its location and scale. The arguments are
those of NumPy's `Generator`.
"""

import numpy as np
from numpy.typing import DTypeLike

from .engine import Array, Shape, Tensor, as_tensor, buffer_of
from .ops.conversions import holds
from .ops.creation import uniform_like
from .ops.shapes import as_shape, operand

__all__ = ["bernoulli", "categorical", "choice", "integers", "normal", "permutation", "uniform"]

Size = int | Shape | None


def unit(size: Size, dtype: DTypeLike | None, *settings: Array) -> Tensor:
    """Numbers from [0, 1). Where `size` or `dtype` is None, it follows from the settings."""
    arrays = [buffer_of(operand(x)) if not np.isscalar(x) else x for x in settings]
    shape = np.broadcast_shapes(*map(np.shape, arrays), as_shape(() if size is None else size))
    if size is not None and shape != as_shape(size):
        raise ValueError(f"size={size} does not fit arguments of the shapes {list(map(np.shape, arrays))}.")
    zeros = np.zeros_like(
        next((x for x in arrays if np.ndim(x)), 0), dtype or np.result_type(*arrays, 0.0), shape=shape
    )
    if zeros.dtype.kind != "f":
        raise TypeError(f"dtype must be that of floats, not {zeros.dtype}.")
    return uniform_like(as_tensor(zeros)).astype(zeros.dtype, copy=False)


def require(condition: Array, message: str) -> None:
    if holds(~np.all(condition)):
        raise ValueError(message)


def uniform(low: Array = 0.0, high: Array = 1.0, size: Size = None, dtype: DTypeLike | None = None) -> Tensor:
    """Numbers between `low` and `high`.

    >>> tn.random.uniform(2, 3, size=4) >= 2
    Tensor([ True,  True,  True,  True])
    """
    u = unit(size, dtype, low, high)
    return (low + (high - operand(low)) * u).astype(u.dtype, copy=False)


def normal(loc: Array = 0.0, scale: Array = 1.0, size: Size = None, dtype: DTypeLike | None = None) -> Tensor:
    """Normal numbers, by the Box-Muller transform.

    >>> tn.grad(lambda mean: tn.random.normal(mean, 0.1).sum())(np.zeros(2))
    array([1., 1.])
    """
    require(operand(scale) >= 0, "scale must be 0 or more.")
    u, v = (unit(size, dtype, loc, scale) for _ in range(2))
    return (loc + scale * (np.sqrt(-2 * np.log(1 - u)) * np.cos(2 * np.pi * v))).astype(u.dtype, copy=False)


def integers(low: Array, high: Array = None, size: Size = None, dtype: DTypeLike = np.int64) -> Tensor:
    """Whole numbers from `low` up to, but not including, `high`. With one bound, they start at 0.

    >>> tn.random.integers(5, 6, size=2)
    Tensor([5, 5])
    """
    low, high = map(operand, (0, low) if high is None else (low, high))
    require((low < high) & (high - low <= 2**53), "high must be above low, by at most 2**53.")
    return (low + ((high - low) * unit(size, float, low, high)).astype(np.int64)).astype(dtype)


def bernoulli(p: Array, size: Size = None, dtype: DTypeLike = bool) -> Tensor:
    """True with probability p.

    >>> tn.random.bernoulli(np.array([0.0, 1.0]))
    Tensor([False,  True])
    """
    require((operand(p) >= 0) & (operand(p) <= 1), "p must be between 0 and 1.")
    return (unit(size, float, p) < p).astype(dtype)


def with_gumbel_noise(logits: Array) -> Tensor:
    """Each entry is then the largest with the probability that the softmax gives it."""
    with np.errstate(divide="ignore"):
        return logits - np.log(-np.log(unit(None, float, logits)))


def categorical(logits: Array, axis: int = -1, dtype: DTypeLike = np.int64) -> Tensor:
    """The position of one class along the axis, with the probabilities softmax(logits).

    >>> tn.random.categorical(np.array([[0.0, 99.0], [99.0, 0.0]]))
    Tensor([1, 0])
    """
    require(
        np.isfinite(np.max(operand(logits), axis)), "Each row of logits needs a finite maximum, and no NaN."
    )
    return with_gumbel_noise(operand(logits)).argmax(axis).astype(dtype)


def items_of(x: Array) -> Tensor:
    """A whole number n stands for 0, 1, …, n − 1."""
    return as_tensor(x if np.ndim(x) else np.arange(x))


def permutation(x: Array, axis: int = 0) -> Tensor:
    """The array in a random order along the axis, or for a whole number, its range.

    >>> np.sort(tn.random.permutation(3))
    Tensor([0, 1, 2])
    """
    items = items_of(x)
    return np.take(items, np.argsort(unit(items.shape[axis], float)), axis)


def choice(a: Array, size: Size = None, replace: bool = True, p: Array = None, axis: int = 0) -> Tensor:
    """Items from along the axis, with the probabilities `p` or else with equal ones.

    >>> tn.random.choice([7, 8, 9], size=2, p=[0, 1, 0])
    Tensor([8, 8])
    """
    items, shape = items_of(a), as_shape(() if size is None else size)
    count = items.shape[axis]
    p = as_tensor(np.ones(count) / count if p is None else p)
    require(
        (p >= 0) & (abs(p.sum() - 1) < 1e-5) & (p.shape == (count,)),
        f"p must be {count} probabilities whose sum is 1.",
    )
    if replace:
        totals = np.cumsum(p.detach())
        return np.take(items, np.searchsorted(totals, unit(shape, float) * totals[-1], "right"), axis)
    require(np.sum(p > 0) >= np.prod(shape), f"There are too few items for size={size} with replace=False.")
    with np.errstate(divide="ignore"):
        order = np.argsort(-with_gumbel_noise(np.log(p.detach())))
    return np.take(items, order[: int(np.prod(shape))].reshape(shape), axis)
