"""Running sums and products, differences, and the ufuncs' `accumulate` and `outer`."""

import functools
import inspect

import numpy as np
from numpy.typing import DTypeLike

from ...engine import Array, Function, Tensor, op
from ..arrays.arranging import flip
from ..arrays.selecting import fitted_to, take_along_axis
from ..devices import through_host
from ..memory_order import results_in_order
from ..probability import logsumexp
from ..reductions import expose_method, in_dtype
from ..shapes import broadcast_to_op, concatenate, operand, part, reshape_op, resized, with_axis
from ..table import FUNCTIONS

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "diff", "ediff1d"]


@op(x=lambda g, axis: flip(cumsum_op(flip(g, axis), axis), axis), linear=True)
def cumsum_op(x: Array, axis: int) -> Array:
    """At each place along an axis, the sum so far."""
    if x.dtype.char in "ef":  # a long sum in float16 or float32 would lose digits
        return x.cumsum(axis, np.float64).astype(x.dtype)
    return x.cumsum(axis)


def cumprod_rule(g: Array, x: Array, out: Array, axis: int) -> Array:
    """Each entry's gradient is the product before it, times total[i] = g[i] + x[i + 1] × total[i + 1].

    Each round of the loop doubles the number of terms that are in the totals. Nothing is divided by x.
    """
    total, x, out = (array.swapaxes(0, axis) for array in (g, x, out))
    factors = x[1:]
    reach = 1
    while len(factors):
        total = concatenate([total[:-reach] + factors * total[reach:], total[-reach:]])
        factors = factors[:-reach] * factors[reach:]
        reach = 2 * reach
    return concatenate([total[:1], total[1:] * out[:-1]]).swapaxes(0, axis)


@op(x=cumprod_rule)
def cumprod_op(x: Array, axis: int) -> Array:
    """At each place along an axis, the product so far. Zeros are safe."""
    return x.cumprod(axis)


def cumsum(x: Array, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running sum.

    >>> tn.grad(lambda x: np.cumsum(x).sum())(np.ones(3))  # an entry is in all later sums
    array([3., 2., 1.])
    """
    return in_dtype(cumsum_op, dtype, *with_axis(x, axis))


def cumprod(x: Array, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running product.

    >>> tn.grad(lambda x: np.cumprod(x).sum())(np.array([2.0, 0.0, 3.0]))  # a + ab + abc
    array([1., 8., 0.])
    """
    return in_dtype(cumprod_op, dtype, *with_axis(x, axis))


# NumPy's own code for these two calls only functions that take Tensors. `unwrap` skips its dispatch to us.
def cumulative_sum(
    x: Array, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Tensor:
    """`cumsum`, which can include its start, 0.

    >>> np.cumulative_sum(tn.Tensor([1, 2, 3]), include_initial=True)
    Tensor([0, 1, 3, 6])
    """
    return inspect.unwrap(np.cumulative_sum)(x, axis=axis, dtype=dtype, include_initial=include_initial)


def cumulative_prod(
    x: Array, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Tensor:
    """`cumprod`, which can include its start, 1.

    >>> np.cumulative_prod(tn.Tensor([2, 3]), include_initial=True)
    Tensor([1, 2, 6])
    """
    return inspect.unwrap(np.cumulative_prod)(x, axis=axis, dtype=dtype, include_initial=include_initial)


def latest_records(x: Array, axis: int, extreme: str) -> Array:
    positions = np.indices(x.shape, sparse=True)[axis]
    is_record = (x == getattr(np, extreme).accumulate(x, axis)) | np.isnan(x)
    return np.maximum.accumulate(is_record * positions, axis)


@op(x=None)
def record_holders(x: Array, axis: int, extreme: str) -> Array:
    """At each place along an axis, the latest position that holds the extreme so far."""
    return through_host(latest_records, x, axis, extreme)


def running_extreme(extreme: str) -> Function:
    @results_in_order("K")
    def accumulate(x: Array, axis: int) -> Array:
        x, axis = with_axis(x, axis)
        return take_along_axis(x, record_holders(x, axis, extreme), axis)

    return accumulate


def all_pairs(ufunc: np.ufunc, x: Array, y: Array) -> Array:
    return ufunc(reshape_op(operand(x), np.shape(x) + (1,) * np.ndim(y)), operand(y))


expose_method("add.accumulate", cumsum)
expose_method("multiply.accumulate", cumprod)
expose_method("maximum.accumulate", running_extreme("maximum"))
expose_method("minimum.accumulate", running_extreme("minimum"))
expose_method("logaddexp.reduce", logsumexp)
for _name in (
    "add", "subtract", "multiply", "divide", "power", "maximum", "minimum", "hypot", "logaddexp",
    "less", "less_equal", "greater", "greater_equal", "equal", "not_equal",
):  # fmt: skip
    FUNCTIONS[f"{_name}.outer"] = functools.partial(all_pairs, getattr(np, _name))


def diff(x: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None) -> Tensor:
    """The differences between neighbours along an axis, taken n times.

    >>> tn.grad(lambda x: np.diff(x).sum())(np.ones(4))  # the sum telescopes
    array([-1., 0., 0., 1.])
    """
    if n < 0 or np.ndim(x) == 0:
        raise ValueError(f"diff needs at least one axis and n ≥ 0, but got shape {np.shape(x)} and n = {n}.")
    x, axis = with_axis(x, axis)
    pieces = [operand(piece) for piece in (prepend, x, append) if piece is not None]
    if n and len(pieces) > 1:
        line = resized(x.shape, axis, 1)
        x = concatenate([piece if piece.ndim else broadcast_to_op(piece, line) for piece in pieces], axis)
    for _ in range(n):
        later = part(x, axis, 1, None)
        earlier = part(x, axis, None, -1)
        x = later != earlier if x.dtype == bool else later - earlier
    return x


def ediff1d(x: Array, to_end: Array = None, to_begin: Array = None) -> Tensor:
    """The differences between neighbours in x read as a vector, with values to put at either end.

    >>> np.ediff1d(tn.Tensor([1, 4, 9]), to_begin=0)
    Tensor([0, 3, 5])
    """
    x, _ = with_axis(x, None)
    pieces = [fitted_to(x, piece) for piece in (to_begin, diff(x), to_end) if piece is not None]
    return concatenate(pieces, None)
