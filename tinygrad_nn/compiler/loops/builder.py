"""Adds statements to a program, and gives back views of their results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from ...engine import Shape
from ...ir import Step, Value
from ..plan import Plan
from .statements import Buffer, Statement, View, dense_strides, new_view

BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)
COMPARISONS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}


class NoNativeForm(Exception):
    """This use of an op is left to NumPy."""


class Builder:
    def __init__(self, plan: Plan, vector_bytes: int, by_columns: Container[Value]) -> None:
        self.vector_bytes = vector_bytes
        self.statements: dict[Statement, None] = {}  # in order, and quick to remove from
        self.views: dict[Value, View] = {}
        self.step: Step | None = None  # being lowered
        self.alarm = new_view((), BOOL)  # once it is set, the program stops
        self.copies: dict[Buffer, dict[Any, View]] = {}
        self.products: dict[View, Statement] = {}  # by their results
        self.postponed: dict[Value, tuple[View, tuple[Any, ...]]] = {}  # scatters: each one's part and index
        self.users: dict[Value, list[Step | None]] = {value: [] for value in plan.inputs}
        for step in plan.program.steps:
            for operand in step.operands:
                self.users.setdefault(operand, []).append(step)
        for value in (*plan.outputs, *plan.alarms):
            self.users.setdefault(value, []).append(None)
        self.uses_left: Counter[Buffer] = Counter()
        for slot, value in enumerate(plan.inputs):
            order = range(len(value.shape))[:: -1 if value in by_columns else 1]
            self.define(value, new_view(value.shape, value.dtype, order))
            self.views[value].buffer.slot = slot

    def define(self, value: Value, view: View) -> None:
        self.views[value] = view
        self.uses_left[view.buffer] += len(self.users.get(value, ()))

    def view(self, arg: Any, dtype: Any = None) -> View:
        """A Value's view, or a constant's. A Python number is made in `dtype`."""
        if not isinstance(arg, Value):
            with np.errstate(over="ignore"):
                return constant(np.asarray(arg, dtype if isinstance(arg, int | float) else None))
        if arg not in self.views:
            self.views[arg] = constant(arg.example)
        return self.views[arg]

    def only_user(self, value: Any) -> Step | None:
        users = self.users.get(value, ()) if isinstance(value, Value) else ()
        return users[0] if len(users) == 1 else None

    def add(
        self, function: str, target: View, operands: Sequence[View], dtype: Any = None, **how: Any
    ) -> Statement:
        """The operands broadcast to the target's shape."""
        views = [target, *[view.broadcast(target.shape) for view in operands]]
        if target.shape:
            # Loops follow the order in memory: of the target or, in a reduction, of what is read.
            lead = max(views, key=lambda view: view.entries) if how.get("combine") else target
            order = range(len(target.shape)) if function in ("product", "blas", "scatter") else lead.order
            axes = [axis for axis in order if target.shape[axis] > 1]
            if axes != list(range(len(target.shape))):
                views = [view.axes(axes) for view in views]
        statement = Statement(
            function, views[0], tuple(views[1:]), dtype or target.dtype, step=self.step, **how
        )
        if 0 not in target.shape:  # as for a write to an empty slice
            self.statements[statement] = None
        self.copies.pop(target.buffer, None)
        return statement

    def map(self, function: str, *operands: View, dtype: Any = None, result: Any = None) -> View:
        """An elementwise function, worked out in `dtype`. Its result is laid out as its operands are."""
        dtype = operands[-1].dtype if dtype is None else np.dtype(dtype)
        result = (BOOL if function in COMPARISONS else dtype) if result is None else result
        shapes = {view.shape for view in operands}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        if not shape:
            self.add(function, target := new_view((), result), operands, dtype)
            return target
        views = [view.broadcast(shape) for view in operands]
        # Along an axis on which every operand is constant, so is the result.
        varies = map(any, zip(*[view.strides for view in views], strict=True))
        compact = tuple([size if is_needed else 1 for size, is_needed in zip(shape, varies, strict=True)])
        lead = max(views, key=lambda view: (view.entries, view.buffer.slot is not None))
        target = new_view(compact, result, lead.order)
        if compact != shape:
            views = [view._replace(shape=compact) for view in views]
        self.add(function, target, views, dtype)
        return target.broadcast(shape)

    def reduce(self, combine: str, x: View, axes: Sequence[int], dtype: Any = None) -> View:
        """The result keeps the axes, with size 1."""
        shape = tuple([1 if axis in axes else size for axis, size in enumerate(x.shape)])
        target = new_view(shape, dtype or x.dtype, x.order)
        self.add("copy", target.broadcast(x.shape), [x], combine=combine if shape != x.shape else None)
        return target

    def first_place(self, x: View, peaks: View, places: View, axes: Sequence[int]) -> View:
        """The least of `places` at which x is at its peak, or is NaN."""
        wins = self.map("equal", x, peaks)
        if x.dtype.kind == "f":
            wins = self.map("maximum", wins, self.map("not_equal", x, x))
        never = self.view(np.iinfo(places.dtype).max, places.dtype)
        return self.reduce("minimum", self.map("where", wins, places, never), axes)

    def copy(self, x: View, order: Sequence[int] | None = None, dtype: Any = None) -> View:
        """x in a buffer of its own."""
        target = new_view(x.shape, dtype or x.dtype, order)
        self.add("copy", target, [x])
        return target

    def laid_out(self, x: View, order: Sequence[int], dtype: Any = None) -> View:
        """x with no gaps and its axes in this order. One copy serves all who ask."""
        dtype = dtype or x.dtype
        if x.dtype == dtype and x.broadcast(x.shape).strides == dense_strides(x.shape, order):
            return x
        known, key = self.copies.setdefault(x.buffer, {}), (x, tuple(order), dtype)
        if key not in known:
            known[key] = self.copy(x, order, dtype)
        return known[key]

    def reshape(self, x: View, shape: Shape) -> View:
        return x.reshaped(shape) or self.laid_out(x, range(len(x.shape))).reshaped(shape)  # type: ignore[return-value]

    def filled(self, shape: Shape, number: Any, dtype: Any, order: Sequence[int] | None = None) -> View:
        return self.copy(self.view(number, dtype).broadcast(shape), order)

    def writable(self, arg: Any, shape: Shape, dtype: Any) -> View:
        """An operand of the present step, to write into: itself if nothing else needs it, else a copy."""
        x = self.view(arg, dtype)
        buffer = x.buffer
        is_free = self.uses_left[buffer] == 1 and buffer.slot is None and buffer.constant is None
        if is_free and (x.shape, x.dtype) == (shape, dtype) and x.is_whole() and not self.is_shared_copy(x):
            self.products.clear()  # none of them may be moved past this write
            return x
        return self.copy(x.broadcast(shape), dtype=dtype)

    def is_shared_copy(self, x: View) -> bool:
        return any(copy.buffer is x.buffer for known in self.copies.values() for copy in known.values())

    def raise_alarm(self, wrong: View) -> None:
        anywhere = self.reduce("maximum", wrong, range(len(wrong.shape))).axes(()) if wrong.shape else wrong
        self.add("copy", self.alarm, [anywhere], combine="maximum", adds_on=True)


def constant(array: Any) -> View:
    view = new_view(array.shape, array.dtype)
    view.buffer.constant = np.ascontiguousarray(array).reshape(-1)
    return view
