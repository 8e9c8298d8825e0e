"""What a recording rests on, as Python expressions that each later call evaluates."""

from __future__ import annotations

import contextlib
import functools
import io
import logging
import operator
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..engine import Tensor
from ..engine.buffers import is_array
from .errors import RunsPlain
from .source import Scope

ATOMS = (bool, int, float, complex, str, bytes, type(None), type(...), range, np.dtype, np.generic)
MOST_PLACES = 20_000
PRINTERS = (io.IOBase, logging.Logger)  # like `print`, they run only while recording


class Fact(NamedTuple):
    test: str
    label: str  # what the user calls the thing tested


@dataclass(eq=False)
class Site:
    """A place that holds a Tensor, an array or a number, and so may be an input of the program."""

    expression: str
    label: str
    value: Any
    put: Callable[[Any], None] | None  # stores something else there
    is_argument: bool = False
    varies: bool = False  # its owner says that it changes from call to call, as a learning rate does


class Facts:
    """Places and what they hold. Whatever is `waiting` has been reached, and not yet looked into."""

    def __init__(self) -> None:
        self.scope = Scope(same=same, same_items=same_items, same_array=same_array)
        self.tests: list[Fact] = []
        self.sites: list[Site] = []
        self.restorers: list[Callable[[], Any]] = []
        self.waiting: deque[tuple[Any, str, tuple[str, ...]]] = deque()
        self.places: set[tuple[int, Any]] = set()
        self.seen: dict[int, Any] = {}

    def require(self, test: str, label: str) -> None:
        self.tests.append(Fact(test, label))
        self.check_size(label)

    def test_for(self, expression: str, value: Any) -> str:
        """The test that the place still holds this object or, for an array or an atom, an equal one."""
        if is_array(value):
            contents = bytearray(bytes_of(value)), value.shape, value.dtype, type(value)
            return f"same_array({expression}, *{self.scope.name(contents)})"
        name = self.scope.name(value)
        if isinstance(value, (*ATOMS, tuple, slice)) and not isinstance(value, bool | None):
            return f"({expression} is {name} or same({expression}, {name}))"
        return f"{expression} is {name}"

    def key(self, key: Any) -> str:
        return str(key) if type(key) is int else self.scope.name(key)

    def add_site(self, site: Site) -> None:
        self.sites.append(site)
        self.check_size(site.label)
        if isinstance(site.value, Tensor):
            self.reach(site.value, site.label)

    def hold(
        self, place: str, value: Any, label: str, put: Any = None, varying: Any = (), key: Any = ""
    ) -> None:
        """Notes what a place holds, and follows it."""
        if put is not None:
            self.restorers.append(functools.partial(put, value))
        if is_input(value):
            self.add_site(Site(place, label, value, put, varies=type(key) is str and key in varying))
        else:
            self.require(self.test_for(place, value), label)
            self.reach(value, label, varying)

    def hold_fixed(self, value: Any, label: str, varying: tuple[str, ...] = ()) -> None:
        """Follows a value whose place cannot change, as in a tuple."""
        if isinstance(value, Tensor) or is_array(value):
            self.hold(self.scope.name(value), value, label)
        else:
            self.reach(value, label, varying)

    def hold_item(self, holder: Any, key: Any, label: str, varying: tuple[str, ...] = ()) -> None:
        if self.is_new(holder, key):
            put = functools.partial(holder.__setitem__, key) if hasattr(holder, "__setitem__") else None
            self.hold(f"{self.scope.name(holder)}[{self.key(key)}]", holder[key], label, put, varying, key)

    def hold_attribute(self, holder: Any, name: str, label: str, varying: tuple[str, ...] = ()) -> None:
        """For an attribute that lives in no dict. Its name is Python's own, or that of a slot."""
        if self.is_new(holder, name):
            place, put = f"{self.scope.name(holder)}.{name}", functools.partial(setattr, holder, name)
            try:
                value = getattr(holder, name)
            except (AttributeError, ValueError):  # an empty slot or cell
                self.require(f"{self.scope.name(is_empty)}({self.scope.name(holder)}, {name!r})", label)
            else:
                self.hold(place, value, label, put, varying, name)

    def is_new(self, holder: Any, key: Any) -> bool:
        count = len(self.places)
        self.places.add((id(holder), key))
        return len(self.places) > count

    def reach(self, value: Any, label: str, varying: tuple[str, ...] = ()) -> None:
        if id(value) not in self.seen and not isinstance(value, ATOMS + PRINTERS):
            self.seen[id(value)] = value
            self.waiting.append((value, label, varying))

    def check_size(self, label: str) -> None:
        if len(self.tests) + len(self.sites) > MOST_PLACES:
            raise RunsPlain(f"over {MOST_PLACES:,} objects, such as {label}")

    def keep_copy(self, container: Any) -> None:
        """Notes the items of a list, a dict, a set or a deque, for `restore`."""
        items = list(container.items() if isinstance(container, dict) else container)

        def refill(keys: list[Any]) -> None:
            if not same_items(container, keys):
                container.clear()
                (container.update if isinstance(container, dict | set) else container.extend)(items)

        self.restorers.append(functools.partial(refill, list(container)))

    def restore(self) -> None:
        """Puts back what a refused call has changed, since it may have stored stand-ins."""
        for restorer in self.restorers:
            with contextlib.suppress(*GONE):  # a container that refuses changes has had none
                restorer()

    def broken(self, tests: Iterable[Fact], **variables: Any) -> str | None:
        """The label of the first of these that no longer holds."""
        names = self.scope | variables
        for test, label in tests:
            try:
                if not eval(test, names):
                    return label
            except GONE:
                return label
        return None


GONE = (LookupError, AttributeError, TypeError, ValueError)  # what a test may raise once a place has gone


def is_input(value: Any) -> bool:
    """Whether a program could take this as an input."""
    if is_array(value) or isinstance(value, np.generic):
        return value.dtype.kind in "fiub"
    return isinstance(value, Tensor) or type(value) is float or (type(value) is int and abs(value) < 2**53)


def is_empty(holder: Any, name: str) -> bool:
    try:
        getattr(holder, name)
    except (AttributeError, ValueError):
        return True
    return False


def same(now: Any, then: Any) -> bool:
    if now is then:
        return True
    if type(now) is not type(then):
        return False
    if isinstance(then, slice):
        return same((now.start, now.stop, now.step), (then.start, then.stop, then.step))
    if isinstance(then, tuple):
        return len(now) == len(then) and all(map(same, now, then))
    if isinstance(then, float | np.floating):  # −0.0 is not 0.0, and NaN is NaN
        return repr(now) == repr(then)
    return isinstance(then, ATOMS) and bool(now == then)


def same_items(now: Any, then: list[Any]) -> bool:
    return len(now) == len(then) and all(map(operator.is_, now, then))


def bytes_of(array: Any) -> memoryview:
    on_host = array if isinstance(array, np.ndarray) else array.get()
    return np.ascontiguousarray(on_host).reshape(-1).view("u1").data


def same_array(now: Any, contents: bytearray, shape: Any, dtype: Any, kind: Any) -> bool:
    return type(now) is kind and now.shape == shape and now.dtype == dtype and contents == bytes_of(now)
