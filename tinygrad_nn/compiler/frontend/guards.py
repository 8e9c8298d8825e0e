"""What a recording depends on, as Python expressions that each later call evaluates.

One of the library's classes may list the numbers that are `varying`, as a learning rate is. It may also make
in `_prepare_to_record` what it would otherwise make on first use.
"""

from __future__ import annotations

import array
import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ...capture.bytecode import names_used_by_library
from ...capture.origins import file_of, is_users
from ...capture.places import ABSENT, Place
from ...capture.walk import ATOMS, NameFilter, Walk
from ...engine import Op, Tensor
from ...engine.buffers import is_array
from ..errors import RunsPlain
from ..source import Scope
from .equality import bytes_of, same, same_array, same_items

MOST_PLACES = 20_000
LONG = 64  # a longer container of atoms is checked by one guard
GONE = (LookupError, AttributeError, TypeError, ValueError)  # what a guard may raise once a place has gone


class Guard(NamedTuple):
    test: str
    label: str  # what the user calls the thing tested


@dataclass(eq=False)
class Site:
    """A place that holds a Tensor, an array or a number, and so may be an input of the program."""

    expression: str
    label: str
    value: Any
    place: Place | None  # None if no tracer can be put there
    is_argument: bool = False
    varies: bool = False  # its owner says that it changes from call to call


class Guards(Walk):
    """Makes a guard or a site for each place that a function can reach."""

    def __init__(self) -> None:
        super().__init__()
        self.scope = Scope(same=same, same_items=same_items, same_array=same_array)
        self.name = self.scope.name
        self.tests: list[Guard] = []
        self.sites: list[Site] = []
        self.restorers: list[Callable[[], object]] = []
        self.varying: dict[int, tuple[str, ...]] = {}  # by a container's id, the keys of its varying numbers
        self.iterators: list[str] = []  # their labels
        self.isinstance_places: list[Place] = []  # where the user's code looks for that builtin

    def require(self, test: str, label: str) -> None:
        self.tests.append(Guard(test, label))

    def test_for(self, expression: str, value: Any) -> str:
        """The test that the expression still gives this object or, for an array or an atom, an equal one."""
        if is_array(value):
            contents = bytearray(bytes_of(value)), value.shape, value.dtype, type(value)
            return f"same_array({expression}, *{self.name(contents)})"
        name = self.name(value)
        if isinstance(value, (*ATOMS, tuple, slice)) and not isinstance(value, bool | None):
            return f"({expression} is {name} or same({expression}, {name}))"
        return f"{expression} is {name}"

    def item(self, expression: str, key: Any) -> str:
        return f"{expression}[{key if type(key) is int else self.name(key)}]"

    def add(self, site: Site) -> None:
        """Keeps the site if a program could take its value as an input, and else guards that value."""
        if is_input(site.value):
            self.sites.append(site)
        else:
            self.require(self.test_for(site.expression, site.value), site.label)
        self.reach(site.value, site.label)

    def reach(self, value: Any, label: str) -> None:
        if len(self.tests) + len(self.sites) > MOST_PLACES:
            raise RunsPlain(f"over {MOST_PLACES:,} objects, such as {label}")
        super().reach(value, label)

    def on_place(self, place: Place, value: Any, label: str) -> None:
        holder, key = self.name(place.holder), place.key
        if value is ABSENT and place.is_attribute:
            self.require(f"{self.name(place)}.get() is {self.name(ABSENT)}", label)
        elif value is ABSENT:
            self.require(f"{self.name(key)} not in {holder}", label)
            if key == "isinstance":
                self.isinstance_places.append(place)
        else:
            if varying := self.varying.get(id(place.holder), ()):
                self.varying.setdefault(id(value), varying)
            if place.is_writable:
                self.restorers.append(functools.partial(place.put, value))
            expression = f"{holder}.{key}" if place.is_attribute else self.item(holder, key)
            varies = type(key) is str and key in varying
            self.add(Site(expression, label, value, place if place.is_writable else None, varies=varies))

    def on_fixed(self, value: Any, label: str) -> None:
        if isinstance(value, Tensor) or is_array(value):
            self.add(Site(self.name(value), label, value, None))
        else:
            self.reach(value, label)

    def look_into(self, value: Any, label: str) -> None:
        if isinstance(value, Op):
            rules = [rule.function for rule in value.rules.values() if rule]
            for function in [] if value.is_builtin else [value.forward, *rules]:
                self.reach(function, label)
        elif isinstance(value, Iterator):
            self.iterators.append(label)
        elif isinstance(value, weakref.ref):
            self.add(Site(f"{self.name(value)}()", label, value(), None))
        elif isinstance(value, ContextVar):
            self.add(Site(f"{self.name(value)}.get(None)", label, value.get(None), None))
        elif isinstance(value, threading.local):
            raise RunsPlain(f"{label} differs from thread to thread")
        else:
            if isinstance(value, bytearray | memoryview | array.array):
                self.require(f"bytes({self.name(value)}) == {self.name(bytes(value))}", label)
            super().look_into(value, label)

    def look_into_module(self, module: ModuleType, label: str) -> None:
        """Of Python's and NumPy's modules, only plain values and the environment are expected to change."""

        def is_used(name: str) -> bool:
            if vars(module)[name] is os.environ:
                return not self.attribute_names.isdisjoint(("environ", "getenv"))
            return name in self.attribute_names and isinstance(vars(module)[name], ATOMS)

        self.follow_names(vars(module), label, self.is_mentioned if is_users(file_of(module)) else is_used)

    def look_into_class(self, kind: type) -> None:
        self.require_length(vars(kind), kind.__name__)
        super().look_into_class(kind)

    def look_into_items(self, container: Any, label: str) -> None:
        if isinstance(container, tuple | frozenset):
            return super().look_into_items(container, label)
        name, keys, is_dict = self.name(container), list(container), isinstance(container, dict)
        items = list(container.values()) if is_dict else keys
        self.keep_copy(container)
        if isinstance(container, set) or (len(items) > LONG and all(isinstance(x, ATOMS) for x in items)):
            self.require(f"same_items({name}, {self.name(keys)})", label)
            if is_dict:
                self.require(f"same_items({name}.values(), {self.name(items)})", label)
            for key in keys:
                self.on_fixed(key, label)
            return None
        if is_dict and len(keys) > 1 and id(container) not in self.varying:  # an optimiser ignores the order
            self.require(f"[*{name}] == {self.name(keys)}", label)
        else:
            self.require_length(container, label)
        return super().look_into_items(container, label)

    def look_into_object(self, value: Any, label: str) -> None:
        kind: Any = type(value)
        if names_used_by_library(kind):
            if hasattr(kind, "varying"):
                self.varying[id(value)] = kind.varying
            if hasattr(kind, "_prepare_to_record"):
                value._prepare_to_record()
        if id(value) in self.varying and hasattr(value, "__dict__"):
            self.varying[id(vars(value))] = self.varying[id(value)]
        super().look_into_object(value, label)

    def look_into_attributes(self, members: Mapping[str, Any], label: str, is_used: NameFilter) -> None:
        """A namespace of many functions is checked by one comparison, in place of a guard for each."""
        self.require_length(members, f"{label}'s attributes")
        self.keep_copy(members)
        names = [name for name, x in members.items() if isinstance(x, FunctionType | ModuleType | type)]

        def look_at_functions() -> None:
            for name in filter(is_used, names):
                self.reach(members[name], name)

        if len(names) > LONG // 2:
            self.require(f"{self.name(members)} == {self.name(dict(members))}", label)
            self.visited.update((id(members), name) for name in names)
            self.by_name.append(look_at_functions)
        self.follow_names(members, label, is_used)

    def require_length(self, container: Any, label: str) -> None:
        self.require(f"len({self.name(container)}) == {len(container)}", label)

    def explore(self, function: object) -> None:
        super().explore(function)
        for tensor, label in self.tensors().items() if "name" in self.attribute_names else ():
            self.require(self.test_for(f"{self.name(tensor)}.name", tensor.name), f"{label}.name")

    def tensors(self) -> dict[Tensor, str]:
        """Each Tensor that has been reached, with its label."""
        return {site.value: site.label for site in self.sites if isinstance(site.value, Tensor)}

    def keep_copy(self, container: Any) -> None:
        """Notes the items of a list, a dict, a set or a deque, for `restore`."""
        keys, items = list(container), list(container.items() if isinstance(container, dict) else container)

        def refill() -> None:
            if not same_items(container, keys):
                container.clear()
                (container.update if isinstance(container, dict | set) else container.extend)(items)

        self.restorers.append(refill)

    def restore(self) -> None:
        """Puts back what a refused call has changed, since it may have stored tracers."""
        for restorer in self.restorers:
            with contextlib.suppress(*GONE):  # a container that refuses changes has had none
                restorer()

    def first_failing(self, guards: Iterable[Guard], **variables: Any) -> str | None:
        """The label of the first of these guards that no longer holds."""
        names = self.scope | variables
        for test, label in guards:
            try:
                if not eval(test, names):
                    return label
            except GONE:
                return label
        return None


def is_input(value: Any) -> bool:
    """Whether a program could take this as an input."""
    if is_array(value) or isinstance(value, np.generic):
        return value.dtype.kind in "fiub"
    return isinstance(value, Tensor) or type(value) is float or (type(value) is int and abs(value) < 2**53)
