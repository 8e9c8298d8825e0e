"""Every public name has a docstring with an example, written where conftest.py finds it and runs it."""

import ast
import functools
import inspect
import operator
from pathlib import Path

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.ops import FUNCTIONS, load_all

load_all()
MODULES = [
    "nn",
    "nn.functional",
    "nn.init",
    "nn.utils",
    "optim",
    "optim.lr_scheduler",
    "data",
    "check",
    "check.strategies",
    "distributed",
    "pretrain",
    "random",
    "viz",
]


@functools.cache
def docstrings_with_examples():
    """Those in the source. One that is put together at import would never be run."""
    found = set()
    for path in Path(tn.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and ">>> " in (ast.get_docstring(node) or ""):
                found.add(ast.get_docstring(node).strip())
    return found


def has_example(thing):
    return inspect.cleandoc(thing.__doc__ or "").strip() in docstrings_with_examples()


def members(module):
    """What `__all__` lists. Else what a module defines, or if that is nothing, what it gathers."""
    names = getattr(module, "__all__", None) or [name for name in vars(module) if name[0] != "_"]
    found = {name: getattr(module, name) for name in names if callable(getattr(module, name))}
    own = {name: member for name, member in found.items() if member.__module__ == module.__name__}
    return found if hasattr(module, "__all__") or not own else own


def methods(cls):
    """Those that a class brings in, with its private bases. An override, such as `forward`, is told once."""
    for name, method in inspect.getmembers(cls, inspect.isroutine):
        first = [base for base in cls.__mro__ if name in vars(base)][-1]
        is_an_op = first is tn.Tensor and name in FUNCTIONS  # t.sum is tn.sum
        if name[0] != "_" and first.__module__.startswith("tinygrad_nn") and not is_an_op:
            yield f"{first.__name__}.{name}", getattr(first, name, method)


def without_examples(named):
    everything = dict(named)
    for cls in filter(inspect.isclass, named.values()):
        everything.update(methods(cls))
    return sorted(name for name, thing in everything.items() if not has_example(thing))


def test_the_top_level():
    named = {name: getattr(tn, name) for name in dir(tn) if name not in FUNCTIONS and name not in MODULES}
    assert without_examples({name: thing for name, thing in named.items() if callable(thing)}) == []


def test_the_op_table():
    def is_ufunc_method(name):  # np.add.reduce keeps NumPy's docstring, and is no name of ours
        return "." in name and isinstance(getattr(np, name.partition(".")[0], None), np.ufunc)

    assert without_examples({name: f for name, f in FUNCTIONS.items() if not is_ufunc_method(name)}) == []


@pytest.mark.parametrize("name", MODULES)
def test_a_module(name):
    if name == "distributed":
        pytest.importorskip("distributed")
    named = members(operator.attrgetter(name)(tn))
    assert named and without_examples(named) == []
