"""Fast forms of the common elementwise ops. The rules of all elementwise ops are fused as they load."""

import numpy as np
from numpy import ndarray  # np.ndarray is a slow look-up, since NumPy has a __getattr__

from ..engine import Array, is_float
from ..ops.elementwise import (
    exp,
    expm1,
    log,
    log1p,
    power,
    relu,
    sigmoid,
    tanh,
)
from .fusion import fuse
from .kernels import by_tiles, is_large
from .registry import forward_of
from .thresholds import FEW, MANY

fuse(exp, expm1, log, log1p, tanh, sigmoid)


@forward_of(power)
def power_by_products(x: Array, y: Array) -> Array:
    """NumPy would call `pow` for each entry of a cube or a fourth power."""
    if type(y) in (int, float) and y in (3, 4) and is_large(x) and is_float(x):
        return x * x * x if y == 3 else np.square(x * x)
    return x**y


@forward_of(relu)
def vectorised_relu(x: Array) -> Array:
    """NumPy vectorises only the maximum of two arrays. After that, a kernel gains only the other cores."""
    if type(x) is ndarray and x.size > FEW:
        if x.nbytes >= 4 * MANY and (results := by_tiles(np.maximum, x, 0)):
            return results[0]
        zeros = np.zeros_like(x)
        return np.maximum(x, zeros, out=zeros)
    return np.maximum(x, 0)
