"""The arrays and numbers that a training step can reach, and a copy of them from which it can start again."""

import contextlib
import re
from collections import deque
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...capture.names import Path, label
from ...capture.origins import file_of, is_local
from ...engine import Array, Tensor
from ..problem import at, replaced

WEIGHT = re.compile(
    r"(?<![a-z])((?!best)[wbu]\w{0,3}|theta|(weight|bias|coef|syn|peso|poids|gewicht)\w*)\d*(?![a-z])",
    re.IGNORECASE,
)
MOST_LEAVES = 50_000  # under one variable. One with more holds data
MOST_COPIED = 5_000_000  # entries of an array. A larger one is data too
SMALL = 20_000  # entries of an array that is put back after every run, whether or not a run has changed it
ROWS = 16  # to which a large data set is cut


def is_leaf(x: object) -> bool:
    """Whether it is a number, an array of numbers, or a list of floats."""
    if isinstance(x, np.ndarray) and x.dtype == object:
        x = list(x.ravel())
    if isinstance(x, list):
        return bool(x) and isinstance(x[0], float) and isinstance(x[-1], float)
    return isinstance(x, int | float | np.number) or (isinstance(x, np.ndarray) and x.dtype.kind in "fiub")


def is_real(x: object) -> bool:
    return is_leaf(x) and np.asarray(x).dtype.kind in "fO"


def items_of(x: Any) -> Any:
    """A container, or the attributes of one of the user's objects. It is None for anything else."""
    if isinstance(x, dict | list | tuple | deque) or (
        isinstance(x, np.ndarray) and x.dtype == object and x.ndim
    ):
        return x
    is_users = isinstance(x, SimpleNamespace) or is_local(file_of(x if isinstance(x, type) else type(x)))
    return getattr(x, "__dict__", None) if is_users and not callable(getattr(x, "__get__", None)) else None


class State:
    """A copy of all that the `roots` hold. A path is the position of a root, then a variable, then keys."""

    def __init__(self, roots: list[dict[str, Any]]) -> None:
        self.roots = roots
        self.leaves: dict[Path, Any] = {}
        self.containers: dict[int, tuple[Any, Any]] = {id(root): (root, dict(root)) for root in roots}
        for i, root in enumerate(roots):
            for name in [name for name in root if name[:2] != "__"]:
                found = list(zip(range(MOST_LEAVES), self.walk(root[name], (i, name), ())))
                self.leaves.update(leaf for _, leaf in found if len(found) < MOST_LEAVES)
        arrays = [x for x in self.leaves.values() if isinstance(x, np.ndarray) and x.size <= MOST_COPIED]
        self.copies = {id(x): (x, x.copy()) for x in arrays if x.flags.writeable}
        self.changing = set(self.copies)

    def walk(self, x: Any, path: Path, ancestors: tuple[int, ...]) -> Iterator[tuple[Path, Any]]:
        items = x if isinstance(x, list) else items_of(x)
        if isinstance(items, dict | list | np.ndarray):
            self.containers.setdefault(id(items), (items, items.copy()))
        if is_leaf(x):
            yield path, x
        elif (
            items is not None and id(x) not in ancestors and len(path) < 9 and len(items) < MOST_LEAVES // 10
        ):
            for key, item in items.items() if hasattr(items, "items") else enumerate(items):
                yield from self.walk(item, (*path, key), (*ancestors, id(x)))

    def holder(self, path: Path) -> Any:
        found: Any = self.roots
        for key in path[:-1]:
            found = items_of(found[key])
        return found

    def get(self, path: Path) -> Any:
        """What is at the path now, or None if that has gone."""
        try:
            return at(self.holder(path), path[-1:])
        except (LookupError, TypeError):
            return None

    def original(self, path: Path) -> Any:
        leaf = self.leaves[path]
        return (self.copies.get(id(leaf)) or self.containers.get(id(leaf)) or (leaf, leaf))[1]

    def has_changed(self, path: Path) -> bool:
        now = self.get(path)
        leaf = self.leaves[path]
        if not (is_real(now) and np.shape(now) == np.shape(leaf)):
            return False
        return now is not leaf or (
            self.original(path) is not leaf and not np.array_equal(now, self.original(path))
        )

    def settle(self) -> None:
        """From now on, `restore` leaves out the large arrays that are unchanged at present."""
        self.changing = {key for key, (x, copy) in self.copies.items() if x.size < SMALL or (x != copy).any()}

    def restore(self) -> None:
        for identity in self.changing:
            np.copyto(*self.copies[identity])
        for container, copy in self.containers.values():
            if isinstance(container, dict):
                for key in (
                    container.keys() - copy.keys()
                ):  # it may be in use as globals, so it is never emptied
                    del container[key]
                container.update(copy)
            else:
                container[:] = copy

    def replace(self, path: Path, new: Any) -> None:
        if isinstance(holder := self.holder(path), tuple):
            self.replace(path[:-1], replaced(holder, path[-1:], new))
        else:
            holder[path[-1]] = new

    def crop(self, count: int) -> None:
        """Keeps a few evenly spaced examples of a data set that has `count` of them."""
        rows = np.linspace(0, count - 1, ROWS).astype(int)
        cropped: dict[int, Array] = {}
        for path, x in self.leaves.items():
            if isinstance(x, np.ndarray) and count in x.shape:
                self.replace(path, cropped.setdefault(id(x), x.take(rows, x.shape.index(count))))
            elif np.isscalar(x) and x == count:
                self.replace(path, type(x)(ROWS))


class Parameter:
    """One array, or numbers that belong together, such as the weights of a layer's neurons."""

    def __init__(self, state: State, paths: list[Path], name: str) -> None:
        self.state, self.paths, self.name = state, paths, name
        self.start = self.joined([state.original(path) for path in paths])
        self.aliases = [path for path, x in state.leaves.items() if x is state.leaves[paths[0]]]
        self.variables = {key for path in self.aliases for key in path[1:] if isinstance(key, str)}
        self.is_weight = any(map(WEIGHT.search, [name, *(str(path[-1]) for path in self.aliases)]))

    def joined(self, parts: list[Any]) -> Array:
        return np.array(parts[0], float) if len(parts) == 1 else np.hstack(parts).astype(float)

    def get(self) -> Array:
        """Its values now. They are NaN if the step has put something of another size in its place."""
        with contextlib.suppress(TypeError, ValueError):
            return self.joined([self.state.get(path) for path in self.paths]).reshape(self.start.shape)
        return self.start * np.nan

    def put(self, values: Array) -> None:
        """An array is filled in place, so that all who hold it see the values."""
        state = self.state
        used = 0
        if isinstance(values, Tensor) and isinstance(state.leaves[self.paths[0]], np.ndarray):
            for path in self.aliases:
                state.replace(path, values.copy())
            return
        for path in self.paths:
            leaf = state.leaves[path]
            part = np.ravel(values)[used : (used := used + np.size(leaf))]
            if np.ndim(leaf):
                leaf[:] = part.tolist() if isinstance(leaf, list) else part.reshape(leaf.shape)
            state.replace(path, leaf if np.ndim(leaf) else part[0])


Values = dict[Parameter, Array]


def grouped(state: State, paths: list[Path], counters: set[str]) -> list[Parameter]:
    """The parameters at these paths. An array takes its shortest path, but not a loop's variable."""
    groups: dict[str, list[Path]] = {}
    seen = set()
    for path in sorted(paths, key=lambda path: (path[1] in counters, path[0], path[1] != "self", len(path))):
        leaf = state.leaves[path]
        keys = path[1:]
        if not isinstance(leaf, np.ndarray):
            positions = [i for i, key in enumerate(keys) if type(key) is int]
            keys = tuple(key for i, key in enumerate(keys) if i not in positions[len(positions) > 1 :])
        if (identity := (id(state.holder(path)), path[-1]) if np.isscalar(leaf) else id(leaf)) not in seen:
            seen.add(identity)
            groups.setdefault(label(keys, short=False).removeprefix("self."), []).append(path)
    return [Parameter(state, members, name) for name, members in groups.items()]
