"""Measurements that several lessons take."""

from collections.abc import Callable

import numpy as np
from numpy.linalg import norm

import tinygrad_nn as tn
from tinygrad_nn.notes.dataset import Examples
from tinygrad_nn.notes.plain import Array
from tinygrad_nn.trees import leaves

Model = Callable[[np.ndarray], tn.Tensor]


def outputs(model: Model, X: np.ndarray) -> np.ndarray:
    with tn.no_grad():
        return np.array(model(X))


def predictions(model: Model, X: np.ndarray) -> np.ndarray:
    return outputs(model, X).argmax(axis=1)


def accuracy(model: Model, examples: Examples) -> float:
    """The percentage of examples whose own class gets the largest output."""
    return 100 * float(np.mean(predictions(model, examples.X) == examples.y))


def unrolled(*parts: Array) -> np.ndarray:
    """Arrays, also in lists or dicts, as one vector, each column by column, as the course unrolls them."""
    return np.concatenate([np.ravel(array, "F") for array in leaves(parts)])


def difference(a: Array, b: Array) -> float:
    """The course's relative difference, ‖a − b‖ / ‖a + b‖. Each side may be several arrays."""
    a = unrolled(a)
    b = unrolled(b)
    return float(norm(a - b) / norm(a + b))


def largest_difference(a: Array, b: Array) -> float:
    return abs(a - b).max()


def spread(rows: Array) -> float:
    """The largest difference between two rows, in any entry."""
    return np.ptp(rows, axis=0).max()
