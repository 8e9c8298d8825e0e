"""One call, run on stand-ins and then undone. What is left is a plan, and where its arrays come and go."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterator
from typing import Any

from ..engine import Tensor, interpreting
from ..engine.buffers import is_array
from ..ir import Step, Value
from ..ir.simplify import simplify
from ..trees import leaves
from .arguments import watch_arguments
from .effects import Input, Result, describe
from .errors import JitError, RunsPlain
from .facts import Fact, Site
from .lean import hollow
from .loops.lower import PRIMITIVES
from .outside import Outside
from .plan import Plan, choose_backend, is_by_columns, is_ours
from .standins import Role, is_number, plain_isinstance, role_for, stand_in
from .tracer import Tracer, Use
from .watch import Watch

CHANGES_STATE = (
    "The function changes {}, and a compiled call would not: it changes only tensors and optimisers. Make "
    "that change outside the function, or keep the value in a Tensor and write t[...] = v."
)
KEEPS_GRAPH = (
    "The function stores a tracked value in {}, whose graph a compiled call would lose. Store its .detach()."
)
ESCAPES = (
    "The function uses or keeps a tensor in a place that cannot be watched, such as a cache or another "
    "library's object. Pass the tensor as an argument, or return it."
)


class Recording:
    """Finds what a call can reach. `record` then makes the call, once or several times over."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function, self.watch = function, Watch()
        self.arguments = watch_arguments(self.watch, function, args, kwargs)
        self.watch.explore(function)
        self.tensors = {site.value: site.label for site in self.watch.sites if isinstance(site.value, Tensor)}
        arrays = [site.value for site in self.watch.sites if is_array(site.value)]
        self.backend = choose_backend(arrays + [tensor._array for tensor in self.tensors])
        self.has_side_effects = False  # then no other way of recording it can help
        self.used_blanks = False
        self.inputs: list[Input] = []

    def record(self, varying: set[Site], may_blank: bool) -> None:
        """Fills in `tests`, `inputs`, `result` and `plan`, or raises. Either way, the call is undone."""
        watch = self.watch
        if watch.iterators and "next" in watch.global_names:
            raise JitError(CHANGES_STATE.format(f"the iterator {watch.iterators[0]}"))
        if watch.iterators:
            raise RunsPlain(f"it can reach the iterator {watch.iterators[0]}, which cannot be watched")
        for tensor, label in self.tensors.items():
            if tensor._is_computed() and tensor._node and tensor._node.edges:
                raise RunsPlain(f"{label} is part of a graph that the plain call would add to")
        outside = Outside(watch.generators)
        tracer = Tracer(self.backend.primitives, outside)
        tracer.may_blank, outside.on_text = may_blank and outside.is_profiling, tracer.need_values
        self.inputs = []
        self.tests = list(watch.tests)
        with self.undone():
            self.stand_in_for_inputs(tracer, varying)
            self.run(tracer)
        if any_alive(tracer):
            gc.collect()
        if any_alive(tracer):
            raise JitError(ESCAPES)
        self.arithmetic = tracer.arithmetic
        self.make_plan(tracer)

    @contextlib.contextmanager
    def undone(self) -> Iterator[None]:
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
            for input in self.inputs:
                if not input.is_tensor and (put := input.sites[0].put):
                    put(input.sites[0].value)
            if self.has_side_effects:
                self.watch.restore()

    def stand_in_for_inputs(self, tracer: Tracer, varying: set[Site]) -> None:
        buffers = {tensor: tensor._read() for tensor in self.tensors}
        by_tensor: dict[Tensor, Input] = {}
        for site in self.watch.sites:
            held = site.value
            if isinstance(held, Tensor) and held in by_tensor:
                by_tensor[held].sites.append(site)
                by_tensor[held].value.name = held.name or plainest(by_tensor[held].sites).label
            elif isinstance(held, Tensor):
                held._array, value = tracer.add_input(buffers[held], held.name or site.label)
                held._settled, held._view = True, None  # each replay sees to slices and loans
                self.inputs.append(by_tensor.setdefault(held, Input([site], value, held)))
                tracer.uses[id(held)] = by_tensor[held].use
            elif site.put is not None and site in varying:
                buffer, value = tracer.add_input(float(held) if is_number(held) else held, site.label)
                self.inputs.append(Input([site], value, given := stand_in(buffer, role_for(held))))
                tracer.uses[id(given)], tracer.read_only[id(given)] = Use(), site.label
                if type(held) is int:
                    tracer.whole.add(value)
                site.put(given)
            else:  # it is built into the program
                self.tests.append(Fact(self.watch.test_for(site.expression, held), site.label))

    def run(self, tracer: Tracer) -> None:
        tracked = [input.given._node is not None for input in self.inputs]
        args, kwargs = self.arguments()
        try:
            with plain_isinstance(self.watch.ask_types), tracer.outside, interpreting(tracer):
                self.result = describe(self.function(*args, **kwargs), self.inputs, tracer, self.watch)
                for input in self.inputs:
                    tensor, use = input.given, input.use
                    input.new_value = tracer.known_as(tensor) if use.written else None
                    if (use.grad_read or use.grad_replaced) and tensor._grad is not None:
                        input.new_grad = tracer.known_as(tensor._grad)
        finally:
            refusal = tracer.outside.refusal or self.change_of_state(
                tracer, tracked, args=args, kwargs=kwargs
            )
            self.has_side_effects, self.used_blanks = refusal is not None, bool(tracer.unreal)
            if refusal := refusal or tracer.refusal:
                raise refusal from None
        if tracer.outside.unseen:
            raise RunsPlain(tracer.outside.unseen)

    def change_of_state(self, tracer: Tracer, tracked: list[bool], **arguments: Any) -> JitError | None:
        """The error for a function that has changed what a replay would not."""
        tests, scope = list(self.tests), self.watch.scope
        for input, was_tracked in zip(self.inputs, tracked, strict=True):
            site, given = input.sites[0], input.given
            if site.varies and (now := eval(site.expression, dict(scope))) is not given and is_number(now):
                input.new_number = tracer.known_as(now) if isinstance(now, Tensor) else now
            else:
                tests += [
                    Fact(f"{each.expression} is {scope.name(given)}", each.label) for each in input.sites
                ]
            if given._is_computed() and not was_tracked:
                return JitError(KEEPS_GRAPH.format(site.label))
            if given.requires_grad != was_tracked:
                return JitError(CHANGES_STATE.format(f"{site.label}.requires_grad"))
        label = self.watch.broken(tests, **arguments)
        return None if label is None else JitError(CHANGES_STATE.format(label))

    def make_plan(self, tracer: Tracer) -> None:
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
        unsure = [step.out for step in tracer.program.steps if may_fail(step) and step not in tracer.repeats]
        program, wanted = simplify(tracer.program, inputs, [*outputs.values(), *tracer.alarms, *unsure])
        alarms = dict.fromkeys(wanted[len(outputs) : len(outputs) + len(tracer.alarms)])
        by_columns = {x.value for x in self.inputs if is_by_columns(x.value.example) and not x.use.written}
        self.plan = Plan(program, inputs, wanted[: len(outputs)], list(alarms), replaces, by_columns)
        for value in inputs:
            value.example = hollow(value.example)


def may_fail(step: Step) -> bool:
    """Whether some values would make it raise, as a bad label does, or give another shape."""
    op = step.op
    if not is_ours(op) or op.name not in PRIMITIVES:
        return True
    has_indices = op.variadic == "index" and any(isinstance(x, Value) for x in op.bind(step.args)["index"])
    return has_indices or (op.name == "power" and step.out.dtype.kind != "f")


def plainest(sites: list[Site]) -> Site:
    """A parameter is known by its place in the model, rather than in the optimiser."""
    return min(sites, key=lambda site: (site.put is None, "param_groups" in site.label, len(site.label)))


def any_alive(tracer: Tracer) -> bool:
    """A tensor that outlives the call is held by something that is not being watched."""
    return any(stranger() is not None for stranger in tracer.strangers.values())
