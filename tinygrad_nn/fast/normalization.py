"""Normalisation is fused on large arrays."""

from functools import partial

from ..ops.networks.normalization import centred, layer_norm_op, mean_square, rescaled
from .fusion import fuse, fuse_rule
from .kernels import at_once, fused

by_rows = partial(fused, by_rows=True)

fuse(centred, mean_square, how=at_once)
fuse(rescaled)
fuse_rule(rescaled, "x")
fuse_rule(rescaled, "factor", at_once)
fuse(layer_norm_op, how=by_rows)
fuse_rule(layer_norm_op, "x", by_rows)
fuse_rule(layer_norm_op, "weight", at_once)
