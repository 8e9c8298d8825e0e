"""Reads the definition of a function or a class: its source, and the outside variables that it can see."""

import ast
import inspect
import sys
import textwrap
from types import FunctionType
from typing import Any

Definition = ast.FunctionDef | ast.ClassDef


def syntax_tree(thing: FunctionType | type) -> Definition:
    """Returns the parsed source. A lambda is returned as an equivalent `def`."""
    try:
        if isinstance(thing, FunctionType) and thing.__name__ == "<lambda>":
            node = find_lambda(thing)
            name = "f"
            source = f"def f({ast.unparse(node.args)}): return {ast.unparse(node.body)}"
        else:
            name = thing.__name__ if isinstance(thing, type) else thing.__code__.co_name
            source = textwrap.dedent(inspect.getsource(thing))
        tree = ast.parse(source).body[0]
        if isinstance(tree, Definition) and tree.name == name:
            return tree
    except (OSError, TypeError, SyntaxError):
        pass
    raise ValueError(f"The source of {thing.__name__} cannot be read. Define it in a file or a notebook.")


def find_lambda(function: FunctionType) -> ast.Lambda:
    """Returns the innermost lambda that spans all the function's instructions. A line may hold several."""
    starts = [(line, column) for line, _, column, end in function.__code__.co_positions() if end]

    def spans(node: Any) -> bool:
        return all(
            (node.lineno, node.col_offset) <= at < (node.end_lineno, node.end_col_offset) for at in starts
        )

    module = ast.parse("".join(inspect.findsource(function)[0]))
    *_, found = (node for node in ast.walk(module) if isinstance(node, ast.Lambda) and spans(node))
    return found


def outside_variables(thing: FunctionType | type) -> dict[str, Any]:
    """Returns the globals and the closure variables that the definition can see, by name."""
    if isinstance(thing, type):
        return vars(sys.modules[thing.__module__])
    return {**thing.__globals__, **inspect.getclosurevars(thing).nonlocals}
