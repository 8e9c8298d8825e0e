"""Lowering: turns each step of a plan into statements of the loop language.

A lowering is given the builder, the step's result and the op's arguments, with a view in place of each Value.
It adds statements, and returns the view that holds the result. No derivative appears here, because the
backward pass was recorded as steps.
"""

import contextlib
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ...engine import Array, Axis, Op, are_alike, axes_of, by_op, count, op_of
from ...ir import Step, Value
from ...ops import comparisons, creation, elementwise, reductions, shapes
from ...ops.products import matmul
from ..plan import Plan
from . import images, indexing, products
from .builder import Builder, NoNativeForm, require_floats
from .instructions import COMPARISONS, INDEX, INSTRUCTIONS, ON_FLOATS
from .statements import Buffer, Statement, View, new_view

Lowering = Callable[..., View]


def single_instruction(instruction: str, b: Builder, out: Value, *args: Array) -> View:
    """Lowers an op that is one instruction of the loop language."""
    if instruction in ON_FLOATS:
        require_floats(out)
    dtype = comparison_dtype(b, args) if instruction in COMPARISONS else out.dtype
    return b.map(instruction, *args, dtype=dtype)


def comparison_dtype(b: Builder, args: tuple[Array, ...]) -> np.dtype:
    """Returns the dtype in which to compare. NumPy compares integers exactly, whatever their types."""
    kinds = [arg if type(arg) in (int, float, bool) else b.view(arg).dtype for arg in args]
    if any(kind == np.uint64 for kind in kinds if isinstance(kind, np.dtype)):
        raise NoNativeForm
    dtype = np.result_type(*kinds)
    return dtype if dtype.kind == "f" else INDEX


def isnan(b: Builder, out: Value, x: View) -> View:
    return b.map("not_equal", x, x)


def compare_with_infinity(comparison: str, b: Builder, out: Value, x: View) -> View:
    require_floats(x)
    return b.map(comparison, b.map("absolute", x), math.inf)


def cast(b: Builder, out: Value, x: Array, dtype: object = None) -> View:
    return b.map("copy", x, dtype=out.dtype)


def relu(b: Builder, out: Value, x: View) -> View:
    return b.map("maximum", x, 0, dtype=out.dtype)


def logaddexp(b: Builder, out: Value, x: Array, y: Array) -> View:
    """log(eˣ + eʸ) = high + log(1 + exp(low − high)), which cannot overflow."""
    call = partial(b.map, dtype=out.dtype)
    high = call("maximum", x, y)
    low = call("minimum", x, y)
    gap = call("where", call("equal", x, y), 0, call("subtract", low, high))  # ∞ − ∞
    return call("add", high, call("log1p", call("exp", gap)))


def power(b: Builder, out: Value, x: Array, y: Array) -> View:
    """Common exponents become products, a quotient or a root, which are far quicker than a general power."""
    require_floats(out)
    call = partial(b.map, dtype=out.dtype)
    base = b.view(x, out.dtype).broadcast(out.shape)
    number = y if type(y) in (int, float) else None
    if number == 0.5:
        return call("sqrt", base)
    if number == -1:
        return call("divide", 1, base)
    if number not in (2, 3, 4):
        return call("power", base, y)
    square = call("multiply", base, base)
    return square if number == 2 else call("multiply", base if number == 3 else square, square)


def reduction(combine: str, b: Builder, out: Value, x: View, axis: Axis, keepdims: bool) -> View:
    return b.reshape(b.reduce(combine, x, axes_of(axis, x.ndim), out.dtype), out.shape)


def mean(b: Builder, out: Value, x: View, axis: Axis, keepdims: bool) -> View:
    total = reduction("add", b, out, x, axis, keepdims)
    return b.map("divide", total, count(x.shape, axis))


def index_of_extreme(combine: str, b: Builder, out: Value, x: View, axis: Axis, keepdims: bool) -> View:
    """Lowers argmax and argmin: finds the extreme, and then the first position that holds it or a NaN."""
    axes = axes_of(axis, x.ndim)
    extreme = b.reduce(combine, x, axes)
    shape = [size if i in axes else 1 for i, size in enumerate(x.shape)]
    length = math.prod(shape)
    places = b.view(np.arange(length, dtype=out.dtype).reshape(shape))
    wins = b.map("maximum", b.map("equal", x, extreme), b.map("not_equal", x, x))
    return b.reshape(b.reduce("minimum", b.map("where", wins, places, length), axes), out.shape)


LOWERINGS: dict[Op, Lowering] = {
    **{op: partial(single_instruction, instruction) for op, instruction in INSTRUCTIONS.items()},
    **by_op(
        {
            elementwise.cast: cast,
            elementwise.identity: cast,
            elementwise.detach: cast,
            elementwise.relu: relu,
            elementwise.logaddexp: logaddexp,
            elementwise.power: power,
            elementwise.square: partial(power, y=2),
            elementwise.reciprocal: partial(power, y=-1),
            comparisons.isnan: isnan,
            comparisons.isinf: partial(compare_with_infinity, "equal"),
            comparisons.isfinite: partial(compare_with_infinity, "less"),
            reductions.sum_op: partial(reduction, "add"),
            reductions.mean_op: mean,
            reductions.max: partial(reduction, "maximum"),
            reductions.min: partial(reduction, "minimum"),
            reductions.any: partial(reduction, "maximum"),
            reductions.all: partial(reduction, "minimum"),
            reductions.argmax: partial(index_of_extreme, "maximum"),
            reductions.argmin: partial(index_of_extreme, "minimum"),
            matmul: products.matmul,
            shapes.reshape_op: lambda b, out, x, shape: b.reshape(x, out.shape),
            shapes.transpose_op: lambda b, out, x, axes: x.axes(axes),
            shapes.broadcast_to_op: lambda b, out, x, shape: x.broadcast(out.shape),
        }
    ),
    **indexing.LOWERINGS,
    **images.LOWERINGS,
}
# The ops that need no decomposing. `simplify` replaces full_like with broadcast_to.
PRIMITIVES = frozenset({*LOWERINGS, op_of(creation.full_like_op)})


def lower(
    plan: Plan, vector_bytes: int, lowerings: dict[Op, Lowering] = LOWERINGS
) -> tuple[list[Statement], Buffer]:
    """Returns the plan's statements in order, and the flag that they set if an assertion fails.

    The outputs are in C's order. So are the inputs, except those in the plan's `by_columns`.
    """
    b = Builder(plan, vector_bytes)
    assertions = set(plan.assertions)
    for step in plan.program.steps:
        if step.out not in b.views:  # an addition may be done already: see `Builder.addend`
            b.define(step.out, lower_step(b, step, lowerings))
        for operand in step.operands:
            b.uses_left[b.views[operand].buffer] -= 1
        if step.out in assertions:
            b.fail_if(b.view(step.out))
    for slot, value in enumerate(plan.outputs, len(plan.inputs)):
        view = b.view(value)
        b.step = value.step
        is_ready = view.buffer.is_temporary and view.is_whole(range(view.ndim))
        (view if is_ready else b.copy(view)).buffer.slot = slot
    return b.statements, b.failure.buffer


def lower_step(b: Builder, step: Step, lowerings: dict[Op, Lowering]) -> View:
    """Returns the view of a step's result. If it has no loop, a statement runs the op's own forward pass."""
    b.step = step
    known = len(b.statements)
    if step.op in lowerings:
        with contextlib.suppress(NoNativeForm, OverflowError):
            view = lowerings[step.op](b, step.out, *step.args_with(b.view))
            assert are_alike(view, step.out), step.op.name
            return view
    assert len(b.statements) == known, "a lowering must refuse before it adds anything"
    target = new_view(step.out.shape, step.out.dtype)
    operands = list(map(b.view, step.operands))
    if step.op is op_of(creation.uniform_like):  # it needs only the shape, so it need not wait for the values
        operands = [b.view(0, operands[0].dtype).broadcast(target.shape)]
    b.statements.append(Statement("numpy", target, tuple(operands), target.dtype, step=step))
    return target
