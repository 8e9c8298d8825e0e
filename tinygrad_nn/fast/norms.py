"""Euclidean norms that are handed to BLAS."""

import numpy as np

from ..engine import Array, Axis
from ..ops.linalg.norms import norm_op
from .registry import forward_of, reference


@forward_of(norm_op)
def norm_in_blas(x: Array, axis: Axis, keepdims: bool) -> Array:
    if axis is None and not keepdims and x.ndim:
        return np.linalg.norm(x)
    return reference(norm_op)(x, axis, keepdims)
