"""The few functions that the lessons' formulas share. Plain NumPy: nothing here comes from the engine."""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any  # a NumPy array, or the Tensor that replaces it when the engine follows a cost


def sigmoid(z: Array) -> Array:
    return 1 / (1 + np.exp(-z))


def sigmoid_derivative(a: Array) -> Array:
    """σ′(z), given a = σ(z)."""
    return a * (1 - a)


def tanh_derivative(a: Array) -> Array:
    """tanh′(z), given a = tanh(z)."""
    return 1 - a**2


def softmax(scores: Array) -> Array:
    exponentials = np.exp(scores)
    return exponentials / np.sum(exponentials, axis=1, keepdims=True)


def with_bias(a: Array) -> Array:
    """Activations with the bias unit, which is always 1, in front."""
    return np.hstack([np.ones((len(a), 1)), a])


def as_thetas(W: list[Array], b: list[Array]) -> list[Array]:
    """The course's matrices Θ, which have each layer's biases in column 0."""
    return [np.c_[bias, weight] for weight, bias in zip(W, b, strict=True)]


def cross_entropy(h: Array, Y: Array) -> Array:
    """The binary cross-entropy, summed over the outputs and averaged over the examples."""
    return -np.sum(Y * np.log(h) + (1 - Y) * np.log(1 - h)) / len(Y)


def descend(gradient: Callable[[Array], Array], start: Array, step: float, steps: int) -> Array:
    """The path of gradient descent: the start, and the point after each step."""
    path = [np.array(start)]
    for _ in range(steps):
        path.append(path[-1] - step * gradient(path[-1]))
    return np.array(path)


def random_examples(rng: np.random.Generator, m: int) -> tuple[Array, Array]:
    """m rows of three normal inputs, and their one-hot labels among three classes."""
    return rng.normal(size=(m, 3)), np.eye(3)[rng.integers(3, size=m)]
