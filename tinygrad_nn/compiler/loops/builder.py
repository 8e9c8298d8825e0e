"""The builder with which lowerings add statements. Most of its methods return the view of a result."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ...engine import Shape, are_alike, is_float, op_of, shape_with_ones
from ...ir import Step, Value
from ...ops import elementwise
from ..plan import Plan
from .instructions import BOOL, COMPARISONS, operand_dtypes
from .statements import Buffer, DType, Statement, View, dense_strides, new_view


class NoNativeForm(Exception):
    """A lowering cannot handle this use of its op, so the op's own forward pass will run."""


def require_floats(x: Value | View) -> None:
    if not is_float(x):
        raise NoNativeForm


class Builder:
    """The statements so far, and the view that holds each value of the plan.

    It counts the reads that remain for each buffer, so that a lowering can overwrite one that is finished.
    """

    def __init__(self, plan: Plan, vector_bytes: int) -> None:
        self.vector_bytes = vector_bytes
        self.statements: list[Statement] = []
        self.views: dict[Value, View] = {}
        self.step: Step | None = None  # being lowered
        self.failure = constant(np.array(False))  # a flag outside the arena, which stops the program if set
        self.copies: dict[Buffer, dict[Hashable, View]] = {}  # of each buffer, in other layouts
        self.users = plan.program.users()
        self.results = Counter([*plan.outputs, *plan.assertions])  # they are read after the last step
        self.uses_left: Counter[Buffer] = Counter()
        for slot, value in enumerate(plan.inputs):
            order = range(value.ndim)[::-1] if value in plan.by_columns else None
            view = new_view(value.shape, value.dtype, order)
            view.buffer.slot = slot
            self.define(value, view)

    def define(self, value: Value, view: View) -> None:
        """Notes that the view holds this value."""
        self.views[value] = view
        self.uses_left[view.buffer] += len(self.users.get(value, ())) + self.results[value]

    def view(self, arg: Any, dtype: DType | None = None) -> View:
        """Returns a View as it is, the view of a Value, or a new constant. A Python number gets `dtype`."""
        if isinstance(arg, View):
            return arg
        if not isinstance(arg, Value):
            with np.errstate(over="ignore"):
                return constant(np.asarray(arg, dtype if isinstance(arg, int | float) else None))
        if arg not in self.views:
            self.views[arg] = constant(arg.example)
        return self.views[arg]

    def only_user(self, value: Value) -> Step | None:
        """Returns the step that reads the value, if nothing else reads it."""
        users = self.users.get(value, ())
        return users[0] if len(users) == 1 and value not in self.results else None

    def addend(self, value: Value) -> Value | None:
        """Returns what the value is added to, if that is its only use and the other term is known already.

        A lowering that adds up terms anyway can then start from that one, and call `finish_addition`.
        """
        user = self.only_user(value)
        if not (user and user.op is op_of(elementwise.add) and are_alike(user.out, value)):
            return None
        others = [x for x in user.operands if x is not value and x.dtype == value.dtype]
        return next((x for x in others if x in self.views or not x.step), None)

    def finish_addition(self, value: Value, total: View) -> View:
        """Notes that the latest statement has also added the value's `addend`, and returns the total."""
        (user,) = self.users[value]
        self.statements[-1].step = user
        self.define(user.out, total)
        return total

    def add(
        self, function: str, target: View, operands: Sequence[View], dtype: Any = None, **how: Any
    ) -> None:
        """Adds a statement. The operands broadcast to the target's shape.

        `how` sets further fields of the Statement, such as `combine`.
        """
        views = [target, *[view.broadcast(target.shape) for view in operands]]
        if target.shape:
            # Loops follow the order in memory: of the target or, in a reduction, of what is read.
            lead = max(views, key=lambda view: view.entries) if how.get("combine") else target
            order = range(target.ndim) if function in ("product", "blas", "scatter") else lead.order
            axes = [axis for axis in order if target.shape[axis] > 1]
            views = [view.axes(axes) for view in views]
        statement = Statement(
            function, views[0], tuple(views[1:]), dtype or target.dtype, step=self.step, **how
        )
        if 0 not in target.shape:  # as for a write to an empty slice
            self.statements.append(statement)
        self.copies.pop(target.buffer, None)

    def accumulate(self, total: View, term: View, combine: str = "add") -> None:
        """Combines the term with what `total` holds already."""
        self.add("copy", total, [term], combine=combine, adds_on=True)

    def map(self, function: str, *args: View | float, dtype: DType | None = None) -> View:
        """Applies an instruction to each entry, in `dtype` or else in that of the last array.

        The result is laid out as the operands are.
        """
        dtype = dtype or [x.dtype for x in args if isinstance(x, View)][-1]
        operands = list(map(self.view, args, operand_dtypes(function, dtype)))
        shape = np.broadcast_shapes(*{view.shape for view in operands})
        lead = max(operands, key=lambda view: (view.entries, view.buffer.slot is not None))
        target = new_view(shape, BOOL if function in COMPARISONS else dtype, lead.broadcast(shape).order)
        self.add(function, target, operands, dtype)
        return target

    def reduce(self, combine: str, x: View, axes: Sequence[int], dtype: DType | None = None) -> View:
        """Combines the entries along these axes, which the result keeps with size 1."""
        shape = shape_with_ones(x.shape, axes)
        target = new_view(shape, dtype or x.dtype, x.order)
        self.add("copy", target.broadcast(x.shape), [x], combine=combine if shape != x.shape else "")
        return target

    def copy(self, x: View, order: Sequence[int] | None = None, dtype: DType | None = None) -> View:
        """Returns x in a buffer of its own."""
        target = new_view(x.shape, dtype or x.dtype, order)
        self.add("copy", target, [x])
        return target

    def laid_out(self, x: View, order: Sequence[int] = (), dtype: DType | None = None) -> View:
        """Returns x with no gaps and its axes in this order, or in C's. Equal requests share one copy."""
        order = order or range(x.ndim)
        dtype = dtype or x.dtype
        if x.dtype == dtype and x.strides == dense_strides(x.shape, order):
            return x
        known = self.copies.setdefault(x.buffer, {})
        key = x, tuple(order), dtype
        if key not in known:
            known[key] = self.copy(x, order, dtype)
        return known[key]

    def reshape(self, x: View, shape: Shape) -> View:
        """Returns x in another shape, and copies it only if it has to."""
        return x.reshaped(shape) or self.laid_out(x).reshaped(shape)  # type: ignore[return-value]

    def zeros(self, shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> View:
        """Returns a new buffer that is filled with zeros."""
        return self.copy(self.view(0, dtype).broadcast(shape), order)

    def writable(self, x: View, order: Sequence[int] | None = None) -> View:
        """Returns an operand to write into: itself if this is its last use, or a copy in this order."""
        is_last_use = self.uses_left[x.buffer] == 1 and x.buffer.is_temporary
        # `laid_out` may give one of its copies to a later step.
        copies = (copy.buffer for known in self.copies.values() for copy in known.values())
        return x if is_last_use and x.is_whole() and x.buffer not in copies else self.copy(x, order)

    def fail_if(self, wrong: View) -> None:
        """Adds an assertion: the program stops if any entry of `wrong` is true."""
        anywhere = self.reduce("maximum", wrong, range(wrong.ndim)).axes(()) if wrong.shape else wrong
        self.accumulate(self.failure, anywhere, "maximum")


def constant(array: Any) -> View:
    """Returns a view of a buffer that holds this array."""
    view = new_view(array.shape, array.dtype)
    view.buffer.constant = np.ascontiguousarray(array).reshape(-1)
    return view
