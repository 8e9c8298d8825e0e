"""Runs a script or a notebook as its author left it, with taps, and goes on after a statement that fails."""

import ast
import contextlib
import linecache
import re
import sys
import tokenize
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock

from .imports import Imports, UncachedLoader
from .places import Place, replacing
from .taps import TAPS, Rewriter, Taps

TIMED = re.compile(r"\A\s*%%(time|timeit|capture|prun|check)\b.*|(?<![^\n ])%time +")


def cells_of(path: Path) -> Iterator[tuple[str, str]]:
    """The name and the Python source of a script, or of each code cell of a notebook."""
    if path.suffix.lower() != ".ipynb":
        with tokenize.open(path) as file:
            yield str(path.resolve()), file.read()
        return
    import nbformat

    notebook = nbformat.convert(nbformat.reader.reads(path.read_text(encoding="utf-8-sig")), 4)
    for number, cell in enumerate(notebook.cells, 1):
        if cell.cell_type == "code":
            yield f"{path.resolve()}, cell {number}", as_python("\n".join(cell.source.splitlines()))


def as_python(cell: str) -> str:
    """The cell with the same line numbers. Magics and shell escapes become calls of `get_ipython()`."""
    cell = TIMED.sub(lambda match: "\n" * match[0].count("\n"), cell)
    with contextlib.suppress(SyntaxError):
        ast.parse(cell)
        return cell
    from IPython.core.inputtransformer2 import TransformerManager

    blank_lines = cell[: len(cell) - len(cell.lstrip())].count("\n")
    return "\n" * blank_lines + TransformerManager().transform_cell(cell)


class Script:
    """Runs code with these taps. `errors` holds what its top-level statements raised."""

    def __init__(self, taps: Taps) -> None:
        self.taps = taps
        self.errors: list[BaseException] = []
        self.sources: list[str] = []
        self.modules: list[dict[str, Any]] = []  # the variables of each of its files

    def run(self, file: str, source: str, variables: dict[str, Any]) -> None:
        """A function is thus defined even if the data that comes before it in the file is missing."""
        linecache.cache[file] = len(source), None, (source + "\n").splitlines(keepends=True), file
        self.sources.append(source)
        variables.update({TAPS: self.taps, "get_ipython": MagicMock()})
        variables.setdefault("display", print)
        if re.search(r"(past|six)\.\w+ import xrange", source):
            variables["xrange"] = range
        if not any(variables is other for other in self.modules):
            self.modules.append(variables)
        try:
            statements = ast.parse(source, file).body
        except SyntaxError as error:
            self.errors.append(error)
            return
        for statement in statements:
            self.taps.statement()
            try:
                module = Rewriter(file).visit(ast.Module([statement], []))
                exec(compile(module, file, "exec", dont_inherit=True), variables)
            except (Exception, SystemExit) as error:
                self.errors.append(error)

    @contextlib.contextmanager
    def main(self, path: Path, directory: Path, root: Path) -> Iterator[dict[str, Any]]:
        """Yields the variables of a new `__main__`. Meanwhile the file's helper modules get taps too.

        It runs in the `directory`, and finds no helpers in the folders above `root`.
        """
        script = self
        folder = path.resolve().parent

        class Loader(UncachedLoader):
            def exec_module(self, module: ModuleType) -> None:
                script.run(self.path, self.get_source(module.__name__) or "", vars(module))

        # A file inside a package, such as cs231n/classifiers/softmax.py, imports from the folders above it.
        above = [parent for parent in folder.parents[:2] if parent.is_relative_to(root)]
        self.imports = imports = Imports(path, loader=Loader)
        imports.path += map(str, above)
        main = ModuleType("__main__")
        package = ".".join(folder.relative_to([folder, *above][-1]).parts)
        vars(main).update(__file__=str(path.resolve()), __package__=package)
        as_main = [(Place(sys.modules, "__main__"), main), (Place(vars(sys), "argv"), [path.name])]
        with imports.active(), contextlib.chdir(directory), replacing(as_main):
            yield vars(main)
