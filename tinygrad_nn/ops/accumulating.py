"""Quick ways to `np.cumsum` and its kin, whose own loops wait for each step before they begin the next."""

import itertools

import numpy as np

from ..engine import Array
from .blocks import share_out
from .kernels import at_once, whole
from .lookups import FEW
from .slabs import SHORT, along, for_each_slab, is_bulky

MANY_LINES = 256  # from which it is quicker to take one step on all lines at once
UNLOCKED = 512  # lines: `accumulate` frees the GIL only for over 500 of them, or for a single one
RUN = 8  # entries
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


def sums_within_runs(x: Array, length: int, backwards: bool) -> Array:
    """Cuts each row into runs of some length, and gives their running sums, by a triangle of ones."""
    if spare := -x.shape[-1] % length:
        x = np.concatenate([x, np.zeros((*x.shape[:-1], spare), x.dtype)], -1)
    ones = np.tri(length, dtype=x.dtype)
    return (x.reshape(-1, length) @ (ones if backwards else ones.T)).reshape(*x.shape[:-1], -1, length)


def totals_of_runs(x: Array, length: int, backwards: bool) -> Array:
    return sums_within_runs(x, length, backwards)[..., 0 if backwards else -1]


def carried_over(x: Array, carries: Array, length: int, backwards: bool) -> Array:
    """Working out the runs again is quicker than keeping them."""
    sums = sums_within_runs(x, length, backwards) + carries[..., None]
    return sums.reshape(*x.shape[:-1], -1)[..., : x.shape[-1]]


def is_finite(sums: Array) -> bool:
    """An ∞ times the triangle's zeros spreads NaN to all of its run, so one sum from each run tells."""
    return bool(np.isfinite(sums).all())


def sums_by_runs(x: Array, backwards: bool) -> Array:
    """Running sums along large rows, as machine code that need not wait for each step; or None.

    Each run carries on from just where the last ended, so that sums of positive numbers never fall.
    """
    if x.shape[-1] <= 2 * RUN:  # one run will do
        made = whole(sums_within_runs, x, x.shape[-1], backwards)
        return made[0].reshape(x.shape) if made and is_finite(made[0][..., 0]) else None
    made = whole(totals_of_runs, x, RUN, backwards)
    if not (made and is_finite(made[0])):
        return None
    totals, order = made[0], slice(None, None, -1 if backwards else 1)
    carries = np.zeros_like(totals)
    np.cumsum(totals[..., order][..., :-1], -1, out=carries[..., order][..., 1:])
    return at_once(carried_over, x, carries, RUN, backwards)


def accumulated(step: np.ufunc, x: Array, axis: int, backwards: bool = False) -> Array:
    order = along(axis, slice(None, None, -1 if backwards else 1))
    if type(x) is not np.ndarray or x.dtype.kind != "f" or x.size < FEW:
        return (x[order].cumsum(axis) if step is np.add else x[order].cumprod(axis))[order]
    is_row_sum = step is np.add and axis == x.ndim - 1
    if is_row_sum and is_bulky(x) and (out := sums_by_runs(x, backwards)) is not None:
        return out
    out = np.empty_like(x)
    accumulate_into(out[order], x[order], step, axis)
    return out
