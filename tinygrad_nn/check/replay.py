"""A recorded function, run again with some of its values moved."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeGuard, TypeVar

import numpy as np

from ..capture.names import Recording
from ..engine import Array
from ..ir import Line, Program, Step, Value
from ..transforms import vjp
from .differences import EPSILON

Item = TypeVar("Item")
Changes = Mapping[Step, Callable[..., Array]]
VIEWS = ("getitem", "reshape", "transpose", "cast")  # they only rearrange one array
LARGEST_GUARD = 1e-5


def number(x: Any) -> float | None:
    """The value of a Python number, or of an array with one entry, among a step's arguments."""
    x = x.example if isinstance(x, Value) else x
    is_number = isinstance(x, int | float | np.number) or (isinstance(x, np.ndarray) and x.size == 1)
    return float(np.asarray(x).item()) if is_number else None


def is_array(x: object) -> TypeGuard[Value]:
    """A Value with more than one entry."""
    return isinstance(x, Value) and x.example.size > 1


def is_cut(step: Step) -> bool:
    return step.op.name == "detach" or not step.tracking


def is_built_in(step: Step) -> bool:
    return step.op.forward.__module__.startswith("tinygrad_nn.")


def groups_by(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def fails_at_zero(step: Step, value: Value) -> bool:
    return step.op.name == "log" or (step.op.name == "divide" and step.args[1] is value)


class Replay:
    """The part of a recording that leads to `outputs`. Random draws keep the values that they had."""

    def __init__(self, recording: Recording, outputs: Iterable[Value]) -> None:
        self.recording, self.outputs = recording, list(outputs)
        self.steps = [step for step in recording.program.needed_for(self.outputs).steps if not step.op.random]
        self.program = Program(self.steps)
        self.inexact = [step for step in self.steps if step.out.dtype.kind == "f"]
        self.users: dict[Value, list[Step]] = {value: [] for value in self.outputs}
        for step in self.steps:
            for operand in dict.fromkeys(step.operands):
                self.users.setdefault(operand, []).append(step)

    def after(self, values: Iterable[Value], also: Iterable[Step] = ()) -> Program:
        """The steps that these values and steps lead to."""
        moved, changed, steps = set(values), set(also), []
        for step in self.steps:
            if step in changed or not moved.isdisjoint(step.operands):
                moved.add(step.out)
                steps.append(step)
        return Program(steps)

    def before(self, value: Value) -> set[Value]:
        """The value, and all that it is made from."""
        steps = self.program.needed_for([value]).steps
        return {value, *(operand for step in steps for operand in step.operands)}

    def moving(self, values: list[Value], changes: Changes | None = None) -> Callable[[Any], Array]:
        """The first output, as a function of an offset to each of the values."""
        changes = dict(changes or {})
        computed = {value.step for value in values if value.step is not None and not value.step.op.random}
        program = self.after(values, computed | changes.keys())

        def run(offsets: Any) -> Array:
            given, shifted = {}, dict(changes)
            for value, offset in zip(values, offsets, strict=True):
                if value.step in computed:
                    shifted[value.step] = functools.partial(
                        plus, changes.get(value.step, value.step.op), offset
                    )
                else:
                    given[value] = value.example + offset
            return program.run(given, shifted).get(self.outputs[0], self.outputs[0].example)

        return run

    def gradients(
        self, values: list[Value], upstream: Array, changes: Changes | None = None
    ) -> dict[Value, Array]:
        """By the engine's own backward pass."""
        _, pullback = vjp(self.moving(values, changes), [np.zeros(value.shape) for value in values])
        return dict(zip(values, pullback(upstream.reshape(self.outputs[0].shape))[0], strict=True))

    @functools.cached_property
    def epsilon(self) -> float:
        """Of the coarsest floats in it."""
        dtypes = {step.out.dtype for step in self.inexact}
        return max((float(np.finfo(dtype).eps) for dtype in dtypes), default=EPSILON)

    def rounded_differently(self, seed: int) -> Changes:
        """Moves each result by an ulp or two, which shows how much of a gradient is rounding error."""
        rng = np.random.default_rng(seed)

        def shaken(step: Step, *args: Any) -> Array:
            return step.op(*args) * (1 + 2 * self.epsilon * rng.uniform(-1, 1, step.out.shape))

        return {step: functools.partial(shaken, step) for step in self.inexact}

    def without_guards(self) -> Changes:
        """Leaves out each tiny constant that only keeps a logarithm or a division away from zero."""
        changes = {}
        for step in self.steps:
            users = self.users[step.out]
            if step.op.name == "add" and users and all(fails_at_zero(user, step.out) for user in users):
                for i, arg in enumerate(step.args):
                    if 0 < (number(arg) or 0) <= LARGEST_GUARD and getattr(arg, "step", None) is None:
                        changes[step] = functools.partial(lambda i, *args: args[1 - i], i)
        return changes

    @functools.cached_property
    def distances(self) -> dict[Value, int]:
        """The longest way from each value to the outputs, in steps that compute something."""
        distances = dict.fromkeys(self.outputs, 0)
        for step in reversed(self.steps):
            length = step.op.name not in VIEWS
            for operand in step.operands:
                distances[operand] = max(distances.get(operand, 0), distances.get(step.out, 0) + length)
        return distances

    def distance(self, values: Iterable[Value]) -> float:
        """Of the nearest. One that the outputs do not depend on is infinitely far."""
        return min((self.distances.get(value, math.inf) for value in values), default=0)

    def line(self, step: Step | None, outermost: bool = False) -> Line | None:
        """The user's line that made the step, or else the call that led there."""
        stack = self.recording.stacks.get(step, ()) if step else ()
        return stack[-1 if outermost else 0] if stack else None


def plus(function: Callable[..., Array], offset: Array, *args: Any) -> Array:
    return function(*args) + offset
