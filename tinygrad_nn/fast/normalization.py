"""Normalisation is fused on large arrays."""

from ..ops.networks.normalization import normalised, variance
from .fusion import fuse, fuse_rule
from .kernels import along_axes, at_once

fuse(normalised, variance, how=along_axes)
fuse_rule(normalised, "x", along_axes)
fuse_rule(normalised, "weight", at_once)
