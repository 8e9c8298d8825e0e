"""The recurrent cells: the equations of one step, and the chain rule back through that step.

`step(from_x, from_h, *state)` is given x @ weight_ihᵀ + bias_ih and h @ weight_hhᵀ + bias_hh. It returns
the next state, and then the values that `back` needs.

`back(weight_hh, *gradients of the next state, *state, *results of step)` returns the gradients of the
state, and then those of `from_x` and `from_h`. If those two are equal, it returns only one.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from ...engine import Array
from ..elementwise import relu, sigmoid

State: TypeAlias = tuple[Array, ...]  # (h,), or (h, c) in an LSTM


def split(z: Array, parts: int) -> list[Array]:
    """The last axis cut into equal parts, one for each gate."""
    size = z.shape[-1] // parts
    return [z[..., i * size : (i + 1) * size] for i in range(parts)]


def tanh_step(from_x: Array, from_h: Array, h: Array) -> State:
    return (np.tanh(from_x + from_h),)


def tanh_back(weight_hh: Array, dh: Array, h: Array, new_h: Array) -> State:
    delta = dh * (1 - new_h * new_h)
    return delta @ weight_hh, delta


def relu_step(from_x: Array, from_h: Array, h: Array) -> State:
    return (relu(from_x + from_h),)


def relu_back(weight_hh: Array, dh: Array, h: Array, new_h: Array) -> State:
    delta = dh * (new_h > 0)
    return delta @ weight_hh, delta


def gru_step(from_x: Array, from_h: Array, h: Array) -> State:
    """r is the reset gate, z the update gate, and n the candidate for the next h."""
    x_r, x_z, x_n = split(from_x, 3)
    h_r, h_z, h_n = split(from_h, 3)
    r = sigmoid(x_r + h_r)
    z = sigmoid(x_z + h_z)
    n = np.tanh(x_n + r * h_n)
    return n + z * (h - n), r, z, n, h_n


def gru_back(weight_hh: Array, dh: Array, h: Array, new_h: Array, *saved: Array) -> State:
    r, z, n, h_n = saved
    delta_n = dh * (1 - z) * (1 - n * n)
    delta_r = delta_n * h_n * r * (1 - r)
    delta_z = dh * (h - n) * z * (1 - z)
    delta_x = np.concatenate([delta_r, delta_z, delta_n], -1)
    delta_h = np.concatenate([delta_r, delta_z, delta_n * r], -1)
    return dh * z + delta_h @ weight_hh, delta_x, delta_h


def lstm_step(from_x: Array, from_h: Array, h: Array, c: Array) -> State:
    """i, f and o are the input, forget and output gates, and g is the candidate for the next c."""
    i, f, g, o = split(from_x + from_h, 4)
    i, f, g, o = sigmoid(i), sigmoid(f), np.tanh(g), sigmoid(o)
    c = f * c + i * g
    tanh_c = np.tanh(c)
    return o * tanh_c, c, i, f, g, o, tanh_c


def lstm_back(weight_hh: Array, dh: Array, dc: Array, h: Array, c: Array, *results: Array) -> State:
    i, f, g, o, tanh_c = results[2:]
    dc = dc + dh * o * (1 - tanh_c * tanh_c)
    delta = np.concatenate(
        [dc * g * i * (1 - i), dc * c * f * (1 - f), dc * i * (1 - g * g), dh * tanh_c * o * (1 - o)], -1
    )
    return delta @ weight_hh, dc * f, delta


class Kind(NamedTuple):
    """A kind of cell."""

    step: Callable[..., State]
    back: Callable[..., State]
    gates: str  # a letter for each block of its weights' rows, in order
    states: int = 1

    def advance(self, from_x: Array, from_h: Array, state: State) -> State:
        """The next state."""
        return self.step(from_x, from_h, *state)[: self.states]


KINDS = {
    "tanh": Kind(tanh_step, tanh_back, "h"),
    "relu": Kind(relu_step, relu_back, "h"),
    "gru": Kind(gru_step, gru_back, "rzn"),
    "lstm": Kind(lstm_step, lstm_back, "ifgo", states=2),
}
