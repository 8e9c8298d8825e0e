"""Turns each op into a formula, by identities that hold for any cost.

Broadcasting is delayed: a term may represent a larger shape than its formula has. So the 1/m in the gradient
of a mean stays a scalar, and it can be moved out of every linear op that follows.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy

from .. import ops
from ..engine import Axis, Op, axes_of, by_op, count, shape_with_ones
from ..ops.creation import full_like_op
from ..ops.elementwise import cast, detach, identity, where_op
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
Note = tuple[Any, ...]  # a sentence, whose parts are text and formulas


class Term(NamedTuple):
    """An array: `expr` broadcast to `shape`. `kind` is that of its dtype."""

    expr: Expr
    shape: Shape
    kind: str = "f"

    @property
    def ndim(self) -> int:
        return len(self.shape)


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

    out_shape: Shape  # of the current op's result
    out_kind: str

    def __init__(self) -> None:
        self.calls: dict[Any, Atom] = {}
        self.assumptions: dict[Note, None] = {}  # an ordered set
        self.simplifying = False  # the forward pass stays as the user wrote it
        self.rules: Rules = {
            Kind.FULL: number,
            Kind.ARANGE: self.on_arange,
            Kind.EYE: functools.partial(self.call, Kind.EYE),
            Kind.TRI: functools.partial(self.call, Kind.TRI),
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
        })  # fmt: skip

    def apply(self, op: Any, args: tuple[Any, ...], shape: Shape, kind: str) -> Term:
        """Returns the result of an op, or a constant of some Kind. Arrays among the arguments are Terms."""
        self.out_shape = shape
        self.out_kind = kind
        if 0 in shape:  # np.insert at an end leaves an empty piece
            return Term(ZERO, shape, kind)
        if op in ARITHMETIC and kind != "b":
            expr = ARITHMETIC[op](*map(self.numeric, args))
            expr = self.merged(expr) if op is known.ADD else self.as_outer_product(expr)
        elif op not in self.rules or (expr := self.rules[op](*args)) is None:
            expr = self.plain_call(op, args)
        return Term(expr, shape, kind)

    def call(self, op: Head, *operands: Any, shape: Shape | None = None, kind: str | None = None) -> Atom:
        """Returns the one atom for this call. By default it has the shape and kind of the current result."""
        shape = self.out_shape if shape is None else shape
        kind = kind or self.out_kind
        return self.calls.setdefault((op, repr(operands), shape, kind), Atom(op, operands, shape, kind))

    def plain_call(self, op: Op, args: tuple[Any, ...]) -> Atom:
        """Returns the atom for an op that no identity applies to. Random calls are never merged."""
        convert = self.broadcastable if op.elementwise else self.expanded
        operands = tuple(convert(x) if isinstance(x, Term) else x for x in args)
        arrays = [x for x in operands if isinstance(x, sympy.Basic)]
        shape = shape_of(*arrays) if op.elementwise else self.out_shape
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
        if shape_of(expr) == x.shape:
            return expr
        is_reshaped = shape_of(expr) and padded(shape_of(expr), x.ndim) == x.shape
        if is_reshaped or x.kind != "f":
            op = known.RESHAPE if is_reshaped else known.BROADCAST_TO
            return self.call(op, expr, x.shape, shape=x.shape, kind=x.kind)
        fill, factor = (Kind.ZEROS, ONE) if expr == 0 else (Kind.ONES, expr)
        return factor * self.call(fill, x.shape, shape=x.shape, kind="f")

    def scaled(self, x: Term) -> tuple[Expr, Expr]:
        """Returns a scalar and a formula of the full shape, whose product is the term."""
        if x.kind != "f":
            return ONE, self.expanded(x)
        scalar, rest = split(self.simplified(x.expr))
        return scalar, self.expanded(Term(rest, x.shape))

    # Arithmetic

    def merged(self, x: Expr) -> Expr:
        """Rewrites a sum of two `where`s with the same condition as one."""
        match list(map(split, sympy.Add.make_args(x))):
            case [a, Atom(known.WHERE, (test, p, q))], [b, Atom(known.WHERE, (other, r, s))] if test == other:
                return self.choice(test, a * p + b * r, a * q + b * s)
        return x

    def as_outer_product(self, x: Expr) -> Expr:
        """Rewrites u[:, None] * v as an outer product."""
        if self.simplifying and x.is_Mul:
            scalar, rest = split(x)
            match sorted(sympy.Mul.make_args(rest), key=rank_of):
                case v, Atom(known.RESHAPE, (u, (_, 1))) if rank_of(u) == rank_of(v) == 1:
                    return scalar * self.call(Kind.OUTER, u, v, shape=shape_of(rest))
        return x

    # Constants and elementwise ops

    def on_arange(self, start: Expr) -> Expr:
        length = sympy.Mul(*self.out_shape)
        vector = self.call(Kind.ARANGE, start, start + length, shape=(length,), kind="i")
        return self.on_reshape(Term(vector, (length,), "i"))

    def on_cast(self, x: Term, dtype: Any) -> Expr:
        match x.kind, self.out_kind, x.expr:
            case ("b", "b", mask) | (_, "b", Atom(Kind.INDICATOR, (mask,)) | Atom(known.WHERE, (mask, 1, 0))):
                return mask
            case _, "b", Atom(known.WHERE, (mask, 0, 1)):
                return self.call(known.LOGICAL_NOT, mask, shape=mask.shape)
            case _, "b", sympy.Number():
                return ONE if x.expr else ZERO
            case ("f" | "i" | "b", "f", _) | ("i", "i", _) | ("u", "u", _):
                return self.numeric(x)
        return self.call(known.CAST, self.expanded(x), np.dtype(dtype).name)

    def on_power(self, x: Term | float, y: Term | float) -> Expr:
        base = self.numeric(x)
        exponent = self.numeric(y)
        if shape_of(exponent) or base.is_number:
            return self.call(known.POWER, base, exponent, shape=shape_of(base, exponent))
        return base**exponent

    def on_exp(self, x: Term) -> Expr | None:
        match resolved(x.expr):
            case Atom(known.LOG_SOFTMAX, operands, shape=shape):
                return self.call(known.SOFTMAX, *operands, shape=shape)
        return None

    def on_or(self, *args: Term | bool) -> Expr | None:
        """Simplifies a | True and a | ~a, which the masks of the backward pass produce."""
        sides = [side.expr for side in args if isinstance(side, Term) and side.kind == "b"]
        opposites = [side.operands[0] for side in sides if head(side) is known.LOGICAL_NOT]
        return ONE if {ONE, *opposites} & set(sides) else None

    def on_where(self, condition: Term | bool, x: Term | float, y: Term | float) -> Expr | None:
        if self.out_kind != "f" or not isinstance(condition, Term):
            return None
        return self.choice(condition.expr, self.numeric(x), self.numeric(y))

    def choice(self, condition: Expr, x: Expr, y: Expr) -> Expr:
        """Returns where(condition, x, y), with the scalars that both branches share moved in front."""
        match condition:
            case sympy.Number():
                return x if condition else y
            case Atom(known.LOGICAL_NOT, (opposite,)):
                return self.choice(opposite, y, x)

        def decided(branch: Expr, side: int) -> Expr:
            """Inside a branch, the outcome of the same condition is already known."""
            inner = [a for a in branch.free_symbols if a.op is known.WHERE and a.operands[0] == condition]
            return branch.xreplace({atom: atom.operands[side] for atom in inner})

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
        shape = self.out_shape
        is_a_column = x.ndim == 1 and shape == (1, 1)  # an outer product needs to see u[:, None]
        if not shape_of(x.expr) or (padded(x.shape, len(shape)) == shape and not is_a_column):
            return x.expr
        scalar, rest = self.scaled(x)
        match rest:
            case Atom(known.RESHAPE, (inner, _)):
                return scalar * self.on_reshape(Term(inner, shape_of(inner), x.kind))
            case Atom(known.SUM | known.MEAN, (inner, axis, _)):  # the reshape may only change keepdims
                axes = axes_of(axis, rank_of(inner))
                kept = shape_with_ones(shape_of(inner), axes)
                if shape in (kept, tuple(n for i, n in enumerate(kept) if i not in axes)):
                    return scalar * self.call(rest.op, inner, axis, len(kept) == len(shape))
            case sympy.Pow(base=Atom() as u, exp=sympy.Number() as n):  # 1 / u[:, None] can cancel
                return scalar * self.on_reshape(Term(u, x.shape)) ** n
        return scalar * self.call(known.RESHAPE, rest, shape)

    def on_transpose(self, x: Term, axes: Shape) -> Expr:
        scalar, rest = self.scaled(x)
        return scalar * self.transpose(rest, axes) if shape_of(x.expr) else x.expr

    def transpose(self, x: Expr, axes: Shape = (1, 0)) -> Expr:
        """Returns the transpose of a formula, using (Aᵀ)ᵀ = A, (AB)ᵀ = BᵀAᵀ and (A ⊙ B)ᵀ = Aᵀ ⊙ Bᵀ."""
        if is_in_order(axes):
            return x
        shape = tuple(shape_of(x)[axis] for axis in axes)
        if self.simplifying:
            match resolved(x):
                case Atom(known.TRANSPOSE, (inner, first)):
                    return self.transpose(inner, tuple(first[axis] for axis in axes))
            if is_matrix_product(x):
                return self.call(known.MATMUL, *map(self.transpose, x.operands[::-1]), shape=shape)
            arrays = list(filter(shape_of, sympy.ordered(x.free_symbols)))
            if not head(x) and set(map(rank_of, arrays)) == {len(axes)}:
                return x.xreplace({atom: self.transpose(atom, axes) for atom in arrays})
        return self.call(known.TRANSPOSE, x, axes, shape=shape, kind=getattr(x, "dtype_kind", "f"))

    def on_matmul(self, x: Term, y: Term) -> Expr:
        a, left = self.scaled(x)
        b, right = self.scaled(y)
        match self.simplifying, x.shape, y.shape:
            case True, (_, 1), (1, _) if not (shape_of(x.expr) and shape_of(y.expr)):  # nothing is summed
                return self.numeric(x) * self.numeric(y)
            case True, (_,), (_, _):  # textbooks write Aᵀv, not vA
                left, right = self.transpose(right), left
        return a * b * self.call(known.MATMUL, left, right)

    def on_linear(self, x: Term, weight: Term, bias: Term | None) -> Expr:
        transposed = Term(self.on_transpose(weight, (1, 0)), weight.shape[::-1], weight.kind)
        return self.on_matmul(x, transposed) + (0 if bias is None else bias.expr)

    def on_sum(self, x: Term, axis: Axis, keepdims: bool, op: Op = known.SUM) -> Expr:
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
            return outside * (count(x.shape, axes) if op is known.SUM else 1)
        whole = self.expanded(Term(inside, x.shape))
        # The entries of δ = p − y sum to 0, which is why a shift of the logits changes nothing.
        terms = [
            split(term)
            for term in sympy.Add.make_args(whole.definition if head(whole) is Kind.DELTA else whole)
        ]
        if op is known.SUM and all(shape_of(p) == x.shape and self.sums_to_one(p, axes) for _, p in terms):
            return outside * sum(scalar for scalar, _ in terms)
        axis = None if len(axes) == rank else axes[0] if len(axes) == 1 else axes
        return outside * self.call(op, whole, axis, bool(keepdims))

    def sums_to_one(self, x: Expr, axes: Shape) -> bool:
        """Whether each sum of x along these axes is 1."""
        match resolved(x):
            case Atom(known.TRANSPOSE, (inner, order)):
                return self.sums_to_one(inner, tuple(order[axis] for axis in axes))
            case Atom(Kind.INDICATOR, (condition,)):
                return self.sums_to_one(condition, axes)
            case Atom(known.SOFTMAX, (_, axis)):
                return self.simplifying and axes == axes_of(axis, rank_of(x))
            case Atom(Kind.ONEHOT):
                return axes == (rank_of(x) - 1,)
        return False
