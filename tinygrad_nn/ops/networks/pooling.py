"""Pooling, one place in the window at a time, for all windows at once.

The padding is ignored: it is never the largest entry, and adds nothing to a sum.
"""

import functools
import math
from typing import TypeAlias

import numpy as np

from ...engine import Array, op
from ..reductions import limits_of
from .windows import NO_PADDING, Padding, Pair, inside, padded, padded_shape, places

Geometry: TypeAlias = tuple[Pair, Pair, Padding, Pair]  # kernel, stride, padding, dilation


def pixels_of(x: Array, geometry: Geometry, outside: float = 0) -> list[Array]:
    """The `places` of the images, once they are padded with the value `outside`."""
    kernel, stride, padding, dilation = geometry
    images = x if padding == NO_PADDING else padded(x, padding, outside)
    return places(images, kernel, stride, dilation)


@op(x=lambda g, x, out, geometry: unpool(g, pool_winners(x, out, geometry), x.shape[2:], geometry))
def max_pool(x: Array, geometry: Geometry) -> Array:
    """The largest entry of each window. Among equals the first gets the gradient, as in PyTorch."""
    lowest, _ = limits_of(x.dtype)
    return functools.reduce(np.maximum, pixels_of(x, geometry, lowest), lowest)


@op(x=None, peaks=None)
def pool_winners(x: Array, peaks: Array, geometry: Geometry) -> Array:
    """The first place in each window, counted row by row, that holds the window's largest entry."""
    found = np.zeros_like(peaks, bool)
    winners = np.zeros_like(peaks, np.min_scalar_type(math.prod(geometry[0])))
    in_image = pixels_of(np.ones_like(x, bool, shape=(1, 1, *x.shape[2:])), geometry)
    for pixel, is_inside in zip(pixels_of(x, geometry), in_image, strict=True):
        found |= is_inside & ((pixel == peaks) | np.isnan(pixel))
        winners += ~found  # this counts the places before the winner
    return winners


@op(
    x=lambda g, winners, x_shape, geometry: unpool(g, winners, x_shape[2:], geometry),
    winners=None,
    linear=True,
)
def sum_pool(x: Array, winners: Array, geometry: Geometry) -> Array:
    """The sum of each window or, given `winners`, its entry at that place."""
    return sum(
        pixel if winners is None else np.where(winners == place, pixel, 0)
        for place, pixel in enumerate(pixels_of(x, geometry))
    )


@op(delta=lambda g, winners, geometry: sum_pool(g, winners, geometry), winners=None, linear=True)
def unpool(delta: Array, winners: Array, size: Pair, geometry: Geometry) -> Array:
    """Images of `size`, with each entry of `delta` added to its whole window, or to its winner alone."""
    kernel, stride, padding, dilation = geometry
    images = np.zeros_like(delta, shape=padded_shape(delta.shape[:2] + size, padding))
    for place, pixel in enumerate(places(images, kernel, stride, dilation)):
        pixel += delta if winners is None else np.where(winners == place, delta, 0)
    return inside(images, padding)
