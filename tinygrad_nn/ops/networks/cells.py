"""The recurrent cells: each one's step, and its backpropagation through time.

A step runs on Tensors, for cells and recordings, and on arrays, inside the op `recurrence`. There it is
also told where its results go. In a pass back, the batch is the last axis and g has its last step first.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...engine import Array
from ..elementwise import relu, sigmoid

State = tuple[Array, ...]  # (h,), or (h, c) in an LSTM
Pulled = tuple[list[Array], State]  # δ for each step's gates, the last first; the first state's gradient
H_OR_C = np.array([1, 1, 0, 1])  # an LSTM's output gate acts on h, and its other gates on c


def tanh_step(z: Array, h: Array, new_h: Array = None) -> State:
    return (np.tanh(z, new_h),)


def relu_step(z: Array, h: Array, new_h: Array = None) -> State:
    return (relu(z) if new_h is None else np.maximum(z, 0, out=new_h),)


def plain_back(slopes: Array, g: Array, to_h: Array, dh: Array) -> Pulled:
    deltas = []
    for g_h, slope in zip(g, slopes[::-1], strict=True):
        deltas.append((dh + g_h) * slope)
        dh = to_h.dot(deltas[-1])
    return deltas, (dh,)


def tanh_back(gates: Array, h: Array, *upstream: Array) -> Pulled:
    return plain_back(1 - h[1:] * h[1:], *upstream)


def relu_back(gates: Array, h: Array, *upstream: Array) -> Pulled:
    return plain_back(np.sign(h[1:]), *upstream)


def gru_step(
    reset: Array,
    update: Array,
    from_h: Array,
    from_x: Array,
    h: Array,
    new_h: Array = None,
    candidate: Array = None,
) -> State:
    candidate = np.tanh(from_x + reset * from_h, candidate)
    return np.add(candidate, update * (h - candidate), new_h), candidate


def gru_back(gates: Array, h: Array, candidate: Array, g: Array, to_h: Array, dh: Array) -> Pulled:
    reset, update, from_h, _ = gates.swapaxes(0, 1)
    renewal = 1 - update
    to_from_x = renewal * (1 - candidate * candidate)
    to_from_h = to_from_x * reset
    to_reset, to_update = to_from_h * from_h * (1 - reset), (h[1:] - candidate) * renewal
    slopes = np.stack([to_reset, to_update, to_from_h, to_from_x], 1)
    deltas, matrix = [], (to_h.shape[1], dh.shape[1])
    for g_h, slope, kept in zip(g, slopes[::-1], update[::-1], strict=True):
        dh = dh + g_h
        deltas.append((dh * slope).reshape(matrix))
        dh = dh * kept + to_h.dot(deltas[-1])
    return deltas, (dh,)


def lstm_step(
    admit: Array,
    forget: Array,
    emit: Array,
    z: Array,
    h: Array,
    c: Array,
    new_h: Array = None,
    new_c: Array = None,
    candidate: Array = None,
    squashed: Array = None,
) -> State:
    candidate = np.tanh(z, candidate)
    new_c = np.add(forget * c, admit * candidate, new_c)
    squashed = np.tanh(new_c, squashed)
    return np.multiply(emit, squashed, new_h), new_c, candidate, squashed


def lstm_back(
    gates: Array,
    h: Array,
    c: Array,
    candidate: Array,
    squashed: Array,
    g: Array,
    to_h: Array,
    dh: Array,
    dc: Array,
) -> Pulled:
    admit, forget, emit, _ = gates.swapaxes(0, 1)
    admitted = admit * candidate
    # σ′ is σ · (1 − σ) and tanh′ is 1 − tanh². Each is times what its gate multiplies.
    to_gates = admitted * (1 - admit), forget * c[:-1] * (1 - forget), h[1:] * (1 - emit)
    slopes = np.stack([*to_gates, admit - admitted * candidate], 1)
    through_h, both = emit - h[1:] * squashed, np.stack([dh, dc])
    (total, dc), deltas, matrix = both, [], (to_h.shape[1], dh.shape[1])
    for g_h, to_c, kept, slope in zip(g, through_h[::-1], forget[::-1], slopes[::-1], strict=True):
        np.add(dh, g_h, total)
        dc += total * to_c
        delta = both.take(H_OR_C, 0)
        delta *= slope
        deltas.append(delta.reshape(matrix))
        dh = to_h.dot(deltas[-1])
        dc *= kept
    return deltas, (dh, dc)


class Kind(NamedTuple):
    """A kind of cell. `step(*gates, *state)` gives the next state, followed by what else `back` needs."""

    step: Callable[..., State]
    back: Callable[..., Pulled]
    x_gates: list[int]  # the gate that each block of weight_ih's rows adds to
    h_gates: list[int]  # the same for weight_hh
    logistic: int = 0  # so many gates, the first ones, go through σ before the step
    states: int = 1
    by_products: int = 0

    @property
    def gates(self) -> int:
        return max(self.x_gates) + 1

    def join(self, weight_ih: Array, weight_hh: Array, bias_ih: Array, bias_hh: Array) -> Array:
        """One matrix, whose product with [h; x; 1] gives each gate's sum in turn."""
        hidden = weight_hh.shape[1]
        if self.x_gates == self.h_gates:
            joined = np.concatenate([weight_hh, weight_ih, (bias_ih + bias_hh)[:, None]], 1)
            return blocks(joined, hidden, [self.x_gates.index(gate) for gate in range(self.gates)])
        for_h = np.concatenate([weight_hh, np.zeros_like(weight_ih), bias_hh[:, None]], 1)
        for_x = np.concatenate([np.zeros_like(weight_hh), weight_ih, bias_ih[:, None]], 1)
        cut = self.logistic * hidden  # the gates up to here have both terms
        return np.concatenate([for_h[:cut] + for_x[:cut], for_h[cut:], for_x[cut:]])

    def activated(self, z: Array) -> Array:
        """The gates, from their sums of shape (..., gates, hidden, batch)."""
        cut = self.logistic
        return np.concatenate([sigmoid(z[..., :cut, :, :]), z[..., cut:, :, :]], -3) if cut else z

    def advance(self, from_x: Array, from_h: Array, state: State) -> State:
        """The next state, given the input's and the last state's terms in the order of the weights' rows."""
        if self.x_gates == self.h_gates:
            terms = by_gate(from_x + from_h, self.x_gates)
        else:
            terms = by_gate(from_x, self.x_gates)
            for gate, term in by_gate(from_h, self.h_gates).items():
                terms[gate] = terms[gate] + term if gate in terms else term
        gates = [sigmoid(terms[gate]) if gate < self.logistic else terms[gate] for gate in range(self.gates)]
        return self.step(*gates, *state)[: self.states]


def blocks(matrix: Array, height: int, order: list[int]) -> Array:
    """These blocks of the matrix's rows."""
    if len(matrix) == height:
        return matrix
    return matrix.reshape(-1, height, matrix.shape[1]).take(order, 0).reshape(-1, matrix.shape[1])


def by_gate(z: Array, gates: list[int]) -> dict[int, Any]:
    size = z.shape[-1] // len(gates)
    return {gate: z[..., i * size : (i + 1) * size] for i, gate in enumerate(gates)} if gates[1:] else {0: z}


KINDS = {
    "tanh": Kind(tanh_step, tanh_back, [0], [0]),
    "relu": Kind(relu_step, relu_back, [0], [0]),
    # The reset gate comes between the candidate's terms from h and from x, so each is a gate of its own.
    "gru": Kind(gru_step, gru_back, [0, 1, 3], [0, 1, 2], logistic=2, by_products=1),
    "lstm": Kind(lstm_step, lstm_back, [0, 1, 3, 2], [0, 1, 3, 2], logistic=3, states=2, by_products=2),
}
