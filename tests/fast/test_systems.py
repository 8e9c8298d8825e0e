import numpy as np
import pytest
import scipy.linalg

import tinygrad_nn as tn
from tinygrad_nn.fast.thresholds import BLOCK


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_large_triangular_system_is_solved_in_small_blocks(lower, dtype, monkeypatch):
    rng, size = np.random.default_rng(0), 3 * BLOCK + 1
    a = (np.tril if lower else np.triu)(rng.normal(size=(size, size)) / size + np.eye(size)).astype(dtype)
    b = rng.normal(size=(size, 3)).astype(dtype)
    solve, sizes = np.linalg.solve, []
    monkeypatch.setattr(np.linalg, "solve", lambda a, b: sizes.append(len(a)) or solve(a, b))
    found = tn.linalg.solve(a, b)
    wanted = scipy.linalg.solve_triangular(a, b, lower=lower)
    np.testing.assert_allclose(found, wanted, atol=100 * np.finfo(dtype).eps, strict=True)
    assert sum(sizes) == size and max(sizes) <= BLOCK
