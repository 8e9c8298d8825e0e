"""Turns a plan's steps into statements. These are values only: the derivatives are steps like any other."""

from __future__ import annotations

import math
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from ...engine import REGISTRY
from ...engine.sums import axes_of
from ...ir import Step, Value
from ..plan import Plan, is_ours
from . import images, indexing, products
from .builder import BOOL, COMPARISONS, INDEX, Builder, NoNativeForm, constant
from .statements import TRANSCENDENTAL, Statement, View, new_view

Lowering = Callable[..., View]  # (builder, the step's result, *its arguments)
ARITHMETIC = {
    "add", "subtract", "multiply", "negative", "absolute", "maximum", "minimum", "where", "sign",
    "bitwise_and", "bitwise_or", "bitwise_xor", "invert",
}  # fmt: skip
ON_FLOATS = {*TRANSCENDENTAL, "divide", "sqrt", "floor", "ceil", "trunc", "rint"}
LOGIC = {
    "logical_and": "bitwise_and",
    "logical_or": "bitwise_or",
    "logical_xor": "bitwise_xor",
    "logical_not": "invert",
}
REDUCTIONS = {"sum": "add", "max": "maximum", "min": "minimum", "any": "maximum", "all": "minimum"}
LOWERINGS: dict[str, Lowering] = indexing.LOWERINGS | products.LOWERINGS | images.LOWERINGS


def lower(
    plan: Plan,
    vector_bytes: int,
    lowerings: dict[str, Lowering] = LOWERINGS,
    by_columns: Container[Value] = (),
) -> Builder:
    """The inputs lie row by row, but for those `by_columns`."""
    b, alarms = Builder(plan, vector_bytes, by_columns), set(plan.alarms)
    for step in plan.program.steps:
        b.step, known = step, len(b.statements)
        try:
            if not is_ours(step.op) or step.op.name not in lowerings:
                raise NoNativeForm
            view = lowerings[step.op.name](b, step.out, *step.args)
        except (NoNativeForm, OverflowError):
            assert len(b.statements) == known, "a lowering must refuse before it adds anything"
            view = through_numpy(b, step)
        assert (view.shape, view.dtype) == (step.out.shape, step.out.dtype), step.op.name
        for operand in step.operands:
            b.uses_left[b.view(operand).buffer] -= 1
        b.define(step.out, view)
        if step.out in alarms:
            b.raise_alarm(view)
    b.step = None
    for slot, value in enumerate(plan.outputs, len(plan.inputs)):
        view = b.view(value)
        is_own = view.buffer.slot is None and view.buffer.constant is None
        b.step = value.step
        (view if is_own and view.is_whole(range(len(view.shape))) else b.copy(view)).buffer.slot = slot
    return b


def through_numpy(b: Builder, step: Step) -> View:
    target = new_view(step.out.shape, step.out.dtype)
    operands = [b.view(operand) for operand in step.operands]
    if step.op is REGISTRY["uniform_like"]:  # it needs only the shape, so it need not wait for the values
        operands = [b.view(0, operands[0].dtype).broadcast(operands[0].shape)]
    b.statements[Statement("numpy", target, tuple(operands), target.dtype, step=step)] = None
    return target


def lowers(*names: str) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(names, lowering))
        return lowering

    return register


def name_of(b: Builder) -> str:
    assert b.step is not None
    return b.step.op.name


@lowers(*ARITHMETIC, *ON_FLOATS)
def elementwise(b: Builder, out: Value, *args: Any) -> View:
    name = name_of(b)
    if name in ON_FLOATS and out.dtype.kind != "f":
        raise NoNativeForm
    if name == "add" and (total := products.added_on(b, out, *args) or indexing.added_in(b, out, *args)):
        return total
    dtypes = [BOOL if name == "where" and i == 0 else out.dtype for i in range(len(args))]
    return b.map(name, *map(b.view, args, dtypes), dtype=out.dtype)


@lowers(*LOGIC)
def logic(b: Builder, out: Value, *args: Any) -> View:
    return b.map(LOGIC[name_of(b)], *map(b.view, args), dtype=BOOL)


@lowers(*COMPARISONS)
def compare(b: Builder, out: Value, x: Any, y: Any) -> View:
    kinds = [arg if type(arg) in (int, float, bool) else b.view(arg).dtype for arg in (x, y)]
    dtype = np.result_type(*kinds)
    if any(kind == np.uint64 for kind in kinds if isinstance(kind, np.dtype)):
        raise NoNativeForm
    if dtype.kind != "f":  # NumPy compares whole numbers exactly, whatever their types
        dtype = INDEX
    return b.map(name_of(b), b.view(x, dtype), b.view(y, dtype), dtype=dtype)


@lowers("isnan", "isinf", "isfinite")
def classify(b: Builder, out: Value, x: Value) -> View:
    if x.dtype.kind != "f":
        raise NoNativeForm
    if name_of(b) == "isnan":
        return b.map("not_equal", b.view(x), b.view(x))
    test = "equal" if name_of(b) == "isinf" else "less"
    return b.map(test, b.map("absolute", b.view(x)), b.view(math.inf, x.dtype))


@lowers("cast", "identity", "detach")
def cast(b: Builder, out: Value, x: Any, dtype: Any = None) -> View:
    return b.map("copy", b.view(x), dtype=out.dtype)


@lowers("relu")
def relu(b: Builder, out: Value, x: Value) -> View:
    return b.map("maximum", b.view(x), b.view(0, out.dtype))


@lowers("logaddexp")
def logaddexp(b: Builder, out: Value, x: Any, y: Any) -> View:
    def call(function: str, *operands: View) -> View:
        return b.map(function, *operands, dtype=out.dtype)

    x, y = b.view(x, out.dtype), b.view(y, out.dtype)
    high, low = call("maximum", x, y), call("minimum", x, y)
    gap = call("where", call("equal", x, y), b.view(0, out.dtype), call("subtract", low, high))  # ∞ − ∞
    return call("add", high, call("log1p", call("exp", gap)))


@lowers("power", "square", "reciprocal")
def power(b: Builder, out: Value, x: Any, y: Any = None) -> View:
    y = {"square": 2, "reciprocal": -1}.get(name_of(b), y)
    exponent = b.view(y, out.dtype) if out.dtype.kind == "f" else None
    if exponent is None:
        raise NoNativeForm
    base, number = b.view(x, out.dtype).broadcast(out.shape), y if type(y) in (int, float) else None
    if number == 0.5:
        return b.map("sqrt", base, dtype=out.dtype)
    if number not in (-1, 2, 3, 4):
        return b.map("power", base, exponent)
    if number == -1:
        return b.map("divide", b.view(1, out.dtype), base, dtype=out.dtype)
    square = b.map("multiply", base, base, dtype=out.dtype)
    return square if number == 2 else b.map("multiply", base if number == 3 else square, square)


@lowers(*REDUCTIONS, "mean")
def reduction(b: Builder, out: Value, x: Value, axis: Any, keepdims: bool) -> View:
    axes = axes_of(axis, len(x.shape))
    total = b.reshape(b.reduce(REDUCTIONS.get(name_of(b), "add"), b.view(x), axes, out.dtype), out.shape)
    if name_of(b) == "mean":
        return b.map("divide", total, b.view(math.prod(x.shape[i] for i in axes), out.dtype))
    return total


@lowers("argmax", "argmin")
def place_of_extreme(b: Builder, out: Value, x: Value, axis: Any, keepdims: bool) -> View:
    view, axes = b.view(x), axes_of(axis, len(x.shape))
    shape = [size if i in axes else 1 for i, size in enumerate(x.shape)]
    peaks = b.reduce("maximum" if name_of(b) == "argmax" else "minimum", view, axes)
    places = constant(np.arange(math.prod(shape), dtype=out.dtype).reshape(shape))
    return b.reshape(b.first_place(view, peaks, places, axes), out.shape)


@lowers("reshape")
def reshaped(b: Builder, out: Value, x: Value, shape: Any) -> View:
    return b.reshape(b.view(x), out.shape)


@lowers("transpose")
def transposed(b: Builder, out: Value, x: Value, axes: Any) -> View:
    return b.view(x).axes(axes)


@lowers("broadcast_to")
def stretched(b: Builder, out: Value, x: Value, shape: Any) -> View:
    return b.view(x).broadcast(out.shape)


PRIMITIVES = frozenset({*LOWERINGS, "full_like"})  # `simplify` turns that one into "broadcast_to"
