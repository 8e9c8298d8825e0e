"""Knows a sigmoid or a softmax however it is spelt out, so that the engine's one rule for it is used."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..engine import REGISTRY, Array
from ..ir import Program, Step, Value

LONGEST = 12  # steps
FEW = 16  # values, on which steps that go entry by entry are tried
# Only these are looked through. A clip, say, could hide beyond the values that are tried.
SMOOTH = {
    "add", "subtract", "multiply", "divide", "negative", "reciprocal", "power", "exp", "log", "log1p",
    "logaddexp", "logsumexp", "sum", "max", "reshape", "transpose", "getitem", "broadcast_to", "cast",
}  # fmt: skip
ENDINGS = {"divide", "reciprocal", "power", "multiply", "subtract", "add", "log", "log1p", "exp", "logaddexp"}


def candidates(x: Value, between: Program) -> list[tuple[str, tuple[Any, ...]]]:
    """The ops that the steps from x might amount to, with their settings."""
    rank, out = len(x.shape), between.steps[-1].out
    found: list[tuple[str, tuple[Any, ...]]] = []
    if x.shape == out.shape:
        found += [(name, ()) for name in ("sigmoid", "tanh", "softplus")]
    if any(step.op.name in ("sum", "logsumexp") for step in between.steps):
        axes = [*range(rank), None] if rank > 1 else [None] * rank
        if x.shape == out.shape:
            found += [(name, (axis,)) for name in ("softmax", "log_softmax") for axis in axes]
        else:
            found += [("logsumexp", (axis, rank == len(out.shape))) for axis in axes]
    return found


def sources_of(step: Step, made: dict[Value, tuple[int, Step]]) -> Iterator[tuple[Value, Program]]:
    """Each value that alone decides the step's result through an exponential, with the steps between."""
    between, frontier = [step], set(step.operands)
    while frontier and len(between) <= LONGEST:
        newest = max(frontier, key=lambda value: made[value][0] if value in made else -1)
        if len(frontier) == 1 and any(s.op.name in ("exp", "logsumexp", "logaddexp") for s in between):
            yield newest, Program(between[::-1])
        if newest not in made or made[newest][1].op.name not in SMOOTH:
            return
        between.append(made[newest][1])
        frontier = (frontier - {newest}) | set(between[-1].operands)


def agree(ours: Array, theirs: Array) -> bool:
    return np.shape(ours) == np.shape(theirs) and bool((abs(ours - theirs) <= 1e-11 * abs(ours)).all())


def known_as(x: Value, between: Program) -> tuple[str, tuple[Any, ...]] | None:
    """Tries the steps on values near 0, and then on values well below it."""
    left, rng = candidates(x, between), np.random.default_rng(0)
    shape = (FEW,) if all(step.op.elementwise for step in between.steps) else x.shape
    for low, high in (-2, 2), (-8, -2):
        if left:
            probe = rng.uniform(low, high, shape)
            result = between.run({x: probe})[between.steps[-1].out]
            left = [known for known in left if agree(REGISTRY[known[0]](probe, *known[1]), result)]
    return next(iter(left), None)


def recognise(step: Step, made: dict[Value, tuple[int, Step]]) -> Step:
    if step.op.name == "concatenate":  # np.insert at either end leaves an empty piece
        kept = tuple(x for x in step.args if not isinstance(x, Value) or x.example.size)
        return dataclasses.replace(step, args=kept) if step.out.example.size else step
    if step.op.name not in ENDINGS or not step.tracking:
        return step
    for x, between in reversed(list(sources_of(step, made))):
        if x.dtype.kind != "f" or not all(s.tracking or s.op.name == "max" for s in between.steps):
            continue
        if (known := known_as(x, between)) is not None:
            return dataclasses.replace(step, op=REGISTRY[known[0]], args=(x, *known[1]))
    return step


def only_steadies(step: Step, program: Program, result: Value) -> bool:
    """Whether a maximum is subtracted only against overflow, so that its gradient is 0 however long."""
    users = [s.op.name for s in program.steps if step.out in s.operands]
    if step.op.name != "max" or not {"subtract", "reshape", "getitem"} & set(users):
        return False
    later = program.steps[program.steps.index(step) :]
    if not any(s.op.name in ("exp", "logsumexp") for s in later):
        return False
    shift = np.random.default_rng(0).uniform(0.5, 1, step.out.shape)
    moved = [Program(later).run({step.out: step.out.example + sign * shift})[result] for sign in (1, -1)]
    return all(np.allclose(value, result.example, rtol=1e-12, atol=0) for value in moved)


def label_read(value: Any, row: int) -> tuple[Value, Any] | None:
    """y and 1, if the value is y[row] − 1."""
    step: Any = getattr(value, "step", None)
    offset = 0
    if step is not None and step.op.name == "subtract" and isinstance(step.args[1], int):
        step, offset = getattr(step.args[0], "step", None), step.args[1]
    is_read = step is not None and step.op.name == "getitem" and step.args[1:] == (row,)
    return (step.args[0], offset) if step and is_read and len(step.args[0].shape) == 1 else None


def without_loop(step: Step) -> list[Step]:
    """`for i in range(m): Y[i, y[i]] = 1` as one write, so that m is free to change."""
    before: Any = step.out
    reads = set()
    for row in reversed(range(len(step.out.example) if len(step.out.shape) == 2 else 0)):
        write = before.step
        if write is None or write.op.name != "setitem" or len(write.args) != 5 or write.args[1:3] != (1, row):
            return [step]
        before = write.args[0]
        reads.add(label_read(write.args[3], row))
    read = reads.pop() if len(reads) == 1 else None
    if read is None or read[0].shape != step.out.shape[:1]:
        return [step]
    labels, offset = read
    shifted, rows = Value(labels.example - offset), Value(np.arange(len(labels.example)))
    shift = Step(REGISTRY["subtract"], (labels, offset), shifted)
    return [shift, dataclasses.replace(step, args=(before, 1, rows, shifted, False))]


def with_idioms(program: Program, result: Value, others: list[Value]) -> Program:
    """The steps that the result and the other values need, with each idiom as one op."""
    made: dict[Value, tuple[int, Step]] = {}
    needed = program.needed_for([result, *others]).steps
    for i, step in enumerate(new for old in needed for new in without_loop(old)):
        made[step.out] = i, recognise(step, made)
    program = Program([step for _, step in made.values()]).needed_for([result, *others])
    steps = program.needed_for([result])
    steadying = {step for step in steps.steps if step.op.name == "max" and only_steadies(step, steps, result)}
    return Program([dataclasses.replace(s, tracking=False) if s in steadying else s for s in program.steps])
