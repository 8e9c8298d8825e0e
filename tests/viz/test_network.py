import numpy as np
import pytest

import tinygrad_nn as tn
from tests.viz.pictures import fits_a_screen, groups
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F
from tinygrad_nn.viz.layers import survey_network

XNOR = [[[-30, 20, 20], [10, -20, -20]], [[-10, 20, 20]]]


def labels(picture):
    return [" ".join(texts) for _, texts in groups(picture)]


def test_xnor_as_in_the_course():
    shown = labels(tn.draw_network(XNOR))
    assert {"x₁", "x₂", "a₁⁽²⁾", "a₂⁽²⁾", "a₁⁽³⁾", "h(x)"} <= set(shown)
    assert [shown.count(text) for text in ("+1", "−30", "20", "10", "−20", "−10")] == [2, 1, 4, 1, 2, 1]
    assert {"a₁⁽²⁾ 1", "a₂⁽²⁾ 0", "a₁⁽³⁾ 1", "δ = 1"} <= set(labels(tn.draw_network(XNOR, [1, 1], y=0)))


@pytest.mark.parametrize("style", ["thetas", "module", "function"])
def test_deltas_are_those_of_the_notes(style):
    rng = np.random.default_rng(0)
    thetas, x, y = (
        [rng.normal(size=(4, 4)), rng.normal(size=(2, 5))],
        rng.normal(size=3),
        np.array([1.0, 0.0]),
    )
    module = nn.Sequential(nn.Linear(3, 4), nn.Sigmoid(), nn.Dropout(), nn.Linear(4, 2), nn.Sigmoid())
    for layer, theta in zip([module[0], module[3]], thetas, strict=True):
        layer.weight.data, layer.bias.data = theta[:, 1:], theta[:, 0]

    def function(a):
        for theta in thetas:
            a = 1 / (1 + np.exp(-(a @ theta[:, 1:].T + theta[:, 0])))
        return a

    (_, *layers), _ = survey_network({"thetas": thetas, "module": module, "function": function}[style], x, y)
    a2 = tn.sigmoid(thetas[0] @ np.r_[1, x])
    delta3 = tn.sigmoid(thetas[1] @ np.r_[1, a2]) - y
    np.testing.assert_allclose(layers[0].activations, a2, rtol=1e-5)
    np.testing.assert_allclose(layers[0].bias, thetas[0][:, 0], rtol=1e-5)
    np.testing.assert_allclose(layers[1].deltas, delta3, rtol=1e-4)
    np.testing.assert_allclose(layers[0].deltas, delta3 @ thetas[1][:, 1:] * a2 * (1 - a2), rtol=1e-4)
    assert module[2].training
    assert module[0].weight.grad is None


def test_wide_layers_are_elided():
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    picture = tn.draw_network(model, np.ones((28, 28)), y=3)
    assert labels(picture).count("⋮") == 2
    assert {"x₇₈₄ 1", "Layer 2: hidden 256 units, relu"} <= set(labels(picture))
    assert fits_a_screen(picture)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": XNOR, "x": np.eye(2)}, r"one example of 2 numbers"),
        ({"model": XNOR, "x": [1, 1], "y": [1, 0]}, "y must be 1 numbers"),
        ({"model": XNOR, "y": 1}, "Pass the example as x"),
        ({"model": [XNOR[0], [[1, 2]]]}, r"Matrix 2 has shape \(1, 2\)"),
        ({"model": np.tanh}, "Pass an example"),
        ({"model": lambda x: x + F.linear(x, np.eye(2)), "x": [1, 2]}, r"skips a layer\. .*tn\.draw"),
        ({"model": nn.Conv2d(1, 1, 2), "x": np.ones((1, 3, 3))}, "convolution"),
        ({"model": XNOR, "path": "net.txt"}, "not a known format"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        tn.draw_network(**arguments)
