"""A plan on a GPU: one launch to copy the inputs in, a CUDA graph, and one launch to copy the outputs out.

A graph's addresses are fixed, so it works in an arena of its own. Only large inputs are read where they
lie, with a graph for each set of their addresses. No input changes until the last launch.
"""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Callable, Hashable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...engine import Array
from ...engine.buffers import is_on_gpu, owns_gpu_memory
from ...ir import Value
from ...ops.conversions import on_host
from ...ops.devices import device_of, load_cupy
from ..errors import RunsPlain
from ..loops.listing import listing
from ..loops.memory import Life, pack, rounded_up
from ..loops.statements import Buffer, Statement, View
from ..numpy_backend import NumPyBackend, fitted, forward_of
from ..plan import Executable, Plan
from .kernels import ATOMIC, MOST_ARGUMENTS, TYPES, LoopWriter, Source
from .products import Blas
from .waves import THREADS, Loop, Wave, buffers_of, in_waves, schedule

LARGE_INPUT = 4 << 20  # bytes
MOST_GRAPHS = 32  # sets of addresses for one program; with others, its kernels are launched one by one
ALIGNMENT = 256  # bytes, which cuBLAS's quickest kernels need
Action = Callable[[], None]


def build(plan: Plan) -> Executable:
    if not all(value.example.size and value.dtype.name in TYPES for value in plan.values):
        return NumPyBackend(plan)  # there is no code for empty arrays or float16
    if any(step.op.name == "scatter" and step.out.dtype.name not in ATOMIC for step in plan.program.steps):
        return NumPyBackend(plan)
    return Graphs(plan)


class Card:
    """What all programs share: a stream to capture on, and cuBLAS."""

    def __init__(self, cupy: Any) -> None:
        self.cupy, self.lock = cupy, threading.RLock()
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.latest_stream: int | None = None

    @functools.cached_property
    def blas(self) -> Blas:
        return Blas(self.cupy, self.stream)

    def take_turn(self) -> None:
        """Work on one stream runs in order. Work on another could meet it in an arena."""
        if (current := self.cupy.cuda.get_current_stream().ptr) != self.latest_stream:
            self.cupy.cuda.Device().synchronize()
            self.latest_stream = current

    def issue(self, actions: Sequence[Action], keep: bool) -> Any:
        """Runs them once, which also loads their code. If they are to be kept, returns them as a graph."""
        self.cupy.cuda.get_current_stream().synchronize()
        with self.stream:
            for action in actions:
                action()
            self.stream.synchronize()
            if not keep:
                return None
            self.stream.begin_capture()
            try:
                for action in actions:
                    action()
            finally:
                graph = self.stream.end_capture()
        return graph


card = functools.cache(Card)


class Graphs:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.cupy = plan, load_cupy()
        self.card = card(self.cupy)
        self.hosted = {value for value in plan.values if device_of(value.example) == "cpu"}
        for constant in plan.values.difference(plan.inputs):
            if constant.step is None:
                constant.example = on_host(constant.example)
        self.stages, self.alarm = schedule(plan)
        self.checks, self.waves = (in_waves(kernels) for kernels in self.stages.values())
        self.large = [i for i, value in enumerate(plan.inputs) if value.example.nbytes >= LARGE_INPUT]
        self.given: list[Array] = []  # the inputs of the call in progress
        self.graphs: dict[tuple[int, ...], dict[int, Any]] = {}
        self.place_buffers()

        self.source, self.launches = Source(), 0
        self.segments: list[list[Action] | Action] = []  # a list can be captured, and the host does the rest
        self.add_waves(self.checks)
        if self.checks:
            self.segments.append(self.stop_if_alarmed)
        self.add_waves(self.waves)
        self.small = [i for i in range(len(plan.inputs)) if i not in self.large]
        self.copy_in = self.copier([(i, plan.inputs[i]) for i in self.small], inward=True)
        self.copy_out = self.copier(list(enumerate(plan.outputs, len(plan.inputs))), inward=False)
        module = self.cupy.RawModule(code=str(self.source))
        self.function = functools.cache(module.get_function)
        module.compile()

    def place_buffers(self) -> None:
        """One arena holds all but the large inputs. Those in slots are known by their slots."""
        plan, waves = self.plan, self.checks + self.waves
        lives: dict[Hashable, Life] = {}

        def keep(key: Hashable, first: int, last: int, size: int) -> None:
            known = lives.get(key, Life(first, last, 0))
            lives[key] = Life(min(first, known.first), max(last, known.last), rounded_up(size, ALIGNMENT))

        end = len(waves)
        keep(self.alarm, -1, end, 1)
        for slot, value in enumerate([*plan.inputs, *plan.outputs]):
            if slot not in self.large:
                turn = -1 if slot < len(plan.inputs) else end
                keep(slot, turn, turn, value.example.nbytes)
        for turn, wave in enumerate(waves):
            for buffer in (buffer for item in wave for buffer in buffers_of(item)):
                first, last = (turn, turn) if buffer.constant is None else (-1, end)
                if buffer.slot not in self.large:
                    keep(key_of(buffer), first, last, buffer.size * buffer.dtype.itemsize)
        self.offsets, size = pack(lives)
        self.arena = self.cupy.zeros(size, np.uint8)
        for key in lives:
            if isinstance(key, Buffer) and key.constant is not None:
                self.entries(key).set(key.constant)
        self.alarm_flag = self.entries(self.alarm)

    def entries(self, buffer: Buffer) -> Array:
        if buffer.slot in self.large:
            return self.given[buffer.slot].reshape(-1)
        start = self.offsets[key_of(buffer)]
        return self.arena[start : start + buffer.size * buffer.dtype.itemsize].view(buffer.dtype)

    def address(self, view: View) -> int:
        return self.entries(view.buffer).data.ptr + view.offset * view.dtype.itemsize

    def array(self, view: View) -> Array:
        strides = [stride * view.dtype.itemsize for stride in view.strides]
        start = self.entries(view.buffer)[view.offset :]
        return self.cupy.lib.stride_tricks.as_strided(start, view.shape, strides)

    def add_waves(self, waves: list[Wave]) -> None:
        for wave in waves:
            writers = [LoopWriter(item) for item in wave if isinstance(item, Loop)]
            for group in in_groups(writers, lambda writer: len(writer.views)):
                self.add_action(self.launcher(group))
            for item in wave:
                if isinstance(item, Statement) and item.function == "blas":
                    self.add_action(functools.partial(self.card.blas.multiply, item, self.address))
                elif isinstance(item, Statement):
                    self.segments.append(functools.partial(self.through_cupy, item))

    def add_action(self, action: Action) -> None:
        self.launches += 1
        if self.segments and isinstance(self.segments[-1], list):
            self.segments[-1].append(action)
        else:
            self.segments.append([action])

    def launcher(self, writers: list[LoopWriter]) -> Action:
        name, blocks = self.source.loops(writers), sum(writer.loop.blocks for writer in writers)
        views = [view for writer in writers for view in writer.views]
        return lambda: self.function(name)(
            (blocks,), (THREADS,), tuple(map(np.uint64, map(self.address, views)))
        )

    def copier(self, slots: list[tuple[int, Value]], inward: bool) -> Callable[[list[Array]], None]:
        items = [
            (
                self.offsets[slot],
                None if inward and self.is_number(value) else value.example.size,
                value.dtype,
            )
            for slot, value in slots
        ]
        groups = [(*self.source.copies(group, inward), len(group)) for group in in_groups(items, lambda _: 1)]

        def copy(arrays: list[Array]) -> None:
            remaining = iter(arrays)
            for name, blocks, count in groups:
                self.function(name)((blocks,), (THREADS,), (self.arena, *itertools.islice(remaining, count)))

        return copy

    def is_number(self, value: Value) -> bool:
        return value in self.hosted and not value.shape

    def stop_if_alarmed(self) -> None:
        if self.alarm_flag:
            self.alarm_flag.fill(False)
            raise RunsPlain

    def through_cupy(self, statement: Statement) -> None:
        """An op with no loop of its own runs as it would without `jit`, on the device that it would."""
        step, operands = statement.step, map(self.array, statement.operands)
        assert step is not None

        def placed(value: Value) -> Array:
            return next(operands).get()[()] if value in self.hosted else next(operands)

        args = tuple(placed(arg) if isinstance(arg, Value) else arg for arg in step.args)
        with np.errstate(all="ignore"):
            result = step.op.invoke(forward_of(step), args)
        self.array(statement.target)[...] = self.cupy.asarray(result[0] if step.op.residuals else result)

    def run(self, *arrays: Any) -> Sequence[Array]:
        plan = self.plan
        inputs = [self.on_card(array, value) for array, value in zip(arrays, plan.inputs, strict=False)]
        outputs = [
            spare if self.fits(spare, value) else self.cupy.empty(value.shape, value.dtype)
            for spare, value in zip(arrays[len(inputs) :], plan.outputs, strict=True)
        ]
        with self.card.lock:
            self.card.take_turn()
            self.given = inputs
            try:
                self.copy_in([inputs[i] for i in self.small])
                self.run_segments(tuple([inputs[i].data.ptr for i in self.large]))
                self.copy_out(outputs)
            finally:
                self.given = []
        return [
            y.get() if value in self.hosted else y for y, value in zip(outputs, plan.outputs, strict=True)
        ]

    def run_segments(self, addresses: tuple[int, ...]) -> None:
        keep = addresses in self.graphs or len(self.graphs) < MOST_GRAPHS
        graphs = self.graphs.setdefault(addresses, {}) if keep else {}
        for position, segment in enumerate(self.segments):
            if not isinstance(segment, list):
                segment()
            elif position in graphs:
                graphs[position].launch()
            else:
                graphs[position] = self.card.issue(segment, keep)

    def on_card(self, array: Any, value: Value) -> Array:
        """The input as a dense array on the GPU, or as a number to pass by value."""
        array = fitted(array, value.example)
        return array[()] if self.is_number(value) else self.cupy.asarray(array, order="C")

    def fits(self, spare: Any, value: Value) -> bool:
        is_own = is_on_gpu(spare) and owns_gpu_memory(spare) and spare.flags.c_contiguous
        return is_own and spare.shape == value.shape and spare.dtype == value.dtype

    def __str__(self) -> str:
        memory: Any = SimpleNamespace(size=self.arena.size)
        stages = {stage: kernels for stage, kernels in self.stages.items() if kernels}
        graphs = sum(isinstance(segment, list) for segment in self.segments)
        text = listing(self.plan, stages, memory).replace("through NumPy", "through CuPy")
        return f"{text}\non the GPU: {self.launches} launches in {graphs} CUDA graph{'s' * (graphs != 1)}"

    __repr__ = __str__


def key_of(buffer: Buffer) -> Hashable:
    return buffer if buffer.slot is None else buffer.slot


def in_groups(items: list[Any], arguments: Callable[[Any], int]) -> list[list[Any]]:
    """As few groups as the limit on a launch's arguments allows."""
    groups: list[list[Any]] = []
    room = 0
    for item in items:
        if arguments(item) > room:
            groups.append([])
            room = MOST_ARGUMENTS
        groups[-1].append(item)
        room -= arguments(item)
    return groups
