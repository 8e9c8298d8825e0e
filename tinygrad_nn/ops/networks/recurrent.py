"""A recurrent layer over a whole sequence as one op, with backpropagation through time as its rule.

A step's arithmetic is so small that the number of NumPy calls is its cost. So each step has one
matrix product, `weight @ [h; x; 1]`; the batch is the last axis, which makes each gate one dense
block; and whatever does not wait for the step before is done for all steps at once. With the `jit`
extra, each step of a long sequence is one call of machine code, made from the same cell.
"""

import weakref
from typing import Any

import numpy as np

from ...engine import Array, Tensor, op
from ...fast.kernels import prepared
from .cells import KINDS, Pulled, State, blocks

MANY_STEPS, MANY_OUTPUTS = 8, 2048  # with fewer of either, a step is not worth compiling


class Tape:
    """One pass over a sequence, with what the pass back needs of it.

    `run` fills it in quickly, on arrays. `restore` finds the same from the op's result, in steps that
    can be differentiated, for higher derivatives. `back` works on either.
    """

    reads: Array  # [h; x; 1] for each step: (steps, hidden + inputs + 1, batch)
    gates: Array  # as the cell's step takes them: (steps, gates, hidden, batch)
    states: list[Array]  # before the first step and after each: (steps + 1, hidden, batch)
    by_products: list[Array]  # (steps, hidden, batch)

    def __init__(self, inputs: tuple[Array, ...], kind: str) -> None:
        self.kind = kind
        self.cell = cell = KINDS[kind]
        self.steps, self.batch, _ = inputs[0].shape
        self.hidden = inputs[2].shape[1]
        self.first = [part.T for part in inputs[5:]]
        self.weight = cell.join(*inputs[1:5]).astype(np.result_type(*inputs), copy=False)
        self.pulled: dict[int, Any] = {}  # by the id of g, for as long as g lives

    def run(self, x: Array) -> tuple[Array, State]:
        """Returns h after each step, and the last state."""

        def room(*shape: int) -> Array:
            return np.empty_like(self.weight, shape=(*shape, self.batch))

        cell, steps, hidden = self.cell, self.steps, self.hidden
        memory = room(steps + 1, self.weight.shape[1])  # each step writes its h where the next one reads it
        self.reads, self.gates = memory[:-1], room(steps, cell.gates, hidden)
        self.reads[:, hidden:-1], self.reads[:, -1] = x.swapaxes(1, 2), 1
        self.states = [memory[:, :hidden], *room(cell.states - 1, steps + 1, hidden)]
        self.by_products = list(room(cell.by_products, steps, hidden))
        for state, first in zip(self.states, self.first, strict=True):
            state[0] = first

        cut, weight = cell.logistic * hidden, self.weight.copy()
        weight[:cut] *= -1  # σ(z) is 1 / (1 + e⁻ᶻ)
        products = self.gates.reshape(steps, len(weight), self.batch)
        ones = np.ones_like(products[0, :cut])
        states = [list(state) for state in self.states]
        before, after = [state[:-1] for state in states], [state[1:] for state in states]
        arguments = zip(*self.gates.swapaxes(0, 1), *before, *after, *self.by_products, strict=True)
        for read, z, given in zip(self.reads, products, arguments, strict=True):
            weight.dot(read, z)
            if cut:
                logistic = z[:cut]
                np.exp(logistic, logistic)
                logistic += ones
                np.divide(ones, logistic, logistic)
            cell.step(*given)
        return self.states[0][1:], tuple([state[-1] for state in states])

    def restore(self, x: Array, out: Array) -> None:
        cell, steps = self.cell, self.steps
        h = np.concatenate([self.first[0][None], out[: steps - 1].swapaxes(1, 2)])
        self.reads = np.concatenate([h, x.swapaxes(1, 2), np.ones_like(h[:, :1])], 1)
        z = (self.weight @ self.reads).reshape(steps, cell.gates, self.hidden, self.batch)
        self.gates = cell.activated(z)
        results = [tuple(self.first)]
        for gates in zip(*self.gates.swapaxes(0, 1), strict=True):
            results.append(cell.step(*gates, *results[-1][: cell.states]))
        self.states = [np.stack([result[i] for result in results]) for i in range(cell.states)]
        self.by_products = [np.stack(each) for each in list(zip(*results[1:], strict=True))[cell.states :]]

    def through_time(self, g: Array, to_h: Array, last: Array) -> Pulled:
        return self.cell.back(self.gates, *self.states, *self.by_products, g[::-1], to_h, *last)

    def back(self, g: Array) -> tuple[Array, Array, list[Array]]:
        """The two factors of x's gradient, which may not be wanted, and the other inputs' gradients."""
        cell, steps, hidden = self.cell, self.steps, self.hidden
        upstream, to_h = g.swapaxes(1, 2).copy(), self.weight[:, :hidden].T.copy()
        deltas, first = self.through_time(upstream[:steps], to_h, upstream[steps:])
        delta = np.concatenate(deltas[::-1], 1)
        reads = self.reads.swapaxes(0, 1).reshape(self.weight.shape[1], steps * self.batch)
        joined = delta @ reads.T
        for_x, for_h = blocks(joined, hidden, cell.x_gates), blocks(joined, hidden, cell.h_gates)
        weights = for_x[:, hidden:-1], for_h[:, :hidden], for_x[:, -1], for_h[:, -1]
        return delta.T, self.weight[:, hidden:-1], [*weights, *[part.T for part in first]]


def one_step(kind: str, weight: Array, x: Array, *state: Array) -> State:
    """The step's results, then its gates. x ends in a row of ones."""
    cell = KINDS[kind]
    z = (weight @ np.concatenate([state[0], x])).reshape(cell.gates, *state[0].shape)
    gates = cell.activated(z)
    return *cell.step(*gates, *state), gates


def one_step_back(kind: str, to_h: Array, g: Array, *rest: Array) -> State:
    """The gradient of the state before a step, then δ.

    `rest` is the gradient of the state after it, the state before it, and the results of `one_step`.
    """
    cell, count = KINDS[kind], KINDS[kind].states
    upstream, before, (*results, gates) = rest[:count], rest[count : 2 * count], rest[2 * count :]
    states = [np.stack(pair) for pair in zip(before, results[:count], strict=True)]
    by_products = [each[None] for each in results[count:]]
    deltas, earlier = cell.back(gates[None], *states, *by_products, g[None], to_h, *upstream)
    return *earlier, *deltas


class CompiledTape(Tape):
    """Keeps each step's results as its kernel gave them. If there is no kernel, it is a plain tape."""

    def run(self, x: Array) -> tuple[Array, State]:
        count, weight = self.cell.states, np.ascontiguousarray(self.weight)
        inputs = np.ones((self.steps, x.shape[2] + 1, self.batch), weight.dtype)
        inputs[:, :-1] = x.swapaxes(1, 2)
        state = [np.array(part, weight.dtype, order="C") for part in self.first]
        self.results: list[Any] = []
        if not (kernel := prepared(one_step, self.kind, weight, inputs[0], *state)):
            return super().run(x)
        self.results.append(state)
        for each in inputs:
            self.results.append(kernel([weight, each, *self.results[-1][:count]]))
        h = np.array([results[0] for results in self.results])
        self.reads = np.concatenate([h[:-1], inputs], 1)
        return h[1:], self.results[-1][:count]

    def through_time(self, g: Array, to_h: Array, last: Array) -> Pulled:
        count, results = self.cell.states, self.results
        if not results:
            return super().through_time(g, to_h, last)
        kernel = prepared(one_step_back, self.kind, to_h, g[-1], *last, *results[-2][:count], *results[-1])
        kernel = kernel or (lambda arrays: one_step_back(self.kind, *arrays))
        deltas, upstream = [], list(last)
        for i in reversed(range(self.steps)):
            *upstream, delta = kernel([to_h, g[i], *upstream, *results[i][:count], *results[i + 1]])
            deltas.append(delta)
        return deltas, tuple(upstream)


def recurrence_rule(
    g: Array, position: int, inputs: tuple[Array, ...], kind: str, out: Array, tape: Tape
) -> Array:
    """All inputs share one pass back through time."""
    pulled, key = tape.pulled, id(g)
    if key not in pulled:
        if isinstance(g, Tensor):
            tape = Tape(inputs, kind)
            tape.restore(inputs[0], out)
        pulled[key] = tape.back(g), weakref.ref(g, lambda _: pulled.pop(key))
    (delta, weight_ih, others), _ = pulled[key]
    return others[position - 1] if position else (delta @ weight_ih).reshape(inputs[0].shape)


def sample_recurrence(s: Any) -> tuple[Any, ...]:
    kind = s.pick(*KINDS)
    weights = [
        s.array(f"{2 * len(KINDS[kind].x_gates)} {columns}", (-1, 1)) for columns in ("n", "2", "", "")
    ]
    return s.array("t b n"), *weights, *[s.array("b 2") for _ in range(KINDS[kind].states)], kind


@op(inputs=recurrence_rule, residuals={"tape": lambda tape: tape}, sample=sample_recurrence)
def recurrence(*inputs: Array, kind: str) -> Array:
    """A "tanh", "relu", "gru" or "lstm" layer's h after each step, followed by its last state.

    The inputs are x, of shape (steps, batch, size); weight_ih, weight_hh, bias_ih and bias_hh; and the
    first h and, in an LSTM, c. The result has shape (steps + 1 or 2, batch, hidden).
    """
    x = inputs[0]
    is_long = len(x) >= MANY_STEPS and len(x) * inputs[5].size >= MANY_OUTPUTS
    tape = (CompiledTape if is_long and type(x) is np.ndarray else Tape)(inputs, kind)
    with np.errstate(over="ignore"):  # e⁻ᶻ = ∞ gives the right value, 0
        h, last = tape.run(x)
    out = np.empty_like(tape.weight, shape=(len(x) + len(last), tape.batch, tape.hidden))
    out[: len(x)] = h.swapaxes(1, 2)
    for i, part in enumerate(last, len(x)):
        out[i] = part.T
    return out, tape
