"""A float16 parameter gets the update of a float32 one, rounded once."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.optim.test_optimizer import MAKERS
from tinygrad_nn import nn, optim

each_way = pytest.mark.parametrize("wrap", [lambda step: step, tn.jit], ids=["plain", "compiled"])
SLOPES = np.float16([1e-4, 0, 300, -1])  # float16 cannot square the first and the third


def stepper(opt, w, slopes):
    def step():
        opt.zero_grad()
        (w.astype(np.float32) * slopes).sum().backward()
        opt.step()

    return step


@each_way
@pytest.mark.parametrize("make", [*MAKERS, optim.Adam, optim.RMSprop])
@pytest.mark.parametrize("shape", [(), (4,), (300, 2000)])
def test_updates_before_and_after_a_checkpoint(make, shape, wrap, tmp_path):
    slopes = np.resize(SLOPES, shape)
    half, single = (nn.Parameter(np.full(shape, 0.5, dtype)) for dtype in (np.float16, np.float32))
    reference, opt = stepper(make([single]), single, slopes), make([half])
    for _ in range(2):
        step = wrap(stepper(opt, half, slopes))
        for _ in range(3):
            single.data = half.numpy().astype(np.float32)
            reference()
            step()
            assert half.dtype == np.float16
            np.testing.assert_allclose(half.numpy(), single.numpy(), rtol=2**-11, atol=1e-6)
        tn.save(opt.state_dict(), tmp_path / "opt")
        opt = make([half])
        opt.load_state_dict(tn.load(tmp_path / "opt"))


def test_the_state_stays_float32_when_the_model_becomes_float16():
    model = nn.Linear(1, 1)
    opt = optim.Adam(model.parameters())
    for dtype in np.float32, np.float16:
        stepper(opt, model.to(dtype).weight, SLOPES[0])()
    np.testing.assert_allclose(opt.state_dict()["state"][0]["exp_avg_sq"], 2e-11, rtol=1e-2)


@each_way
@pytest.mark.parametrize("entry, max_norm", [(60_000, 1e-3), (100, 1.0), (2e-4, 1e-4), (0, 1.0)])
def test_clipping(entry, max_norm, wrap):
    slopes = np.full(4, entry, np.float16)
    w, norm = nn.Parameter(np.zeros(4, np.float16)), 2 * float(slopes[0])

    @wrap
    def clip():
        w.grad = None
        (w * slopes).sum().backward()
        return nn.utils.clip_grad_norm_([w], max_norm)

    for _ in range(2):
        assert clip().item() == pytest.approx(norm, rel=1e-6)
        np.testing.assert_allclose(w.grad, float(slopes[0]) * max_norm / (norm + 1e-6), rtol=2**-11)
