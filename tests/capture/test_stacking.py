"""An inner interpreter never hides an outer one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import check
from tinygrad_nn.capture import Recorder
from tinygrad_nn.capture.names import record
from tinygrad_nn.engine import Interpreter, interpreting
from tinygrad_nn.viz.survey import Survey

w = np.array([0.5, 1.0, 2.0])


class Listener(Interpreter):
    watches_gradients = True

    def __init__(self):
        self.routes, self.gradients = [], 0

    def reveal(self, tensor, route):
        self.routes.append(route)

    def on_gradient(self, node, parent, gradient):
        self.gradients += 1


def cost(w):
    return np.sum(np.tanh(+w) * w[::-1]) * (w.sum() > 0)


def hidden_nan(w):
    """Finite, although a NaN is made on the way."""
    return np.sum(np.where(w > 1, np.log(w - 0.75), w))


def test_a_recorder_inside_a_recorder_leaves_both_programs_whole():
    x, outer, inner = tn.Tensor(w, requires_grad=True), Recorder(), Recorder()
    with interpreting(outer), interpreting(inner):
        J = cost(x)
        J.backward()
        gradient = x.grad
    for recorder in outer, inner:
        values = recorder.program.run({recorder.value_of(x): 3 * w})
        assert_allclose(values[recorder.value_of(J)], cost(3 * w))
        assert_allclose(values[recorder.value_of(gradient)], tn.grad(cost)(3 * w))


def test_values_that_leave_a_recording_are_seen_outside_it():
    with interpreting(listener := Listener()):
        record(lambda w: w.sum() if w[0] > 0 else 0, {"w": w})
    assert listener.routes == ["a branch"]


def test_the_backward_pass_for_a_drawing_is_seen_outside_it():
    survey = Survey(np.exp(tn.Tensor(w, requires_grad=True)).sum())
    with interpreting(listener := Listener()):
        survey.gradients(survey.users)
    assert listener.gradients == 2


def test_new_arrays_are_recorded_under_an_interpreter_inside_the_function():
    def filled(w):
        with tn.detect_anomaly():
            out = np.zeros(3)
            out[0] = w[1]
        return out.sum()

    recording = record(filled, {"w": w})
    assert recording.program.run({recording.inputs["w",]: 3 * w})[recording.result] == 3


@pytest.mark.parametrize(
    "use",
    [
        lambda f: tn.explain(f, w=w),
        lambda f: tn.jacobian(lambda w: f(w) * np.arange(20))(w),
        lambda f: record(f, {"w": w}),
        lambda f: tn.jit(f)(tn.Tensor(w)),
    ],
    ids=["explain", "jacobian", "record", "jit"],
)
def test_detect_anomaly_sees_inside(use):
    with tn.detect_anomaly():
        use(cost)
        with pytest.raises(tn.AnomalyError, match="log made NaN"):
            use(hidden_nan)


def test_detect_anomaly_changes_no_formula_and_no_verdict():
    formulas = str(tn.explain(cost, w=w))
    with tn.detect_anomaly():
        assert str(tn.explain(cost, w=w)) == formulas
        assert check.compare(lambda w: np.sum(w**2), lambda w: 2 * w, inputs={"w": w}).ok


def test_detect_anomaly_sees_inside_compare():
    with tn.detect_anomaly():
        report = check.compare(
            hidden_nan, lambda w: np.where(w > 1, 1 / (w - 0.75), 1), inputs={"w": w + 0.1}
        )
    assert "log made NaN" in str(report)
