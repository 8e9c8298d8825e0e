"""Fast forms of softmax and related functions."""

from ..engine import Array, Function
from ..ops.probability import log_softmax, log_total, softmax, softplus
from .fusion import fuse, fuse_rule
from .kernels import fused, is_large


def by_rows(function: Function, x: Array, *others: Array) -> Array:
    """`function(x, *others)`, whose last argument is an axis. It is fused if that is the last axis."""
    if is_large(x) and others[-1] in (-1, x.ndim - 1):
        return fused(function, x, *others[:-1], -1, by_rows=True)
    return function(x, *others)


fuse(softplus)
fuse(softmax, log_softmax, log_total, how=by_rows)
fuse_rule(softmax, "x", by_rows)
fuse_rule(log_softmax, "x", by_rows)
