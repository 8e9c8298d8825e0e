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
RUN = 16  # entries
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


def sums_within_runs(x: Array, backwards: bool) -> tuple[Array, Array]:
    """Cuts each row into runs, and gives their running sums, by a triangle of ones, and their totals."""
    length = min(RUN, x.shape[-1])
    if spare := -x.shape[-1] % length:
        x = np.concatenate([x, np.zeros((*x.shape[:-1], spare), x.dtype)], -1)
    ones = np.tri(length, dtype=x.dtype)
    runs = (x.reshape(-1, length) @ (ones if backwards else ones.T)).reshape(*x.shape[:-1], -1, length)
    return runs, runs[..., 0 if backwards else -1]


def carried_over(runs: Array, carries: Array, length: int) -> Array:
    return (runs + carries[..., None]).reshape(*runs.shape[:-2], -1)[..., :length]


def sums_by_runs(x: Array, backwards: bool) -> Array:
    """Running sums along large rows, as machine code that need not wait for each step; or None.

    Each run carries on from just where the last ended, so that sums of positive numbers never fall.
    """
    if not is_bulky(x) or not (made := whole(sums_within_runs, x, backwards)):
        return None
    runs, totals = made
    if not np.isfinite(totals).all():  # 0 × ∞ has spread NaN to earlier entries
        return None
    if x.shape[-1] <= RUN:
        return runs.reshape(x.shape)
    order, carries = slice(None, None, -1 if backwards else 1), np.zeros_like(totals)
    np.cumsum(totals[..., order][..., :-1], -1, out=carries[..., order][..., 1:])
    return at_once(carried_over, runs, carries, x.shape[-1])


def accumulated(step: np.ufunc, x: Array, axis: int, backwards: bool = False) -> Array:
    order = along(axis, slice(None, None, -1 if backwards else 1))
    if type(x) is not np.ndarray or x.dtype.kind != "f" or x.size < FEW:
        return (x[order].cumsum(axis) if step is np.add else x[order].cumprod(axis))[order]
    if step is np.add and axis == x.ndim - 1 and (out := sums_by_runs(x, backwards)) is not None:
        return out
    out = np.empty_like(x)
    accumulate_into(out[order], x[order], step, axis)
    return out
