"""A program: a list of steps, each of which applies one op and makes one new value.

No value is ever assigned twice, so a program is also a graph whose steps are in topological order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..engine import Array, Op, Shape, Tensor, current_mode, tracking, wrap


class Line(NamedTuple):
    """A place in the user's source."""

    file: str
    number: int


@dataclass(eq=False)
class Value:
    """An array in a program. With no step behind it, it is an input or a constant."""

    example: Array = field(repr=False)  # what it held while the program was recorded
    step: Step | None = field(default=None, repr=False)
    name: str | None = None

    @property
    def shape(self) -> Shape:
        return self.example.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.example.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.example.dtype


@dataclass(eq=False)
class Step:
    """`out = op(*args)`. Arrays among the arguments are Values; numbers and settings stand as they are."""

    op: Op
    args: tuple[Any, ...]
    out: Value
    tracking: bool = True  # False if it ran under no_grad
    line: Line | None = None  # in the user's code
    operands: list[Value] = field(init=False, repr=False)  # the Values among the arguments

    def __post_init__(self) -> None:
        self.become(self.op, self.args)

    def become(self, op: Op, args: tuple[Any, ...]) -> None:
        """Makes the step compute the same value with another op or other arguments."""
        self.op = op
        self.args = args
        self.operands = [arg for arg in args if isinstance(arg, Value)]

    def args_with(self, replacement: Callable[[Value], Array]) -> tuple[Any, ...]:
        """Returns the arguments, with each Value among them replaced by the function's result for it."""
        return tuple([replacement(arg) if isinstance(arg, Value) else arg for arg in self.args])


@dataclass
class Program:
    """Steps in the order in which they ran, and the analyses that passes share."""

    steps: list[Step] = field(default_factory=list)

    def needed_for(self, outputs: Iterable[Value]) -> Program:
        """Returns the program without the steps that these outputs do not depend on."""
        needed = self.upstream(outputs)
        return Program([step for step in self.steps if step.out in needed])

    def users(self) -> dict[Value, list[Step]]:
        """Returns the steps that read each value, in order, once for each time that they read it."""
        users: dict[Value, list[Step]] = {}
        for step in self.steps:
            for operand in step.operands:
                users.setdefault(operand, []).append(step)
        return users

    def upstream(self, outputs: Iterable[Value]) -> set[Value]:
        """Returns the outputs, and every value that they depend on."""
        found = set(outputs)
        for step in reversed(self.steps):
            if step.out in found:
                found.update(step.operands)
        return found

    def downstream(self, sources: Iterable[Value], through: Callable[[Step], bool] = bool) -> set[Value]:
        """Returns the sources, and every value that depends on them by steps for which `through` holds."""
        found = set(sources)
        for step in self.steps:
            if not found.isdisjoint(step.operands) and through(step):
                found.add(step.out)
        return found

    def run(
        self, given: Mapping[Value, Array], changes: Mapping[Step, Callable[..., Array]] | None = None
    ) -> dict[Value, Array]:
        """Runs it again, on arrays or on Tensors, and returns every value.

        `given` replaces inputs or intermediates; other inputs keep their examples. `changes` runs a
        function in place of a step's op, such as the same op with a rule made wrong.
        """
        values = dict(given)
        changes = changes or {}
        on_tensors = any(isinstance(x, Tensor) for x in values.values())
        for step in self.steps:
            if step.out in values:
                continue
            for operand in step.operands:
                if operand not in values:
                    values[operand] = wrap(operand.example) if on_tensors else operand.example
            with tracking(step.tracking and current_mode().tracking):
                values[step.out] = changes.get(step, step.op)(*step.args_with(values.get))
        return values
