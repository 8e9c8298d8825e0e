"""The recorder for `jit`. It also notes what is written, and refuses what a replay would get wrong."""

import weakref
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ...capture.instructions import unmonitored
from ...capture.reads import Reads
from ...engine import (
    Array,
    Function,
    Interpreter,
    Mode,
    Op,
    Tensor,
    are_alike,
    current_mode,
    is_array,
    op_of,
    real_array,
    tracking,
    wrap,
)
from ...ir import Step, Value
from ...ir.simplify import simplify
from ...ops.devices import device_of, transfer
from ...ops.elementwise import identity
from ...ops.indexing import setitem
from ...trees import leaves
from ..errors import RunsPlain, at_users_line, ignores_errors
from ..plan import Plan
from .abstract_values import AbstractRecorder, abstract
from .inputs import Input
from .numbers import NumberTracer, guarded, is_integer_tracer, with_numbers_cast
from .tracers import DataOf, ScalarTracer, Tracer, data_of, new_tracer

REFUSALS = {
    "a branch": "A branch depends on a tensor's value, so a recording would hold only the branch that was "
    "taken this time. Write np.where(condition, a, b), or make the choice outside the compiled function.",
    "item": "item() takes a value out of the recording, so every later call would reuse this value. Return "
    "the tensor, and call item() on the result.",
    "an index": "A size or a slice depends on a tensor's value. Pass it as a Python int, or pick entries "
    "with an array of indices: x[start + np.arange(n)].",
}
OTHER_REFUSAL = (
    "{} takes values out of the recording, so every later call would reuse them. While it is recorded, "
    "array arguments are Tensors too. Use only functions that work on Tensors (for array[i], write "
    "tn.Tensor(array)[i]), or do this outside the compiled function and pass in the result."
)
SHOWS_VALUES = (
    "It makes text from values that change, other than as an argument of print or a logger. Return the "
    "values, and make the text outside the compiled function."
)
DRAWS = (
    "It seeds or draws from the library's generator other than through an op, as making a layer does. Do "
    "that outside the compiled function."
)
OBEYS_ERRSTATE = (
    "np.errstate asks for an error at a NaN or an inf, but a compiled program does not raise one. Remove the "
    "np.errstate."
)
SHARED = (
    "It changes {}, which another running thread can reach and would see while it is being recorded. Make "
    "the first call before that thread starts."
)
SHAPE_REFUSAL = (
    "The shape of {}'s result depends on a tensor's values. Keep the shape and mask the entries, as in "
    "np.where(mask, x, 0), or pick them outside the compiled function."
)


class TracingInterpreter(AbstractRecorder):
    """Records a call as a program of `primitives`, which are the ops that the back end has code for.

    An op that cannot be decomposed into them stays whole, and with None every op does.
    """

    def __init__(self, primitives: Collection[Op] | None, monitor: Reads | None = None) -> None:
        super().__init__()
        self.primitives = primitives
        self.monitor = monitor or Reads()
        self.inputs: dict[int, Input] = {}  # by the id of the tensor or the tracer
        self.temporaries: dict[int, weakref.ref[Tensor]] = {}  # all others, which must not outlive the call
        self.outputs: list[Value] = []
        self.live: set[Value] = set()  # those that may differ on the next call
        self.assertions: list[Value] = []  # single booleans: if one is true, the program does not hold
        self.refusal: Exception | None = None  # kept, in case the function catches it
        self.revealed: list[Value] = []  # the values that caused it
        self.is_drawing = self.has_printed_values = False
        self.decomposing: list[Op] = []  # the ops whose forward passes are being traced

    def refuse(self, error: Exception, *causes: Value) -> Exception:
        """The error to raise. Within a decomposition it only means that the op stays whole."""
        if not (self.decomposing or self.refusal):
            self.refusal = error
            self.revealed = list(causes)
        return error

    def add_input(self, array: Array, name: str) -> Value:
        """A new input of the program. Its example is a buffer with an identity of its own."""
        buffer = array.view() if is_array(array) else np.array(array)
        value = Value(buffer, name=name)
        self.values[id(buffer)] = buffer, value
        self.live.add(value)
        return value

    def add_output(self, x: Array) -> int:
        """Makes the program return these values, and gives their position among its outputs."""
        self.outputs.append(self.known_as(x))
        return len(self.outputs) - 1

    def make_plan(self, inputs: list[Value], kept: Collection[Value] = ()) -> Plan:
        """The simplified program. It computes the `kept` values even if nothing uses them."""
        program, wanted = simplify(self.program, inputs, [*self.outputs, *self.assertions, *kept])
        count = len(self.outputs)
        assertions = dict.fromkeys(wanted[count : count + len(self.assertions)])
        for value in inputs:
            value.example = abstract(value.example)
        return Plan(program, inputs, wanted[:count], list(assertions), {})

    def first_seen(self, x: Array, buffer: Array) -> Value:
        if isinstance(x, Tensor):
            self.note(x)
        return super().first_seen(x, buffer)

    def note(self, tensor: Tensor) -> None:
        """Remembers a tensor that is no input, so as to check later that it did not outlive the call."""
        if id(tensor) not in self.inputs:
            self.temporaries[id(tensor)] = weakref.ref(tensor)

    def call(self, op: Op, args: tuple[Any, ...]) -> Any:
        run = self.draw if op.random else self.record
        # A built-in op reads no clock and no file.
        return unmonitored(run, op, args) if op.is_builtin else run(op, args)

    def draw(self, op: Op, args: tuple[Any, ...]) -> Any:
        """Records a random op, even if it is given no Tensor."""
        if not isinstance(args[0], Tensor):
            args = new_tracer(np.array(args[0])), *args[1:]
        self.is_drawing = True
        result = self.record(op, args)
        self.is_drawing = False
        return result

    def generator(self) -> np.random.Generator:
        """Takes the place of the library's generator, which only a random op may ask for."""
        if not self.is_drawing:
            raise self.refuse(RunsPlain(DRAWS))
        return np.random.default_rng(0)

    def record(self, op: Op, args: tuple[Any, ...]) -> Any:
        """Runs the op, adds it to the program, and gives its result the type that the plain call's has."""
        if NumberTracer in map(type, args):
            args = with_numbers_cast(op, args)
        tensors = [arg for arg in args if isinstance(arg, Tensor)]
        if not tensors:
            return Interpreter.call(self, op, args)
        if not ignores_errors():
            raise self.refuse(RunsPlain(OBEYS_ERRSTATE))
        args = self.with_arrays_for_lists(op, args)
        self.check_settings(op, args)
        if any(type(tensor._array) is not np.ndarray for tensor in tensors):
            args = uploaded(op, args)
        result = super().call(op, args)
        step = self.program.steps[-1]
        read = step.args[1:] if op.reads_only_shape else step.args
        if op.random or not op.is_builtin or any(isinstance(x, Value) and x in self.live for x in read):
            self.live.add(step.out)
        if all(isinstance(tensor, Tracer) for tensor in tensors):
            result.__class__ = Tracer if result.ndim else ScalarTracer
        self.note(result)
        if not (self.primitives is None or op in self.primitives or op.random):
            self.decompose(step, args)
        return result

    def with_arrays_for_lists(self, op: Op, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """The op would make the array itself, unseen, and so build in any Tensor in the list."""
        for leaf in leaves([arg for arg in args if type(arg) in (list, tuple)]):
            if isinstance(leaf, Tensor):
                self.reveal(leaf, "A list of tensors (write np.stack)")
        return tuple(
            real_array(x) if type(x) in (list, tuple) and i in op.input_positions(args) else x
            for i, x in enumerate(args)
        )

    def check_settings(self, op: Op, args: tuple[Any, ...]) -> None:
        """A setting may change from call to call only if it is an array that cannot affect the shape."""
        for name, given in op.bind(args).items():
            if name in op.rules:
                continue
            for arg in given if name == op.variadic else (given,):
                if not isinstance(arg, Tensor) or self.known_as(arg) not in self.live:
                    continue
                is_mask = arg.dtype.kind == "b" and not (op is op_of(setitem) and np.ndim(args[1]) == 0)
                if op.is_builtin and not op.elementwise and (is_mask or name != "index"):
                    raise self.refuse(at_users_line(SHAPE_REFUSAL.format(op.name)), self.known_as(arg))

    def decompose(self, step: Step, args: tuple[Any, ...]) -> None:
        """Puts the ops that the step's forward pass is made of in its place, if they are all primitive."""
        if step.op in self.decomposing:  # its forward pass is the NumPy function that stands for it
            raise NotImplementedError
        steps = self.program.steps
        start = len(steps)
        assertions = len(self.assertions)
        given = [
            wrap(arg._array if known.step else known.example) if isinstance(known, Value) else arg
            for arg, known in zip(args, step.args, strict=True)
        ]
        temporaries, self.temporaries = self.temporaries, {}  # NumPy may never free those that it fails on
        value = self.trace_forward(step.op, tuple(given))
        self.temporaries, met = temporaries, self.temporaries
        is_alike = value is not None and are_alike(value, step.out)
        if not is_alike or not all(inner.op in (self.primitives or ()) for inner in steps[start:]):
            del steps[start:], self.assertions[assertions:]
            return
        temporaries.update(met)
        # The step becomes a copy of the traced value, so that whoever knows its Value is still right.
        step.become(op_of(identity), (value,))
        steps.append(steps.pop(start - 1))

    def trace_forward(self, op: Op, args: tuple[Any, ...]) -> Value | None:
        """Records the op's reference definition, and returns its result, or None if it needs arrays."""
        self.decomposing.append(op)
        caught = self.monitor.caught
        try:
            with tracking(False), np.errstate(all="ignore"):
                traced = op.invoke(op.forward, args)
            traced = traced[0] if op.residuals else traced
            return self.known_as(traced) if isinstance(traced, Tensor) else None
        except Exception:  # it needs real arrays, and will get them
            self.monitor.caught = caught
            return None
        finally:
            self.decomposing.pop()

    def reveal(self, tensor: Tensor, route: str) -> Any:
        """Gives a tracer for the values, or refuses the route if they may differ on the next call."""
        if route == "text" and self.monitor.is_printing:
            self.temporaries.pop(id(tensor), None)  # a log may keep its records
            return None
        self.note(tensor)
        if route == "data":
            return data_of(tensor)
        if route in ("numpy", "result"):
            return new_tracer(tensor._read())
        value = self.known_as(tensor)
        node = tensor._node
        if route == "Tensor()" and not is_integer_tracer(tensor):
            is_lost = node is not None and not node.finished and current_mode().tracking
            return None if is_lost else wrap(tensor._read())  # the engine has the error for that
        if type(tensor) is NumberTracer and route[0] == ".":
            guarded(tensor._number)
        elif value in self.live and self.monitor.is_printing:
            self.has_printed_values = True
        elif value in self.live and self.is_check(route):  # each later call must give the same answer
            self.assertions.append(self.known_as(tensor == 0 if tensor._read() else tensor != 0))
        elif value in self.live or route[0] == ".":
            raise self.refuse(refusal_for(route, tensor.ndim), value)
        return None

    def is_check(self, route: str) -> bool:
        """Whether the library is checking values, as `holds` and the branches inside its own ops do."""
        in_own_op = bool(self.decomposing) and self.decomposing[-1].is_builtin
        return route == "a check" or (route == "a branch" and in_own_op)

    def write(self, tensor: Tensor) -> None:
        super().write(tensor)
        while isinstance(tensor, DataOf):
            tensor = tensor._owner
            if tensor._is_computed():
                raise ValueError("assignment destination is read-only")
        if (input := self.inputs.get(id(tensor))) and not input.is_tensor:
            message = (
                f"This writes to the array {input.site.label}, which a compiled call would not do. "
                "Make it a Tensor, or change a copy and return that."
            )
            raise self.refuse(at_users_line(message))
        if input := self.changing(tensor):
            input.written = True

    def changing(self, tensor: Tensor) -> Input | None:
        """The tensor's values or gradient are about to change. Returns its Input, if it has one."""
        self.note(tensor)
        input = self.inputs.get(id(tensor))
        if input and input.is_shared:
            raise self.refuse(RunsPlain(SHARED.format(input.site.label)))
        if self.has_printed_values and self.monitor.print_call:
            raise self.refuse(RunsPlain(SHOWS_VALUES))
        return input

    def use_grad(self, tensor: Tensor, replacing: bool) -> None:
        super().use_grad(tensor, replacing)
        input = self.changing(tensor)
        grad = tensor._grad
        if replacing:
            if input:
                input.grad_replaced = True
            return
        if input and not input.uses_grad:
            input.grad_read = True
            if grad is not None:
                input.grad = self.add_input(grad, f"{tensor.name or 'a tensor'}.grad")
                grad = wrap(input.grad.example)
        # The backward pass may have given two tensors one Tensor, and each needs its own to write to.
        if isinstance(grad, Tensor) and vars(grad).get("_grad_of") != id(tensor):
            tensor._grad = new_tracer(grad._read())
            tensor._grad._grad_of = id(tensor)


def refusal_for(route: str, ndim: int) -> Exception:
    """The error for values that leave the recording by this route."""
    if route == "text":
        return RunsPlain(SHOWS_VALUES)
    if route[0] == ".":
        return RunsPlain(f"It reads an array's {route}. Do that outside the compiled function.")
    route = "Indexing an array with it" if route == "an index" and ndim else route
    return at_users_line(REFUSALS.get(route) or OTHER_REFUSAL.format(route))


def record(
    function: Function, examples: Sequence[Array], primitives: Collection[Op] | None, warns: bool = False
) -> Plan:
    """Returns the plan of a function that depends only on these arrays.

    The plan asserts the function's own checks and, if `warns`, that its results are finite.
    """
    recorder = TracingInterpreter(primitives)
    inputs = [recorder.add_input(x, f"x{i}") for i, x in enumerate(examples)]
    with Mode(False, recorder):
        for result in leaves(function(*[wrap(x.example) for x in inputs])):
            recorder.add_output(result)
            if warns:
                recorder.assertions.append(recorder.known_as(~np.isfinite(result.sum())))
    return recorder.make_plan(inputs)


def uploaded(op: Op, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Plain arrays and numbers follow a tensor to its GPU, so their tracers must too."""
    if op is op_of(transfer) or "cuda" not in map(device_of, args):
        return args

    def follows(x: Any, position: int) -> bool:
        return (
            (isinstance(x, Tracer) or is_array(x))
            and device_of(x) == "cpu"
            and position in op.input_positions(args)
        )

    return tuple(transfer(x, "cpu", "cuda") if follows(x, i) else x for i, x in enumerate(args))
