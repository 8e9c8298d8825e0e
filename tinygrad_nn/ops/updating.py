"""Changing parameters in place, outside the graph."""

from collections.abc import Sequence
from typing import Any

from ..engine import Array, replaceable


@replaceable
def update_entries(
    update: Any, coefficients: Sequence[float | None], p: Array, g: Array, averages: Sequence[Array]
) -> None:
    """Calls an optimiser's method `update`, which must treat each entry alone and must not use `self`."""
    update(p, g, averages, coefficients)
