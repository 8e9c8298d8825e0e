"""Slices and assignment, as in NumPy, on top of buffers that never change while a graph holds them.

A slice is its root plus a recipe. The recipe is replayed when the root has changed, and inverted to
write through the slice. A write makes a new node and points the Tensor at it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine import Array, GraphError, Op, Shape, Tensor, current_mode, is_array, require_constant, tracking


@dataclass(slots=True)
class Step:
    """One link of a recipe: `op(parent, *settings)`."""

    previous: Step | None
    op: Op
    settings: tuple[Any, ...]
    put_back: Callable[..., Array] | None  # (parent, new, *settings) is the parent after a write


class View:
    __slots__ = ("compacted", "last", "root", "tracking", "version")
    root: Tensor
    last: Step
    version: int  # the root's, when the slice was last taken
    tracking: bool  # False if no_grad kept it out of its root's graph
    compacted: bool  # the slice holds a copy, so its strides are not those of NumPy's view

    def recipe(self) -> list[Step]:
        steps = [self.last]
        while previous := steps[-1].previous:
            steps.append(previous)
        return steps[::-1]

    def of_array(self, array: Array) -> Array:
        """NumPy's own view of the root's array."""
        for step in self.recipe():
            array = step.op.forward(array, *step.settings)
        return array

    def refresh(self, tensor: Tensor) -> None:
        self.root._on_loan()
        if self.version != self.root._version:
            fresh = self.root
            with tracking(self.tracking):
                for step in self.recipe():
                    fresh = step.op(fresh, *step.settings)
            tensor._array = fresh._array
            self.version = self.root._version
            tensor._point_at(fresh._node)


def as_view(x: Array, op: Op, settings: tuple[Any, ...], put_back: Callable[..., Array] | None) -> Array:
    """`op(x, *settings)`, tied to x as a NumPy view is to its base."""
    result = op.function(x, *settings)
    if isinstance(x, Tensor):
        view = View()
        parent = x._view
        view.tracking = current_mode().tracking or x._node is None
        if parent is None:
            view.root, view.last, view.compacted = x, Step(None, op, settings, put_back), False
        else:
            view.root = parent.root
            view.last = Step(parent.last, op, settings, put_back)
            view.compacted = parent.compacted
            view.tracking = parent.tracking and view.tracking
        view.version = view.root._version
        view.compacted |= result._array.base is None
        result._view = view
        result._settled = False
    return result


def true_layout(x: Tensor) -> Array:
    """An array with the strides that x would have in NumPy."""
    view = x._view
    return view.of_array(view.root._array) if view is not None and view.compacted else x._array


def can_reshape_as_view(x: Array, shape: Shape) -> bool:
    """Whether x is a Tensor for which NumPy's `reshape` would return a view, and not a copy."""
    if not isinstance(x, Tensor) or not is_array(layout := true_layout(x)):
        return False
    return layout.flags.c_contiguous or np.may_share_memory(layout, layout.reshape(shape))


def check_writable(tensor: Tensor, value: object = None) -> None:
    view = tensor._view
    grad_is_on = current_mode().tracking
    node = (tensor if view is None else view.root)._node
    if not grad_is_on:
        require_constant(value, "A write under no_grad")
    if node is None:
        return
    if node.op is None and grad_is_on:
        raise GraphError(
            "This changes a parameter in place while gradients are being tracked. To update it, write "
            "the change under `with tn.no_grad():`. To compute with it, write p = p + v, or change p.copy()."
        )
    if node.op is not None and not (grad_is_on and (view is None or view.tracking)):
        raise GraphError(
            "This changes a computed, tracked tensor under no_grad, or through a slice taken there, so its "
            "gradient would be wrong. Make the change outside no_grad, or change t.detach()."
        )


def overwrite(tensor: Tensor, new: Tensor) -> None:
    """Makes `tensor` stand for `new`, which has its shape and dtype and which nothing else holds."""
    view = tensor._view
    if view is not None:
        steps = view.recipe()
        parents = [view.root]
        for step in steps[:-1]:
            parents.append(step.op(parents[-1], *step.settings))
        if any(step.put_back is None for step in steps):
            raise ValueError(
                "Views from broadcast_to, diagonal and sliding_window_view are read-only. Change a .copy()."
            )
        for step in reversed(steps):
            new = step.put_back(parents.pop(), new, *step.settings)
        tensor = view.root
    if (interpreter := current_mode().interpreter) is not None:
        interpreter.write(tensor)
    if new._node is None and tensor._on_loan():
        tensor._array[...] = new._array  # whoever holds its .data sees the change
    else:
        tensor._array = new._array
        tensor._settled = True
    tensor._version += 1
    if tensor._node is None or tensor._node.op:  # a parameter stays the leaf that it is
        tensor._point_at(new._node)


def store(tensor: Tensor, result: Tensor) -> Tensor:
    """Puts an op's result into an existing tensor, by the rules of NumPy's `out=`."""
    if result.shape != tensor.shape:
        raise ValueError(
            f"A result of shape {result.shape} does not fit in place into a tensor of shape {tensor.shape}. "
            "Write t = t + v instead of t += v."
        )
    if result.dtype != tensor.dtype:
        if not np.can_cast(result.dtype, tensor.dtype, "same_kind"):
            raise TypeError(f"A {result.dtype} result does not fit in place into a tensor of {tensor.dtype}.")
        result = result.astype(tensor.dtype)
    overwrite(tensor, result)
    return tensor


def in_place(function: Callable[[Tensor, Array], Tensor], tensor: Tensor, other: Array) -> Array:
    """`tensor += other`, and the other operators of that kind."""
    if tensor._array.ndim == 0 and not is_parameter_update(tensor):
        return function(tensor, other)  # as on a NumPy scalar, the name is rebound
    check_writable(tensor, other)
    return store(tensor, function(tensor, other))


def is_parameter_update(scalar: Tensor) -> bool:
    """Tells `w -= lr * w.grad` from `total += term`, where `total` began as another name for a leaf."""
    if scalar._node is None:  # frozen, or never tracked
        return type(scalar) is not Tensor
    is_in_training = type(scalar) is not Tensor or scalar._grad is not None
    return scalar._node.op is None and (is_in_training or not current_mode().tracking)


def editable(tensor: Tensor) -> Array:
    """What an optimiser changes in place, under no_grad: the buffer, or the Tensor under an interpreter."""
    if tensor._view is None and current_mode().interpreter is None:
        return tensor._writable()
    return tensor
