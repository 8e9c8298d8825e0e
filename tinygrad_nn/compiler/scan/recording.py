"""Records the first steps of a scan, which run as usual, until one of them can stand for all."""

from collections.abc import Hashable, Iterator

import numpy as np

from ...capture import Recorder
from ...capture.walk import Walk
from ...engine import Array, Function, Op, Tensor, countdown, current_mode, interpreting, op_of, wrap
from ...ir import Value
from ...ir.simplify import fingerprint
from ...ops.elementwise import detach, identity
from ...trees import Tree, leaves, map_leaves
from ..frontend.interpreter import TracingInterpreter
from ..frontend.numbers import NumberTracer, is_number, with_numbers_cast
from ..frontend.tracers import Tracer, new_tracer
from .loop import Loop

TRIALS = 6  # steps within which the carry must settle: first its dtypes, and then which parts are tracked


class StepRecorder(Recorder):
    """Records one step. `closure` holds each Tensor that the step reads and has not computed."""

    def __init__(self) -> None:
        super().__init__()
        self.start = next(countdown)
        self.closure: dict[Value, Tensor] = {}
        self.is_repeatable = True

    def first_seen(self, x: Array, buffer: Array) -> Value:
        value = Value(buffer)
        if isinstance(x, Tensor):
            self.closure[value] = wrap(buffer)
        return value

    def value_of(self, x: Array) -> Value:
        value = super().value_of(x)
        if value in self.closure and x._node and x._node.order > self.start:  # not an inner `grad`'s leaf
            self.closure[value]._node = x._node
        return value

    def call(self, op: Op, args: tuple[Array, ...]) -> Array:
        self.is_repeatable &= not op.random
        if NumberTracer in map(type, args):
            args = with_numbers_cast(op, args)
        if op is not op_of(detach):  # the same values may be tracked elsewhere
            args = tuple(detach(x) if isinstance(x, Tensor) and not x.requires_grad else x for x in args)
        return super().call(op, args)

    def reveal(self, tensor: Tensor, route: str) -> Array:
        self.is_repeatable &= route in ("result", "numpy")  # these give a tracer
        return super().reveal(tensor, route)

    def use_grad(self, tensor: Tensor, replacing: bool) -> None:
        self.is_repeatable = False
        super().use_grad(tensor, replacing)


class LoopCompiler:
    """Takes the place of a scan's step. If no step can stand for all, the loop is unrolled."""

    def __init__(self, step: Function) -> None:
        self.step = step
        self.trials = TRIALS
        self.loop: Loop | None = None

    def __call__(self, carry: Tree, x: Tree, is_first: bool) -> tuple[Tree, Tree]:
        self.trials -= 1
        self.loop = None
        if self.trials < 0 or any(map(is_number, leaves(carry))):
            return self.step(carry, x, is_first)
        carry, x = map_leaves(traced, (carry, x))
        recorder = StepRecorder()
        state = state_of(self.step)
        carries, slices = (list(map(recorder.value_of, leaves(each))) for each in (carry, x))
        before = list(map(signature, leaves(carry)))
        with interpreting(recorder):
            carry, y = map_leaves(traced, self.step(carry, x, is_first))
        self.outputs = leaves((carry, y))
        is_settled = before == list(map(signature, leaves(carry))) and state == state_of(self.step)
        if is_settled and recorder.is_repeatable and {y.device for y in self.outputs} == {"cpu"}:
            self.closure = recorder.closure
            outputs = {recorder.value_of(y): y for y in self.outputs}
            tracked = {value for value, x in (self.closure | outputs).items() if x.requires_grad}
            self.loop = Loop(recorder.program, list(self.closure), list(outputs), len(carries), len(slices))
            self.loop.track(tracked if current_mode().tracking else set())
        return carry, y

    def whole_loop(self, init: Tree, xs: Tree, length: int) -> tuple[list[Tensor], list[Tensor]] | None:
        """Returns the last carry and the stacked ys, if the latest step can stand for all."""
        if (loop := self.loop) is None:
            return None
        first = {
            value: traced(x).astype(value.dtype) for value, x in zip(loop.carries, leaves(init), strict=True)
        }
        if any(x.requires_grad and value not in loop.tracked for value, x in first.items()):
            return None
        given = self.closure | first | dict(zip(loop.slices, leaves(xs), strict=True))
        results = [
            new_tracer(part._array)
            if isinstance(like, Tracer)
            else part
            if like.requires_grad
            else detach(part)
            for part, like in zip(loop(given, length), self.outputs)
        ]
        return results[: len(first)], results[len(first) :]


TracingInterpreter.loop_compiler = LoopCompiler


def traced(x: Array) -> Tensor:
    """Returns a Tensor for the same values, which a recorder tells apart from all others."""
    return identity(x if isinstance(x, Tensor) else new_tracer(np.array(x)))


def signature(x: Tensor) -> Hashable:
    return x.dtype, x.requires_grad, isinstance(x, Tracer)


def state_of(function: Function) -> object:
    """Returns a summary of all that the function can reach, which differs after any change to that."""
    walk = Walk()
    walk.reach(function, "f")
    walk.explore()
    if any(isinstance(x, Iterator) for x in walk.seen.values()):  # a change to one would not show
        return object()
    versions = [x._version for x in walk.seen.values() if isinstance(x, Tensor)]
    return versions, fingerprint(list(walk.visited.values()))
