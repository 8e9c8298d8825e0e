"""The limits that keep the source fit to learn from. import-linter checks the layers."""

import ast
import re
import shutil
import subprocess
import sys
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


def lines_matching(pattern, allowed):
    """The lines of the package that match, outside the files and folders that are allowed to."""
    paths = [p for p in PACKAGE.rglob("*.py") if not p.relative_to(PACKAGE).as_posix().startswith(allowed)]
    lines = [(p.name, line) for p in paths for line in p.read_text(encoding="utf-8").splitlines()]
    assert len(lines) > 10_000
    return [(name, line) for name, line in lines if re.search(pattern, line)]


def test_only_capture_touches_frames_globals_and_bytecode():
    pattern = r"_getframe|currentframe|inspect\.stack|\.f_(back|locals|globals|code)|__globals__|import dis\b"
    assert lines_matching(pattern, ("capture/",)) == []


def test_no_pass_compares_the_name_of_an_op():
    assert lines_matching(r"\bop\.name (==|!=|in|not in) ", ()) == []


def test_the_package_works_with_the_fast_forms_and_the_compiler_deleted(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "tinygrad_nn", ignore=shutil.ignore_patterns("fast", "compiler"))
    script = """
import importlib.util
import numpy as np
import tinygrad_nn as tn
from tinygrad_nn import check, nn, optim

assert not importlib.util.find_spec("tinygrad_nn.fast")
model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3))
X, y, losses = np.random.default_rng(0).random((6, 1, 6, 6), np.float32), np.arange(6) % 3, []
optimiser = optim.Adam(model.parameters(), 0.05)
for _ in range(30):
    optimiser.zero_grad()
    losses.append(nn.functional.cross_entropy(model(X), y))
    losses[-1].backward()
    optimiser.step()
assert losses[-1] < losses[0] / 3
print(check.compare(lambda w: np.tanh(w).sum(), np.ones_like, inputs={"w": np.arange(3.0)}).diagnosis.kind)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stderr, done.stdout) == ("", "missing-derivative\n")
