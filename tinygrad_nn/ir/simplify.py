"""Makes a program shorter without changing what it gives, NaN and inf included."""

import hashlib
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ..engine import Mode, are_alike, by_op, is_numpy, op_of, ops_of
from ..ops.creation import full_like_op
from ..ops.elementwise import cast, detach, divide, identity, multiply, power, subtract
from ..ops.shapes import broadcast_to_op, reshape_op, transpose_op
from .program import Program, Step, Value

FOLDED_GROWTH = 4096  # entries: a larger constant is not made out of smaller ones
BROADCAST = op_of(broadcast_to_op)
# For each op, the neutral number at each position. x + 0 is not listed, because it changes −0.
NEUTRAL = by_op({multiply: {0: 1, 1: 1}, divide: {1: 1}, subtract: {1: 0}, power: {1: 1}})
# These return their operand if the shape and the dtype stay the same.
COPIES = ops_of(identity, detach, cast, reshape_op, broadcast_to_op)


def simplify(
    program: Program, inputs: Iterable[Value], outputs: Sequence[Value]
) -> tuple[Program, list[Value]]:
    """Returns a shorter program for the values of `outputs`, and the Values that now hold them.

    It folds constants (what depends on none of `inputs`), merges common subexpressions, and removes steps
    that change nothing (x × 1) or that no output needs. Random steps all stay, in order.
    """
    random = [step.out for step in program.steps if step.op.random]
    rewriter = Rewriter(inputs)
    with Mode(False, None), np.errstate(all="ignore"):
        for step in program.needed_for([*outputs, *random]).steps:
            rewriter.rewrite(step)
    results = [rewriter.current(value) for value in outputs]
    return Program(rewriter.steps).needed_for([*results, *map(rewriter.current, random)]), results


class Rewriter:
    """Copies steps one by one, each in terms of what the earlier ones have become.

    `shortcut`, `folded` and `merged` are the rewrite rules. Each returns the Value that replaces a step's
    result, or None if it does not apply.
    """

    def __init__(self, inputs: Iterable[Value]) -> None:
        self.inputs = set(inputs)
        self.became = {value: value for value in self.inputs}
        self.known: dict[Hashable, Value] = {}
        self.steps: list[Step] = []

    def current(self, value: Value) -> Value:
        """Returns what a value of the old program has become. Equal constants become one Value."""
        if value not in self.became:
            self.became[value] = self.known.setdefault(fingerprint(value.example), value)
        return self.became[value]

    def is_constant(self, arg: Any) -> bool:
        return not isinstance(arg, Value) or (arg.step is None and arg not in self.inputs)

    def rewrite(self, step: Step) -> None:
        """Brings a step to a standard form, and applies the first rule that suits it."""
        op = step.op
        out = step.out
        args = step.args_with(self.current)
        if op is op_of(full_like_op):  # it takes only a shape from its operand
            number = Value(np.full_like(out.example, args[1], shape=np.shape(args[1])))
            op = BROADCAST
            args = self.current(number), out.shape
        new = Step(op, args, Value(out.example))
        result = self.shortcut(new) or self.folded(new) or self.merged(new)
        if result.step:
            result.name = result.name or out.name
        self.became[out] = result

    def shortcut(self, step: Step) -> Value | None:
        """Algebraic simplification: returns an earlier value that equals this step's result."""
        args = step.args
        same = args[0] if step.op in COPIES else None
        for position, neutral in NEUTRAL.get(step.op, {}).items():
            if (number := self.number_in(args[position])) == neutral and not np.signbit(number):
                same = args[1 - position]
        return same if isinstance(same, Value) and are_alike(same, step.out) else None

    def number_in(self, arg: Any) -> Any:
        """Returns the one number that fills this argument, or None."""
        if not isinstance(arg, Value):
            return arg if np.isscalar(arg) else None
        if arg.step and arg.step.op is BROADCAST:
            return self.number_in(arg.step.args[0])
        return arg.example.item() if self.is_constant(arg) and arg.size == 1 else None

    def folded(self, step: Step) -> Value | None:
        """Constant folding: computes a step on constants now, unless that would take much memory."""
        if step.op.random or not all(map(self.is_constant, step.args)):
            return None
        limit = 1 if step.op is BROADCAST else FOLDED_GROWTH
        if step.out.size > max([limit, *(operand.size for operand in step.operands)]):
            return None
        if step.op in ops_of(transpose_op, reshape_op) and step.out.size > FOLDED_GROWTH:
            return None  # as a view it takes no memory
        result = step.op(*step.args_with(lambda value: value.example))
        return self.current(Value(np.asarray(result) if np.isscalar(result) else result))

    def merged(self, step: Step) -> Value:
        """Common subexpression elimination: returns an equal step's result, or else keeps this step."""
        key = step if step.op.random else (step.op, fingerprint(step.args))
        if self.known.setdefault(key, step.out) is step.out:
            step.out.step = step
            self.steps.append(step)
        return self.known[key]


def fingerprint(x: Any) -> Hashable:
    """Returns a key that is equal only for arguments that act alike. 1, 1.0 and True differ, as do ±0.0."""
    if isinstance(x, Value):
        return x
    if isinstance(x, tuple | list):
        return type(x), *map(fingerprint, x)
    if isinstance(x, slice):
        return slice, fingerprint((x.start, x.stop, x.step))
    if is_numpy(x) and x.dtype.kind in "fiub":
        return x.dtype, x.shape, hashlib.sha256(np.ascontiguousarray(x).data).digest()
    if x is None or isinstance(x, int | float | str | type | np.dtype):
        return type(x), x.hex() if isinstance(x, float) else x
    return id(x)
