"""Writes a derivation as a module that needs only NumPy."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..capture.names import Path, entries
from ..ir import Value
from ..ir.wording import length_text
from ..trees import BRANCHES, children, leaves
from .analysis import Analysis
from .atoms import Atom, Kind
from .derivation import Derivation
from .numpy_code import HELPERS, Numpy, is_usable
from .printing import SUM
from .resizing import Axis
from .sizes import general_lengths


def nested(tree: Any, found: dict[Path, Atom], path: Path = ()) -> Any:
    """Returns the gradients in `found`, arranged as the inputs are. A part that has none of them is None."""
    if not isinstance(tree, BRANCHES):
        return found.get(path)
    parts = {key: nested(part, found, (*path, key)) for key, part in children(tree)}
    if isinstance(tree, dict):
        return {key: part for key, part in parts.items() if part is not None}
    return (list if isinstance(tree, list) else tuple)(parts.values()) if leaves(parts) else None


def indented(lines: Iterable[str]) -> str:
    return textwrap.indent("\n".join(lines), "    ")


def requirement(condition: str) -> str:
    return f"require({condition}, {condition!r})"


class Module:
    """`text()` returns the source. An argument whose name is not a valid parameter arrives in `**named`."""

    def __init__(self, analysis: Analysis, derivation: Derivation) -> None:
        self.analysis = analysis
        self.derivation = derivation
        self.paths = analysis.program.inputs
        self.arguments = analysis.inputs | {
            path[0]: None for path in self.paths.values() if path[0] not in analysis.inputs
        }
        self.plain = list(filter(is_usable, self.arguments))
        self.code = Numpy(self.plain)
        for value, path in self.paths.items():
            self.code.identifiers[derivation.atoms[value]] = self.access(*path)

    def access(self, name: str, *keys: Any) -> str:
        """Returns the code that reads an input."""
        if name not in self.plain:
            name = f"named[{self.code(name)}]"
        return name + "".join(self.code([key]) for key in keys)

    def checks(self) -> Iterator[str]:
        """Yields the lines that read the sizes, and refuse inputs that the derivation does not cover."""
        analysis = self.analysis
        code = self.code
        for name, x in analysis.inputs.items():
            if name in analysis.lists:
                yield "{0} = np.asarray({0})".format(self.access(name))
            if isinstance(x, list | tuple):
                yield requirement(f"len({self.access(name)}) == {len(x)}")
        for size in analysis.sizes:
            yield f"{code(size)} = {length_text(self.access(*size.axis.path), size.axis.number)}"
        arrays = list(map(self.derivation.atoms.get, self.paths))
        yield f"require_shapes({code(arrays)}, {code([value.shape for value in self.paths])})"
        general = general_lengths(analysis.inputs, analysis.sizes)
        for path, x in entries(analysis.inputs):
            if isinstance(x, int | np.integer | str | None):
                yield requirement(f"{self.access(*path)} == {code(general.get(Axis(path, None), x))}")
            elif hasattr(x, "__name__"):  # a function, such as the activation
                yield requirement(f"{self.access(*path)}.__name__ == {code(x.__name__)}")
        for condition in analysis.conditions:
            yield requirement(code(condition))

    def body(self, shown: list[Value]) -> Iterator[str]:
        """Yields the lines of the function."""
        derivation = self.derivation
        code = self.code
        yield from self.checks()
        main = derivation.lines_for(*map(derivation.gradients.get, shown), derivation.decisions)
        forward, backward = derivation.by_pass(main)
        yield "\n# Forward"
        yield from map(code.equation, forward)
        for x, seen in derivation.decisions:
            yield requirement(f"{code(x, SUM)} == {code(seen.tolist())}")
        yield "\n# Backward"
        if derivation.scale not in (None, 1):
            yield f"# Each delta is {code(derivation.scale)} times its gradient."
        yield from map(code.equation, backward)
        found = {self.paths[value]: derivation.gradients[value] for value in self.analysis.differentiable}
        if others := [line for line in derivation.lines_for(found) if line not in main]:
            yield '\n# The other inputs\nwith np.errstate(all="ignore"):'
            yield indented(map(code.equation, others))
        yield f"\nreturn {code(nested(self.arguments, found))}"

    def text(self, shown: list[Value]) -> str:
        """Returns the module. The gradients of the values in `shown` are computed first."""
        code = self.code
        body = indented(self.body(shown))
        constants = [c for c in self.derivation.atoms.values() if c.op is Kind.LITERAL and c in code.used]
        signature = self.plain if self.plain == list(self.arguments) else [*self.plain, "**named"]
        blocks = [
            "\n".join(['"""Gradients by backpropagation."""\n\nimport numpy as np', *code.embedder.imports]),
            *(definition for name, definition in HELPERS.items() if name in code.words),
            *code.embedder.definitions,
            *(f"{code(c)} = {code(c.example)}" for c in constants),
            f"def gradients({', '.join(signature)}):\n{body}\n",
        ]
        return "\n\n\n".join(blocks)
