"""The losses that earn a rule of their own, by speed or by stability. `nn.functional` offers them."""

import functools
from typing import Any

import numpy as np

from ...engine import Array, Shape, op
from ...engine.sums import add_up
from ...fast.kernels import MANY, by_tiles, fused, whole
from ..blocks import for_each_block, is_large
from ..elementwise import sigmoid
from ..probability import exp_shifted, peak, softmax, softplus_tail

RUN = 4096  # BLAS adds in sequence, so it is given runs short enough to stay accurate in float32


class LabelError(ValueError, IndexError):
    """A label names no class. PyTorch raises IndexError for that, so this is one too."""


@op(accumulates=True, x=lambda g, x, scale: x * (g * (2 * scale)), sample=lambda s: (s.broadcastable(), 0.3))
def sum_of_squares(x: Array, scale: float) -> Array:
    """scale · Σ x²."""
    if type(x) is not np.ndarray:
        return np.sum(x * x) * scale
    flat = x.ravel("K")
    if flat.size <= RUN:
        return flat.dot(flat) * scale
    rest = flat[: flat.size % RUN]
    runs = flat[rest.size :].reshape(-1, RUN)
    return (np.add.reduce(np.vecdot(runs, runs)) + rest.dot(rest)) * scale


def scaled_error(z: Array, y: Array, scale: Array) -> Array:
    return (sigmoid(z) - y) * scale


@op(
    accumulates=True,
    z=lambda g, z, y, scale: fused(scaled_error, z, y, g * scale),
    y=lambda g, z, scale: z * (g * -scale),
    sample=lambda s: (s.array("m n"), s.array("m n", (0, 1)), 0.5),
)
def logistic_loss(z: Array, y: Array, scale: float) -> Array:
    """−scale · Σ [y log σ(z) + (1 − y) log(1 − σ(z))], finite for any logit z."""
    if results := by_tiles(logistic_losses, z, y):
        return add_up(results[0], None) * scale
    if not is_large(z):
        return add_up(logistic_losses(z, y), None) * scale
    losses = np.empty_like(z, np.result_type(z, y))
    for_each_block(lambda z, y, out: np.copyto(out, logistic_losses(z, y)), z, y, losses)
    return add_up(losses, None) * scale


def logistic_losses(z: Array, y: Array) -> Array:
    losses = np.maximum(z, 0) - z * y
    losses += softplus_tail(z)
    return losses


def floored_log(x: Array) -> Array:
    return np.where(x == 0, -100, np.maximum(np.log(x + (x == 0)), -100))


@op(
    h=lambda g, h, y: g * (h - y) / np.maximum(h * (1 - h), 1e-12),
    y=lambda g, h: g * (floored_log(1 - h) - floored_log(h)),
    sample=lambda s: (s.array("m n", (0.1, 0.9)), s.array("m n", (0.1, 0.9))),
)
def log_loss(h: Array, y: Array) -> Array:
    """−[y log h + (1 − y) log(1 − h)] of probabilities, with value and slope finite at h = 0 and 1."""
    if ((h < 0) | (h > 1)).any():
        raise ValueError(
            "binary_cross_entropy takes probabilities, but the input is not all between 0 and 1. For "
            "logits, write binary_cross_entropy_with_logits."
        )
    if ((y < 0) | (y > 1)).any():
        raise ValueError("binary_cross_entropy takes targets between 0 and 1. For ±1, write (y + 1) / 2.")
    return (y - 1) * floored_log(1 - h) - y * floored_log(h)


@op(labels=None, sample=lambda s: (s.labels("m", "n"), s.size("n"), s.pick(None, 0), "The loss"))
def checked_labels(labels: Array, classes: int, ignore_index: int | None, user: str) -> Array:
    """The labels, once each is known to name a class. Being an op, it checks in a compiled step too."""
    labels = labels.astype(np.intp)
    wrong = (labels < 0) | (labels >= classes)
    if ignore_index is not None:
        wrong = wrong & (labels != ignore_index)
    if wrong.any():
        label = int(labels[wrong][0])
        repair = "If they count from 1, subtract 1." if label == classes else "Renumber them, or allow more."
        if classes == 1 and ignore_index is not None:
            repair = "For one logit an example, write binary_cross_entropy_with_logits."
        raise LabelError(
            f"{user} takes labels from 0 to {classes - 1} here, so {label} is out of range. {repair}"
        )
    return labels


@op(labels=None, sample=lambda s: (s.labels("m", "n"), s.size("n")))
def label_mask(labels: Array, classes: int) -> Array:
    """A new last axis that is True at each label. A label that names no class gives no True."""
    labels = np.expand_dims(labels, -1)
    return labels == np.arange(classes, like=labels)


def picked_rule(g: Array, labels: Array, ignore_index: int, x_shape: Shape) -> Array:
    counts = labels != ignore_index
    if type(g) is not np.ndarray or type(labels) is not np.ndarray:
        return label_mask(labels, x_shape[1]).astype(g.dtype) * (g * counts)[:, None]
    grad = np.zeros(x_shape, g.dtype)
    grad[counts, labels[counts].astype(np.intp)] = g[counts]
    return grad


@op(
    x=picked_rule,
    labels=None,
    sample=lambda s: (s.array("m n"), s.labels("m", "n"), s.pick(-100, 0), "The loss"),
)
def at_labels(x: Array, labels: Array, ignore_index: int, user: str) -> Array:
    """Each row's entry at its label, and 0 for a row that is ignored."""
    labels = checked_labels(labels, x.shape[1], ignore_index, user)
    counts = labels != ignore_index
    return np.where(counts, x[np.arange(len(x)), labels * counts], 0)


def counted_rows(labels: Array, ignore_index: int, mean: bool, dtype: Any) -> Array:
    """What each row weighs in the loss."""
    counts = (labels != ignore_index).astype(dtype)
    return counts / np.maximum(counts.sum(), 1) if mean else counts


def cross_entropy_slope(z: Array, labels: Array, ignore_index: int, mean: bool) -> Array:
    error = softmax(z) - label_mask(labels, z.shape[1])
    return error * counted_rows(labels, ignore_index, mean, z.dtype)[:, None]


@op(
    accumulates=True,
    z=lambda g, slope, z, labels, ignore_index, mean: fused(np.multiply, slope, g),
    labels=None,
    residuals={"slope": cross_entropy_slope},
    sample=lambda s: (s.array("m n"), s.labels("m", "n"), s.pick(-100, 0), s.pick(True, False)),
)
def cross_entropy_op(z: Array, labels: Array, ignore_index: int, mean: bool) -> Array:
    """−log softmax(z) at each row's label, summed or averaged over the rows that are not ignored."""
    rows, classes = z.shape
    is_many = type(z) is np.ndarray and z.nbytes >= MANY
    if is_many and (results := whole(any_rows_count, z, labels, ignore_index, mean)):
        return results[0][()], results[1]
    if type(z) is type(labels) is np.ndarray and z.size and not 0 <= ignore_index < classes:
        try:
            return every_row_counts(z, labels, 1 / rows if mean else 1.0)
        except ValueError:  # some label names no class
            pass
    return any_rows_count(z, labels, ignore_index, mean)


def any_rows_count(z: Array, labels: Array, ignore_index: int, mean: bool) -> tuple[Array, Array]:
    shifted = z - peak(z, 1)
    chosen = at_labels(shifted, labels, ignore_index, "cross_entropy")
    exponentials, totals = exp_shifted(shifted, 1)
    weights = counted_rows(labels, ignore_index, mean, z.dtype)
    losses = np.where(labels != ignore_index, np.log(totals[:, 0]) - chosen, 0)
    slope = (exponentials / totals - label_mask(labels, z.shape[1])) * weights[:, None]
    return add_up(losses * weights, None), slope


def every_row_counts(z: Array, labels: Array, weight: float) -> tuple[Array, Array]:
    """The usual case of `softmax_loss`, in as few NumPy calls as it can be."""
    if not is_large(z) or z.shape[1] == 1:
        losses, slope = losses_and_slope(z, labels, weight)
        return np.add.reduce(losses) * weight, slope
    losses, slope = np.empty((len(z), 1), z.dtype), np.empty_like(z)

    def on_block(z: Array, labels: Array, losses: Array, slope: Array) -> None:
        losses[:, 0], slope[...] = losses_and_slope(z, labels[:, 0], weight)

    for_each_block(on_block, z, labels[:, None], losses, slope)
    return losses.sum() * weight, slope


@functools.cache
def limits(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    return np.finfo(dtype).min, np.finfo(dtype).tiny


def losses_and_slope(z: Array, labels: Array, weight: float) -> tuple[Array, Array]:
    # NumPy pays for each short run of memory, so with few classes each class gets a run of its own.
    (rows, classes), (lowest, tiny) = z.shape, limits(z.dtype)
    order: Any = "C" if classes <= 32 and classes <= rows else "F"
    scores = z.T.copy(order)
    flat = scores.ravel(order)
    places = np.ravel_multi_index((labels, np.arange(rows)), (classes, rows), "raise", order)
    scores -= np.maximum.reduce(scores, 0, initial=lowest)
    chosen = flat[places]
    np.exp(flat, flat)
    totals = np.add.reduce(scores, 0, initial=tiny)  # a wholly masked row gives no NaN
    scores *= weight / totals
    flat[places] -= weight
    return np.log(totals) - chosen, scores.T
