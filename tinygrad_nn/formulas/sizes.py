"""Finds which axes of the inputs can grow, and which must grow together, by trying it."""

import itertools
from collections.abc import Callable, Collection, Iterator
from typing import Any

from ..capture.names import Path
from .atoms import Atom, Kind
from .resizing import FINISHED, Axis, Growth, Trial, grown, lengths


class Size(Atom):
    """The symbol for a size that is free to change. It is the length of `axis`, and others grow with it."""

    axis: Axis
    growth: Growth  # for each 1 that it grows by


def general_lengths(inputs: dict[str, Any], sizes: list[Size]) -> dict[Axis, Any]:
    """Each length, as a formula in the sizes."""
    found: dict[Axis, Any] = lengths(inputs)
    for size in sizes:
        for axis, rate in size.growth.items():
            found[axis] += rate * (size - size.example)
    return found


def free_sizes(cost: Callable[..., Any], inputs: dict[str, Any], first: Collection[Path]) -> list[Size]:
    """Grows one axis, and then any others that let the cost run past the op at which it fails.

    An axis of length 1 stays as it is, since it may be there to broadcast. Sizes are read from the
    inputs in `first` where there is a choice. A size is labelled if the cost has a variable for it.
    """
    length = {axis: value for axis, value in lengths(inputs).items() if value > 1}
    axes = sorted(length, key=lambda axis: (length[axis], axis.number is not None, axis.path not in first))
    wholes = Trial(cost, inputs).wholes
    sizes: list[Size] = []

    def is_placed(axis: Axis) -> bool:
        return any(axis in size.growth for size in sizes)

    def additions(value: int, growth: Growth) -> Iterator[Growth]:
        others = sorted(
            (axis for axis in axes if axis not in growth and length[axis] >= value), key=is_placed
        )
        yield from ({axis: 1} for axis in others)
        for axis in others:
            rate, remainder = divmod(length[axis], value)
            if rate > 1 and not remainder:
                yield {axis: rate}

    def search(seed: Axis, growth: Growth) -> None:
        value = length[seed]
        trial = Trial(cost, grown(inputs, growth))
        while trial.progress != FINISHED:
            for more in additions(value, growth):
                attempt = Trial(cost, grown(inputs, growth | more))
                if attempt.progress > trial.progress:
                    break
            else:
                return
            growth |= more
            trial = attempt
        names = (name for name, n in wholes.items() if n == value and trial.wholes.get(name) == value + 1)
        size = Size(Kind.SIZE, label=next(names, None), example=value, axis=seed, growth=growth)
        # In p[range(len(y)), y], p can grow without y, but y cannot grow without p. They are one size.
        sizes[:] = [*(other for other in sizes if other.axis not in growth), size]

    # Each axis is first tried alone. In a recurrent net, for example, adding axes one at a time makes no
    # progress, so the remaining axes of equal length are then grown together.
    groups = [[axis] for axis in axes] + [list(equal) for _, equal in itertools.groupby(axes, length.get)]
    for group in groups:
        if unplaced := list(itertools.filterfalse(is_placed, group)):
            search(unplaced[0], dict.fromkeys(unplaced, 1))
    return sizes
