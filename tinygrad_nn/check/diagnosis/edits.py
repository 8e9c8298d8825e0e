"""The small edits that are tried on the user's recorded derivation, the likeliest first."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...engine import REGISTRY, Array
from ...ir import Step, Value
from ...ir.chains import depending_on, sigmoid
from ..problem import replaced
from ..replay import Replay, is_array
from .graph import Edit
from .operands import alternatives
from .paths import TOTALS, written
from .repairs import Repair
from .slopes import SLOPES
from .structure import is_square

OPPOSITES = {"add": ("subtract", "-", "+"), "subtract": ("add", "+", "-")}
ARITHMETIC = ("add", "subtract", "multiply", "divide")
# What is applied to a value that was used bare, how that is written, and the kind of the slip.
FORGOTTEN: list[tuple[Callable[[Array], Array], str, str]] = [
    (lambda x: 1 - x, "1 - {}", "wrong-derivative"),
    (np.exp, "exp({})", "wrong-operand"),
    (sigmoid, "sigmoid({})", "wrong-operand"),
    (np.tanh, "tanh({})", "wrong-operand"),
]
LINKS = [
    (np.multiply, "missing-derivative", "it is multiplied by {} too"),
    (np.divide, "missing-derivative", "it is divided by {} too"),
    (np.add, "missing-term", "{} is added"),
    (np.subtract, "missing-term", "{} is subtracted"),
]
MOST_TURNS = 8  # of a loop, for every subset of them to be tried
Group = tuple[Step, ...]  # one step, or those that an expression makes as a loop goes round


def with_arg(step: Step, position: int, new: Any) -> Step:
    return dataclasses.replace(step, args=replaced(step.args, (position,), new))


def applied_to(value: Value, function: Callable[[Array], Array], step: Step) -> Callable[..., Array]:
    """The step's op, given the function of the value wherever it was given the value."""
    return lambda *args: step.op(
        *[function(x) if a is value else x for a, x in zip(step.args, args, strict=True)]
    )


def followed_by(op: Callable[..., Array], value: Value, step: Step) -> Edit:
    return Edit(lambda other, *args: op(step.op(*args), other), (value, *step.args))


class Edits:
    """For the `output` of the derivation in `replay`. `cost` is the recorded cost, if there is one."""

    def __init__(self, replay: Replay, output: Value, cost: Replay | None) -> None:
        self.replay, self.cost = replay, cost
        self.position = {step.out: i for i, step in enumerate(replay.recording.program.steps)}
        self.feeding, inputs = replay.before(output), list(replay.recording.inputs.values())
        self.named = [value for value in [*inputs, *self.position] if value.name]
        self.varying = depending_on(replay.recording.program, filter(is_array, inputs))
        loops: dict[Any, list[Step]] = {}
        for step in replay.steps:
            # One call of np.dot or np.c_ may be several steps, so the shapes tell them apart too.
            for key in (replay.recording.sites[step], (replay.recording.sites[step], step.out.shape)):
                loops.setdefault(key, []).append(step)
        alike = [steps for steps in loops.values() if len({step.out.shape for step in steps}) == 1]
        self.looped = {step for steps in alike if len(steps) > 1 for step in steps}
        groups = dict.fromkeys(tuple(steps) for steps in reversed(loops.values()))
        groups |= dict.fromkeys((step,) for steps in list(groups) if len(steps) <= 4 for step in steps)
        self.groups = [group for group in groups if any(step.out in self.feeding for step in group)]

    def precedes(self, value: Value, step: Step) -> bool:
        return self.position.get(value, -1) < self.position[step.out]

    def guesses(self) -> Iterator[Repair]:
        proposers = [self.settings, self.resets, self.branches, self.arithmetic]
        proposers += [self.transposes, self.operands, self.links]
        for propose, group in itertools.product(proposers, self.groups):
            yield from (self.of_one_turn(repair, group) for repair in propose(group))
        yield from self.aliases()
        yield from self.functions()
        yield from self.costs_values()

    def of_one_turn(self, repair: Repair, group: Group) -> Repair:
        """Says so, if the edit is made on only one of the times that its line runs."""
        if len(group) > 1 or group[0] not in self.looped:
            return repair
        return repair._replace(story=f"{repair.story} on one turn of the loop")

    def aliases(self) -> Iterator[Repair]:
        """`dscores = scores` for `dscores = probs` is no step, and shows in each later use."""
        named = [value for value in self.position if value.name and is_array(value)]
        for wrong, right in itertools.combinations(named, 2):
            users = self.replay.users.get(wrong, []) if wrong.shape == right.shape else []
            later = [step for step in users if self.precedes(right, step)]
            if len(later) > 1:
                swapped = {s: Edit(s.op, tuple(right if x is wrong else x for x in s.args)) for s in later}
                yield Repair("wrong-operand", f"{right.name} is used in place of {wrong.name}", swapped)

    def settings(self, group: Group) -> Iterator[Repair]:
        step, name = group[0], group[0].op.name
        edits: dict[Step, Any]
        if name in TOTALS:
            for axis in {0, 1, None} - {step.args[1]}:
                yield Repair(
                    "shape", f"the sum runs over axis={axis}", {s: with_arg(s, 1, axis) for s in group}
                )
            if not step.args[2]:
                yield Repair("shape", "the sum has keepdims=True", {s: with_arg(s, 2, True) for s in group})
            other = REGISTRY["sum" if name == "mean" else "mean"]
            story = "the mean is a sum" if name == "mean" else "the sum is a mean"
            yield Repair("scale", story, {s: dataclasses.replace(s, op=other) for s in group})
        if name in ("getitem", "setitem"):
            changes: dict[str, Callable[[Any, int], Any]] = {
                "the slice starts one place later": lambda part, length: shifted(part, length, 1),
                "the slice starts one place earlier": lambda part, length: shifted(part, length, -1),
                "nothing is flipped": lambda part, _: slice(None) if getattr(part, "step", 1) == -1 else part,
            }
            for story, change in changes.items():
                edits = {s: with_index(s, change) for s in group}
                if any(new is not old for new, old in zip(edits[step].args, step.args, strict=True)):
                    yield Repair("layout", story, edits)
        if name in ("concatenate", "stack") and len({len(s.args) for s in group}) == 1:
            for i, j in itertools.combinations(range(min(len(step.args) - 1, 6)), 2):
                edits = {s: with_arg(with_arg(s, i, s.args[j]), j, s.args[i]) for s in group}
                yield Repair(
                    "layout", f"{written(step.args[i])} and {written(step.args[j])} change places", edits
                )
        if name == "setitem":
            edits = dict.fromkeys(group, lambda x, new, *index: added_at(x, new - x[index[:-1]], index[:-1]))
            yield Repair("overwrite", "np.add.at is used: += counts a repeated index once", edits)
            edits = dict.fromkeys(group, lambda x, value, *index: added_at(x, value, index[:-1]))
            yield Repair("overwrite", "it adds, with += or np.add.at, where now it assigns", edits)

    def resets(self, group: Group) -> Iterator[Repair]:
        """A running total that is read, and then added to again."""
        totals, users = {step.out for step in group}, self.replay.users
        if group[0].op.name == "add":
            late = [s for s in group if s.args[0] in totals and len(users[s.args[0]]) > 1]
            if late:
                story = f"{written(late[0].args[0])} starts from zero again after each use"
                yield Repair("extra-term", story, dict.fromkeys(late, lambda total, term: term))

    def branches(self, group: Group) -> Iterator[Repair]:
        """A sum over a loop, to which the cost adds on only some turns."""
        if (
            group[0].op.name == "add"
            and 1 < len(group) <= MOST_TURNS
            and self.cost
            and self.cost.recording.decisions
        ):
            story = "this is skipped on the turns of the loop that the cost's `if` or `max` leaves out"
            for count in range(1, len(group)):
                for turns in itertools.combinations(group, count):
                    yield Repair("missing-derivative", story, dict.fromkeys(turns, lambda total, term: total))

    def arithmetic(self, group: Group) -> Iterator[Repair]:
        step, name = group[0], group[0].op.name
        if name in OPPOSITES:
            other, right, wrong = OPPOSITES[name]
            edits = {s: dataclasses.replace(s, op=REGISTRY[other]) for s in group}
            yield Repair("sign", f"{right} is written for {wrong}", edits)
        if name == "subtract":
            yield Repair(
                "sign", "the difference is taken the other way", dict.fromkeys(group, lambda x, y: y - x)
            )
        if name == "power" and isinstance(exponent := step.args[1], int | float):
            for new in (exponent + 1, exponent - 1, -exponent):
                edits = {s: with_arg(s, 1, new) for s in group}
                yield Repair("wrong-derivative", f"the exponent is {new} in place of {exponent}", edits)
        if name not in ARITHMETIC:
            return
        for i in (1, 0) if name in ("add", "multiply") else (1,):
            dropped, edits = step.args[i], dict.fromkeys(group, lambda *args, i=i: args[1 - i])  # type: ignore[arg-type]
            if name in OPPOSITES:
                yield Repair("extra-term", f"the term {written(dropped)} is left out", edits)
            elif isinstance(dropped, Value) and (is_array(dropped) or dropped in self.varying):
                kind = "extra-derivative" if self.is_a_slope(dropped) else "unknown"
                yield Repair(kind, f"the factor {written(dropped)} is left out", edits)
            else:
                yield Repair("scaled-term", f"the constant factor {written(dropped)} is left out", edits)

    def is_a_slope(self, factor: Value) -> bool:
        sources = [value.example for value in self.replay.before(factor) if value.shape == factor.shape]
        return any(np.allclose(slope(1.0 * x), factor.example) for x in sources for _, _, slope in SLOPES)

    def transposes(self, group: Group) -> Iterator[Repair]:
        step = group[0]
        for i, arg in enumerate(step.args):
            if is_square(arg):
                edits = {s: lambda *args, s=s, i=i: s.op(*replaced(args, (i,), args[i].T)) for s in group}
                yield Repair("transpose", f"{written(arg)} is transposed", edits)
        if step.op.name == "matmul":
            yield Repair(
                "transpose", "the product's factors change places", dict.fromkeys(group, lambda x, y: y @ x)
            )

    def operands(self, group: Group) -> Iterator[Repair]:
        for i in range(min(len(step.args) for step in group)):
            used = [step.args[i] for step in group]
            if not all(isinstance(value, Value) for value in used):
                continue
            for others in alternatives(self.replay, used):
                turns = zip(group, used, others, strict=True)
                swaps = [(s, old, new) for s, old, new in turns if new is not old and self.precedes(new, s)]
                if swaps and swaps[0][2].name:
                    right, wrong = written(swaps[0][2]), written(swaps[0][1])
                    story = f"{right} is used in place of {wrong}"
                    story = f"another step's {right} is used" if right == wrong else story
                    yield Repair(
                        "wrong-operand", story, {step: with_arg(step, i, new) for step, _, new in swaps}
                    )

    def links(self, group: Group) -> Iterator[Repair]:
        """A link of the chain rule, or a term, that was left out."""
        if group[0].op.name not in (*ARITHMETIC, "matmul"):
            return
        known = [value for value in self.named if value in self.varying and self.precedes(value, group[-1])]
        for name in dict.fromkeys(value.name for value in known):
            held = [value for value in known if value.name == name]
            latest = {s: value for s in group for value in held if self.precedes(value, s)}
            for op, kind, story in LINKS if len(latest) == len(group) else ():
                yield Repair(kind, story.format(name), {s: followed_by(op, latest[s], s) for s in group})

    def functions(self) -> Iterator[Repair]:
        """`z` for `sigmoid(z)`, in one expression or in all."""
        for (function, text, kind), group in itertools.product(FORGOTTEN, self.groups):
            for i in range(min(len(step.operands) for step in group)):
                if (value := group[0].operands[i]) not in self.varying or value.dtype.kind != "f":
                    continue
                name = written(value, is_operand=True)
                story = f"{text.format(name)} is used in place of {name}"
                yield Repair(kind, story, {s: applied_to(s.operands[i], function, s) for s in group})
                if len(users := self.replay.users[value]) > 1 and users[0] is group[0]:
                    yield Repair(kind, story, {s: applied_to(value, function, s) for s in users})

    def costs_values(self) -> Iterator[Repair]:
        """A forward pass that the derivation repeats, but not as the cost has it."""
        steps = [step for step in self.replay.steps if step.out in self.feeding and step.out in self.varying]
        for step, right in itertools.product(steps, self.cost.steps if self.cost else []):
            is_alike = step.op is right.op and step.out.shape == right.out.shape
            if is_alike and not np.array_equal(step.out.example, right.out.example):
                story = f"{written(step.out)} is computed as the cost computes it"
                yield Repair("wrong-operand", story, {step: Edit(np.asarray, (right.out,))})


def shifted(part: Any, length: int, by: int) -> Any:
    """A slice of the same length, one place along, where there is room."""
    if not isinstance(part, slice) or part.step not in (None, 1):
        return part
    start, stop, _ = part.indices(length)
    return slice(start + by, stop + by) if start + by >= 0 and stop + by <= length else part


def with_index(step: Step, change: Callable[[Any, int], Any]) -> Step:
    """`change` is given each part of the index, and the length of its axis."""
    first = 1 if step.op.name == "getitem" else 2
    parts = zip(step.args[first:], step.args[0].shape, strict=False)
    index = [change(part, length) for part, length in parts]
    return dataclasses.replace(step, args=(*step.args[:first], *index, *step.args[first + len(index) :]))


def added_at(x: Array, value: Array, index: tuple[Any, ...]) -> Array:
    total = np.array(x)
    np.add.at(total, index, value)
    return total
