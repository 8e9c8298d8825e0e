"""One call, run on tracers and then undone. It leaves a plan, and the places of its inputs and outputs."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterator
from typing import Any

from ...capture.generators import SHARED
from ...capture.places import Place, replacing
from ...engine import Tensor, interpreting, op_of
from ...engine.buffers import is_array
from ...ir import Step, Value
from ...ir.simplify import simplify
from ...ops import power
from ...trees import leaves
from ..backends import choose_backend
from ..errors import JitError, RunsPlain
from ..loops.lower import PRIMITIVES
from ..plan import Plan, is_by_columns
from .abstract_values import abstract
from .arguments import guard_arguments
from .guards import Guard, Guards, Site
from .interpreter import TracingInterpreter, Use
from .side_effects import SideEffects
from .signature import Input, Result, describe
from .tracers import Role, is_number, new_tracer, plain_isinstance, role_for

CHANGES_STATE = (
    "The function changes {}, and a compiled call would not: it changes only tensors and optimisers. Make "
    "that change outside the function, or keep the value in a Tensor and write t[...] = v."
)
KEEPS_GRAPH = (
    "The function stores a tracked value in {}, whose graph a compiled call would lose. Store its .detach()."
)
ESCAPES = (
    "The function uses or keeps a tensor in a place that cannot be guarded, such as a cache or another "
    "library's object. Pass the tensor as an argument, or return it."
)


class Recording:
    """Finds what a call can reach. `record` then makes the call, once or several times over."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function, self.guards = function, Guards()
        self.arguments = guard_arguments(self.guards, function, args, kwargs)
        self.guards.explore(function)
        self.tensors = self.guards.tensors()
        arrays = [site.value for site in self.guards.sites if is_array(site.value)]
        self.backend = choose_backend(arrays + [tensor._array for tensor in self.tensors])
        self.has_side_effects = False  # then no other way of recording it can help
        self.used_abstract_values = False
        self.inputs: list[Input] = []

    def record(self, varying: set[Site], may_abstract: bool) -> None:
        """Fills in `tests`, `inputs`, `result` and `plan`, or raises. Either way, the call is undone."""
        guards = self.guards
        if guards.iterators and "next" in guards.global_names:
            raise JitError(CHANGES_STATE.format(f"the iterator {guards.iterators[0]}"))
        if guards.iterators:
            raise RunsPlain(f"it can reach the iterator {guards.iterators[0]}, which cannot be guarded")
        for tensor, label in self.tensors.items():
            if tensor._is_computed() and tensor._node and tensor._node.edges:
                raise RunsPlain(f"{label} is part of a graph that the plain call would add to")
        interpreter = TracingInterpreter(self.backend.primitives, SideEffects(SHARED + guards.generators))
        interpreter.may_abstract = may_abstract
        self.inputs, self.tests = [], list(guards.tests)
        with self.undone(), replacing(self.add_inputs(interpreter, varying)):
            self.run(interpreter)
        if any_alive(interpreter):
            gc.collect()
        if any_alive(interpreter):
            raise JitError(ESCAPES)
        self.arithmetic = interpreter.arithmetic
        self.make_plan(interpreter)

    @contextlib.contextmanager
    def undone(self) -> Iterator[None]:
        """After the block, each tensor is as it was before."""
        before = [(t, t._array, t._node, t._settled, dict(vars(t))) for t in self.tensors]
        try:
            yield
        finally:
            for tensor, array, node, settled, attributes in before:
                tensor._array, tensor._settled = array, settled
                vars(tensor).update(attributes)
                for name in vars(tensor).keys() - attributes.keys():
                    delattr(tensor, name)
                tensor._point_at(node)
            if self.has_side_effects:
                self.guards.restore()

    def add_inputs(
        self, interpreter: TracingInterpreter, varying: set[Site]
    ) -> Iterator[tuple[Place, Tensor]]:
        """Makes each site an input or guards its value. Yields the tracers, with their places."""
        buffers = {tensor: tensor._read() for tensor in self.tensors}
        by_tensor: dict[Tensor, Input] = {}
        for site in self.guards.sites:
            held = site.value
            if isinstance(held, Tensor) and held in by_tensor:
                by_tensor[held].sites.append(site)
                by_tensor[held].value.name = held.name or clearest(by_tensor[held].sites).label
            elif isinstance(held, Tensor):
                held._array, value = interpreter.add_input(buffers[held], held.name or site.label)
                held._settled, held._view = True, None  # each replay handles slices and loans
                self.inputs.append(by_tensor.setdefault(held, Input([site], value, held)))
                interpreter.uses[id(held)] = by_tensor[held].use
            elif site.place is not None and site in varying:
                buffer, value = interpreter.add_input(float(held) if is_number(held) else held, site.label)
                self.inputs.append(Input([site], value, given := new_tracer(buffer, role_for(held))))
                interpreter.uses[id(given)], interpreter.read_only[id(given)] = Use(), site.label
                if type(held) is int:
                    interpreter.whole.add(value)
                yield site.place, given
            else:  # it is built into the program
                self.tests.append(Guard(self.guards.test_for(site.expression, held), site.label))

    def run(self, interpreter: TracingInterpreter) -> None:
        """Calls the function under the interpreter, and notes what it returned and wrote."""
        tracked = [input.given._node is not None for input in self.inputs]
        args, kwargs = self.arguments()
        type_tests = [(place, plain_isinstance) for place in self.guards.isinstance_places]
        try:
            with replacing(type_tests), interpreter.side_effects, interpreting(interpreter):
                self.result = describe(self.function(*args, **kwargs), self.inputs, interpreter, self.guards)
                for input in self.inputs:
                    tensor, use = input.given, input.use
                    input.new_value = interpreter.known_as(tensor) if use.written else None
                    if (use.grad_read or use.grad_replaced) and tensor._grad is not None:
                        input.new_grad = interpreter.known_as(tensor._grad)
        finally:
            refusal = interpreter.side_effects.refusal or self.change_of_state(
                interpreter, tracked, args=args, kwargs=kwargs
            )
            self.has_side_effects = refusal is not None
            self.used_abstract_values = bool(interpreter.abstract_values)
            if refusal := refusal or interpreter.refusal:
                raise refusal from None
        if interpreter.side_effects.unrecorded:
            raise RunsPlain(interpreter.side_effects.unrecorded)

    def change_of_state(
        self, interpreter: TracingInterpreter, tracked: list[bool], **arguments: Any
    ) -> JitError | None:
        """The error for a function that has changed what a replay would not."""
        tests, scope = list(self.tests), self.guards.scope
        for input, was_tracked in zip(self.inputs, tracked, strict=True):
            site, given = input.sites[0], input.given
            if site.varies and (now := eval(site.expression, dict(scope))) is not given and is_number(now):
                input.new_number = interpreter.known_as(now) if isinstance(now, Tensor) else now
            else:
                tests += [
                    Guard(f"{each.expression} is {scope.name(given)}", each.label) for each in input.sites
                ]
            if given._is_computed() and not was_tracked:
                return JitError(KEEPS_GRAPH.format(site.label))
            if given.requires_grad != was_tracked:
                return JitError(CHANGES_STATE.format(f"{site.label}.requires_grad"))
        label = self.guards.first_failing(tests, **arguments)
        return None if label is None else JitError(CHANGES_STATE.format(label))

    def make_plan(self, interpreter: TracingInterpreter) -> None:
        """Sets `plan`, and `positions`, which says which of its outputs is which."""
        grads = [input.use.grad for input in self.inputs if input.use.grad is not None]
        inputs = [input.value for input in self.inputs] + grads
        outputs: dict[Any, Value] = {}  # by each Result, and each (Input, "value" or "grad")
        replaces = {}
        for position, input in enumerate(self.inputs):
            if input.new_value is not None:
                replaces[len(outputs)], outputs[input, "value"] = position, input.new_value
            if input.new_grad is not None:
                outputs[input, "grad"] = input.new_grad
        for result in leaves(self.result):
            if isinstance(result, Result) and result.grad_of is None and result.role is not Role.NUMBER:
                outputs[result] = result.value
        self.positions = {key: position for position, key in enumerate(outputs)}
        # These stay, even if unused.
        fallible = [
            step.out
            for step in interpreter.program.steps
            if may_fail(step) and step not in interpreter.repeats
        ]
        program, wanted = simplify(
            interpreter.program, inputs, [*outputs.values(), *interpreter.assertions, *fallible]
        )
        assertions = dict.fromkeys(wanted[len(outputs) : len(outputs) + len(interpreter.assertions)])
        by_columns = {x.value for x in self.inputs if is_by_columns(x.value.example) and not x.use.written}
        self.plan = Plan(program, inputs, wanted[: len(outputs)], list(assertions), replaces, by_columns)
        for value in inputs:
            value.example = abstract(value.example)


def may_fail(step: Step) -> bool:
    """Whether some values would make it raise, as a bad label does, or give another shape."""
    op = step.op
    if op not in PRIMITIVES:
        return True
    has_indices = op.variadic == "index" and any(isinstance(x, Value) for x in op.bind(step.args)["index"])
    return has_indices or (op is op_of(power) and step.out.dtype.kind != "f")


def clearest(sites: list[Site]) -> Site:
    """A parameter is known by its place in the model, rather than in the optimiser."""
    return min(sites, key=lambda site: (site.place is None, "param_groups" in site.label, len(site.label)))


def any_alive(interpreter: TracingInterpreter) -> bool:
    """A tensor that outlives the call is held by something that has no guard."""
    return any(temporary() is not None for temporary in interpreter.temporaries.values())
