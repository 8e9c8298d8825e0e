"""The simplifications that a textbook makes. The text makes them and lists them; the source never does."""

from typing import Any

import numpy as np

from .. import ops
from ..engine import by_op, ops_of
from ..ops.networks.losses import checked_labels, cross_entropy_op, label_mask, logistic_loss
from . import known
from .algebra import Term
from .atoms import ONE, ZERO, Atom, Expr, Shape
from .indexing import IndexAlgebra

STRICT_COMPARISONS = ops_of(ops.greater, ops.less)
IGNORE_INDEX = -100  # the default of the losses


class AssumingAlgebra(IndexAlgebra):
    """Adds rules that hold for ordinary inputs only."""

    def __init__(self, sizes: dict[Atom, int]) -> None:
        super().__init__(sizes)
        self.rules |= by_op({
            ops.equal: self.on_equal,
            ops.not_equal: self.on_not_equal,
            ops.maximum: self.on_maximum,
            label_mask: lambda labels, _: self.onehot(self.expanded(labels)),
            checked_labels: lambda labels, *settings: labels.expr,
            cross_entropy_op: self.on_cross_entropy,
            logistic_loss: self.on_logistic_loss,
        })  # fmt: skip

    def sums_to_one(self, x: Expr, axes: Shape) -> bool:
        """Also true of an input whose example holds probabilities, such as one-hot targets."""
        example = self.examples.get(x)
        if not self.simplifying or example is None or len(axes) > 1 or example.shape[axes[0]] < 2:
            return super().sums_to_one(x, axes)
        if example.min(initial=0) < 0 or not np.allclose(example.sum(axes), 1):
            return False
        part = "" if len(x.shape) == 1 else "each column of " if axes == (0,) else "each row of "
        self.assumptions[f"{part}{x.label} sums to 1"] = None
        return True

    def on_equal(self, *args: Term | float) -> Expr | None:
        """Assumes that a derivative rule finds no tie, as max(x, 0) has at 0, and no norm of zero."""
        pair = tuple(self.simplified(side.expr) if isinstance(side, Term) else side for side in args)
        compared = [atom.operands for atom in self.calls.values() if atom.op in STRICT_COMPARISONS]
        if self.simplifying and (pair in compared or pair[::-1] in compared or pair[1] == 0):
            self.assumptions["kinks are left out"] = None
            return ZERO
        return None

    def on_not_equal(self, labels: Term | float, other: Term | float) -> Expr | None:
        """Assumes that no label is ignored, if none is in the example."""
        if self.simplifying and isinstance(labels, Term) and labels.kind in "iu" and other == IGNORE_INDEX:
            return ONE if np.all(self.examples.get(labels.expr, 0) != other) else None
        return None

    def on_maximum(self, x: Term | float, y: Term | float) -> Expr | None:
        """Assumes that a count is at least 1."""
        if self.simplifying and isinstance(x, Term) and x.expr.is_positive and not x.shape and y == 1:
            return x.expr
        return None

    def on_cross_entropy(self, z: Term, labels: Term, _: Any, mean: bool) -> Expr:
        loss = self.call(known.CROSS_ENTROPY, self.expanded(z), self.expanded(labels))
        return loss if mean else loss * z.shape[0]

    def on_logistic_loss(self, z: Term, y: Term, scale: Term | float) -> Expr:
        losses = self.call(known.SOFTPLUS, z.expr, shape=z.shape) - y.expr * z.expr
        return self.numeric(scale) * self.on_sum(Term(losses, z.shape))
