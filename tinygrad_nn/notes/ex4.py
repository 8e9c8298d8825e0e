"""The network of the Coursera course's exercise 4, on the engine. Several lessons train it."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.engine import Array
from tinygrad_nn.nn import functional as F
from tinygrad_nn.notes.dataset import Dataset, Examples

if TYPE_CHECKING:
    from tinygrad_nn.notes.lab import Lab


class Network(nn.Module):
    """Sigmoid layers from the course's matrices Θ, whose column 0 is the bias. Returns the last z."""

    def __init__(self, thetas: list[np.ndarray]) -> None:
        self.layers = nn.ModuleList(nn.Linear(T.shape[1] - 1, len(T), dtype=T.dtype) for T in thetas)
        for layer, Theta in zip(self.layers, thetas, strict=True):
            layer.load_state_dict({"weight": Theta[:, 1:], "bias": Theta[:, 0]})

    def forward(self, a: Array) -> tn.Tensor:
        *hidden, last = self.layers
        for layer in hidden:
            a = tn.sigmoid(layer(a))
        return last(a)

    def thetas(self) -> list[np.ndarray]:
        return [np.c_[layer.bias.numpy(), layer.weight.numpy()] for layer in self.layers]

    def gradients(self) -> list[np.ndarray]:
        return [np.c_[layer.bias.grad, layer.weight.grad] for layer in self.layers]


def random_network(rng: np.random.Generator, *widths: int, epsilon: float = 0.12) -> Network:
    """A network whose weights and biases start uniform in ±ε."""
    return Network([rng.uniform(-epsilon, epsilon, (out, into + 1)) for into, out in pairwise(widths)])


def constant_network(value: float, *widths: int) -> Network:
    """A network whose weights and biases all start at one value."""
    return Network([np.full((out, into + 1), value) for into, out in pairwise(widths)])


def digit_network(lab: Lab, *hidden: int) -> Network:
    """A random network from exercise 4's pixels to the classes, with hidden layers of these widths."""
    return random_network(lab.rng, 400, *hidden, lab.data.classes)


def cost(net: Network, X: Array, Y: Array, decay: float = 0.0) -> tn.Tensor:
    """The cross-entropy of K sigmoid outputs. `decay` is the course's λ divided by the number of examples."""
    fit = F.binary_cross_entropy_with_logits(net(X), Y, reduction="sum") / len(X)
    return fit + decay / 2 * sum(np.sum(layer.weight**2) for layer in net.layers)


def fit(
    lab: Lab,
    stage: str,
    net: Network,
    examples: Examples,
    max_iter: int,
    method: str = "L-BFGS",
    lam: float = 1,
    cost: Callable[..., tn.Tensor] = cost,
) -> list[float]:
    """Trains the network in place, with the course's λ, and returns the cost at each iteration."""
    Y = one_hot(examples.y, lab.data.classes).astype(examples.X.dtype)
    return lab.fit(
        stage, net, cost, examples.X, Y, max_iter=max_iter, method=method, decay=lam / len(examples.X)
    )


def images() -> tuple[np.ndarray, np.ndarray]:
    """Exercise 4's 5,000 images of 20×20 pixels, flattened column by column, and their labels: 10 for a 0.

    >>> from tinygrad_nn.notes import ex4
    >>> X, y = ex4.images()
    >>> X.shape, y[::500]
    ((5000, 400), array([10,  1,  2,  3,  4,  5,  6,  7,  8,  9]))
    """
    X, classes = Dataset.load(None, full=False).ex4.train
    return X, classes + 1


def one_hot(y: np.ndarray, classes: int) -> np.ndarray:
    return np.eye(classes)[y]
