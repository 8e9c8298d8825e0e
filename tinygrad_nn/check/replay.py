"""A recorded function, which can be run again with some of its values moved or its steps changed."""

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeGuard, TypeVar

import numpy as np

from ..capture.names import Recording
from ..engine import Array
from ..ir import Program, Step, Value
from ..transforms import vjp
from .differences import EPSILON
from .known_ops import ADD, DETACH, DIVIDE, LOG, VIEWS

Item = TypeVar("Item")
Changes = Mapping[Step, Callable[..., Array]]  # functions that run in place of the steps' ops
UNCHANGED: Changes = {}
LARGEST_GUARD = 1e-5


def number(x: object) -> float | None:
    """The value of a Python number, or of an array with one entry, among a step's arguments."""
    x = x.example if isinstance(x, Value) else x
    is_number = isinstance(x, int | float | np.number) or (isinstance(x, np.ndarray) and x.size == 1)
    return float(np.asarray(x).item()) if is_number else None


def is_array(x: object) -> TypeGuard[Value]:
    """Whether it is a Value with more than one entry."""
    return isinstance(x, Value) and x.example.size > 1


def stops_gradient(step: Step) -> bool:
    return step.op is DETACH or not step.tracking


def groups_by(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """The items with equal keys, in the order in which each key first appears."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def fails_at_zero(step: Step, value: Value) -> bool:
    return step.op is LOG or (step.op is DIVIDE and step.args[1] is value)


def plus(function: Callable[..., Array], offset: Array, *args: Array) -> Array:
    return function(*args) + offset


def other_term(left_out: int, *terms: Array) -> Array:
    return terms[1 - left_out]


class Replay:
    """The part of a recording that leads to `outputs`. Random draws keep the values that they had."""

    def __init__(self, recording: Recording, outputs: Iterable[Value]) -> None:
        self.recording = recording
        self.outputs = list(outputs)
        self.inputs = recording.inputs
        self.sites = recording.sites
        self.steps = [step for step in recording.program.needed_for(self.outputs).steps if not step.op.random]
        self.program = Program(self.steps)
        self.float_steps = [step for step in self.steps if step.out.dtype.kind == "f"]
        users: dict[Value, list[Step]] = {value: [] for value in self.outputs}
        users |= self.program.users()
        self.users = {value: list(dict.fromkeys(steps)) for value, steps in users.items()}  # x * x is one use

    def after(self, values: Iterable[Value]) -> Program:
        """The steps that compute these values, or that depend on them."""
        affected = self.program.downstream(values)
        return Program([step for step in self.steps if step.out in affected])

    def before(self, value: Value) -> set[Value]:
        """The value, and all that it is computed from."""
        return self.program.upstream([value])

    def varying_with(self, sources: Iterable[Value]) -> set[Value]:
        """The sources, and all that is computed from their entries."""
        return self.recording.program.downstream(sources, lambda step: not step.op.reads_only_shape)

    def moving(self, values: list[Value], changes: Changes = UNCHANGED) -> Callable[[Iterable[Array]], Array]:
        """The first output, as a function of an offset to each of the values."""
        program = self.after(values + [step.out for step in changes])
        output = self.outputs[0]

        def run(offsets: Iterable[Array]) -> Array:
            given = {}
            shifted = dict(changes)
            for value, offset in zip(values, offsets, strict=True):
                if (step := value.step) and not step.op.random:
                    shifted[step] = functools.partial(plus, changes.get(step, step.op), offset)
                else:
                    given[value] = value.example + offset
            return program.run(given, shifted).get(output, output.example)

        return run

    def gradients(
        self, values: list[Value], upstream: Array, changes: Changes = UNCHANGED
    ) -> dict[Value, Array]:
        """The engine's gradient of the first output with respect to each of the values."""
        _, pullback = vjp(self.moving(values, changes), [np.zeros(value.shape) for value in values])
        return dict(zip(values, pullback(upstream.reshape(self.outputs[0].shape))[0], strict=True))

    @functools.cached_property
    def epsilon(self) -> float:
        """The machine epsilon of the least precise floats in it."""
        dtypes = {step.out.dtype for step in self.float_steps}
        return max((float(np.finfo(dtype).eps) for dtype in dtypes), default=EPSILON)

    def rounded_differently(self, seed: int) -> Changes:
        """Changes that move each result in its last digits, to show how much of a gradient is rounding."""
        rng = np.random.default_rng(seed)

        def perturbed(step: Step, *args: Array) -> Array:
            return step.op(*args) * (1 + 2 * self.epsilon * rng.uniform(-1, 1, step.out.shape))

        return {step: functools.partial(perturbed, step) for step in self.float_steps}

    def without_guards(self) -> Changes:
        """Changes that leave out each tiny constant that only keeps a log or a division away from zero."""
        changes = {}
        for step in self.steps:
            users = self.users[step.out]
            if step.op is ADD and users and all(fails_at_zero(user, step.out) for user in users):
                for i, arg in enumerate(step.args):
                    if 0 < (number(arg) or 0) <= LARGEST_GUARD and not getattr(arg, "step", None):
                        changes[step] = functools.partial(other_term, i)
        return changes

    @functools.cached_property
    def distances(self) -> dict[Value, int]:
        """The length of the longest path from each value to the outputs, not counting views."""
        distances = dict.fromkeys(self.outputs, 0)
        for step in reversed(self.steps):
            length = distances.get(step.out, 0) + (step.op not in VIEWS)
            for operand in step.operands:
                distances[operand] = max(distances.get(operand, 0), length)
        return distances

    def distance(self, values: Iterable[Value]) -> float:
        """The least of their distances. A value that the outputs do not depend on is infinitely far."""
        return min((self.distances.get(value, math.inf) for value in values), default=0)
