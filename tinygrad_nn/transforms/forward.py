"""Forward mode in one sweep, for graphs whose ops need no rule for it.

An elementwise op's Jacobian is diagonal, so its rule works in both directions. A linear op is its own
derivative, and a product is linear in each factor.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..engine import REGISTRY, Array, Node, Op, Tensor, current_mode
from ..ops.shapes import broadcast_to_op
from .trace import Trace, plain

FACTORS = {"matmul": ("x", "y"), "linear": ("x", "weight")}


def push_forward(trace: Trace, seeds: list[Array]) -> list[Array] | None:
    """Each output's tangent, given each input's. None if an op is of another kind, or it needs Tensors."""
    is_tracked = trace.nested or any(isinstance(x, Tensor) and x.requires_grad for x in seeds)
    if is_tracked or current_mode().interpreter is not None:
        return None
    tangents = {node: plain(seed) for (node, _), seed in zip(trace.inputs, seeds, strict=True)}
    nodes = sorted(trace.within - tangents.keys(), key=lambda node: -node.order)
    if not all(map(is_simple, nodes)):
        return None
    selects = any(node.op and node.op.selects for node in nodes)  # the branch not taken gives no warning
    with np.errstate(all="ignore" if selects else None):
        for node in nodes:
            first, *others = terms(node, tangents)
            tangents[node] = fitted(sum(others, first), node)
    return [tangents[y._node] if y._node in tangents else zero_tangent(y._array) for y in trace.outputs]


def is_simple(node: Node) -> bool:
    op = node.op
    if op is None or not node.edges or REGISTRY.get(op.name) is not op:
        return False
    return op.elementwise or op.linear or op.name in FACTORS


def terms(node: Node, tangents: dict[Node, Array]) -> list[Array]:
    """What adds up to the node's tangent."""
    op, edges = node.op, [edge for edge in node.edges or () if edge[0] in tangents]
    assert op is not None
    if op.elementwise:
        return [rule.function(fitted(tangents[parent], node), *kept) for parent, rule, kept in edges]
    # A graph holds on to no arrays but those that the rules keep. They are all that a derivative depends on.
    seen = {need: x for _, rule, kept in edges for need, x in zip(rule.saves, kept, strict=True)}
    if op.linear:
        return [op(*linear_arguments(op, node, seen, tangents))]
    return [
        op.function(*[tangents[parent] if name == rule.input else seen[name] for name in FACTORS[op.name]])
        if rule.input in FACTORS[op.name]
        else tangents[parent]  # a bias
        for parent, rule, _ in edges
    ]


def linear_arguments(op: Op, node: Node, seen: dict[str, Any], tangents: dict[Node, Array]) -> list[Any]:
    """The node's arguments, with a tangent in place of each input."""

    def tangent_of(x: Any) -> Array:
        if isinstance(x, Node) and x in tangents:
            return tangents[x]
        return np.zeros_like(tangents[beside], node.dtype, shape=np.shape(x))

    beside = next(parent for parent, _, _ in node.edges or () if parent in tangents)
    settings = seen | {"in_place": False}  # a tangent may have other users
    args: list[Any] = []
    for name, given in op.bind(node.inputs).items():
        convert, value = (tangent_of, given) if op.rules.get(name) else (setting, settings.get(name, given))
        values: Any = value if name == op.variadic else [value]
        args += map(convert, values)
    return args


def setting(x: Any) -> Any:
    """A size that was given as an array is small, so its node still has it."""
    return x.value if isinstance(x, Node) else x


def fitted(tangent: Array, node: Node) -> Array:
    tangent = tangent if tangent.dtype == node.dtype else tangent.astype(node.dtype)
    return tangent if tangent.shape == node.shape else broadcast_to_op(tangent, node.shape)


def zero_tangent(value: Array) -> Array:
    return np.zeros_like(value, dtype=None if value.dtype.kind == "f" else np.float64)
