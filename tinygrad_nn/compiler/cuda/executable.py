"""A plan on a GPU: one launch to copy the inputs in, a CUDA graph, and one launch to copy the outputs out.

A graph's addresses are fixed, so it works in an arena of its own. Only large inputs are read where they
lie, with a graph for each set of their addresses. No input changes until the last launch.
"""

import threading
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from ...engine import Array, are_alike, is_on_gpu, op_of, owns_gpu_memory
from ...ir import Value
from ...ops.conversions import on_host
from ...ops.devices import device_of, load_cupy
from ...ops.indexing import scatter
from ..errors import RunsPlain
from ..loops.fusion import Kernel
from ..loops.listing import listing
from ..loops.memory import lives_in, pack
from ..loops.statements import Buffer, Statement, View
from ..numpy_backend import NumPyExecutable, evaluate
from ..plan import Executable, Plan, fitted
from .kernels import ATOMIC, MOST_ARGUMENTS, TYPES, Launch, LoopWriter, Source
from .products import Blas
from .scheduling import Loop, loops_for, schedule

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

    @cached_property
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


device = cache(Device)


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
        self.stages, failure = schedule(plan)
        checks, others = (
            [x for kernel in stage for x in loops_for(kernel)] for stage in self.stages.values()
        )
        self.large = [i for i, value in enumerate(plan.inputs) if value.example.nbytes >= LARGE_INPUT]
        self.numbers = {i for i, value in enumerate(plan.inputs) if value in self.hosted and not value.shape}
        self.given: list[Array] = []  # the inputs of the call in progress
        self.graphs: dict[tuple[int, ...], dict[int, Any]] = {}
        self.place_buffers(checks + others)

        self.source = Source()
        self.segments: list[Any] = [[]]
        self.add_kernels(checks)
        if checks:
            self.segments += [partial(stop_if_set, self.entries(failure)), []]
        self.add_kernels(others)
        self.segments = list(filter(None, self.segments))
        slots = [buffer for buffer in self.offsets if buffer.slot is not None]
        self.copy_in = self.copier([x for x in slots if x.slot < len(plan.inputs)], inward=True)
        self.copy_out = self.copier([x for x in slots if x.slot >= len(plan.inputs)], inward=False)
        self.source.compile(self.cupy)

    def place_buffers(self, kernels: list[Kernel]) -> None:
        """Allocates one arena for all but the large inputs, and uploads the constants."""
        lives = {
            buffer: life if buffer.is_temporary else life._replace(first=0, last=len(kernels))
            for buffer, life in lives_in(kernels).items()
            if buffer.slot not in self.large
        }
        self.offsets, size = pack(lives, ALIGNMENT)
        self.arena = self.cupy.zeros(size, np.uint8)
        for buffer in lives:
            if buffer.constant is not None:
                self.entries(buffer).set(buffer.constant)

    def entries(self, buffer: Buffer) -> Array:
        """Returns a buffer as a flat array on the GPU."""
        if buffer.slot in self.large:
            return self.given[buffer.slot].reshape(-1)
        return self.arena[self.offsets[buffer] :][: buffer.nbytes].view(buffer.dtype)

    def address(self, view: View) -> int:
        return self.entries(view.buffer).data.ptr + view.offset * view.dtype.itemsize

    def array(self, view: View) -> Array:
        """Returns a view as an array on the GPU."""
        strides = [stride * view.dtype.itemsize for stride in view.strides]
        start = self.entries(view.buffer)[view.offset :]
        return self.cupy.lib.stride_tricks.as_strided(start, view.shape, strides)

    def add_kernels(self, kernels: list[Kernel]) -> None:
        """Adds a launch for each loop, and a call of cuBLAS or CuPy for each other kernel."""
        for kernel in kernels:
            if isinstance(kernel, Loop):
                writer = LoopWriter(kernel)
                self.segments[-1].append(partial(self.launch, self.source.loop(writer), list(writer.views)))
            elif kernel.first.function == "blas":
                self.segments[-1].append(partial(self.device.blas.multiply, kernel.first, self.address))
            else:
                self.segments += [partial(self.through_cupy, kernel.first), []]

    def launch(self, kernel: Launch, views: list[View]) -> None:
        kernel(*(np.uint64(self.address(view)) for view in views))

    def copier(self, buffers: list[Any], inward: bool) -> Callable[[list[Array]], None]:
        """Returns a function that copies into these buffers or out of them, given an array for each slot."""
        kernels = []
        for start in range(0, len(buffers), MOST_ARGUMENTS):
            part = buffers[start : start + MOST_ARGUMENTS]
            kernels.append((self.source.copies(part, self.offsets, inward, self.numbers), part))

        def copy(arrays: list[Array]) -> None:
            for kernel, part in kernels:
                kernel(self.arena, *[arrays[buffer.slot] for buffer in part])

        return copy

    def through_cupy(self, statement: Statement) -> None:
        """Runs an op that has no loop as it would run without `jit`, and on the same device."""
        step = statement.step
        assert step is not None
        operands = zip(map(self.array, statement.operands), step.operands, strict=True)
        result = evaluate(step, (x.get()[()] if value in self.hosted else x for x, value in operands))
        self.array(statement.target)[...] = self.cupy.asarray(result)

    def run(self, *arrays: Any) -> Sequence[Array]:
        plan = self.plan
        inputs = []
        for i, value in enumerate(plan.inputs):
            array = fitted(arrays[i], value.example)
            inputs.append(array[()] if i in self.numbers else self.cupy.asarray(array, order="C"))
        outputs = [
            spare if fits(spare, value) else self.cupy.empty(value.shape, value.dtype)
            for spare, value in zip(arrays[len(inputs) :], plan.outputs, strict=True)
        ]
        with self.device.lock:
            self.device.take_turn()
            self.given = inputs
            try:
                self.copy_in(inputs)
                self.run_segments(tuple([inputs[i].data.ptr for i in self.large]))
                self.copy_out(inputs + outputs)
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

    def __repr__(self) -> str:
        stages = {stage: kernels for stage, kernels in self.stages.items() if kernels}
        graphs = [len(segment) for segment in self.segments if isinstance(segment, list)]
        text = listing(self.plan, stages, self.arena.size, {}).replace("through NumPy", "through CuPy")
        plural = "" if len(graphs) == 1 else "s"
        return f"{text}\non the GPU: {sum(graphs)} launches in {len(graphs)} CUDA graph{plural}"


def fits(spare: Any, value: Value) -> bool:
    """Whether a spare array may be overwritten with this output."""
    return (
        is_on_gpu(spare) and owns_gpu_memory(spare) and spare.flags.c_contiguous and are_alike(spare, value)
    )


def stop_if_set(flag: Array) -> None:
    if flag:
        flag.fill(False)
        raise RunsPlain
