"""Backward passes in which the derivative of an activation is left out, doubled or mistaken."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator
from functools import partial

import numpy as np

from ...engine import Array
from ...ir import Value
from ...ir.chains import PROBES, Chain, chains
from ...ops.probability import softmax
from ..replay import is_array
from .evidence import Evidence, Mistake
from .factors import is_multiple
from .graph import Change, Edge, Graph, Pass, edges_of, nothing
from .operands import alternatives
from .paths import SPELLINGS, written
from .slopes import MISREMEMBERED, RIGHT, SLOPES, Slope

Send = Callable[[Pass, Chain], Array]
LAYERS = ("add", "matmul", "linear")  # the ops that end a layer's linear part


def rerouted(group: list[Chain], send: Send) -> Change:
    """Each chain's input is sent this, in place of what its steps would send."""

    def for_the_chain(chain: Chain, backward: Pass, edge: Edge) -> Array:
        return send(backward, chain)

    change = Change()
    for chain in group:
        edges = [edge for step in chain.steps for edge in edges_of(step) if edge.operand is chain.input]
        change.edges |= dict.fromkeys(edges[:1], partial(for_the_chain, chain))
        change.edges |= dict.fromkeys(edges[1:], nothing)
    return change


def passed_on(backward: Pass, chain: Chain) -> Array:
    return chain.sign * backward.gradients[chain.output]


def own_slope(chain: Chain, x: Array) -> Array:
    return chain.sign * chain.slope(chain.sign * x)


def end_of(values: dict[Value, Array], chain: Chain, end: str) -> Array:
    """The activation's argument "x" or its result "y"."""
    return chain.sign * values[chain.input] if end == "x" else values[chain.output]


def times_slope(slope: Slope, end: str, backward: Pass, chain: Chain) -> Array:
    return passed_on(backward, chain) * slope(end_of(backward.values, chain, end))


def times_slope_at_gradient(backward: Pass, chain: Chain) -> Array:
    return passed_on(backward, chain) * chain.slope(passed_on(backward, chain))


def times_slope_elsewhere(places: dict[Chain, Value], backward: Pass, chain: Chain) -> Array:
    return backward.gradients[chain.output] * chain.slope(backward.values[places[chain]])


def added_too_late(site: Hashable, backward: Pass, chain: Chain) -> Array:
    """What comes back from one site is added after the multiplication."""
    graph = backward.graph
    late = sum(backward.sent[edge] for edge in graph.incoming[chain.output] if graph.site(edge.step) == site)
    return (backward.gradients[chain.output] - late) * chain.slope(backward.values[chain.input]) + late


def once_more(slope: Slope, backward: Pass, value: Value, g: Array) -> Array:
    return g * slope(backward.values[value])


def softmax_slope(axis: int, z: Array) -> Array:
    p = softmax(z, axis)
    return p * (1 - p)


def grouped(graph: Graph, found: list[Chain], goal: set[Value]) -> list[list[Chain]]:
    """Those that could spoil the goal's gradient, nearest the cost first."""
    found = [chain for chain in found[::-1] if chain.input in graph.reach and chain.output in graph.reach]
    groups = graph.groups(found, lambda chain: chain.steps[-1], lambda chain: (chain.name, len(chain.steps)))
    return [group for group in groups if any(goal & graph.reach[chain.input] for chain in group)]


def guess(graph: Graph, group: list[Chain], send: Send, kind: str, story: str, repair: str) -> Mistake:
    stacks, chain = graph.replay.recording.stacks, group[0]
    # The line that calls sigmoid(z), in the function that made z, and not the line inside sigmoid.
    depth = len(stacks[chain.input.step]) if chain.input.step else 1
    line = next(iter(stacks[chain.steps[-1]][-depth:]), None)
    return Mistake(kind, story, repair, rerouted(group, send), value=chain.input, line=line)


def is_activation(chain: Chain) -> bool:
    """And not a part of the loss or of a penalty."""
    is_layer = chain.input.step is not None and chain.input.step.op.name in LAYERS
    return bool(chain.name or (is_layer and chain.output.name and chain.output.shape))


class Activations:
    def __init__(self, evidence: Evidence, graph: Graph, goal: set[Value]) -> None:
        self.graph, self.goal, self.values = graph, goal, evidence.scene.values
        sources = graph.sources
        if all(map(is_array, goal)):  # to an array, a learnt slope is a constant
            sources = set(filter(is_array, sources))
        self.chains = chains(graph.replay.program, sources)
        self.interior = {step for chain in self.chains if is_activation(chain) for step in chain.steps}

    def guesses(self, of_activations: bool) -> Iterator[Mistake]:
        chosen = [chain for chain in self.chains if is_activation(chain) == of_activations]
        groups = grouped(self.graph, chosen, self.goal)
        for propose in (self.missing, self.mistaken):
            for group in groups:
                yield from propose(group)
        yield from self.extra(chosen, of_activations)

    def words(self, chain: Chain) -> tuple[str, str, dict[str, str]]:
        """What to call its derivative, how to write it, and the names of its two ends."""
        ends = {"x": chain.input.name or "z", "y": chain.output.name or "a"}
        if ends["x"] == ends["y"]:
            ends = {"x": "z", "y": "a"}
        elif chain.input.name and not chain.output.name and chain.name in ("sigmoid", "tanh"):
            ends["y"] = f"{chain.name}({ends['x']})"
        elif not chain.name:
            ends = {"x": written(chain.input, is_operand=True), "y": written(chain.output, is_operand=True)}
        sites = [self.graph.site(other.steps[-1]) for other in self.chains]
        if sites.count(self.graph.site(chain.steps[-1])) > 1:  # in a loop, one turn's index would mislead
            ends = {end: re.sub(r"\[\d+]", "[i]", name) for end, name in ends.items()}
        if chain.name:
            what = f"the {chain.name}'s derivative"
        elif len(chain.steps) == 1:
            what = f"the derivative of {SPELLINGS.get(name := chain.steps[0].op.name, name)}"
        else:
            what = f"the derivative of the function that makes {chain.output.name or 'this value'}"
        right = RIGHT.get(chain.name or "", "its derivative at {x}")
        if ends["y"] == "a" != chain.output.name and "{y}" in right:
            right += f" (a is the {chain.name}'s result)"
        return what, right.format(**ends), ends

    def missing(self, group: list[Chain]) -> Iterator[Mistake]:
        graph, kind, (what, right, ends) = self.graph, "missing-derivative", self.words(group[0])
        yield guess(graph, group, passed_on, kind, f"{what} is left out", f"Multiply by {right}.")
        joins = [edges for chain in group if len(edges := graph.incoming[chain.output]) > 1]
        for site in dict.fromkeys(graph.site(edge.step) for edges in joins for edge in edges):
            story = f"{what} is left out of one of the terms that come back to {ends['y']}"
            repair = f"Add the terms up first, and then multiply by {right}."
            yield guess(graph, group, partial(added_too_late, site), kind, story, repair)

    def mistaken(self, group: list[Chain]) -> Iterator[Mistake]:
        chain, (what, right, ends) = group[0], self.words(group[0])
        repair, values = f"Multiply by {right} in its place.", self.values
        if chain.input.example.size == 1:  # any one number is a multiple of any other
            values = {chain.input: PROBES, chain.output: chain.at(PROBES)}
        true = chain.slope(values[chain.input])
        options: list[tuple[str, str, Slope]] = [
            (f"{what} is taken at {ends['y']} in place of {ends['x']}", "y", partial(own_slope, chain))
        ]
        for text, of, slope in SLOPES + MISREMEMBERED:
            for end in "yx":
                formula = text.format(ends[end])
                used = f"the {of}'s derivative, {formula}," if of and of != chain.name else formula
                options.append((f"{used} is used for {what}", end, slope))
        for story, end, slope in options:
            tried = slope(end_of(values, chain, end))
            if np.any(tried) and not is_multiple(tried, true):  # those would be constant factors
                # In a loss on logits, z - y for sigmoid(z) - y shows here.
                is_logit = chain.name == "softplus" and np.array_equal(tried, values[chain.input])
                kind = "wrong-operand" if is_logit else "wrong-derivative"
                yield guess(self.graph, group, partial(times_slope, slope, end), kind, story, repair)
        if chain.name in ("ReLU", "leaky ReLU"):
            story = f"{what} is taken at the gradient in place of {ends['x']}"
            yield guess(self.graph, group, times_slope_at_gradient, "wrong-derivative", story, repair)

    def extra(self, chosen: list[Chain], of_activations: bool) -> Iterator[Mistake]:
        graph = self.graph
        fed = {chain.input: chain for chain in chosen}
        steps = [
            step
            for step in reversed(graph.replay.steps)
            if step.out in graph.reach
            if step.out in fed or (of_activations and (step.out.name or step.op.name in LAYERS))
        ]
        steps.sort(key=lambda step: (step.out not in fed or not fed[step.out].name, not step.out.name))
        for group in graph.groups(steps, lambda step: step, lambda step: None):
            values = [step.out for step in group]
            if not any(self.goal & graph.reach[value] for value in values):
                continue
            for what, text, slope in self.extra_slopes(values[0], fed.get(values[0])):
                slopes = slope(self.values[values[0]])
                if np.size(slopes) == 1 or np.ptp(slopes) > 1e-9:  # or it would be a constant factor
                    yield Mistake(
                        "extra-derivative",
                        f"{what} is applied once too often",
                        f"Do not multiply by {text}: it has cancelled already, or was never due.",
                        Change(values=dict.fromkeys(values, partial(once_more, slope))),
                        value=values[0],
                        line=graph.replay.line(group[0], outermost=True),
                    )

    def extra_slopes(self, value: Value, chain: Chain | None) -> Iterator[tuple[str, str, Slope]]:
        if (value.example.size < 2 and not (chain and chain.name)) or (chain and chain.name == "leaky ReLU"):
            return  # on a leaky ReLU, a second factor is only another slope on the left
        if chain is not None:
            yield *self.words(chain)[:2], lambda x: chain.sign * chain.slope(x)
        for text, of, slope in SLOPES:
            yield f"the {of}'s derivative", text.format(value.name or "z"), slope
        for axis in range(len(value.shape)):
            yield "the softmax's derivative", "p * (1 - p)", partial(softmax_slope, axis)

    def at_other_values(self) -> Iterator[Mistake]:
        """The right formula, on another layer's or another step's activations."""
        inputs = {chain.input for chain in self.chains}
        for group in grouped(self.graph, [chain for chain in self.chains if chain.name], self.goal):
            what, right, _ = self.words(group[0])
            story = f"{what} is taken at another layer's or another step's values"
            options = alternatives(self.graph.replay, [chain.input for chain in group])
            for others in filter(inputs.issuperset, options):
                send = partial(times_slope_elsewhere, dict(zip(group, others, strict=True)))
                yield guess(self.graph, group, send, "wrong-operand", story, f"Multiply by {right}.")
