"""The part of the backward pass that leads to one wrong block, which is where its mistake must be."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ...engine import Array
from ...formulas.known import ADD
from ...ir import Value
from ...ir.chains import Chain, chains
from ..known_ops import PRODUCTS, VIEWS
from ..replay import is_array
from .backward import Backward, Change, Edge, Graph, Send, edges_of, nothing
from .evidence import Block, Evidence, Mistake

LAYER_ENDS = PRODUCTS | {ADD}  # the ops that end a layer's linear part

ChainSend = Callable[[Chain, Backward], Array]  # returns the gradient that a whole chain sends to its input


def root_of(value: Value) -> Value:
    """The array of which it is an unnamed view: W, for W[:, 1:].T."""
    while value.step and value.step.op in VIEWS and not value.name:
        value = value.step.args[0]
    return value


def is_activation(chain: Chain) -> bool:
    """Whether it is a layer's activation function, and not a part of the loss or of a penalty."""
    follows_a_layer = chain.input.step and chain.input.step.op in LAYER_ENDS
    return bool(chain.name or (follows_a_layer and chain.output.name and chain.output.shape))


class Target:
    """A wrong block, with what the searches for its mistake share.

    | attribute | holds |
    | --- | --- |
    | `leading` | the values whose gradient goes on to the block |
    | `groups` | the sets of edges to those values that one mistake would affect together |
    | `chains` | the elementwise functions in the cost, such as the four steps of `1 / (1 + np.exp(-z))` |
    """

    def __init__(self, evidence: Evidence, graph: Graph, block: Block) -> None:
        self.evidence, self.graph, self.block = evidence, graph, block
        self.replay = graph.replay
        self.sample = evidence.sample
        self.leading = graph.leading_to(block.values)
        groups = graph.groups(graph.edges, lambda edge: edge.step, lambda edge: edge.position)
        self.groups = [group for group in groups if any(edge.operand in self.leading for edge in group)]
        # In the gradient of an array, a learnt number such as a leaky ReLU's slope is a constant.
        sources = filter(is_array, graph.sources) if all(map(is_array, block.values)) else graph.sources
        self.chains = chains(self.replay.program, self.replay.varying_with(sources))
        self.inside_activations = {step for c in filter(is_activation, self.chains) for step in c.steps}
        self.names = {value: value.name for value in self.replay.users if value.name}

    def written(self, value: Value, is_operand: bool = False) -> str:
        """Its name, or else a short formula. As an operand, that has parentheses."""
        from ...viz.expressions import ATOM, operand  # viz/ is slow to load, and a right gradient needs none

        return operand(value, self.names, 2, ATOM * is_operand)

    def name(self, value: Value) -> str:
        return self.evidence.name(root_of(value)) or self.written(value)

    def on_edges(self, group: list[Edge], send: Send, kind: str, description: str) -> Mistake:
        """The mistake in which each edge of the group sends something else."""
        return Mistake(kind, description, dict.fromkeys(group, send), value=group[0].operand)

    def chain_groups(self, found: list[Chain]) -> list[list[Chain]]:
        """The sets of chains that one mistake would affect, and that lead to the block, the latest first."""
        graph = self.graph
        found = [chain for chain in found[::-1] if chain.input in graph.reach and chain.output in graph.reach]
        groups = graph.groups(found, lambda c: c.steps[-1], lambda c: (c.name, len(c.steps)))
        return [group for group in groups if any(chain.input in self.leading for chain in group)]

    def on_chains(self, group: list[Chain], send: ChainSend, kind: str, description: str) -> Mistake:
        """The mistake in which each chain's input is sent something else in place of what its steps send."""

        def send_for(chain: Chain, backward: Backward, edge: Edge) -> Array:
            return send(chain, backward)

        change: Change = {}
        for chain in group:
            edges = [edge for step in chain.steps for edge in edges_of(step) if edge.operand is chain.input]
            change |= dict.fromkeys(edges, nothing) | dict.fromkeys(edges[:1], partial(send_for, chain))
        return Mistake(kind, description, change, value=group[0].input)
