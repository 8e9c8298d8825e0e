"""Records a cost and its backward pass as one flat listing."""

import contextlib
import itertools
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..capture import Recorder
from ..capture.names import DECISIONS, Path, Recording, record
from ..capture.walk import Variables
from ..engine import (
    Array,
    Interpreter,
    Op,
    Tensor,
    ancestors,
    interpreting,
    is_float,
    owner_of,
    plain,
    tracking,
    wrap,
)
from ..ir import Program, Value
from ..ir.gradients import gradients_in
from ..ir.wording import claim_name
from . import known
from .conditions import Condition, step_conditions, unchanging
from .idioms import merge_repeats, new_step, with_arrays, with_idioms
from .resizing import quietly


@dataclass(frozen=True)
class Ref:
    """The value that an earlier entry of the listing made."""

    index: int


class Entry(NamedTuple):
    op: Op | str  # or "variable" for an input, or the kind of a constant
    args: tuple[Any, ...]
    shape: tuple[Any, ...]
    kind: str  # of its dtype


@dataclass(kw_only=True)
class Listing(Program):
    """The forward pass, and then the backward pass.

    The values are abstract: in place of an array, `example` holds the value's Entry. That has its shape and
    the kind of its dtype, and says how it is made. Its numbers may be replaced with formulas in the sizes.
    """

    values: list[Value]  # in order, with the inputs and the constants
    forward: set[Value]
    result: Value
    inputs: dict[Value, Path]  # a model's parameters are among them, by their state_dict keys
    examples: dict[Value, Array]  # the arrays of the inputs, and of the values that have no gradient
    gradients: dict[Value, Value]
    decisions: dict[Value, Array]  # what the cost's `if`s and `int()`s saw
    conditions: list[Condition]  # on the sizes

    @property
    def outline(self) -> tuple[list[Entry], list[Condition]]:
        """All that two runs are compared by."""
        return [value.example for value in self.values], self.conditions

    def outputs(self, targets: list[Value]) -> list[Value]:
        """Returns the values that a derivation of these targets' gradients must reach."""
        gradients = [self.gradients[value] for value in targets if value in self.gradients]
        return [self.result, *self.decisions, *self.inputs, *gradients]


def describe_constant(array: Array) -> tuple[str, tuple[Any, ...]]:
    """Arrays such as np.ones(m) and np.arange(m) must grow with m, so they are known by their pattern."""
    first = array.flat[0].item() if array.size else 0
    if np.all(array == first):
        return "full", (first,)
    is_a_count = array.size in array.shape and array.dtype != bool and first % 1 == 0
    if is_a_count and np.array_equal(array.ravel(), first + np.arange(array.size)):
        return "arange", (int(first),)
    if array.ndim == 2:
        for pattern in (np.eye, np.tri):
            if np.array_equal(array, pattern(*array.shape, dtype=bool)):
                return pattern.__name__, array.shape
    return "literal", (array.tobytes(),)


def parameter_names(result: Tensor, outer: dict[str, Any], taken: set[str]) -> dict[int, str]:
    """Names the tracked tensors that the cost found by itself, as in a model, by the ids of their arrays."""
    nodes = sorted(ancestors([result._node]) if result._node else (), key=lambda node: -node.order)
    keys = {id(p): key for node in nodes for module, _ in node.calls for key, p in module.named_parameters()}
    keys |= {id(thing): name for name, thing in outer.items()}
    names = {}
    for node in nodes:
        if node.op is None and (leaf := owner_of(node)) is not None:
            name = keys.get(id(leaf), leaf.name)
            names[id(leaf._array)] = claim_name([name] if name else [], name or "p", taken)
    return names


@dataclass
class LeakPerturber(Interpreter):
    """Moves each float that leaves the graph by a random part of `distance`."""

    distance: float

    def reveal(self, tensor: Tensor, route: str) -> Array:
        if route in DECISIONS or not is_float(tensor):
            return None
        return np.asarray(plain(tensor) + self.distance * np.random.default_rng(0).random(tensor.shape))


def ignores_its_leaks(cost: Callable[..., Any], inputs: dict[str, Any], expected: Array) -> bool:
    """Whether the cost stays the same when the floats that leave the graph are made far too high or low."""
    for distance in 1e6, -1e6:
        with contextlib.suppress(Exception), quietly(), interpreting(LeakPerturber(distance)):
            if record(cost, inputs, eager=True).result.example == expected:
                continue
        return False
    return True


def record_cost(cost: Callable[..., Any], inputs: dict[str, Any]) -> Recording:
    """The cost's forward pass. Of a result such as `(J, gradient)`, the recording's is J alone.

    The tracked tensors that the cost finds by itself count among its inputs.
    """
    returned = []

    def cost_alone(**arguments: Any) -> Any:
        result = cost(**arguments)
        returned.append(result[0] if isinstance(result, tuple | list) and result else result)
        return returned[-1]

    with tracking(True), np.errstate(all="ignore"):
        try:
            recording = record(cost_alone, inputs, eager=True)
        except (AssertionError, TypeError):  # as `check` does, for a cost that insists on plain labels
            recording = record(cost_alone, inputs)
    result = recording.result
    is_computed = isinstance(result, Value)
    parameters = parameter_names(returned[0], Variables(cost).named, set(inputs)) if is_computed else {}
    for value in recording.program.users():
        if name := parameters.get(id(value.example)):
            value.name = name
            recording.inputs[(name,)] = value
    varying = recording.program.downstream(recording.inputs.values())
    # Labels and masks have no gradient to lose, so the derivation holds for as long as they stay the same.
    recording.decisions += [value for value, _ in recording.leaks if not is_float(value)]
    lines = [line for value, line in recording.leaks if value in varying and is_float(value)]
    if lines and not ignores_its_leaks(cost_alone, inputs, getattr(result, "example", None)):
        place = " at {}, line {}".format(*lines[0]) if lines[0] else ""
        raise TypeError(
            f"The engine cannot follow the cost{place}. A value leaves the computation graph there, for "
            "example through np.matrix, .numpy() or a function that has no derivative rule. Write that "
            "line with plain arrays and NumPy's ops."
        )
    if not is_computed or result.size != 1:
        got = f"shape {result.shape}" if is_computed else f"a {type(result).__name__}"
        raise ValueError(
            "explain and draw need a cost that returns one number computed from its inputs, but this one "
            f"returned {got}. Return J or (J, gradient), where J is a sum or a mean, and pass the arrays as "
            "inputs: explain(cost, W=W)."
        )
    return recording


def trace(
    cost: Callable[..., Any], inputs: dict[str, Any], untracked: Collection[Path], conditions: list[Condition]
) -> Listing:
    """Runs the cost, and then once more with the engine's rules recorded behind it.

    `conditions` are those on the sizes that are known so far. Those that the steps set are added to them.
    """
    recording = record_cost(cost, inputs)
    program, result, decisions = recording.program, recording.result, recording.decisions
    # Steps that come after J are for a gradient that the cost returns, and set no conditions.
    for step in list(itertools.takewhile(lambda step: step.out is not result, program.steps)):
        conditions += step_conditions(step)
        if step.op is known.GETITEM:
            for mask in step.operands[1:]:
                if mask.dtype == bool:  # the number of entries that it picks is a length
                    program.steps.append(new_step(known.SUM, mask, None, False))
                    decisions.append(program.steps[-1].out)
    merge_repeats(program)
    recorder = Recorder()
    with tracking(True), np.errstate(all="ignore"):
        program = with_idioms(program, result, decisions)
        leaves = {
            value: Tensor(value.example, requires_grad=is_float(value) and path not in untracked)
            for path, value in recording.inputs.items()
        }
        with interpreting(recorder):
            tensors = program.run(leaves)
            new = {value: recorder.value_of(tensor) for value, tensor in tensors.items()}
            with tracking(False):
                found = gradients_in(tensors, tensors[result], wrap(np.ones(result.shape, result.dtype)))
            gradients = {new[value]: recorder.value_of(g) for value, g in found.items()}
    if not gradients:
        raise ValueError("The cost depends on no input that has a gradient. Pass floats, not integers.")

    steps = recorder.program.steps
    for step in steps:
        with_arrays(step)
    for old, value in new.items():
        value.name = old.name or value.name
    paths = {new[value]: path for path, value in recording.inputs.items()}
    values = list(
        dict.fromkeys([*paths, *(v for s in steps for v in (*s.operands, s.out)), *gradients.values()])
    )
    places = {value: Ref(i) for i, value in enumerate(values)}
    examples = {value: value.example for value in values if value not in gradients or value in paths}
    for value in values:
        op: Op | str
        if value.step:
            op = value.step.op
            args = value.step.args_with(places.get)
        else:
            op, args = ("variable", ()) if value in paths else describe_constant(np.asarray(value.example))
        value.example = Entry(op, args, value.shape, value.dtype.kind)
    # A mask that is all true, as np.triu(A, -100) makes of a small A, need not be so at other sizes.
    conditions += [
        unchanging(x.shape) for x in new.values() if x.example.op == "full" and x.example.kind == "b"
    ]
    return Listing(
        steps=steps,
        values=values,
        forward=recorder.program.upstream(new.values()),
        result=new[result],
        inputs=paths,
        examples=examples,
        gradients=gradients,
        decisions={new[value]: value.example for value in decisions if value in new},
        conditions=conditions,
    )
