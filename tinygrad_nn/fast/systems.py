"""Linear systems whose matrix is triangular, as a Cholesky factor is. NumPy has only the general solver."""

import numpy as np

from ..engine import Array, is_float
from ..ops.linalg.systems import solve_op
from .registry import forward_of, reference
from .thresholds import BLOCK


@forward_of(solve_op)
def solve_by_blocks(a: Array, b: Array) -> Array:
    """Substitution: if a corner of the matrix is zero, one half of the unknowns can be found first."""
    if (
        type(a) is np.ndarray
        and b.ndim == 2
        and a.shape == (len(b), len(b))
        and len(b) > BLOCK
        and is_float(a)
    ):
        halves = slice(len(a) // 2), slice(len(a) // 2, None)
        for first, second in halves, halves[::-1]:
            if not a[first, second].any():
                x = np.empty(b.shape, np.result_type(a, b))
                x[first] = solve_by_blocks(a[first, first], b[first])
                x[second] = solve_by_blocks(a[second, second], b[second] - a[second, first] @ x[first])
                return x
    return reference(solve_op)(a, b)
