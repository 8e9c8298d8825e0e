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
    title: str
    members: list[Node]  # the ops inside it, at any depth, oldest first
    parent: Group | None = None
    folded: bool = False
    steps: int = 0  # how many repeats it folds
    module: Any = None

    def at_first_step(self, node: Node) -> Node:
        return self.members[self.members.index(node) % (len(self.members) // self.steps)]

    @property
    def level(self) -> int:
        return 0 if self.parent is None else self.parent.level + 1


class Folding:
    """`home` maps a node to the innermost group that it is in."""

    def __init__(self, survey: Survey, depth: int | None, fold_repeats: bool) -> None:
        self.survey = survey
        self.home: dict[Node, Group] = {}
        self.parameters: dict[int, set[Node]] = {}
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
        self.house_leaves()

    def unit(self, node: Node) -> Node | Group:
        """What is drawn for a node: the outermost folded group around it, or itself."""
        drawn: Node | Group = node
        group = self.home.get(node)
        while group is not None:
            drawn, group = group if group.folded else drawn, group.parent
        return drawn

    def units(self) -> list[Node | Group]:
        return list(dict.fromkeys(map(self.unit, self.ops)))

    def box(self, unit: Node | Group) -> Group | None:
        return unit.parent if isinstance(unit, Group) else self.home.get(unit)

    def find_modules(self) -> list[Group]:
        """One group for each call of a module. Calls nest as their spans of time do."""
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
                self.home[node] = group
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

    def signature(self, unit: Node | Group) -> Any:
        if isinstance(unit, Group):
            return unit if unit.steps else (unit.title, len(unit.members))
        return unit.op, unit.shape

    def align(self, units: list[Any], start: int, period: int, steps: int, codes: Any) -> tuple[int, int]:
        """Cuts the steps where the fewest values cross from one to the next."""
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

    def boxes_around(self, unit: Node | Group) -> list[Group]:
        boxes = [self.box(unit)]
        while boxes[-1] is not None:
            boxes.append(boxes[-1].parent)
        return [box for box in boxes[::-1] if box is not None]

    def common_box(self, units: list[Any]) -> Group | None:
        paths = [self.boxes_around(unit) for unit in units]
        shared = [boxes[0] for boxes in zip(*paths, strict=False) if len(set(boxes)) == 1]
        return shared[-1] if shared else None

    def enclose(self, title: str, units: list[Any], outer: Group | None) -> Group:
        """A new group inside `outer`. It takes over the boxes that lie wholly within it."""
        group = Group(title, [node for unit in units for node in nodes_of(unit)], outer)
        inside, skip = set(group.members), 0 if outer is None else outer.level + 1
        for unit in units:
            boxes = [box for box in self.boxes_around(unit)[skip:] if box is not group]
            whole = [box for box in boxes if box.members[0] in inside and box.members[-1] in inside]
            top = whole[0] if whole else unit
            if isinstance(top, Group):
                top.parent = group
            else:
                self.home[top] = group
        return group

    def house_leaves(self) -> None:
        """A parameter goes with its module, and what only a fold of repeats uses goes into that."""
        for node in self.survey.nodes:
            if node.op is None:
                units = list(dict.fromkeys(map(self.unit, self.survey.users[node])))
                is_in_a_fold = len(units) == 1 and isinstance(units[0], Group)
                box: Any = units[0] if is_in_a_fold else self.common_box(units)
                while box is not None and not (box.steps or node in self.parameters_of(box.module)):
                    box = box.parent
                if box is not None and not (box.steps and node in self.starters(box)):
                    self.home[node] = box

    def starters(self, fold: Group) -> set[Node]:
        """What goes into the first step from outside any module: that stays in sight."""
        if fold not in self.first_inputs:
            first = fold.members[: len(fold.members) // fold.steps]
            owned = {p for node in first for p in self.parameters_of(self.home[node].module)}
            inputs = {parent for node in first for parent in self.survey.parents(node)} - owned
            self.first_inputs[fold] = {n for n in inputs if n.op is None and self.survey.value(n) is not None}
        return self.first_inputs[fold]

    def parameters_of(self, module: Any) -> set[Node]:
        if module is not None and id(module) not in self.parameters:
            self.parameters[id(module)] = {p._node or p._constant for p in module.parameters()}
        return self.parameters.get(id(module), set())


def nodes_of(unit: Node | Group) -> list[Node]:
    return unit.members if isinstance(unit, Group) else [unit]


def longest_repeat(codes: np.ndarray) -> tuple[int, int, int]:
    """Where the run that would fold the most away starts, how long its step is, and how many it has."""
    best, most_folded = (0, 1, 0), 0
    for period in range(1, min(LONGEST_STEP, len(codes) // FEWEST_REPEATS) + 1):
        breaks = np.flatnonzero(np.concatenate([[True], codes[period:] != codes[:-period], [True]]))
        longest = np.argmax(np.diff(breaks))
        steps = int(breaks[longest + 1] - breaks[longest] - 1) // period + 1
        if steps >= FEWEST_REPEATS and (steps - 1) * period > most_folded:
            best, most_folded = (int(breaks[longest]), period, steps), (steps - 1) * period
    return best
