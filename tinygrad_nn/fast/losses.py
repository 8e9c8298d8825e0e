"""Large losses are fused. A small cross-entropy is computed in as few NumPy calls as possible."""

import functools
from typing import Literal

import numpy as np

from ..engine import Array
from ..ops.networks.losses import cross_entropy_op, logistic_losses, scaled_error, sum_of_squares
from .fusion import fuse
from .kernels import at_once, is_large, whole
from .registry import forward_of, reference
from .thresholds import FEW_CLASSES

fuse(logistic_losses, scaled_error)
fuse(sum_of_squares, how=at_once)


@forward_of(cross_entropy_op)
def cross_entropy(z: Array, labels: Array, ignore_index: int, mean: bool) -> tuple[Array, Array]:
    forward = reference(cross_entropy_op)
    if type(z) is type(labels) is np.ndarray and z.size:
        if is_large(z) and (results := whole(forward, z, labels, ignore_index, mean)):
            return results[0][()], results[1]
        if not 0 <= ignore_index < z.shape[1]:
            try:
                return every_row_counts(z, labels, 1 / len(z) if mean else 1.0)
            except ValueError:  # some label names no class
                pass
    return forward(z, labels, ignore_index, mean)


finfo = functools.cache(np.finfo)


def every_row_counts(z: Array, labels: Array, weight: float) -> tuple[Array, Array]:
    """The cross-entropy and its gradient, where no row is ignored and each has this weight."""
    # NumPy is slow on short runs of memory, so with few classes each class gets a run of its own.
    rows, classes = z.shape
    limits = finfo(z.dtype)
    order: Literal["C", "F"] = "C" if classes <= FEW_CLASSES and classes <= rows else "F"
    scores = z.T.copy(order)
    flat = scores.ravel(order)
    places = np.ravel_multi_index((labels, np.arange(rows)), (classes, rows), "raise", order)
    scores -= np.maximum.reduce(scores, 0, initial=limits.min)
    chosen = flat[places]
    np.exp(flat, flat)
    totals = np.add.reduce(scores, 0, initial=limits.tiny)  # a wholly masked row gives no NaN
    scores *= weight / totals
    flat[places] -= weight
    return np.add.reduce(np.log(totals) - chosen) * weight, scores.T
