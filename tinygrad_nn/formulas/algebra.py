"""Turns each op into a formula, by identities that hold for any cost.

Broadcasting is put off: a term may stand for a bigger shape than its formula has, so the 1/m that a
mean spreads over a matrix stays a scalar, and moves out of every linear op that it meets.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy

from ..engine import Op
from ..engine.sums import axes_of
from .atoms import ONE, ZERO, Atom, Expr, Shape, number, op_of, resolved, shape_of
from .tidying import factors, split, tidy

ARITHMETIC: dict[str, Callable[..., Expr]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv,
    "negative": operator.neg, "square": lambda x: x**2, "sqrt": sympy.sqrt, "reciprocal": lambda x: 1 / x,
}  # fmt: skip


class Term(NamedTuple):
    expr: Expr
    shape: Shape
    kind: str = "f"


def same(one: Shape, other: Shape) -> bool:
    return len(one) == len(other) and all(sympy.expand(a - b) == 0 for a, b in zip(one, other, strict=True))


def padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


class Algebra:
    """Has a method for each op that it knows more of than its name. Each returns a formula, or None."""

    def __init__(self, sizes: dict[Atom, int]) -> None:
        self.sizes = sizes
        self.atoms: dict[Any, Atom] = {}
        self.assumptions: dict[str, None] = {}
        self.shortening = False  # the forward pass stays as the user wrote it
        self.out = Term(ZERO, ())  # the shape and kind of what the present op makes

    def apply(self, op: Op | str, args: tuple[Any, ...], shape: Shape, kind: str) -> Term:
        self.out = Term(ZERO, shape, kind)
        name = (
            op if isinstance(op, str) else op.name if op.forward.__module__.startswith("tinygrad_nn.") else ""
        )
        if name in ARITHMETIC and kind != "b":
            expr = ARITHMETIC[name](*map(self.numeric, args))
            expr = self.merged(expr) if name == "add" else self.outer(expr)
        elif (expr := getattr(self, f"on_{name}", lambda *_: None)(*args)) is None:
            assert isinstance(op, Op)
            expr = self.opaque(op, args)
        return Term(expr, shape, kind)

    def call(self, op: str, *operands: Any, shape: Shape | None = None, kind: str | None = None) -> Atom:
        """The one atom for this call."""
        shape, kind = self.out.shape if shape is None else shape, kind or self.out.kind
        key = op, repr(operands), shape, kind
        if key not in self.atoms:
            self.atoms[key] = Atom(op, operands, shape, kind)
        return self.atoms[key]

    def opaque(self, op: Op, args: tuple[Any, ...]) -> Atom:
        shape = self.out.shape
        if op.elementwise:
            operands = [self.lean(x) if isinstance(x, Term) else x for x in args]
            shape = shape_of(sympy.Tuple(*[x for x in operands if isinstance(x, sympy.Basic)]))
        else:
            operands = [self.solid(x) if isinstance(x, Term) else x for x in args]
        name = op.name if op.forward.__module__.startswith("tinygrad_nn.") else f"user {id(op)}"
        atom = Atom(name, tuple(operands), shape) if op.random else self.call(name, *operands, shape=shape)
        atom.declared = op
        return atom

    def short(self, x: Expr) -> Expr:
        return tidy(x) if self.shortening else x

    def lean(self, x: Term) -> Any:
        """An operand that broadcasting will fill out."""
        return bool(x.expr) if x.kind == "b" and x.expr.is_number else self.short(x.expr)

    def numeric(self, x: Any) -> Expr:
        if not isinstance(x, Term):
            return number(x)
        if x.kind == "b" and op_of(x.expr) not in (None, "onehot"):
            return self.call("indicator", x.expr, shape=x.expr.shape, kind="f")
        return x.expr

    def solid(self, x: Term) -> Expr:
        """A formula with the whole of the term's shape."""
        expr = self.short(x.expr)
        if same(shape_of(expr), x.shape):
            return expr
        if shape_of(expr) and same(padded(shape_of(expr), len(x.shape)), x.shape):
            return self.call("reshape", expr, x.shape, shape=x.shape, kind=x.kind)
        if x.kind != "f":
            return self.call("broadcast_to", expr, x.shape, x.kind, shape=x.shape, kind=x.kind)
        return self.call("zeros" if expr == 0 else "ones", x.shape, shape=x.shape, kind="f") * (expr or 1)

    def scaled(self, x: Term) -> tuple[Expr, Expr]:
        """A scalar, and the solid formula that it multiplies."""
        if x.kind != "f":
            return ONE, self.solid(x)
        scalar, rest = split(self.short(x.expr))
        return scalar, self.solid(Term(rest, x.shape))

    def merged(self, x: Expr) -> Expr:
        """Two gradients that went through the two sides of one `where` are one `where` again."""
        if not (x.is_Add and len(x.args) == 2):
            return x
        (a, first), (b, second) = map(split, x.args)
        if op_of(first) == op_of(second) == "where" and first.operands[0] == second.operands[0]:
            branches = [a * p + b * q for p, q in zip(first.operands[1:], second.operands[1:], strict=True)]
            return self.choice(first.operands[0], *branches)
        return x

    def outer(self, x: Expr) -> Expr:
        """u[:, None] * v is an outer product."""
        scalar, rest = split(x) if self.shortening and x.is_Mul and len(self.out.shape) == 2 else (ONE, ONE)
        for column, row in itertools.permutations(rest.args) if rest.is_Mul and len(rest.args) == 2 else ():
            is_a_column = op_of(column) == "reshape" and column.shape == (*shape_of(column.operands[0]), 1)
            if is_a_column and len(column.shape) == 2 and len(shape_of(row)) == 1:
                return scalar * self.call("outer", column.operands[0], row, shape=shape_of(rest))
        return x

    # Constants

    def on_full(self, value: Any) -> Expr:
        return number(value)

    def on_full_like(self, x: Term, value: Any, *_: Any) -> Expr:
        return number(value)

    def on_arange(self, start: Any) -> Expr:
        length = sympy.Mul(*self.out.shape)
        counted = self.call("arange", start, start + length, shape=(length,), kind="i")
        return self.on_reshape(Term(counted, (length,), "i"))

    def on_eye(self) -> Expr:
        return self.call("eye", self.out.shape)

    def on_tri(self) -> Expr:
        return self.call("tri", self.out.shape)

    # Entry by entry

    def on_identity(self, x: Term) -> Expr:
        return x.expr

    on_detach = on_identity

    def on_broadcast_to(self, x: Term, _: Any) -> Expr:
        return x.expr

    def on_cast(self, x: Term, dtype: Any) -> Expr | None:
        kind, source = np.dtype(dtype).kind, x.expr
        if kind == x.kind or (kind == "f" and x.kind != "u"):
            return source if kind == "b" else self.numeric(x)
        if kind == "b" and source.is_number:
            return ONE if source else ZERO
        if kind == "b" and op_of(source) == "indicator":
            return source.operands[0]
        if kind == "b" and op_of(source) == "where" and set(source.operands[1:]) == {ONE, ZERO}:
            condition, when_true, _ = source.operands
            return condition if when_true else self.call("logical_not", condition, shape=condition.shape)
        return self.call("cast", self.solid(x), np.dtype(dtype).name)

    def on_power(self, x: Any, y: Any) -> Expr | None:
        base, exponent = self.numeric(x), self.numeric(y)
        return None if shape_of(exponent) or base.is_number else base**exponent

    def on_exp(self, x: Term) -> Expr | None:
        inner = resolved(x.expr)
        return self.call("softmax", *inner.operands) if op_of(inner) == "log_softmax" else None

    def on_bitwise_or(self, x: Any, y: Any) -> Expr | None:
        sides = [side.expr for side in (x, y) if isinstance(side, Term) and side.kind == "b"]
        negated = [side.operands[0] for side in sides if op_of(side) == "logical_not"]
        if ONE in sides or any(side in sides for side in negated):
            return ONE
        return sides[0] if len(sides) == 2 and sides[0] == sides[1] else None

    def on_bitwise_and(self, x: Any, y: Any) -> Expr | None:
        return ZERO if any(isinstance(side, Term) and side.expr == 0 for side in (x, y)) else None

    def on_where(self, condition: Term, x: Any, y: Any) -> Expr | None:
        if self.out.kind != "f" or not isinstance(condition, Term):
            return None
        return self.choice(condition.expr, self.numeric(x), self.numeric(y))

    def choice(self, condition: Expr, x: Expr, y: Expr) -> Expr:
        if condition.is_number:
            return x if condition else y
        if op_of(condition) == "logical_not":
            condition, x, y = condition.operands[0], y, x

        def knowing(branch: Expr, side: int) -> Expr:
            inner = [a for a in branch.free_symbols if a.op == "where" and a.operands[0] == condition]
            return self.short(branch.xreplace({atom: atom.operands[side] for atom in inner}))

        x, y = knowing(x, 1), knowing(y, 2)
        if x == y:
            return x
        scalars = [set(sympy.Mul.make_args(split(branch)[0])) for branch in (x, y) if branch != 0]
        shared = sympy.Mul(*set.intersection(*scalars)) if self.shortening else ONE
        operands = condition, self.short(x / shared), self.short(y / shared)
        return shared * self.call("where", *operands, shape=shape_of(sympy.Tuple(*operands)), kind="f")

    # Shapes, sums and products

    def on_reshape(self, x: Term, _: Any = None) -> Expr:
        shape = self.out.shape
        is_a_column = len(x.shape) == 1 and shape == (1, 1)  # as u[:, None], which an outer product needs
        if not shape_of(x.expr) or (same(padded(x.shape, len(shape)), shape) and not is_a_column):
            return x.expr
        scalar, rest = self.scaled(x)
        if op_of(rest) == "reshape":
            inner = rest.operands[0]
            return scalar * self.on_reshape(Term(inner, shape_of(inner), x.kind))
        if op_of(rest) in ("sum", "mean"):
            inner, axes, _ = rest.operands
            kept = tuple(1 if i in axes else n for i, n in enumerate(shape_of(inner)))
            if same(kept, shape) or same(tuple(n for i, n in enumerate(kept) if i not in axes), shape):
                return scalar * self.call(rest.op, inner, axes, len(kept) == len(shape))
        return scalar * self.call("reshape", rest, shape)

    def on_transpose(self, x: Term, axes: Shape) -> Expr:
        if not shape_of(x.expr) or axes == tuple(range(len(axes))):
            return x.expr
        scalar, rest = self.scaled(x)
        return scalar * self.transpose(rest, axes)

    def transpose(self, x: Expr, axes: Shape = (1, 0)) -> Expr:
        shape = tuple(shape_of(x)[axis] for axis in axes)
        if op_of(x) == "transpose":
            inner, first = x.operands
            both = tuple(first[axis] for axis in axes)
            return inner if both == tuple(range(len(both))) else self.transpose(inner, both)
        if self.shortening and op_of(x) == "matmul" and all(len(shape_of(f)) == 2 for f in x.operands):
            return self.call("matmul", *map(self.transpose, x.operands[::-1]), shape=shape)
        return self.call("transpose", x, axes, shape=shape, kind=getattr(x, "dtype_kind", "f"))

    def on_matmul(self, x: Term, y: Term) -> Expr:
        adds_nothing_up = len(x.shape) == len(y.shape) == 2 and x.shape[1] == 1
        if self.shortening and adds_nothing_up and not (shape_of(x.expr) and shape_of(y.expr)):
            return self.numeric(x) * self.numeric(y)
        (a, left), (b, right) = self.scaled(x), self.scaled(y)
        if self.shortening and (len(x.shape), len(y.shape)) == (1, 2):  # people write Aᵀv, not vA
            left, right = self.transpose(right), left
        return a * b * self.call("matmul", left, right)

    def on_linear(self, x: Term, weight: Term, bias: Term | None) -> Expr:
        turned = Term(self.on_transpose(weight, (1, 0)), weight.shape[::-1], weight.kind)
        return self.on_matmul(x, turned) + (0 if bias is None else bias.expr)

    def on_mean(self, x: Term, axis: Any, keepdims: bool) -> Expr:
        return self.on_sum(x, axis, keepdims, "mean")

    def on_sum(self, x: Term, axis: Any, keepdims: bool, op: str = "sum") -> Expr:
        rank, axes = len(x.shape), tuple(sorted(axes_of(axis, len(x.shape))))
        stays_aligned = keepdims or axes == tuple(range(len(axes)))

        def varies(factor: Expr) -> bool:
            shape = shape_of(factor)
            fits = keepdims or len(shape) <= rank - len(axes)
            return any(padded(shape, rank)[i] != 1 for i in axes) if stays_aligned and fits else bool(shape)

        parts = factors(self.short(self.numeric(x)))
        outside = sympy.Mul(*[f for f in parts if not varies(f)])
        inside = sympy.Mul(*[f for f in parts if varies(f)])
        if inside == 1:
            return outside * (sympy.Mul(*[x.shape[i] for i in axes]) if op == "sum" else 1)
        if op == "sum" and self.sums_to_one(inside, axes):
            return outside
        return outside * self.call(op, self.solid(Term(inside, x.shape)), axes, bool(keepdims))

    def on_sum_of_squares(self, x: Term, scale: Any) -> Expr:
        return number(scale) * self.on_sum(Term(self.numeric(x) ** 2, x.shape), None, False)

    def sums_to_one(self, x: Expr, axes: Shape) -> bool:
        inner = resolved(x)
        if op_of(inner) == "softmax":
            return axes == axes_of(inner.operands[1], len(inner.shape))
        return op_of(inner) == "onehot" and axes == (len(inner.shape) - 1,)
