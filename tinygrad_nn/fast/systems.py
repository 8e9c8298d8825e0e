"""Linear systems whose matrix is triangular, as a Cholesky factor is. NumPy has only the general solver."""

import functools
from types import ModuleType

import numpy as np

from ..cores import one_blas_thread
from ..engine import Array
from ..ops.linalg.systems import solve_op
from .registry import forward_of, reference
from .thresholds import SMALL_SYSTEM


@functools.cache
def scipy_linalg() -> ModuleType:
    from scipy import linalg  # it takes 0.2 s to load

    one_blas_thread().find_libraries()
    return linalg


@forward_of(solve_op)
def solve_by_substitution(a: Array, b: Array) -> Array:
    is_large = type(a) is np.ndarray and b.ndim == 2 and len(b) > SMALL_SYSTEM and a.shape == (len(b), len(b))
    if is_large and a.dtype == b.dtype and a.dtype.char in "fd" and a[0, -1] * a[-1, 0] == 0:
        below, above = scipy_linalg().bandwidth(a)
        if not (below and above):
            with one_blas_thread():  # the threads of NumPy's BLAS are still spinning
                return scipy_linalg().solve_triangular(a, b, lower=not above, check_finite=False).copy()
    return reference(solve_op)(a, b)
