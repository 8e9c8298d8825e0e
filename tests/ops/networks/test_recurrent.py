"""The op for a whole sequence, and the cells' single steps, against the published equations."""

import gc
import weakref

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.ops.networks import recurrent
from tinygrad_nn.ops.networks.cells import KINDS
from tinygrad_nn.ops.networks.recurrent import recurrence

ROWS = {"tanh": 3, "relu": 3, "gru": 9, "lstm": 12}  # for a hidden size of 3


def equations(kind, from_x, from_h, state):
    if kind == "lstm":
        i, f, g, o = np.split(from_x + from_h, 4, 1)
        c = tn.sigmoid(f) * state[1] + tn.sigmoid(i) * np.tanh(g)
        return tn.sigmoid(o) * np.tanh(c), c
    if kind == "gru":
        (x_r, x_z, x_n), (h_r, h_z, h_n) = np.split(from_x, 3, 1), np.split(from_h, 3, 1)
        z, n = tn.sigmoid(x_z + h_z), np.tanh(x_n + tn.sigmoid(x_r + h_r) * h_n)
        return ((1 - z) * n + z * state[0],)
    return (getattr(tn, kind)(from_x + from_h),)


def looped(advance):
    def sequence(x, weight_ih, weight_hh, bias_ih, bias_hh, *state, kind):
        outputs = []
        for step in x:
            state = advance(kind, step @ weight_ih.T + bias_ih, state[0] @ weight_hh.T + bias_hh, state)
            outputs.append(state[0])
        return np.stack([*outputs, *state])

    return sequence


def draw_inputs(kind, steps=4, dtype=float):
    rng, rows = np.random.default_rng(0), ROWS[kind]
    shapes = [(steps, 2, 5), (rows, 5), (rows, 3), rows, rows] + [(2, 3)] * (2 if kind == "lstm" else 1)
    return [rng.uniform(-1, 1, shape).astype(dtype) for shape in shapes]


def gradient_of(sequence, kind):
    return tn.grad(lambda inputs: np.sum(np.sin(sequence(*inputs, kind=kind))))


@pytest.mark.parametrize("kind", ROWS)
@pytest.mark.parametrize("steps", [1, 4])
@pytest.mark.parametrize("ours", [recurrence, looped(lambda kind, *rest: KINDS[kind].advance(*rest))])
def test_value_and_two_derivatives_follow_the_equations(ours, steps, kind):
    def results(sequence):
        gradient = gradient_of(sequence, kind)
        second = tn.grad(lambda inputs: sum(np.sum(part**2) for part in gradient(inputs)))
        return [sequence(*inputs, kind=kind), *gradient(inputs), *second(inputs)]

    inputs = draw_inputs(kind, steps)
    for found, wanted in zip(results(ours), results(looped(equations)), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-11, strict=True)


@pytest.mark.parametrize("kind", ["gru", "lstm"])
def test_tiny_signals_keep_their_digits_in_float32(kind):
    inputs = [1e-6 * part for part in draw_inputs(kind, dtype=np.float32)]
    wanted = looped(equations)(*[part.astype(float) for part in inputs], kind=kind)
    np.testing.assert_allclose(recurrence(*inputs, kind=kind), wanted.astype(np.float32), 1e-4, strict=True)


@pytest.mark.parametrize("kind", ["gru", "lstm"])
def test_saturated_gates_give_no_warning(kind):
    x, *rest = draw_inputs(kind)
    wanted = looped(equations)(1e5 * x, *rest, kind=kind)
    np.testing.assert_allclose(recurrence(1e5 * x, *rest, kind=kind), wanted, atol=1e-12)


@pytest.mark.parametrize("double", range(7))
def test_one_double_input_makes_the_result_double(double):
    inputs = draw_inputs("lstm", dtype=np.float32)
    inputs[double] = inputs[double].astype(float)
    assert recurrence(*inputs, kind="lstm").dtype == np.float64


@pytest.mark.parametrize("nested", [False, True])
def test_all_inputs_share_one_pass_back_which_is_then_let_go(nested, monkeypatch):
    deltas, back = [], recurrent.through_time

    def watched(*args):
        results = back(*args)
        deltas.append(weakref.ref(results[0]))
        return results

    monkeypatch.setattr(recurrent, "through_time", watched)
    inputs = [tn.Tensor(part, requires_grad=nested) for part in draw_inputs("lstm")]
    gc.disable()
    try:
        gradient_of(recurrence, "lstm")(inputs)
        assert [delta() for delta in deltas] == [None]
    finally:
        gc.enable()


def test_a_relu_unit_at_zero_has_no_slope():
    inputs = [0 * part for part in draw_inputs("relu")]
    for sequence in recurrence, looped(lambda kind, *rest: KINDS[kind].advance(*rest)):
        assert not any(part.any() for part in gradient_of(sequence, "relu")(inputs))


def test_a_step_takes_one_example_with_no_batch_axis():
    from_x, from_h, h, c = np.random.default_rng(0).normal(size=(4, 1, 12))
    wanted = equations("lstm", from_x, from_h, (h[:, :3], c[:, :3]))
    found = KINDS["lstm"].advance(from_x[0], from_h[0], (h[0, :3], c[0, :3]))
    np.testing.assert_allclose(found, np.concatenate(wanted))
