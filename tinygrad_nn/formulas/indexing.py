"""The algebra of slices, concatenation and class labels."""

import math
from collections import defaultdict
from typing import Any

import sympy

from .. import ops
from ..engine import ops_of
from ..ops.shapes import resized
from . import known
from .algebra import Algebra, Term, is_matrix_product
from .atoms import ONE, ZERO, Atom, Expr, Kind, Shape, evaluate, head, resolved, shape_of
from .tidying import split

ALL = slice(None)
POSITIVE = ops_of(ops.softmax, ops.exp)
Index = tuple[Any, ...]
Piece = tuple[Expr, Term]  # where it starts along the axis, and its entries


def sliced_axis(index: Index) -> int | None:
    """Returns the axis if the index takes one contiguous range of one axis, and otherwise None."""
    match index:
        case *before, slice(step=None) if all(part == ALL for part in before):
            return len(before)
    return None


def unreshaped(x: Expr) -> Expr:
    """Returns the formula that x names or reshapes."""
    x = resolved(x)
    return unreshaped(x.operands[0]) if head(x) is known.RESHAPE else x


def only_reshapes(index: Index, whole: Shape, part: Shape) -> bool:
    """Whether the index picks every entry in order, as [:, None] does."""
    keeps_order = all(p in (None, ..., 0) or (isinstance(p, slice) and p.step is None) for p in index)
    return keeps_order and sympy.expand(math.prod(whole) - math.prod(part)) == 0


class IndexAlgebra(Algebra):
    """Adds the rules for indexing and joining arrays. Its formulas are exact."""

    def __init__(self) -> None:
        super().__init__()
        # The axis and the pieces of each result of `zero_filled`.
        self.pieces: dict[Expr, tuple[int, list[Piece]]] = {}
        self.rules |= {
            known.GETITEM: self.on_getitem,
            known.SCATTER: self.on_scatter,
            known.SETITEM: self.on_setitem,
            known.CONCATENATE: self.on_concatenate,
        }

    def index_operands(self, index: Index) -> Index:
        """Returns the index with formulas for its arrays, and without a needless `:` at its end."""
        while index and index[-1] == ALL and ... not in index:
            index = index[:-1]
        return tuple(self.expanded(p) if isinstance(p, Term) else p for p in index)

    def onehot(self, labels: Expr, shape: Shape) -> Expr:
        return self.call(Kind.ONEHOT, labels, shape[-1], shape=shape, kind="f")

    def labelled(self, index: Index) -> Expr | None:
        """Returns the one-hot array that marks an index [arange(m), y], [y, arange(m)] or [y]."""
        match index, self.out_shape:
            case (Atom(shape=(), dtype_kind="i" | "u") as label,), (_,):
                return self.onehot(label, self.out_shape)
            case (sympy.Basic(), sympy.Basic()), (_, _):
                for order in 1, -1:
                    rows, y = index[::order]
                    m, k = self.out_shape[::order]
                    match resolved(rows), y:
                        case _, Atom(dtype_kind="b"):  # a mask, not labels
                            continue
                        case Atom(Kind.ARANGE, (0, stop)), _ if (stop,) == shape_of(y) == (m,):
                            return self.transpose(self.onehot(y, (m, k)), (0, 1)[::order])
        return None

    def on_getitem(self, x: Term, *parts: Any) -> Expr:
        index = self.index_operands(parts)
        if only_reshapes(index, x.shape, self.out_shape) or not shape_of(x.expr):
            return self.on_reshape(x)
        if (axis := sliced_axis(index)) is not None and index[-1].stop == x.shape[axis]:
            index = (*index[:-1], slice(index[-1].start, None))
        scalar, rest = self.scaled(x)
        match rest, parts:
            case Atom(Kind.EYE, (m, n)), (Term(kind="i" | "u"), *_) if m == n and len(index) == 1:
                return scalar * self.onehot(index[0], self.out_shape)
        if self.simplifying and is_matrix_product(rest) and axis is not None:
            factors = list(rest.operands)  # slice the factor rather than the product
            shape = resized(shape_of(factors[axis]), axis, self.out_shape[axis])
            factors[axis] = self.call(known.GETITEM, factors[axis], *index, shape=shape)
            return scalar * self.call(known.MATMUL, *factors)
        return scalar * self.call(known.GETITEM, rest, *index)

    def on_scatter(self, part: Term, _: Shape, *parts: Any) -> Expr:
        shape = self.out_shape
        index = self.index_operands(parts)
        if only_reshapes(index, shape, part.shape) or part.expr == 0:
            return self.on_reshape(part)
        if marks := self.labelled(index):
            return marks * self.label_factors(part, index, marks)
        match shape, index:
            case (_,), (int(position),):  # one entry of a vector
                index = (slice(position, None),)
                part = Term(part.expr, (1,))
        scalar, rest = split(self.simplified(part.expr))
        part = Term(rest, part.shape)
        if (axis := sliced_axis(index)) is not None:
            start = index[-1].start or 0
            start += shape[axis] if evaluate(start) < 0 else 0
            if join := self.zero_filled([(start, part)], axis):
                return scalar * join
        return scalar * self.call(known.SCATTER, self.expanded(part), shape, *index)

    def label_factors(self, part: Term, index: Index, marks: Expr) -> Expr:
        """Returns the part in the shape in which it multiplies the one-hot array that marks the index.

        In that product, p[index] can be replaced with p itself if p is positive, as a softmax is.
        """
        outside = inside = ONE
        for factor in sympy.Mul.make_args(self.simplified(part.expr)):
            base, power = factor.as_base_exp()
            match unreshaped(base):
                case Atom(known.GETITEM, (p, *at)) if (
                    tuple(at) == index and head(resolved(p)) in POSITIVE and shape_of(p) == marks.shape
                ):
                    outside *= p**power
                case _:
                    inside *= factor
        if head(marks) is Kind.ONEHOT:  # the examples are in rows
            inside = self.apply(known.RESHAPE, (Term(inside, part.shape),), (*part.shape, 1), "f").expr
        return outside * inside

    def on_setitem(self, x: Term, value: Term | float, *rest: Any) -> Expr:
        index = self.index_operands(rest[:-1])
        if index in [(), (...,)] and self.out_kind == "f":
            return self.numeric(value)
        new = self.simplified(self.numeric(value))
        if x.expr == 0 and not shape_of(new) and (marks := self.labelled(index)):
            return new * marks
        scalar, old = self.scaled(x) if new == 0 else (1, self.expanded(x))
        return scalar * self.call(known.SETITEM, old, new, *index)

    def on_concatenate(self, *args: Any) -> Expr:
        *parts, axis = args
        # The 0 in np.r_[0, w] becomes a float too.
        parts = [x._replace(kind=self.out_kind) for x in parts if 0 not in x.shape]
        return self.call(known.CONCATENATE, tuple(map(self.expanded, parts)), axis % len(self.out_shape))

    def zero_filled(self, pieces: list[Piece], axis: int) -> Expr | None:
        """Returns the pieces concatenated with zeros between them, or None if they overlap."""
        shape, parts, end = self.out_shape, [], ZERO
        for start, piece in sorted(pieces, key=lambda piece: evaluate(piece[0])):
            parts += [Term(ZERO, resized(shape, axis, start - end)), piece]
            end = start + piece.shape[axis]
        parts.append(Term(ZERO, resized(shape, axis, shape[axis] - end)))
        if any(evaluate(part.shape[axis]) < 0 for part in parts):
            return None
        join = self.on_concatenate(*parts, axis)
        self.pieces[join] = axis, pieces
        return join

    def merged(self, x: Expr) -> Expr:
        """Also rewrites a sum of gradients for different slices of one array as a concatenation."""
        sums: dict[tuple[Expr, Shape], Expr] = defaultdict(int)
        axes = set()
        for scalar, join in map(split, sympy.Add.make_args(x)):
            if join not in self.pieces or join.shape != self.out_shape:
                return super().merged(x)
            axis, pieces = self.pieces[join]
            axes.add(axis)
            for start, piece in pieces:
                sums[start, piece.shape] += scalar * piece.expr
        pieces = [(start, Term(total, shape)) for (start, shape), total in sums.items()]
        return (len(axes) == 1 and self.zero_filled(pieces, axis)) or x
