"""Names for a plan's values, and its steps as text."""

from typing import Any

from ..engine import op_of
from ..ir import Step, Value
from ..ops.indexing import getitem
from ..ops.shapes import transpose_op
from .plan import Plan


class Names:
    """Gives each value of a plan a name: the user's own if it has one, and otherwise a number."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        steps = plan.program.steps
        self.names = {step.out: step.out.name or f"v{i}" for i, step in enumerate(steps, 1)}
        self.names |= {value: value.name or f"input{i}" for i, value in enumerate(plan.inputs)}

    def of(self, arg: Any) -> str:
        """Returns the text of one argument of a step."""
        if isinstance(arg, slice):
            bounds = ["" if bound is None else str(bound) for bound in (arg.start, arg.stop, arg.step)]
            return ":".join(bounds).removesuffix(":")
        if not isinstance(arg, Value):
            return f"{arg:.6g}" if isinstance(arg, float) else getattr(arg, "__name__", str(arg))
        if arg in self.names:
            return self.names[arg]
        return self.of(arg.example.item()) if arg.size == 1 else f"constant {kind_of(arg)}"

    def statement(self, step: Step) -> str:
        """Returns a step as an assignment, such as `v2 = v1 + 1`."""
        op = step.op
        words = [self.of(arg) for arg in step.args]
        if op is op_of(getitem):
            formula = f"{words[0]}[{', '.join(words[1:])}]"
        elif op is op_of(transpose_op) and step.args[1] == (1, 0):
            formula = f"{words[0]}.T"
        elif op.symbol and len(words) == len(op.rules) == 2:
            formula = f"{words[0]} {'==' if op.symbol == '=' else op.symbol} {words[1]}"
        else:
            for i, name in enumerate(() if op.variadic else op.parameters):
                if name not in op.rules:
                    words[i] = f"{name}={words[i]}"
            formula = f"{op.name}({', '.join(words)})"
        return f"{self.of(step.out)} = {formula}"

    def heading(self) -> list[str]:
        """Returns the lines that list the inputs, the updates and the results."""
        plan = self.plan
        used = plan.program.users()
        inputs = [f"    {self.of(value)}: {kind_of(value)}" for value in plan.inputs if value in used]
        updates = [
            f"    {self.of(plan.inputs[i])} ← {self.of(plan.outputs[o])}" for o, i in plan.replaces.items()
        ]
        results = [self.of(value) for i, value in enumerate(plan.outputs) if i not in plan.replaces]
        if updates:
            updates.insert(0, "updates:")
        return ["inputs:", *inputs, *updates, f"results: {', '.join(results)}"]


def kind_of(value: Value) -> str:
    """Returns a dtype and a shape, such as `float64[4, 3]`."""
    return f"{value.dtype.name}[{', '.join(map(str, value.shape))}]"
