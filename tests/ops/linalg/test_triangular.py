import numpy as np
import pytest
import scipy.linalg

import tinygrad_nn as tn


@pytest.mark.parametrize("shape", [(3,), (3, 2)])
@pytest.mark.parametrize("unit_diagonal", [False, True])
@pytest.mark.parametrize("lower", [False, True])
def test_solve_triangular_matches_scipy(shape, unit_diagonal, lower):
    rng, options = np.random.default_rng(0), {"lower": lower, "unit_diagonal": unit_diagonal}
    a, b = rng.normal(size=(3, 3)) + 3 * np.eye(3), rng.normal(size=shape)
    wanted = scipy.linalg.solve_triangular(a, b, **options)
    np.testing.assert_allclose(tn.linalg.solve_triangular(a, b, **options), wanted)
    assert tn.check.gradcheck(tn.linalg.solve_triangular, a, b, order=2, **options).ok
