"""A plan as machine code, and the Python that calls it."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...cores import one_blas_thread
from ...engine import Array
from ...ir import Value
from ..errors import Misfit, RunsPlain
from ..loops.fusion import fuse
from ..loops.listing import listing
from ..loops.lower import lower
from ..loops.memory import may_overwrite
from ..loops.stages import make_stages
from ..loops.statements import View
from ..loops.tiling import work_of
from ..numpy_backend import NumPyExecutable, evaluate
from ..plan import Executable, Plan, fitted
from ..source import Scope
from .machine import cpu
from .runtime import address_of, cores, runtime
from .table import Table

C_CONTIGUOUS, F_CONTIGUOUS, OWNS_DATA, ALIGNED, WRITEABLE = 0x1, 0x2, 0x4, 0x100, 0x400  # NumPy's flags
MISFIT = 1  # see `enter` in runtime.ll
LONG_TIME = 20_000  # nanoseconds: a longer program lets other Python threads run meanwhile


def build(plan: Plan) -> Executable:
    if all(x.size and x.dtype.isnative and x.dtype.char not in "eg" for x in plan.values):
        return CpuExecutable(plan)
    return NumPyExecutable(plan)  # there is no code for empty arrays, float16 or long double


class CpuExecutable:
    """Takes a plan through every pass: lowering, tiling, fusion, memory planning and code generation.

    `enter(*inputs, *outputs)` then runs the program, and returns a status that is 0 for success. The kernels
    of single ops share an `arena`, and their spares need not own their memory.
    """

    def __init__(self, plan: Plan, arena: Array = None) -> None:
        self.plan = plan
        statements, failure = lower(plan, cpu().vector_bytes)
        self.schedule = fuse(make_stages(statements, cores()))
        self.table = table = Table(self.schedule, arena)
        self.in_place = may_overwrite(self.schedule, plan, failure)
        shared = [each for stage in self.schedule if stage.parts > 1 for each in stage.statements]
        if shared:
            runtime().start_workers()
        self.limits_blas = any(each.function == "blas" for each in shared)

        layouts = [self.layout(value, 0) for value in plan.inputs]
        flags = WRITEABLE | OWNS_DATA if arena is None else WRITEABLE
        layouts += [self.layout(value, flags) for value in plan.outputs]
        flag = address_of(failure.constant)
        # runtime.ll finds the flag just before the bases.
        self.bases = table.keep([flag, 0] + [0] * len(layouts)) + 8
        is_long = sum(map(work_of, statements)) > LONG_TIME
        self.segments = [
            runtime().function(
                np.array([table.keep(layouts), len(layouts), stages, self.bases, 0, is_long, flag], np.int64)
            )
            for stages in table.segments
        ]
        self.has_failed = failure.constant  # the tables point at it
        self.lock = threading.Lock()
        self.needs_python = bool(table.breaks) or self.limits_blas
        self.enter = self.enter_by_segments if self.needs_python else self.segments[0]

    def layout(self, value: Value, flags: int) -> list[int]:
        """Returns a `%Layout` of runtime.ll, against which an input or an output is checked on each call."""
        dtype = np.dtype(value.dtype.char)
        scalar = 0 if flags or value.shape else id(float if dtype == np.float64 else dtype.type)
        order = F_CONTIGUOUS if not flags and value in self.plan.by_columns else C_CONTIGUOUS
        return [id(dtype), scalar, value.ndim, flags | order | ALIGNED, self.table.keep(value.shape)]

    @property
    def run(self) -> Callable[..., Sequence[Array]]:
        """A generated function that allocates any missing outputs and calls `enter`."""
        scope = Scope(empty=np.empty, enter=self.enter, recover=self.recover)
        inputs = [f"x{i}" for i in range(len(self.plan.inputs))]
        outputs = [f"y{i}" for i in range(len(self.plan.outputs))]
        lines = []
        for i, (y, value) in enumerate(zip(outputs, self.plan.outputs, strict=True)):
            is_reused = i in self.in_place or i not in self.plan.replaces
            allocation = f"{y} = empty({value.shape}, {scope.name(value.dtype)})"
            lines.append(f"if {y} is None: {allocation}" if is_reused else allocation)
        lines += [
            f"if status := enter({', '.join(inputs + outputs)}):",
            f"    return recover(status, [{', '.join(inputs)}])",
            f"return ({''.join(f'{y}, ' for y in outputs)})",
        ]
        return scope.function(inputs + outputs, lines)

    def repeat(self, slots: Sequence[Array], steps: int) -> None:
        """Runs a program that needs no Python so many times.

        Each slot is an input or an output, as dense rows of which step t uses row t modulo their count.
        """
        rows = np.array([(address_of(x), len(x), x.strides[0]) for x in slots], np.int64)
        with self.lock:
            self.has_failed[...] = False
            runtime().repeat(self.table.segments[0], self.bases, address_of(rows), len(rows), steps)
            if self.has_failed:
                raise ValueError("A check on the values failed within a scan.")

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
        """Returns an input in the order in memory that the program was compiled for."""
        by_columns = value in self.plan.by_columns
        if by_columns and array.flags.c_contiguous:
            raise Misfit  # it is worth a program of its own
        return np.require(array, requirements=["F" if by_columns else "C", "A", "E"]).view(value.dtype.char)

    def enter_by_segments(self, *arrays: Any) -> int:
        """Runs the segments of machine code, and between them the steps that need NumPy."""
        if not self.lock.acquire(blocking=False):
            raise RunsPlain  # another thread has the arena
        try:
            for segment, then in itertools.zip_longest(self.segments, self.table.breaks):
                with one_blas_thread() if self.limits_blas else contextlib.nullcontext():
                    status = segment(*arrays)
                if status or then is None:
                    break
                operands = (self.array(view, arrays) for view in then.operands)
                self.array(then.target, arrays)[...] = evaluate(then.step, operands)
        finally:
            self.lock.release()
        return status

    def array(self, view: View, arrays: Sequence[Array]) -> Array:
        """Returns the view as a NumPy array, given a call's inputs and outputs."""
        buffer = view.buffer
        size = view.dtype.itemsize
        memory = buffer.constant
        if buffer.slot is not None:
            memory = np.ravel(arrays[buffer.slot], "K")
        elif buffer.is_temporary:
            memory = self.table.arena[self.table.memory.offsets[buffer] :]
        return np.ndarray(
            view.shape, view.dtype, memory, view.offset * size, [n * size for n in view.strides]
        )

    def __repr__(self) -> str:
        return listing(self.plan, self.schedule, self.table.memory.size, self.table.memory.tiles)
