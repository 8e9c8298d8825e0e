"""One call, run on tracers and then undone. It leaves a plan, and the places of its inputs and outputs."""

import contextlib
import contextvars
import gc
from collections.abc import Callable
from typing import Any

from ... import randomness
from ...capture.instructions import Stop
from ...capture.places import replacing
from ...capture.threads import OtherThreads
from ...engine import Mode, Tensor, current_mode, interpreting, is_array, is_float, op_of
from ...ir import Step, Value
from ...ops import power
from ..errors import JitError, RunsPlain
from ..loops.lower import PRIMITIVES
from ..plan import Backend, Plan, is_by_columns
from .arguments import guard_arguments
from .guards import GONE, Guards, Site
from .inputs import Input
from .interpreter import SHARED, TracingInterpreter
from .numbers import Number, NumberTracer, is_number, number_tracer
from .signature import describe
from .tracers import ScalarTracer, Tracer, new_tracer

CHANGES_STATE = (
    "The function changes {}, and a compiled call would not: it changes only tensors and optimisers. Make "
    "that change outside the function, or keep the value in a Tensor and write t[...] = v."
)
KEEPS_GRAPH = (
    "The function stores a tracked value in {}, whose graph a compiled call would lose. Store its .detach()."
)
CATCHES = (
    "It catches {}, and a program would take the `except` branch on every call. Move the `try` outside the "
    "compiled function."
)
ESCAPES = (
    "The function uses or keeps a tensor in a place that cannot be guarded, such as a cache or another "
    "library's object. Pass the tensor as an argument, or return it."
)


class Recording:
    """One attempt to record a call. `is_input` says whether a number or an array should be an input."""

    def __init__(
        self, function: Callable[..., Any], backend: Backend, is_input: Callable[[Site], bool]
    ) -> None:
        self.function = function
        self.backend = backend
        self.is_input = is_input
        self.guards = Guards(self.add_site)
        self.other_threads = OtherThreads()
        self.interpreter = TracingInterpreter(backend.primitives, self.guards)
        self.inputs = self.interpreter.inputs.values()
        self.built_in: dict[str, str] = {}  # the guards on the sites that are not inputs
        self.numbers: list[Number] = []  # those that each later call checks
        self.undo = contextlib.ExitStack()
        self.error: BaseException | None = None

    def record(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Sets `inputs` and `ending`, or else `error`. Either way, the call is undone."""
        guards = self.guards
        interpreter = self.interpreter
        arguments = {"args": args, "kwargs": kwargs}
        with self.undo:
            try:
                with guards.type_tests:
                    contextvars.copy_context().run(self.run, arguments)
            except (Exception, Stop) as error:
                self.error = error.with_traceback(None)
            changed = self.change_of_state(arguments)
        if changed and not self.other_threads:  # their changes would be undone too
            guards.restore()
            changed = None if self.error else changed  # a call that had gone on might have changed it back
        self.is_final = bool(guards.unsafe or changed)  # no other way of recording it can help
        self.error = changed or guards.unsafe or interpreter.refusal or self.error
        self.sources_of_refusal = interpreter.program.upstream(interpreter.revealed)
        guards.frame = guards.print_call = None
        if self.error is None and has_escaped(interpreter):
            self.error = JitError(ESCAPES)

    def run(self, arguments: dict[str, Any]) -> None:
        """Calls the function on copies of the arguments, and notes what it returned and wrote."""
        guards = self.guards
        interpreter = self.interpreter
        arguments |= guard_arguments(guards, self.function, **arguments)
        guards.reach(self.function, getattr(self.function, "__name__", "self"))
        guards.explore()
        randomness.source.set(interpreter.generator)
        with interpreting(interpreter):
            returned = guards.run(lambda: self.function(*arguments["args"], **arguments["kwargs"]))
            if guards.caught:
                raise RunsPlain(CATCHES.format(guards.caught[0].__name__), guards.caught[1])
            for input in self.inputs:
                if input.written:
                    input.value_at = interpreter.add_output(input.given)
                if input.uses_grad and input.given._grad is not None:
                    input.grad_at = interpreter.add_output(input.given._grad)
            self.ending = describe(returned, interpreter, guards)

    def add_site(self, site: Site) -> None:
        """Makes the site an input of the program, or else guards its value."""
        held = site.value
        place = site.place
        if isinstance(held, Tensor):
            self.add_tensor(site)
            return
        # Another thread must not find a tracer in the place.
        is_shared = place and self.other_threads.can_read(place, site.label) and not site.is_argument
        if is_shared and site.must_vary:
            self.guards.stop(SHARED.format(site.label))
        if place is None or is_shared or not self.is_input(site):
            self.built_in[self.guards.test_for(site.expression, held)] = site.label
            return
        value = self.interpreter.add_input(float(held) if is_number(held) else held, site.label)
        if is_number(held):
            given = number_tracer(value.example, Number(held, self.next_variable(), self.numbers))
        else:
            given = new_tracer(value.example, Tracer if is_array(held) else ScalarTracer)
        self.add_input(site, value, given)
        self.undo.enter_context(replacing([(place, given)]))

    def next_variable(self) -> str:
        """The name that the next input will have in the generated code."""
        return f"x{len(self.inputs)}"

    def add_input(self, site: Site, value: Value, given: Tensor) -> Input:
        is_shared = id(given) in self.other_threads.seen
        input = Input(site, [site], self.next_variable(), value, given, given.requires_grad, is_shared)
        return self.interpreter.inputs.setdefault(id(given), input)

    def add_tensor(self, site: Site) -> None:
        """A Tensor is always an input, however many sites hold it."""
        tensor = site.value
        inputs = self.interpreter.inputs
        if known := inputs.get(id(tensor)):
            known.sites.append(site)
            known.value.name = tensor.name or clearest(known.sites).label
            return
        if tensor._view and (root := inputs.get(id(tensor._view.root))) and root.written:
            self.guards.stop(
                f"It changes the tensor of which {site.label} is a slice. "
                "Take the slice inside the compiled function."
            )
        with Mode(current_mode().tracking, None):
            if tensor._is_computed() and tensor._node.edges:
                self.guards.stop(
                    f"{site.label} is part of a graph that began outside the function. Compile all the code "
                    "that uses that graph."
                )
            value = self.interpreter.add_input(tensor._read(), tensor.name or site.label)
        input = self.add_input(site, value, tensor)
        self.undo.callback(put_back, input, tensor._array, tensor._node, tensor._settled, {**vars(tensor)})
        # Each replay handles slices and loans.
        tensor._array = value.example
        tensor._settled = True
        tensor._view = None

    def change_of_state(self, arguments: dict[str, Any]) -> JitError | None:
        """The error for a function that has changed what a replay would not."""
        tests = self.guards.tests | self.built_in
        scope = self.guards.scope
        for input in self.inputs:
            site = input.site
            given = input.given
            if site.varies and (now := eval(site.expression, dict(scope))) is not given and is_number(now):
                input.new_number = now._number if type(now) is NumberTracer else now
            else:
                tests |= {f"{each.expression} is {scope.name(given)}": each.label for each in input.sites}
            if given._is_computed() and not input.was_tracked:
                return JitError(KEEPS_GRAPH.format(site.label))
            if given.requires_grad != input.was_tracked:
                return JitError(CHANGES_STATE.format(f"{site.label}.requires_grad"))
        names = scope | arguments
        for test, label in tests.items():
            if not holds(test, names):
                return JitError(CHANGES_STATE.format(label))
        return None

    def make_plan(self) -> Plan:
        """The program of a call that was recorded without an error."""
        interpreter = self.interpreter
        inputs = self.inputs
        self.guards.guard_tensors()
        by_columns = {x.value for x in inputs if is_by_columns(x.value.example) and not x.written}
        fallible = [step.out for step in interpreter.program.steps if may_fail(step)]
        plan = interpreter.make_plan([x.value for x in inputs] + [x.grad for x in inputs if x.grad], fallible)
        plan.replaces = {x.value_at: i for i, x in enumerate(inputs) if x.value_at is not None}
        plan.by_columns = by_columns
        return plan


def holds(test: str, names: dict[str, Any]) -> bool:
    """Evaluates the test of a guard."""
    try:
        return eval(test, names)
    except GONE:
        return False


def put_back(input: Input, array: Any, node: Any, settled: bool, attributes: dict[str, Any]) -> None:
    """Makes a tensor as it was before the recording, unless another thread has changed it meanwhile."""
    tensor = input.given
    if not input.is_shared:
        vars(tensor).clear()
        vars(tensor).update(attributes)
        tensor._point_at(node)
    if not input.is_shared or tensor._array is input.value.example:
        tensor._array = array
        tensor._settled = settled
        tensor._view = attributes.get("_view")


def may_fail(step: Step) -> bool:
    """Whether some values would make it raise, as a bad label does, or give another shape."""
    op = step.op
    if op not in PRIMITIVES:
        return True
    has_indices = op.variadic == "index" and any(isinstance(x, Value) for x in op.bind(step.args)["index"])
    return has_indices or (op is op_of(power) and not is_float(step.out))


def clearest(sites: list[Site]) -> Site:
    """A parameter is known by its place in the model, rather than in the optimiser."""
    return min(sites, key=lambda site: (site.place is None, "param_groups" in site.label, len(site.label)))


def has_escaped(interpreter: TracingInterpreter) -> bool:
    """Whether a tensor has outlived the call, and so is held by something that has no guard."""

    def any_alive() -> bool:
        return any(temporary() is not None for temporary in interpreter.temporaries.values())

    # It may only be in a cycle of references. Those that the call made are young, and quick to collect.
    for generation in 0, 2:
        if any_alive():
            gc.collect(generation)
    return any_alive()
