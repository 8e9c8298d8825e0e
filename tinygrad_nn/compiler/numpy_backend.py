"""The back end that needs nothing but NumPy: the ops' forward passes, one after another."""

from collections.abc import Iterator, Sequence
from sys import getrefcount
from typing import Any

import numpy as np

from ..engine import Array, Function, is_private, new_array, op_of
from ..ir import Step, Value
from ..ops.indexing import scatter
from .errors import RunsPlain
from .listing import Names
from .plan import Backend, Executable, Plan, fitted
from .source import Scope

MOST_SCATTERS = 8


def build(plan: Plan) -> Executable:
    """Compiles a plan, or raises `RunsPlain` if the plain call would be quicker."""
    if sum(step.op is op_of(scatter) for step in plan.program.steps) > MOST_SCATTERS:
        # The plain backward pass adds each slice's gradient in place, where this would make an array for it.
        raise RunsPlain("It takes many slices, which the plain call does faster. Install the jit extra.")
    return NumPyExecutable(plan)


BACKEND = Backend(build, None)


class NumPyExecutable:
    """Runs a plan as generated Python with no loop, and frees each array after its last use."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.scope = Scope(fitted=fitted, owned=owned, RunsPlain=RunsPlain)
        self.variables = {value: f"v{i}" for i, value in enumerate(plan.inputs)}
        parameters = [*self.variables.values(), "*spares"]
        lines = [
            f"{x} = fitted({x}, {self.scope.name(value.example)})" for value, x in self.variables.items()
        ]
        steps = plan.program.steps
        last_use: dict[Value, Step | None] = {x: step for step in steps for x in step.operands}
        last_use |= dict.fromkeys([*plan.outputs, *plan.assertions])
        for step in steps:
            finished = [x for x in dict.fromkeys(step.operands) if x.step and last_use[x] is step]
            out = self.variables[step.out] = f"v{len(self.variables)}"
            lines += [f"{out} = {self.expression_for(step)}", *(f"del {self.variables[x]}" for x in finished)]
        lines += [f"if {self.source_of(failed)}: raise RunsPlain" for failed in plan.assertions]
        lines.append(f"results = [{', '.join(map(self.source_of, plan.outputs))}]")
        lines += [f"del {self.variables[x]}" for x in dict.fromkeys(plan.outputs) if x.step]
        run = self.scope.function(parameters, [*lines, "return owned(results)"])
        # Rules run on the branch that `where` did not take, too, so warnings are switched off.
        self.run = np.errstate(all="ignore")(run)

    def source_of(self, arg: Any) -> str:
        """Returns the name of a variable or a constant in the generated code."""
        if not isinstance(arg, Value):
            return self.scope.name(arg)
        return self.variables.get(arg) or self.scope.name(arg.example[()])

    def expression_for(self, step: Step) -> str:
        """Returns the source that computes a step's result."""
        op = step.op
        words = [self.source_of(arg) for arg in step.args]
        call = f"{self.scope.name(checked_forward(step))}({op.argument_text(words)})"
        return f"{call}[0]" if op.residuals else call

    def __str__(self) -> str:
        names = Names(self.plan)
        steps = [names.statement(step) for step in self.plan.program.steps]
        return "\n".join([*names.heading(), "through NumPy:", *(f"    {step}" for step in steps)])


def checked_forward(step: Step) -> Function:
    """Returns the op's forward pass. A user's may give a shape that depends on values, so that is checked."""
    forward = step.op.compute
    if step.op.is_builtin:
        return forward
    expected = step.out.shape, step.out.dtype

    def checked(*args: Any, **kwargs: Any) -> Array:
        result = forward(*args, **kwargs)
        if (result.shape, result.dtype) != expected:
            raise RunsPlain(f"{step.op.name} gave another shape than when it was recorded")
        return result

    return checked


@np.errstate(all="ignore")
def evaluate(step: Step | None, operands: Iterator[Array]) -> Array:
    """Returns the result of a step that has no loop, given its operands."""
    assert step is not None
    args = step.args_with(lambda _: next(operands))
    result = step.op.invoke(checked_forward(step), args)
    return result[0] if step.op.residuals else result


def owned(results: list[Array]) -> Sequence[Array]:
    """Returns the results, with a copy of each that something else can reach."""
    for i in range(len(results)):
        if not is_private(getrefcount(results[i]), results[i]):
            results[i] = new_array(results[i])
    return results
