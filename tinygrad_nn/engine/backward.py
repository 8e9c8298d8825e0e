"""The backward pass: visit nodes newest first, and hand each one's gradient on to its inputs."""

from __future__ import annotations

import inspect
import threading
import weakref
from collections.abc import Container
from heapq import heappop, heappush
from sys import getrefcount
from typing import Any

import numpy as np

from .buffers import TWO_DEVICES, beside, is_array, is_gpu_type, is_private, real_array
from .declare import Rule
from .graph import SMALL, Array, GraphError, Node
from .masks import pull_live
from .mode import current_mode, tracking
from .reuse import LARGE, pull_in_place
from .sums import unbroadcast
from .tensor import Tensor, wrap

Trail = list[tuple[Node, tuple[Any, ...], Array]]  # each node, its inputs, and its gradient if small


def backpropagate(
    root: Node, seed: Array, retain_graph: bool, within: Container[Node] | None = None
) -> tuple[dict[Node, Array], Trail]:
    """The gradients of the nodes that have an owner, going only through those `within`.

    If the seed is a Tensor the rules are given Tensors too, so this pass can itself be differentiated.
    """
    on_tensors, observer = isinstance(seed, Tensor), current_mode().observer
    reusing = not on_tensors and observer is None
    pending, waiting = {root: seed}, [(root.order, root)]
    live: dict[Node, Array] = {}
    found: dict[Node, Array] = {}
    trail: Trail = []
    while waiting:
        node = heappop(waiting)[1]  # all that used it are newer, so its gradient is complete
        g, edges = pending[node], node.edges
        if edges is None:
            raise GraphError(
                "backward() already ran through this graph and freed it. To go through it twice, call "
                "the first one as backward(retain_graph=True). To carry a value on to the next step, "
                "such as a hidden state, write h = h.detach()."
            )
        if node.owner is not None:
            found[node] = g
        trail.append((node, node.inputs, g if node.size <= SMALL else None))
        for parent, rule, kept in edges:
            if within is not None and parent not in within:
                continue
            first = parent not in pending
            if first:
                heappush(waiting, (parent.order, parent))
            if on_tensors:
                kept = as_tensors(node, rule, kept)
            if rule.selects or (live and node in live):
                grad = pull_live(node, parent, rule, g, kept, live, first)
            else:
                if live:
                    live.pop(parent, None)
                pull, count = rule.function, len(kept)
                if parent.size > LARGE and reusing:
                    if pull_in_place(pending, node, parent, rule, kept):
                        continue
                    pull = rule.on_large or pull
                # Python 3.11 calls in half the time when it can count the arguments.
                grad = pull(g) if count == 0 else pull(g, kept[0]) if count == 1 else pull(g, *kept)
            if grad.shape != parent.shape:
                grad = unbroadcast(grad, parent.shape, node)
            if grad.dtype is not parent.dtype and grad.dtype != parent.dtype:
                grad = grad.astype(parent.dtype)
            if observer is not None:
                observer.pulled(node, parent, grad)
            if first:
                pending[parent] = grad
            elif parent.size > LARGE and is_private(getrefcount(pending[parent]), pending[parent]):
                pending[parent] += grad
            else:
                pending[parent] = pending[parent] + grad
            grad = kept = None  # type: ignore[assignment]  # let large buffers go at once
        del pending[node]
        if live:
            live.pop(node, None)
        if edges and not retain_graph:
            node.edges = node.inputs = None
    return found, trail


def as_tensors(node: Node, rule: Rule, kept: tuple[Any, ...]) -> tuple[Any, ...]:
    """What a rule needs, with each array back in its place in the graph."""
    assert node.op is not None
    sources = {"out": node, **node.op.bind(node.inputs)}

    def restore(value: Any, source: Any) -> Any:
        if not isinstance(source, Node):
            return value
        return wrap(value, None if source.op is None and source.edges is None else source)

    needs = dict(zip(rule.needs, kept, strict=True))
    for name, value in needs.items():
        if name == node.op.variadic:
            needs[name] = tuple(map(restore, value, sources[name]))
        else:
            needs[name] = restore(value, sources.get(name))
    for name in needs.keys() & node.op.residuals:
        definition = node.op.residuals[name]
        needs[name] = definition(*[needs[p] for p in inspect.signature(definition).parameters])
    return tuple(needs.values())


_latest = threading.local()
_grad_lock = threading.Lock()


def backward(
    tensor: Tensor, grad: Array = None, retain_graph: bool = False, create_graph: bool = False
) -> None:
    """Adds this tensor's gradient to the `.grad` of each leaf and each named tensor behind it.

    >>> x = tn.Tensor([1.0, 2.0], requires_grad=True)
    >>> (x * x).backward([1.0, 10.0])  # the upstream gradient, which a scalar does not need
    >>> x.grad
    array([ 2., 40.])
    """
    if create_graph:
        raise TypeError(
            ".grad is a plain array. For a gradient that can be differentiated, write tn.grad(f)(x)."
        )
    tensor._read()
    root, observer = tensor._node, current_mode().observer
    if root is None:
        raise GraphError(
            "backward() needs a tracked tensor, and this one depends on none. Make the parameters with "
            "requires_grad=True, and compute it outside no_grad, without .data, .numpy() or .detach()."
        )
    seed = seed_for(tensor, grad)
    if observer is not None and observer.wants_tensors:
        with tracking(False):
            found, trail = backpropagate(
                root, seed if isinstance(seed, Tensor) else Tensor(seed), retain_graph
            )
    else:
        found, trail = backpropagate(root, seed._read() if isinstance(seed, Tensor) else seed, retain_graph)
    root.finished = True
    if (previous := latest_root()) is not None:
        previous._trail = None
    _latest.root, tensor._trail = weakref.ref(tensor), trail
    with _grad_lock:
        for node in found:
            if node.owner is not None and (owner := node.owner()) is not None:
                deposit(owner, node, found)


def deposit(owner: Tensor, node: Node, found: dict[Node, Array]) -> None:
    if node.size <= SMALL and owner._settled:
        node.value = owner._array  # a leaf outlives its values, and a drawing wants these
    kind = type(found[node])
    if issubclass(kind, Tensor):
        owner._grad = found[node] if owner.grad is None else owner._grad + found[node]
    elif kind is not type(owner._array) and type(owner._array) is np.ndarray and is_gpu_type(kind):
        raise TypeError(f"The graph joins {TWO_DEVICES}")  # CuPy lets a scalar from the host pass
    elif owner._grad is not None:
        owner._grad += found[node]
    elif (
        node.size > LARGE
        and is_private(getrefcount(found[node]), found[node])
        and found[node].flags.c_contiguous
    ):
        owner._grad = found[node]
    else:
        owner._grad = found[node].copy() if node.shape or is_gpu_type(kind) else np.array(found[node])


def seed_for(tensor: Tensor, grad: Array) -> Array:
    if grad is None:
        if tensor.size != 1:
            raise ValueError(
                f"backward() starts from a scalar, and this tensor has shape {tensor.shape}. "
                "Reduce it first with .sum() or .mean(), or pass the upstream gradient: backward(grad)."
            )
        values = tensor._array
        return np.ones_like(values) if is_array(values) else values.dtype.type(1)
    usable = isinstance(grad, Tensor) or (is_array(grad) and grad.dtype == tensor.dtype)
    seed = grad.astype(tensor.dtype, copy=False) if usable else real_array(grad, tensor.dtype)
    if seed.shape != tensor.shape:
        raise ValueError(f"The upstream gradient has shape {seed.shape}, and the tensor {tensor.shape}.")
    return seed if isinstance(seed, Tensor) else beside(seed, tensor._array)


def latest_root() -> Tensor | None:
    return _latest.root() if hasattr(_latest, "root") else None


def latest_pass() -> Trail:
    """What this thread's latest `backward()` saw, for as long as its loss is alive."""
    root = latest_root()
    return [] if root is None else root._trail or []
