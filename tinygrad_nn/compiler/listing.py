"""Names for a plan's values, and its steps as text."""

from ..ir import Step, Value
from ..ir.expressions import formula, operand
from .plan import Plan


class Names:
    """Gives each value of a plan a name: the user's own if it has one, and otherwise a number."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        steps = plan.program.steps
        self.names = {step.out: step.out.name or f"v{i}" for i, step in enumerate(steps, 1)}
        self.names |= {value: value.name or f"input{i}" for i, value in enumerate(plan.inputs)}

    def of(self, value: Value) -> str:
        return operand(value, self.names)

    def statement(self, step: Step) -> str:
        """Returns a step as an assignment, such as `v2 = v1 + 1`."""
        return f"{self.of(step.out)} = {formula(step.out, self.names)}"

    def heading(self) -> list[str]:
        """Returns the lines that list the inputs, the updates and the results."""
        plan = self.plan
        used = plan.program.users()
        inputs = [f"    {self.of(x)}: {x.dtype.name}{list(x.shape)}" for x in plan.inputs if x in used]
        updates = [
            f"    {self.of(plan.inputs[i])} ← {self.of(plan.outputs[o])}" for o, i in plan.replaces.items()
        ]
        results = [self.of(value) for i, value in enumerate(plan.outputs) if i not in plan.replaces]
        if updates:
            updates.insert(0, "updates:")
        return ["inputs:", *inputs, *updates, f"results: {', '.join(results)}"]
