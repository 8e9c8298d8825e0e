"""Replaces the steps that compute a sigmoid, a softmax or a related function with that one op."""

import itertools
from typing import Any

import numpy as np

from .. import ops
from ..engine import Array, Op, is_float, op_of, ops_of
from ..ir import Program, Step, Value
from ..ir.chains import Chain, chains_ending_in
from ..ir.simplify import fingerprint
from ..ops.arrays.arranging import repeat_op, tile
from ..ops.elementwise import cast
from ..ops.indexing import getitem
from ..ops.reductions import sum_op
from ..ops.shapes import broadcast_to_op, reshape_op, transpose_op
from . import known

LONGEST = 12  # steps
FEW = 16  # the number of values on which elementwise steps are tried
EXPONENTIALS = ops_of(ops.exp, ops.power, ops.logsumexp, ops.logaddexp)
LAST_STEPS = ops_of(
    ops.add, ops.subtract, ops.multiply, ops.divide, ops.reciprocal, ops.power, ops.exp, ops.log, ops.log1p,
    ops.logaddexp, transpose_op,
)  # fmt: skip
# Only these may be part of an idiom. A clip, for example, could act only beyond the values that are tried.
SMOOTH = LAST_STEPS | ops_of(
    ops.negative, ops.logsumexp, sum_op, ops.max, reshape_op, getitem, broadcast_to_op, tile, repeat_op, cast
)
# A cost made of these has no flat parts, in which it could seem not to depend on a value.
WITHOUT_KINKS = SMOOTH | {known.SOFTMAX, known.LOG_SOFTMAX, known.MEAN, known.MATMUL}
ACTIVATIONS = known.SIGMOID, op_of(ops.tanh), known.SOFTPLUS
Call = tuple[Any, ...]  # an op, and then its settings


def may_join(step: Step, later: list[Step]) -> bool:
    """Whether a step can be part of an idiom that ends in the later steps."""
    return len(later) < LONGEST and step.op in SMOOTH and (step.tracking or step.op is known.MAX)


def candidates(chain: Chain) -> tuple[list[Call], tuple[int, ...]]:
    """Returns the calls that the chain may be equal to, and the shape of an input that can tell."""
    x = chain.input
    if not is_float(x) or EXPONENTIALS.isdisjoint(step.op for step in chain.steps):
        return [], ()
    if all(step.op.elementwise for step in chain.steps):
        return [(op,) for op in ACTIVATIONS], (FEW,)
    has_sum = any(step.op in (known.SUM, known.LOGSUMEXP) for step in chain.steps)
    axes = [*range(x.ndim if x.ndim > 1 else 0), None] if has_sum and x.ndim else []
    if x.shape == chain.output.shape:
        return list(itertools.product((known.SOFTMAX, known.LOG_SOFTMAX), axes)), x.shape
    return [(known.LOGSUMEXP, axis, x.ndim == chain.output.ndim) for axis in axes], x.shape


def agree(ours: Array, theirs: Array) -> bool:
    return np.shape(ours) == np.shape(theirs) and bool((abs(ours - theirs) <= 1e-11 * abs(ours)).all())


def recognise(step: Step, position: dict[Value, int]) -> None:
    """Replaces the step with one op on an earlier value, if an idiom ends in it. The longest idiom wins.

    The op must agree with the steps up to rounding, both near 0 and well below it.
    """
    for chain in reversed(list(chains_ending_in(step, position, may_join))):
        calls, shape = candidates(chain)
        for bounds in (-2, 2), (-8, -2):
            if calls:
                probe = np.random.default_rng(0).uniform(*bounds, shape)
                result = Program(chain.steps).run({chain.input: probe})[chain.output]
                calls = [(op, *settings) for op, *settings in calls if agree(op(probe, *settings), result)]
        for op, *settings in calls:
            step.become(op, (chain.input, *settings))
            return


def only_prevents_overflow(step: Step, program: Program, result: Value) -> bool:
    """Whether the result stays the same if this maximum changes, so that its gradient is 0."""
    later = {value.step.op for value in program.downstream([step.out]) if value.step}
    if known.SUBTRACT not in later or not later <= WITHOUT_KINKS:
        return False
    rng = np.random.default_rng(0)
    # The example may be a special case, in which weights of 0 or rows that sum to 1 hide the maximum.
    moved = {
        x: x.example + rng.uniform(0, 0.01, x.shape) for x in program.users() if not x.step and is_float(x)
    }
    shift = rng.uniform(0.5, 1, step.out.shape)
    return agree(*[program.run(moved | {step.out: step.out.example + x})[result] for x in (shift, -shift)])


def label_read(value: object, row: int) -> tuple[Value, int] | None:
    """Returns y and the offset if the value is y[row] − offset, and otherwise None."""
    offset = 0
    match value:
        case Value(step=Step(known.SUBTRACT, (label, int(subtracted)))):
            value = label
            offset = subtracted
    match value:
        case Value(step=Step(known.GETITEM, (Value(shape=(_,)) as labels, int(index)))) if index == row:
            return labels, offset
    return None


def new_step(op: Op, *args: Any) -> Step:
    """Returns a step that applies an op, with a new value for its result."""
    step = Step(op, args, Value(None))
    step.out = Value(np.asarray(op.forward(*step.args_with(lambda x: x.example))), step)
    return step


def with_arrays(step: Step) -> None:
    """Gives the step a constant for each list among its arguments that stands for an array."""
    inputs = step.op.input_positions(step.args)
    args = [
        Value(np.array(x)) if i in inputs and isinstance(x, list | tuple) else x
        for i, x in enumerate(step.args)
    ]
    step.become(step.op, tuple(args))


def merge_repeats(program: Program) -> None:
    """Makes all steps read the first of two equal values, as where a cost computes σ(X @ θ) twice.

    Values with different names stay apart, since each has a gradient of its own.
    """
    first: dict[Any, Value] = {}
    merged: dict[Value, Value] = {}
    for step in program.steps:
        step.become(step.op, step.args_with(lambda x: merged.get(x, x)))
        if not step.op.random:
            key = step.op, fingerprint(step.args), step.tracking, step.out.name
            merged[step.out] = first.setdefault(key, step.out)


def in_standard_form(step: Step) -> list[Step]:
    """Returns steps that compute the same value, in a form in which the idioms can be found."""
    with_arrays(step)
    match step:
        case Step(known.MATMUL, (Value(step=Step(known.NEGATIVE, (x,), tracking=True), name=None), w)):
            if is_float(x):  # exp(-X @ w) is exp(-z), with z = X @ w
                product = new_step(known.MATMUL, x, w)
                step.become(known.NEGATIVE, (product.out,))
                return [product, step]
        case Step(known.SETITEM, (matrix, Value(step=Step(known.SETITEM, (row, new, j, _))), int(i), _)):
            match row.step:
                case Step(known.GETITEM, read) if read == (matrix, i):  # Y[i][j] = new
                    step.become(step.op, (matrix, new, i, j, False))
    return without_loop(step)


def without_loop(step: Step) -> list[Step]:
    """Returns `for i in range(m): Y[i, y[i]] = 1` as one assignment, so that m is free to change."""
    before = step.out
    reads = set()
    for row in reversed(range(step.out.shape[0] if step.out.ndim == 2 else 0)):
        match before.step:
            case Step(known.SETITEM, (Value() as before, 1, int(index), column, _)) if index == row:
                reads.add(label_read(column, row))
            case _:
                return [step]
    match list(reads):
        case [(labels, offset)] if labels.shape == step.out.shape[:1]:
            columns = new_step(known.SUBTRACT, labels, offset)
            step.become(step.op, (before, 1, Value(np.arange(labels.size)), columns.out, False))
            return [columns, step]
    return [step]


def with_idioms(program: Program, result: Value, others: list[Value]) -> Program:
    """Returns the steps that the result and the other values need, with each idiom as one op.

    The steps are changed in place.
    """
    outputs = [result, *others]
    steps = [new for old in program.needed_for(outputs).steps for new in in_standard_form(old)]
    position = {step.out: i for i, step in enumerate(steps)}
    for step in steps:
        if step.op in LAST_STEPS and step.tracking:
            recognise(step, position)
    cost = Program(steps).needed_for([result])
    for step in cost.steps:
        if step.op is known.MAX and only_prevents_overflow(step, cost, result):
            step.tracking = False
    return Program(steps).needed_for(outputs)
