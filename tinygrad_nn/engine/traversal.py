"""Chooses the edges that a backward pass follows from each node, and frees the graph behind it.

Usually these are just the node's own edges. Whatever else a pass needs is a step that filters or wraps
them, so that the loop in backward.py holds nothing but the chain rule.
"""

import inspect
from collections.abc import Container, Iterable, Iterator

from .graph import SMALL, Array, Edge, GraphError, Node, Rule
from .interpreters import Interpreter, current_mode
from .masks import masked_edges
from .storage import Storage
from .sums import fit_gradient

Trail = list[tuple[Node, tuple[object, ...], Array]]  # each node, its inputs, and its gradient if it is small


class Traversal:
    """One backward pass. It enters only the nodes `within`, and notes what a drawing needs in `trail`."""

    def __init__(
        self,
        gradients: dict[Node, Array],
        retain_graph: bool,
        within: Container[Node] | None,
        trail: Trail | None,
    ) -> None:
        self.gradients, self.retain_graph, self.within, self.trail = gradients, retain_graph, within, trail
        (seed,) = gradients.values()
        self.tensor = seed if isinstance(seed, Storage) else None
        self.interpreter = current_mode().interpreter
        self.is_plain = self.tensor is None and self.interpreter is None
        self.masks: dict[Node, Array] = {}

    def edges_of(self, node: Node) -> Iterable[Edge]:
        """The edges to follow from a node whose gradient is complete."""
        op = node.op
        edges = node.edges
        if edges is None:
            raise GraphError(
                "backward() already ran through this graph and freed it. To go through it twice, call "
                "the first one as backward(retain_graph=True). To carry a value on to the next step, "
                "such as a hidden state, write h = h.detach()."
            )
        if self.trail is not None:
            self.trail.append((node, node.inputs, self.gradients[node] if node.size <= SMALL else None))
        if op is None:  # a leaf
            return edges
        chosen = edges if self.within is None else self.edges_within(edges, self.within)
        if not self.is_plain or self.masks or op.selects:
            chosen = self.wrapped(node, chosen)
        elif node.size > op.large:
            chosen = op.large_edges(node, chosen, self.gradients)
        if not self.retain_graph:
            node.edges = node.inputs = None
        return chosen

    @staticmethod
    def edges_within(edges: Iterable[Edge], within: Container[Node]) -> Iterable[Edge]:
        return [edge for edge in edges if edge[0] in within]

    def wrapped(self, node: Node, edges: Iterable[Edge]) -> Iterable[Edge]:
        """The edges of a pass that runs on Tensors, carries masks or is watched by an interpreter."""
        assert node.op is not None
        if self.tensor is not None:
            edges = [edge_on_tensors(node, self.tensor, *edge) for edge in edges]
        if node in self.masks or node.op.selects:
            edges = masked_edges(node, edges, self.masks, self.gradients)
        else:
            for parent, _, _ in edges:  # all of its entries now have a gradient
                self.masks.pop(parent, None)
            if self.is_plain and node.size > node.op.large:
                return node.op.large_edges(node, edges, self.gradients)
        if self.interpreter and self.interpreter.watches_gradients:
            return reported_edges(node, edges, self.interpreter)
        return edges


def edge_on_tensors(node: Node, tensor: Storage, parent: Node, rule: Rule, values: Array) -> Edge:
    """Puts each saved array back in its place in the graph, so that the rule builds a graph of its own."""
    op = node.op
    assert op is not None
    saved = {}
    for name, x in zip(rule.saves, values, strict=True):
        source = node if name == "out" else op.bind(node.inputs).get(name)
        saved[name] = in_graph(tensor, x, source)
    for name, definition in op.residuals.items():
        if name in saved:
            saved[name] = definition(*[saved[p] for p in inspect.signature(definition).parameters])
    return parent, Rule(rule.input, rule.function), tuple(saved.values())


def in_graph(tensor: Storage, value: Array, source: object) -> Array:
    """A saved value as a Tensor, if it came from a node. Those of a `*xs` parameter come in a tuple."""
    if isinstance(source, Node):
        return tensor._wrap(value, None if source.op is None and source.edges is None else source)
    if isinstance(source, tuple) and Node in map(type, source):
        return tuple([in_graph(tensor, *pair) for pair in zip(value, source, strict=True)])
    return value


def reported_edges(node: Node, edges: Iterable[Edge], interpreter: Interpreter) -> Iterator[Edge]:
    """Shows an interpreter each gradient that the rules make."""

    def vjp(g: Array, parent: Node, rule: Rule, saved: tuple[object, ...]) -> Array:
        gradient = fit_gradient(rule.vjp(g, *saved), parent, node)
        interpreter.on_gradient(node, parent, gradient)
        return gradient

    return ((edge[0], Rule(edge[1].input, vjp), edge) for edge in edges)
