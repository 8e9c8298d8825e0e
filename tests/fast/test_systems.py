import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.fast.thresholds import SMALL_SYSTEM


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_large_triangular_system_is_solved_by_substitution(lower, dtype, monkeypatch):
    rng, size = np.random.default_rng(0), SMALL_SYSTEM + 1
    a = (np.tril if lower else np.triu)(rng.normal(size=(size, size)) / size + np.eye(size)).astype(dtype)
    b = rng.normal(size=(size, 3)).astype(dtype)
    wanted = np.linalg.solve(a, b)
    monkeypatch.delattr(np.linalg, "solve")
    found = tn.linalg.solve(a, b)
    np.testing.assert_allclose(found, wanted, atol=100 * np.finfo(dtype).eps, strict=True)
    assert found.flags.c_contiguous
    a[3, 3] = 0
    with pytest.raises(np.linalg.LinAlgError):
        tn.linalg.solve(a, b)


def test_zeros_in_the_corners_do_not_make_a_matrix_triangular():
    size = SMALL_SYSTEM + 1
    a, b = 4 * np.eye(size) + np.eye(size, k=1) + np.eye(size, k=-1), np.ones((size, 1))
    np.testing.assert_array_equal(tn.linalg.solve(a, b), np.linalg.solve(a, b))
