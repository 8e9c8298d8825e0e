"""Writes the Python around a program: check the guards, gather the inputs, run, and return the results.

For a small model this is most of a call's time, which is why it is written out for each program.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from sys import getrefcount
from typing import Any

from ...capture.threads import OtherThreads
from ...engine import Array, Tensor, current_mode
from ...engine.tensor import wrap
from ...randomness import generator
from ...trees import leaves
from ..errors import ERRSTATE, Misfit, RunsPlain, ignores_errors
from ..plan import Executable
from .guards import GONE
from .numbers import EXACT, Number, NumberTracer
from .recording import Recording
from .signature import Input, Result
from .tracers import ScalarTracer, Tracer

MISS = object()  # this program is not for this call
PLAIN = object()  # nor is any other: the plain function must run
Replay = Callable[[tuple[Any, ...], dict[str, Any]], Any]


def write_replay(recording: Recording, executable: Executable) -> Replay:
    """The function that makes a compiled call. It returns the call's result, MISS or PLAIN."""
    return Writer(recording).replay(executable)


def write_plain(recording: Recording) -> Replay:
    """Recognises the calls that are like this one, which cannot be compiled."""
    writer = Writer(recording)
    tests = [guard.test for guard in recording.guards.tests]
    tests += [f"thread_count() == {threading.active_count()}"] * bool(recording.other_threads)
    for site in recording.guards.sites:
        if isinstance(site.value, Tensor):
            tests.append(f"isinstance({site.expression}, Tensor)")
            tests.append(f"graph_state({site.expression}) == {graph_state(site.value)!r}")
    return writer.scope.function(["args", "kwargs"], [*writer.guarded(map(unless, tests)), "return PLAIN"])


def unless(test: str) -> str:
    return f"if not ({test}): return MISS"


def is_exact(whole: str) -> str:
    """The test that float64 holds this integer exactly."""
    return f"{-EXACT} < {whole} < {EXACT}"


class Writer:
    """Collects the lines of one replay. In them x0 is an input, y0 an output and n0 a Python number."""

    def __init__(self, recording: Recording) -> None:
        self.recording, self.scope = recording, recording.guards.scope
        helpers = (
            Misfit,
            Tensor,
            generator,
            getrefcount,
            wrap,
            graph_state,
            unsettled,
            settle,
            ignores_errors,
            rewind,
        )
        self.scope.update({helper.__name__: helper for helper in helpers})
        self.scope.update(current_mode=current_mode, MISS=MISS, PLAIN=PLAIN, GONE=GONE)
        self.scope.update(errstate=ERRSTATE.get, thread_count=threading.active_count)
        self.variables = {input: f"x{i}" for i, input in enumerate(recording.inputs)}
        self.made: dict[Result, str] = {}
        self.numbers: dict[Number, str] = {
            input.given._number: x for input, x in self.variables.items() if type(input.given) is NumberTracer
        }
        self.lines: list[str] = []

    def guarded(self, lines: Iterable[str]) -> list[str]:
        """The check of the mode, and then these lines, in which a place that has gone is a MISS."""
        mode = f"if {'not ' * current_mode().tracking}mode.tracking: return MISS"
        start = ["mode = current_mode()", "if mode.interpreter is not None: return PLAIN", mode]
        return [*start, "try:", *(f"    {line}" for line in lines), "except GONE:", "    return MISS"]

    def replay(self, executable: Executable) -> Replay:
        recording = self.recording
        checks = [
            *self.first_shape(),
            *(unless(guard.test) for guard in recording.guards.tests + recording.built_in),
        ]
        for input in recording.inputs:
            checks += self.fetch(input)
        self.lines = checks + self.distinctness()
        self.check_numbers()
        self.lines = self.guarded(self.lines)
        self.lines.append("if errstate(None) is not None and not ignores_errors(): return PLAIN")
        numbers = {x: self.expression_for(x.new_number) for x in recording.inputs if x.new_number is not None}
        for part in leaves(recording.result):
            if isinstance(part, Number):
                self.number(part)  # it may raise, so it comes before anything is changed
        self.run(executable)
        result = self.expression_for(recording.result)
        self.lines += [f"{input.sites[0].expression} = {number}" for input, number in numbers.items()]
        for input in recording.inputs:
            self.commit(input)
        self.lines.append(f"return {result}")
        return self.scope.function(["args", "kwargs"], self.lines)

    def first_shape(self) -> list[str]:
        """The program checks all shapes, but this one tells most programs of a function apart at once."""
        for input in self.recording.inputs:
            site = input.sites[0]
            if site.is_argument and input.value.shape:
                array = site.expression + "._array" * input.is_tensor
                return [unless(f"{array}.shape == {input.value.shape}")]
        return []

    def is_pinned(self, input: Input) -> bool:
        """A tensor that the function changes, and reaches by name, must stay the same object."""
        return input.is_affected and not all(site.is_argument for site in input.sites)

    def fetch(self, input: Input) -> list[str]:
        """The lines that read an input, and check that it is of the kind that was recorded."""
        x, (first, *others) = self.variables[input], input.sites
        lines = [f"{x} = {first.expression}"]
        if self.is_pinned(input):
            tests = [f"{x} is {self.scope.name(first.value)}"]
        else:
            tests = [f"type({x}) is {self.scope.name(type(first.value))}"]
        if type(first.value) is int:
            tests.append(is_exact(x))
        tests += [f"{site.expression} is {x}" for site in others]
        lines.append(unless(" and ".join(tests)))
        if not input.is_tensor:
            return lines
        if input.use.written:
            lines.append(f"if not ({x}._settled or settle({x})): return PLAIN")
        kind = graph_state(first.value)
        quick = {"untracked": f"{x}._node is None", "leaf": f"{x}._node and {x}._node.op is None"}
        lines.append(unless(quick.get(kind, f"graph_state({x}) == {kind!r}")))
        if input.use.grad_read:
            lines.append(unless(f"{x}._grad is {'None' if input.use.grad is None else 'not None'}"))
        return lines

    def distinctness(self) -> list[str]:
        """Tensors that were two when recorded may be one now, unless the function changes either."""
        tensors = [input for input in self.recording.inputs if input.is_tensor]
        pinned = self.scope.name(frozenset(id(input.given) for input in tensors if self.is_pinned(input)))
        loose = [input for input in tensors if not self.is_pinned(input)]
        ids = [f"id({self.variables[input]})" for input in loose]
        lines = []
        if any(input.is_affected for input in loose):
            lines.append(unless(f"len({{{', '.join(ids)}}}) == {len(ids)}"))
        if len(loose) < len(tensors):
            lines += [unless(f"{each} not in {pinned}") for each in ids]
        return lines

    def check_numbers(self) -> None:
        """Adds the lines that compute numbers again in Python, and compare them with the recorded ones."""
        for number in dict.fromkeys(self.recording.numbers):
            n, kind = self.number(number), type(number.value)
            if number.is_fixed:
                self.lines.append(unless(self.recording.guards.test_for(n, number.value)))
            else:
                self.lines.append(
                    unless(f"type({n}) is {kind.__name__}" + f" and {is_exact(n)}" * (kind is int))
                )

    def run(self, executable: Executable) -> None:
        """Adds the lines that call the program."""
        recording, variables = self.recording, self.variables
        written = f"({''.join(f'{x}, ' for input, x in variables.items() if input.use.written)})"
        outputs = [f"y{i}" for i in range(len(recording.plan.outputs))]
        arrays, spares = [], ["None"] * len(outputs)
        for input, x in variables.items():
            if not input.is_tensor:
                arrays.append(f"float({x})" if type(input.sites[0].value) is int else x)
            elif input.use.written:
                arrays.append(f"{x}._array")
            else:
                arrays.append(f"{x}._array if {x}._settled else unsettled({x}, {written})")
        arrays += [f"{x}._grad" for input, x in variables.items() if input.use.grad is not None]
        for input, x in variables.items():
            # An array that only its tensor holds may take the new values. See `buffers.is_private`.
            reusable = {"value": "_array"} if input.use.grad_read else {"value": "_array", "grad": "_grad"}
            for part, attribute in reusable.items():
                if (position := recording.positions.get((input, part))) is not None:
                    spares[position], old = outputs[position], f"{x}.{attribute}"
                    self.lines.append(f"{outputs[position]} = {old} if getrefcount({old}) == 2 else None")
        draws = any(step.op.random for step in recording.plan.program.steps)
        self.lines += [
            *["drawn = generator().bit_generator.state"] * draws,
            "try:",
            f"    [{', '.join(outputs)}] = {self.scope.name(executable.run)}({', '.join(arrays + spares)})",
            "except Exception as error:",
            *["    rewind(drawn)"] * draws,
            "    return MISS if isinstance(error, Misfit) else PLAIN",
        ]

    def commit(self, input: Input) -> None:
        """Adds the lines that give a tensor its new values and gradient."""
        x, positions = self.variables[input], self.recording.positions
        if input.new_value is not None:
            self.lines.append(
                f"{x}._array = y{positions[input, 'value']}; {x}._version += 1; {x}._constant = None"
            )
        if input.new_grad is not None:
            # As in the plain call, whoever holds a gradient that is added to sees the sum.
            in_place = input.use.grad is not None and not input.use.grad_replaced
            self.lines.append(f"{x}._grad{'[...]' * in_place} = y{positions[input, 'grad']}")
        elif input.use.grad_replaced:
            self.lines.append(f"{x}._grad = None")

    def expression_for(self, part: Any) -> str:
        """The expression for a part of the result."""
        if isinstance(part, dict):
            pairs = [f"{self.scope.name(key)}: {self.expression_for(x)}" for key, x in part.items()]
            return f"{{{', '.join(pairs)}}}"
        if isinstance(part, list | tuple):
            items = "".join(f"{self.expression_for(x)}, " for x in part)
            if hasattr(part, "_make"):
                return f"{self.scope.name(type(part))}({items})"
            return f"[{items}]" if isinstance(part, list) else f"({items})"
        if isinstance(part, Input):
            return self.variables[part]
        if isinstance(part, Number):
            return self.number(part)
        if not isinstance(part, Result):
            return self.scope.name(part)
        if part.grad_of is not None:
            return f"{self.variables[part.grad_of]}._grad"
        if part not in self.made:
            self.made[part] = y = f"y{self.recording.positions[part]}"
            if part.kind is ScalarTracer:
                self.lines.append(f"{y} = {y}[()]")
            elif not issubclass(part.kind, Tracer):
                self.lines.append(f"{y} = wrap({y}, {self.scope.name(part.node)})")
                self.lines += [f"{y}._name = {self.scope.name(part.name)}"] * (part.name is not None)
        return self.made[part]

    def number(self, number: Number) -> str:
        """Arithmetic on Python numbers is done again by Python, which keeps their types."""
        if number not in self.numbers:
            operands = ", ".join(map(self.expression_for, number.operands))
            self.numbers[number] = f"n{len(self.numbers)}"
            self.lines.append(f"{self.numbers[number]} = {self.scope.name(number.function)}({operands})")
        return self.numbers[number]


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


def unsettled(tensor: Tensor, written: tuple[Tensor, ...]) -> Array:
    """The values of a slice, or of a tensor whose .data is on loan."""
    node, array = tensor._node, tensor._read()
    view = tensor._view
    if tensor._node is not node or (view is not None and any(view.root is other for other in written)):
        raise RunsPlain
    return array
