"""Keeps the branch that `where` did not take out of the gradient, even where it is NaN or inf.

`where` starts a mask of live entries, which travels back beside the gradient. Both shortcuts are
wrong: zeroing wherever g == 0 makes the second derivative of (eˣ − 1)² vanish at 0, and zeroing NaNs
hides real ones. The mask is applied with `where` itself, so it holds at every order.
"""

from collections.abc import Container, Iterable, Iterator

import numpy as np

from .graph import Array, Edge, Node, Rule
from .sums import unbroadcast


def masked_edges(
    node: Node, edges: Iterable[Edge], masks: dict[Node, Array], reached: Container[Node]
) -> Iterator[Edge]:
    """Restricts each rule to the live entries of `node`, and notes each parent's in `masks`."""
    op = node.op
    mask = masks.pop(node, None)
    assert op is not None

    def vjp(g: Array, parent: Node, rule: Rule, saved: tuple[object, ...]) -> Array:
        with np.errstate(all="ignore"):
            gradient = rule.vjp(g, *saved)
        if mask is not None and not op.linear:
            gradient = np.where(mask, gradient, 0)
        if carries_mask(parent) and (parent not in reached or parent in masks):
            live = mask
            if op.linear:  # it moves a mask as it moves a gradient
                flags = np.ones_like(g, dtype=np.float32) if mask is None else mask.astype(np.float32)
                live = rule.vjp(flags, *saved)
            live = unbroadcast(live, parent.shape, node).astype(bool)
            masks[parent] = live | masks[parent] if parent in masks else live
        return gradient

    return ((edge[0], Rule(edge[1].input, vjp), edge) for edge in edges)


def carries_mask(node: Node) -> bool:
    return node.op is not None and (node.op.elementwise or node.op.linear)
