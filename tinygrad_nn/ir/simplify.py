"""Makes a program shorter without changing what it gives, NaN and inf included."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ..engine import REGISTRY
from ..engine.interpreters import Mode
from .program import Program, Step, Value

FOLDED_GROWTH = 4096  # entries: a larger constant is not made out of smaller ones
# The operand that may be left out, by op: its position and its value. x + 0 is absent, as it changes −0.
NEUTRAL = {"multiply": ((0, 1), (1, 1)), "divide": ((1, 1),), "subtract": ((1, 0),), "power": ((1, 1),)}
REDUCTIONS = {"sum", "mean", "max", "min"}
SAME_IF_ALIKE = {"identity", "detach", "cast", "reshape", "broadcast_to"}


def simplify(
    program: Program, inputs: Iterable[Value], outputs: Sequence[Value]
) -> tuple[Program, list[Value]]:
    """A new program for the values of `outputs`, and the Values that now stand for them.

    What depends on none of `inputs` becomes a constant, equal steps are merged, steps that change
    nothing (x × 1) are dropped, and so are those that no output needs. Random steps all stay, in order.
    """
    random = [step.out for step in program.steps if step.op.random]
    rewriter = Rewriter(inputs)
    with Mode(False, None), np.errstate(all="ignore"):
        for step in program.needed_for([*outputs, *random]).steps:
            rewriter.rewrite(step)
    results = [rewriter.current(value) for value in outputs]
    return Program(rewriter.steps).needed_for([*results, *map(rewriter.current, random)]), results


class Rewriter:
    """Copies steps one by one, each in terms of what the earlier ones have become."""

    def __init__(self, inputs: Iterable[Value]) -> None:
        self.inputs = set(inputs)
        self.became = {value: value for value in self.inputs}
        self.known: dict[Hashable, Value] = {}
        self.steps: list[Step] = []

    def current(self, value: Value) -> Value:
        if value not in self.became:
            self.became[value] = self.known.setdefault(fingerprint(value.example), value)
        return self.became[value]

    def is_constant(self, arg: Any) -> bool:
        return not isinstance(arg, Value) or (arg.step is None and arg not in self.inputs)

    def rewrite(self, step: Step) -> None:
        op, out = step.op, step.out
        args = tuple(self.current(arg) if isinstance(arg, Value) else arg for arg in step.args)
        if op is REGISTRY["full_like"]:  # it takes only a shape from its operand
            number = Value(np.full_like(out.example, args[1], shape=np.shape(args[1])))
            op, args = REGISTRY["broadcast_to"], (self.current(number), out.shape)
        elif op.name in REDUCTIONS and REGISTRY[op.name] is op and type(args[1]) is int and args[0].shape:
            args = (args[0], args[1] % len(args[0].shape), *args[2:])  # so that axis −1 merges with its twin
        new = Step(op, args, Value(out.example, name=out.name), step.tracking, step.line)
        result = self.shortcut(new) or self.folded(new) or self.uniform(new) or self.merged(new)
        if result.step is not None:
            result.name = result.name or out.name
        self.became[out] = result

    def shortcut(self, step: Step) -> Value | None:
        """An earlier value that is the same as this step's."""
        if REGISTRY.get(step.op.name) is not step.op:
            return None
        name, args, same = step.op.name, step.args, None
        inner = args[0].step if args and isinstance(args[0], Value) else None
        if name in SAME_IF_ALIKE:
            same = args[0]
        elif inner is not None and inner.op is step.op and undoes(step, inner):
            same = inner.args[0]
        for position, neutral in NEUTRAL.get(name, ()):
            if (number := self.number_in(args[position])) == neutral and not np.signbit(number):
                same = args[1 - position]
        alike = isinstance(same, Value) and (same.shape, same.dtype) == (step.out.shape, step.out.dtype)
        return same if alike else None

    def number_in(self, arg: Any) -> Any:
        """The one number that fills this argument, or None."""
        if not isinstance(arg, Value):
            return arg if np.isscalar(arg) else None
        if arg.step is not None and arg.step.op is REGISTRY["broadcast_to"]:
            return self.number_in(arg.step.args[0])
        return arg.example.item() if self.is_constant(arg) and arg.example.size == 1 else None

    def folded(self, step: Step) -> Value | None:
        if step.op.random or not all(map(self.is_constant, step.args)):
            return None
        limit = 1 if step.op is REGISTRY["broadcast_to"] else FOLDED_GROWTH
        if step.out.example.size > max([limit, *(operand.example.size for operand in step.operands)]):
            return None
        if step.op.name in ("transpose", "reshape") and step.out.example.size > FOLDED_GROWTH:
            return None  # as a view it takes no memory
        result = step.op(*[arg.example if isinstance(arg, Value) else arg for arg in step.args])
        return self.current(Value(np.asarray(result) if np.isscalar(result) else result))

    def uniform(self, step: Step) -> Value | None:
        """An elementwise step on arrays that each hold one number is worked out for that number alone."""
        if not step.op.elementwise or any(self.number_in(x) is None for x in step.operands):
            return None
        args = [np.full((), self.number_in(x), x.dtype) if isinstance(x, Value) else x for x in step.args]
        number = self.current(Value(np.asarray(step.op(*args))))
        if number.shape:  # a list among the arguments gave it a shape
            return None
        return self.merged(Step(REGISTRY["broadcast_to"], (number, step.out.shape), step.out, line=step.line))

    def merged(self, step: Step) -> Value:
        key = step if step.op.random else (step.op, fingerprint(step.args))
        if self.known.setdefault(key, step.out) is step.out:
            step.out.step = step
            self.steps.append(step)
        return self.known[key]


def undoes(step: Step, inner: Step) -> bool:
    if step.op.name == "transpose":
        return all(inner.args[1][axis] == i for i, axis in enumerate(step.args[1]))
    return step.op.name in ("negative", "reshape")


def fingerprint(x: Any) -> Hashable:
    """Equal only for arguments that act alike: 1, 1.0 and True differ, and so do 0.0 and −0.0."""
    if isinstance(x, Value):
        return x
    if isinstance(x, tuple | list):
        return type(x), *map(fingerprint, x)
    if isinstance(x, slice):
        return slice, fingerprint((x.start, x.stop, x.step))
    if isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "fiub":
        return x.dtype, x.shape, hashlib.sha256(np.ascontiguousarray(x).data).digest()
    if x is None or isinstance(x, int | float | str | type | np.dtype):
        return type(x), x.hex() if isinstance(x, float) else x
    return id(x)
