"""Writes the Python around a program: check the guards, gather the inputs, run, and return the results.

For a small model this is most of a call's time, which is why it is written out for each program.
"""

import threading
from collections.abc import Callable
from sys import getrefcount
from typing import Any

from ...capture.threads import OtherThreads
from ...engine import Array, Tensor, current_mode, wrap
from ...randomness import generator
from ..errors import ERRSTATE, Misfit, RunsPlain, ignores_errors
from ..plan import Executable, Plan
from .guards import GONE
from .inputs import Input
from .numbers import EXACT, Number
from .recording import Recording

MISS = object()  # this program is not for this call
PLAIN = object()  # nor is any other: the plain function must run
Replay = Callable[[tuple[Any, ...], dict[str, Any]], Any]


def write_plain(recording: Recording) -> Replay:
    """Recognises the calls that are like this one, which cannot be compiled."""
    writer = Writer(recording)
    if recording.other_threads:
        writer.require(f"thread_count() == {threading.active_count()}")
    for site in recording.guards.sites:
        if isinstance(site.value, Tensor):
            x = site.expression
            writer.require(f"isinstance({x}, Tensor) and graph_state({x}) == {graph_state(site.value)!r}")
    writer.end_checks()
    return writer.function(["return PLAIN"])


class Writer:
    """Collects the lines of one replay. In them x0 is an input, y0 an output and n0 a Python number."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.inputs = recording.inputs
        self.name = recording.guards.name
        self.lines: list[str] = []
        self.computed: set[Number] = set()
        self.require(*recording.guards.tests)

    def write(self, *lines: str) -> None:
        self.lines += lines

    def require(self, *tests: str) -> None:
        self.lines += [f"if not ({test}): return MISS" for test in tests]

    def require_type(self, x: str, example: Any) -> None:
        """An integer must also be one that float64 holds exactly."""
        self.require(f"type({x}) is {self.name(type(example))}")
        if type(example) is int:
            self.require(f"{-EXACT} < {x} < {EXACT}")

    def end_checks(self) -> None:
        """Puts the check of the mode before the lines so far. In those, a place that has gone is a MISS."""
        self.lines = [
            "mode = current_mode()",
            "if mode.interpreter is not None: return PLAIN",
            f"if {'not ' if current_mode().tracking else ''}mode.tracking: return MISS",
            "try:",
            *(f"    {line}" for line in self.lines),
            "except GONE:",
            "    return MISS",
        ]

    def function(self, ending: list[str]) -> Replay:
        """Compiles the lines as a function that ends with these."""
        scope = self.recording.guards.scope
        scope.update(
            Misfit=Misfit, Tensor=Tensor, GONE=GONE, MISS=MISS, PLAIN=PLAIN, current_mode=current_mode,
            errstate=ERRSTATE.get, generator=generator, getrefcount=getrefcount, graph_state=graph_state,
            ignores_errors=ignores_errors, rewind=rewind, settle=settle, thread_count=threading.active_count,
            unsettled=unsettled, wrap=wrap,
        )  # fmt: skip
        return scope.function(["args", "kwargs"], self.lines + ending)

    def replay(self, plan: Plan, executable: Executable) -> Replay:
        """The function that makes a compiled call. It returns the call's result, MISS or PLAIN."""
        recording = self.recording
        self.require(*recording.built_in)
        for input in self.inputs:
            self.fetch(input)
        self.check_distinctness()
        for number in dict.fromkeys(recording.numbers):
            if number.is_fixed:
                self.require(recording.guards.test_for(self.expression_for(number), number.value))
            else:
                self.require_type(self.expression_for(number), number.value)
        self.end_checks()
        self.write("if errstate(None) is not None and not ignores_errors(): return PLAIN")
        # Arithmetic on numbers may raise, so its lines come before anything is changed.
        updates = [
            f"{x.site.expression} = {self.expression_for(x.new_number)}"
            for x in self.inputs
            if x.new_number is not None
        ]
        self.run(plan, executable)
        self.lines += updates
        for input in self.inputs:
            self.commit(input)
        return self.function(recording.ending)

    def fetch(self, input: Input) -> None:
        """Adds the lines that read an input, and check that it is of the kind that was recorded."""
        x = input.variable
        held = input.site.value
        self.write(f"{x} = {input.site.expression}")
        if input.is_pinned:
            self.require(f"{x} is {self.name(held)}")
        else:
            self.require_type(x, held)
        self.require(*(f"{site.expression} is {x}" for site in input.sites[1:]))
        if input.written:
            self.write(f"if not ({x}._settled or settle({x})): return PLAIN")
        if input.is_tensor:
            kind = graph_state(held)
            quick = {"untracked": f"{x}._node is None", "leaf": f"{x}._node and {x}._node.op is None"}
            self.require(quick.get(kind, f"graph_state({x}) == {kind!r}"))
        if input.grad_read:
            self.require(f"{x}._grad is {'not None' if input.grad else 'None'}")

    def check_distinctness(self) -> None:
        """Tensors that were two when recorded may be one now, unless the function changes either."""
        pinned = {id(input.given) for input in self.inputs if input.is_pinned}
        loose = [input for input in self.inputs if input.is_tensor and not input.is_pinned]
        ids = [f"id({input.variable})" for input in loose]
        if any(input.is_affected for input in loose):
            self.require(f"len({{{', '.join(ids)}}}) == {len(ids)}")
        if pinned:
            self.require(*(f"{each} not in {self.name(pinned)}" for each in ids))

    def run(self, plan: Plan, executable: Executable) -> None:
        """Adds the lines that call the program."""
        written = f"[{', '.join(input.variable for input in self.inputs if input.written)}]"
        outputs = [f"y{i}" for i in range(len(plan.outputs))]
        arrays = []
        spares = ["None"] * len(outputs)
        for input in self.inputs:
            x = input.variable
            if not input.is_tensor:
                arrays.append(f"float({x})" if type(input.site.value) is int else x)
            elif input.written:
                arrays.append(f"{x}._array")
            else:
                arrays.append(f"{x}._array if {x}._settled else unsettled({x}, {written})")
            # An array that only its tensor holds may take the new values. See `buffers.is_private`.
            for position, old in (
                (input.value_at, f"{x}._array"),
                (None if input.grad_read else input.grad_at, f"{x}._grad"),
            ):
                if position is not None:
                    spares[position] = outputs[position]
                    self.write(f"y{position} = {old} if getrefcount({old}) == 2 else None")
        arrays += [f"{input.variable}._grad" for input in self.inputs if input.grad]
        draws = any(step.op.random for step in plan.program.steps)
        self.write(
            "drawn = generator().bit_generator.state" if draws else "",
            "try:",
            f"    [{', '.join(outputs)}] = {self.name(executable.run)}({', '.join(arrays + spares)})",
            "except Exception as error:",
            "    rewind(drawn)" if draws else "",
            "    return MISS if isinstance(error, Misfit) else PLAIN",
        )

    def commit(self, input: Input) -> None:
        """Adds the lines that give a tensor its new values and gradient."""
        x = input.variable
        if input.written:
            self.write(f"{x}._array = y{input.value_at}; {x}._version += 1; {x}._constant = None")
        if input.grad_at is not None:
            # As in the plain call, whoever holds a gradient that is added to sees the sum.
            in_place = input.grad is not None and not input.grad_replaced
            self.write(f"{x}._grad{'[...]' if in_place else ''} = y{input.grad_at}")
        elif input.grad_replaced:
            self.write(f"{x}._grad = None")

    def expression_for(self, number: Any) -> str:
        """Returns a number's name, after adding any lines that compute it. Python keeps the types right."""
        if not isinstance(number, Number):
            return self.name(number)
        if number.function and number not in self.computed:
            self.computed.add(number)
            operands = ", ".join(map(self.expression_for, number.operands))
            self.write(f"{number.variable} = {self.name(number.function)}({operands})")
        return number.variable


def rewind(state: dict[str, Any]) -> None:
    """Takes back the draws of a program that has failed, unless another thread may have drawn as well."""
    if threading.active_count() == 1 or not OtherThreads():
        generator().bit_generator.state = state


def graph_state(tensor: Tensor) -> str:
    """The tensor's part in a graph."""
    node = tensor._node if tensor.requires_grad else None
    if node is None:
        return "untracked"
    if node.op is None:
        return "leaf"
    return "computed" if node.edges else "finished" if node.finished else "freed"


def settle(tensor: Tensor) -> bool:
    """Whether a tensor can be given new values without anyone else having to see them."""
    return tensor._view is None and not tensor._on_loan()


def unsettled(tensor: Tensor, written: list[Tensor]) -> Array:
    """The values of a slice, or of a tensor whose .data is on loan."""
    node = tensor._node
    array = tensor._read()
    view = tensor._view
    if tensor._node is not node or (view is not None and any(view.root is other for other in written)):
        raise RunsPlain
    return array
