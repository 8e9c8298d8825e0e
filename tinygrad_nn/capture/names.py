"""Records a call of the user's function, and names the values after the user's own variables."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from ..engine import Array, Op, Tensor, interpreting, is_array, plain
from ..ir import Line, Program, Step, Value
from ..trees import BRANCHES, children, map_leaves, with_children
from .frames import NewFrames, line_at, locals_of
from .recorder import Recorder
from .tracing_numpy import as_tensors, tracing_numpy
from .walk import Variables

Path = tuple[Any, ...]  # a variable, then keys and positions within it: ("params", "W1"), ("zs", 0)
DECISIONS = {"a branch", "a check", "an index", "int()"}  # their results change only in steps


def label(path: Path, short: bool = True) -> str:
    """How a person would refer to it: `zs[0]`, `layers[1].W`, and if `short`, `W1` for `params["W1"]`."""
    parts = [f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]" for key in path[1:]]
    if short and parts and parts[0][0] == "." and not any(part[0] == "." for part in parts[1:]):
        return "".join(parts)[1:]
    return str(path[0]) + "".join(parts)


def entries(tree: Any, path: Path = (), depth: int = 6) -> Iterator[tuple[Path, Any]]:
    """What lies at the ends of nested lists, tuples and dicts."""
    if not isinstance(tree, BRANCHES):
        yield path, tree
    elif depth:
        for key, part in children(tree):
            yield from entries(part, (*path, key), depth - 1)


def at(tree: Any, path: Path) -> Any:
    """The part of nested lists, tuples and dicts that the path leads to."""
    for key in path:
        tree = tree[key]
    return tree


def replaced(tree: Any, path: Path, new: Any) -> Any:
    """A copy of the nested lists, tuples and dicts, with something else at the path."""
    if not path:
        return new
    parts = [replaced(part, path[1:], new) if key == path[0] else part for key, part in children(tree)]
    return with_children(tree, parts)


class Variable(NamedTuple):
    """A local of one of the user's functions, or an entry of one, with each value that it has held."""

    path: Path
    depth: int  # 0 in the recorded function, 1 in those that it calls, and so on
    values: list[Value]


@dataclass
class Recording:
    """One call of the user's function, with the names and the lines that belong to its values."""

    program: Program
    result: Any  # what the function returned, with a Value for each Tensor
    inputs: dict[Path, Value]
    variables: list[Variable]  # the best names first
    sites: dict[Step, Hashable]  # equal for the steps that one expression makes as a loop goes round
    stacks: dict[Step, tuple[Line, ...]]  # the user's running lines, innermost first
    leaks: list[tuple[Value, Line | None]]  # values that left the graph, as by np.matrix(W)
    decisions: list[Value]  # values that the code branched on, or used as an index


class NamingRecorder(Recorder):
    """Looks at the user's locals at each op. It holds their frames, so the last values outlive a return."""

    def __init__(self) -> None:
        super().__init__()
        self.frames = NewFrames()
        self.depths: dict[FrameType, int] = {}
        # Code goes by its id, which the held frames keep unique: hashing it reads all its instructions.
        self.held: dict[tuple[int, int, Path], dict[Value, None]] = {}
        self.sites: dict[Step, Hashable] = {}
        self.stacks: dict[Step, tuple[Line, ...]] = {}
        self.leaks: list[tuple[Value, Line | None]] = []
        self.decisions: list[Value] = []
        self.arrays: dict[str, Array] = {}  # the locals that held plain arrays, which become constants

    def note(self, frame: FrameType, path: Path, x: Any) -> None:
        """Notes that a variable holds x, if that is one of the program's values."""
        if isinstance(x, Tensor) and id(x._array) in self.values:
            key = self.depths[frame], id(frame.f_code), path
            self.held.setdefault(key, {})[self.values[id(x._array)][1]] = None
        elif is_array(x):
            self.arrays[label(path)] = x

    def call(self, op: Op, args: tuple[Any, ...]) -> Any:
        if not any(isinstance(arg, Tensor) for arg in args):
            return super().call(op, args)
        frames = self.frames.running()
        for depth, frame in enumerate(reversed(frames)):
            self.depths[frame] = depth
            for name, x in locals_of(frame).items():
                self.note(frame, (name,), x)
        result = super().call(op, args)
        step = self.program.steps[-1]
        self.sites[step] = (op, *map(position, frames))
        self.stacks[step] = tuple(map(line_at, frames))
        return result

    def reveal(self, tensor: Tensor, route: str) -> Any:
        if route == "item" and tensor.size == 1 and tensor.dtype.kind == "f":
            return tensor.reshape(())  # `return J.item()` is how many costs end
        if route in DECISIONS:
            self.decisions.append(self.value_of(tensor))
        elif route != "text" and (frames := self.frames.running()):
            self.leaks.append((self.value_of(tensor), line_at(frames[0])))
        return super().reveal(tensor, route)

    def variables(self) -> list[Variable]:
        """Names that stand for one value come first, and then those nearest the recorded function."""
        for frame in self.depths:
            local = locals_of(frame)
            if "self" in local:
                local["self"] = getattr(local["self"], "__dict__", None)
            for path, x in entries(local):
                self.note(frame, path, x)
        found = [
            Variable(path, depth, list(values))
            for (depth, _, path), values in self.held.items()
            if path[0].strip("_").isidentifier()
        ]
        return sorted(found, key=lambda v: (self.rank(v), v.depth, len(v.path)))

    def rank(self, variable: Variable) -> int:
        """How unsuitable its name is for a value, from 0 to 3."""
        sites = {self.sites.get(value.step, value) for value in variable.values}  # type: ignore[arg-type]
        in_a_loop = len(sites) < len(variable.values) or (variable.depth > 0 and len(sites) > 1)
        positions = sum(isinstance(key, int) for key in variable.path)
        if positions > 1:  # such as caches[2][5]
            return 3
        return 2 if in_a_loop else int(positions > 0 or len(sites) > 1)


def position(frame: FrameType) -> Hashable:
    """The running instruction's place in the source. Its offset moves as Python specialises the code."""
    return id(frame.f_code), next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))


def record(
    function: Callable[..., Any], inputs: Mapping[str, Any], *, tracked: bool = False, eager: bool = False
) -> Recording:
    """Records `function(**inputs)`, with Tensors for the floats and float arrays among the inputs.

    `eager` also makes Tensors of integer arrays, and of the arrays that the function finds in its globals
    and closures, which `X.dot(W)` needs.

    >>> from tinygrad_nn.capture.names import record
    >>> def cost(w):
    ...     squares = w * w
    ...     return squares.sum()
    >>> [step.out.name for step in record(cost, {"w": np.ones(2)}).program.steps]
    ['squares', None]
    """
    recorder = NamingRecorder()
    arguments = as_tensors(dict(inputs), eager, tracked)
    given = {path: recorder.value_of(x) for path, x in entries(arguments) if isinstance(x, Tensor)}
    with tracing_numpy(function, recorder, arrays=eager), interpreting(recorder):
        result = function(**arguments)
        result = map_leaves(lambda y: recorder.value_of(y) if isinstance(y, Tensor) else y, result)
    variables = recorder.variables()
    for path, value in given.items():
        value.name = label(path)
    for variable in variables:
        for value in variable.values:
            value.name = value.name or label(variable.path)
    outer = Variables(function).named | recorder.arrays
    arrays = {name: x for name, thing in outer.items() if is_array(x := plain(thing))}
    for value in recorder.program.users():
        if not value.step and not value.name:
            value.name = next((name for name, x in arrays.items() if np.array_equal(x, value.example)), None)
    return Recording(
        recorder.program,
        result,
        given,
        variables,
        recorder.sites,
        recorder.stacks,
        recorder.leaks,
        recorder.decisions,
    )
