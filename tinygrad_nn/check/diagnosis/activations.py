"""Backward passes in which the derivative of an elementwise function is missing, repeated or wrong.

By the chain rule, the gradient of the function's input is that of its output, times its derivative. Each
candidate here multiplies by something else.
"""

import re
from collections.abc import Iterator
from functools import partial
from operator import attrgetter

import numpy as np

from ...engine import Array
from ...ir import Value
from ...ir.chains import PROBES, Chain
from ...ir.expressions import ATOM
from ...ops.probability import softmax
from ..replay import groups_by
from .backward import Backward, Change, Edge
from .evidence import Mistake
from .expressions import written
from .factors import is_multiple
from .known_derivatives import MISREMEMBERED, STANDARD, Derivative, computed
from .target import LAYER_ENDS, Target, is_activation


def passed_on(chain: Chain, backward: Backward, edge: Edge) -> Array:
    """The gradient of the chain's output, with no derivative applied."""
    return chain.sign * backward.gradients[chain.output]


def end_of(chain: Chain, values: dict[Value, Array], end: str) -> Array:
    """The activation's argument "x" or its result "y"."""
    return chain.sign * values[chain.input] if end == "x" else values[chain.output]


def times_derivative(derivative: Derivative, end: str, chain: Chain, backward: Backward, edge: Edge) -> Array:
    return passed_on(chain, backward, edge) * derivative(end_of(chain, backward.values, end))


def times_derivative_at_gradient(chain: Chain, backward: Backward, edge: Edge) -> Array:
    g = passed_on(chain, backward, edge)
    return g * chain.slope(g)


def added_too_late(terms: list[Edge], chain: Chain, backward: Backward, edge: Edge) -> Array:
    """The gradient if the terms that come back from one expression are added after the multiplication."""
    late = sum(backward.send(term) for term in terms if term.operand is chain.output)
    return (backward.gradients[chain.output] - late) * chain.slope(backward.values[chain.input]) + late


def once_more(derivative: Derivative, backward: Backward, edge: Edge) -> Array:
    return backward.vjp(edge) * derivative(backward.values[edge.operand])


def softmax_diagonal(axis: int, z: Array) -> Array:
    p = softmax(z, axis)
    return p * (1 - p)


def wording(target: Target, chain: Chain) -> tuple[str, dict[str, str]]:
    """What to call the chain's derivative, and the names of its argument "x" and its result "y"."""
    x = chain.input.name
    y = chain.output.name
    name = chain.name
    ends = {"x": x or "z", "y": y or "a"}
    if ends["x"] == ends["y"]:
        ends = {"x": "z", "y": "a"}
    elif x and not y and name in ("sigmoid", "tanh"):
        ends["y"] = f"{name}({x})"
    elif not name:
        ends = {"x": written(chain.input, ATOM), "y": written(chain.output, ATOM)}
    sites = target.replay.sites
    if [sites[other.steps[-1]] for other in target.chains].count(sites[chain.steps[-1]]) > 1:
        # In a loop, the index of one iteration would mislead.
        ends = {end: re.sub(r"\[\d+]", "[i]", text) for end, text in ends.items()}
    if name:
        return f"The {name}'s derivative", ends
    if len(chain.steps) == 1:
        return f"The derivative of {chain.steps[0].op.name}", ends
    return f"The derivative of the function that computes {y or 'this value'}", ends


def derivatives(target: Target, of_activations: bool) -> Iterator[Mistake]:
    """The candidates for the activations, or else for the other elementwise functions in the cost."""
    chosen = [chain for chain in target.chains if is_activation(chain) == of_activations]
    groups = target.chain_groups(chosen)
    for propose in (missing, wrong):
        for group in groups:
            yield from propose(target, group)
    yield from extra(target, chosen, of_activations)


def missing(target: Target, group: list[Chain]) -> Iterator[Mistake]:
    """The derivative is left out altogether, or from one of several terms."""
    kind = "missing-derivative"
    what, ends = wording(target, group[0])
    yield target.on_chains(group, passed_on, kind, f"{what} is missing")
    sums = [target.graph.incoming[chain.output] for chain in group]
    edges = [edge for terms in sums if len(terms) > 1 for edge in terms]
    description = f"{what} is missing from one of the terms that come back to {ends['y']}"
    for terms in groups_by(edges, lambda edge: target.replay.sites[edge.step]):
        yield target.on_chains(group, partial(added_too_late, terms), kind, description)


def wrong(target: Target, group: list[Chain]) -> Iterator[Mistake]:
    """Another formula is used, or the right one is given the wrong argument."""
    chain = group[0]
    values = target.sample.values
    what, ends = wording(target, chain)
    if chain.input.size == 1:  # any one number is a multiple of any other
        values = {chain.input: PROBES, chain.output: chain.at(PROBES)}
    true = chain.slope(values[chain.input])

    def own(x: Array) -> Array:
        return chain.sign * chain.slope(chain.sign * x)

    options: list[tuple[str, str, Derivative]] = [
        (f"evaluated at {ends['y']} instead of {ends['x']}", "y", own)
    ]
    for text in [*STANDARD, *MISREMEMBERED]:
        of = STANDARD.get(text)
        remark = f", which is the {of}'s derivative" if of and of != chain.name else ""
        options += [
            (f"written as {text.format(ends[end])}{remark}", end, partial(computed, text)) for end in "yx"
        ]
    for fault, end, derivative in options:
        tried = derivative(end_of(chain, values, end))
        if np.any(tried) and not is_multiple(tried, true):  # those would be constant factors
            # In a loss on logits, z - y in place of sigmoid(z) - y is found here.
            is_logit = chain.name == "softplus" and np.array_equal(tried, values[chain.input])
            kind = "wrong-operand" if is_logit else "wrong-derivative"
            yield target.on_chains(
                group, partial(times_derivative, derivative, end), kind, f"{what} is {fault}"
            )
    if chain.name in ("ReLU", "leaky ReLU"):
        description = f"{what} is evaluated at the gradient instead of {ends['x']}"
        yield target.on_chains(group, times_derivative_at_gradient, "wrong-derivative", description)


def extra(target: Target, chosen: list[Chain], of_activations: bool) -> Iterator[Mistake]:
    """A value's gradient is multiplied by a derivative that has cancelled, or that is not in the cost."""
    graph = target.graph
    chain_at = {chain.input: chain for chain in chosen}
    values = [
        v
        for v in graph.outgoing
        if v.step and (v in chain_at or (of_activations and (v.name or v.step.op in LAYER_ENDS)))
    ]
    # The input of a well-known activation is the likeliest, and then a value with a name.
    values.sort(key=lambda v: (v not in chain_at or not chain_at[v].name, not v.name))
    for group in graph.groups(values, attrgetter("step"), lambda _: None):
        if target.leading.isdisjoint(group):
            continue
        value = group[0]
        edges = [edge for v in group for edge in graph.incoming[v]]
        for what, derivative in extra_derivatives(target, value, chain_at.get(value)):
            factors = derivative(target.sample.values[value])
            if value.size == 1 or np.ptp(factors) > 1e-9:  # or it would be a constant factor
                change: Change = dict.fromkeys(edges, partial(once_more, derivative))
                yield Mistake("extra-derivative", f"{what} is applied once too often", value, change)


def extra_derivatives(target: Target, value: Value, chain: Chain | None) -> Iterator[tuple[str, Derivative]]:
    """The name and the function of each derivative that may be applied to a value's gradient."""
    name = chain and chain.name
    if (value.size < 2 and not name) or name == "leaky ReLU":
        return  # on a leaky ReLU, a second factor only changes the slope on the left
    if chain:
        yield wording(target, chain)[0], lambda x: chain.sign * chain.slope(x)
    for text, of in STANDARD.items():
        yield f"The {of}'s derivative", partial(computed, text)
    for axis in range(value.ndim):
        yield "The softmax's derivative", partial(softmax_diagonal, axis)
