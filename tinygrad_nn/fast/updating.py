"""An optimiser's update in one pass over memory."""

from collections.abc import Sequence
from typing import Any

from ..engine import Array
from ..ops.updating import update_entries
from .kernels import by_tiles, is_large
from .registry import forward_of


def updated(*args: Any) -> tuple[Array, ...]:
    """A parameter and its averages after an update. A kernel takes those first, then g and the numbers."""
    *arrays, update, count = args
    update(None, arrays[0], arrays[count], arrays[1:count], arrays[count + 1 :])
    return tuple(arrays[:count])


@forward_of(update_entries)
def fused_update(
    update: Any, coefficients: Sequence[float | None], p: Array, g: Array, averages: Sequence[Array]
) -> None:
    if is_large(p):
        numbers = [None if x is None else p.dtype.type(x) for x in coefficients]  # so that none is built in
        count = 1 + len(averages)
        if by_tiles(updated, p, *averages, g, *numbers, update.__func__, count, in_place=count):
            return
    update(p, g, averages, coefficients)
