"""Forward-mode differentiation in one sweep, for graphs whose ops need no rule of their own for it.

A *tangent* is a value's derivative in one direction. An elementwise op's Jacobian is diagonal, so its VJP
rule also gives its tangent. A linear op is its own derivative, and a product is linear in each factor.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..engine import Array, Node, Op, Tensor, by_op, current_mode
from ..ops.products import linear, matmul
from ..ops.shapes import broadcast_to_op
from .trace import Trace, plain

FACTORS = by_op({matmul: ("x", "y"), linear: ("x", "weight")})  # the parameters that a product multiplies


def push_forward(trace: Trace, seeds: list[Array]) -> list[Array] | None:
    """Returns each output's tangent, given each input's, or None if this method does not suit the graph."""
    is_tracked = trace.nested or any(isinstance(x, Tensor) and x.requires_grad for x in seeds)
    if is_tracked or current_mode().interpreter is not None:
        return None
    tangents = {node: plain(seed) for (node, _), seed in zip(trace.inputs, seeds, strict=True)}
    nodes = sorted(trace.within - tangents.keys(), key=lambda node: -node.order)
    if not all(map(has_tangent_rule, nodes)):
        return None
    selects = any(node.op and node.op.selects for node in nodes)  # the branch not taken gives no warning
    with np.errstate(all="ignore" if selects else None):
        for node in nodes:
            first, *others = terms(node, tangents)
            tangents[node] = broadcast_like(sum(others, first), node)
    return [tangents[y._node] if y._node in tangents else zero_tangent(y._array) for y in trace.outputs]


def has_tangent_rule(node: Node) -> bool:
    """Whether `terms` can handle the node. A user's rule need not be linear in g, so it cannot."""
    op = node.op
    if op is None or not node.edges or not op.is_builtin:
        return False
    return op.elementwise or op.linear or op in FACTORS


def terms(node: Node, tangents: dict[Node, Array]) -> list[Array]:
    """Returns the terms that add up to the node's tangent."""
    op, edges = node.op, [edge for edge in node.edges or () if edge[0] in tangents]
    assert op is not None
    if op.elementwise:
        return [
            rule.function(broadcast_like(tangents[parent], node), *saved) for parent, rule, saved in edges
        ]
    # A graph holds only the arrays that the rules save. A derivative depends on no others.
    known = {name: x for _, rule, saved in edges for name, x in zip(rule.saves, saved, strict=True)}
    if op.linear:
        return [op(*linear_arguments(op, node, known, tangents))]
    return [
        op.function(*[tangents[parent] if name == rule.input else known[name] for name in FACTORS[op]])
        if rule.input in FACTORS[op]
        else tangents[parent]  # a bias
        for parent, rule, _ in edges
    ]


def linear_arguments(op: Op, node: Node, known: dict[str, Any], tangents: dict[Node, Array]) -> list[Any]:
    """Returns the node's arguments, with a tangent in place of each input."""

    def tangent_of(x: Any) -> Array:
        if isinstance(x, Node) and x in tangents:
            return tangents[x]
        return np.zeros_like(tangents[beside], node.dtype, shape=np.shape(x))

    beside = next(parent for parent, _, _ in node.edges or () if parent in tangents)
    settings = known | {"in_place": False}  # a tangent may have other users
    args: list[Any] = []
    for name, given in op.bind(node.inputs).items():
        convert, value = (tangent_of, given) if op.rules.get(name) else (setting, settings.get(name, given))
        values: Any = value if name == op.variadic else [value]
        args += map(convert, values)
    return args


def setting(x: Any) -> Any:
    """Returns a setting's value. A size that was given as an array is small, so its node still has it."""
    return x.value if isinstance(x, Node) else x


def broadcast_like(tangent: Array, node: Node) -> Array:
    """Returns the tangent in the node's shape and dtype."""
    tangent = tangent if tangent.dtype == node.dtype else tangent.astype(node.dtype)
    return tangent if tangent.shape == node.shape else broadcast_to_op(tangent, node.shape)


def zero_tangent(value: Array) -> Array:
    return np.zeros_like(value, dtype=None if value.dtype.kind == "f" else np.float64)
