"""Groups a graph's nodes: the calls of modules, and steps that repeat. A group is boxed or folded."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine import Node
from .survey import Survey

SCREEN = 12  # ops that can be read side by side
FEWEST_REPEATS, LONGEST_STEP, MOST_FOLDS = 4, 300, 12


@dataclass(eq=False)
class Group:
    """One call of a module, or some repeated steps. It is drawn as a box, or as one card if it is folded."""

    title: str
    members: list[Node]  # the ops inside it, at any depth, oldest first
    parent: Group | None = None
    folded: bool = False
    steps: int = 0  # how many repeats it folds
    module: Any = None

    def at_first_step(self, node: Node) -> Node:
        """Returns the node of the first repeat that corresponds to this one."""
        return self.members[self.members.index(node) % (len(self.members) // self.steps)]

    @property
    def level(self) -> int:
        return 0 if self.parent is None else self.parent.level + 1


Unit = Node | Group  # what one card stands for


class Folding:
    """Decides which groups are folded. `group_of` maps a node to the innermost group that contains it."""

    def __init__(self, survey: Survey, depth: int | None, fold_repeats: bool) -> None:
        self.survey = survey
        self.group_of: dict[Node, Group] = {}
        self.parameters: dict[int, dict[Node, str]] = {}
        self.first_inputs: dict[Group, set[Node]] = {}
        self.ops = [node for node in survey.nodes if node.op is not None]
        modules = self.find_modules()
        deepest = max((group.level + 1 for group in modules), default=0)
        for level in range(deepest, min(deepest, 1) - 1, -1) if depth is None else [depth]:
            for group in modules:
                group.folded = group.level >= level
            if len(self.units()) <= SCREEN // 2:
                break
        for _ in range(MOST_FOLDS if fold_repeats else 0):
            if len(self.units()) <= SCREEN or not self.fold_longest_repeat():
                break
        self.place_leaves()

    def unit(self, node: Node) -> Unit:
        """Returns what is drawn for a node: the outermost folded group around it, or the node itself."""
        drawn: Unit = node
        group = self.group_of.get(node)
        while group is not None:
            drawn, group = group if group.folded else drawn, group.parent
        return drawn

    def units(self) -> list[Unit]:
        return list(dict.fromkeys(map(self.unit, self.ops)))

    def box(self, unit: Unit) -> Group | None:
        """Returns the innermost group around a unit."""
        return unit.parent if isinstance(unit, Group) else self.group_of.get(unit)

    def find_modules(self) -> list[Group]:
        """Returns one group for each call of a module. A call made during another is nested in it."""
        calls: dict[int, tuple[Any, int]] = {}
        for node in self.ops:  # a module with several results is done when the last one is
            calls |= {start: (module, node.order) for module, start in node.calls if node.order < start}
        groups: list[Group] = []
        waiting = sorted(calls)
        running: list[tuple[int, Group]] = []
        for node in self.ops:
            while waiting and waiting[-1] > node.order:
                start = waiting.pop()
                running = [(end, group) for end, group in running if end < start]
                module, end = calls[start]
                groups.append(Group(type(module).__name__, [], running[-1][1] if running else None))
                groups[-1].module = module
                running.append((end, groups[-1]))
            running = [(end, group) for end, group in running if end <= node.order]
            for _, group in running:
                group.members.append(node)
                self.group_of[node] = group
        return groups

    def fold_longest_repeat(self) -> bool:
        """Leaves the last step of the longest run in a box, and folds the steps before it into one."""
        units = self.units()
        kinds: dict[Any, int] = {}
        codes = np.array([kinds.setdefault(self.signature(unit), len(kinds)) for unit in units])
        start, period, steps = longest_repeat(codes)
        if steps < FEWEST_REPEATS:
            return False
        start, steps = self.align(units, start, period, steps, codes)
        parts = [units[start + i * period : start + (i + 1) * period] for i in range(steps)]
        outer = self.common_box([unit for part in parts for unit in part])
        earlier = self.enclose(f"steps 1 to {steps - 1:,}", [u for part in parts[:-1] for u in part], outer)
        earlier.folded, earlier.steps = True, steps - 1
        self.enclose(f"step {steps:,} of {steps:,}", parts[-1], outer)
        return True

    def signature(self, unit: Unit) -> Any:
        """Returns a key that is equal for the corresponding units of two repeats."""
        if isinstance(unit, Group):
            return unit if unit.steps else (unit.title, len(unit.members))
        return unit.op, unit.shape

    def align(
        self, units: list[Unit], start: int, period: int, steps: int, codes: np.ndarray
    ) -> tuple[int, int]:
        """Returns the start and the number of the steps, shifted so that few values cross between them."""
        place = {node: i for i, unit in enumerate(units) for node in nodes_of(unit)}
        last_uses = [
            max((place[user] for node in nodes_of(unit) for user in self.survey.users[node]), default=0)
            for unit in units[start : start + 2 * period]
        ]

        def whole_steps(shift: int) -> int:
            end = start + steps * period
            return steps - (not np.array_equal(codes[end : end + shift], codes[start : start + shift]))

        def crossings(shift: int) -> int:
            return sum(use >= start + period + shift for use in last_uses[shift : period + shift])

        shift = min(range(period), key=lambda shift: (-whole_steps(shift), crossings(shift), -shift))
        return start + shift, whole_steps(shift)

    def boxes_around(self, unit: Unit) -> list[Group]:
        """Returns the groups that contain a unit, outermost first."""
        box = self.box(unit)
        return [] if box is None else [*self.boxes_around(box), box]

    def common_box(self, units: list[Unit]) -> Group | None:
        """Returns the innermost group that contains all these units."""
        paths = [self.boxes_around(unit) for unit in units]
        shared = [boxes[0] for boxes in zip(*paths, strict=False) if len(set(boxes)) == 1]
        return shared[-1] if shared else None

    def enclose(self, title: str, units: list[Unit], outer: Group | None) -> Group:
        """Returns a new group inside `outer`, around these units and the groups wholly within them."""
        group = Group(title, [node for unit in units for node in nodes_of(unit)], outer)
        inside, skip = set(group.members), 0 if outer is None else outer.level + 1
        for unit in units:
            boxes = [box for box in self.boxes_around(unit)[skip:] if box is not group]
            whole = [box for box in boxes if box.members[0] in inside and box.members[-1] in inside]
            top = whole[0] if whole else unit
            if isinstance(top, Group):
                top.parent = group
            else:
                self.group_of[top] = group
        return group

    def place_leaves(self) -> None:
        """Puts a parameter in its module's group, and a leaf that only a fold uses in that fold."""
        for node in self.survey.nodes:
            if node.op is None:
                units = list(dict.fromkeys(map(self.unit, self.survey.users[node])))
                is_in_a_fold = len(units) == 1 and isinstance(units[0], Group)
                box: Any = units[0] if is_in_a_fold else self.common_box(units)
                while box is not None and not (box.steps or node in self.parameters_of(box.module)):
                    box = box.parent
                if box is not None and not (box.steps and node in self.inputs_of_first_step(box)):
                    self.group_of[node] = box

    def inputs_of_first_step(self, fold: Group) -> set[Node]:
        """Returns the leaves other than parameters that the first step reads. They stay visible."""
        if fold not in self.first_inputs:
            first = fold.members[: len(fold.members) // fold.steps]
            owned = {p for node in first for p in self.parameters_of(self.group_of[node].module)}
            inputs = {parent for node in first for parent in self.survey.parents(node)} - owned
            self.first_inputs[fold] = {n for n in inputs if n.op is None and self.survey.value(n) is not None}
        return self.first_inputs[fold]

    def parameters_of(self, module: Any) -> dict[Node, str]:
        """Returns the nodes of a module's parameters, with their names. A fold of repeats has no module."""
        if id(module) not in self.parameters:
            named = () if module is None else module.named_parameters()
            self.parameters[id(module)] = {p._node or p._constant: name for name, p in named}
        return self.parameters[id(module)]


def nodes_of(unit: Unit) -> list[Node]:
    return unit.members if isinstance(unit, Group) else [unit]


def longest_repeat(codes: np.ndarray) -> tuple[int, int, int]:
    """Returns the start, the period and the number of steps of the run that would fold the most units."""
    best, most_folded = (0, 1, 0), 0
    for period in range(1, min(LONGEST_STEP, len(codes) // FEWEST_REPEATS) + 1):
        breaks = np.flatnonzero(np.concatenate([[True], codes[period:] != codes[:-period], [True]]))
        longest = np.argmax(np.diff(breaks))
        steps = int(breaks[longest + 1] - breaks[longest] - 1) // period + 1
        if steps >= FEWEST_REPEATS and (steps - 1) * period > most_folded:
            best, most_folded = (int(breaks[longest]), period, steps), (steps - 1) * period
    return best
