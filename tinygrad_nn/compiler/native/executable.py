"""A plan as native code, and the little Python that calls it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...engine import Array
from ...ir import Value
from ..errors import Misfit, RunsPlain
from ..loops.fusion import fuse
from ..loops.listing import listing
from ..loops.lower import lower
from ..loops.memory import may_overwrite
from ..loops.stages import make_stages
from ..loops.statements import Statement, View
from ..loops.tiling import work_of
from ..numpy_backend import NumPyBackend, fitted, forward_of
from ..plan import Executable, Plan
from ..source import Scope
from .machine import cpu
from .runtime import address_of, cores, one_blas_thread, runtime
from .table import Table

C_CONTIGUOUS, F_CONTIGUOUS, OWNS_DATA, ALIGNED, WRITEABLE = 0x1, 0x2, 0x4, 0x100, 0x400  # NumPy's flags
MISFIT = 1  # see `enter` in runtime.ll
LONG_TIME = 20_000  # nanoseconds: a longer program lets other Python threads run meanwhile


def build(plan: Plan) -> Executable:
    if all(x.example.size and x.dtype.isnative and x.dtype.char not in "eg" for x in plan.values):
        return Native(plan)
    return NumPyBackend(plan)  # there is no code for empty arrays, float16 or long double


class Native:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        builder = lower(plan, cpu().vector_bytes, by_columns=plan.by_columns)
        statements, alarm = list(builder.statements), builder.alarm.buffer
        self.schedule = fuse(make_stages(statements, cores()))
        alarm.constant = np.zeros(1, bool)  # a place outside the arena, since every call reads it
        self.table = table = Table(self.schedule)
        if table.is_shared:
            runtime().start_workers()
        first = len(plan.inputs)
        pairs = {first + output: input for output, input in plan.replaces.items()}
        self.in_place = {slot - first for slot in may_overwrite(self.schedule, pairs, alarm)}
        shared = [each for stage in self.schedule if stage.parts > 1 for each in stage.statements]
        self.limits_blas = any(each.function == "blas" for each in shared)

        words = [word for value in plan.inputs for word in self.layout(value, 0)]
        words += [word for value in plan.outputs for word in self.layout(value, OWNS_DATA | WRITEABLE)]
        count, flag = first + len(plan.outputs), address_of(alarm.constant)
        layouts = table.keep(words)
        bases = table.keep([flag] + [0] * (1 + count)) + 8  # runtime.ll finds the alarm just before them
        is_long = sum(map(work_of, statements)) > LONG_TIME
        self.segments = [
            runtime().function(np.array([layouts, count, stages, bases, 0, is_long, flag], np.int64))
            for stages in table.segments
        ]
        self.kept = alarm.constant  # the tables point at it
        self.breaks = [self.numpy_call(statement) for statement in table.breaks]
        self.lock = threading.Lock()
        self.enter = self.segments[0] if not self.breaks and not self.limits_blas else self.enter_by_segments

    def layout(self, value: Value, flags: int) -> list[int]:
        """A `%Layout` of runtime.ll."""
        dtype = np.dtype(value.dtype.char)
        scalar = 0 if flags or value.shape else id(float if dtype == np.float64 else dtype.type)
        order = F_CONTIGUOUS if not flags and value in self.plan.by_columns else C_CONTIGUOUS
        ndim_and_flags = np.array([len(value.shape), flags | order | ALIGNED], np.int32).view(np.int64)
        return [id(dtype), scalar, int(ndim_and_flags[0]), self.table.keep(value.shape)]

    @property
    def run(self) -> Callable[..., Sequence[Array]]:
        scope = Scope(empty=np.empty, enter=self.enter, recover=self.recover)
        inputs = [f"x{i}" for i in range(len(self.plan.inputs))]
        outputs = [f"y{i}" for i in range(len(self.plan.outputs))]
        lines = []
        for i, (y, value) in enumerate(zip(outputs, self.plan.outputs, strict=True)):
            is_reused = i in self.in_place or i not in self.plan.replaces
            lines.append(
                f"{f'if {y} is None: ' * is_reused}{y} = empty({value.shape}, {scope.name(value.dtype)})"
            )
        lines.append(f"if status := enter({', '.join(inputs + outputs)}):")
        lines.append(f"    return recover(status, [{', '.join(inputs)}])")
        return scope.function(inputs + outputs, [*lines, f"return ({''.join(f'{y}, ' for y in outputs)})"])

    def recover(self, status: int, inputs: list[Any]) -> Sequence[Array]:
        """Tries again with dense inputs and new outputs, if their layout was all that was wrong."""
        if status == MISFIT:
            pairs = zip(inputs, self.plan.inputs, strict=True)
            inputs = [self.dense(fitted(array, value.example), value) for array, value in pairs]
            outputs = [np.empty(value.shape, value.dtype.char) for value in self.plan.outputs]
            if not self.enter(*inputs, *outputs):
                return outputs
        raise RunsPlain

    def dense(self, array: Any, value: Value) -> Array:
        by_columns = value in self.plan.by_columns
        if by_columns and array.flags.c_contiguous:
            raise Misfit  # it is worth a program of its own
        return np.require(array, requirements=["F" if by_columns else "C", "A", "E"]).view(value.dtype.char)

    def enter_by_segments(self, *arrays: Any) -> int:
        if not self.lock.acquire(blocking=False):
            raise RunsPlain  # another thread has the arena
        try:
            for segment, then in zip(self.segments, [*self.breaks, None], strict=True):
                if self.limits_blas:
                    with one_blas_thread():
                        status = segment(*arrays)
                else:
                    status = segment(*arrays)
                if status or then is None:
                    break
                then(arrays)
        finally:
            self.lock.release()
        return status

    def numpy_call(self, statement: Statement) -> Callable[[Sequence[Any]], None]:
        step = statement.step
        assert step is not None
        forward, (target, *operands) = forward_of(step), map(self.finder, statement.views)

        @np.errstate(all="ignore")
        def call(arrays: Sequence[Any]) -> None:
            remaining = iter(operands)
            args = [next(remaining)(arrays) if isinstance(arg, Value) else arg for arg in step.args]
            result = step.op.invoke(forward, tuple(args))
            target(arrays)[...] = result[0] if step.op.residuals else result

        return call

    def finder(self, view: View) -> Callable[[Sequence[Any]], Array]:
        """A function from a call's arrays to the view, as NumPy's."""
        buffer, size = view.buffer, view.dtype.itemsize
        strides, offset = [stride * size for stride in view.strides], view.offset * size
        if (slot := buffer.slot) is not None:
            return lambda arrays: np.ndarray(
                view.shape, view.dtype, np.ravel(arrays[slot], "K"), offset, strides
            )
        if buffer.constant is not None:
            array = np.ndarray(view.shape, view.dtype, buffer.constant, offset, strides)
        else:
            array = np.ndarray(
                view.shape, view.dtype, self.table.arena, self.table.memory.offsets[buffer] + offset, strides
            )
        return lambda arrays: array

    def __str__(self) -> str:
        return listing(self.plan, self.schedule, self.table.memory)

    __repr__ = __str__
