"""The limits that keep the source fit to learn from. import-linter checks the layers."""

import ast
import re
import textwrap
from pathlib import Path

import tinygrad_nn as tn

PACKAGE = Path(tn.__file__).parent
CORE = ["tensor", "graph", "declare", "calls", "backward"]
BRANCHES = ast.If | ast.IfExp | ast.For | ast.While | ast.ExceptHandler | ast.Assert | ast.match_case


def functions_in(source):
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]


def complexity(function):
    """Cyclomatic complexity, counting `and`, `or`, comprehensions and the functions nested in it."""
    total = 1
    for node in ast.walk(function):
        total += isinstance(node, BRANCHES)
        total += len(node.values) - 1 if isinstance(node, ast.BoolOp) else 0
        total += 1 + len(node.ifs) if isinstance(node, ast.comprehension) else 0
    return total


def lines_to_read(source):
    """The lines that are not blank, and not part of a docstring or of a method with one statement."""
    left_out = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            left_out.update(range(node.body[0].lineno, node.body[0].end_lineno + 1))
        for method in node.body if isinstance(node, ast.ClassDef) else ():
            if isinstance(method, ast.FunctionDef):
                first, *others = method.body[bool(ast.get_docstring(method)) :]
                if not others and first.lineno == first.end_lineno:
                    left_out.update(range(method.lineno - len(method.decorator_list), method.end_lineno + 1))
    return sum(bool(line.strip()) for i, line in enumerate(source.splitlines(), 1) if i not in left_out)


def test_no_function_in_the_engine_is_complex():
    sources = [path.read_text(encoding="utf-8") for path in (PACKAGE / "engine").glob("*.py")]
    found = [(f.name, complexity(f)) for source in sources for f in functions_in(source)]
    assert len(found) > 100 and [(name, count) for name, count in found if count > 12] == []


def test_the_path_from_tensor_to_backward_is_short():
    sources = {name: (PACKAGE / "engine" / f"{name}.py").read_text(encoding="utf-8") for name in CORE}
    lines = {name: lines_to_read(source) for name, source in sources.items()}
    assert sum(lines.values()) < 400, lines


def test_the_docs_quote_the_real_code():
    root = Path(__file__).parent.parent
    pages = "".join(page.read_text(encoding="utf-8") for page in (root / "docs").glob("*.md"))
    quotations = re.findall(r"<!-- from (\S+) -->\n```py\n(.*?)```", pages, re.DOTALL)
    assert len(quotations) == pages.count("```py\n") > 0
    for file, quotation in quotations:
        source = (root / file).read_text(encoding="utf-8")
        assert quotation in source or textwrap.indent(quotation, "    ") in source
