"""Copies an op's own NumPy code, and all that it uses, into generated source."""

from __future__ import annotations

import ast
import inspect
import sys
import textwrap
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ..capture.standins import is_users
from ..engine import Op, Tensor
from .pruning import STAND_INS, Pruner


def is_ours(thing: Any) -> bool:
    module = thing.__name__ if isinstance(thing, types.ModuleType) else getattr(thing, "__module__", None)
    return str(module).partition(".")[0] == "tinygrad_nn"


def parse_lambda(function: Any) -> ast.FunctionDef:
    """A line may hold several, so it is known by where its instructions came from."""
    code, lines = function.__code__, inspect.findsource(function)[0]
    starts = [(line, column) for line, _, column, end in code.co_positions() if end]

    def holds(node: Any) -> bool:
        return all(
            (node.lineno, node.col_offset) <= at < (node.end_lineno, node.end_col_offset) for at in starts
        )

    *_, found = (
        node for node in ast.walk(ast.parse("".join(lines))) if isinstance(node, ast.Lambda) and holds(node)
    )
    return ast.parse(f"def f({ast.unparse(found.args)}): return {ast.unparse(found.body)}").body[0]  # type: ignore[return-value]


def parse(thing: Any) -> Any:
    try:
        if thing.__name__ == "<lambda>":
            return parse_lambda(thing)
        tree = ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]
    except (OSError, TypeError, SyntaxError):
        tree = None
    written_as = thing.__name__ if isinstance(thing, type) else thing.__code__.co_name
    if not isinstance(tree, ast.FunctionDef | ast.ClassDef) or tree.name != written_as:
        raise ValueError(f"The source of {thing.__name__} cannot be read. Define it in a file or a notebook.")
    return tree


def scope_of(thing: Any) -> dict[str, Any]:
    if isinstance(thing, type):
        return vars(sys.modules[thing.__module__])
    cells = [cell.cell_contents for cell in thing.__closure__ or ()]
    return thing.__globals__ | dict(zip(thing.__code__.co_freevars, cells, strict=True))


def drop_annotations(tree: ast.AST) -> None:
    """They would bring the library's own types along."""
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.AnnAssign):
            node.annotation = ast.Name("object", ast.Load())


def names_bound_in(tree: ast.AST) -> set[str]:
    bound = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            bound.add(node.arg)
        elif isinstance(node, ast.FunctionDef) and node is not tree:
            bound.add(node.name)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            bound.add(node.id)
    return bound


class Linker(ast.NodeTransformer):
    """Puts code for each thing in place of the name by which a function reaches it."""

    def __init__(self, scope: dict[str, Any], expression: Callable[[Any], str]) -> None:
        self.scope, self.expression = scope, expression

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        home = self.scope.get(node.value.id) if isinstance(node.value, ast.Name) else None
        if isinstance(home, types.ModuleType) and is_ours(home):
            return ast.Name(self.expression(getattr(home, node.attr)))
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id not in self.scope:
            return node
        return ast.parse(self.expression(self.scope[node.id]), mode="eval").body


class Embedder:
    def __init__(self, fresh: Callable[[str], str]) -> None:
        self.fresh = fresh
        self.names: dict[int, str] = {id(np): "np"}
        self.imports: list[str] = []
        self.definitions: list[str] = []

    def expression(self, thing: Any) -> str:
        """Code whose value is `thing`."""
        if isinstance(thing, float) and not np.isfinite(thing):
            return f"float('{thing}')"
        if isinstance(thing, str):
            return str.__repr__(thing)
        if thing is None or thing is ... or type(thing) in (bool, int, float, slice):
            return repr(thing)
        if isinstance(thing, np.ndarray | np.generic):
            array = f"np.array({self.expression(thing.tolist())}, {thing.dtype.name!r})"
            return array if thing.ndim else f"{array}[()]"
        if isinstance(thing, np.dtype):
            return f"np.dtype({thing.name!r})"
        if type(thing) in (list, tuple, set, frozenset):
            listed = f"[{', '.join(map(self.expression, thing))}]"
            return listed if type(thing) is list else f"{self.expression(type(thing))}({listed})"
        if isinstance(thing, tuple):  # a named one
            return f"{self.expression(type(thing))}({', '.join(map(self.expression, thing))})"
        if type(thing) is dict:
            pairs = [f"{self.expression(key)}: {self.expression(value)}" for key, value in thing.items()]
            return "{" + ", ".join(pairs) + "}"
        thing = STAND_INS.get(id(thing), thing)
        own_name = str(getattr(thing, "__name__", ""))
        if vars(np).get(own_name) is thing:
            return f"np.{own_name}"
        if id(thing) not in self.names:
            if not own_name:
                raise ValueError(f"An op uses {thing!r}, which cannot be written as source.")
            self.names[id(thing)] = name = self.fresh(own_name.rpartition(".")[2])
            self.define(thing, name)
        return self.names[id(thing)]

    def define(self, thing: Any, name: str) -> None:
        import scipy.special

        is_special = str(getattr(thing, "__module__", None)).startswith("tinygrad_nn.ops.functions.special")
        if thing is Tensor:
            self.definitions.append(f'class {name}:\n    """Nothing here is one."""')
        elif isinstance(thing, types.ModuleType):
            self.imports.append(f"import {thing.__name__} as {name}")
        elif is_special and hasattr(scipy.special, thing.__name__):
            self.imports.append(f"from scipy.special import {thing.__name__} as {name}")
        elif isinstance(op := getattr(thing, "op", None), Op):
            inner = self.fresh(f"{op.name}_with_residuals") if op.residuals else name
            self.copy(op.forward, inner)
            if op.residuals:
                self.definitions.append(
                    f"def {name}(*args, **kwargs):\n    return {inner}(*args, **kwargs)[0]"
                )
        elif is_ours(thing) or (inspect.isfunction(thing) and is_users(thing.__code__.co_filename)):
            self.copy(inspect.unwrap(thing), name)
        else:
            module = "scipy.special" if isinstance(thing, np.ufunc) else thing.__module__
            homes = (("types", known) for known, kind in vars(types).items() if kind is thing)  # as NoneType
            self.imports.append(
                "from {} import {} as {}".format(*next(homes, (module, thing.__name__)), name)
            )

    def copy(self, thing: Any, name: str) -> None:
        tree, scope = parse(thing), scope_of(thing)
        tree.name = name

        def declares(decorator: ast.expr) -> bool:
            first = next(node for node in ast.walk(decorator) if isinstance(node, ast.Name))
            return first.id not in scope or is_ours(scope[first.id])

        tree.decorator_list = [decorator for decorator in tree.decorator_list if not declares(decorator)]
        drop_annotations(tree)
        bound = names_bound_in(tree)
        outside = {key: value for key, value in scope.items() if key not in bound}
        tree = Pruner(outside).visit(tree)
        self.definitions.append(ast.unparse(Linker(outside, self.expression).visit(tree)))
