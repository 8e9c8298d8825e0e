"""Activations, as functions.

`inplace=` is accepted so that PyTorch's models run as written: the input is then given the result.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..engine import Array, Tensor
from ..ops import elementwise, probability
from ..ops.elementwise import floating
from ..ops.networks import activations
from .validation import check_choice


def maybe_in_place(result: Array, input: Array, inplace: bool) -> Array:
    """The result, or with `inplace` the input after the result has been written to it."""
    if not inplace:
        return result
    input[...] = result
    return input


def relu(input: ArrayLike, inplace: bool = False) -> Tensor:
    """max(x, 0).

    >>> F.relu(np.array([-1.0, 2.0]))
    array([0., 2.])
    """
    return maybe_in_place(elementwise.relu(input), input, inplace)


def sigmoid(input: ArrayLike) -> Tensor:
    """1 / (1 + e⁻ˣ).

    >>> F.sigmoid(np.zeros(1))
    array([0.5])
    """
    return elementwise.sigmoid(input)


def tanh(input: ArrayLike) -> Tensor:
    """The hyperbolic tangent.

    >>> F.tanh(np.zeros(1))
    array([0.])
    """
    return elementwise.tanh(input)


def leaky_relu(input: ArrayLike, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where it is positive, and negative_slope · x elsewhere.

    >>> F.leaky_relu(np.array([-1.0, 2.0]), 0.1)
    array([-0.1,  2. ])
    """
    return maybe_in_place(activations.leaky_relu(input, float(negative_slope)), input, inplace)


def hardtanh(input: ArrayLike, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """x clipped between two bounds. On a bound its derivative is 0.

    >>> F.hardtanh(np.array([-3.0, 0.5]))
    array([-1. ,  0.5])
    """
    if min_val > max_val:
        raise ValueError(f"hardtanh's min_val, {min_val}, is above its max_val, {max_val}.")
    return maybe_in_place(activations.hardtanh(input, float(min_val), float(max_val)), input, inplace)


def relu6(input: ArrayLike, inplace: bool = False) -> Tensor:
    """x clipped between 0 and 6.

    >>> F.relu6(np.array([-1.0, 7.0]))
    array([0., 6.])
    """
    return hardtanh(input, 0, 6, inplace)


def elu(input: ArrayLike, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, and α(eˣ − 1) elsewhere.

    >>> F.elu(np.array([-1000.0, 2.0]))
    array([-1.,  2.])
    """
    return maybe_in_place(activations.elu(input, float(alpha)), input, inplace)


def selu(input: ArrayLike, inplace: bool = False) -> Tensor:
    """ELU with the constants that keep a unit normal input's mean and variance.

    >>> F.selu(np.ones(1))
    array([1.05070099])
    """
    return maybe_in_place(1.0507009873554805 * elu(input, 1.6732632423543772), input, inplace)


def gelu(input: ArrayLike, approximate: str = "none") -> Tensor:
    """x · Φ(x). With approximate="tanh", the formula that GPT-2 uses for it.

    >>> F.gelu(np.ones(1)), F.gelu(np.ones(1), approximate="tanh")
    (array([0.84134475]), array([0.84119199]))
    """
    check_choice("GELU's approximate", approximate, ("none", "tanh"))
    x = floating(input)
    if approximate == "none":
        return activations.gelu(x)
    slope = 2 * math.sqrt(2 / math.pi)  # ½ + ½ tanh(u) is σ(2u)
    return x * elementwise.sigmoid(x * (np.square(x) * (0.044715 * slope) + slope))


def silu(input: ArrayLike, inplace: bool = False) -> Tensor:
    """x · σ(x), also called swish.

    >>> F.silu(np.ones(1))
    array([0.73105858])
    """
    x = floating(input)
    return maybe_in_place(x * elementwise.sigmoid(x), input, inplace)


def softplus(input: ArrayLike, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(βx)) / β, and x itself where βx is above the threshold.

    >>> F.softplus(np.array([0.0, 1000.0])).tolist()
    [0.693..., 1000.0]
    """
    if beta == 0 or threshold < 0:
        raise ValueError(
            f"softplus needs a beta other than 0 and a threshold of 0 or more, not {beta} and {threshold}."
        )
    if beta == 1:
        return activations.softplus_up_to(input, float(threshold))
    return activations.softplus_up_to(floating(input) * float(beta), float(threshold)) / float(beta)


def mish(input: ArrayLike, inplace: bool = False) -> Tensor:
    """x · tanh(softplus(x)).

    >>> F.mish(np.ones(1))
    array([0.86509839])
    """
    x = floating(input)
    return maybe_in_place(x * elementwise.tanh(probability.softplus(x)), input, inplace)


def softsign(input: ArrayLike) -> Tensor:
    """x / (1 + |x|).

    >>> F.softsign(np.ones(1))
    array([0.5])
    """
    x = floating(input)
    return x / (1 + abs(x))


def logsigmoid(input: ArrayLike) -> Tensor:
    """log σ(x), finite even where σ(x) rounds to 0.

    >>> F.logsigmoid(np.array([-1000.0]))
    array([-1000.])
    """
    return probability.log_sigmoid(floating(input))


def class_axis(input: Array, dim: int | None) -> int:
    if dim is None and np.ndim(input) > 2:
        raise ValueError(f"Softmax of shape {np.shape(input)} needs an explicit axis. Pass dim=-1 or dim=1.")
    return -1 if dim is None else dim


def softmax(input: ArrayLike, dim: int | None = None) -> Tensor:
    """eˣ over its sum along `dim`, which for a vector or a matrix is the last unless given.

    >>> F.softmax(np.zeros((1, 2)), dim=1)
    array([[0.5, 0.5]])
    """
    return probability.softmax(input, class_axis(input, dim))


def log_softmax(input: ArrayLike, dim: int | None = None) -> Tensor:
    """The logarithm of softmax, finite even where softmax rounds to 0.

    >>> F.log_softmax(np.array([0.0, -1000.0]), dim=0)
    array([    0., -1000.])
    """
    return probability.log_softmax(input, class_axis(input, dim))
