"""Borders around an array."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...engine import Array, Tensor
from ..elementwise import cast
from ..indexing import getitem, scatter, setitem
from ..memory_order import copy, results_in_order
from ..shapes import along, broadcast_to, broadcast_to_op, concatenate, operand, resized
from .arranging import repeat_op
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
        raise ValueError(f"pad has the modes {modes}, and not {mode!r}.")
    if mode != "constant" and constant_values is not None:
        raise ValueError(f'constant_values goes with mode="constant", not {mode!r}.')
    widths = widths_by_axis(pad_width, x.ndim)
    if mode == "constant":
        return pad_with_constants(x, widths, constant_values)
    padded = x
    for axis, (before, after) in enumerate(widths):
        if before or after:
            start, end = borders(padded, axis, before, after, mode)
            padded = concatenate([start, padded, end], axis)
    return copy(x) if padded is x else padded


def widths_by_axis(pad_width: Any, ndim: int) -> list[list[int]]:
    """For each axis, how many entries go before and after."""
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis_index(axis, ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(ndim)]
    widths = np.broadcast_to(pad_width, (ndim, 2))
    if widths.dtype.kind not in "iu" or np.any(widths < 0):
        raise ValueError(f"pad_width must be whole numbers, none below 0, not {pad_width}.")
    return widths.tolist()


def borders(x: Array, axis: int, before: int, after: int, mode: str) -> list[Array]:
    """What goes before x along an axis, and what goes after it."""
    size = x.shape[axis]
    if size == 0:
        raise ValueError(f'Axis {axis} has no entries for mode "{mode}" to use. Pad it with constants.')
    if mode in STATISTICS:
        line = STATISTICS[mode](x, axis, keepdims=True)
        line = line if line.dtype == x.dtype else cast(np.round(line), x.dtype)
        return [repeat_op(line, before, axis), repeat_op(line, after, axis)]
    places = np.pad(np.arange(size), (before, after), mode)  # type: ignore[call-overload]
    return [getitem(x, *along(axis, source)) for source in (places[:before], places[before + size :])]


def pad_with_constants(x: Array, widths: list[list[int]], constants: Any) -> Array:
    shape = tuple(before + size + after for size, (before, after) in zip(x.shape, widths, strict=True))
    inside = [slice(before, before + size) for size, (before, _) in zip(x.shape, widths, strict=True)]
    if constants is None:
        return scatter(x, shape, *inside)
    constants = fitted_to(x, constants)
    if constants.ndim == 0:
        return setitem(broadcast_to_op(constants, shape), x, *inside)
    for axis, (sizes, pair) in enumerate(zip(widths, broadcast_to(constants, (x.ndim, 2)), strict=True)):
        shapes = [resized(x.shape, axis, size) for size in sizes]
        before, after = map(broadcast_to_op, pair, shapes)
        x = concatenate([before, x, after], axis)
    return x
