"""Fast forms of softmax and related functions."""

from ..ops.probability import log_softmax, log_total, softmax, softplus
from .fusion import fuse, fuse_rule
from .kernels import along_axes

fuse(softplus)
fuse(softmax, log_softmax, log_total, how=along_axes)
fuse_rule(softmax, "x", along_axes)
fuse_rule(log_softmax, "x", along_axes)
