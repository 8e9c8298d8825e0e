"""Large arrays in NumPy alone, as they are without llvmlite."""

import numpy as np
import pytest

import tinygrad_nn as tn

pytestmark = pytest.mark.usefixtures("numpy_only")


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_a_large_function_gives_numpys_bits(dtype):
    x = (np.random.default_rng(0).random((1001, 203)) * 5).astype(dtype)
    for view in x, x.T, x[::2]:
        np.testing.assert_array_equal(tn.exp(view), np.exp(view), strict=True)
