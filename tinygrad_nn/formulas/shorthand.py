"""What a person takes for granted, which the text does too and says so. The source never does."""

from __future__ import annotations

from typing import Any

import numpy as np

from .algebra import Term
from .atoms import ONE, ZERO, Atom, Expr, Shape
from .indexing import IndexAlgebra


class Shorthand(IndexAlgebra):
    def __init__(self, sizes: dict[Atom, int], examples: dict[Atom, Any]) -> None:
        super().__init__(sizes)
        self.examples = examples

    def assume(self, what: str, then: Any) -> Any:
        self.assumptions[what] = None
        return then

    def sums_to_one(self, x: Expr, axes: Shape) -> bool:
        example = self.examples.get(x)
        if not self.shortening or example is None or len(axes) > 1 or example.shape[axes[0]] < 2:
            return super().sums_to_one(x, axes)
        if example.min(initial=0) < 0 or not np.allclose(example.sum(axes), 1):
            return False
        part = "" if len(x.shape) == 1 else "each column of " if axes == (0,) else "each row of "
        return self.assume(f"{part}{x.label} sums to 1", True)

    def on_equal(self, x: Any, y: Any) -> Expr | None:
        """The rules test for a tie, as of max(x, 0) at 0, or for the zero of a norm."""
        pair = tuple(self.short(side.expr) if isinstance(side, Term) else side for side in (x, y))
        compared = [atom.operands for atom in self.atoms.values() if atom.op in ("greater", "less")]
        if self.shortening and (pair in compared or pair[::-1] in compared or pair[1] == 0):
            return self.assume("kinks are left out", ZERO)
        return None

    def on_not_equal(self, labels: Any, ignored: Any) -> Expr | None:
        is_ignore_index = isinstance(labels, Term) and labels.kind in "iu" and ignored == -100
        if self.shortening and is_ignore_index and np.all(self.examples.get(labels.expr, 0) != ignored):
            return ONE
        return None

    def on_maximum(self, x: Any, y: Any) -> Expr | None:
        is_count = isinstance(x, Term) and x.expr.is_positive and not x.shape
        return x.expr if self.shortening and is_count and y == 1 else None

    def on_label_mask(self, labels: Term, _: Any) -> Expr:
        return self.onehot(self.solid(labels))

    def on_checked_labels(self, labels: Term, *_: Any) -> Expr:
        return labels.expr

    def on_cross_entropy(self, z: Term, labels: Term, _: Any, mean: bool) -> Expr:
        return self.call("cross_entropy", self.solid(z), self.solid(labels)) * (1 if mean else z.shape[0])

    def on_logistic_loss(self, z: Term, y: Term, scale: Any) -> Expr:
        losses = self.call("softplus", z.expr, shape=z.shape) - y.expr * z.expr
        return self.numeric(scale) * self.on_sum(Term(losses, z.shape), None, False)
