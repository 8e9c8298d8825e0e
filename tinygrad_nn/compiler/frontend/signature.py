"""What a recorded call took, changed and returned."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...engine import Node, Tensor
from ...engine.buffers import is_array
from ...engine.graph import SMALL
from ...ir import Value
from ..errors import RunsPlain
from .arguments import rebuilt
from .guards import Guards, Site
from .interpreter import TracingInterpreter, Use
from .numbers import NumberTracer
from .tracers import DataOf, Tracer

RETURNS_GRAPH = (
    "It returns a tracked tensor, whose graph is needed for a later backward(). Call backward() inside the "
    "function, or call the function under tn.no_grad()."
)


@dataclass(eq=False)
class Input:
    """Something that each call hands to the program, and what the program makes of it."""

    sites: list[Site]  # all the places that hold it
    value: Value
    given: Tensor  # what the function got: the tensor itself, or a tracer
    was_tracked: bool = False
    use: Use = field(default_factory=Use)
    new_value: Value | None = None
    new_grad: Value | None = None
    new_number: Any = None  # a Python number, or a Number that is a formula in others

    @property
    def is_tensor(self) -> bool:
        return self.given is self.sites[0].value

    @property
    def is_optional(self) -> bool:
        """Whether it could be built into the program instead."""
        return not (self.is_tensor or self.sites[0].must_vary)

    @property
    def is_affected(self) -> bool:
        return self.use.written or self.use.grad_read or self.use.grad_replaced


@dataclass(eq=False)
class Result:
    """An array among what the function returns."""

    value: Value
    kind: type[Tensor]  # Tensor, or the tracer for what the plain call would return
    node: Node | None = None  # stands for a graph that `backward` has freed
    name: str | None = None
    grad_of: Input | None = None  # if it is the same array that becomes this tensor's .grad


def describe(returned: Any, inputs: list[Input], interpreter: TracingInterpreter, guards: Guards) -> Any:
    """What the function returned, with a Result or an Input in place of each array."""
    known: dict[int, Input | Result] = {id(input.given): input for input in inputs}
    grads = {id(input.given._grad): input for input in inputs}
    arrays = [site.value for site in guards.sites if type(site.value) is np.ndarray]

    def of_part(part: Any) -> Any:
        if type(part) in (list, tuple, dict) or hasattr(part, "_make"):
            if id(part) in guards.seen and not isinstance(part, tuple):
                raise RunsPlain("It returns a container that it did not make. Return a copy.")
            return rebuilt(part, list(map(of_part, part.values() if isinstance(part, dict) else part)))
        if part is None or isinstance(part, bool | int | float | np.generic | np.dtype):
            return part
        if type(part) is NumberTracer:
            return part._number
        if id(part) not in known:
            known[id(part)] = of_array(part)
        return known[id(part)]

    def of_array(x: Any) -> Result:
        if not isinstance(x, Tensor) and not is_array(x):
            raise RunsPlain(
                f"It returns a {type(x).__name__}. Return arrays and numbers, and make that outside."
            )
        root = x._view.root if isinstance(x, Tensor) and x._view else x
        is_shared = type(x) is np.ndarray and any(np.may_share_memory(x, array) for array in arrays)
        if is_shared or isinstance(root, DataOf) or id(root) in interpreter.uses:
            raise RunsPlain("It returns a view of an array or a tensor that it did not make. Return a copy.")
        if not isinstance(x, Tensor):
            return Result(interpreter.known_as(x), Tracer)
        if x._grad is not None or (x._node is not None and not is_freed(x._node)):
            raise RunsPlain(RETURNS_GRAPH)
        return Result(
            interpreter.known_as(x), type(x), x._node and freed_node(x._node), x.name, grads.get(id(x))
        )

    return of_part(returned)


def is_freed(node: Node) -> bool:
    """Whether a backward pass from here would reach a part of the graph that is gone."""
    stack, seen = [node], {node}
    while stack:
        edges = stack.pop().edges
        if edges is None:
            return True
        parents = {parent for parent, _, _ in edges} - seen
        seen |= parents
        stack += parents
    return False


def freed_node(like: Node) -> Node:
    """A node like this one, with no graph behind it."""
    node = Node(like.op, np.empty(SMALL + 1), None, None)  # so that it holds no value
    node.shape, node.dtype, node.size, node.finished = like.shape, like.dtype, like.size, like.finished
    return node
