"""Finds runs of ops that act as one function, as `1 / (1 + np.exp(-z))` acts as the sigmoid.

A run is recognised by its values at a few probe points, so it does not matter how its formula is written.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass

import numpy as np

from ..engine import Array, Tensor, is_float, op_of
from ..ops.elementwise import divide, sigmoid
from .gradients import gradients_in, own_work
from .program import Program, Step, Value

PROBES = np.array([-2.7, -1.3, -0.4, 0.3, 0.8, 1.9, 3.1])
LONGEST = 24  # steps


# Each is given the probes and the chain's values there, from which it may read a parameter.
ACTIVATIONS: dict[str, Callable[[Array, Array], Array]] = {
    "sigmoid": lambda x, y: sigmoid(x),
    "tanh": lambda x, y: np.tanh(x),
    "ReLU": lambda x, y: np.maximum(x, 0),
    "leaky ReLU": lambda x, y: np.where(x > 0, x, np.clip(y[0] / x[0], 0, 0.9) * x),
    "ELU": lambda x, y: np.where(x > 0, x, y[0] / np.expm1(x[0]) * np.expm1(x)),
    "softplus": lambda x, y: np.logaddexp(0, x),
    "softsign": lambda x, y: x / (1 + np.abs(x)),
    "swish": lambda x, y: x * sigmoid(x),
    "GELU": lambda x, y: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
}


@dataclass(eq=False)
class Chain:
    """Steps that make `output` from `input` and constants alone."""

    input: Value
    output: Value
    steps: list[Step]
    name: str | None = None  # of a well-known activation
    sign: int = 1  # -1 if that is applied to -input, as `np.exp(-X @ W)` has it

    def at(self, x: Array) -> Array:
        """Returns the values of an elementwise chain at x, which may have any shape."""
        made = {self.input, *(step.out for step in self.steps)}
        constants = {v: v.example.flat[0] for step in self.steps for v in step.operands if v not in made}
        with np.errstate(all="ignore"):
            return Program(self.steps).run({**constants, self.input: x})[self.output]

    def slope(self, x: Array) -> Array:
        """Returns the derivative of an elementwise chain at x."""
        with own_work():
            leaf = Tensor(x, requires_grad=True)
            found = gradients_in({self.input: leaf}, self.at(leaf), np.ones(leaf.shape))
        return found.get(self.input, np.zeros(leaf.shape))

    @functools.cached_property
    def probed(self) -> tuple[float, ...]:
        return tuple(self.at(PROBES).tolist())


@functools.lru_cache(maxsize=256)  # a loop makes the same chains at every turn
def activation_with(probed: tuple[float, ...], is_a_quotient: bool) -> tuple[str | None, int]:
    """Returns the name and the sign of the activation that has these values at the probes."""
    y = np.array(probed)
    for name, function in ACTIVATIONS.items():
        if np.abs(y - function(PROBES, y)).max() < (1e-3 if name == "GELU" else 1e-6):
            return name, 1
    return ("sigmoid", -1) if is_a_quotient and np.allclose(y, sigmoid(-PROBES)) else (None, 1)


@functools.lru_cache(maxsize=256)
def is_straight(probed: tuple[float, ...]) -> bool:
    """Whether these values at the probes lie on a line."""
    slopes = np.diff(probed) / np.diff(PROBES)
    return bool(np.allclose(slopes, slopes[0]))


def chains_ending_in(
    last: Step,
    position: dict[Value, int],
    joins: Callable[[Step, list[Step]], bool],
    constants: Set[Value] = frozenset(),
) -> Iterator[Chain]:
    """Yields the chains that end in a step, shortest first.

    `position` gives the order of the steps' results. `joins(step, later)` says whether a step may be put in
    front of the later steps of a chain.
    """
    steps: list[Step] = []
    frontier = {last.out}
    while frontier:
        newest = max(frontier, key=lambda value: position.get(value, -1))
        if newest.step is None or not joins(newest.step, steps):
            return
        steps = [newest.step, *steps]
        frontier = frontier.union(newest.step.operands) - {newest} - constants
        if len(frontier) == 1:
            yield Chain(next(iter(frontier)), last.out, steps)


def runs(program: Program, varying: set[Value], allowed: Callable[[Step], bool]) -> Iterator[list[Chain]]:
    """Yields, for each value from the newest, the chains of allowed steps that end in it, shortest first.

    They keep the shape, and no other step reads the values inside them.
    """
    position = {step.out: i for i, step in enumerate(program.steps)}
    users = program.users()
    constants = users.keys() - varying

    def joins(step: Step, later: list[Step]) -> bool:
        return len(later) < LONGEST and allowed(step) and not (later and set(users[step.out]) - set(later))

    for last in reversed(program.steps):
        found = chains_ending_in(last, position, joins, constants) if last.out in varying else ()
        if kept := [chain for chain in found if chain.input.shape == last.out.shape]:
            yield kept


def chains(program: Program, varying: set[Value]) -> list[Chain]:
    """The nonlinear elementwise functions in a program, in order. No two share a step.

    `varying` holds the inputs of interest. Other values count as constants if their entries are equal.

    >>> from tinygrad_nn.ir.chains import chains
    >>> from tinygrad_nn.capture.names import record
    >>> recording = record(lambda z: np.sum(1 / (1 + np.exp(-z))), {"z": np.ones(3)})
    >>> found = chains(recording.program, set(recording.inputs.values()))
    >>> [(chain.name, len(chain.steps)) for chain in found]
    [('sigmoid', 4)]
    """
    varying = program.downstream(varying, lambda step: not step.op.reads_only_shape)

    def allowed(step: Step) -> bool:
        constants = [operand.example for operand in step.operands if operand not in varying]
        if any(isinstance(arg, list | tuple) for arg in step.args):  # it would not broadcast with the probes
            return False
        return step.op.elementwise and all(x.size and (x == x.flat[0]).all() for x in constants)

    options = [found for found in runs(program, varying, allowed) if is_float(found[0].output)]
    known = set()
    for chain in itertools.chain(*options):
        if is_float(chain.input):
            chain.name, chain.sign = activation_with(chain.probed, chain.steps[-1].op is op_of(divide))
        if chain.name:
            known.add(chain.output)
    chosen: list[Chain] = []
    used: set[Step] = set()
    for found in options:
        # An unknown function ends where the user named a value, or where a known one does.
        whole = [found[0]] + [
            chain for chain in found if not any(s.out.name or s.out in known for s in chain.steps[:-1])
        ]
        best = ([chain for chain in found if chain.name] or whole)[-1]
        if used.isdisjoint(best.steps) and is_float(best.input) and not is_straight(best.probed):
            chosen.append(best)
            used.update(best.steps)
    return chosen[::-1]
