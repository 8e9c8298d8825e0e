"""Normalisation is fused on large arrays. On small ones, BLAS finds the means."""

from functools import partial

import numpy as np

from ..engine import Array
from ..ops.networks.normalization import centred, layer_norm_op, mean_square, rescaled, row_means
from .fusion import fuse, fuse_rule
from .kernels import at_once, fused
from .registry import forward_of, reference
from .sums import ones

by_rows = partial(fused, by_rows=True)

fuse(centred, mean_square, how=at_once)
fuse(rescaled)
fuse_rule(rescaled, "x")
fuse_rule(rescaled, "factor", at_once)
fuse(layer_norm_op, how=by_rows)
fuse_rule(layer_norm_op, "x", by_rows)
fuse_rule(layer_norm_op, "weight", at_once)


@forward_of(row_means)
def means_by_blas(x: Array, y: Array = None) -> Array:
    """A dot product needs no temporary array."""
    if type(x) is not np.ndarray or x.dtype.char not in "fd":
        return reference(row_means)(x, y)
    sums = x @ ones(x.shape[-1], x.dtype) if y is None else np.vecdot(x, y)
    return sums[..., None] / x.shape[-1]
