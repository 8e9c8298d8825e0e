"""Borders around an array."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...engine import Array, Tensor
from ..elementwise import cast
from ..indexing import getitem, scatter
from ..memory_order import copy, results_in_order
from ..shapes import along, broadcast_to, broadcast_to_op, concatenate, operand, resized
from .selecting import fitted_to

__all__ = ["pad"]

COPYING_MODES = ("edge", "wrap", "reflect", "symmetric")
STATISTICS: dict[str, Callable[..., Any]] = {
    "mean": np.mean,
    "median": np.median,
    "maximum": np.max,
    "minimum": np.min,
}


@results_in_order("A")
def pad(x: Array, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Tensor:
    """x with a border: of constants, of its own entries ("edge", "reflect"...) or of their "mean"...

    >>> np.pad(tn.Tensor([1, 2, 3]), 1)
    Tensor([0, 1, 2, 3, 0])
    >>> tn.grad(lambda x: np.pad(x, 1, "reflect").sum())(np.ones(3))  # b, a, b, c, b
    array([1., 3., 1.])
    """
    x = operand(x)
    if mode not in (modes := ("constant", *COPYING_MODES, *STATISTICS)):
        raise ValueError(f"pad's mode must be one of {modes}, not {mode!r}.")
    widths = widths_by_axis(pad_width, x.ndim)
    if constant_values is not None:
        if mode != "constant":
            raise ValueError(f'constant_values needs mode="constant", not {mode!r}.')
        constant_values = broadcast_to(fitted_to(x, constant_values), (x.ndim, 2))
    elif mode == "constant":
        return pad_with_zeros(x, widths)
    padded = x
    for axis, sizes in enumerate(widths):
        if any(sizes):
            start, end = borders(padded, axis, sizes, mode, constant_values)
            padded = concatenate([start, padded, end], axis)
    return copy(x) if padded is x else padded


def widths_by_axis(pad_width: Any, ndim: int) -> list[list[int]]:
    """For each axis, how many entries go before and after."""
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis_index(axis, ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(ndim)]
    widths = np.broadcast_to(pad_width, (ndim, 2))
    if widths.dtype.kind not in "iu" or np.any(widths < 0):
        raise ValueError(f"pad_width must hold integers of 0 or more, not {pad_width}.")
    return widths.tolist()


def borders(x: Array, axis: int, widths: list[int], mode: str, constants: Array) -> list[Array]:
    """What goes before x along an axis, and what goes after it."""
    size = x.shape[axis]
    before = widths[0]
    if mode == "constant":
        fills = constants[axis]
    elif size == 0:
        raise ValueError(f'Axis {axis} has no entries for mode "{mode}" to use. Pad it with constants.')
    elif mode in STATISTICS:
        line = STATISTICS[mode](x, axis, keepdims=True)
        fills = [line if line.dtype == x.dtype else cast(np.round(line), x.dtype)] * 2
    else:
        places = np.pad(np.arange(size), widths, mode)  # type: ignore[call-overload]
        return [getitem(x, *along(axis, source)) for source in (places[:before], places[before + size :])]
    return [broadcast_to_op(fill, resized(x.shape, axis, n)) for fill, n in zip(fills, widths, strict=True)]


def pad_with_zeros(x: Array, widths: list[list[int]]) -> Array:
    shape = []
    inside = []
    for size, (before, after) in zip(x.shape, widths, strict=True):
        shape.append(before + size + after)
        inside.append(slice(before, before + size))
    return scatter(x, tuple(shape), *inside)
