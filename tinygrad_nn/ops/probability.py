"""Softmax and its kin, stable for large logits and for entries masked with −inf."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import Array, Tensor, op
from ..engine.sums import add_up
from ..fast.kernels import MANY, fused
from .blocks import in_blocks
from .elementwise import elementwise, floating, sigmoid
from .reductions import reduction, restore
from .shapes import operand

__all__ = ["log_expit", "log_sigmoid", "log_softmax", "logsumexp", "softmax", "softplus"]


def peak(x: Array, axis: Any) -> Array:
    """The largest entries, with their axis kept, and never −inf: a wholly masked row gives no NaN."""
    lowest = np.finfo(x.dtype).min
    if type(x) is not np.ndarray:
        return np.maximum(x.max(axis, keepdims=True), lowest)
    if x.ndim > 1 and axis in (x.ndim - 1, -1) and 0 < x.shape[-1] <= 32 <= x.size // x.shape[-1]:
        # NumPy pays for each short row, so go down the columns.
        columns = np.ascontiguousarray(x.reshape(-1, x.shape[-1]).T)
        return np.maximum.reduce(columns, 0, initial=lowest).reshape(*x.shape[:-1], 1)
    return np.maximum.reduce(x, axis, keepdims=True, initial=lowest)


def exp_shifted(shifted: Array, axis: Any) -> tuple[Array, Array]:
    """The exponentials and their sum. That holds e⁰, so it is below 1 only in a wholly masked row."""
    exponentials = in_blocks(np.exp, shifted)
    return exponentials, np.maximum(add_up(exponentials, axis, True), 1)


def sample_logits(s: Any) -> tuple[Array, Any]:
    return s.array(s.pick("m n", "b m n")), s.pick(-1, 0, 1, None)


def along(axis: Any, function: Callable[..., Array], x: Array, *others: Array) -> Array:
    """`function(x, *others, axis)`, which works on each line along the axis alone."""
    if type(x) is np.ndarray and x.nbytes >= MANY and axis in (-1, x.ndim - 1):
        return fused(function, x, *others, -1, by_rows=True)
    return function(x, *others, axis)


def shares(x: Array, axis: Any) -> Array:
    exponentials, total = exp_shifted(x - peak(x, axis), axis)
    exponentials /= total
    return exponentials


def through_shares(g: Array, out: Array, axis: Any) -> Array:
    return out * (g - add_up(g * out, axis, True))


@op(accumulates=True, x=lambda g, out, axis: along(axis, through_shares, g, out), sample=sample_logits)
def softmax(x: Array, axis: Any = -1) -> Array:
    """eˣ over its sum along an axis. A row that is all −inf gives zeros.

    >>> tn.softmax(np.log([1.0, 3.0]))
    array([0.25, 0.75])
    """
    return along(axis, shares, floating(x))


def log_shares(x: Array, axis: Any) -> Array:
    shifted = x - peak(x, axis)
    shifted -= np.log(exp_shifted(shifted, axis)[1])
    return shifted


def through_log_shares(g: Array, out: Array, axis: Any) -> Array:
    return g - np.exp(out) * add_up(g, axis, True)


@op(accumulates=True, x=lambda g, out, axis: along(axis, through_log_shares, g, out), sample=sample_logits)
def log_softmax(x: Array, axis: Any = -1) -> Array:
    """The logarithm of softmax, finite even where softmax rounds to 0.

    >>> tn.log_softmax(np.array([0.0, -1000.0]))
    array([    0., -1000.])
    """
    return along(axis, log_shares, floating(x))


@np.errstate(divide="ignore", over="ignore")
def log_total(x: Array, axis: Any) -> Array:
    top = np.minimum(peak(x, axis), np.finfo(x.dtype).max)
    return np.log(add_up(in_blocks(np.exp, x - top), axis, True)) + top


@reduction(accumulates=True, x=lambda g, x, axis: restore(g, x.shape, axis) * softmax(x, axis))
def logsumexp(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    """log Σ eˣ, without overflow.

    >>> tn.grad(tn.logsumexp)(np.array([1000.0, 1000.0]))  # softmax
    array([0.5, 0.5])
    """
    total = along(axis, log_total, floating(x))
    return total if keepdims else total.squeeze(axis)


def softplus_tail(x: Array) -> Array:
    """log(1 + exp(−|x|)): what softplus adds to max(x, 0)."""
    small = np.exp(-abs(x))
    if type(x) is not np.ndarray or x.size < 1024:
        return np.log1p(small)
    # NumPy's log1p is not vectorised on most CPUs. So take log, and put back what rounding the sum lost.
    total = small + 1
    small -= total - 1
    small /= total
    small += np.log(total, total)
    return small


def smooth_ramp(x: Array) -> Array:
    return np.maximum(x, 0) + softplus_tail(x)


@elementwise(x=lambda g, x: g * sigmoid(x))
def softplus(x: Array) -> Array:
    """log(1 + eˣ), without overflow.

    >>> tn.grad(tn.softplus)(0.0)  # σ(0)
    array(0.5)
    """
    return fused(smooth_ramp, floating(x))


def log_sigmoid(x: Array) -> Tensor:
    """log σ(x), finite even where σ(x) rounds to 0.

    >>> tn.log_sigmoid(np.array([-1000.0]))
    array([-1000.])
    """
    return -softplus(-operand(x))


log_expit = log_sigmoid
