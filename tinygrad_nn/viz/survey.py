"""Reads a computation graph, before its backward pass or after it, and changes nothing in it."""

import contextlib
import weakref
from collections import Counter
from collections.abc import Container
from typing import Any

import numpy as np

from ..capture import user_locals
from ..engine import (
    Array,
    GraphError,
    Interpreter,
    Node,
    Tensor,
    backpropagate,
    buffer_of,
    interpreting,
    latest_pass,
    op_of,
    owner_of,
    seed_for,
)
from ..ops.conversions import host_values
from ..ops.indexing import setitem


def held(node: Node) -> Array:
    """The node's values, or None if they have been freed."""
    return node.value() if isinstance(node.value, weakref.ref) else node.value


class Collector(Interpreter):
    """Adds up the gradients of some nodes as a backward pass goes by."""

    def __init__(self, wanted: Container[Node]) -> None:
        self.wanted = wanted
        self.totals: dict[Node, Array] = {}

    def on_gradient(self, node: Node, parent: Node, gradient: Array) -> None:
        super().on_gradient(node, parent, gradient)
        if parent in self.wanted:
            self.totals[parent] = self.totals.get(parent, 0) + gradient


class Survey:
    """The nodes behind a tensor, oldest first, with their arguments, users and names."""

    def __init__(self, tensor: Tensor) -> None:
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"draw takes the Tensor that a computation ends in, not a {type(tensor).__name__}. "
                "For a model, write tn.draw(model(x)) or tn.draw_network(model, x)."
            )
        if not tensor.requires_grad:
            raise GraphError(
                "This tensor has no graph behind it. Make its inputs with requires_grad=True, and compute "
                "it outside no_grad, without .data, .numpy() or .detach()."
            )
        if not tensor._is_computed():
            raise GraphError("This tensor is a leaf, with no graph behind it. Draw one computed from it.")
        self.tensor = tensor
        self.root: Node = tensor._node  # type: ignore[assignment]
        self.trail = {node: (inputs, g) for node, inputs, g in tensor._trail or latest_pass()}
        self.after_backward = self.root in self.trail
        if self.root.inputs is None and not self.after_backward:
            raise GraphError(
                "backward() has freed this graph, and only that of the latest loss is remembered. "
                "Compute the tensor again, and draw it before the next backward()."
            )
        self.arguments: dict[Node, tuple[Any, ...]] = {}
        self.users: dict[Node, list[Node]] = {self.root: []}
        self.constants: dict[int, Node] = {}  # by the id of the array
        self.walk()
        self.nodes = sorted(self.users, key=lambda node: -node.order)
        self.names = self.find_names()

    def walk(self) -> None:
        """Fills in `arguments`, `users` and `constants`."""

        def once(arg: Any) -> Any:
            """A plain array gets a new node at each use."""
            if isinstance(arg, Node) and self.is_constant(arg) and (array := held(arg)) is not None:
                return self.constants.setdefault(id(array), arg)
            return arg

        stack = [self.root]
        while stack:
            node = stack.pop()
            inputs = node.inputs if node.inputs is not None else self.trail.get(node, ((),))[0]
            self.arguments[node] = tuple(map(once, inputs))
            for parent in self.parents(node):
                if parent not in self.users:
                    stack.append(parent)
                self.users.setdefault(parent, []).append(node)

    def parents(self, node: Node) -> list[Node]:
        return [arg for arg in self.arguments[node] if isinstance(arg, Node)]

    @staticmethod
    def is_constant(node: Node) -> bool:
        return node.op is None and node.edges is None

    def find_names(self) -> dict[Node, str]:
        """A tensor's own name, or else its place in a model, or else the caller's variable."""
        names: dict[Node, str] = {}
        for name, value in user_locals().items():
            node = value._node if isinstance(value, Tensor) else None
            node = node or self.constants.get(id(buffer_of(value)))
            if node in self.users and not name.startswith("_"):
                names.setdefault(node, name)
        modules = {id(module): module for node in self.nodes for module, _ in node.calls}
        for module in modules.values():  # outer modules finish last, and give the fullest names
            names |= {p._node: key for key, p in module.named_parameters() if p._node in self.users}
        return names | {node: str(node.name) for node in self.nodes if node.name is not None}

    def value(self, node: Node) -> Array:
        """Its values, or None if they are no longer held."""
        if node is self.root:
            return host_values(self.tensor)
        if any(user.op is op_of(setitem) and self.arguments[user][-1] for user in self.users[node]):
            return None  # a later write has taken over its buffer
        owner = owner_of(node)
        if node.op is None and owner is not None and (not self.after_backward or held(node) is None):
            return host_values(owner)  # a leaf's node outlives its values
        return host_values(held(node))

    def gradients(self, wanted: Container[Node]) -> dict[Node, Array]:
        """Those of the latest backward pass, or else of a pass of our own, which fills no .grad."""
        if self.root.inputs is not None and self.root.size == 1 and not self.after_backward:
            collector = Collector(wanted)
            seed = collector.totals[self.root] = seed_for(self.tensor, None)
            with interpreting(collector), np.errstate(all="ignore"), contextlib.suppress(GraphError):
                backpropagate(self.root, seed, retain_graph=True)
                return {node: host_values(g) for node, g in collector.totals.items()}
        found = {}
        for node, (_, g) in self.trail.items() if self.after_backward else ():
            if node in wanted:
                owner = owner_of(node)
                found[node] = host_values(owner._grad if g is None and owner is not None else g)
        return {node: g for node, g in found.items() if g is not None}

    def commonest_ops(self) -> str:
        counts = Counter(node.op.name for node in self.nodes if node.op)
        return ", ".join(f"{count:,} {name}" for name, count in counts.most_common(3))
