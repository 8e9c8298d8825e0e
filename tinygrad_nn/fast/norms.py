"""Euclidean norms that are handed to BLAS."""

import numpy as np

from ..engine import Array, Axis
from ..ops.linalg.norms import norm_op
from .registry import forward_of, reference


@forward_of(norm_op)
def norm_in_blas(x: Array, axis: Axis, keepdims: bool) -> Array:
    if axis is None and not keepdims and x.ndim:
        return np.linalg.norm(x)
    if type(x) is np.ndarray and x.ndim and axis in (-1, x.ndim - 1):
        lengths = np.sqrt(np.vecdot(x, x))
        return lengths[..., None] if keepdims else lengths
    return reference(norm_op)(x, axis, keepdims)
