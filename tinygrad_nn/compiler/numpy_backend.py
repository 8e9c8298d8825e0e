"""The back end that needs nothing but NumPy: the ops' forward passes, one after another."""

from collections.abc import Sequence
from sys import getrefcount
from typing import Any

import numpy as np

from ..engine import Array
from ..engine.buffers import is_array, is_private
from ..ir import Step, Value
from .by_products import BY_PRODUCT
from .errors import Misfit, RunsPlain
from .listing import Names
from .plan import Executable, Plan, is_ours
from .source import Scope

ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
MOST_SCATTERS = 8
LARGE = 1 << 14  # bytes


def build(plan: Plan) -> Executable:
    if sum(step.op.name == "scatter" for step in plan.program.steps) > MOST_SCATTERS:
        # The plain backward pass adds each slice's gradient in place, where this would make an array for it.
        raise RunsPlain("it takes many slices, and without the jit extra the plain call does that faster")
    return NumPyBackend(plan)


class NumPyBackend:
    """Runs a plan as straight-line Python, and reuses or lets go of each array after its last use."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.scope = Scope(fitted=fitted, owned=owned, spare=spare, RunsPlain=RunsPlain, ndarray=np.ndarray)
        self.variables = {value: f"v{i}" for i, value in enumerate(plan.inputs)}
        parameters = [*self.variables.values(), "*spares"]
        lines = [self.check(value) for value in plan.inputs]
        steps = [step for step in plan.program.steps if step.op is not BY_PRODUCT]
        self.by_products = {step.args: step.out for step in plan.program.steps if step.op is BY_PRODUCT}
        last_use: dict[Value, Step | None] = {x: step for step in steps for x in step.operands}
        last_use |= dict.fromkeys([*plan.outputs, *plan.alarms])
        for step in steps:
            spent = [x for x in dict.fromkeys(step.operands) if x.step and last_use[x] is step]
            lines += self.lines_for(step, spent) + [f"del {self.variables[x]}" for x in spent]
        lines += [f"if {self.spell(alarm)}: raise RunsPlain" for alarm in plan.alarms]
        lines.append(f"results = [{', '.join(map(self.spell, plan.outputs))}]")
        lines += [f"del {self.variables[x]}" for x in dict.fromkeys(plan.outputs) if x.step]
        run = self.scope.function(parameters, [*lines, "return owned(results)"])
        # Rules run on the branch that `where` did not take, too, and that is no cause for a warning.
        self.run = np.errstate(all="ignore")(run)

    def check(self, input: Value) -> str:
        x, name = self.variables[input], self.scope.name
        line = f"{x} = fitted({x}, {name(input.example)})"
        if type(input.example) is not np.ndarray:
            return line
        is_alike = f"type({x}) is ndarray and {x}.shape == {input.shape} and {x}.dtype is {name(input.dtype)}"
        return f"if not ({is_alike}): {line}"

    def spell(self, arg: Any) -> str:
        if not isinstance(arg, Value):
            return self.scope.name(arg)
        return self.variables.get(arg) or self.scope.name(arg.example[()])

    def variable_for(self, value: Value | None) -> str:
        return "_" if value is None else self.variables.setdefault(value, f"v{len(self.variables)}")

    def lines_for(self, step: Step, spent: list[Value]) -> list[str]:
        op, words, out = step.op, [self.spell(arg) for arg in step.args], self.variable_for(step.out)
        if is_ours(op) and op.name in ARITHMETIC:
            rooms = [x for x in spent if (x.shape, x.dtype) == (step.out.shape, step.out.dtype)]
            if not rooms or step.out.example.nbytes < LARGE:
                return [f"{out} = {words[0]} {ARITHMETIC[op.name]} {words[1]}"]
            room, ufunc = self.variables[rooms[0]], self.scope.name(getattr(np, op.name))
            return [f"room = spare([{room}])", f"{out} = {ufunc}({words[0]}, {words[1]}, room)", "del room"]
        cut = len(words) - len(op.keywords)
        words[cut:] = [f"{key}={word}" for key, word in zip(op.keywords, words[cut:], strict=True)]
        kept = [self.variable_for(self.by_products.get((step.out, i + 1))) for i in range(len(op.residuals))]
        call = f"{', '.join([out, *kept])} = {self.scope.name(forward_of(step))}({', '.join(words)})"
        return [call, "del _"] if "_" in kept else [call]

    def __str__(self) -> str:
        names = Names(self.plan)
        steps = [names.statement(step) for step in self.plan.program.steps]
        return "\n".join([*names.heading(), "through NumPy:", *(f"    {step}" for step in steps)])


def forward_of(step: Step) -> Any:
    """The op's forward pass. A user's may give a shape that depends on values, so that is checked."""
    if is_ours(step.op):
        return step.op.compute
    forward, expected = step.op.compute, (step.out.shape, step.out.dtype)

    def checked(*args: Any, **kwargs: Any) -> Array:
        result = forward(*args, **kwargs)
        if (result.shape, result.dtype) != expected:
            raise RunsPlain(f"{step.op.name} gave another shape than when it was recorded")
        return result

    return checked


def fitted(array: Any, example: Array) -> Array:
    """The input, if it is like the example."""
    if type(array) is float:
        array = np.float64(array)
    on_host = isinstance(array, np.ndarray | np.generic)
    if (
        array.shape != example.shape
        or array.dtype != example.dtype
        or on_host != (type(example) is np.ndarray)
    ):
        raise Misfit
    return array


def spare(box: list[Array]) -> Array:
    """The array in the box if only that and one variable hold it, and otherwise None."""
    return box[0] if is_private(getrefcount(box[0]), box[0], holders=2) else None


def owned(results: list[Array]) -> Sequence[Array]:
    """The results, with a copy of each that something else can reach."""
    for i in range(len(results)):
        if not is_private(getrefcount(results[i]), results[i]):
            results[i] = results[i].copy() if is_array(results[i]) else np.array(results[i])
    return results
