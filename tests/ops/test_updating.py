"""What an optimiser's `update` is given."""

import numpy as np
import pytest

from tinygrad_nn import nn, optim


@pytest.mark.parametrize("base", [optim.Optimizer, optim.SGD])
def test_a_users_update_is_given_whole_parameters(base):
    class Normalised(base):
        def coefficients(self, group, step):
            return (group["lr"],)

        def update(self, p, g, averages, coefficients):
            p -= coefficients[0] * g / np.linalg.norm(g)

    p = nn.Parameter(np.zeros((1000, 400)))
    opt = Normalised([p], {"lr": 0.5}) if base is optim.Optimizer else Normalised([p], 0.5)
    p.grad = np.ones(p.shape)
    opt.step()
    assert np.linalg.norm(p.data) == pytest.approx(0.5)
