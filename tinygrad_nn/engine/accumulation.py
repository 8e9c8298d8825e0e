"""`Tensor.backward`: runs one backward pass, and adds its gradients to the tensors' `.grad`."""

from __future__ import annotations

import threading
import weakref
from sys import getrefcount
from typing import TYPE_CHECKING

import numpy as np

from .backward import backpropagate
from .buffers import TWO_DEVICES, beside, is_array, is_gpu_type, is_private, new_array, real_array
from .graph import SMALL, Array, GraphError, Node
from .interpreters import is_recording, tracking
from .storage import Storage, plain
from .traversal import Trail

if TYPE_CHECKING:
    from .tensor import Tensor

LARGE = 2048  # entries, from which it is worth checking whether a gradient has to be copied
_latest = threading.local()
_grad_lock = threading.Lock()


def backward(tensor: Tensor, grad: Array, retain_graph: bool, create_graph: bool) -> None:
    if create_graph:
        raise TypeError(
            ".grad is a plain array. For a gradient that can be differentiated, write tn.grad(f)(x)."
        )
    tensor._read()
    if (root := tensor._node) is None:
        raise GraphError(
            "backward() needs a tracked tensor, and this one depends on none. Make the parameters with "
            "requires_grad=True, and compute it outside no_grad, without .data, .numpy() or .detach()."
        )
    seed = seed_for(tensor, grad)
    trail = Trail()
    if is_recording():
        with tracking(False):
            seed = seed if isinstance(seed, Storage) else tensor._wrap(real_array(seed))
            gradients = backpropagate(root, seed, retain_graph, None, trail)
    else:
        gradients = backpropagate(root, plain(seed), retain_graph, None, trail)
    root.finished = True
    if (previous := latest_root()) is not None:
        previous._trail = None
    _latest.root = weakref.ref(tensor)
    tensor._trail = trail
    with _grad_lock:
        for node in gradients:
            if node.owner is not None and (owner := node.owner()) is not None:
                accumulate(owner, node, gradients)


def accumulate(owner: Tensor, node: Node, gradients: dict[Node, Array]) -> None:
    """Adds a node's gradient to its owner's `.grad`, which must share memory with nothing else."""
    if node.size <= SMALL and owner._settled:
        node.value = owner._array  # a leaf outlives its values, and a drawing shows these
    kind = type(gradients[node])
    if issubclass(kind, Storage):
        owner._grad = gradients[node] if owner.grad is None else owner._grad + gradients[node]
    elif kind is not np.ndarray and type(owner._array) is np.ndarray and is_gpu_type(kind):
        raise TypeError(f"The graph joins {TWO_DEVICES}")  # CuPy lets a scalar from the host pass
    elif owner._grad is not None:
        owner._grad += gradients[node]
    elif node.size > LARGE and is_private(getrefcount(gradients[node]), gradients[node]):
        owner._grad = gradients[node].astype(node.dtype, "C", copy=False)
    else:
        owner._grad = gradients[node].copy() if node.shape else new_array(gradients[node])


def seed_for(tensor: Tensor, grad: Array) -> Array:
    if grad is None:
        if tensor.size != 1:
            raise ValueError(
                f"backward() starts from a scalar, and this tensor has shape {tensor.shape}. "
                "Reduce it first with .sum() or .mean(), or pass the upstream gradient: backward(grad)."
            )
        values = tensor._array
        return np.ones_like(values) if is_array(values) else values.dtype.type(1)
    usable = isinstance(grad, Storage) or (is_array(grad) and grad.dtype == tensor.dtype)
    seed = grad.astype(tensor.dtype, copy=False) if usable else real_array(grad, tensor.dtype)
    if seed.shape != tensor.shape:
        raise ValueError(f"The upstream gradient has shape {seed.shape}, and the tensor {tensor.shape}.")
    return seed if isinstance(seed, Storage) else beside(seed, tensor._array)


def latest_root() -> Tensor | None:
    return _latest.root() if hasattr(_latest, "root") else None


def latest_pass() -> Trail:
    """What this thread's latest `backward()` saw, for as long as its loss is alive."""
    return getattr(latest_root(), "_trail", None) or []
