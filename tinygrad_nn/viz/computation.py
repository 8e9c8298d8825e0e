"""What a drawing shows: a program, its values' names, and their numbers and gradients."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ..capture.names import Recording
from ..engine import Array, Tensor, wrap
from ..formulas.idioms import with_idioms
from ..formulas.known import CAST
from ..ir import Line, Program, Step, Value
from ..ir.gradients import gradients_in, own_work
from ..ops.conversions import host_values


@dataclass(eq=False)
class Group:
    """One call of a module, some repeated steps, or else the ops of one statement, which has no title.

    It is drawn as a box, or as one card if it is folded.
    """

    title: str
    members: list[Value]  # the ops' results inside it, at any depth, oldest first
    leaves: dict[Value, str] = field(default_factory=dict)  # a module's parameters, or unnamed constants
    folded: bool = False
    steps: int = 0  # how many repeats it folds

    def at_first_step(self, value: Value) -> Value:
        """Returns the value of the first repeat that corresponds to this one."""
        return self.members[self.members.index(value) % (len(self.members) // self.steps)]


def parents(value: Value) -> list[Value]:
    return value.step.operands if value.step else []


def operands_of(members: list[Value]) -> list[Value]:
    """Returns the values that these ops read, and that none of them makes."""
    made = set(members)
    return [x for member in members for x in parents(member) if x not in made]


def is_a_copy(step: Step, is_users: bool) -> bool:
    """Whether it is a cast that changes nothing, or a step of our own that leaves a value as it was."""
    [x, *others] = step.operands
    return (step.op is CAST or not is_users) and not others and np.array_equal(x.example, step.out.example)


class Computation(ABC):
    """The steps that lead to `root`. `varying` holds the values that depend on a parameter."""

    root_name = "the result"  # of the value whose gradients are shown

    def __init__(self, program: Program, root: Value, parameters: Iterable[Value]) -> None:
        self.program = program
        self.root = root
        self.varying = program.downstream(parameters)
        # The steps that read each value. The values are in order, from the oldest to the root.
        values = [value for step in program.steps for value in (*step.operands, step.out)]
        self.users: dict[Value, list[Step]] = {value: [] for value in [*values, root]} | program.users()
        self.stacks: dict[Step, tuple[Line, ...]] = {}  # the user's lines, where they are known

    def names(self, shown: Container[Value]) -> dict[Value, str]:
        """Returns the user's names, and v1, v2 and so on for the others that are shown."""
        names = {value: value.name for value in self.users if value.name}
        taken = set(names.values())
        spare = (name for i in itertools.count(1) if (name := f"v{i}") not in taken)
        return names | {value: next(spare) for value in self.users if value in shown and not value.name}

    @abstractmethod
    def groups(self) -> Iterable[Group]:
        """Returns the groups, each before those inside it."""

    @abstractmethod
    def array(self, value: Value) -> Array:
        """Returns its numbers, or None if they are no longer held."""

    @abstractmethod
    def gradients(self, wanted: Container[Value]) -> dict[Value, Array]:
        """Returns at least those of the wanted gradients that are known."""


class Call(Computation):
    """A recorded call of a plain function. A sigmoid or a softmax that is spelt out becomes one step."""

    def __init__(
        self, recording: Recording, root: Value, parameters: Collection[Value], upstream: Array = 1.0
    ) -> None:
        with own_work():
            program = with_idioms(recording.program, root, [])
        originals: dict[Value, Value] = {}  # of the copies, which would only lengthen the drawing
        for step in program.steps:
            step.become(step.op, step.args_with(lambda value: originals.get(value, value)))
            if is_a_copy(step, is_users=bool(recording.stacks.get(step))):
                originals[step.out] = step.operands[0]
                step.operands[0].name = step.operands[0].name or step.out.name
        root = originals.get(root, root)
        super().__init__(program.needed_for([root]), root, parameters)
        self.stacks = recording.stacks
        self.parameters = parameters
        self.upstream = upstream
        self.root_name = root.name = root.name or "result"

    def groups(self) -> Iterator[Group]:
        """A value that has no name, and only one use, is a part of the statement that uses it."""
        parts: dict[Value, list[Value]] = {}
        for step in self.program.steps:
            inner = [v for v in dict.fromkeys(step.operands) if not v.name and len({*self.users[v]}) == 1]
            parts[step.out] = [*(part for value in inner for part in parts.pop(value, [value])), step.out]
        for values in parts.values():
            if len(values) > 1:
                constants = {value: "" for value in values if not value.step}
                yield Group("", [value for value in values if value.step], constants, folded=True)

    def array(self, value: Value) -> Array:
        return host_values(value.example)

    def gradients(self, wanted: Container[Value]) -> dict[Value, Array]:
        given = {step.out: wrap(step.out.example) for step in self.program.steps if step.op.random}
        given |= {value: Tensor(value.example, requires_grad=True) for value in self.parameters}
        with own_work():
            tensors = self.program.run(given)
            seed = np.full(self.root.shape, self.upstream, self.root.dtype)
            return gradients_in(tensors, tensors[self.root], seed)
