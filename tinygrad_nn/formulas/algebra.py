"""Turns each op into a formula, by identities that hold for any cost.

Broadcasting is delayed: a term may represent a larger shape than its formula has. So the 1/m in the gradient
of a mean stays a scalar, and it can be moved out of every linear op that follows.
"""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy

from .. import ops
from ..engine import Array, Axis, Op, axes_of, by_op, shape_with_ones
from ..ops.creation import full_like_op
from ..ops.elementwise import cast, detach, identity, where_op
from ..ops.networks.losses import sum_of_squares
from ..ops.products import linear
from ..ops.reductions import mean_op, sum_op
from ..ops.shapes import broadcast_to_op, is_in_order, reshape_op, transpose_op
from . import known
from .atoms import ONE, ZERO, Atom, Expr, Head, Kind, Shape, head, number, rank_of, resolved, shape_of
from .tidying import split, tidy

ARITHMETIC: dict[Op, Callable[..., Expr]] = by_op({
    ops.add: operator.add,
    ops.subtract: operator.sub,
    ops.multiply: operator.mul,
    ops.divide: operator.truediv,
    ops.negative: operator.neg,
    ops.sqrt: sympy.sqrt,
    ops.square: lambda x: x**2,
    ops.reciprocal: lambda x: 1 / x,
})  # fmt: skip
Rules = dict[Any, Callable[..., Expr | None]]  # by Op, or by the Kind of a constant


class Term(NamedTuple):
    """An array: `expr` broadcast to `shape`. `kind` is that of its dtype."""

    expr: Expr
    shape: Shape
    kind: str = "f"

    @property
    def ndim(self) -> int:
        return len(self.shape)


def same(one: Shape, other: Shape) -> bool:
    """Whether two shapes are equal for all values of the sizes."""
    return len(one) == len(other) and all(sympy.expand(a - b) == 0 for a, b in zip(one, other, strict=True))


def padded(shape: Shape, rank: int) -> Shape:
    """Returns the shape with axes of length 1 in front, as broadcasting adds them."""
    return (1,) * (rank - len(shape)) + shape


def is_matrix_product(x: Expr) -> bool:
    return head(x) is known.MATMUL and all(rank_of(factor) == 2 for factor in x.operands)


class Algebra:
    """Applies ops to Terms.

    A rule takes an op's arguments and returns the formula for its result. If an op has no rule, or its rule
    returns None, the formula is a plain call of the op.
    """

    def __init__(self, sizes: dict[Atom, int]) -> None:
        self.sizes = sizes  # their values in the example
        self.calls: dict[Any, Atom] = {}
        self.examples: dict[Atom, Array] = {}  # the values of the inputs
        self.assumptions: dict[str, None] = {}
        self.simplifying = False  # the forward pass stays as the user wrote it
        self.out = Term(ZERO, ())  # the shape and the kind of the current op's result
        self.rules: Rules = {
            Kind.FULL: number,
            Kind.ARANGE: self.on_arange,
            Kind.EYE: lambda: self.call(Kind.EYE, *self.out.shape),
            Kind.TRI: lambda: self.call(Kind.TRI, *self.out.shape),
        }
        self.rules |= by_op({
            full_like_op: lambda _, value, *settings: number(value),
            **dict.fromkeys([identity, detach, broadcast_to_op], lambda x, *settings: x.expr),
            cast: self.on_cast,
            ops.power: self.on_power,
            ops.exp: self.on_exp,
            ops.bitwise_or: self.on_or,
            where_op: self.on_where,
            reshape_op: self.on_reshape,
            transpose_op: self.on_transpose,
            ops.matmul: self.on_matmul,
            linear: self.on_linear,
            sum_op: self.on_sum,
            mean_op: functools.partial(self.on_sum, op=known.MEAN),
            sum_of_squares: lambda x, scale: number(scale) * self.on_sum(Term(self.numeric(x) ** 2, x.shape)),
        })  # fmt: skip

    def apply(self, op: Any, args: tuple[Any, ...], shape: Shape, kind: str) -> Term:
        """Returns the result of an op, or a constant of some Kind. Arrays among the arguments are Terms."""
        self.out = Term(ZERO, shape, kind)
        if op in ARITHMETIC and kind != "b":
            expr = ARITHMETIC[op](*map(self.numeric, args))
            expr = self.merged(expr) if op is known.ADD else self.as_outer_product(expr)
        elif op not in self.rules or (expr := self.rules[op](*args)) is None:
            expr = self.plain_call(op, args)
        return Term(expr, shape, kind)

    def call(self, op: Head, *operands: Any, shape: Shape | None = None, kind: str | None = None) -> Atom:
        """Returns the one atom for this call. By default it has the shape and kind of the current result."""
        shape = self.out.shape if shape is None else shape
        kind = kind or self.out.kind
        key = op, repr(operands), shape, kind
        if key not in self.calls:
            self.calls[key] = Atom(op, operands, shape, kind)
        return self.calls[key]

    def plain_call(self, op: Op, args: tuple[Any, ...]) -> Atom:
        """Returns the atom for an op that no identity applies to. Random calls are never merged."""
        convert = self.broadcastable if op.elementwise else self.expanded
        operands = tuple(convert(x) if isinstance(x, Term) else x for x in args)
        arrays = [x for x in operands if isinstance(x, sympy.Basic)]
        shape = shape_of(*arrays) if op.elementwise else self.out.shape
        return Atom(op, operands, shape) if op.random else self.call(op, *operands, shape=shape)

    # The forms in which a term becomes an operand

    def simplified(self, x: Expr) -> Expr:
        return tidy(x) if self.simplifying else x

    def broadcastable(self, x: Term) -> Expr | bool:
        """Returns an operand for an elementwise op, which need not have the term's full shape."""
        return bool(x.expr) if x.kind == "b" and x.expr.is_number else self.simplified(x.expr)

    def numeric(self, x: Term | float) -> Expr:
        """Returns an operand for arithmetic. A condition becomes its indicator."""
        if not isinstance(x, Term):
            return number(x)
        if x.kind == "b" and head(x.expr) not in (None, Kind.ONEHOT):
            return self.call(Kind.INDICATOR, x.expr, shape=x.expr.shape, kind="f")
        return x.expr

    def expanded(self, x: Term) -> Expr:
        """Returns a formula that has the term's full shape."""
        expr = self.simplified(x.expr)
        if same(shape_of(expr), x.shape):
            return expr
        is_reshaped = shape_of(expr) and same(padded(shape_of(expr), x.ndim), x.shape)
        if is_reshaped or x.kind != "f":
            op = known.RESHAPE if is_reshaped else known.BROADCAST_TO
            return self.call(op, expr, x.shape, shape=x.shape, kind=x.kind)
        return self.call(Kind.ZEROS if expr == 0 else Kind.ONES, x.shape, shape=x.shape, kind="f") * (
            expr or 1
        )

    def scaled(self, x: Term) -> tuple[Expr, Expr]:
        """Returns a scalar and a formula of the full shape, whose product is the term."""
        if x.kind != "f":
            return ONE, self.expanded(x)
        scalar, rest = split(self.simplified(x.expr))
        return scalar, self.expanded(Term(rest, x.shape))

    # Arithmetic

    def merged(self, x: Expr) -> Expr:
        """Rewrites a sum of two `where`s with the same condition as one."""
        match list(map(split, x.args)) if x.is_Add and len(x.args) == 2 else None:
            case [a, Atom(known.WHERE, (test, p, q))], [b, Atom(known.WHERE, (other, r, s))] if test == other:
                return self.choice(test, a * p + b * r, a * q + b * s)
        return x

    def as_outer_product(self, x: Expr) -> Expr:
        """Rewrites u[:, None] * v as an outer product."""
        if not (self.simplifying and x.is_Mul and self.out.ndim == 2):
            return x
        scalar, rest = split(x)
        for pair in itertools.permutations(rest.args) if rest.is_Mul and len(rest.args) == 2 else ():
            match pair:
                case Atom(known.RESHAPE, (u, (n, 1))), v if shape_of(u) == (n,) and rank_of(v) == 1:
                    return scalar * self.call(Kind.OUTER, u, v, shape=shape_of(rest))
        return x

    # Constants and elementwise ops

    def on_arange(self, start: Expr) -> Expr:
        length = sympy.Mul(*self.out.shape)
        vector = self.call(Kind.ARANGE, start, start + length, shape=(length,), kind="i")
        return self.on_reshape(Term(vector, (length,), "i"))

    def on_cast(self, x: Term, dtype: Any) -> Expr:
        match self.out.kind, x.expr:
            case "b", source if x.kind == "b":
                return source
            case kind, _ if kind == x.kind or (kind == "f" and x.kind != "u"):
                return self.numeric(x)
            case "b", source if source.is_number:
                return ONE if source else ZERO
            case "b", Atom(Kind.INDICATOR, (condition,)) | Atom(known.WHERE, (condition, 1, 0)):
                return condition
            case "b", Atom(known.WHERE, (condition, 0, 1)):
                return self.call(known.LOGICAL_NOT, condition, shape=condition.shape)
        return self.call(known.CAST, self.expanded(x), np.dtype(dtype).name)

    def on_power(self, x: Term | float, y: Term | float) -> Expr | None:
        base = self.numeric(x)
        exponent = self.numeric(y)
        return None if shape_of(exponent) or base.is_number else base**exponent

    def on_exp(self, x: Term) -> Expr | None:
        inner = resolved(x.expr)
        return self.call(known.SOFTMAX, *inner.operands) if head(inner) is known.LOG_SOFTMAX else None

    def on_or(self, *args: Term | bool) -> Expr | None:
        """Simplifies a | True, a | ~a and a | a, which the masks of the backward pass produce."""
        sides = [side.expr for side in args if isinstance(side, Term) and side.kind == "b"]
        if ONE in sides or any(
            head(side) is known.LOGICAL_NOT and side.operands[0] in sides for side in sides
        ):
            return ONE
        return sides[0] if len(sides) == 2 and sides[0] == sides[1] else None

    def on_where(self, condition: Term | bool, x: Term | float, y: Term | float) -> Expr | None:
        if self.out.kind != "f" or not isinstance(condition, Term):
            return None
        return self.choice(condition.expr, self.numeric(x), self.numeric(y))

    def choice(self, condition: Expr, x: Expr, y: Expr) -> Expr:
        """Returns where(condition, x, y), with the scalars that both branches share moved in front."""
        if condition.is_number:
            return x if condition else y
        if head(condition) is known.LOGICAL_NOT:
            condition, x, y = condition.operands[0], y, x

        def decided(branch: Expr, side: int) -> Expr:
            """Inside a branch, the outcome of the same condition is already known."""
            inner = [a for a in branch.free_symbols if a.op is known.WHERE and a.operands[0] == condition]
            return self.simplified(branch.xreplace({atom: atom.operands[side] for atom in inner}))

        x = decided(x, 1)
        y = decided(y, 2)
        if x == y:
            return x
        scalars = [set(sympy.Mul.make_args(split(branch)[0])) for branch in (x, y) if branch != 0]
        shared = sympy.Mul(*set.intersection(*scalars)) if self.simplifying else ONE
        operands = condition, self.simplified(x / shared), self.simplified(y / shared)
        return shared * self.call(known.WHERE, *operands, shape=shape_of(*operands), kind="f")

    # Shapes, products and sums

    def on_reshape(self, x: Term, _: Shape = ()) -> Expr:
        shape = self.out.shape
        is_a_column = x.ndim == 1 and shape == (1, 1)  # an outer product needs to see u[:, None]
        if not shape_of(x.expr) or (same(padded(x.shape, len(shape)), shape) and not is_a_column):
            return x.expr
        scalar, rest = self.scaled(x)
        match rest:
            case Atom(known.RESHAPE, (inner, _)):
                return scalar * self.on_reshape(Term(inner, shape_of(inner), x.kind))
            case Atom(known.SUM | known.MEAN, (inner, axis, _)):  # the reshape may only change keepdims
                axes = axes_of(axis, rank_of(inner))
                kept = shape_with_ones(shape_of(inner), axes)
                if same(kept, shape) or same(tuple(n for i, n in enumerate(kept) if i not in axes), shape):
                    return scalar * self.call(rest.op, inner, axis, len(kept) == len(shape))
        return scalar * self.call(known.RESHAPE, rest, shape)

    def on_transpose(self, x: Term, axes: Shape) -> Expr:
        if not shape_of(x.expr) or is_in_order(axes):
            return x.expr
        scalar, rest = self.scaled(x)
        return scalar * self.transpose(rest, axes)

    def transpose(self, x: Expr, axes: Shape = (1, 0)) -> Expr:
        """Returns the transpose of a formula, using (Aᵀ)ᵀ = A and (AB)ᵀ = BᵀAᵀ."""
        shape = tuple(shape_of(x)[axis] for axis in axes)
        if head(x) is known.TRANSPOSE:
            inner, first = x.operands
            both = tuple(first[axis] for axis in axes)
            return inner if is_in_order(both) else self.transpose(inner, both)
        if self.simplifying and is_matrix_product(x):
            return self.call(known.MATMUL, *map(self.transpose, x.operands[::-1]), shape=shape)
        return self.call(known.TRANSPOSE, x, axes, shape=shape, kind=getattr(x, "dtype_kind", "f"))

    def on_matmul(self, x: Term, y: Term) -> Expr:
        ranks = x.ndim, y.ndim
        has_no_sum = ranks == (2, 2) and x.shape[1] == 1
        if self.simplifying and has_no_sum and not (shape_of(x.expr) and shape_of(y.expr)):
            return self.numeric(x) * self.numeric(y)
        a, left = self.scaled(x)
        b, right = self.scaled(y)
        if self.simplifying and ranks == (1, 2):  # textbooks write Aᵀv, not vA
            left, right = self.transpose(right), left
        return a * b * self.call(known.MATMUL, left, right)

    def on_linear(self, x: Term, weight: Term, bias: Term | None) -> Expr:
        transposed = Term(self.on_transpose(weight, (1, 0)), weight.shape[::-1], weight.kind)
        return self.on_matmul(x, transposed) + (0 if bias is None else bias.expr)

    def on_sum(self, x: Term, axis: Axis = None, keepdims: bool = False, op: Op = known.SUM) -> Expr:
        """Returns a sum or a mean, with the factors that are constant along the axes moved in front."""
        rank = x.ndim
        axes = tuple(sorted(axes_of(axis, rank)))
        stays_aligned = keepdims or is_in_order(axes)

        def varies(factor: Expr) -> bool:
            shape = shape_of(factor)
            fits = keepdims or len(shape) <= rank - len(axes)
            return any(padded(shape, rank)[i] != 1 for i in axes) if stays_aligned and fits else bool(shape)

        outside, inside = split(self.simplified(self.numeric(x)), varies)
        if inside == 1:
            return outside * (sympy.Mul(*[x.shape[i] for i in axes]) if op is known.SUM else 1)
        if op is known.SUM and self.sums_to_one(inside, axes):
            return outside
        axis = None if len(axes) == rank else axes[0] if len(axes) == 1 else axes
        return outside * self.call(op, self.expanded(Term(inside, x.shape)), axis, bool(keepdims))

    def sums_to_one(self, x: Expr, axes: Shape) -> bool:
        return head(resolved(x)) is Kind.ONEHOT and axes == (rank_of(x) - 1,)
