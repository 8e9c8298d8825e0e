import math
import threading

import numpy as np
import pytest
from scipy import special

import tinygrad_nn as tn
from tinygrad_nn.capture.names import record
from tinygrad_nn.ir.chains import chains

w = np.array([0.5, -1.0, 2.0])
DATA = np.arange(6).reshape(2, 3)


def names(recording):
    return [step.out.name for step in recording.program.steps if step.out.name]


def test_locals_helpers_and_containers_give_their_names():
    def helper(x):
        inner = x + 1
        return inner * 2

    def cost(params):
        zs, cache = [], {"Z1": helper(params["w"])}
        for _ in range(2):
            z = cache["Z1"] * 3
            zs.append(z)
        total = np.sum(zs[0] + zs[1])
        return total  # noqa: RET504

    recording = record(cost, {"params": {"w": w}})
    assert recording.inputs["params", "w"].name == "w"
    assert names(recording) == ["inner", "Z1", "zs[0]", "zs[1]", "total"]
    assert recording.result.name == "total"


def filled(w):
    out = np.zeros(3, dtype=float)
    for i in range(3):
        out[i] = math.exp(w[i])
    return out.sum()


@pytest.mark.parametrize(
    "cost",
    [
        filled,
        lambda w: np.c_[np.ones(3), w].dot(np.r_[2, w[0]]).sum(),
        lambda w: float(np.array([[w[0], 1], [w[1], w[2]]], dtype=np.float64).prod()),
        lambda w: np.mean([x**2 for x in np.asarray(w)]).item(),
        lambda w: special.logsumexp(w) + special.softmax(w)[0],
        lambda w: DATA.dot(w).sum(),
    ],
)
def test_course_code_is_followed_to_the_end(cost):
    recording = record(cost, {"w": w}, eager=True)
    replayed = recording.program.run({recording.inputs["w",]: 2 * w})[recording.result]
    assert replayed == pytest.approx(cost(2 * w))
    assert not recording.leaks
    assert (type(DATA), "float" in globals()) == (np.ndarray, False)


def test_names_are_put_back_after_an_error_and_other_threads_see_arrays():
    made = []

    def cost(w):
        thread = threading.Thread(target=lambda: made.append(np.zeros(1)))
        thread.start()
        thread.join()
        made.append(np.zeros(1))
        raise KeyError

    with pytest.raises(KeyError):
        record(cost, {"w": w})
    assert [type(x) for x in [*made, np.zeros(1)]] == [np.ndarray, tn.Tensor, np.ndarray]


def test_leaks_and_decisions_are_noted():
    recording = record(lambda w: sum(w.tolist()) if w[0] > 0 else 0, {"w": w})
    assert [value.name for value, _ in recording.leaks] == ["w"]
    assert len(recording.decisions) == 1


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda z: 1 / (1 + np.exp(-z)), ["sigmoid"]),
        (lambda z: np.exp(z) / (np.exp(z) + 1), ["sigmoid"]),
        (lambda z: (np.exp(z) - np.exp(-z)) / (np.exp(z) + np.exp(-z)), ["tanh"]),
        (lambda z: z * (z > 0), ["ReLU"]),
        (lambda z: np.maximum(np.zeros_like(z), z), ["ReLU"]),
        (lambda z: np.maximum(z, 0.01 * z), ["leaky ReLU"]),
        (lambda z: np.log(1 + np.exp(z)), ["softplus"]),
        (lambda z: (np.tanh(z) - 1) ** 2, ["tanh", None]),
        (lambda z: np.exp(-(z**2)), [None]),
        (lambda z: 2 * z + 1, []),
    ],
)
def test_a_chain_is_one_activation(function, expected):
    recording = record(lambda z: function(z).sum(), {"z": w})
    found = chains(recording.program, set(recording.inputs.values()))
    assert [chain.name for chain in found] == expected
    if len(found) == 1:
        np.testing.assert_allclose(found[0].slope(w), tn.grad(lambda z: function(z).sum())(w))
