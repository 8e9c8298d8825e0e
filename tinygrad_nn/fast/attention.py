"""Attention with many scores is compiled whole, so that the scores stay in the cache."""

from ..engine import Array
from ..ops.networks.attention import block_back, block_forward, self_attention, through_heads
from .fusion import fuse
from .kernels import MANY, Function, as_returned, at_once, whole


def on_block(function: Function, query: Array, key: Array, *others: Array) -> Array:
    """As `at_once`, but it is the matrix of scores that must be large."""
    if len(query) * len(key) * query.itemsize >= MANY and (results := whole(function, query, key, *others)):
        return as_returned(results)
    return function(query, key, *others)


fuse(self_attention, through_heads, how=at_once)
fuse(block_forward, block_back, how=on_block)
