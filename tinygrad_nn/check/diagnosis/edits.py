"""The small edits that are tried on the user's recorded derivation, the likeliest first."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...engine import Array
from ...ir import Step, Value
from ...ir.chains import sigmoid
from ..known_ops import (
    ADD,
    ADDITIVE,
    ARITHMETIC,
    CONCATENATE,
    GETITEM,
    IDENTITY,
    MATMUL,
    MEAN,
    MULTIPLY,
    POWER,
    SETITEM,
    STACK,
    SUBTRACT,
    SUM,
    TOTALS,
)
from ..replay import Replay, groups_by, is_array
from .expressions import written
from .known_derivatives import STANDARD
from .operands import alternatives
from .repairs import Repair
from .structure import is_square

# A function that may have been forgotten, how it is written, and the kind of that mistake.
FORGOTTEN_FUNCTIONS: list[tuple[Callable[[Array], Array], str, str]] = [
    (lambda x: 1 - x, "1 - {}", "wrong-derivative"),
    (np.exp, "exp({})", "wrong-operand"),
    (sigmoid, "sigmoid({})", "wrong-operand"),
    (np.tanh, "tanh({})", "wrong-operand"),
]
FORGOTTEN_OPERATIONS = [
    (np.multiply, "multiply by {} too", "missing-derivative"),
    (np.divide, "divide by {} too", "missing-derivative"),
    (np.add, "add {}", "missing-term"),
    (np.subtract, "subtract {}", "missing-term"),
]
MOST_ITERATIONS = 8  # of a loop, for every subset of them to be tried
Group = tuple[Step, ...]  # one step, or the steps that one expression makes in a loop
Edit = tuple[str, str, list[Step]]  # the fields of a Repair


def edited(step: Step, function: Callable[..., Array], *more: Value) -> Step:
    """The step, with any function in place of its op. That is given the step's arguments, and then `more`."""
    return Step(function, step.args + more, step.out)  # type: ignore[arg-type]


def with_op(steps: Iterable[Step], function: Callable[..., Array]) -> list[Step]:
    return [edited(step, function) for step in steps]


def with_args(step: Step, changes: dict[int, Any]) -> Step:
    """The step, with other arguments at some positions."""
    return Step(step.op, tuple(changes.get(i, arg) for i, arg in enumerate(step.args)), step.out)


def with_function(step: Step, function: Callable[[Array], Array], positions: list[int]) -> Step:
    """The step, with a function applied first to its arguments at these positions."""
    return edited(
        step, lambda *xs: step.op(*[function(x) if i in positions else x for i, x in enumerate(xs)])
    )


def followed_by(step: Step, operation: Callable[[Array, Array], Array], value: Value) -> Step:
    """The step, with its result combined with one more value."""
    return edited(step, lambda *xs: operation(step.op(*xs[:-1]), xs[-1]), value)


def positions_of(step: Step, value: Value) -> list[int]:
    return [i for i, arg in enumerate(step.args) if arg is value]


class Edits:
    """Proposes repairs for one `output` of the derivation. `cost` is the recorded cost, if there is one.

    A line inside a loop makes a step at each iteration. An edit is made to all of them, as it would be in
    the source, and in a short loop also to each one alone.
    """

    def __init__(self, derivation: Replay, output: Value, cost: Replay | None) -> None:
        self.derivation, self.cost, self.users = derivation, cost, derivation.users
        self.position = {step.out: i for i, step in enumerate(derivation.recording.program.steps)}
        self.needed, inputs = derivation.before(output), derivation.inputs.values()
        self.varying = derivation.varying_with(filter(is_array, inputs))
        self.named = [value for value in [*inputs, *self.position] if value.name and value in self.varying]
        loops: dict[object, list[Step]] = {}
        for step in derivation.steps:
            # One call of np.dot or np.c_ may be several steps, so they are also grouped by shape.
            for key in (derivation.sites[step], (derivation.sites[step], step.out.shape)):
                loops.setdefault(key, []).append(step)
        alike = [steps for steps in loops.values() if len({step.out.shape for step in steps}) == 1]
        self.looped = {step for steps in alike if len(steps) > 1 for step in steps}
        groups = list(map(tuple, reversed(loops.values())))
        groups += [(step,) for steps in groups if len(steps) <= 4 for step in steps]
        self.groups = [group for group in dict.fromkeys(groups) if any(s.out in self.needed for s in group)]

    def precedes(self, value: Value, step: Step) -> bool:
        """Whether the value exists when the step runs."""
        return self.position.get(value, -1) < self.position[step.out]

    def candidates(self) -> Iterator[Repair]:
        proposers = [settings, self.resets, self.branches, self.arithmetic]
        proposers += [transposes, self.operands, self.forgotten_operations]
        for propose, group in itertools.product(proposers, self.groups):
            when = " on one iteration of the loop" * (len(group) == 1 and group[0] in self.looped)
            yield from (Repair(kind, text + when, steps) for kind, text, steps in propose(group))
        yield from self.aliases()
        yield from self.forgotten_functions()
        yield from self.values_of_the_cost()

    def resets(self, group: Group) -> Iterator[Edit]:
        """A running total is read, and then added to again without being reset."""
        totals = {step.out for step in group}
        if group[0].op is ADD:
            late = [step for step in group if step.args[0] in totals and len(self.users[step.args[0]]) > 1]
            if late:
                text = f"reset {written(late[0].args[0])} to zero after each use"
                yield "extra-term", text, with_op(late, lambda total, term: term)

    def branches(self, group: Group) -> Iterator[Edit]:
        """A loop adds a term on every iteration, where the cost adds one on only some."""
        has_branches = self.cost and self.cost.recording.decisions
        if has_branches and group[0].op is ADD and len(group) <= MOST_ITERATIONS:
            text = "skip this on the iterations that the cost's `if` or `max` leaves out"
            for count in range(1, len(group)):
                for skipped in itertools.combinations(group, count):
                    yield "missing-derivative", text, with_op(skipped, lambda total, term: total)

    def arithmetic(self, group: Group) -> Iterator[Edit]:
        """A sign or an exponent is wrong, or there is one term or factor too many."""
        op, args = group[0].op, group[0].args
        if op is ADD:
            yield "sign", "write - instead of +", with_op(group, SUBTRACT)
        if op is SUBTRACT:
            yield "sign", "write + instead of -", with_op(group, ADD)
            yield "sign", "subtract in the other order", with_op(group, lambda x, y: y - x)
        if op is POWER and isinstance(exponent := args[1], int | float):
            for new in (exponent + 1, exponent - 1, -exponent):
                text = f"use the exponent {new} instead of {exponent}"
                yield "wrong-derivative", text, [with_args(step, {1: new}) for step in group]
        if op not in ARITHMETIC:
            return
        for i in (1, 0) if op in (ADD, MULTIPLY) else (1,):
            dropped, kind, what = args[i], "scaled-term", "constant factor"
            if op in ADDITIVE:
                kind, what = "extra-term", "term"
            elif isinstance(dropped, Value) and (is_array(dropped) or dropped in self.varying):
                kind, what = "extra-derivative" if self.is_derivative(dropped) else "unknown", "factor"
            yield (
                kind,
                f"remove the {what} {written(dropped)}",
                with_op(group, lambda *args, i=i: args[1 - i]),
            )

    def is_derivative(self, factor: Value) -> bool:
        """Whether it is a standard activation's derivative, at a value from which it is computed."""
        sources = [
            1.0 * value.example for value in self.derivation.before(factor) if value.shape == factor.shape
        ]
        return any(
            np.allclose(derivative(x), factor.example) for x in sources for _, _, derivative in STANDARD
        )

    def operands(self, group: Group) -> Iterator[Edit]:
        """One argument is the wrong variable, or is taken from the wrong iteration."""
        for i, used in enumerate(zip(*(step.args for step in group), strict=False)):
            if not all(isinstance(value, Value) for value in used):
                continue
            for others in alternatives(self.derivation, used):
                pairs = zip(group, others, strict=True)
                swaps = [(s, new) for s, new in pairs if new is not s.args[i] and self.precedes(new, s)]
                if swaps and swaps[0][1].name:
                    right, wrong = written(swaps[0][1]), written(swaps[0][0].args[i])
                    text = (
                        f"use another step's {right}" if right == wrong else f"use {right} instead of {wrong}"
                    )
                    yield "wrong-operand", text, [with_args(step, {i: new}) for step, new in swaps]

    def forgotten_operations(self, group: Group) -> Iterator[Edit]:
        """A factor of the chain rule, or a term, is in a variable that this expression does not use."""
        if group[0].op not in (*ARITHMETIC, MATMUL):
            return
        known = [value for value in self.named if self.precedes(value, group[-1])]
        for held in groups_by(known, lambda value: value.name):
            latest = {step: value for step in group for value in held if self.precedes(value, step)}
            for operation, text, kind in FORGOTTEN_OPERATIONS if len(latest) == len(group) else ():
                yield kind, text.format(held[0].name), [followed_by(s, operation, latest[s]) for s in group]

    def aliases(self) -> Iterator[Repair]:
        """`dscores = scores` in place of `dscores = probs` records no step, but changes each later use."""
        named = [value for value in self.position if value.name and is_array(value)]
        for wrong, right in itertools.combinations(named, 2):
            users = self.users.get(wrong, []) if wrong.shape == right.shape else []
            later = [step for step in users if self.precedes(right, step)]
            if len(later) > 1:
                steps = [with_args(step, dict.fromkeys(positions_of(step, wrong), right)) for step in later]
                yield Repair("wrong-operand", f"use {right.name} instead of {wrong.name}", steps)

    def forgotten_functions(self) -> Iterator[Repair]:
        """`z` is used in place of `sigmoid(z)`, in one expression or in all."""
        for (function, formula, kind), group in itertools.product(FORGOTTEN_FUNCTIONS, self.groups):
            for used in zip(*(step.operands for step in group), strict=False):
                if (value := used[0]) not in self.varying or value.dtype.kind != "f":
                    continue
                name, users = written(value, is_operand=True), self.users[value]
                options = [dict(zip(group, used, strict=True))]
                if len(users) > 1 and users[0] is group[0]:
                    options.append(dict.fromkeys(users, value))
                for uses in options:
                    steps = [with_function(s, function, positions_of(s, x)) for s, x in uses.items()]
                    yield Repair(kind, f"use {formula.format(name)} instead of {name}", steps)

    def values_of_the_cost(self) -> Iterator[Repair]:
        """The derivation repeats the forward pass, and computes one value differently from the cost."""
        steps = [
            step for step in self.derivation.steps if step.out in self.needed and step.out in self.varying
        ]
        for step, right in itertools.product(steps, self.cost.steps if self.cost else []):
            is_alike = step.op is right.op and step.out.shape == right.out.shape
            if is_alike and not np.array_equal(step.out.example, right.out.example):
                text = f"compute {written(step.out)} as the cost computes it"
                yield Repair("wrong-operand", text, [Step(IDENTITY, (right.out,), step.out)])


def settings(group: Group) -> Iterator[Edit]:
    """A sum, a slice, a concatenation or an assignment has the wrong axis, index or order."""
    op, args = group[0].op, group[0].args
    if op in TOTALS:
        for axis in {0, 1, None} - {args[1]}:
            yield "shape", f"sum over axis={axis}", [with_args(step, {1: axis}) for step in group]
        if not args[2]:
            yield "shape", "sum with keepdims=True", [with_args(step, {2: True}) for step in group]
        other = SUM if op is MEAN else MEAN
        yield "scale", f"use a {other.name} instead of a {op.name}", with_op(group, other)
    if op in (GETITEM, SETITEM):
        for text, change in INDEX_CHANGES.items():
            steps = [with_index(step, change) for step in group]
            if any(new is not old for new, old in zip(steps[0].args, args, strict=True)):
                yield "layout", text, steps
    if op in (CONCATENATE, STACK) and len({len(step.args) for step in group}) == 1:
        for i, j in itertools.combinations(range(min(len(args) - 1, 6)), 2):
            steps = [with_args(step, {i: step.args[j], j: step.args[i]}) for step in group]
            yield "layout", f"exchange {written(args[i])} and {written(args[j])}", steps
    if op is SETITEM:
        steps = with_op(group, lambda x, new, *index: added_at(x, new - x[index[:-1]], *index))
        yield "overwrite", "use np.add.at, since += counts a repeated index only once", steps
        yield "overwrite", "add with += or np.add.at instead of assigning", with_op(group, added_at)


def transposes(group: Group) -> Iterator[Edit]:
    """A square matrix lacks a transpose, or the factors of a product are in the wrong order."""
    for i, arg in enumerate(group[0].args):
        if is_square(arg):
            yield (
                "transpose",
                f"transpose {written(arg)}",
                [with_function(s, np.transpose, [i]) for s in group],
            )
    if group[0].op is MATMUL:
        yield "transpose", "exchange the product's factors", with_op(group, lambda x, y: y @ x)


def shifted(part: object, length: int, by: int) -> object:
    """A slice of the same length, moved by one place if there is room."""
    if not isinstance(part, slice) or part.step not in (None, 1):
        return part
    start, stop, _ = part.indices(length)
    return slice(start + by, stop + by) if start + by >= 0 and stop + by <= length else part


# Each is given one part of an index and the length of its axis, and returns the new part.
INDEX_CHANGES: dict[str, Callable[[object, int], object]] = {
    "start the slice one place later": partial(shifted, by=1),
    "start the slice one place earlier": partial(shifted, by=-1),
    "do not flip the array": lambda part, _: slice(None) if getattr(part, "step", 1) == -1 else part,
}


def with_index(step: Step, change: Callable[[object, int], object]) -> Step:
    first = 1 if step.op is GETITEM else 2
    parts = map(change, step.args[first:], step.args[0].shape)
    return with_args(step, dict(enumerate(parts, first)))


def added_at(x: Array, value: Array, *index: Any) -> Array:
    """As `setitem`, whose last argument is not part of the index, but it adds instead of assigning."""
    total = np.array(x)
    np.add.at(total, index[:-1], value)
    return total
