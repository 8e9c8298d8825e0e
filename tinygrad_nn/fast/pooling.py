"""Pooling of large images is compiled."""

import math

from ..engine import Array
from ..ops.networks.pooling import Geometry, max_pool, sum_pool, unpool
from ..ops.networks.windows import Pair
from .registry import forward_of, reference, rule_of, vjp_of
from .windows import by_loops


@forward_of(max_pool)
def compiled_max_pool(x: Array, geometry: Geometry) -> Array:
    return by_loops(max_pool, reference(max_pool), x.size, x, geometry)


@vjp_of(max_pool, "x")
def max_pool_rule(g: Array, x: Array, out: Array, geometry: Geometry) -> Array:
    rule = rule_of(max_pool, "x").function
    return by_loops(rule, rule, x.size, g, x, out, geometry)


@forward_of(sum_pool)
def compiled_sum_pool(x: Array, winners: Array, geometry: Geometry) -> Array:
    return by_loops(sum_pool, reference(sum_pool), x.size, x, winners, geometry)


@forward_of(unpool)
def compiled_unpool(delta: Array, winners: Array, size: Pair, geometry: Geometry) -> Array:
    entries = math.prod(delta.shape[:2] + size)
    return by_loops(unpool, reference(unpool), entries, delta, winners, size, geometry)
