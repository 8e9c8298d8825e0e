"""The losses that are ops of their own."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.nn import functional as F


@pytest.mark.parametrize(
    ("loss", "target", "expected"),
    [
        (F.mse_loss, np.zeros((100_000, 3)), 4),
        (F.binary_cross_entropy_with_logits, np.zeros((100_000, 3), int), np.logaddexp(0, 2)),
        (F.cross_entropy, np.zeros(100_000, int), np.log(3)),
    ],
)
def test_a_half_precision_mean_does_not_overflow(loss, target, expected):
    target = target.astype(np.float16) if target.ndim == 2 else target
    value, slope = tn.value_and_grad(loss)(np.full((100_000, 3), 2, np.float16), target)
    assert (value.dtype, slope.dtype) == (np.float16, np.float16)
    assert value == pytest.approx(expected, rel=1e-3)
    assert slope.all()
