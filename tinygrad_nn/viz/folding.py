"""Finds the steps that repeat in a computation, and decides which groups are boxed and which are folded."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..ir import Value
from .computation import Computation, Group, operands_of

SCREEN = 12  # ops that can be read side by side
FEWEST_REPEATS, LONGEST_STEP, MOST_FOLDS = 4, 300, 12


Unit = Value | Group  # what one card stands for


class Folding:
    """Decides which groups are folded. `box_of` maps a unit to the innermost group around it."""

    def __init__(self, computation: Computation, depth: int | None = None, fold_repeats: bool = True) -> None:
        self.computation = computation
        self.box_of: dict[Unit, Group | None] = {}
        levels = {}
        for group in computation.groups():
            self.box_of[group] = self.box_of.get(group.members[0])
            self.box_of |= dict.fromkeys(group.members, group)
            if group.title:
                levels[group] = len(self.boxes_around(group))
        deepest = max(levels.values(), default=0) + 1
        # By default, fold more and more levels until the graph is small, but leave the outermost one open.
        depths = range(deepest, 0, -1) if depth is None else [depth]
        for level in depths:
            for group in levels:
                group.folded = levels[group] >= level
            if len(self.units()) <= SCREEN // 2:
                break
        for _ in range(MOST_FOLDS if fold_repeats else 0):
            if len(self.units()) <= SCREEN or not self.fold_longest_repeat():
                break
        self.place_leaves()

    def unit(self, value: Value) -> Unit:
        """Returns what is drawn for a value: the outermost folded group around it, or the value itself."""
        return next((box for box in self.boxes_around(value) if box.folded), value)

    def units(self) -> list[Unit]:
        return list(dict.fromkeys(self.unit(step.out) for step in self.computation.program.steps))

    def fold_longest_repeat(self) -> bool:
        """Leaves the last step of the longest run in a box, and folds the steps before it into one."""
        units = self.units()
        kinds: dict[Any, int] = {}
        codes = np.array([kinds.setdefault(self.signature(unit), len(kinds)) for unit in units])
        if not (found := list(repeats(codes))):
            return False
        start, period, steps, spare = max(found, key=lambda run: (run.steps - 1) * run.period)
        start += self.best_shift(units, start, period, spare)
        end = start + steps * period
        outer = self.common_box(units[start:end])
        self.enclose(f"steps 1 to {steps - 1:,}", units[start : end - period], outer, steps - 1)
        self.enclose(f"step {steps:,} of {steps:,}", units[end - period : end], outer)
        return True

    def signature(self, unit: Unit) -> Any:
        """Returns a key that is equal for the corresponding units of two repeats."""
        if isinstance(unit, Group):
            return unit if unit.steps else (unit.title, len(unit.members))
        return unit.step and unit.step.op, unit.shape

    def best_shift(self, units: list[Unit], start: int, period: int, spare: int) -> int:
        """Returns where to start the steps, within the run's spare units, so that few values cross them."""
        place = {value: i for i, unit in enumerate(units) for value in values_of(unit)}

        def last_use(unit: Unit) -> int:
            users = self.computation.users
            return max((place[user.out] for value in values_of(unit) for user in users[value]), default=0)

        last_uses = list(map(last_use, units[start : start + 2 * period]))

        def crossings(first: int) -> int:
            return sum(use >= start + period + first for use in last_uses[first : first + period])

        return min(range(spare, -1, -1), key=crossings)

    def boxes_around(self, unit: Unit) -> list[Group]:
        """Returns the groups that contain a unit, outermost first."""
        box = self.box_of.get(unit)
        return [] if box is None else [*self.boxes_around(box), box]

    def common_box(self, units: list[Unit]) -> Group | None:
        """Returns the innermost group that contains all these units."""
        paths = [self.boxes_around(unit) for unit in units]
        shared = [boxes[0] for boxes in zip(*paths) if len(set(boxes)) == 1]
        return shared[-1] if shared else None

    def enclose(self, title: str, units: list[Unit], outer: Group | None, steps: int = 0) -> None:
        """Puts a group in `outer`, around these units and their whole groups. With steps, it is a fold."""
        group = Group(
            title, [value for unit in units for value in values_of(unit)], folded=steps > 0, steps=steps
        )
        self.box_of[group] = outer
        inside = set(group.members)
        skip = len(self.boxes_around(group))
        for unit in units:
            boxes = [box for box in self.boxes_around(unit)[skip:] if box is not group]
            whole = (box for box in boxes if box.members[0] in inside and box.members[-1] in inside)
            self.box_of[next(whole, unit)] = group

    def place_leaves(self) -> None:
        """Puts a parameter in its module's group, and a leaf that only a fold uses in that fold."""
        first_inputs = functools.cache(self.inputs_of_first_step)
        for value, users in self.computation.users.items():
            if not value.step:
                units = list(dict.fromkeys(self.unit(user.out) for user in users))
                is_in_a_fold = len(units) == 1 and isinstance(units[0], Group)
                box: Any = units[0] if is_in_a_fold else self.common_box(units)
                while box and not (box.steps or value in box.leaves):
                    box = self.box_of[box]
                if box and not (box.steps and value in first_inputs(box)):
                    self.box_of[value] = box

    def inputs_of_first_step(self, fold: Group) -> set[Value]:
        """Returns the leaves other than parameters that the first step reads. They stay visible."""
        first = fold.members[: len(fold.members) // fold.steps]
        owned = {p for value in first for p in self.boxes_around(value)[-1].leaves}
        inputs = set(operands_of(first)) - owned
        return {value for value in inputs if not value.step and self.computation.array(value) is not None}


def values_of(unit: Unit) -> list[Value]:
    return unit.members if isinstance(unit, Group) else [unit]


def title_of(unit: Unit) -> str:
    """It is empty for one value or one statement."""
    return unit.title if isinstance(unit, Group) else ""


class Run(NamedTuple):
    """Units that repeat: so many whole `steps` of `period` units, and then some `spare` units."""

    start: int
    period: int
    steps: int
    spare: int


def repeats(codes: np.ndarray) -> Iterator[Run]:
    """Yields the longest run of each period, if it has enough steps to fold."""
    for period in range(1, min(LONGEST_STEP, len(codes) // FEWEST_REPEATS) + 1):
        breaks = np.flatnonzero(np.r_[True, codes[period:] != codes[:-period], True])
        gaps = np.diff(breaks)
        steps, spare = divmod(int(gaps.max()) - 1 + period, period)
        if steps >= FEWEST_REPEATS:
            yield Run(breaks[gaps.argmax()], period, steps, spare)
