"""Writes a derivation as a module that needs only NumPy."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ..capture.names import Path, entries
from .atoms import Atom
from .derivation import Derivation, Line
from .numpy_code import HELPERS, Numpy, is_usable
from .printing import SUM
from .resizing import Axis, Size, general_lengths


class Module:
    """`text()` is the module. An argument whose name can't be a parameter's arrives in `**named`."""

    def __init__(self, derivation: Derivation, inputs: dict[str, Any], sizes: dict[Atom, Size]) -> None:
        self.derivation, self.inputs, self.sizes = derivation, inputs, sizes
        self.arguments = list(dict.fromkeys([*inputs, *(path[0] for path in derivation.inputs)]))
        self.plain = [name for name in self.arguments if is_usable(name)]
        self.code = Numpy(self.plain)
        self.literal = self.code.embedder.expression

    def reach(self, path: Path) -> str:
        start, keys = (path[0], path[1:]) if path[0] in self.plain else ("named", path)
        return start + "".join(f"[{self.literal(key)}]" for key in keys)

    def length(self, axis: Axis) -> str:
        array = self.reach(axis.path)
        return {None: array, 0: f"len({array})"}.get(axis.number, f"{array}.shape[{axis.number}]")

    def require(self, condition: str) -> str:
        return f"{self.code.word('require')}({condition}, {condition!r})"

    def size_checks(self) -> list[str]:
        """Reads the sizes, and makes sure of the shapes and the conditions that the formulas rest on."""
        code, general = self.code, general_lengths(self.inputs, self.sizes)
        lines = [f"{code(symbol)} = {self.length(size.axis)}" for symbol, size in self.sizes.items()]
        shapes = {
            self.reach(path): code(tuple(general.get(Axis(path, i), n) for i, n in enumerate(atom.shape)))
            for path, atom in self.derivation.inputs.items()
        }
        given, expected = ", ".join(shapes), ", ".join(shapes.values())
        lines.append(f"{code.word('require_shapes')}([{given}], [{expected}])")
        code.word("require")
        wholes = [f"{self.length(axis)} == {code(n)}" for axis, n in general.items() if axis.number is None]
        return lines + [self.require(text) for text in [*wholes, *map(code, self.derivation.conditions)]]

    def setting_checks(self) -> list[str]:
        fixed = []
        for path, x in entries(self.inputs):
            if x is None or isinstance(x, str | bool):
                fixed.append(f"{self.reach(path)} {'is' if x is None else '=='} {self.literal(x)}")
            elif callable(x) and hasattr(x, "__name__"):
                fixed.append(f"{self.reach(path)}.__name__ == {self.literal(x.__name__)}")
        for name, x in self.inputs.items():
            if isinstance(x, list | tuple):
                fixed.insert(0, f"len({self.reach((name,))}) == {len(x)}")
        return [self.require(condition) for condition in fixed]

    def unpacking(self) -> list[str]:
        lines = []
        for path, atom in self.derivation.inputs.items():
            if len(path) == 1 and path[0] in self.plain:
                self.code.identifiers[atom] = path[0]
            else:
                lines.append(f"{self.code.variable(atom)} = {self.reach(path)}")
        return lines

    def assignments(self, lines: list[Line]) -> list[str]:
        return [f"{self.code(atom)} = {self.code(expr)}" for atom, expr in lines]

    def nested(self, tree: Any, path: Path, found: dict[Any, str]) -> str:
        """The gradients, in the inputs' own nesting."""
        if not isinstance(tree, dict | list | tuple):
            return found.get(path, "None")
        keys = tree if isinstance(tree, dict) else range(len(tree))
        parts = {key: self.nested(tree[key], (*path, key), found) for key in keys}
        if isinstance(tree, dict):
            kept = [f"{self.literal(key)}: {part}" for key, part in parts.items() if part != "None"]
            return "{" + ", ".join(kept) + "}"
        if not any(found_path[: len(path)] == path for found_path in found):
            return "None"
        return (
            f"[{', '.join(parts.values())}]" if isinstance(tree, list) else f"({', '.join(parts.values())},)"
        )

    def body(self, shown: Collection[int], lists: list[str]) -> list[list[str]]:
        derivation, code = self.derivation, self.code
        start = [f"{self.reach((name,))} = np.asarray({self.reach((name,))})" for name in lists]
        start += self.setting_checks() + self.size_checks() + self.unpacking()
        decided = [x for x, _ in derivation.decisions]
        main = derivation.lines_for([*(derivation.gradients[index] for index in shown), *decided])
        done = {line.atom for line in main}
        rest = [x for x in derivation.lines_for(derivation.gradients.values()) if x.atom not in done]
        forward = self.assignments([line for line in main if line.atom in derivation.forward])
        forward += [
            self.require(f"{code(x, SUM)} == {self.literal(seen.tolist())}")
            for x, seen in derivation.decisions
        ]
        backward = self.assignments([line for line in main if line.atom not in derivation.forward])
        others = [f"    {line}" for line in self.assignments(rest)]
        scale = derivation.scale or 1
        meaning = f". Each delta is {code(scale)} times its gradient." if scale != 1 else ""
        found = {derivation.input_of(index): code(atom) for index, atom in derivation.gradients.items()}
        return [
            start,
            ["# Forward", *forward] * bool(forward),
            [f"# Backward{meaning}", *backward],
            ["# The other inputs", 'with np.errstate(all="ignore"):', *others] * bool(others),
            [f"return {self.nested(dict.fromkeys(self.arguments) | self.inputs, (), found)}"],
        ]

    def text(self, shown: Collection[int], lists: list[str]) -> str:
        """`shown` are the gradients that come first, and `lists` the arguments that may come as lists."""
        code = self.code
        body = "\n\n".join(
            "\n".join(f"    {line}" for line in part) for part in self.body(shown, lists) if part
        )
        constants = [c for c in self.derivation.constants if c in code.used]
        signature = ", ".join(self.plain + ["**named"] * (self.plain != self.arguments))
        blocks = [
            "\n".join(
                ['"""Gradients by backpropagation."""\n', "import numpy as np", *code.embedder.imports]
            ),
            *(HELPERS[name] for name in code.helpers),
            *code.embedder.definitions,
            "\n".join(f"{code(c)} = {self.literal(c.operands[0].array)}" for c in constants),
            f"def gradients({signature}):\n{body}",
        ]
        return "\n\n\n".join(filter(None, blocks)) + "\n"
