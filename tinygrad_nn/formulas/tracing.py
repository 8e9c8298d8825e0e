"""Records a cost and its backward pass as one flat listing, which holds no arrays but the constants."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..capture import Recorder
from ..capture.names import Path, Recording, record
from ..capture.walk import Variables
from ..engine import (
    Array,
    Op,
    Tensor,
    ancestors,
    backpropagate,
    interpreting,
    is_float,
    owner_of,
    plain,
    tracking,
    wrap,
)
from ..ir import Program, Step, Value
from . import known
from .conditions import Condition, unchanging
from .idioms import new_step, with_idioms


@dataclass(frozen=True)
class Ref:
    """The value that an earlier entry of the listing made."""

    index: int


@dataclass(frozen=True, eq=False)
class Literal:
    """A constant array with no pattern in it."""

    array: Array

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and np.array_equal(self.array, other.array, equal_nan=True)


class Entry(NamedTuple):
    op: Op | str  # or "input", or the kind of a constant
    args: tuple[Any, ...]
    shape: tuple[Any, ...]
    kind: str  # of its dtype


@dataclass(kw_only=True)
class Listing(Program):
    """The forward pass, and then the backward pass. `entries` is flat, so that two runs can be compared.

    The values are abstract: in place of an array, `example` holds the value's Entry. That has its shape and
    the kind of its dtype, and says how a constant is made.
    """

    entries: list[Entry]  # their numbers may be replaced with formulas in the sizes
    values: list[Value]  # one for each entry, so the inputs and constants too
    forward: set[Value]
    result: Value
    inputs: dict[Value, Path]  # a model's parameters are among them, by their state_dict keys
    examples: dict[Value, Array]  # the inputs' values
    gradients: dict[Value, Value]
    decisions: dict[Value, Array]  # what the cost's `if`s and `int()`s saw
    conditions: list[Condition]  # on the sizes

    def outputs(self, targets: list[Value]) -> list[Value]:
        """Returns the values that a derivation of these targets' gradients must reach."""
        gradients = [self.gradients[value] for value in targets if value in self.gradients]
        return [self.result, *self.decisions, *self.inputs, *gradients]


def describe_constant(array: Array) -> tuple[str, tuple[Any, ...]]:
    """Arrays such as np.ones(m) and np.arange(m) must grow with m, so they are known by their pattern."""
    if array.size and np.all(array == array.flat[0]):
        return "full", (array.flat[0].item(),)
    if array.size in array.shape and array.size and array.dtype.kind != "b":
        start = array.flat[0].item()
        if float(start).is_integer() and np.array_equal(array.ravel(), start + np.arange(array.size)):
            return "arange", (int(start),)
    for pattern in (np.eye, np.tri) if array.ndim == 2 else ():
        if np.array_equal(array, pattern(*array.shape, dtype=bool)):
            return pattern.__name__, ()
    return "literal", (Literal(array),)


def with_arrays(op: Op, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """An op's arguments, with a constant for each list that stands for an array."""
    inputs = op.input_positions(args)
    return tuple(
        Value(np.array(x)) if i in inputs and isinstance(x, list | tuple) else x for i, x in enumerate(args)
    )


def parameters_behind(result: Tensor) -> dict[str, Tensor]:
    """The tracked tensors that the cost found by itself, as in a model, by the best names that they have."""
    nodes = sorted(ancestors([result._node]) if result._node else (), key=lambda node: -node.order)
    keys = {id(p): key for node in nodes for module, _ in node.calls for key, p in module.named_parameters()}
    leaves = [leaf for node in nodes if node.op is None and (leaf := owner_of(node)) is not None]
    found: dict[str, Tensor] = {}
    for i, leaf in enumerate(leaves, 1):
        name = keys.get(id(leaf)) or leaf.name or f"p{i}"
        found[f"{name}_{i}" if name in found else name] = leaf
    return found


def record_cost(cost: Callable[..., Any], inputs: dict[str, Any]) -> Recording:
    """The cost's forward pass. The tracked tensors that it finds by itself count among its inputs."""
    returned = []

    def keeping_result(**arguments: Any) -> Any:
        returned.append(cost(**arguments))
        return returned[0]

    with tracking(True), np.errstate(all="ignore"):
        recording = record(keeping_result, inputs, eager=True)
    result = recording.result
    if not isinstance(result, Value) or result.size != 1:
        got = f"shape {result.shape}" if isinstance(result, Value) else f"a {type(result).__name__}"
        raise ValueError(
            f"explain needs a cost that returns one number computed from its inputs, and this gave {got}. "
            "Return J alone, after np.sum or np.mean, and pass it the arrays: explain(cost, W=W)."
        )
    outer = Variables(cost).named
    constants = {v for v in recording.program.users() if v.step is None}
    constants -= set(recording.inputs.values())
    for key, parameter in parameters_behind(returned[0]).items():
        key = next((name for name, thing in outer.items() if thing is parameter), key)
        for value in [v for v in constants if v.example is parameter._array]:
            value.name = key + "_" * (key in inputs)
            recording.inputs[(value.name,)] = value
            constants.remove(value)
    arrays = {name: plain(x) for name, x in outer.items()}
    for value in constants:
        equal = (
            n for n, x in arrays.items() if isinstance(x, np.ndarray) and np.array_equal(x, value.example)
        )
        value.name = value.name or next(equal, None)
    varying = recording.program.downstream(recording.inputs.values())
    for value, line in recording.leaks:
        if value in varying:
            place = f" at {line.file}, line {line.number}" if line else ""
            raise TypeError(
                f"explain cannot follow the cost{place}: a value leaves the graph there, as by np.matrix, "
                ".numpy() or a function with no rule. Write that line with plain arrays and NumPy's ops."
            )
    return recording


def decisions_in(recording: Recording) -> list[Value]:
    """What the cost branched on, if other inputs could change it, and the number that each mask picks."""
    program = recording.program
    decisions = list(recording.decisions)
    for step in list(program.steps):
        for mask in step.operands[1:] if step.op is known.GETITEM else ():
            if mask.dtype.kind == "b":
                program.steps.append(new_step(known.SUM, mask, None, False))
                decisions.append(program.steps[-1].out)
    arrays = {v for v in program.users() if v.step is None and v.size > 1}
    growing = [v for v in arrays if describe_constant(v.example)[0] != "literal"] if decisions else []
    varying = program.downstream([*recording.inputs.values(), *growing])
    return [value for value in decisions if value in varying]


def trace(cost: Callable[..., Any], inputs: dict[str, Any], untracked: Collection[Path] = ()) -> Listing:
    """Runs the cost, and then once more with the engine's rules recorded behind it."""
    recording = record_cost(cost, inputs)
    decisions = decisions_in(recording)
    with tracking(True), np.errstate(all="ignore"):
        program = with_idioms(recording.program, recording.result, decisions)
        leaves = {
            value: Tensor(value.example, requires_grad=is_float(value) and path not in untracked)
            for path, value in recording.inputs.items()
        }
        recorder = Recorder()
        steps = recorder.program.steps
        with interpreting(recorder):
            tensors = program.run(leaves)
            forward = {value: recorder.value_of(tensor) for value, tensor in tensors.items()}
            forward_steps = len(steps)
            found = gradients_of(tensors[recording.result], tensors.values())
            gradients = {
                forward[value]: recorder.value_of(found[tensor._node])
                for value, tensor in tensors.items()
                if tensor._node in found
            }

    places: dict[Value, int] = {}

    def add(value: Value, op: Op | str, args: tuple[Any, ...]) -> None:
        places[value] = len(places)
        value.example = Entry(op, args, value.shape, value.dtype.kind)

    def place(value: Value) -> int:
        if value not in places:
            add(value, *describe_constant(np.asarray(value.example)))
        return places[value]

    def add_steps(part: list[Step]) -> None:
        for step in part:
            step.become(step.op, with_arrays(step.op, step.args))
            add(step.out, step.op, step.args_with(lambda value: Ref(place(value))))

    for value in leaves:
        add(forward[value], "input", ())
    add_steps(steps[:forward_steps])
    forward_values = set(places)
    # A mask that is all true, as np.triu(A, -100) makes of a small A, need not be so at other sizes.
    full_masks = [unchanging(x.shape) for x in places if x.example.op == "full" and x.example.kind == "b"]
    add_steps(steps[forward_steps:])
    for gradient in gradients.values():
        place(gradient)
    for old, new in forward.items():
        new.name = old.name or new.name
    return Listing(
        steps=steps,
        entries=[value.example for value in places],
        values=list(places),
        forward=forward_values,
        result=forward[recording.result],
        inputs={forward[value]: path for path, value in recording.inputs.items()},
        examples={forward[value]: value.example for value in leaves},
        gradients=gradients,
        decisions={forward[value]: value.example for value in decisions},
        conditions=full_masks,
    )


def gradients_of(result: Tensor, tensors: Collection[Tensor]) -> dict[Any, Tensor]:
    """The gradient of the result in each tensor's node, from a backward pass that runs on Tensors."""
    if result._node is None:
        raise ValueError(
            "The cost depends on no input that has a gradient. Give it floats, not whole numbers."
        )
    for tensor in tensors:
        tensor.retain_grad()
    with tracking(False):
        return backpropagate(result._node, wrap(np.ones(result.shape, result.dtype)), True)
