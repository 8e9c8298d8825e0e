"""A recurrent layer over a whole sequence as one op, with backpropagation through time as its rule."""

import weakref
from collections.abc import Callable, Sequence

import numpy as np

from ...engine import Array, add_up, op, replaceable
from ..products import rows
from .cells import KINDS, State


@replaceable
def scan(
    step: Callable[..., State], kind: str, weights: State, state: State, sequence: Sequence[State]
) -> list[State]:
    """The first state, and then the results of `step(kind, *weights, *item, *state)` for each item.

    Each step's results begin with the next state.
    """
    history = [state]
    for item in sequence:
        history.append(step(kind, *weights, *item, *history[-1][: len(state)]))
    return history


def one_step(kind: str, to_gates_x: Array, to_gates_h: Array, *rest: Array) -> State:
    """The results of the cell's `step`. The two matrices are weight_ih and weight_hh, transposed."""
    bias_ih, bias_hh, x, *state = rest
    return KINDS[kind].step(x @ to_gates_x + bias_ih, state[0] @ to_gates_h + bias_hh, *state)


def one_step_back(kind: str, weight_hh: Array, g: Array, *rest: Array) -> State:
    """The results of the cell's `back`, where g is the gradient of this step's output.

    `rest` is the state before the step, the step's results, and the gradient of the state after it.
    """
    cell = KINDS[kind]
    dh, *dc = rest[-cell.states :]
    return cell.back(weight_hh, g + dh, *dc, *rest[: -cell.states])


def joined(steps: Sequence[Array]) -> Array:
    """`np.stack(steps)`, which would be slower for many small arrays."""
    return np.concatenate(steps).reshape(len(steps), *steps[0].shape)


def unroll(inputs: State, kind: str) -> list[State]:
    """The first state, and then the results of each step."""
    dtype = np.result_type(*inputs)
    x, weight_ih, weight_hh, bias_ih, bias_hh, *state = (part.astype(dtype, copy=False) for part in inputs)
    return scan(one_step, kind, (weight_ih.T, weight_hh.T, bias_ih, bias_hh), tuple(state), list(zip(x)))


def through_time(g: Array, inputs: State, kind: str, history: list[State]) -> State:
    """The gradient of x @ weight_ihᵀ as a matrix, and then that of each input after x."""
    x = inputs[0]
    states = KINDS[kind].states
    backwards = [(g[t], *history[t][:states], *history[t + 1]) for t in reversed(range(len(x)))]
    _, *results = scan(one_step_back, kind, (inputs[2],), tuple(g[len(x) :]), backwards)
    deltas = [rows(joined(each)) for each in list(zip(*results[::-1], strict=True))[states:]]
    biases = [add_up(delta, 0) for delta in deltas]
    h = rows(joined([before[0] for before in history[:-1]]))
    return deltas[0], deltas[0].T @ rows(x), deltas[-1].T @ h, biases[0], biases[-1], *results[-1][:states]


def once_for(g: Array, passes: dict[int, Array], function: Callable[[], Array]) -> Array:
    """The function's result, which is kept in `passes` for as long as the gradient g exists."""
    key = id(g)
    if key not in passes:
        passes[key] = function(), weakref.ref(g, lambda _: passes.pop(key))
    return passes[key][0]


def recurrence_rule(
    g: Array, position: int, inputs: State, kind: str, history: list[State] | None, passes: dict[int, Array]
) -> Array:
    """All inputs share one backward pass through time."""
    gradients = once_for(g, passes, lambda: through_time(g, inputs, kind, history or unroll(inputs, kind)))
    return gradients[position] if position else (gradients[0] @ inputs[1]).reshape(inputs[0].shape)


# For a higher derivative the history must be in the graph, so the rule then computes it again.
@op(
    inputs=recurrence_rule,
    residuals={"history": lambda: None, "passes": lambda passes: passes},
)
def recurrence(*inputs: Array, kind: str) -> Array:
    """A "tanh", "relu", "gru" or "lstm" layer's h after each step, followed by its last state.

    The inputs are x, of shape (steps, batch, size); weight_ih, weight_hh, bias_ih and bias_hh; and the
    first h and, in an LSTM, c. The result has shape (steps + 1 or 2, batch, hidden). The batch
    axis may be left out.
    """
    history = unroll(inputs, kind)
    out = [results[0] for results in history[1:]] + list(history[-1][: KINDS[kind].states])
    return joined(out), history, {}
