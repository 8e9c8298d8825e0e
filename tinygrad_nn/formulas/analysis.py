"""Runs a cost on its example inputs, and finds its program, its parameters and its sizes."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import sympy

from ..capture.names import Path, entries
from ..engine import Tensor, op_of
from ..ir import Value
from ..ir.wording import OPERATORS, claim_name
from ..ops import equal, find
from ..trees import map_leaves
from .atoms import Atom, number
from .conditions import OPPOSITES, Condition
from .fitting import map_numbers
from .inputs import is_list_of_floats, likely_parameters, with_reals
from .resizing import Axis, lengths
from .shrinking import with_symbols
from .tracing import Listing, trace
from .watching import Watcher


def as_formulas(conditions: Iterable[Condition]) -> Iterator[Atom]:
    """Yields the comparisons that some sizes would fail, each once."""
    for name, operands, outcome in dict.fromkeys(conditions):
        if any(isinstance(x, sympy.Basic) for x in operands):
            op: Any = getattr(find(name), "op", name)  # not every ufunc has an op
            call = Atom(op, tuple(map(number, operands)))
            if name not in OPPOSITES:
                yield Atom(op_of(equal), (call, number(outcome)))
            elif sympy.Rel(*call.operands, OPERATORS.get(op.symbol, op.symbol)) is not sympy.true:
                yield call


class Analysis:
    """Everything about a cost that does not depend on which gradients are asked for."""

    def __init__(self, cost: Callable[..., Any], inputs: dict[str, Any]) -> None:
        marked = [path for path, x in entries(inputs) if isinstance(x, Tensor) and x.requires_grad]
        inputs = map_leaves(lambda x: x.numpy() if isinstance(x, Tensor) else x, inputs)
        self.lists = [name for name, x in inputs.items() if is_list_of_floats(x)]  # they stand for arrays
        inputs |= {name: np.array(inputs[name]) for name in self.lists}
        given = dict(entries(inputs))
        floats = {path: x for path, x in given.items() if np.asarray(x).dtype.kind == "f" and not callable(x)}
        self.inputs, integers = with_reals(cost, inputs)
        floats = floats or {path: given[path] for path in integers}
        parameters = marked or likely_parameters(floats)
        untracked = [path for path in integers if path not in floats]
        watcher = Watcher(cost)

        def listing_of(example: dict[str, Any]) -> Listing:
            # The watched run is first, so that a size which the cost stores is a plain int in the end.
            return trace(cost, example, untracked, watcher.conditions(example))

        try:
            program = listing_of(self.inputs)
        except TypeError:  # an op may have no rule for its targets
            untracked += [path for path in floats if path not in parameters]
            program = listing_of(self.inputs)
        values = {path: value for value, path in program.inputs.items()}
        # The cost may find tracked tensors by itself, such as a model's parameters.
        if captured := [path for path in values if path not in given]:
            parameters = captured + marked
        data = values.keys() - parameters
        formulas, self.sizes = with_symbols(cost, self.inputs, program, data, listing_of)
        remaining = iter(formulas)
        general, conditions = map_numbers(lambda _: next(remaining), program.outline)
        for value, entry in zip(program.values, general, strict=True):
            value.example = entry
        self.program = program
        self.conditions = list(as_formulas(conditions))
        self.parameters = [values[path] for path in parameters]
        self.differentiable = [
            v for path, v in values.items() if v.example.kind == "f" and path not in untracked
        ]
        self.name_sizes(values, parameters, data)

    def name_sizes(self, inputs: dict[Path, Value], parameters: list[Path], data: set[Path]) -> None:
        """Labels the sizes with the user's names, or else m for the number of examples, n, k and so on."""
        rows = {Axis(path, 0) for path in data if inputs[path].ndim > 1}
        of_data = [size for size in self.sizes if not any(axis.path in parameters for axis in size.growth)]
        of_data = of_data or [size for size in self.sizes if size.axis in rows]
        taken = {value.name for value in self.program.values} | {None}
        unnamed = [size for size in self.sizes if size.label in taken]
        taken.update(size.label for size in self.sizes)
        for size in sorted(unnamed, key=lambda size: list(lengths(self.inputs)).index(size.axis)):
            is_hidden = data and all(axis.path in parameters for axis in size.growth)
            usual = "mtb" if size in of_data else "hdq" if is_hidden else "nk"
            size.label = claim_name(usual + "nkdqrs", "n", taken)

    def values_called(self, name: str) -> list[Value]:
        """Returns the inputs nested under this name, or else the last value of this name with a gradient."""
        if nested := [value for value in self.differentiable if self.program.inputs[value][0] == name]:
            return nested
        named = {value.name: value for value in [*self.program.gradients, *self.differentiable] if value.name}
        if name not in named:
            raise ValueError(f"The cost has no gradient for {name!r}. Choose from {', '.join(named)}.")
        return [named[name]]
