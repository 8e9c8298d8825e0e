"""The losses that have a rule of their own, for speed or for stability. `nn.functional` offers them."""

import numpy as np

from ...engine import Array, Shape, add_up, op, replaceable
from ..elementwise import sigmoid
from ..probability import exp_shifted, peak, softmax, softplus_tail


class LabelError(ValueError, IndexError):
    """A label names no class. PyTorch raises IndexError for that, so this is one too."""


@op(accumulates=True, x=lambda g, x, scale: x * (g * (2 * scale)))
def sum_of_squares(x: Array, scale: float) -> Array:
    """scale · Σ x²."""
    return add_up(x * x, None) * scale


@replaceable
def logistic_losses(z: Array, y: Array) -> Array:
    """log(1 + eᶻ) − z · y for each entry, in a form that cannot overflow."""
    return np.maximum(z, 0) - z * y + softplus_tail(z)


@replaceable
def scaled_error(z: Array, y: Array, scale: Array) -> Array:
    return (sigmoid(z) - y) * scale


@op(
    accumulates=True,
    z=lambda g, z, y, scale: scaled_error(z, y, g * scale),
    y=lambda g, z, scale: z * (g * -scale),
)
def logistic_loss(z: Array, y: Array, scale: float) -> Array:
    """−scale · Σ [y log σ(z) + (1 − y) log(1 − σ(z))], finite for any logit z."""
    return add_up(logistic_losses(z, y), None) * scale


def floored_log(x: Array) -> Array:
    return np.where(x == 0, -100, np.maximum(np.log(x + (x == 0)), -100))


@op(
    h=lambda g, h, y: g * (h - y) / np.maximum(h * (1 - h), 1e-12),
    y=lambda g, h: g * (floored_log(1 - h) - floored_log(h)),
)
def log_loss(h: Array, y: Array) -> Array:
    """−[y log h + (1 − y) log(1 − h)] of probabilities, with value and derivative finite at h = 0 and 1."""
    if ((h < 0) | (h > 1)).any():
        raise ValueError(
            "binary_cross_entropy takes probabilities, but the input is not all between 0 and 1. For "
            "logits, write binary_cross_entropy_with_logits."
        )
    if ((y < 0) | (y > 1)).any():
        raise ValueError("binary_cross_entropy takes targets between 0 and 1. For ±1, write (y + 1) / 2.")
    return (y - 1) * floored_log(1 - h) - y * floored_log(h)


@op(labels=None)
def checked_labels(labels: Array, classes: int, ignore_index: int | None, user: str) -> Array:
    """The labels, once each is known to name a class. It is an op, so a compiled call checks too."""
    labels = labels.astype(np.intp)
    wrong = (labels < 0) | (labels >= classes)
    if ignore_index is not None:
        wrong = wrong & (labels != ignore_index)
    if wrong.any():
        label = int(labels[wrong][0])
        repair = "If they count from 1, subtract 1." if label == classes else "Renumber them, or add classes."
        if classes == 1 and ignore_index is not None:
            repair = "For one logit per example, write binary_cross_entropy_with_logits."
        raise LabelError(
            f"{user} takes labels from 0 to {classes - 1} here, so {label} is out of range. {repair}"
        )
    return labels


@op(labels=None, takes_stacks=True)
def label_mask(labels: Array, classes: int) -> Array:
    """A new last axis that is True at each label. A label that names no class gives no True."""
    labels = np.expand_dims(labels, -1)
    return labels == np.arange(classes, like=labels)


def picked_rule(g: Array, labels: Array, ignore_index: int, x_shape: Shape) -> Array:
    return label_mask(labels, x_shape[1]).astype(g.dtype) * (g * (labels != ignore_index))[:, None]


@op(x=picked_rule, labels=None)
def at_labels(x: Array, labels: Array, ignore_index: int, user: str) -> Array:
    """Each row's entry at its label, and 0 for a row that is ignored."""
    labels = checked_labels(labels, x.shape[1], ignore_index, user)
    counts = labels != ignore_index
    return np.where(counts, x[np.arange(len(x)), labels * counts], 0)


def counted_rows(labels: Array, ignore_index: int, mean: bool, dtype: np.dtype[np.floating]) -> Array:
    """The weight of each row in the loss."""
    counts = (labels != ignore_index).astype(dtype)
    return counts / np.maximum(counts.sum(), 1) if mean else counts


def cross_entropy_slope(z: Array, labels: Array, ignore_index: int, mean: bool) -> Array:
    """The gradient of `cross_entropy_op`: softmax(z) minus the one-hot labels, times each row's weight."""
    error = softmax(z) - label_mask(labels, z.shape[1])
    return error * counted_rows(labels, ignore_index, mean, z.dtype)[:, None]


@op(
    accumulates=True,
    z=lambda g, slope, z, labels, ignore_index, mean: slope * g,
    labels=None,
    residuals={"slope": cross_entropy_slope},
)
def cross_entropy_op(z: Array, labels: Array, ignore_index: int, mean: bool) -> Array:
    """−log softmax(z) at each row's label, summed or averaged over the rows that are not ignored."""
    shifted = z - peak(z, 1)
    chosen = at_labels(shifted, labels, ignore_index, "cross_entropy")
    exponentials, totals = exp_shifted(shifted, 1)
    weights = counted_rows(labels, ignore_index, mean, z.dtype)
    losses = np.where(labels != ignore_index, np.log(totals[:, 0]) - chosen, 0)
    slope = (exponentials / totals - label_mask(labels, z.shape[1])) * weights[:, None]
    return add_up(losses * weights, None), slope
