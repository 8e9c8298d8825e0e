"""Quick ways to `np.cumsum` and its kin, whose own loops wait for each step before they begin the next."""

import itertools
import math

import numpy as np

from ..engine import Array
from ..fast.kernels import at_once, compiler_for, whole
from .blocks import share_out
from .lookups import FEW
from .slabs import SHORT, along, for_each_slab, is_bulky

MANY_LINES = 256  # from which it is quicker to take one step on all lines at once
UNLOCKED = 512  # lines: `accumulate` frees the GIL only for over 500 of them, or for a single one
RUN = 8  # entries that machine code sums in one product
LONGEST_SUM = {"e": 2, "f": 4096}  # terms that float16 and float32 add up in their own type
LONG_LINE = 1 << 14  # entries, from which a line is worth a turn of its own


def accumulate_into(out: Array, x: Array, step: np.ufunc, axis: int) -> None:
    """`step.accumulate(x, axis, out=out)`, to the last bit."""
    length = x.shape[axis]
    is_across = length <= SHORT or abs(x.strides[axis]) >= MANY_LINES * x.itemsize

    def side_by_side(lines: Array, out: Array) -> None:
        out[...] = lines
        for earlier, later in itertools.pairwise(out.swapaxes(0, axis)):
            step(earlier, later, out=later)

    def one_by_one(lines: Array, out: Array) -> None:
        step.accumulate(lines, axis, out=out)

    if is_across and x.size >= MANY_LINES * length:
        for_each_slab(side_by_side, axis, x, out, lines=8 * MANY_LINES)
    elif is_bulky(x) and length >= LONG_LINE:
        lines, results = np.moveaxis(x, axis, -1), np.moveaxis(out, axis, -1)
        places = list(np.ndindex(lines.shape[:-1]))
        share_out(lambda i: step.accumulate(lines[places[i]], out=results[places[i]]), range(len(places)))
    else:
        for_each_slab(one_by_one, axis, x, out, is_slow=True, lines=UNLOCKED)


def sums_within(runs: Array, backwards: bool) -> Array:
    """The running sums along each short row of a matrix, as a product with a triangle of ones."""
    ones = np.tri(runs.shape[1], dtype=runs.dtype)
    return runs @ (ones if backwards else ones.T)


def totals_of(runs: Array, backwards: bool) -> Array:
    return sums_within(runs, backwards)[:, 0 if backwards else -1]


def carried_over(runs: Array, carries: Array, backwards: bool) -> Array:
    """Working out the sums again is quicker than keeping them."""
    return sums_within(runs, backwards) + carries


def is_finite(sums: Array) -> bool:
    """An ∞ times the triangle's zeros spreads NaN to all of its run, so one sum from each run tells."""
    return bool(np.isfinite(sums).all())


def sums_by_runs(x: Array, backwards: bool) -> Array:
    """Running sums along rows, cut into short runs that machine code works on side by side; or None.

    Each run carries on from just where the last ended, so that sums of positive numbers never fall.
    """
    *lead, length = x.shape
    if length <= 2 * RUN:  # one run will do
        made = whole(sums_within, x.reshape(-1, length), backwards)
        return made[0].reshape(x.shape) if made and is_finite(made[0][:, 0]) else None
    if spare := -length % RUN:
        if math.prod(lead) > UNLOCKED:  # sharing out the lines is quicker than padding them
            return None
        x = np.concatenate([x, np.zeros((*lead, spare), x.dtype)], -1)
    runs = x.reshape(-1, RUN)
    made = whole(totals_of, runs, backwards)
    if not (made and is_finite(made[0])):
        return None
    totals, order = made[0].reshape(*lead, -1), slice(None, None, -1 if backwards else 1)
    carries = np.zeros_like(totals)
    np.cumsum(totals[..., order][..., :-1], -1, out=carries[..., order][..., 1:])
    return at_once(carried_over, runs, carries.reshape(-1, 1), backwards).reshape(x.shape)[..., :length]


def accumulated(step: np.ufunc, x: Array, axis: int, backwards: bool = False) -> Array:
    if step is np.add and x.shape[axis] > LONGEST_SUM.get(x.dtype.char, math.inf):
        return accumulated(step, x.astype(np.float64), axis, backwards).astype(x.dtype)
    order = along(axis, slice(None, None, -1 if backwards else 1))
    if type(x) is not np.ndarray or x.dtype.kind != "f" or x.size < FEW:
        return (x[order].cumsum(axis) if step is np.add else x[order].cumprod(axis))[order]
    is_row_sum = step is np.add and axis == x.ndim - 1 and x.flags.c_contiguous
    if is_row_sum and is_bulky(x) and compiler_for((x,)) and (out := sums_by_runs(x, backwards)) is not None:
        return out
    out = np.empty_like(x)
    accumulate_into(out[order], x[order], step, axis)
    return out
