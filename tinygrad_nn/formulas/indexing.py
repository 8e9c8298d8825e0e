"""The algebra of slices, concatenation and class labels."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sympy

from ..engine import Op
from ..ops.shapes import resized
from . import known
from .algebra import Algebra, Term, is_matrix_product, same
from .atoms import FILLS, ZERO, Atom, Expr, Kind, Shape, head, resolved, shape_of
from .tidying import split

ALL = slice(None)
Index = tuple[Any, ...]
Piece = tuple[Expr, Term]  # where it starts along the axis, and its entries


def normalised(index: Index, rank: int) -> Index:
    """Returns the index with its `...` written out, and with no `:` at its end."""
    used = sum(p.ndim if isinstance(p, Term) and p.kind == "b" else p is not None for p in index)
    index = tuple(q for p in index for q in ([ALL] * (rank - used + 1) if p is ... else [p]))
    while index and index[-1] == ALL:
        index = index[:-1]
    return index


def sliced_axis(index: Index) -> int | None:
    """Returns the axis if the index takes one contiguous range of one axis, and otherwise None."""
    match index:
        case *before, slice(step=None) if all(part == ALL for part in before):
            return len(before)
    return None


def labels_in(index: Index, shape: Shape) -> Expr | None:
    """Returns y if the index is [arange(m), y], which picks one entry from each of m rows."""
    match index, shape:
        case (rows, sympy.Basic() as y), (m, _) if head(resolved(rows)) is Kind.ARANGE:
            is_mask = getattr(y, "dtype_kind", "") == "b"
            if same(resolved(rows).operands, (0, m)) and same(shape_of(y), (m,)) and not is_mask:
                return y
    return None


class IndexAlgebra(Algebra):
    """Adds the rules for indexing and joining arrays. Its formulas are exact."""

    def __init__(self, sizes: dict[Atom, int]) -> None:
        super().__init__(sizes)
        self.rules |= {
            known.GETITEM: self.on_getitem,
            known.SCATTER: self.on_scatter,
            known.SETITEM: self.on_setitem,
            known.CONCATENATE: self.on_concatenate,
            known.STACK: lambda *args: self.join(known.STACK, args[:-1], args[-1]),
        }

    def index_operands(self, index: Index, rank: int) -> Index:
        return tuple(self.expanded(p) if isinstance(p, Term) else p for p in normalised(index, rank))

    def at_example(self, length: Expr) -> int:
        """Returns the value of a length at the sizes of the example."""
        return int(sympy.sympify(length).xreplace(self.sizes))

    def onehot(self, labels: Expr) -> Expr:
        return self.call(Kind.ONEHOT, labels, self.out.shape[-1], kind="f")

    def on_getitem(self, x: Term, *parts: Any) -> Expr:
        index = self.index_operands(parts, x.ndim)
        axis = sliced_axis(index)
        if not index or (axis is not None and same(x.shape, self.out.shape)) or not shape_of(x.expr):
            return x.expr
        if all(part in (None, ALL) for part in index):
            return self.on_reshape(x)
        if axis is not None and index[-1].stop == x.shape[axis]:
            index = (*index[:-1], slice(index[-1].start, None))
        scalar, rest = self.scaled(x)
        return scalar * self.getitem(rest, index, parts[0])

    def getitem(self, x: Expr, index: Index, first: Any) -> Expr:
        """Returns x[index], or a simpler formula for it. `first` is the first part of the index as given."""
        match x, index, first:
            case Atom(known.CONCATENATE, (parts, _)), (_,), int() if set(map(shape_of, parts)) == {(1,)}:
                scale, entry = split(parts[first])
                if head(entry) in FILLS:
                    return scale * FILLS[entry.op]
            case Atom(Kind.EYE, (m, n)), (labels,), Term(kind="i" | "u") if same((m,), (n,)):
                return self.onehot(labels)
        if self.simplifying and is_matrix_product(x) and (axis := sliced_axis(index)) is not None:
            factors = list(x.operands)  # slice the factor rather than the product
            rows, columns = self.out.shape
            inner = shape_of(factors[0])[1]
            shape = (inner, columns) if axis else (rows, inner)
            factors[axis] = self.call(known.GETITEM, factors[axis], *index, shape=shape)
            return self.call(known.MATMUL, *factors)
        return self.call(known.GETITEM, x, *index)

    def on_scatter(self, part: Term, _: Shape, *parts: Any) -> Expr:
        shape = self.out.shape
        index = self.index_operands(parts, len(shape))
        if not index or part.expr == 0 or (sliced_axis(index) is not None and same(shape, part.shape)):
            return part.expr
        if all(p in (None, ALL, 0) for p in index) and sympy.Mul(*shape) == sympy.Mul(*part.shape):
            return self.on_reshape(part)
        if (labels := labels_in(index, shape)) is not None:
            return self.onehot(labels) * self.row_factors(part, index)
        if len(shape) == 1 and not part.shape and isinstance(index[0], int):  # one entry of a vector
            index = (slice(index[0], None),)
            part = part._replace(shape=(1,))
        scalar, rest = self.scaled(part)
        if (axis := sliced_axis(index)) is not None:
            start = index[-1].start or 0
            start += shape[axis] if self.at_example(start) < 0 else 0
            if (join := self.zero_filled([(start, Term(rest, part.shape))], axis)) is not None:
                return scalar * join
        return scalar * self.call(known.SCATTER, rest, shape, *index)

    def row_factors(self, part: Term, index: Index) -> Expr:
        """Returns the part as a column by which to multiply a one-hot matrix.

        In that product, p[arange(m), y] can be replaced with p itself if p is positive, as a softmax is.
        """
        outside = []
        inside = []
        for factor in sympy.Mul.make_args(self.simplified(part.expr)):
            base, power = factor.as_base_exp()
            match resolved(base):
                case Atom(known.GETITEM, (p, *at)) if (
                    tuple(at) == index and head(resolved(p)) is known.SOFTMAX
                ):
                    outside.append(p**power)
                case _:
                    inside.append(factor)
        column = self.apply(known.RESHAPE, (Term(sympy.Mul(*inside), part.shape),), (*part.shape, 1), "f")
        return sympy.Mul(*outside) * column.expr

    def on_setitem(self, x: Term, value: Term | float, *rest: Any) -> Expr:
        index = self.index_operands(rest[:-1], x.ndim)
        if not index and self.out.kind == "f":
            return self.numeric(value)
        new = self.simplified(self.numeric(value))
        if x.expr == 0 and not shape_of(new) and (labels := labels_in(index, x.shape)) is not None:
            return new * self.onehot(labels)
        scalar, old = self.scaled(x) if new == 0 else (1, self.expanded(x))
        return scalar * self.call(known.SETITEM, old, new, *index)

    def on_concatenate(self, *args: Any) -> Expr:
        return self.join(known.CONCATENATE, args[:-1], args[-1] % self.out.ndim)

    def join(self, op: Op, parts: Sequence[Term], axis: int) -> Expr:
        """Returns a concatenation or a stack, whose operands are the tuple of parts and the axis."""
        return self.call(op, tuple(map(self.expanded, parts)), axis)

    def zero_filled(self, pieces: list[Piece], axis: int) -> Expr | None:
        """Returns the pieces concatenated with zeros between them, or None if they overlap."""
        shape, parts, end = self.out.shape, [], ZERO
        last = shape[axis], Term(ZERO, shape)
        for start, piece in [*sorted(pieces, key=lambda piece: self.at_example(piece[0])), last]:
            gap = sympy.expand(start - end)
            if self.at_example(gap) < 0:
                return None
            if gap != 0:
                parts.append(self.expanded(Term(ZERO, resized(shape, axis, gap))))
            parts.append(self.expanded(piece))
            end = start + piece.shape[axis]
        return parts[0] if len(parts) == 2 else self.call(known.CONCATENATE, tuple(parts[:-1]), axis)

    def merged(self, x: Expr) -> Expr:
        """Also rewrites a sum of gradients for different slices of one array as a concatenation."""
        terms = list(map(split, x.args)) if x.is_Add and self.simplifying else []
        if {head(join) for _, join in terms} != {known.CONCATENATE}:
            return super().merged(x)
        axis = terms[0][1].operands[1]
        sums: dict[tuple[Expr, Shape], Expr] = defaultdict(int)
        for scalar, join in terms:
            if join.operands[1] != axis or not same(join.shape, self.out.shape):
                return x
            start = ZERO
            for part in join.operands[0]:
                if head(part) is not Kind.ZEROS:
                    ones = {atom: 1 for atom in part.free_symbols if atom.op is Kind.ONES}
                    sums[start, shape_of(part)] += scalar * part.xreplace(ones)
                start += shape_of(part)[axis]
        return (
            self.zero_filled([(start, Term(total, shape)) for (start, shape), total in sums.items()], axis)
            or x
        )
