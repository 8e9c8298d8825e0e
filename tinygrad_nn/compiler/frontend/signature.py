"""What a recorded call returned."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...engine import Node, Tensor, ancestors, is_array
from ...engine.graph import SMALL
from ...trees import children, with_children
from ..errors import RunsPlain
from .guards import Guards
from .inputs import Input
from .interpreter import TracingInterpreter
from .numbers import NumberTracer
from .tracers import DataOf, Tracer

RETURNS_GRAPH = (
    "It returns a tracked tensor, whose graph is needed for a later backward(). Call backward() inside the "
    "function, or call the function under tn.no_grad()."
)


@dataclass(eq=False)
class Result:
    """An array among what the function returns."""

    position: int  # among the program's outputs
    kind: type[Tensor]  # Tensor, or the tracer for what the plain call would return
    node: Node | None = None  # stands for a graph that `backward` has freed
    name: str | None = None


@dataclass(eq=False)
class GradOf:
    """A returned array that is also an input's `.grad`."""

    input: Input


def describe(returned: Any, interpreter: TracingInterpreter, guards: Guards) -> Any:
    """What the function returned, with a Result, a GradOf or an Input in place of each array."""
    known: dict[int, Input | Result | GradOf] = {**interpreter.inputs}
    grads = {id(input.given._grad): input for input in interpreter.inputs.values()}
    arrays = [site.value for site in guards.sites if type(site.value) is np.ndarray]

    def of_part(part: Any) -> Any:
        if type(part) in (list, tuple, dict) or hasattr(part, "_make"):
            if id(part) in guards.seen and not isinstance(part, tuple):
                raise RunsPlain("It returns a container that it did not make. Return a copy.")
            return with_children(part, [of_part(x) for _, x in children(part)])
        if part is None or isinstance(part, bool | int | float | np.generic | np.dtype):
            return part
        if type(part) is NumberTracer:
            return part._number
        if id(part) not in known:
            known[id(part)] = of_array(part)
        return known[id(part)]

    def of_array(x: Any) -> Result | GradOf:
        if not isinstance(x, Tensor) and not is_array(x):
            raise RunsPlain(
                f"It returns a {type(x).__name__}. Return arrays and numbers, and make that outside."
            )
        root = x._view.root if isinstance(x, Tensor) and x._view else x
        is_shared = type(x) is np.ndarray and any(np.may_share_memory(x, array) for array in arrays)
        if is_shared or isinstance(root, DataOf) or id(root) in interpreter.inputs:
            raise RunsPlain("It returns a view of an array or a tensor that it did not make. Return a copy.")
        if not isinstance(x, Tensor):
            return Result(interpreter.add_output(x), Tracer)
        has_graph = x._node and all(node.edges is not None for node in ancestors([x._node]))
        if has_graph or x._grad is not None:
            raise RunsPlain(RETURNS_GRAPH)
        if id(x) in grads:
            return GradOf(grads[id(x)])
        return Result(interpreter.add_output(x), type(x), x._node and freed_node(x._node), x.name)

    return of_part(returned)


def freed_node(like: Node) -> Node:
    """A node like this one, with no graph behind it."""
    node = Node(like.op, np.empty(SMALL + 1), None, None)  # so that it holds no value
    node.shape, node.dtype, node.size, node.finished = like.shape, like.dtype, like.size, like.finished
    return node
