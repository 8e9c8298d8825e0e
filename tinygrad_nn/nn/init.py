"""Initial weights. Each function fills a tensor in place and returns it; `tn.manual_seed` seeds them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..engine import Tensor, buffer_of, no_grad, require_constant
from ..randomness import generator
from .validation import check_choice

GAINS = {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}
GAINS |= dict.fromkeys(("linear", "conv1d", "conv2d", "conv3d", "sigmoid"), 1.0)


def _fill(tensor: Tensor, values: ArrayLike) -> Tensor:
    require_constant(values, "nn.init")
    with no_grad():
        tensor[...] = np.asarray(values, tensor.dtype, like=buffer_of(tensor))
    return tensor


def _fans(tensor: Tensor) -> tuple[int, int]:
    """How many inputs reach a unit, and how many units an input reaches."""
    if tensor.ndim < 2:
        raise ValueError(f"This initialiser is for weights (outputs, inputs, ...), not shape {tensor.shape}.")
    window = math.prod(tensor.shape[2:])
    return tensor.shape[1] * window, tensor.shape[0] * window


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that compensates for what an activation does to the variance.

    >>> nn.init.calculate_gain("relu") ** 2
    2.0...
    """
    gains = GAINS | {"leaky_relu": math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))}
    check_choice("nonlinearity", nonlinearity, gains)
    return gains[nonlinearity]


def constant_(tensor: Tensor, val: float) -> Tensor:
    """One value throughout.

    >>> nn.init.constant_(tn.zeros(2), 0.5)
    Tensor([0.5, 0.5])
    """
    return _fill(tensor, val)


def zeros_(tensor: Tensor) -> Tensor:
    """Zeros.

    >>> nn.init.zeros_(tn.ones(2))
    Tensor([0., 0.])
    """
    return _fill(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Ones.

    >>> nn.init.ones_(tn.zeros(2))
    Tensor([1., 1.])
    """
    return _fill(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    """The identity matrix.

    >>> nn.init.eye_(tn.zeros((1, 2)))
    Tensor([[1., 0.]])
    """
    rows, columns = tensor.shape
    return _fill(tensor, np.eye(rows, columns))


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Uniform between a and b.

    >>> W = nn.init.uniform_(tn.zeros((3, 2)), -1, 1)
    """
    return _fill(tensor, generator().uniform(a, b, tensor.shape))


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Normally distributed.

    >>> W = nn.init.normal_(tn.zeros((3, 2)), std=0.02)
    """
    return _fill(tensor, generator().normal(mean, std, tensor.shape))


def trunc_normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2, b: float = 2) -> Tensor:
    """Normally distributed, but only between a and b.

    >>> W = nn.init.trunc_normal_(tn.zeros((3, 2)), std=0.02)
    """
    from scipy.stats import truncnorm

    distribution = truncnorm((a - mean) / std, (b - mean) / std, mean, std)
    return _fill(tensor, distribution.rvs(tensor.shape, generator()))


def epsilon_uniform_(tensor: Tensor, epsilon: float = 0.12) -> Tensor:
    """Uniform in ±ε, which is how the Coursera course breaks symmetry.

    >>> W = nn.init.epsilon_uniform_(tn.zeros((25, 400)))
    """
    return uniform_(tensor, -epsilon, epsilon)


def ufldl_uniform_(tensor: Tensor) -> Tensor:
    """Uniform in ±√(6 / (fan-in + fan-out + 1)), as in the UFLDL tutorial.

    >>> W = nn.init.ufldl_uniform_(tn.zeros((25, 64)))
    """
    return epsilon_uniform_(tensor, math.sqrt(6 / (sum(_fans(tensor)) + 1)))


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_fans(tensor)), 1))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Uniform, with variance gain² · 2 / (fan-in + fan-out).

    >>> W = nn.init.xavier_uniform_(tn.zeros((3, 2)))
    """
    return epsilon_uniform_(tensor, math.sqrt(3) * _xavier_std(tensor, gain))


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Normal, with variance gain² · 2 / (fan-in + fan-out).

    >>> W = nn.init.xavier_normal_(tn.zeros((3, 2)))
    """
    return normal_(tensor, std=_xavier_std(tensor, gain))


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    check_choice("mode", mode, ("fan_in", "fan_out"))
    fan_in, fan_out = _fans(tensor)
    return calculate_gain(nonlinearity, a) / math.sqrt(max(fan_in if mode == "fan_in" else fan_out, 1))


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Uniform, with variance gain² / fan. `a` is a leaky ReLU's slope.

    >>> W = nn.init.kaiming_uniform_(tn.zeros((3, 2)), nonlinearity="relu")
    """
    return epsilon_uniform_(tensor, math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity))


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Normal, with variance gain² / fan. `a` is a leaky ReLU's slope.

    >>> W = nn.init.kaiming_normal_(tn.zeros((3, 2)), nonlinearity="relu")
    """
    return normal_(tensor, std=_kaiming_std(tensor, a, mode, nonlinearity))


def orthogonal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Random orthonormal rows, or columns if there are fewer of those, times `gain`.

    >>> W = nn.init.orthogonal_(tn.zeros((2, 3))).numpy()
    >>> np.allclose(W @ W.T, np.eye(2))
    True
    """
    drawn = generator().standard_normal((tensor.shape[0], _fans(tensor)[0]))
    left, _, right = np.linalg.svd(drawn, full_matrices=False)
    return _fill(tensor, (gain * left @ right).reshape(tensor.shape))
