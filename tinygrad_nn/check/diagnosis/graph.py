"""The backward pass over the user's own graph, in a form in which any one rule can be made wrong."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...engine import Array, Op
from ...engine.sums import unbroadcast
from ...ir import Step, Value
from ...ir.chains import depending_on
from ..replay import Item, Replay, groups_by


class Edit(NamedTuple):
    """What runs in a step's place. A Step serves as well."""

    op: Callable[..., Array]
    args: tuple[Any, ...]


class Edge(NamedTuple):
    """The way from a step's result back to one of its arguments."""

    step: Step
    position: int

    @property
    def operand(self) -> Value:
        return self.step.args[self.position]

    @property
    def other(self) -> Any:
        """The other argument of a product or a quotient."""
        return self.step.args[not self.position]

    def rule(self) -> tuple[Any, int]:
        """Its rule, if it has one, and its place among a `*xs`."""
        return rules_by_position(self.step.op, len(self.step.args))[self.position]


@functools.lru_cache(maxsize=256)
def rules_by_position(op: Op, count: int) -> dict[int, tuple[Any, int]]:
    found = {}
    for name, positions in op.bind(tuple(range(count))).items():
        for place, position in enumerate(positions if name == op.variadic else [positions]):
            found[position] = op.rules.get(name), place
    return found


def edges_of(step: Step) -> list[Edge]:
    """To the floats among its arguments that have a rule."""
    floats = [Edge(step, i) for i, x in enumerate(step.args) if isinstance(x, Value) and x.dtype.kind == "f"]
    return [edge for edge in floats if edge.rule()[0]]


def arguments(step: Step | Edit, values: dict[Value, Array]) -> list[Any]:
    return [values[arg] if isinstance(arg, Value) else arg for arg in step.args]


@dataclass
class Change:
    """How a backward pass goes wrong. Each function is given the pass, and the edge or the gradient."""

    edges: dict[Edge, Callable[[Pass, Edge], Array]] = field(default_factory=dict)
    values: dict[Value, Callable[[Pass, Value, Array], Array]] = field(default_factory=dict)

    def __or__(self, other: Change) -> Change:
        return Change(self.edges | other.edges, self.values | other.values)


class Graph:
    """The steps between the `sources` and the cost. No gradient is sent to the `idle` values."""

    def __init__(
        self, replay: Replay, sources: Iterable[Value], parameters: list[Value], idle: set[Value]
    ) -> None:
        self.replay, self.sources, self.parameters = replay, set(sources), parameters
        self.varying = depending_on(replay.program, self.sources)
        self.output, self.idle = replay.outputs[0], idle
        self.outgoing: dict[Value, list[Edge]] = {}
        self.incoming: dict[Value, list[Edge]] = {self.output: []}
        for step in reversed(replay.steps):
            if step.out in self.incoming:
                edges = [edge for edge in edges_of(step) if edge.operand in self.varying]
                self.outgoing[step.out] = [edge for edge in edges if edge.operand not in idle]
                for edge in self.outgoing[step.out]:
                    self.incoming.setdefault(edge.operand, []).append(edge)
        self.order = [*self.outgoing, *(value for value in self.incoming if value not in self.outgoing)]
        self.edges = [edge for edges in self.outgoing.values() for edge in edges]
        # The sources that a gradient at each value goes on to.
        self.reach: dict[Value, frozenset[Value]] = {}
        for value in reversed(self.order):
            below = [self.reach[edge.operand] for edge in self.outgoing.get(value, ())]
            self.reach[value] = frozenset({value} & self.sources).union(*below)

    def site(self, step: Step) -> Hashable:
        return self.replay.recording.sites[step]

    def groups(
        self, items: list[Item], step_of: Callable[[Item], Step], role: Callable[[Item], Hashable]
    ) -> list[list[Item]]:
        """The sets of items in which one slip would show: in one layer, or wherever one line runs."""

        def layer(item: Item) -> Hashable:
            return frozenset(
                v for v in self.reach[step_of(item).out] if v.step is None or v in self.parameters
            )

        keys: list[Callable[[Item], Hashable]] = [
            lambda item: (role(item), self.site(step_of(item)), layer(item)),
            lambda item: (role(item), self.site(step_of(item))),
            lambda item: (role(item), step_of(item).op, layer(item)),
        ]
        found = dict.fromkeys(tuple(group) for key in keys for group in groups_by(items, key))
        for group in list(found):  # a loop over the layers, with the output layer written apart
            if hidden := tuple(item for item in group if layer(item) != layer(group[0])):
                found[hidden] = None
        return [list(group) for group in found]


class Pass:
    """One backward pass. Given an earlier pass as `right`, it redoes only what the change touches."""

    def __init__(
        self, graph: Graph, values: dict[Value, Array], seed: Array, change: Change, right: Pass | None = None
    ) -> None:
        self.graph, self.values, self.seed = graph, values, seed
        self.needs: dict[Edge, tuple[Any, dict[str, Any]]] = right.needs if right else {}
        self.gradients: dict[Value, Array] = dict(right.gradients) if right else {}
        self.sent: dict[Edge, Array] = dict(right.sent) if right else {}
        stale = set(change.values if right else graph.order)
        for value in graph.order:
            if value in stale:
                parts = [self.sent[edge] for edge in graph.incoming[value]] or [seed.reshape(value.shape)]
                g = sum(parts[1:], parts[0])
                self.gradients[value] = change.values[value](self, value, g) if value in change.values else g
            for edge in graph.outgoing.get(value, ()):
                if edge in change.edges:
                    self.sent[edge] = self.fitted(change.edges[edge](self, edge), edge)
                elif value in stale:
                    self.sent[edge] = self.pull(edge)
                else:
                    continue
                stale.add(edge.operand)

    def changed(self, change: Change) -> Pass:
        return Pass(self.graph, self.values, self.seed, change, self)

    def fitted(self, gradient: Array, edge: Edge) -> Array:
        gradient, shape = np.asarray(gradient), edge.operand.shape
        if gradient.shape == shape:
            return gradient
        return unbroadcast(gradient, shape) if gradient.ndim else np.full(shape, gradient)

    def upstream(self, edge: Edge) -> Array:
        return self.gradients[edge.step.out]

    def needs_of(self, edge: Edge, other: Array = None) -> tuple[Any, dict[str, Any]]:
        (rule, place), op = edge.rule(), edge.step.op
        args = arguments(edge.step, self.values)
        if other is not None:
            args[not edge.position] = other
        known = {"out": self.values[edge.step.out], "position": place}
        for name, arg in op.bind(tuple(args)).items():
            known[name] = arg
            if f"{name}_shape" in rule.saves:
                known[f"{name}_shape"] = tuple(map(np.shape, arg)) if name == op.variadic else np.shape(arg)
        if op.residuals:
            known |= zip(op.residuals, op.invoke(op.forward, tuple(args))[1:], strict=True)
        return rule.function, {need: known[need] for need in rule.saves}

    def raw(self, edge: Edge, g: Array = None, other: Array = None) -> Array:
        """The edge's rule, before broadcasting is undone. `other` is a value for `edge.other`."""
        if edge not in self.needs:
            self.needs[edge] = self.needs_of(edge)
        function, needs = self.needs[edge] if other is None else self.needs_of(edge, other)
        g = self.upstream(edge) if g is None else g
        result = np.asarray(function(g, *needs.values()))
        is_dead_nan = edge.step.op.elementwise and not edge.step.op.linear and not np.isfinite(result).all()
        return np.where(g == 0, 0, result) if is_dead_nan else result

    def pull(self, edge: Edge, g: Array = None, other: Array = None) -> Array:
        return self.fitted(self.raw(edge, g, other), edge)


def nothing(backward: Pass, edge: Edge) -> Array:
    """What a path sends if it is left out."""
    return 0.0
