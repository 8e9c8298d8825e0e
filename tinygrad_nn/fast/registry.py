"""Registers a fast form in place of a reference definition.

A fast form takes the same arguments and gives the same result, to rounding. It calls the reference itself
for whatever it does not handle, such as CuPy's arrays. That of an op is never given Tensors.
"""

from collections.abc import Callable, Iterable, Iterator
from sys import getrefcount

import numpy as np

from ..engine import Array, Edge, F, Function, Node, Rule, are_alike, is_private, op_of
from .thresholds import REUSE

# For large gradients, where fresh memory costs more than the arithmetic. Their arguments end as a rule's do.
ON_LARGE: dict[Rule, Function] = {}  # (g, ...) is used in place of the rule
ADD_TO: dict[Rule, Function] = {}  # (total, g, ...) adds the rule's result to a total
OVERWRITE: dict[Rule, Function] = {}  # (g, ...) turns g into the rule's result, or returns False


def reference(function: Function) -> Function:
    """The reference definition of an op's forward pass, or of a replaceable function."""
    return op_of(function).forward


def rule_of(function: Function, input: str) -> Rule:
    rule = op_of(function).rules[input]
    assert rule is not None
    return rule


def forward_of(function: Function) -> Callable[[F], F]:
    """Registers a fast form of an op's forward pass, or of a replaceable function."""

    def register(fast: F) -> F:
        op_of(function).compute = fast
        return fast

    return register


def vjp_of(function: Function, input: str) -> Callable[[F], F]:
    """Registers a fast form of an op's rule for one input."""

    def register(fast: F) -> F:
        rule_of(function, input).vjp = fast
        return fast

    return register


def reuse_buffers(function: Function, above: float = REUSE) -> None:
    """Makes the backward pass use the three tables for this op's results of more than `above` entries."""
    op = op_of(function)
    op.large_edges = edges_in_place
    op.large = above


def edges_in_place(node: Node, edges: Iterable[Edge], gradients: dict[Node, Array]) -> Iterator[Edge]:
    """The edges, with rules that work within the buffers that nothing but the backward pass holds."""
    edges = list(edges)
    for i, (parent, rule, saved) in enumerate(edges, 1):
        if parent.size <= REUSE:
            yield parent, rule, saved
        elif rule in ADD_TO and parent in gradients:
            if not is_private(getrefcount(gradients[parent]), gradients[parent]):
                gradients[parent] = np.copy(gradients[parent])
            ADD_TO[rule](gradients[parent], gradients[node], *saved)
        elif (
            i == len(edges)
            and may_overwrite(node, parent, rule, gradients)
            and OVERWRITE[rule](gradients[node], *saved) is not False
        ):
            yield parent, UNCHANGED, ()
        else:
            yield parent, Rule(rule.input, ON_LARGE[rule]) if rule in ON_LARGE else rule, saved


def may_overwrite(node: Node, parent: Node, rule: Rule, gradients: dict[Node, Array]) -> bool:
    """The two holders of a node's gradient are the dict, and `g` in `backpropagate`."""
    fits = rule in OVERWRITE and node.owner is None and are_alike(node, parent)
    return fits and is_private(getrefcount(gradients[node]), gradients[node], holders=2)


UNCHANGED = Rule("x", lambda g: g)
