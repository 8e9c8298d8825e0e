"""What must be true of the sizes for a cost to take the steps that it took in the example."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import sympy

from ..engine import Op, op_of, ops_of
from ..ops import equal, find
from ..ops.devices import parts_with_axes
from ..ops.indexing import getitem, setitem
from ..ops.networks.conv import conv
from ..ops.networks.pooling import max_pool, sum_pool
from .atoms import Atom, Expr, Kind, number

RELATIONS = {
    "less": sympy.Lt, "less_equal": sympy.Le, "greater": sympy.Gt, "greater_equal": sympy.Ge,
    "equal": sympy.Eq, "not_equal": sympy.Ne,
}  # fmt: skip
OPPOSITES = {"less": "greater_equal", "greater": "less_equal", "equal": "not_equal"}
OPPOSITES |= {opposite: name for name, opposite in OPPOSITES.items()}
INDEXING = ops_of(getitem, setitem)
WINDOWED = ops_of(conv, max_pool, sum_pool)


class Condition(NamedTuple):
    """`np.<name>(*operands) == outcome`. Its numbers become formulas, as all in a listing do."""

    name: str
    operands: tuple[Any, ...]
    outcome: Any = True


def observed(name: str, *operands: Any) -> Condition:
    """What the ufunc of this name gives now. A comparison that is false is stated as its opposite."""
    outcome = getattr(np, name)(*operands).item()
    if name in OPPOSITES:
        return Condition(name if outcome else OPPOSITES[name], operands)
    return Condition(name, operands, outcome)


def unchanging(value: Any) -> Condition:
    """For a use that no formula states. Text gets no symbols, so each size that changes it stays fixed."""
    return Condition(repr(np.asarray(value).tolist()), ())


def slice_conditions(part: slice, length: int) -> Iterator[Condition]:
    """x[:100] is all of a short x, and not of a long one."""
    for bound in part.start, part.stop:
        if bound is not None:
            yield observed("greater_equal", bound, 0)
            yield observed("greater_equal" if abs(bound) <= length else "less_equal", length, abs(bound))
    start, stop, step = part.indices(length)
    span = (stop - start) * int(np.sign(step))
    if part.start is not None and part.stop is not None:
        yield observed("greater_equal", span, 0)
    if abs(step) > 1:
        yield observed("floor_divide", span - 1, abs(step))


def index_conditions(shape: tuple[int, ...], index: tuple[Any, ...]) -> Iterator[Condition]:
    """The conditions for the slices in an index."""

    for part, axis in parts_with_axes(index, len(shape)):
        if isinstance(part, slice):
            yield from slice_conditions(part, shape[axis])


def op_conditions(op: Op, args: tuple[Any, ...]) -> Iterator[Condition]:
    """For the ops whose results' sizes follow their inputs' in steps."""
    if op in INDEXING:
        yield from index_conditions(np.shape(args[0]), tuple(op.bind(args)["index"]))
    elif op in WINDOWED:
        strides = op.bind(args)["geometry"][0 if op is op_of(conv) else 1]
        yield unchanging([n for n, stride in zip(args[0].shape[2:], strides, strict=True) if stride > 1])


def always_holds(name: str, left: Expr, right: Expr) -> bool:
    """Whether the comparison is true at all sizes from 1 upwards."""
    sizes = {x: 1 + sympy.Dummy(nonnegative=True) for x in (left - right).free_symbols if x.op is Kind.SIZE}
    return RELATIONS[name](sympy.expand((left - right).xreplace(sizes)), 0) is sympy.true


def op_for(ufunc: str) -> Op | str:
    """Returns the op that stands for a ufunc of NumPy's, or the ufunc's name if there is none."""
    return getattr(find(ufunc), "op", ufunc)


def as_formulas(conditions: Iterable[Condition]) -> list[Atom]:
    """The comparisons that some sizes would fail, each once."""
    formulas = {}
    for name, operands, outcome in dict.fromkeys(conditions):
        if not any(isinstance(x, sympy.Basic) for x in operands):
            continue
        sides = tuple(map(number, operands))
        if name not in RELATIONS:
            formulas[name, sides] = Atom(op_of(equal), (Atom(op_for(name), sides), number(outcome)), kind="b")
        elif not always_holds(name, *sides):
            formulas[name, sides] = Atom(op_for(name), sides, kind="b")
    return list(formulas.values())
