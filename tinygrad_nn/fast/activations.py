"""On large arrays, each activation is one pass over memory. In float32, Φ is a short formula."""

import numpy as np

from ..engine import Array
from ..ops.networks.activations import elu, gelu, leaky_relu, normal_cdf, softplus_up_to
from .fusion import fuse
from .kernels import fused
from .registry import forward_of, reference

# Φ(x) = 1 / (1 + exp(x · P(x²))) to within 3e-8. P is a minimax fit on |x| ≤ 6, and only falls beyond that.
PROBIT = (
    -3.5123462e-09,
    2.6452683e-07,
    -7.9294906e-06,
    0.0001106124,
    6.5189933e-05,
    -0.072666169,
    -1.5957699,
)


@np.errstate(over="ignore")  # ±∞ gives the right value
def single_precision_cdf(x: Array) -> Array:
    square = x * x
    polynomial = PROBIT[0]
    for coefficient in PROBIT[1:]:
        polynomial = polynomial * square + coefficient
    return 1 / (1 + np.exp(x * polynomial))


@forward_of(normal_cdf)
def fast_normal_cdf(x: Array) -> Array:
    is_single = getattr(x, "dtype", None) == np.float32
    return fused(single_precision_cdf if is_single else reference(normal_cdf), x)


fuse(gelu, leaky_relu, elu, softplus_up_to)
