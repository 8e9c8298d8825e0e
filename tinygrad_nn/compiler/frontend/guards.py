"""What a recording depends on, as Python expressions that each later call evaluates.

One of the library's classes may list the numbers that are `varying`, as a learning rate is. It may also make
in `_prepare_to_record` what it would otherwise make on first use.
"""

import builtins
import contextlib
import functools
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any, NoReturn

import numpy as np

from ...capture import user_line
from ...capture.instructions import Stop
from ...capture.origins import names_used_by_library
from ...capture.places import ABSENT, Place, replacing
from ...capture.reads import Reads
from ...capture.walk import ATOMS, NameFilter
from ...engine import Mode, Op, Shape, Tensor, is_array
from ...ir import Line
from ..errors import RunsPlain
from ..source import Scope
from .equality import attributes_of, contents_of, same, same_items
from .numbers import fits_a_program
from .safe_list import REFLECTIVE, ROUTINES, full_name, is_safe
from .tracers import TYPE_TESTS, Tracer

UNSAFE = (
    "It uses {}, which is not known to be safe to replay. Do that outside the compiled function, and pass in "
    "the result."
)
WRITTEN_IN_C = 1 << 8  # the flag of an immutable class
MOST_PLACES = 20_000
LONG = 64  # a longer container of atoms is checked by one guard
# What a guard may raise once a place has gone, or a number has left its domain.
GONE = (LookupError, AttributeError, TypeError, ValueError, ArithmeticError)


@dataclass(eq=False)
class Site:
    """A place that holds a Tensor, an array or a number, and so may be an input of the program."""

    expression: str
    label: str
    value: Any
    place: Place | None  # None if no tracer can be put there
    is_argument: bool = False
    varies: bool = False  # its owner says that it changes from call to call

    @property
    def must_vary(self) -> bool:
        """Whether it is an input from the first call on, as an array argument and a learning rate are."""
        return (self.varies and not is_array(self.value)) or (
            self.is_argument and hasattr(self.value, "dtype")
        )


class Guards(Reads):
    """Makes a guard or a site for each place that a call reads, and stops a call that is not safe to replay.

    `on_site` is given each site just before the call first reads it.
    """

    def __init__(self, on_site: Callable[[Site], None]) -> None:
        super().__init__()
        self.scope = Scope(
            same=same, same_items=same_items, contents_of=contents_of, attributes_of=attributes_of
        )
        self.name = self.scope.name
        self.on_site = on_site
        self.tests: dict[str, str] = {}  # each guard, and what the user calls the thing that it tests
        self.sites: list[Site] = []
        self.restorers: list[Callable[[], object]] = []
        self.varying: dict[int, tuple[str, ...]] = {}  # by a container's id, the keys of its varying numbers
        self.type_tests = contextlib.ExitStack()  # closing it puts the real ones back
        self.unsafe: RunsPlain | None = None  # why the call was stopped
        self.output: Line | None = None  # the first that prints or logs
        self.sees_identity = False

    def stop(self, reason: str) -> NoReturn:
        self.unsafe = self.unsafe or RunsPlain(reason)
        raise Stop

    def refuse(self, what: str) -> NoReturn:
        self.stop(UNSAFE.format(what))

    def on_output(self) -> None:
        self.output = self.output or user_line()

    def on_identity_test(self, left: Any, right: Any) -> None:
        """`x is None` depends on nothing more. Between two arrays, it matters which objects they are."""
        if all(
            x is ABSENT or isinstance(x, Tensor) or is_array(x) or fits_a_program(x) for x in (left, right)
        ):
            if isinstance(left, Tracer) or isinstance(right, Tracer):
                self.refuse("`is` on an array or a number")
            self.sees_identity = True

    def require(self, test: str, label: str) -> None:
        self.tests.setdefault(test, label)

    def test_for(self, expression: str, value: Any) -> str:
        """The test that the expression still gives this object or, for an array or an atom, an equal one."""
        if is_array(value) and not value.dtype.hasobject:
            contents = contents_of(value)
            self.restorers.append(functools.partial(refill_array, value, *contents))
            return f"contents_of({expression}) == {self.name(contents)}"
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
            self.on_site(site)
        else:
            self.require(self.test_for(site.expression, site.value), site.label)

    def reach(self, value: Any, label: str) -> None:
        if len(self.tests) + len(self.sites) > MOST_PLACES:
            self.stop(f"It reads over {MOST_PLACES:,} objects, such as {label}. Put them in one array.")
        super().reach(value, label)

    def on_place(self, place: Place, value: Any, label: str) -> None:
        holder = self.name(place.holder)
        key = place.key
        if place.is_writable:
            self.restorers.append(functools.partial(place.put, value))
        if value is ABSENT and place.is_attribute:
            self.require(f"{self.name(place)}.get() is {self.name(ABSENT)}", label)
        elif value is ABSENT:
            self.require(f"{self.name(key)} not in {holder}", label)
        else:
            if varying := self.varying.get(id(place.holder), ()):
                self.varying.setdefault(id(value), varying)
            expression = f"{holder}.{key}" if place.is_attribute else self.item(holder, key)
            varies = type(key) is str and key in varying
            self.add(Site(expression, label, value, place if place.is_writable else None, varies=varies))
        is_builtin = value is ABSENT and type(place.holder) is dict and "__builtins__" in place.holder
        test = TYPE_TESTS.get(id(vars(builtins).get(key) if is_builtin else value))
        if test and place.is_writable:
            self.type_tests.enter_context(replacing([(place, test)]))
            self.visited[id(place.holder), key] = self.seen[id(test)] = test

    def on_fixed(self, value: Any, label: str) -> None:
        if isinstance(value, Tensor) or is_array(value):
            self.add(Site(self.name(value), label, value, None))
        self.reach(value, label)

    def look_into(self, value: Any, label: str) -> None:
        code = value if isinstance(value, FunctionType | type) else type(value)
        is_users = self.follows(code) and not getattr(code, "__flags__", 0) & WRITTEN_IN_C
        if isinstance(value, Op):
            if not value.is_builtin:
                for function in [value.forward, *(rule.function for rule in value.rules.values() if rule)]:
                    self.reach(function, label)
        elif isinstance(value, ModuleType) or is_users:
            super().look_into(value, label)
        elif not (is_array(value) and not value.dtype.hasobject):
            self.look_into_other(value, label)

    def look_into_other(self, value: Any, label: str) -> None:
        """Takes what the user has not written, which must be on the list."""
        name = full_name(value)
        if value is print:
            self.on_output()
        if self.is_printing and (value is sys.stdout or value is sys.stderr):
            del self.seen[id(value)]
        elif not is_safe(value):
            self.refuse(label if label.endswith(name.rpartition(".")[2]) else f"{label} ({name})")
        elif name.rpartition(".")[2] in REFLECTIVE.split() and not name.startswith(("numpy", "tinygrad_nn")):
            self.mention("getattr")
        elif isinstance(value, (*ROUTINES, np.ufunc)) and not isinstance(value, FunctionType):
            if not isinstance(owner := getattr(value, "__self__", None), ModuleType):
                self.on_fixed(owner, label)
        else:
            super().look_into(value, label)

    def look_into_class(self, kind: type) -> None:
        self.on_length(vars(kind), kind.__name__)
        super().look_into_class(kind)
        if type(kind) is not type:
            self.reach(type(kind), kind.__name__)

    def look_into_items(self, container: Any, label: str) -> None:
        if isinstance(container, tuple | frozenset):
            return super().look_into_items(container, label)
        name = self.name(container)
        keys = list(container)
        is_dict = isinstance(container, dict)
        is_set = isinstance(container, set)
        items = list(container.values()) if is_dict else keys
        self.keep_copy(container)
        keys_matter = (is_dict or is_set) and id(container) not in self.varying  # an optimiser's do not
        self.sees_identity |= keys_matter and any(isinstance(x, Tensor) for x in keys)
        if is_set or (len(items) > LONG and all(isinstance(x, ATOMS) for x in items)):
            self.require(f"same_items({name}, {self.name(keys)})", label)
            if is_dict:
                self.require(f"same_items({name}.values(), {self.name(items)})", label)
            for key in keys:
                self.on_fixed(key, label)
            return None
        if keys_matter and len(keys) > 1:
            self.require(f"[*{name}] == {self.name(keys)}", label)
        else:
            self.on_length(container, label)
        return super().look_into_items(container, label)

    def look_into_object(self, value: Any, label: str) -> None:
        kind: Any = type(value)
        if self.follows(kind):
            self.require(f"type({self.name(value)}) is {self.name(kind)}", label)
        if names_used_by_library(kind):
            if hasattr(kind, "varying"):
                self.varying[id(value)] = kind.varying
            if hasattr(kind, "_prepare_to_record"):
                with Mode(True, None):
                    value._prepare_to_record()
        if id(value) in self.varying and hasattr(value, "__dict__"):
            self.varying[id(vars(value))] = self.varying[id(value)]
        super().look_into_object(value, label)

    def look_into_attributes(self, members: Mapping[str, Any], label: str, is_used: NameFilter) -> None:
        self.on_length(members, f"{label}'s attributes")
        self.keep_copy(members)
        self.follow_names(members, label, is_used)

    def on_length(self, container: Any, label: str) -> None:
        self.require(f"len({self.name(container)}) == {len(container)}", label)

    def guard_tensors(self) -> None:
        """Adds the guards that only some functions need, on what a Tensor has besides its values."""
        tensors = [site for site in self.sites if isinstance(site.value, Tensor)]
        names = {name for site in tensors for name in attributes_of(site.value)[0]}
        if any(map(self.is_mentioned, names)):
            for site in tensors:
                test = self.test_for(f"attributes_of({site.expression})", attributes_of(site.value))
                self.require(test, site.label)
        if self.sees_identity:
            arrays = [site for site in self.sites if hasattr(site.value, "dtype")]
            ids = ", ".join(f"id({site.expression})" for site in arrays)
            plain = [id(site.value) for site in arrays if is_array(site.value)]
            if len(set(plain)) < len(plain):  # each site of an array has a tracer of its own
                raise RunsPlain(UNSAFE.format("`is` on an array that it holds under two names"))
            self.require(
                f"len({{0, {ids}}}) == {1 + len({id(site.value) for site in arrays})}", "an identity"
            )

    def keep_copy(self, container: Any) -> None:
        """Notes the items of a list, a dict, a set or a deque, for `restore`."""
        keys = list(container)
        items = list(container.items() if isinstance(container, dict) else container)

        def refill() -> None:
            if not same_items(container, keys):
                container.clear()
                (container.update if isinstance(container, dict | set) else container.extend)(items)

        self.restorers.append(refill)

    def restore(self) -> None:
        """Puts back what a refused call has changed, since it may have stored tracers."""
        for restorer in reversed(self.restorers):  # an array may have two copies, and the first is right
            with contextlib.suppress(*GONE):  # a container that refuses changes has had none
                restorer()


def refill_array(array: Any, kind: type, shape: Shape, dtype: Any, data: bytes) -> None:
    """Gives an array the values that `contents_of` found in it."""
    if array.tobytes() != data:
        array[...] = np.ndarray(shape, dtype, data)


def is_input(value: Any) -> bool:
    """Whether a program could take this as an input."""
    if is_array(value) or isinstance(value, np.generic):
        return value.dtype.kind in "fiub"
    return isinstance(value, Tensor) or fits_a_program(value)
