"""A whole scan as one op. An op has a single result, so this one's holds all the outputs end to end."""

import math

import numpy as np

from ...capture.instructions import unmonitored
from ...engine import Array, Function, Op, Tensor, current_mode, op, op_of
from ...ir import Program, Step, Value
from ...ops.elementwise import identity
from ...ops.networks.recurrent import once_for
from ...ops.shapes import unpacked
from ...transforms.batching import wrap_result
from ...transforms.batching_rules import RULES, Batch, with_batch_axis
from ...transforms.scanning import scan
from ...transforms.trace import Trace
from ...transforms.vectorizing import vmap
from ..plan import Executable
from .running import run_steps

Arrays = dict[Value, Array]


class Loop:
    """One step as a program. Its inputs are the carry, a slice of each of the xs, and then constants.

    Its outputs are the next carry, and then what is stacked.
    """

    followed_attributes = ()  # it reaches nothing of the user's
    executable: Executable | None = None
    is_history_tracked = False

    def __init__(
        self, program: Program, inputs: list[Value], outputs: list[Value], carries: int, slices: int
    ) -> None:
        self.program = program.needed_for(outputs)
        self.inputs = inputs
        self.carries = dict(zip(inputs[:carries], outputs))  # each with its next value
        self.constants = {x: x.example for x in self.program.users() if not x.step}  # they stay plain arrays
        self.slices = inputs[carries : carries + slices]
        self.stacked = outputs[carries:]
        self.dtype = np.result_type(*[value.dtype for value in outputs])

    def track(self, values: set[Value]) -> None:
        """Notes which values have a gradient. The backward pass then needs the carry before each step."""
        self.tracked = values
        if values:
            self.stacked += self.carries

    def __call__(self, given: Arrays, length: int) -> list[Tensor]:
        """Runs the whole loop, and returns the last carry and then the stacked outputs."""
        self.length = length
        self.shapes = [x.shape for x in self.carries] + [(length, *y.shape) for y in self.stacked]
        final, stacked = self.unpack(scan_op(*[given[x] for x in self.inputs], loop=self))
        return [*final.values(), *stacked.values()]

    def unpack(self, packed: Array) -> tuple[Arrays, Arrays]:
        parts = iter(unpacked(packed, self.shapes))
        final = {x: next(parts).astype(x.dtype, copy=False) for x in self.carries}
        return final, {y: next(parts).astype(y.dtype, copy=False) for y in self.stacked}

    def step(self, given: Arrays) -> tuple[Arrays, Arrays]:
        values = self.program.run(self.constants | given)
        return {x: values[new] for x, new in self.carries.items()}, {y: values[y] for y in self.stacked}

    def gradients(self, g: Array, out: Array, given: Arrays) -> Arrays:
        """Backpropagation through time, as a scan in reverse that computes each step's values again.

        Its carry holds the gradient of the carry, and the sum so far of each constant's gradient. It also
        holds the carry after the step, which need not be computed again.
        """
        wanted = [x for x in self.inputs if x in self.tracked]
        of_final, of_stacked = self.unpack(g)
        final, history = self.unpack(out)
        # A pass that is itself differentiated must compute every value from the inputs.
        last = {} if current_mode().tracking else final

        def step_back(
            carry: tuple[Arrays, Arrays], item: tuple[Arrays, Arrays]
        ) -> tuple[tuple[Arrays, Arrays], Arrays]:
            totals, after = carry
            values = self.constants | given | item[0]
            known = dict(with_known_result(self.carries[x], y) for x, y in after.items())
            trace = Trace(
                lambda chosen: self.program.run(values | chosen, known), ({x: values[x] for x in wanted},)
            )
            seeds = [(self.carries.get(x, x), total) for x, total in totals.items()] + [*item[1].items()]
            found = trace.vjp_of_all([(trace.result[y], seed) for y, seed in seeds])
            of_slices = dict(zip(wanted, found, strict=True))
            return ({x: of_slices.pop(x) for x in totals}, {x: values[x] for x in after}), of_slices

        start = {x: of_final.get(x, np.zeros_like(given[x])) for x in wanted if x not in self.slices}
        values = {x: history[x] for x in self.carries} | {x: given[x] for x in self.slices}
        # The history has a gradient only if an earlier pass, which was itself tracked, has read it.
        unused = () if self.is_history_tracked else self.carries
        seeds = {y: seed for y, seed in of_stacked.items() if y in self.tracked and y not in unused}
        self.is_history_tracked |= current_mode().tracking
        (totals, _), of_slices = scan(step_back, (start, last), (values, seeds), self.length, reverse=True)
        return totals | of_slices


def with_known_result(value: Value, known: Array) -> tuple[Step, Function]:
    """Returns the step that computes the value, and a stand-in for its op that gives `known` instead.

    The op still runs, to make the node. Nothing reads its result, so the compiler removes it.
    """
    step = value.step
    assert step is not None
    if step.op is op_of(identity) and step.args[0].step:
        return with_known_result(step.args[0], known)
    return step, lambda *args: wrap_result(known._read(), getattr(step.op(*args), "_node", None))


def scan_rule(
    g: Array, out: Array, position: int, inputs: tuple[Array, ...], loop: Loop, passes: dict[int, Array]
) -> Array:
    given = dict(zip(loop.inputs, inputs, strict=True))
    return once_for(g, passes, lambda: loop.gradients(g, out, given))[loop.inputs[position]]


@op(inputs=scan_rule, residuals={"passes": lambda passes: passes}, is_builtin=True)
def scan_op(*inputs: Array, loop: Loop) -> Array:
    """The last carry and the stacked outputs of the loop, end to end."""
    if isinstance(inputs[0], Tensor):
        raise NotImplementedError("A scan is not decomposed, since that would unroll it.")
    packed = np.empty(sum(map(math.prod, loop.shapes)), loop.dtype)
    unmonitored(run_steps, loop, inputs, unpacked(packed, loop.shapes))
    return packed, {}


def batched_scan(op: Op, size: int, *args: Array) -> Array:
    """A scan for each example is one scan whose step is mapped over the examples."""
    *inputs, loop = args
    given = dict(zip(loop.inputs, inputs, strict=True))
    init = {x: with_batch_axis(given.pop(x), size) for x in loop.carries}
    xs = {x: with_batch_axis(given.pop(x), size).swapaxes(0, 1) for x in loop.slices}
    mapped = {x: array.examples for x, array in given.items() if type(array) is Batch}
    shared = {x: given[x] for x in given if x not in mapped}
    step = vmap(lambda values: loop.step(shared | values))
    final, stacked = scan(lambda carry, x: step(carry | x | mapped), init, xs, loop.length)
    parts = [*final.values(), *[y.swapaxes(0, 1) for y in stacked.values()]]
    return np.concatenate([part.reshape(size, -1) for part in parts], 1)


RULES[op_of(scan_op)] = batched_scan
