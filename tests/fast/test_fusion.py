"""Large arrays in NumPy alone: without llvmlite, blocks take the place of fusion."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.fast.fusion import blocks

pytestmark = pytest.mark.usefixtures("numpy_only")


@pytest.mark.parametrize("shape", [(1001, 203), (2, 100_003), (1, 200_003)])
def test_blocks_cover_every_entry_once_whatever_is_broadcast(shape):
    rng = np.random.default_rng(0)
    x = rng.random(shape)
    for other in x, x[0], x[:1], x[:, :1], np.asfortranarray(x), 2.0, np.array(3.0):
        total = x.copy()
        for part, term in blocks(total, other):
            part += term
        np.testing.assert_array_equal(total, x + other)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_a_large_function_gives_numpys_bits(dtype):
    x = (np.random.default_rng(0).random((1001, 203)) * 5).astype(dtype)
    for view in x, x.T, x[::2]:
        np.testing.assert_array_equal(tn.exp(view), np.exp(view), strict=True)
