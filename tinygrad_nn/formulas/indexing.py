"""The algebra of slices, joins and class labels."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import sympy

from .algebra import Algebra, Term, same
from .atoms import FILLS, ZERO, Expr, op_of, resolved, shape_of
from .tidying import split

ALL = slice(None)
Piece = tuple[Expr, Term]  # where it starts along the axis, and what lies there


def plain(index: tuple[Any, ...], rank: int) -> tuple[Any, ...]:
    """An index with its `...` written out, and no `:` at its end."""
    if ... in [part for part in index if not isinstance(part, Term)]:
        used = (
            sum(len(p.shape) if isinstance(p, Term) and p.kind == "b" else p is not None for p in index) - 1
        )
        index = tuple(q for p in index for q in ([ALL] * (rank - used) if p is ... else [p]))
    while index and isinstance(index[-1], slice) and index[-1] == ALL:
        index = index[:-1]
    return index


def is_array(part: Any) -> bool:
    return isinstance(part, sympy.Basic) and bool(shape_of(part))


def sliced_axis(index: tuple[Any, ...]) -> int | None:
    """The axis, if the index takes one stretch of one axis."""
    if index and all(isinstance(part, slice) for part in index) and all(part == ALL for part in index[:-1]):
        return len(index) - 1 if index[-1].step is None else None
    return None


class IndexAlgebra(Algebra):
    def operands(self, index: tuple[Any, ...], rank: int) -> tuple[Any, ...]:
        return tuple(self.solid(part) if isinstance(part, Term) else part for part in plain(index, rank))

    def at_example(self, length: Any) -> int:
        return int(sympy.sympify(length).xreplace(self.sizes))

    def labels_in(self, index: tuple[Any, ...], shape: tuple[Any, ...]) -> Expr | None:
        """y, if the index is [arange(m), y] into m rows: it picks one entry of each."""
        if len(index) == len(shape) == 2 and op_of(rows := resolved(index[0])) == "arange":
            is_labels = isinstance(index[1], sympy.Basic) and same(shape_of(index[1]), shape[:1])
            if (
                is_labels
                and same(rows.operands, (0, shape[0]))
                and getattr(index[1], "dtype_kind", "") != "b"
            ):
                return index[1]
        return None

    def onehot(self, labels: Expr) -> Expr:
        return self.call("onehot", labels, self.out.shape[-1], kind="f")

    def on_getitem(self, x: Term, *parts: Any) -> Expr:
        index = self.operands(parts, len(x.shape))
        is_whole = sliced_axis(index) is not None and same(x.shape, self.out.shape)
        if not index or is_whole or not shape_of(x.expr):
            return x.expr
        if all(part is None or (isinstance(part, slice) and part == ALL) for part in index):
            return self.on_reshape(x)
        if (axis := sliced_axis(index)) is not None and index[-1].stop == x.shape[axis]:
            index = (*index[:-1], slice(index[-1].start, None))
        scalar, rest = self.scaled(x)
        part = self.known_part(rest, index, parts[0])
        return scalar * (self.call("getitem", rest, *index) if part is None else part)

    def known_part(self, x: Expr, index: tuple[Any, ...], first: Any) -> Expr | None:
        """x[index], where that is something simpler."""
        op, shape, axis = op_of(x), shape_of(x), sliced_axis(index)
        if op == "scatter" and x.operands[2:] == index and not any(map(is_array, index)):
            return x.operands[0]
        if op == "concatenate" and isinstance(first, int) and {shape_of(p) for p in x.operands[0]} == {(1,)}:
            scale, entry = split(x.operands[0][first])
            return scale * FILLS[entry.op] if op_of(entry) in FILLS and len(index) == 1 else None
        is_labels = len(index) == 1 and isinstance(first, Term) and first.kind in "iu"
        if op == "eye" and is_labels and same(shape[:1], shape[1:]):
            return self.onehot(index[0])
        is_product = op == "matmul" and all(len(shape_of(factor)) == 2 for factor in x.operands)
        if is_product and self.shortening and axis is not None:  # cut the factor, and not the product
            cut = list(x.operands)
            shape = tuple(self.out.shape[i] if i == axis else n for i, n in enumerate(shape_of(cut[axis])))
            cut[axis] = self.slice_of(cut[axis], axis, index[-1], shape)
            return self.call("matmul", *cut)
        return None

    def slice_of(self, x: Expr, axis: int, part: slice, shape: tuple[Any, ...]) -> Expr:
        if op_of(x) == "transpose":
            return self.transpose(self.slice_of(x.operands[0], 1 - axis, part, shape[::-1]))
        return self.call("getitem", x, *[ALL] * axis, part, shape=shape)

    def on_scatter(self, part: Term, _: Any, *parts: Any) -> Expr:
        shape = self.out.shape
        index = self.operands(parts, len(shape))
        if not index or part.expr == 0 or (sliced_axis(index) is not None and same(shape, part.shape)):
            return part.expr
        if all(p is None or p == ALL or p == 0 for p in index) and sympy.Mul(*shape) == sympy.Mul(
            *part.shape
        ):
            return self.on_reshape(part)
        if (labels := self.labels_in(index, shape)) is not None:
            return self.onehot(labels) * self.unpicked(part, index)
        if len(shape) == 1 and not part.shape and isinstance(index[0], int):  # one entry of a vector
            index, part = (slice(index[0], None),), part._replace(shape=(1,))
        scalar, rest = self.scaled(part)
        if (axis := sliced_axis(index)) is not None:
            start = index[-1].start or 0
            start += shape[axis] if self.at_example(start) < 0 else 0
            if (join := self.joined([(start, Term(rest, part.shape))], axis)) is not None:
                return scalar * join
        return scalar * self.call("scatter", rest, shape, *index)

    def unpicked(self, part: Term, index: tuple[Any, ...]) -> Expr:
        """A column to multiply a one-hot matrix by. There p[arange(m), y] is as good as p, if p > 0."""
        outside, inside = [], []
        for factor in sympy.Mul.make_args(self.short(part.expr)):
            base, power = factor.as_base_exp()
            pick = resolved(base)
            is_pick = op_of(pick) == "getitem" and pick.operands[1:] == index
            if is_pick and op_of(resolved(pick.operands[0])) == "softmax":
                outside.append(pick.operands[0] ** power)
            else:
                inside.append(factor)
        column = self.apply("reshape", (Term(sympy.Mul(*inside), part.shape),), (*part.shape, 1), "f")
        return sympy.Mul(*outside) * column.expr

    def on_setitem(self, x: Term, value: Any, *rest: Any) -> Expr:
        index = self.operands(rest[:-1], len(x.shape))
        if not index and self.out.kind == "f":
            return self.numeric(value)
        new = self.short(self.numeric(value))
        if x.expr == 0 and not shape_of(new) and (labels := self.labels_in(index, x.shape)) is not None:
            return new * self.onehot(labels)
        scalar, old = self.scaled(x) if new == 0 else (1, self.solid(x))
        return scalar * self.call("setitem", old, new, *index)

    def on_concatenate(self, *args: Any) -> Expr:
        *parts, axis = args
        return self.call("concatenate", tuple(map(self.solid, parts)), axis % len(self.out.shape))

    def on_stack(self, *args: Any) -> Expr:
        *parts, axis = args
        return self.call("stack", tuple(map(self.solid, parts)), axis)

    def joined(self, pieces: list[Piece], axis: int) -> Expr | None:
        """The pieces in their places, with zeros between them; None if they overlap."""
        shape, parts, end = self.out.shape, [], ZERO
        last = shape[axis], Term(ZERO, shape)
        for start, piece in [*sorted(pieces, key=lambda piece: self.at_example(piece[0])), last]:
            gap = sympy.expand(start - end)
            if self.at_example(gap) < 0:
                return None
            if gap != 0:
                parts.append(self.solid(Term(ZERO, (*shape[:axis], gap, *shape[axis + 1 :]))))
            parts.append(self.solid(piece))
            end = start + piece.shape[axis]
        return parts[0] if len(parts) == 2 else self.call("concatenate", tuple(parts[:-1]), axis)

    def merged(self, x: Expr) -> Expr:
        """Gradients for different stretches of one array are joined, and not added."""
        halves = [split(term) for term in x.args] if x.is_Add and self.shortening else []
        if not halves or any(op_of(join) != "concatenate" for _, join in halves):
            return super().merged(x)
        axes = {join.operands[1] for _, join in halves}
        sums: dict[Any, Expr] = defaultdict(int)
        for scalar, join in halves:
            start = ZERO
            for part in join.operands[0]:
                if op_of(part) != "zeros":
                    bare = part.xreplace({atom: 1 for atom in part.free_symbols if atom.op == "ones"})
                    sums[start, shape_of(part)] += scalar * bare
                start += shape_of(part)[join.operands[1]]
        pieces = [(start, Term(total, shape)) for (start, shape), total in sums.items()]
        fits = len(axes) == 1 and all(same(join.shape, self.out.shape) for _, join in halves)
        return (fits and self.joined(pieces, axes.pop())) or x
