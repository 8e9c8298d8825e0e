import copy

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn, optim


def images():
    convolve = nn.Conv2d(2, 3, 3, padding=1)
    return nn.Sequential(convolve, nn.BatchNorm2d(3, momentum=None), nn.MaxPool2d(2), nn.AvgPool2d(2))


@pytest.mark.filterwarnings("ignore:.*Install the jit extra")  # without it, recurrent layers run plain
@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (images, (3, 2, 8, 8)),
        (lambda: nn.LSTM(2, 3), (5, 2, 2)),
        (lambda: nn.GRU(2, 3, bidirectional=True), (4, 2, 2)),
        (lambda: nn.TransformerEncoderLayer(4, 2, 8, dropout=0), (3, 2, 4)),
    ],
)
def test_a_compiled_step_trains_as_a_plain_one_does(build, shape):
    def trained(model, wrap):
        opt = optim.SGD(model.parameters(), lr=0.1)

        @wrap
        def step(x):
            opt.zero_grad()
            out = model(x)
            np.sin(out[0] if isinstance(out, tuple) else out).sum().backward()
            opt.step()

        for x in np.random.default_rng(0).normal(size=(4, *shape)):
            step(x)
        return model.state_dict()

    tn.manual_seed(0)
    model = build().double()
    expected = trained(copy.deepcopy(model), lambda step: step)
    for name, values in trained(model, tn.jit).items():
        np.testing.assert_allclose(values, expected[name], atol=1e-10, err_msg=name)
