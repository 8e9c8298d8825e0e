"""Checks on what layers are given. Each error names the layer."""

import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ..engine import Array, Shape
from ..ops.conversions import holds
from .module import Module

Sizes = int | Sequence[int]  # one for all axes, or one for each
Layout = tuple[int | str, ...]  # a shape in which a name, such as "batch", stands for any size
WHOLE = int, np.integer


def per_axis(layer: str, name: str, value: Any, axes: int, least: int = 1) -> Shape:
    """A whole number for each axis, from one for all or from a sequence."""
    if type(value) is int and value >= least:
        return (value,) * axes
    values = tuple(value) if isinstance(value, tuple | list) else (value,)
    if len(values) not in (1, axes) or not all(isinstance(n, WHOLE) and n >= least for n in values):
        or_several = f", or {axes} of them" if axes > 1 else ""
        raise ValueError(
            f"{layer}'s {name} must be a whole number of {least} or more{or_several}, not {value!r}."
        )
    return tuple(map(int, values)) * (axes // len(values))


def check_counts(layer: object, **counts: int) -> None:
    """Refuses any that is not a positive whole number."""
    for name, value in counts.items():
        if not isinstance(value, WHOLE) or value < 1:
            raise ValueError(
                f"{type(layer).__name__}'s {name} must be a whole number of 1 or more, not {value!r}."
            )


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {[*choices]}, not {value!r}.")


def check_probability(name: str, p: float) -> None:
    if holds((p < 0) | (p > 1) | (p != p)):
        raise ValueError(f"{name} must be a probability, from 0 to 1, not {p}.")


def common_shape(*shapes: Shape) -> Shape | None:
    """The shape that they broadcast to, or None if they do not."""
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None


def title(layer: Module | str) -> str:
    """A layer's name and settings, for a message."""
    return layer if isinstance(layer, str) else f"{type(layer).__name__}({layer.extra_repr()})"


def wrong_shape(
    layer: Module | str, wanted: object, given: Array, what: str = "input", repair: str = ""
) -> ValueError:
    """The error to raise for an array of the wrong shape."""
    return ValueError(
        f"{title(layer)} takes {what} of shape {wanted}, but got shape {given.shape}. {repair}".strip()
    )


def check_shape(
    layer: Module | str, x: Array, *layouts: Layout, what: str = "input", repair: str = ""
) -> None:
    """Refuses an array that has none of these layouts."""
    if not fits(x.shape, layouts):
        raise wrong_shape(layer, " or ".join(map(str, layouts)).replace("'", ""), x, what, repair)


@functools.lru_cache(maxsize=256)
def fits(shape: Shape, layouts: tuple[Layout, ...]) -> bool:
    return any(
        all(isinstance(wanted, str) or wanted == size for wanted, size in zip(layout, shape, strict=True))
        for layout in layouts
        if len(layout) == len(shape)
    )


def sequence_layouts(length: str, width: int, batch_first: bool) -> tuple[Layout, Layout]:
    """The layouts of a batch of sequences, and of a single sequence. `length` names their axis."""
    return ("batch", length, width) if batch_first else (length, "batch", width), (length, width)
