"""Replaces the steps that compute a sigmoid, a softmax or a related function with that one op."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import ops
from ..engine import Array, Op, is_float, op_of, ops_of
from ..ir import Program, Step, Value
from ..ir.chains import Chain
from ..ops.elementwise import cast
from ..ops.indexing import getitem
from ..ops.reductions import sum_op
from ..ops.shapes import broadcast_to_op, reshape_op, transpose_op
from . import known

LONGEST = 12  # steps
FEW = 16  # the number of values on which elementwise steps are tried
EXPONENTIALS = ops_of(ops.exp, ops.logsumexp, ops.logaddexp)
LAST_STEPS = ops_of(
    ops.add, ops.subtract, ops.multiply, ops.divide, ops.reciprocal, ops.power, ops.exp, ops.log, ops.log1p,
    ops.logaddexp,
)  # fmt: skip
# Only these may be part of an idiom. A clip, for example, could act only beyond the values that are tried.
SMOOTH = LAST_STEPS | ops_of(
    ops.negative, ops.logsumexp, sum_op, ops.max, reshape_op, transpose_op, getitem, broadcast_to_op, cast
)
# The ops for the activations that `Chain.recognise` reports.
ACTIVATIONS = {"sigmoid": known.SIGMOID, "tanh": op_of(ops.tanh), "softplus": known.SOFTPLUS}
Call = tuple[Op, tuple[Any, ...]]


def chains_ending_in(step: Step, position: dict[Value, int]) -> Iterator[Chain]:
    """Yields the chains of smooth steps, with an exponential among them, that end in this step.

    Unlike those of `ir.chains.runs`, they may change the shape, and other steps may read their values.
    """
    steps = [step]
    frontier = set(step.operands)
    while frontier and len(steps) <= LONGEST:
        newest = max(frontier, key=lambda value: position.get(value, -1))
        if len(frontier) == 1 and is_float(newest) and any(s.op in EXPONENTIALS for s in steps):
            yield Chain(newest, step.out, steps[::-1])
        before = newest.step
        if before is None or before.op not in SMOOTH or not (before.tracking or before.op is known.MAX):
            return
        steps.append(before)
        frontier = (frontier - {newest}) | set(before.operands)


def candidates(chain: Chain) -> tuple[list[Call], tuple[int, ...]]:
    """Returns the calls that the chain may be equal to, and the shape of an input that can tell."""
    x = chain.input
    if all(step.op.elementwise for step in chain.steps) and x.shape == chain.output.shape:
        chain.recognise()
        return [(ACTIVATIONS[chain.name], (x,))] if chain.name in ACTIVATIONS else [], (FEW,)
    if not any(step.op in (known.SUM, known.LOGSUMEXP) for step in chain.steps):
        return [], x.shape
    axes = [*range(x.ndim), None] if x.ndim > 1 else [None] * x.ndim
    if x.shape == chain.output.shape:
        return [(op, (x, axis)) for op in (known.SOFTMAX, known.LOG_SOFTMAX) for axis in axes], x.shape
    return [(known.LOGSUMEXP, (x, axis, x.ndim == chain.output.ndim)) for axis in axes], x.shape


def agree(ours: Array, theirs: Array) -> bool:
    return np.shape(ours) == np.shape(theirs) and bool((abs(ours - theirs) <= 1e-11 * abs(ours)).all())


def equal_call(chain: Chain) -> Call | None:
    """Returns the call that agrees with the chain up to rounding, both near 0 and well below it."""
    calls, shape = candidates(chain)
    if not calls:
        return None
    rng = np.random.default_rng(0)
    for low, high in (-2, 2), (-8, -2):
        probe = rng.uniform(low, high, shape)
        result = Program(chain.steps).run({chain.input: probe})[chain.output]
        calls = [(op, args) for op, args in calls if agree(op(probe, *args[1:]), result)]
    return next(iter(calls), None)


def recognise(step: Step, position: dict[Value, int]) -> None:
    """Replaces the step with one op on an earlier value, if an idiom ends in it. The longest idiom wins."""
    if step.op is known.CONCATENATE and step.out.size:  # np.insert at an end leaves an empty piece
        step.become(step.op, tuple(x for x in step.args if not isinstance(x, Value) or x.size))
    elif step.op in LAST_STEPS and step.tracking:
        for chain in reversed(list(chains_ending_in(step, position))):
            if call := equal_call(chain):
                step.become(*call)
                return


def only_prevents_overflow(step: Step, program: Program, result: Value) -> bool:
    """Whether the result stays the same if this maximum changes, so that its gradient is 0."""
    later = Program(program.steps[program.steps.index(step) :])
    if not any(
        user.op in (known.SUBTRACT, known.RESHAPE, known.GETITEM) for user in later.users().get(step.out, ())
    ):
        return False
    if not any(s.op in EXPONENTIALS for s in later.steps):
        return False
    shift = np.random.default_rng(0).uniform(0.5, 1, step.out.shape)
    moved = [later.run({step.out: step.out.example + sign * shift})[result] for sign in (1, -1)]
    return np.allclose(moved, result.example, rtol=1e-12, atol=0)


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


def new_step(op: Op, x: Value, *settings: Any) -> Step:
    """Returns a step that applies an op to one value."""
    out = Value(np.asarray(op.forward(x.example, *settings)))
    out.step = Step(op, (x, *settings), out)
    return out.step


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
    read = reads.pop() if len(reads) == 1 else None
    if read is None or read[0].shape != step.out.shape[:1]:
        return [step]
    columns = new_step(known.SUBTRACT, *read)
    step.become(step.op, (before, 1, Value(np.arange(columns.out.size)), columns.out, False))
    return [columns, step]


def with_idioms(program: Program, result: Value, others: list[Value]) -> Program:
    """Returns the steps that the result and the other values need, with each idiom as one op.

    The steps are changed in place.
    """
    outputs = [result, *others]
    steps = [new for old in program.needed_for(outputs).steps for new in without_loop(old)]
    position = {step.out: i for i, step in enumerate(steps)}
    for step in steps:
        recognise(step, position)
    cost = Program(steps).needed_for([result])
    for step in cost.steps:
        if step.op is known.MAX and only_prevents_overflow(step, cost, result):
            step.tracking = False
    return Program(steps).needed_for(outputs)
