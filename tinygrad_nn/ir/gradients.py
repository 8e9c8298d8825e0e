"""The gradients of a program's values, from a run of it on Tensors."""

import contextlib
from collections.abc import Iterator

import numpy as np

from ..engine import Array, Mode, Tensor, backpropagate
from .program import Value


@contextlib.contextmanager
def own_work() -> Iterator[None]:
    """A block in which ops are tracked, NumPy gives no warnings, and no outer interpreter takes part."""
    with Mode(True, None), np.errstate(all="ignore"):
        yield


def gradients_in(tensors: dict[Value, Tensor], root: Tensor, seed: Array) -> dict[Value, Array]:
    """Runs the backward pass from the root, and returns the gradient of each value that it reaches."""
    for tensor in tensors.values():
        tensor.retain_grad()
    found = backpropagate(root._node, seed, retain_graph=True) if root._node else {}
    return {value: found[x._node] for value, x in tensors.items() if x._node in found}
