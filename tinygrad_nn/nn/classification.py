"""Losses over classes. The scores have shape (classes,), (rows, classes) or (rows, classes, ...)."""

import numpy as np
from numpy.typing import ArrayLike

from ..engine import Array, Shape, Tensor, in_float32, is_float
from ..ops.elementwise import floating, where
from ..ops.functions.elementary import or_one
from ..ops.networks.losses import at_labels, cross_entropy_op
from ..ops.probability import log_softmax
from ..ops.shapes import operand
from .losses import reduce_losses


def classes_last(x: Array) -> Array:
    return np.moveaxis(x, 1, -1) if x.ndim > 2 else x


def as_rows(name: str, scores: Array, labels: Array) -> tuple[Array, Array]:
    """Checks the labels. Returns a matrix with a row for each label, and the labels as integers."""
    wanted = scores.shape[:1] + scores.shape[2:] if scores.ndim > 1 else ()
    if labels.shape != wanted or not scores.ndim:
        repair = "Give one label for each row, and put the classes on axis 1."
        if labels.size == np.prod(wanted):
            repair = f"Write target.reshape({wanted})."
        if scores.ndim > 2 and labels.shape == scores.shape[:-1]:
            repair = f"The classes go on axis 1. Write input.reshape(-1, {scores.shape[-1]}), target.ravel()."
        raise ValueError(
            f"{name} was given scores of shape {scores.shape}, which need labels of shape {wanted}, not "
            f"{labels.shape}. {repair}"
        )
    if labels.dtype.kind not in "iub":
        raise TypeError(f"{name} needs class labels as integers, not {labels.dtype}. Write .astype(int).")
    if labels.ndim != 1:
        scores = classes_last(scores)
        scores = scores.reshape(labels.size, scores.shape[-1])
        labels = labels.reshape(labels.size)
    return scores, labels.astype(np.intp) if labels.dtype.kind == "b" else labels


def class_weights(weight: Array, scores: Array) -> Array:
    if np.shape(weight) != scores.shape[-1:]:
        raise ValueError(f"There are {scores.shape[-1]} classes, but weight has shape {np.shape(weight)}.")
    return operand(weight).astype(scores.dtype)


@in_float32
def label_loss(
    log_p: Array,
    labels: Array,
    shape: Shape,
    name: str,
    weight: Array,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> Array:
    """The loss with every option, given rows of log-probabilities. Unreduced, it has this shape."""
    losses = -at_labels(log_p, labels, ignore_index, name)
    counts = labels != ignore_index
    weights = counts.astype(log_p.dtype)
    if weight is not None:
        weight = class_weights(weight, log_p)
        weights = at_labels(np.broadcast_to(weight, log_p.shape), labels, ignore_index, name)
        losses = losses * weights
    if smoothing:
        mean_log_p = (log_p if weight is None else log_p * weight).mean(axis=1)
        losses = (1 - smoothing) * losses - smoothing * np.where(counts, mean_log_p, 0)
    if reduction != "mean":
        return reduce_losses(losses.reshape(shape), reduction)
    return losses.sum() / or_one(weights.sum())


def cross_entropy(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """−log softmax(input) at each label. A target of the input's own shape holds probabilities.

    Rows labelled `ignore_index` do not count; if none counts, the loss is 0.

    >>> print(F.cross_entropy([[0.0, 1000.0], [0.0, 1000.0]], [1, 0]))
    500.0
    """
    input = floating(input)
    target = operand(target)
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, not {label_smoothing}.")
    if input.shape == target.shape and input.ndim:
        return soft_cross_entropy(input, target, weight, ignore_index, reduction, float(label_smoothing))
    rows, labels = as_rows("cross_entropy", input, target)
    if weight is None and not label_smoothing and reduction in ("mean", "sum"):
        return cross_entropy_op(rows, labels, ignore_index, reduction == "mean")
    options = weight, ignore_index, reduction, float(label_smoothing)
    return label_loss(log_softmax(rows), labels, target.shape, "cross_entropy", *options)


def soft_cross_entropy(
    scores: Array, target: Array, weight: Array, ignore_index: int, reduction: str, smoothing: float
) -> Array:
    log_p = log_softmax(classes_last(scores))
    target = classes_last(target)
    if ignore_index >= 0:
        raise ValueError("ignore_index needs class labels, but the target holds probabilities.")
    if log_p.shape[-1] == 1 or (scores.ndim == 1 and not is_float(target)):
        raise ValueError(
            f"cross_entropy needs a score for each class, but scores and target both have shape "
            f"{scores.shape}. For one logit per example, write binary_cross_entropy_with_logits."
        )
    target = target if is_float(target) else target.astype(log_p.dtype)
    if smoothing:
        target = target * (1 - smoothing) + smoothing / log_p.shape[-1]
    if weight is not None:
        target = target * class_weights(weight, log_p)
    # A class that is masked with −inf, and has probability 0, adds 0 and not NaN.
    log_p = where((target == 0) & (log_p == -np.inf), 0, log_p)
    return reduce_losses(-(target * log_p).sum(axis=-1), reduction)


def nll_loss(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability at each label. After `log_softmax` it is `cross_entropy`.

    >>> print(F.nll_loss([[-1.0, -2.0]], [1]))
    2.0
    """
    rows, labels = as_rows("nll_loss", floating(input), operand(target))
    return label_loss(rows, labels, np.shape(target), "nll_loss", weight, ignore_index, reduction, 0)
