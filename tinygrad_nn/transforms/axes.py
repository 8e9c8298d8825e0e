"""The axes that `vmap` and `scan` go along, and their common length."""

from collections.abc import Callable

from ..engine import Array
from ..trees import BRANCHES, Tree, children, with_children


def map_axes(function: Callable[[str, Array, int], Array], tree: Tree, axes: Tree, name: str) -> Tree:
    """Applies the function to each leaf that has an axis, with its name. An axis may serve a branch."""
    if axes is None or tree is None:
        return tree
    is_one_axis = isinstance(axes, int)
    if isinstance(tree, BRANCHES) and (
        is_one_axis or dict(children(tree)).keys() == dict(children(axes)).keys()
    ):
        parts = [
            map_axes(function, part, axes if is_one_axis else axes[key], f"{name}[{key!r}]")
            for key, part in children(tree)
        ]
        return with_children(tree, parts)
    if is_one_axis:
        return function(name, tree, axes)
    raise ValueError(f"The axes {axes} do not nest as {name} does. Give one axis, or one for each part.")


def length_of(name: str, x: Array, axis: int) -> int:
    shape = getattr(x, "shape", ())
    if not -len(shape) <= axis < len(shape):
        raise ValueError(
            f"{name} has shape {shape}, so it has no axis {axis} to go along. Pass an array that has one. If "
            "it is the same each time, use it from a closure or, in vmap, give it None in in_axes."
        )
    return shape[axis]


def common_length(lengths: dict[str, int]) -> int:
    """Returns the one length that the axes of these arguments have."""
    if len(found := {*lengths.values()}) != 1 or 0 in found:
        listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise ValueError(
            f"The axes to go along need one length, of 1 or more, but {listed or 'there is no such axis'}. "
            "Choose another axis, or cut the arrays to one length."
        )
    return found.pop()
