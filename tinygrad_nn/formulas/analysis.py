"""Runs a cost on its example inputs, and finds its program, its parameters and its sizes."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ..capture.names import Path, entries
from ..engine import Tensor
from ..ir import Value
from .conditions import as_formulas
from .inputs import is_list_of_floats, likely_parameters, with_reals
from .resizing import Axis, map_entries
from .shrinking import with_symbols
from .tracing import Listing, trace
from .watching import Watcher
from .wording import claim_name


class Analysis:
    """Everything about a cost that does not depend on which gradients are asked for."""

    def __init__(self, cost: Callable[..., Any], inputs: dict[str, Any]) -> None:
        marked = [path for path, x in entries(inputs) if isinstance(x, Tensor) and x.requires_grad]
        inputs = map_entries(lambda _, x: x.numpy() if isinstance(x, Tensor) else x, inputs)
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
            conditions = watcher.conditions(example)
            listing = trace(cost, example, untracked)
            listing.conditions += conditions
            return listing

        try:
            base = listing_of(self.inputs)
        except TypeError:  # an op may have no rule for its targets
            untracked += [path for path in floats if path not in parameters]
            base = listing_of(self.inputs)
        # The cost may find tracked tensors by itself, such as a model's parameters.
        if captured := [path for path in base.inputs.values() if path not in given]:
            parameters = captured + marked
        data = [path for path in base.inputs.values() if path not in parameters]
        self.program, self.sizes = with_symbols(cost, self.inputs, base, data, listing_of)
        self.size_values = {symbol: size.value for symbol, size in self.sizes.items()}
        for value, entry in zip(self.program.values, self.program.entries, strict=True):
            value.example = entry  # so that its shape and its arguments are formulas in the sizes
        self.conditions = as_formulas(self.program.conditions)
        values = {path: value for value, path in self.program.inputs.items()}
        self.parameters = [values[path] for path in parameters]
        self.differentiable = [
            v for path, v in values.items() if v.example.kind == "f" and path not in untracked
        ]
        self.name_sizes(values, data)

    def name_sizes(self, inputs: dict[Path, Value], data: Collection[Path]) -> None:
        """Labels the sizes with the user's names, or else m for the number of examples, n, k and so on."""
        sizes = self.sizes.values()
        parameters = inputs.keys() - data
        rows = {Axis(path, 0) for path in data if inputs[path].ndim > 1}
        of_data = [size for size in sizes if not any(axis.path in parameters for axis in size.growth)]
        of_data = of_data or [size for size in sizes if size.axis in rows]
        variables = {value.name for value in self.program.values}
        taken = variables | {size.name for size in sizes}
        position = {path: i for i, path in enumerate(inputs)}
        for symbol, size in sorted(self.sizes.items(), key=lambda item: position.get(item[1].axis.path, 0)):
            is_hidden = data and all(axis.path in parameters for axis in size.growth)
            usual = "mtb" if size in of_data else "hdq" if is_hidden else "nk"
            is_own = size.name and size.name not in variables
            symbol.label = size.name if is_own else claim_name(usual + "nkdqrs", "n", taken)

    def values_called(self, name: str) -> list[Value]:
        """Returns the inputs nested under this name, or else the last value of this name with a gradient."""
        if nested := [value for value in self.differentiable if self.program.inputs[value][0] == name]:
            return nested
        computed = filter(self.program.gradients.__contains__, self.program.values)
        named = {value.name: value for value in [*computed, *self.differentiable] if value.name}
        if name not in named:
            raise ValueError(f"The cost has no gradient for {name!r}. Choose from {', '.join(named)}.")
        return [named[name]]
