"""The cost and its backward pass as a Program whose shapes and numbers are formulas in the sizes."""

from __future__ import annotations

from ..engine import Op
from ..ir import Program, Step, Value
from .conditions import as_formulas
from .tracing import Listing, Ref


class SymbolicProgram(Program):
    """The Program that a listing describes. A listing is flat, so that runs at two sizes can be compared.

    The values are abstract: in place of an array, `example` holds the listing's Entry. That has the value's
    shape and the kind of its dtype, and says how a constant is made.
    """

    def __init__(self, listing: Listing) -> None:
        super().__init__()
        values: list[Value] = []
        for position, entry in enumerate(listing.entries):
            values.append(value := Value(entry, name=listing.names.get(position)))
            if isinstance(entry.op, Op):
                args = tuple(values[arg.index] if isinstance(arg, Ref) else arg for arg in entry.args)
                value.step = Step(entry.op, args, value)
                self.steps.append(value.step)
        self.values = values  # the inputs and constants too, in order
        self.forward = set(values[: listing.forward_length])
        self.result = values[listing.result]
        self.inputs = {values[i]: path for path, i in listing.inputs.items()}
        self.examples = {values[i]: array for i, array in listing.examples.items()}
        self.gradients = {values[i]: values[j] for i, j in listing.gradients.items()}
        self.decisions = {values[i]: outcome for i, outcome in listing.decisions.items()}
        self.conditions = as_formulas(listing.conditions)

    def outputs(self, targets: list[Value]) -> list[Value]:
        """Returns the values that a derivation of these targets' gradients must reach."""
        gradients = [self.gradients[value] for value in targets if value in self.gradients]
        return [self.result, *self.decisions, *self.inputs, *gradients]
