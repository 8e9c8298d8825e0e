"""Writes a derivation as a module that needs only NumPy."""

from typing import Any

from ..capture.names import Path, entries
from ..ir import Value
from ..trees import BRANCHES, children
from .analysis import Analysis
from .atoms import Atom, Kind
from .derivation import Derivation
from .numpy_code import Numpy, is_usable
from .printing import SUM
from .resizing import Axis, general_lengths
from .wording import length_text


class Module:
    """`text()` returns the source. An argument whose name is not a valid parameter arrives in `**named`."""

    def __init__(self, analysis: Analysis, derivation: Derivation) -> None:
        self.analysis, self.derivation, self.inputs = analysis, derivation, analysis.inputs
        self.paths = analysis.program.inputs
        self.arguments = list(dict.fromkeys([*self.inputs, *(path[0] for path in self.paths.values())]))
        self.plain = [name for name in self.arguments if is_usable(name)]
        self.code = Numpy(self.plain)
        self.literal = self.code.embedder.expression

    def access(self, path: Path) -> str:
        """Returns the code that reads an input."""
        start, keys = (path[0], path[1:]) if path[0] in self.plain else ("named", path)
        return start + "".join(f"[{self.literal(key)}]" for key in keys)

    def length(self, axis: Axis) -> str:
        return length_text(self.access(axis.path), axis.number)

    def require(self, condition: str) -> str:
        return f"{self.code.word('require')}({condition}, {condition!r})"

    def size_checks(self) -> list[str]:
        """Returns lines that read the sizes, and check the shapes and the conditions on the sizes."""
        code = self.code
        general = general_lengths(self.inputs, self.analysis.sizes)
        lines = [f"{code(symbol)} = {self.length(size.axis)}" for symbol, size in self.analysis.sizes.items()]
        given = ", ".join(map(self.access, self.paths.values()))
        expected = ", ".join(
            code(tuple(general.get(Axis(path, i), n) for i, n in enumerate(value.shape)))
            for value, path in self.paths.items()
        )
        lines.append(f"{code.word('require_shapes')}([{given}], [{expected}])")
        code.word("require")  # require_shapes calls it
        integers = [f"{self.length(axis)} == {code(n)}" for axis, n in general.items() if axis.number is None]
        return [*lines, *map(self.require, [*integers, *map(code, self.analysis.conditions)])]

    def setting_checks(self) -> list[str]:
        """Returns lines that check the lengths of lists, and the inputs that are not numbers."""
        fixed = [
            f"len({self.access((name,))}) == {len(x)}"
            for name, x in self.inputs.items()
            if isinstance(x, list | tuple)
        ]
        for path, x in entries(self.inputs):
            if x is None or isinstance(x, str | bool):
                fixed.append(f"{self.access(path)} {'is' if x is None else '=='} {self.literal(x)}")
            elif callable(x) and hasattr(x, "__name__"):
                fixed.append(f"{self.access(path)}.__name__ == {self.literal(x.__name__)}")
        return list(map(self.require, fixed))

    def unpacking(self) -> list[str]:
        """Returns lines that give each nested input a variable."""
        lines = []
        for value, path in self.paths.items():
            atom = self.derivation.atoms[value]
            if len(path) == 1 and path[0] in self.plain:
                self.code.identifiers[atom] = path[0]
            else:
                lines.append(f"{self.code.variable(atom)} = {self.access(path)}")
        return lines

    def assignments(self, lines: list[Atom]) -> list[str]:
        return list(map(self.code.equation, lines))

    def nested(self, tree: Any, path: Path, found: dict[Any, str]) -> str:
        """Returns code that arranges the gradients in `found` as the inputs are nested."""
        if not isinstance(tree, BRANCHES):
            return found.get(path, "None")
        parts = {key: self.nested(part, (*path, key), found) for key, part in children(tree)}
        if isinstance(tree, dict):
            kept = [f"{self.literal(key)}: {part}" for key, part in parts.items() if part != "None"]
            return "{" + ", ".join(kept) + "}"
        if not any(found_path[: len(path)] == path for found_path in found):
            return "None"
        return (
            f"[{', '.join(parts.values())}]" if isinstance(tree, list) else f"({', '.join(parts.values())},)"
        )

    def body(self, shown: list[Value]) -> list[list[str]]:
        """Returns the paragraphs of the function, each as a list of lines."""
        derivation = self.derivation
        start = [f"{x} = np.asarray({x})" for x in (self.access((name,)) for name in self.analysis.lists)]
        start += self.setting_checks() + self.size_checks() + self.unpacking()
        gradients = {value: derivation.gradients[value] for value in self.analysis.differentiable}
        main = derivation.lines_for(*map(gradients.get, shown), *derivation.decisions)
        done = set(main)
        rest = [line for line in derivation.lines_for(*gradients.values()) if line not in done]
        forward, backward = map(self.assignments, derivation.by_pass(main))
        for x, seen in derivation.decisions:
            forward.append(self.require(f"{self.code(x, SUM)} == {self.literal(seen.tolist())}"))
        others = [f"    {line}" for line in self.assignments(rest)]
        meaning = (
            ""
            if derivation.scale in (None, 1)
            else f". Each delta is {self.code(derivation.scale)} times its gradient."
        )
        found = {self.paths[value]: self.code(atom) for value, atom in gradients.items()}
        return [
            start,
            ["# Forward", *forward] * bool(forward),
            [f"# Backward{meaning}", *backward],
            ["# The other inputs", 'with np.errstate(all="ignore"):', *others] * bool(others),
            [f"return {self.nested(dict.fromkeys(self.arguments) | self.inputs, (), found)}"],
        ]

    def text(self, shown: list[Value]) -> str:
        """Returns the module. The gradients of the inputs in `shown` are computed first."""
        code = self.code
        body = "\n\n".join("\n".join(f"    {line}" for line in part) for part in self.body(shown) if part)
        constants = [c for c in self.derivation.atoms.values() if c.op is Kind.LITERAL and c in code.used]
        signature = ", ".join(self.plain + ["**named"] * (self.plain != self.arguments))
        blocks = [
            "\n".join(
                ['"""Gradients by backpropagation."""\n', "import numpy as np", *code.embedder.imports]
            ),
            *code.helpers.values(),
            *code.embedder.definitions,
            "\n".join(f"{code(c)} = {self.literal(c.operands[0].array)}" for c in constants),
            f"def gradients({signature}):\n{body}",
        ]
        return "\n\n\n".join(filter(None, blocks)) + "\n"
