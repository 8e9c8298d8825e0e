"""Fast forms of extremes. Those of sums are in sums.py."""

from functools import partial

from ..engine import Array, Axis, Function
from ..ops import reductions
from ..ops.reductions import extreme_rule
from .kernels import at_once
from .registry import forward_of, reference, vjp_of


def reduced(x: Array, reduce: Function, axis: Axis, keepdims: bool) -> Array:
    return reduce(x, axis, keepdims=keepdims)


def fused_extreme(reduce: Function, x: Array, axis: Axis, keepdims: bool) -> Array:
    return at_once(reduced, x, reduce, axis, keepdims)


def extreme_gradient(x: Array, g: Array, out: Array, axis: Axis) -> Array:
    """The rule with x first, because the size of the first argument decides whether it is fused."""
    return extreme_rule(g, x, out, axis)


for extreme in reductions.max, reductions.min:
    forward_of(extreme)(partial(fused_extreme, reference(extreme)))
    vjp_of(extreme, "x")(lambda g, x, out, axis: at_once(extreme_gradient, x, g, out, axis))
