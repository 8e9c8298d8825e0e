"""Losses that compare a prediction with a target of the same shape. No target is ever broadcast."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..engine import Array, Tensor, in_float32, is_float
from ..ops.elementwise import floating
from ..ops.functions.elementary import or_one
from ..ops.networks.losses import log_loss, logistic_loss, sum_of_squares
from ..ops.probability import softplus
from ..ops.shapes import operand
from .validation import common_shape


def prediction_and_target(name: str, input: Array, target: Array) -> tuple[Array, Array]:
    """Both as floats of the same shape. Integer targets take the prediction's dtype."""
    input = floating(input)
    target = operand(target)
    if input.shape != target.shape:
        repair = "Give one target for each prediction."
        if input.size == target.size:
            repair = f"Write target.reshape({input.shape})."
        raise ValueError(
            f"{name} needs a prediction and a target of the same shape, but they have shapes "
            f"{input.shape} and {target.shape}. {repair}"
        )
    return input, target if is_float(target) else target.astype(input.dtype)


def reduction_scale(reduction: str, count: int) -> float:
    """The factor for a sum of `count` losses."""
    if reduction == "mean":
        return 1 / count if count else math.nan
    if reduction == "sum":
        return 1.0
    raise ValueError(f'reduction must be "mean", "sum" or "none", not {reduction!r}.')


@in_float32
def reduce_losses(losses: Array, reduction: str, count: int | None = None) -> Array:
    """The losses themselves, their sum, or their sum over `count`, which by default is their number."""
    if reduction == "none":
        return losses
    return losses.sum() * reduction_scale(reduction, losses.size if count is None else count)


def apply_weight(name: str, losses: Array, weight: Array) -> Array:
    if weight is None:
        return losses
    weight = operand(weight)
    if common_shape(weight.shape, losses.shape) != losses.shape:
        raise ValueError(
            f"{name} has weights of shape {weight.shape}, which do not fit shape {losses.shape}."
        )
    return losses * weight.astype(losses.dtype)


def mse_loss(input: ArrayLike, target: ArrayLike, *, reduction: str = "mean") -> Tensor:
    """The squared difference, averaged over all entries.

    >>> print(F.mse_loss([1.0, 2.0], [1.0, 4.0]))
    2.0
    """
    input, target = prediction_and_target("mse_loss", input, target)
    if reduction == "none":
        return np.square(input - target)
    return sum_of_squares(input - target, reduction_scale(reduction, input.size))


def l1_loss(input: ArrayLike, target: ArrayLike, *, reduction: str = "mean") -> Tensor:
    """The absolute difference, averaged over all entries.

    >>> print(F.l1_loss([1.0, 2.0], [1.0, 4.0]))
    1.0
    """
    input, target = prediction_and_target("l1_loss", input, target)
    return reduce_losses(abs(input - target), reduction)


def huber_loss(input: ArrayLike, target: ArrayLike, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared difference up to `delta`, and a straight line beyond it.

    >>> F.huber_loss([0.5, 3.0], [0, 0], reduction="none")
    array([0.125, 2.5  ])
    """
    input, target = prediction_and_target("huber_loss", input, target)
    if not delta > 0:
        raise ValueError(f"huber_loss needs a delta above 0, not {delta}.")
    difference = input - target
    inner = np.clip(difference, -float(delta), float(delta))
    return reduce_losses(inner * (difference - 0.5 * inner), reduction)


def smooth_l1_loss(
    input: ArrayLike, target: ArrayLike, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """The absolute difference, with its corner rounded off within `beta` of zero.

    >>> F.smooth_l1_loss([1.0, 3.0], [0, 0], reduction="none", beta=2)
    array([0.25, 2.  ])
    """
    input, target = prediction_and_target("smooth_l1_loss", input, target)
    if not beta >= 0:
        raise ValueError(f"smooth_l1_loss needs a beta of 0 or more, not {beta}.")
    if beta == 0:
        return l1_loss(input, target, reduction=reduction)
    return huber_loss(input, target, reduction, beta) / float(beta)


def binary_cross_entropy(
    input: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None, *, reduction: str = "mean"
) -> Tensor:
    """−[y log h + (1 − y) log(1 − h)] of probabilities h. As in PyTorch, no logarithm goes below −100.

    >>> print(F.binary_cross_entropy([0.0, 1.0], [1, 1]))
    50.0
    """
    name = "binary_cross_entropy"
    losses = log_loss(*prediction_and_target(name, input, target))
    return reduce_losses(apply_weight(name, losses, weight), reduction)


def binary_cross_entropy_with_logits(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    reduction: str = "mean",
    pos_weight: ArrayLike | None = None,
) -> Tensor:
    """−[y log σ(z) + (1 − y) log(1 − σ(z))] of logits z, finite however large they are.

    >>> print(F.binary_cross_entropy_with_logits([-1000.0, 1000.0], [1, 1]))
    500.0
    """
    name = "binary_cross_entropy_with_logits"
    input, target = prediction_and_target(name, input, target)
    if weight is None and pos_weight is None and reduction != "none":
        return logistic_loss(input, target, reduction_scale(reduction, input.size))
    losses = apply_weight(name, target * softplus(-input), pos_weight) + (1 - target) * softplus(input)
    return reduce_losses(apply_weight(name, losses, weight), reduction)


def kl_div(
    input: ArrayLike, target: ArrayLike, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """target · (log target − input), for log-probabilities `input`. "batchmean" gives the true divergence.

    >>> print(F.kl_div(np.log([[0.5, 0.5]]), [[1, 0]], reduction="batchmean"))
    0.693...
    """
    input, target = prediction_and_target("kl_div", input, target)
    p = np.exp(target) if log_target else target
    log_p = np.where(p == 0, 0, target) if log_target else np.log(or_one(p))
    losses = p * (log_p - np.where((p == 0) & (input == -np.inf), 0, input))  # 0 log 0 is 0
    if reduction == "batchmean":
        return reduce_losses(losses, "mean", len(losses) if losses.ndim else 1)
    return reduce_losses(losses, reduction)


def kl_sparsity(activations: ArrayLike, rho: float) -> Tensor:
    """Σⱼ KL(ρ ‖ ρ̂ⱼ), where ρ̂ⱼ is the mean of column j. Given a vector, it takes that as ρ̂.

    >>> print(F.kl_sparsity([[0.0, 0.25], [0.5, 0.25]], rho=0.25))
    0.0
    """
    if not 0 < rho < 1:
        raise ValueError(f"rho, the target mean activation, must be between 0 and 1, not {rho}.")
    activations = floating(activations)
    rho = float(rho)
    means = activations.mean(axis=0) if activations.ndim > 1 else activations
    return (rho * np.log(rho / means) + (1 - rho) * np.log((1 - rho) / (1 - means))).sum()
