"""What a recorded call returned, as Python that makes it again."""

from typing import Any

import numpy as np

from ...engine import SMALL, Node, Tensor, ancestors, is_array
from ..errors import RunsPlain
from .guards import Guards
from .interpreter import TracingInterpreter
from .numbers import NumberTracer
from .tracers import DataOf, ScalarTracer, Tracer

RETURNS_GRAPH = (
    "It returns a tracked tensor, whose graph is needed for a later backward(). Call backward() inside the "
    "function, or call the function under tn.no_grad()."
)


def describe(returned: Any, interpreter: TracingInterpreter, guards: Guards) -> list[str]:
    """Returns the last lines of a replay, which make the function's result from the program's outputs."""
    name = guards.name
    known = {key: input.variable for key, input in interpreter.inputs.items()}
    grads = {id(input.given._grad): input for input in interpreter.inputs.values()}
    arrays = [site.value for site in guards.sites if type(site.value) is np.ndarray]
    lines = []

    def of_part(part: Any) -> str:
        if type(part) in (list, dict) and id(part) in guards.seen:
            raise RunsPlain("It returns a container that it did not make. Return a copy.")
        if type(part) is dict:
            return "{" + ", ".join(f"{name(key)}: {of_part(x)}" for key, x in part.items()) + "}"
        if type(part) in (list, tuple) or (isinstance(part, tuple) and hasattr(part, "_make")):
            make = getattr(type(part), "_make", type(part))
            return f"{name(make)}([{', '.join(map(of_part, part))}])"
        if part is None or isinstance(part, bool | int | float | np.generic | np.dtype):
            return name(part)
        if type(part) is NumberTracer:
            part._number.checks.append(part._number)  # so that each later call computes it
            return part._number.variable
        if id(part) not in known:
            known[id(part)] = of_array(part)
        return known[id(part)]

    def of_array(x: Any) -> str:
        is_tensor = isinstance(x, Tensor)
        if not (is_tensor or is_array(x)):
            raise RunsPlain(
                f"It returns a {type(x).__name__}. Return arrays and numbers, and build that object "
                "outside the compiled function."
            )
        root = x._view.root if is_tensor and x._view else x
        is_shared = type(x) is np.ndarray and any(np.may_share_memory(x, array) for array in arrays)
        if is_shared or isinstance(root, DataOf) or id(root) in interpreter.inputs:
            raise RunsPlain("It returns a view of an array or a tensor that it did not make. Return a copy.")
        if not is_tensor:
            return f"y{interpreter.add_output(x)}"
        has_graph = x._node and all(node.edges is not None for node in ancestors([x._node]))
        if has_graph or x._grad is not None:
            raise RunsPlain(RETURNS_GRAPH)
        if id(x) in grads:
            return f"{grads[id(x)].variable}._grad"
        y = f"y{interpreter.add_output(x)}"
        if type(x) is ScalarTracer:
            lines.append(f"{y} = {y}[()]")
        elif not isinstance(x, Tracer):
            lines.append(f"{y} = wrap({y}, {name(x._node and freed_node(x._node))})")
            if x.name is not None:
                lines.append(f"{y}._name = {name(x.name)}")
        return y

    result = of_part(returned)
    return [*lines, f"return {result}"]


def freed_node(like: Node) -> Node:
    """A node like this one, with no graph behind it."""
    node = Node(like.op, np.empty(SMALL + 1), None, None)  # so that it holds no value
    node.shape = like.shape
    node.dtype = like.dtype
    node.size = like.size
    node.finished = like.finished
    return node
