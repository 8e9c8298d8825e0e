"""A recurrent layer over a whole sequence as one op, with backpropagation through time as its rule.

A step's arithmetic is so small that the number of NumPy calls is its cost. So each step has one
matrix product, `weight @ [h; x; 1]`; the batch is the last axis, which makes each gate one dense
block; and whatever does not wait for the step before is done for all steps at once.
"""

import weakref
from typing import Any

import numpy as np

from ..engine import Array, Tensor, op
from .cells import KINDS
from .elementwise import sigmoid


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
        x, weight_ih, weight_hh, bias_ih, bias_hh, *first = inputs
        self.cell = cell = KINDS[kind]
        self.steps, self.batch, size = x.shape
        self.hidden = hidden = weight_hh.shape[1]
        self.first = [part.T for part in first]
        joined = np.zeros_like(
            weight_hh, np.result_type(*inputs), shape=(cell.gates, hidden, hidden + size + 1)
        )
        joined[cell.h_gates, :, :hidden] = weight_hh.reshape(len(cell.h_gates), hidden, hidden)
        joined[cell.x_gates, :, hidden:-1] = weight_ih.reshape(len(cell.x_gates), hidden, size)
        joined[cell.h_gates, :, -1] = bias_hh.reshape(-1, hidden)
        joined[cell.x_gates, :, -1] += bias_ih.reshape(-1, hidden)
        self.weight = joined.reshape(cell.gates * hidden, -1)
        self.pulled: dict[int, Any] = {}  # by the id of g, for as long as g lives

    def run(self, x: Array) -> None:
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

    def restore(self, x: Array, out: Array) -> None:
        cell, steps = self.cell, self.steps
        h = np.concatenate([self.first[0][None], out[: steps - 1].swapaxes(1, 2)])
        self.reads = np.concatenate([h, x.swapaxes(1, 2), np.ones_like(h[:, :1])], 1)
        z = (self.weight @ self.reads).reshape(steps, cell.gates, self.hidden, self.batch)
        self.gates = np.concatenate([sigmoid(z[:, : cell.logistic]), z[:, cell.logistic :]], 1)
        results = [self.first]
        for gates in zip(*self.gates.swapaxes(0, 1), strict=True):
            results.append(cell.step(*gates, *results[-1][: cell.states]))
        self.states = [np.stack([result[i] for result in results]) for i in range(cell.states)]
        self.by_products = [np.stack(each) for each in list(zip(*results[1:], strict=True))[cell.states :]]

    def back(self, g: Array) -> tuple[Array, Array, list[Array]]:
        """The two factors of x's gradient, which may not be wanted, and the other inputs' gradients."""
        cell, steps, hidden = self.cell, self.steps, self.hidden
        upstream, to_h = g.swapaxes(1, 2).copy(), self.weight[:, :hidden].T.copy()
        kept = self.gates, *self.states, *self.by_products
        deltas, first = cell.back(*kept, upstream[steps - 1 :: -1], to_h, *upstream[steps:])
        delta = np.concatenate(deltas[::-1], 1)
        reads = self.reads.swapaxes(0, 1).reshape(self.weight.shape[1], steps * self.batch)
        joined = (delta @ reads.T).reshape(cell.gates, hidden, len(reads))
        for_x, for_h = (
            joined.take(gates, 0).reshape(-1, len(reads)) for gates in (cell.x_gates, cell.h_gates)
        )
        weights = for_x[:, hidden:-1], for_h[:, :hidden], for_x[:, -1], for_h[:, -1]
        return delta.T, self.weight[:, hidden:-1], [*weights, *[part.T for part in first]]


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
    tape = Tape(inputs, kind)
    with np.errstate(over="ignore"):  # e⁻ᶻ = ∞ gives the right value, 0
        tape.run(inputs[0])
    out = np.empty_like(tape.weight, shape=(tape.steps + len(tape.states), tape.batch, tape.hidden))
    out[: tape.steps] = tape.states[0][1:].swapaxes(1, 2)
    for i, state in enumerate(tape.states, tape.steps):
        out[i] = state[-1].T
    return out, tape
