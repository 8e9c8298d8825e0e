"""The backward pass over the recorded cost, by the engine's rules, any of which can be replaced.

A backward pass sends a gradient along each edge, from a step's result to one of its operands. Most mistakes
in a derivation are equivalent to sending something else along a few edges. A `Change` says what.
"""

import functools
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ...engine import Array, Node, Rule, is_float, unbroadcast, wrap
from ...ir import Step, Value
from ..known_ops import IDENTITY
from ..replay import Item, Replay, groups_by


class Edge(NamedTuple):
    """The connection from a step's result back to one of its arguments."""

    step: Step
    position: int

    @property
    def operand(self) -> Value:
        return self.step.args[self.position]

    @property
    def other(self) -> Any:
        """The other argument of a product or a quotient."""
        return self.step.args[not self.position]

    @property
    def parameter(self) -> str:
        """The name of the op's parameter that receives the operand."""
        positions = self.step.op.bind(tuple(range(len(self.step.args))))
        return next((name for name, i in positions.items() if i == self.position), str(self.step.op.variadic))


Send = Callable[["Backward", Edge], Array]  # returns the gradient that an edge sends to its operand
Change = dict[Edge, Send]


def edges_of(step: Step) -> list[Edge]:
    """The edges to the floats among its arguments that have a rule."""
    floats = [Edge(step, i) for i, x in enumerate(step.args) if isinstance(x, Value) and is_float(x)]
    return [edge for edge in floats if step.op.rules.get(edge.parameter)]


class Graph:
    """The edges between the cost and the `sources`. No gradient is sent to the `ignored` values.

    The `deltas` are the sources that are no parameters, but values inside the cost.
    `outgoing[value]` are the edges that leave a value in the backward pass, and `incoming[value]` those
    whose gradients are added up at it. `reach[value]` are the sources that its gradient goes on to.
    The keys of `outgoing` are in the order of the backward pass, nearest the cost first.
    """

    def __init__(
        self, replay: Replay, sources: Iterable[Value], deltas: set[Value], ignored: set[Value]
    ) -> None:
        self.replay = replay
        self.sources = frozenset(sources)
        self.deltas = deltas
        self.ignored = ignored
        self.varying = replay.varying_with(self.sources)
        self.output = replay.outputs[0]
        self.outgoing: dict[Value, list[Edge]] = {}
        # The gradient of the output arrives by an edge too, so that a Change can replace it.
        self.first_edge = Edge(Step(IDENTITY, (self.output,), Value(self.output.example)), 0)
        self.incoming = {self.output: [self.first_edge]}
        followed = self.varying - ignored
        for step in reversed(replay.float_steps):
            if step.out in self.incoming:
                self.outgoing[step.out] = edges = [
                    edge for edge in edges_of(step) if edge.operand in followed
                ]
                for edge in edges:
                    self.incoming.setdefault(edge.operand, []).append(edge)
        self.outgoing |= {value: [] for value in self.incoming if value not in self.outgoing}
        self.edges = [edge for edges in self.outgoing.values() for edge in edges]
        self.reach: dict[Value, frozenset[Value]] = {}
        for value in reversed(self.outgoing):
            below = [self.reach[edge.operand] for edge in self.outgoing[value]]
            self.reach[value] = (self.sources & {value}).union(*below)

    def leading_to(self, goal: tuple[Value, ...]) -> set[Value]:
        """The values whose gradient goes on to one of these sources, or all the values if none is given."""
        return {value for value, reach in self.reach.items() if not goal or not reach.isdisjoint(goal)}

    def groups(
        self, items: list[Item], step_of: Callable[[Item], Step], role: Callable[[Item], Hashable]
    ) -> list[list[Item]]:
        """The sets of items that one mistake would affect together.

        Their roles are equal, and they belong to one layer, or to one expression wherever it runs.
        """
        layers = {item: self.reach[step_of(item).out] - self.deltas for item in items}
        sites = {item: (role(item), self.replay.sites[step_of(item)]) for item in items}
        found = groups_by(items, lambda item: (sites[item], layers[item]))
        found += groups_by(items, sites.get)
        found += groups_by(items, lambda item: (role(item), step_of(item).op, layers[item]))
        # The derivation may have a loop over the hidden layers, and treat the output layer separately.
        found += [[item for item in group if layers[item] != layers[group[0]]] for group in found]
        return list({tuple(group): group for group in found if group}.values())


def rule_of(edge: Edge, values: dict[Value, Array]) -> tuple[Rule, tuple[Any, ...]]:
    """The edge's rule and its saved values, from a call of the op with only this operand tracked."""
    args = list(edge.step.args_with(values.get))
    x = np.asarray(args[edge.position], float)
    args[edge.position] = wrap(x, Node(None, x, (), ()))
    return edge.step.op(*args)._node.edges[0][1:]


class Backward:
    """The backward pass on one set of inputs, for which `values` holds the results of the forward pass.

    `true` holds the gradients with no change, and `gradients` those of the latest run.
    """

    def __init__(self, graph: Graph, values: dict[Value, Array], seed: Array) -> None:
        self.graph = graph
        self.values = values
        self.rule_of = functools.cache(functools.partial(rule_of, values=values))
        self.true = {graph.first_edge.step.out: seed.reshape(graph.output.shape)}
        self.true = self.run({graph.first_edge: Backward.upstream})

    def run(self, change: Change, goal: tuple[Value, ...] = ()) -> dict[Value, Array]:
        """The gradient of every value with the change made. Given a `goal`, only its gradients are valid.

        A value's gradient is the sum of what its edges send. It is computed only if the change affects it.
        """
        graph = self.graph
        self.change = change
        self.gradients = dict(self.true)
        affected = graph.replay.program.upstream(edge.operand for edge in change) & graph.leading_to(goal)
        for value in filter(affected.__contains__, graph.outgoing):
            self.gradients[value] = sum(map(self.send, graph.incoming[value]))
        return self.gradients

    def send(self, edge: Edge) -> Array:
        """What the edge sends to its operand under the current change."""
        gradient = self.change.get(edge, Backward.vjp)(self, edge)
        return unbroadcast(np.asarray(gradient), edge.operand.shape)

    def upstream(self, edge: Edge) -> Array:
        """The gradient of the result of the edge's step."""
        return self.gradients[edge.step.out]

    def vjp(self, edge: Edge, g: Array = None) -> Array:
        """What the op's own rule gives, before broadcasting is undone. `g` replaces the upstream gradient."""
        rule, saved = self.rule_of(edge)
        g = self.upstream(edge) if g is None else g
        gradient = rule.vjp(g, *saved)
        op = edge.step.op
        if op.elementwise and not op.linear and not np.isfinite(gradient).all():
            return np.where(g == 0, 0, gradient)  # such as the NaN in a branch that `where` did not take
        return gradient


def nothing(backward: Backward, edge: Edge) -> Array:
    """What an edge sends if its term is left out."""
    return np.zeros(edge.operand.shape)
