"""Reads the graph behind a Tensor, before its backward pass or after it, and changes nothing in it."""

import bisect
import contextlib
import weakref
from collections.abc import Container, Iterator

import numpy as np

from ..capture import user_locals
from ..capture.places import Place, replacing
from ..engine import (
    Array,
    GraphError,
    Node,
    Tensor,
    backpropagate,
    buffer_of,
    latest_pass,
    op_of,
    owner_of,
    seed_for,
)
from ..ir import Program, Step, Value
from ..ops.conversions import host_values
from ..ops.indexing import setitem
from ..transforms.trace import NOBODY
from .computation import Computation, Group


def held(node: Node) -> Array:
    """The node's values, or None if they have been freed."""
    return node.value() if isinstance(node.value, weakref.ref) else node.value


def is_constant(node: Node) -> bool:
    return node.op is None and node.edges is None


class Survey(Computation):
    """The nodes behind a tensor, as a program. The `example` of each value is its Node."""

    def __init__(self, tensor: object) -> None:
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"draw takes the Tensor that is the result of a computation, not a {type(tensor).__name__}. "
                "For a function, write tn.draw(cost, inputs={...}). For a model, write tn.draw(model(x)) "
                "or tn.draw_network(model, x)."
            )
        if not tensor.requires_grad:
            raise GraphError(
                "This tensor has no computation graph. Create its inputs with requires_grad=True, and "
                "compute it outside no_grad, without .data, .numpy() or .detach()."
            )
        if not tensor._is_computed():
            raise GraphError("This tensor is a leaf, so it has no graph. Draw one computed from it.")
        self.tensor = tensor
        root: Node = tensor._node  # type: ignore[assignment]
        self.trail = {node: (inputs, g) for node, inputs, g in tensor._trail or latest_pass()}
        self.after_backward = root in self.trail
        if root.inputs is None and not self.after_backward:
            raise GraphError(
                "backward() has freed this graph. Only the graph of the latest loss is kept. Compute the "
                "tensor again, and draw it before the next backward()."
            )
        self.values = {root: Value(root)}
        self.constants: dict[int, Node] = {}  # by the id of the array
        steps = sorted(self.walk(root), key=lambda step: -step.out.example.order)
        tracked = [value for node, value in self.values.items() if not is_constant(node)]
        super().__init__(Program(steps), self.values[root], tracked)
        names = self.find_names()
        for node, value in self.values.items():
            value.name = names.get(node)
        self.root_name = names.get(next(iter(self.trail)) if self.after_backward else root, self.root_name)

    def walk(self, root: Node) -> Iterator[Step]:
        """Yields a step for each op, and fills in `values` and `constants`."""
        stack = [root]

        def as_value(arg: object) -> object:
            if not isinstance(arg, Node):
                return arg
            if is_constant(arg) and (array := held(arg)) is not None:  # an array gets a new node at each use
                arg = self.constants.setdefault(id(array), arg)
            if arg not in self.values:
                self.values[arg] = Value(arg)
                stack.append(arg)
            return self.values[arg]

        while stack:
            node = stack.pop()
            if node.op:
                inputs = node.inputs if node.inputs is not None else self.trail.get(node, ((),))[0]
                value = self.values[node]
                value.step = Step(node.op, tuple(map(as_value, inputs)), value)
                yield value.step

    def find_names(self) -> dict[Node | None, str]:
        """A tensor's own name, or else its place in a model, or else the caller's variable."""
        names: dict[Node | None, str] = {}
        for name, value in user_locals().items():
            node = value._node if isinstance(value, Tensor) else None
            if not name.startswith("_"):
                names.setdefault(node or self.constants.get(id(buffer_of(value))), name)
        modules = {id(module): module for value in self.users for module, _ in value.example.calls}
        for module in modules.values():  # outer modules finish last, and give the fullest names
            names |= {p._node: key for key, p in module.named_parameters()}
        return names | {node: str(node.name) for node in self.values if node.name is not None}

    def groups(self) -> Iterator[Group]:
        """Yields one group for each call of a module."""
        ops = [step.out for step in self.program.steps]
        # Orders count down. A module with several results is done when the last one is.
        calls = {start: (module, i) for i, value in enumerate(ops) for module, start in value.example.calls}
        for start, (module, last) in sorted(calls.items(), reverse=True):
            first = bisect.bisect(ops, -start, key=lambda value: -value.example.order)
            nodes = {p._node or p._constant: name for name, p in module.named_parameters()}
            leaves = {self.values[node]: name for node, name in nodes.items() if node in self.values}
            yield Group(type(module).__name__, ops[first : last + 1], leaves)

    def array(self, value: Value) -> Array:
        node = value.example
        if value is self.root:
            return host_values(self.tensor)
        if any(step.op is op_of(setitem) and step.args[-1] for step in self.users[value]):
            return None  # a later write has taken over its buffer
        owner = owner_of(node)
        if node.op is None and owner is not None and (not self.after_backward or held(node) is None):
            return host_values(owner)  # a leaf's node outlives its values
        return host_values(held(node))

    def gradients(self, wanted: Container[Value]) -> dict[Value, Array]:
        """Those of the latest backward pass, or else of a pass of our own, which fills no .grad."""
        root = self.root.example
        nodes = {node for node, value in self.values.items() if value in wanted}
        found = {}
        if self.after_backward:
            for node in nodes & self.trail.keys():
                g = self.trail[node][1]
                owner = owner_of(node)
                found[node] = owner._grad if g is None and owner is not None else g
        elif root.size == 1:
            # A backward pass returns the gradients of the nodes that have an owner.
            owned = [(Place(node, "owner", is_attribute=True), NOBODY) for node in nodes if not node.owner]
            with replacing(owned), np.errstate(all="ignore"), contextlib.suppress(GraphError):
                found = backpropagate(root, seed_for(self.tensor, None), retain_graph=True)
        return {self.values[node]: host_values(g) for node, g in found.items() if g is not None}
