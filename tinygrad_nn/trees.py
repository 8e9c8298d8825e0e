"""Lists, tuples and dicts, nested to any depth, with arrays at their leaves."""

from collections.abc import Callable, Iterable
from typing import Any

Tree = Any  # a leaf, or a list, a tuple or a dict of trees
BRANCHES = (dict, list, tuple)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Returns a tree of the same structure, with the function applied to each leaf. None is not a leaf."""
    if not isinstance(tree, BRANCHES):
        return None if tree is None else function(tree)
    if isinstance(tree, dict):
        return {key: map_leaves(function, value) for key, value in tree.items()}
    return sequence_like(tree, [map_leaves(function, value) for value in tree])


def children(branch: Any) -> Iterable[tuple[Any, Any]]:
    """Returns the items of a list, a tuple or a dict, each after its position or its key."""
    return branch.items() if isinstance(branch, dict) else enumerate(branch)


def with_children(branch: Any, items: list[Any]) -> Any:
    """Returns a list, a tuple or a dict like this one that has these items."""
    return dict(zip(branch, items, strict=True)) if isinstance(branch, dict) else sequence_like(branch, items)


def sequence_like(original: Any, items: list[Any]) -> Any:
    """Returns a list, a tuple or a named tuple of the same type that has these items."""
    return type(original)(*items) if hasattr(original, "_fields") else type(original)(items)


def leaves(tree: Any) -> list[Any]:
    """Returns the leaves from left to right."""
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def rebuild(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """Returns a tree of the same structure that has these leaves."""
    remaining = iter(new_leaves)
    return map_leaves(lambda _: next(remaining), tree)


def leaves_like(tree: Tree, other: Tree, subject: str = "These") -> list[Tree]:
    """Returns the parts of `other` that stand where `tree` has its leaves. `subject` names the two."""
    if not isinstance(tree, BRANCHES):
        return [] if tree is None else [other]
    keys = tree.keys() if isinstance(tree, dict) else range(len(tree))
    if (other.keys() if isinstance(other, dict) else range(len(other))) != keys:
        raise ValueError(f"{subject} must nest alike, with the entries {list(keys)}, but one has others.")
    return [leaf for key in keys for leaf in leaves_like(tree[key], other[key], subject)]
