"""The part of the backward pass that leads to one wrong block, which is where its mistake must be."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...engine import Array
from ...ir import Step, Value
from ...ir.chains import Chain, chains
from ..known_ops import ADD, CONCATENATE, PRODUCTS
from ..replay import is_array
from .backward import Backward, Change, Edge, Graph, nothing
from .evidence import Block, Evidence, Mistake
from .expressions import root_of, written

LAYER_ENDS = PRODUCTS | {ADD}  # the ops that end a layer's linear part

ChainSend = Callable[[Chain, Backward, Edge], Array]  # returns what a whole chain sends to its input


def is_mixing(graph: Graph, step: Step) -> bool:
    """Whether arrays of different origin meet in it. A penalty on the weights has no such step."""
    arrays = list(filter(is_array, step.operands))
    if step.op not in PRODUCTS:  # a constant mask may select the entries to penalise
        arrays = [x for x in arrays if x in graph.varying or x in graph.replay.inputs.values()]
    return step.op is not CONCATENATE and len(set(map(graph.reach.get, arrays))) > 1


def is_activation(chain: Chain) -> bool:
    """Whether it is a layer's activation function, and not a part of the loss or of a penalty."""
    follows_a_layer = chain.input.step and chain.input.step.op in LAYER_ENDS
    return bool(chain.name or (follows_a_layer and chain.output.name and chain.output.shape))


class Target:
    """A wrong block, with what the searches for its mistake share.

    | attribute | holds |
    | --- | --- |
    | `true` | the block's true gradient |
    | `penalty` | the part of that gradient that comes from a penalty on the weights |
    | `leading` | the values whose gradient goes on to the block |
    | `groups` | the sets of edges to those values that one mistake would affect together |
    | `chains` | the elementwise functions in the cost, such as the four steps of `1 / (1 + np.exp(-z))` |
    """

    def __init__(self, evidence: Evidence, graph: Graph, block: Block) -> None:
        self.evidence = evidence
        self.graph = graph
        self.block = block
        self.replay = graph.replay
        self.sample = evidence.sample
        self.true = self.sample.true[block]
        self.leading = graph.leading_to(block.values)
        groups = graph.groups(graph.edges, lambda edge: edge.step, lambda edge: edge.position)
        self.groups = [group for group in groups if any(edge.operand in self.leading for edge in group)]
        self.penalty = np.zeros_like(self.true)
        if not block.claim.per_example and self.true.size != 1:
            self.penalty = self.without([edge for edge in graph.edges if is_mixing(graph, edge.step)])
        # In the gradient of an array, a learnt number such as a leaky ReLU's slope is a constant.
        sources = filter(is_array, graph.sources) if all(map(is_array, block.values)) else graph.sources
        self.chains = chains(self.replay.program, self.replay.varying_with(sources))
        self.inside_activations = {step for c in self.chains if is_activation(c) for step in c.steps}

    def without(self, edges: list[Edge]) -> Array:
        """The block's gradient if these edges send nothing."""
        gradients = self.sample.backward.run(dict.fromkeys(edges, nothing), self.block.claim.values)
        return self.sample.by_block(gradients)[self.block]

    def name(self, value: Value) -> str:
        return self.evidence.name(root_of(value)) or written(value)

    def chain_groups(self, found: list[Chain]) -> list[list[Chain]]:
        """The sets of chains that one mistake would affect, and that lead to the block, the latest first."""
        found = [chain for chain in found[::-1] if {chain.input, chain.output} <= self.graph.reach.keys()]
        groups = self.graph.groups(found, lambda c: c.steps[-1], lambda c: (c.name, len(c.steps)))
        return [group for group in groups if any(chain.input in self.leading for chain in group)]

    def on_chains(self, group: list[Chain], send: ChainSend, kind: str, description: str) -> Mistake:
        """The mistake in which each chain's input is sent something else in place of what its steps send."""
        change: Change = {}
        for chain in group:
            edges = [edge for edge in self.graph.incoming[chain.input] if edge.step in chain.steps]
            change |= dict.fromkeys(edges, nothing) | dict.fromkeys(edges[:1], partial(send, chain))
        return Mistake(kind, description, group[0].input, change)
