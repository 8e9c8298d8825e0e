"""Pooling of large images is compiled. On very small ones, max pooling's rule copies whole windows."""

import functools
import math

import numpy as np

from ..engine import Array, Shape
from ..ops.networks.pooling import Geometry, max_pool, pixels_of, sum_pool, unpool
from ..ops.networks.windows import NO_PADDING, Pair
from ..ops.shapes import positions
from .registry import forward_of, reference, rule_of, vjp_of
from .thresholds import FEW_POOLED
from .windows import by_loops


@forward_of(max_pool)
def compiled_max_pool(x: Array, geometry: Geometry) -> Array:
    return by_loops(max_pool, reference(max_pool), x.size, x, geometry)


@functools.lru_cache(maxsize=32)
def window_table(shape: Shape, geometry: Geometry) -> Array:
    """A row for each window, which holds the flat indices of its pixels."""
    pixels = pixels_of(positions(shape), geometry)
    return np.stack(pixels, -1).reshape(-1, len(pixels))


@vjp_of(max_pool, "x")
def max_pool_rule(g: Array, x: Array, out: Array, geometry: Geometry) -> Array:
    if type(g) is np.ndarray and geometry[2] == NO_PADDING and x.size * math.prod(geometry[0]) <= FEW_POOLED:
        table = window_table(x.shape, geometry)
        total = np.zeros(x.size, g.dtype)
        np.add.at(total, table[np.arange(len(table)), x.take(table).argmax(1)], g.ravel())
        return total.reshape(x.shape)
    rule = rule_of(max_pool, "x").function
    return by_loops(rule, rule, x.size, g, x, out, geometry)


@forward_of(sum_pool)
def compiled_sum_pool(x: Array, winners: Array, geometry: Geometry) -> Array:
    return by_loops(sum_pool, reference(sum_pool), x.size, x, winners, geometry)


@forward_of(unpool)
def compiled_unpool(delta: Array, winners: Array, size: Pair, geometry: Geometry) -> Array:
    entries = math.prod(delta.shape[:2] + size)
    return by_loops(unpool, reference(unpool), entries, delta, winners, size, geometry)
