"""Converts the arguments of an op that are not Tensors, and explains why a call failed."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .buffers import TWO_DEVICES, is_array, is_on_gpu, real_array
from .graph import Array, Edge, Node, Rule
from .tensor import Tensor, wrap

if TYPE_CHECKING:
    from .declare import Op


def operand(x: Array, is_input: bool) -> Array:
    """Inputs become arrays. Settings, such as `axis`, stay as they are."""
    if not is_input or ((is_array(x) or isinstance(x, np.generic)) and x.dtype.kind in "fiub"):
        return x
    return real_array(x)


def as_tensor(x: Array) -> Tensor:
    return x if isinstance(x, Tensor) else Tensor(x)


def handle(x: Array) -> Tensor:
    """A new Tensor for the same values at the same place in the graph. A write to it leaves x as it is."""
    return wrap(x._read(), x._node) if isinstance(x, Tensor) else Tensor(x)


def buffer_of(x: Array) -> Array:
    """A Tensor's array, for its layout or its device, or anything else as it is."""
    return x._array if isinstance(x, Tensor) else x


def untracked(out: Array, args: tuple[Array, ...]) -> Array:
    for x in args:
        if isinstance(x, Tensor):
            return wrap(out)
    return out


def constant(x: Array) -> Array:
    """How an argument that is not tracked appears among a node's inputs."""
    if not isinstance(x, Tensor):
        return Node(None, x, (), None) if is_array(x) else x
    if x._constant is None:
        x._constant = Node(None, x._array, (), None)
        x._constant.name = x._name
    return x._constant


def unwrap_many(xs: tuple[Array, ...], is_input: bool) -> tuple[list[Array], list[Node | None]]:
    values = []
    nodes = []
    for x in xs:
        is_tensor = type(x) is not int and isinstance(x, Tensor)
        values.append(x._read() if is_tensor else operand(x, is_input))
        nodes.append(x._node if is_tensor else None)
    return values, nodes


def edges_to_many(nodes: list[Node | None], rule: Rule, saved: tuple[Array, ...]) -> tuple[Edge, ...]:
    def saved_at(position: int) -> tuple[Array, ...]:
        return tuple(
            [position if name == "position" else x for name, x in zip(rule.saves, saved, strict=True)]
        )

    return tuple([(node, rule, saved_at(i)) for i, node in enumerate(nodes) if node is not None])


def no_rule(op: Op, name: str) -> None:
    raise TypeError(
        f"{op.name} has no rule for {name}, which is tracked, so its gradient would be lost. Pass "
        f"{name}.detach(), or declare the op with a rule for it ({name}=None if it has no gradient)."
    )


def recover(error: Exception, op: Op, args: tuple[Array, ...]) -> tuple[Array, ...]:
    """Arguments to try again with, if plain arrays need only follow the rest to a GPU, or an error."""
    arrays = [buffer_of(x) for x in args if isinstance(x, Tensor) or is_array(x)]
    shapes = " and ".join(str(x.shape) for x in arrays)
    if (on_gpu := next(filter(is_on_gpu, arrays), None)) is not None:
        devices = {x.device for x in args if isinstance(x, Tensor)}
        if "cpu" in devices:
            raise TypeError(f"{op.name} was given {TWO_DEVICES}") from error
        if devices and (moved := uploaded(op, args, on_gpu)):  # with no Tensor, it is inside another op
            return moved
    raise explained(error, op, shapes)


def uploaded(op: Op, args: tuple[Array, ...], like: Array) -> tuple[Array, ...] | None:
    """The arguments with every plain input on the GPU, or None if there is no such input."""
    plain = {i for i in op.input_positions(args) if isinstance(args[i], np.ndarray | list | tuple)}
    return tuple(np.asarray(x, like=like) if i in plain else x for i, x in enumerate(args)) if plain else None


def explained(error: Exception, op: Op, shapes: str) -> Exception:
    if op.elementwise and "broadcast" in str(error):
        error = ValueError(
            f"{op.name} cannot combine shapes {shapes}. Counting from the right, each pair of sizes must "
            "be equal, or one of them 1. Transpose, add an axis with [:, None], or reduce with keepdims=True."
        )
        error.__suppress_context__ = True
    else:
        error.add_note(f"In {op.name}, given shapes {shapes}.")
    return error
