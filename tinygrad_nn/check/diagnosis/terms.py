"""Backward passes in which one term of a sum is missing or scaled.

A value that is used several times gets the sum of the gradients from all its uses. Each of them is a term.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ...engine import Array
from ...ir import Value
from ..judging import largest
from ..known_ops import TOTALS
from ..replay import number
from .backward import Backward, Change, Edge, Graph
from .evidence import Mistake
from .expressions import root_of, written
from .factors import fitted, in_words, is_multiple
from .target import Target


def scaled(factor: float, backward: Backward, edge: Edge) -> Array:
    return factor * backward.vjp(edge)


def is_branch(graph: Graph, group: list[Edge]) -> bool:
    """Whether the group starts or ends a path. All edges along one path have the same effect."""
    edge = group[0]
    is_join = any(len(graph.incoming[end.operand]) > 1 for end in (edge, group[-1]))
    is_split = len(graph.outgoing[edge.step.out]) > 1
    are_sums = len(group) > 1 and edge.step.op in TOTALS
    return is_join or is_split or are_sums or edge.operand in graph.sources


def terms(target: Target) -> Iterator[Mistake]:
    """One term is multiplied by a constant, which may be 0 or -1."""
    groups = [group for group in target.groups if is_branch(target.graph, group)]
    groups.sort(key=lambda group: group[0].step in target.inside_activations)
    # The first or the last iteration of a loop may be wrong alone.
    groups += [[edge] for group in groups if len(group) > 2 for edge in (group[0], group[-1])]
    for group in groups:
        yield from scalings(target, group)


def first_affected(target: Target, change: Change) -> Value | None:
    """The variable at which the wrong term is first added to the right ones."""
    right = target.sample.backward.true
    wrong = target.sample.backward.run(change)
    named = (value for value in target.graph.outgoing if value.name and value in target.leading)
    return next((v for v in named if np.any(wrong[v]) and not is_multiple(wrong[v], right[v])), None)


def factors_to_try(target: Target, group: list[Edge], part: Array) -> list[float]:
    """The gradient is linear in what one edge sends, so least squares finds the factor."""
    sample = target.sample
    block = target.block
    rest = target.true - part
    factor = fitted(sample.hand[block] - rest, part)
    if factor is None or largest(part) <= sample.tolerances[block] / 100:
        return []
    if sample.agrees(block, rest + factor * part):
        return [0.0 if abs(factor) < 1e-4 else factor]
    # In a recurrence the factor is applied again at each step, so only the usual ones can be tried.
    count, *_ = target.evidence.symbols.values()
    left_out = [1 / factor for factor in map(number, group[0].step.args) if factor]
    return [-1, 2, 0.5, count, 1 / count, *left_out] if len(group) > 1 else []


def scalings(target: Target, group: list[Edge]) -> Iterator[Mistake]:
    """The mistakes in which the `part` of the gradient that passes through these edges is scaled."""
    true = target.true
    penalty = target.penalty
    part = true - target.without(group)
    # The main term is all of the gradient, apart from the penalty.
    is_main = is_multiple(part, true) or is_multiple(part, true - penalty)
    if true.size == 1:  # any one number is a multiple of any other
        is_main = np.allclose(part, true, atol=0)
    if is_multiple(part, penalty):
        what = "The penalty's term"
    elif is_main:
        what = "The error's term" if penalty.any() else "The gradient"
    else:
        what = path_of(target, group)
    for factor in factors_to_try(target, group, part):
        change: Change = dict.fromkeys(group, partial(scaled, factor))
        mistake = partial(Mistake, value=None if is_main else first_affected(target, change), change=change)
        if group[0].step in target.inside_activations:
            fault = "wrong" if factor else "missing"
            yield mistake("wrong-derivative", f"One part of an activation's derivative is {fault}")
        elif factor == 0:
            yield mistake("missing-term", f"{what} is missing")
        elif np.isclose(factor, -1, rtol=1e-4):
            yield mistake("sign", f"{what} has the wrong sign")
        else:
            words = in_words(factor, target.evidence.symbols)
            yield mistake("scale" if is_main else "scaled-term", f"{what} is multiplied by {words}")


def path_of(target: Target, group: list[Edge]) -> str:
    """What to call the term that passes through these edges, as the start of a sentence."""
    graph = target.graph
    value = group[0].operand
    result = group[0].step.out
    if not value.shape and len(group) == 1:
        while not value.name and len(graph.outgoing[value]) == 1:
            value = graph.outgoing[value][0].operand
        return f"The cost's term {value.name}" if value.name and not value.shape else "One term of the cost"
    while not result.name and result is not graph.output:
        result = graph.incoming[result][-1].step.out
    source = written(value)
    end = result.name or ("the result" if result.shape else "the cost")
    way = "from" if root_of(value).name else "through"
    return f"The path {way} {source} into {'the next ' if source == end else ''}{end}"
