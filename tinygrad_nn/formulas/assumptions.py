"""The simplifications that a textbook makes. The text makes them and lists them; the source never does."""

import numpy as np

from .. import ops
from ..engine import by_op, ops_of
from ..ops.networks.losses import checked_labels, label_mask
from .algebra import Term
from .atoms import ONE, ZERO, Expr, Shape
from .indexing import IndexAlgebra

STRICT_COMPARISONS = ops_of(ops.greater, ops.less)
IGNORE_INDEX = -100  # the default of the losses


class AssumingAlgebra(IndexAlgebra):
    """Adds rules that hold for ordinary inputs only."""

    def __init__(self) -> None:
        super().__init__()
        self.rules |= by_op({
            ops.equal: self.on_equal,
            ops.not_equal: self.on_not_equal,
            ops.maximum: self.on_maximum,
            label_mask: lambda labels, _: self.onehot(self.expanded(labels), self.out_shape),
            checked_labels: lambda labels, *settings: labels.expr,
        })  # fmt: skip

    def sums_to_one(self, x: Expr, axes: Shape) -> bool:
        """Also true of data whose example holds probabilities, such as one-hot targets."""
        if super().sums_to_one(x, axes):
            return True
        example = getattr(x, "example", None)
        if not self.simplifying or example is None or len(axes) > 1 or example.shape[axes[0]] < 2:
            return False
        if (example < 0).any() or not np.allclose(example.sum(axes), 1):
            return False
        part = "" if example.ndim == 1 else "each column of " if axes == (0,) else "each row of "
        self.assumptions[part, x, " sums to 1"] = None
        return True

    def on_equal(self, *args: Term | float) -> Expr | None:
        """Assumes that a derivative rule finds no tie, as max(x, 0) has at 0, and no norm of zero."""
        pair = tuple(self.simplified(side.expr) if isinstance(side, Term) else side for side in args)
        compared = [atom.operands for atom in self.calls.values() if atom.op in STRICT_COMPARISONS]
        if self.simplifying and (pair in compared or pair[::-1] in compared or pair[1] == 0):
            self.assumptions[("no value is at a kink",)] = None
            return ZERO
        return None

    def on_not_equal(self, labels: Term | float, other: Term | float) -> Expr | None:
        """Assumes that no label is ignored, if none is in the example."""
        match labels:
            case Term(y, kind="i" | "u") if self.simplifying and other == IGNORE_INDEX:
                return ONE if np.all(getattr(y, "example", None) != other) else None
        return None

    def on_maximum(self, x: Term | float, y: Term | float) -> Expr | None:
        """Assumes that a count is at least 1."""
        match x, y:
            case Term(count, ()), 1 if count.is_positive and count.is_integer:
                return count
        return None
