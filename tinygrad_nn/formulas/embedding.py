"""Copies an op's reference definition, and everything that it uses, into generated source."""

import ast
import importlib
import inspect
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..capture.definitions import outside_variables, syntax_tree
from ..capture.origins import file_of, is_local
from ..engine import Op, Tensor


def is_ours(thing: object) -> bool:
    """Whether this is a module of the library, or is defined in one."""
    module = thing.__name__ if isinstance(thing, types.ModuleType) else getattr(thing, "__module__", None)
    return str(module).partition(".")[0] == "tinygrad_nn"


def ufunc_for(op: Op) -> np.ufunc | None:
    """Returns the ufunc of NumPy or SciPy that a built-in op is named after, if there is one."""
    if op.is_builtin:
        for library in ("numpy", "scipy.special"):
            ufunc = vars(importlib.import_module(library)).get(op.name)
            if isinstance(ufunc, np.ufunc) and ufunc.nin == len(op.parameters):
                return ufunc
    return None


def local_names(tree: ast.AST) -> set[str]:
    """Returns the names that are bound inside a definition."""
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.arg(arg=name) | ast.Name(name, ast.Store() | ast.Del()):
                names.add(name)
            case ast.FunctionDef(name) if node is not tree:
                names.add(name)
            case ast.alias(name, alias):
                names.add(alias or name)
    return names


@dataclass
class Linker(ast.NodeTransformer):
    """Replaces each outside name in a definition with code for its value, and removes the annotations."""

    scope: dict[str, Any]
    expression: Callable[[Any], str]

    def visit(self, node: ast.AST) -> ast.AST:
        match node:
            case ast.Attribute(ast.Name(name), member) if inspect.ismodule(home := self.scope.get(name)):
                if is_ours(home):
                    return ast.Name(self.expression(getattr(home, member)))
            case ast.Name(name) if name in self.scope:
                return ast.parse(self.expression(self.scope[name]), mode="eval").body
            # Annotations would require the library's own types.
            case ast.arg():
                node.annotation = None
            case ast.FunctionDef():
                node.returns = None
            case ast.AnnAssign():
                node.annotation = ast.Name("object")
        return self.generic_visit(node)


class Embedder:
    """Collects the imports and definitions that generated code needs.

    `fresh` returns an unused name, and `expression` returns code for any value.
    """

    def __init__(self, fresh: Callable[[str], str], expression: Callable[[Any], str]) -> None:
        self.fresh = fresh
        self.expression = expression
        self.names: dict[int, str] = {id(np): "np"}
        self.imports: list[str] = []
        self.definitions: list[str] = []

    def name_for(self, thing: Any) -> str:
        """Returns the name of a function, a class or a module, which is defined at its first use."""
        if isinstance(op := getattr(thing, "op", None), Op):
            thing = ufunc_for(op) or thing
        own_name = getattr(thing, "__name__", None)
        if own_name is None:
            raise ValueError(f"An op uses {thing!r}, which cannot be written as source.")
        if vars(np).get(own_name) is thing:
            return f"np.{own_name}"
        if id(thing) not in self.names:
            self.names[id(thing)] = name = self.fresh(own_name.rpartition(".")[2])
            self.define(thing, name)
        return self.names[id(thing)]

    def define(self, thing: Any, name: str) -> None:
        """Imports what belongs to another library, and copies the library's and the user's own code."""
        if thing is Tensor:
            self.definitions.append(f'class {name}:\n    """No array in this module is a Tensor."""')
        elif isinstance(thing, types.ModuleType):
            self.imports.append(f"import {thing.__name__} as {name}")
        elif isinstance(op := getattr(thing, "op", None), Op):
            inner = self.fresh(f"{op.name}_with_residuals") if op.residuals else name
            self.copy(op.forward, inner)
            if op.residuals:
                self.definitions.append(
                    f"def {name}(*args, **kwargs):\n    return {inner}(*args, **kwargs)[0]"
                )
        elif is_ours(thing) or (
            inspect.isfunction(plain := inspect.unwrap(thing)) and is_local(file_of(plain))
        ):
            self.copy(thing, name)
        else:
            module = "scipy.special" if isinstance(thing, np.ufunc) else thing.__module__
            # Some classes, such as NoneType, can be imported only from `types`.
            homes = (("types", key) for key, value in vars(types).items() if value is thing)
            module, member = next(homes, (module, thing.__name__))
            self.imports.append(f"from {module} import {member} as {name}")

    def copy(self, thing: Any, name: str) -> None:
        """Copies a definition without the library's decorators, such as `@op` and `@replaceable`."""
        thing = inspect.unwrap(thing)
        tree = syntax_tree(thing)
        scope = outside_variables(thing)

        def is_foreign(decorator: ast.expr) -> bool:
            first = next(node.id for node in ast.walk(decorator) if isinstance(node, ast.Name))
            return first in scope and not is_ours(scope[first])

        tree.name = name
        tree.decorator_list = list(filter(is_foreign, tree.decorator_list))
        outside = {key: scope[key] for key in scope.keys() - local_names(tree)}
        self.definitions.append(ast.unparse(Linker(outside, self.expression).visit(tree)))
