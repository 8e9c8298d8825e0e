"""A plan on a GPU: one launch to copy the inputs in, a CUDA graph, and one launch to copy the outputs out.

A graph's addresses are fixed, so it works in an arena of its own. Only large inputs are read where they
lie, with a graph for each set of their addresses. No input changes until the last launch.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ...engine import Array, op_of
from ...engine.buffers import are_alike, is_on_gpu, owns_gpu_memory
from ...ir import Value
from ...ops.conversions import on_host
from ...ops.devices import device_of, load_cupy
from ...ops.indexing import scatter
from ..errors import RunsPlain
from ..loops.listing import listing
from ..loops.memory import Life, pack, rounded_up, stored
from ..loops.statements import Buffer, Statement, View
from ..numpy_backend import NumPyExecutable, evaluate
from ..plan import Executable, Plan, fitted
from .kernels import ATOMIC, MOST_ARGUMENTS, TYPES, LoopWriter, Source
from .launch_groups import THREADS, LaunchGroup, Loop, kernel_of, launch_groups, schedule
from .products import Blas

LARGE_INPUT = 4 << 20  # bytes
MOST_GRAPHS = 32  # sets of addresses for one program; with others, its kernels are launched one by one
ALIGNMENT = 256  # bytes, which cuBLAS's quickest kernels need
Action = Callable[[], None]


def build(plan: Plan) -> Executable:
    """There are no kernels for empty arrays, for float16, or for scatters that CUDA cannot add atomically."""
    scattered = [step.out for step in plan.program.steps if step.op is op_of(scatter)]
    has_types = all(value.size and value.dtype.name in TYPES for value in plan.values)
    if has_types and all(value.dtype.name in ATOMIC for value in scattered):
        return CudaExecutable(plan)
    return NumPyExecutable(plan)


class Device:
    """What all programs share: a stream to capture on, and cuBLAS."""

    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy
        self.lock = threading.RLock()
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.latest_stream: int | None = None

    @functools.cached_property
    def blas(self) -> Blas:
        return Blas(self.cupy, self.stream)

    def take_turn(self) -> None:
        """Waits for the GPU if the caller's stream has changed, since two streams could use one arena."""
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


device = functools.cache(Device)


class CudaExecutable:
    """A plan as CUDA kernels.

    `segments` lists its work in order. A list of launches is captured as a CUDA graph on its first run, and
    replayed from then on. Any other segment needs the host: it checks the failure flag, or calls CuPy.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.cupy = load_cupy()
        self.device = device(self.cupy)
        self.hosted = {value for value in plan.values if device_of(value.example) == "cpu"}
        for constant in plan.values.difference(plan.inputs):
            if constant.step is None:
                constant.example = on_host(constant.example)
        self.stages, self.failure = schedule(plan)
        self.checks, self.groups = (launch_groups(kernels) for kernels in self.stages.values())
        self.large = [i for i, value in enumerate(plan.inputs) if value.example.nbytes >= LARGE_INPUT]
        self.given: list[Array] = []  # the inputs of the call in progress
        self.graphs: dict[tuple[int, ...], dict[int, Any]] = {}
        self.place_buffers()

        self.source = Source()
        self.launches = 0
        self.segments: list[list[Action] | Action] = []  # a list can be captured, and the host does the rest
        self.add_groups(self.checks)
        if self.checks:
            self.segments.append(self.stop_if_failed)
        self.add_groups(self.groups)
        self.small = [i for i in range(len(plan.inputs)) if i not in self.large]
        self.copy_in = self.copier([(i, plan.inputs[i]) for i in self.small], inward=True)
        self.copy_out = self.copier(list(enumerate(plan.outputs, len(plan.inputs))), inward=False)
        module = self.cupy.RawModule(code=str(self.source))
        self.function = functools.cache(module.get_function)
        module.compile()

    def place_buffers(self) -> None:
        """Allocates one arena for all but the large inputs, and uploads the constants."""
        plan = self.plan
        groups = self.checks + self.groups
        lives: dict[Hashable, Life] = {}

        def keep(key: Hashable, first: int, last: int, size: int) -> None:
            known = lives.get(key, Life(first, last, 0))
            lives[key] = Life(min(first, known.first), max(last, known.last), rounded_up(size, ALIGNMENT))

        end = len(groups)
        keep(self.failure, -1, end, 1)
        for slot, value in enumerate([*plan.inputs, *plan.outputs]):
            if slot not in self.large:
                turn = -1 if slot < len(plan.inputs) else end
                keep(slot, turn, turn, value.example.nbytes)
        for turn, group in enumerate(groups):
            for buffer in (buffer for item in group for buffer in stored(kernel_of(item))):
                first, last = (turn, turn) if buffer.constant is None else (-1, end)
                if buffer.slot not in self.large:
                    keep(key_of(buffer), first, last, buffer.nbytes)
        self.offsets, size = pack(lives)
        self.arena = self.cupy.zeros(size, np.uint8)
        for key in lives:
            if isinstance(key, Buffer) and key.constant is not None:
                self.entries(key).set(key.constant)
        self.failure_flag = self.entries(self.failure)

    def entries(self, buffer: Buffer) -> Array:
        """Returns a buffer as a flat array on the GPU."""
        if buffer.slot in self.large:
            return self.given[buffer.slot].reshape(-1)
        start = self.offsets[key_of(buffer)]
        return self.arena[start : start + buffer.nbytes].view(buffer.dtype)

    def address(self, view: View) -> int:
        return self.entries(view.buffer).data.ptr + view.offset * view.dtype.itemsize

    def array(self, view: View) -> Array:
        """Returns a view as an array on the GPU."""
        strides = [stride * view.dtype.itemsize for stride in view.strides]
        start = self.entries(view.buffer)[view.offset :]
        return self.cupy.lib.stride_tricks.as_strided(start, view.shape, strides)

    def add_groups(self, groups: list[LaunchGroup]) -> None:
        """Adds one launch for the loops of each group, and then its calls of cuBLAS and CuPy."""
        for group in groups:
            writers = [LoopWriter(item) for item in group if isinstance(item, Loop)]
            for launch in split_for_launches(writers):
                self.add_action(self.launcher(launch))
            for item in group:
                match item:
                    case Statement(function="blas"):
                        self.add_action(functools.partial(self.device.blas.multiply, item, self.address))
                    case Statement():
                        self.segments.append(functools.partial(self.through_cupy, item))

    def add_action(self, action: Action) -> None:
        """Adds a launch to the last graph, or starts a new graph after work on the host."""
        self.launches += 1
        if self.segments and isinstance(self.segments[-1], list):
            self.segments[-1].append(action)
        else:
            self.segments.append([action])

    def launcher(self, writers: list[LoopWriter]) -> Action:
        """Returns a function that launches these loops as one kernel."""
        name = self.source.loops(writers)
        blocks = sum(writer.loop.blocks for writer in writers)
        views = [view for writer in writers for view in writer.views]
        return lambda: self.function(name)(
            (blocks,), (THREADS,), tuple(map(np.uint64, map(self.address, views)))
        )

    def copier(self, slots: list[tuple[int, Value]], inward: bool) -> Callable[[list[Array]], None]:
        """Returns a function that copies arrays into these slots of the arena, or out of them."""
        items = [
            (
                self.offsets[slot],
                None if inward and self.is_number(value) else value.size,
                value.dtype,
            )
            for slot, value in slots
        ]
        parts = [slice(start, start + MOST_ARGUMENTS) for start in range(0, len(items), MOST_ARGUMENTS)]
        kernels = [(part, *self.source.copies(items[part], inward)) for part in parts]

        def copy(arrays: list[Array]) -> None:
            for part, name, blocks in kernels:
                self.function(name)((blocks,), (THREADS,), (self.arena, *arrays[part]))

        return copy

    def is_number(self, value: Value) -> bool:
        return value in self.hosted and not value.shape

    def stop_if_failed(self) -> None:
        if self.failure_flag:
            self.failure_flag.fill(False)
            raise RunsPlain

    def through_cupy(self, statement: Statement) -> None:
        """Runs an op that has no loop as it would run without `jit`, and on the same device."""
        step = statement.step
        assert step is not None
        operands = zip(map(self.array, statement.operands), step.operands, strict=True)
        result = evaluate(step, (x.get()[()] if value in self.hosted else x for x, value in operands))
        self.array(statement.target)[...] = self.cupy.asarray(result)

    def run(self, *arrays: Any) -> Sequence[Array]:
        plan = self.plan
        inputs = [self.on_device(array, value) for array, value in zip(arrays, plan.inputs, strict=False)]
        outputs = [
            spare if self.fits(spare, value) else self.cupy.empty(value.shape, value.dtype)
            for spare, value in zip(arrays[len(inputs) :], plan.outputs, strict=True)
        ]
        with self.device.lock:
            self.device.take_turn()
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
        """Runs the program with the graphs that were captured for these addresses of the large inputs."""
        keep = addresses in self.graphs or len(self.graphs) < MOST_GRAPHS
        graphs = self.graphs.setdefault(addresses, {}) if keep else {}
        for position, segment in enumerate(self.segments):
            if not isinstance(segment, list):
                segment()
            elif position in graphs:
                graphs[position].launch()
            else:
                graphs[position] = self.device.issue(segment, keep)

    def on_device(self, array: Any, value: Value) -> Array:
        """Returns the input as a dense array on the GPU, or as a number to pass by value."""
        array = fitted(array, value.example)
        return array[()] if self.is_number(value) else self.cupy.asarray(array, order="C")

    def fits(self, spare: Any, value: Value) -> bool:
        """Whether a spare array may be overwritten with this output."""
        is_own = is_on_gpu(spare) and owns_gpu_memory(spare) and spare.flags.c_contiguous
        return is_own and are_alike(spare, value)

    def __repr__(self) -> str:
        stages = {stage: kernels for stage, kernels in self.stages.items() if kernels}
        graphs = sum(isinstance(segment, list) for segment in self.segments)
        text = listing(self.plan, stages, self.arena.size, {}).replace("through NumPy", "through CuPy")
        return f"{text}\non the GPU: {self.launches} launches in {graphs} CUDA graph{'s' * (graphs != 1)}"


def key_of(buffer: Buffer) -> Hashable:
    """Inputs and outputs are known by their slots, since they have room even if no kernel uses them."""
    return buffer if buffer.slot is None else buffer.slot


def split_for_launches(writers: list[LoopWriter]) -> list[list[LoopWriter]]:
    """Returns the loops in as few lists as the limit on a launch's arguments allows."""
    groups: list[list[LoopWriter]] = []
    room = 0
    for writer in writers:
        if len(writer.views) > room:
            groups.append([])
            room = MOST_ARGUMENTS
        groups[-1].append(writer)
        room -= len(writer.views)
    return groups
