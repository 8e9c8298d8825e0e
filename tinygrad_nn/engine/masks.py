"""Keeps the branch that `where` did not take out of the gradient, even where it is NaN or inf.

`where` starts a mask of live entries, which travels back beside the gradient. Both shortcuts are
wrong: zeroing wherever g == 0 makes the second derivative of (eˣ − 1)² vanish at 0, and zeroing NaNs
hides real ones. The mask is applied with `where` itself, so it holds at every order.
"""

from typing import Any

import numpy as np

from .declare import Rule
from .graph import Array, Node
from .reuse import LARGE
from .sums import unbroadcast


def pull_live(
    node: Node,
    parent: Node,
    rule: Rule,
    g: Array,
    kept: tuple[Any, ...],
    live: dict[Node, Array],
    first: bool,
) -> Array:
    """Applies a rule to the live entries of `node`, and notes which of the parent's are live."""
    op, mask = node.op, live.get(node)
    assert op is not None
    pull = (parent.size > LARGE and rule.on_large) or rule.function
    with np.errstate(all="ignore"):
        grad = pull(g, *kept)
    if mask is not None and not op.linear:
        grad = np.where(mask, grad, 0)
    if parent.op is not None and (parent.op.elementwise or parent.op.linear) and (first or parent in live):
        if op.linear:  # it moves the mask as it moves a gradient
            ones = np.ones_like(g, dtype=np.float32) if mask is None else mask.astype(np.float32)
            mask = pull(ones, *kept)
        assert mask is not None
        mask = unbroadcast(mask, parent.shape, node).astype(bool)
        live[parent] = mask if first else mask | live[parent]
    return grad
