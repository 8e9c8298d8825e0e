"""Softmax and related functions, stable for large logits and for entries masked with −inf."""

import numpy as np

from ..engine import Array, Axis, Tensor, add_up, op, replaceable
from .elementwise import elementwise, exp, floating, sigmoid
from .reductions import restore
from .shapes import operand

__all__ = ["log_expit", "log_sigmoid", "log_softmax", "logsumexp", "softmax", "softplus"]


def peak(x: Array, axis: Axis) -> Array:
    """The largest entries, with their axis kept, and never −inf: a wholly masked row gives no NaN."""
    lowest = np.finfo(x.dtype).min
    return np.maximum(x.max(axis, keepdims=True), lowest) if x.size else lowest


def exp_shifted(shifted: Array, axis: Axis) -> tuple[Array, Array]:
    """The exponentials and their sum. The sum includes e⁰, so it is below 1 only if all are masked."""
    exponentials = exp(shifted)
    return exponentials, np.maximum(add_up(exponentials, axis, True), 1)


def softmax_rule(g: Array, out: Array, axis: Axis) -> Array:
    """With p = softmax(x), ∂pᵢ/∂xⱼ = pᵢ(δᵢⱼ − pⱼ). So the gradient of x is p ⊙ (g − Σ g ⊙ p)."""
    return out * (g - add_up(g * out, axis, True))


@op(accumulates=True, x=softmax_rule)
def softmax(x: Array, axis: Axis = -1) -> Array:
    """eˣ over its sum along an axis. A row that is all −inf gives zeros.

    >>> tn.softmax(np.log([1.0, 3.0]))
    array([0.25, 0.75])
    """
    x = floating(x)
    exponentials, total = exp_shifted(x - peak(x, axis), axis)
    return exponentials / total


def log_softmax_rule(g: Array, out: Array, axis: Axis) -> Array:
    return g - np.exp(out) * add_up(g, axis, True)


@op(accumulates=True, x=log_softmax_rule)
def log_softmax(x: Array, axis: Axis = -1) -> Array:
    """The logarithm of softmax, finite even where softmax rounds to 0.

    >>> tn.log_softmax(np.array([0.0, -1000.0]))
    array([    0., -1000.])
    """
    x = floating(x)
    shifted = x - peak(x, axis)
    return shifted - np.log(exp_shifted(shifted, axis)[1])


@replaceable
@np.errstate(divide="ignore", over="ignore")
def log_total(x: Array, axis: Axis) -> Array:
    """log Σ eˣ, with its axis kept."""
    top = np.minimum(peak(x, axis), np.finfo(x.dtype).max)
    return np.log(add_up(exp(x - top), axis, True)) + top


@op(accumulates=True, x=lambda g, x, axis: restore(g, x.shape, axis) * softmax(x, axis))
def logsumexp(x: Array, axis: Axis = None, keepdims: bool = False) -> Array:
    """log Σ eˣ, without overflow.

    >>> tn.grad(tn.logsumexp)(np.array([1000.0, 1000.0]))  # softmax
    array([0.5, 0.5])
    """
    total = log_total(floating(x), axis)
    return total if keepdims else total.squeeze(axis)


def softplus_tail(x: Array) -> Array:
    """log(1 + exp(−|x|)): what softplus adds to max(x, 0)."""
    return np.log1p(np.exp(-abs(x)))


@elementwise(x=lambda g, x: g * sigmoid(x))
def softplus(x: Array) -> Array:
    """log(1 + eˣ), without overflow.

    >>> tn.grad(tn.softplus)(0.0)  # σ(0)
    array(0.5)
    """
    x = floating(x)
    return np.maximum(x, 0) + softplus_tail(x)


def log_sigmoid(x: Array) -> Tensor:
    """log σ(x), finite even where σ(x) rounds to 0.

    >>> tn.log_sigmoid(np.array([-1000.0]))
    array([-1000.])
    """
    return -softplus(-operand(x))


log_expit = log_sigmoid
