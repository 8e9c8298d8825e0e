"""Finds all that a function can reach by name.

The walk follows closures and globals, every item of a container, and those attributes of the user's
objects that some function on the way mentions. Of other objects it follows every attribute, unless
their class is ours and lists its `followed_attributes`.
"""

import builtins
import dis
import functools
import gc
import io
import itertools
import logging
import sys
from collections import deque
from collections.abc import Callable, Mapping
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..engine import Tensor, is_array
from ..trees import BRANCHES, children, leaves
from .generators import GENERATORS
from .instructions import instructions_of
from .origins import file_of, is_local, is_users, names_used_by_library
from .places import ABSENT, Place

NameFilter = Callable[[str], bool]
ATOMS = (bool, int, float, complex, str, bytes, type(None), type(...), range, np.dtype, np.generic)
NOT_FOLLOWED = (CodeType, io.IOBase, logging.Logger)
WRAPPERS = (MethodType, functools.partial, staticmethod, classmethod, property)
RECORDS = {"SimpleNamespace", "Namespace"}  # classes that only hold the user's own attributes
# Code that mentions one of these can reach attributes that it does not name.
REFLECTION = {"getattr", "vars", "globals", "eval", "attrgetter", "asdict", "astuple"}
REFLECTION |= {"__dict__", "__getattribute__", "__setattr__", "__delattr__", "__getstate__"}


class Walk:
    """A subclass learns what is reached by extending `on_place`, `on_fixed` and the `look_into` methods.

    Each value comes with a label, which is what the user would call it.
    """

    follows_file: Callable[[str], bool] = staticmethod(is_users)

    def __init__(self) -> None:
        self.waiting: deque[tuple[Any, str]] = deque()  # reached, and not yet looked into
        self.seen: dict[int, Any] = {}
        self.visited: dict[tuple[int, Any], Any] = {}  # what each place held at first
        self.attribute_names: set[str] = set()  # that the user's code mentions
        self.class_names: set[str] = set()  # that it reads from a class, or through one
        self.global_names: set[str] = set()
        self.by_name: list[Callable[[], None]] = []  # each looks again at one object, as more names are known
        self.generators: list[tuple[str, Any]] = []

    def follows(self, thing: object) -> bool:
        """Whether to read the code of this function, class or module."""
        return self.follows_file(file_of(thing))

    def explore(self) -> None:
        """Follows what has been reached so far, until nothing new is found."""
        while self.waiting:
            while self.waiting:
                self.look_into(*self.waiting.popleft())
            self.look_again()

    def look_again(self) -> None:
        for look in self.by_name:
            look()

    def reach(self, value: Any, label: str) -> None:
        if id(value) not in self.seen and not isinstance(value, ATOMS) and value is not ABSENT:
            self.seen[id(value)] = value
            self.waiting.append((value, label))

    def visit(self, place: Place, label: str, is_reached: bool = True) -> Any:
        """Returns what the place held when it was first visited."""
        if (key := (id(place.holder), place.key)) not in self.visited:
            self.visited[key] = place.get()
            self.on_place(place, self.visited[key], label)
        if is_reached:
            self.reach(self.visited[key], label)
        return self.visited[key]

    def on_place(self, place: Place, value: Any, label: str) -> None:
        """Called once for each place. Its value may be ABSENT."""

    def on_fixed(self, value: Any, label: str) -> None:
        """Called for a value whose place cannot change, as in a tuple."""
        self.reach(value, label)

    def look_into(self, value: Any, label: str) -> None:
        """Called once for each object."""
        if isinstance(value, FunctionType):
            self.look_into_function(value)
        elif isinstance(value, ModuleType):
            self.look_into_module(value, label)
        elif isinstance(value, type):
            if self.follows(value):
                self.look_into_class(value)
        elif isinstance(value, Tensor):
            self.follow_names(vars(value), label, lambda name: name[0] != "_" and self.is_mentioned(name))
            self.reach(type(value), label)
        elif isinstance(value, GENERATORS):
            self.generators.append((label, value))
        elif not (is_array(value) or isinstance(value, NOT_FOLLOWED)):
            if isinstance(value, tuple | frozenset | dict | list | set | deque):
                self.look_into_items(value, label)
            self.look_into_object(value, label)

    def look_into_function(self, function: FunctionType) -> None:
        label = function.__name__
        if not self.follows(function):  # but it may wrap the user's, as `tn.grad` and `tn.op` do
            for name, place in closure_of(function).items():
                self.on_fixed(place.get(), name)
            self.reach(getattr(function, "op", None), label)
            return
        self.visit(Place(function, "__code__", True), label)
        if function.__kwdefaults__:
            self.visit(Place(function, "__kwdefaults__", True), f"{label}'s defaults")
        self.follow_names(vars(function), label, self.is_mentioned)
        self.look_into_code(function)

    def look_into_code(self, function: FunctionType) -> None:
        self.reach(function.__defaults__, function.__name__)
        for name, place in closure_of(function).items():
            self.visit(place, name)
        self.follow_mentions(function.__code__, function.__globals__)

    def follow_mentions(self, code: CodeType, globals_: dict[str, Any]) -> None:
        """Follows every name in the code and its inner functions, whether or not a call would reach it."""
        self.global_names.update(code.co_freevars, code.co_cellvars)
        for instruction in instructions_of(code).values():
            name = instruction.argval
            if instruction.opname.endswith(("_GLOBAL", "LOAD_NAME")):
                self.global_names.add(name)
                for each in [name, *globals_] if name in ("globals", "eval") else [name]:
                    self.visit(Place(globals_, each), each)
            elif instruction.opname == "IMPORT_NAME":
                for each in name, name.partition(".")[0]:
                    self.reach(sys.modules.get(each), name)
            elif instruction.opcode in dis.hasname:
                self.attribute_names.add(name)
        for constant in leaves(code.co_consts):
            if isinstance(constant, CodeType):
                self.follow_mentions(constant, globals_)
            elif isinstance(constant, str):  # `getattr` may be given it
                self.attribute_names.add(constant)

    def look_into_module(self, module: ModuleType, label: str) -> None:
        if self.follows(module):
            self.follow_names(vars(module), label, self.is_mentioned)

    def look_into_class(self, kind: type) -> None:
        """Follows the members of a user's class that its own code, Python or the library may use."""

        def is_used(name: str) -> bool:
            if name.startswith("__"):
                return callable(vars(kind)[name]) or isinstance(vars(kind)[name], WRAPPERS)
            return name in names_used_by_library(kind) or name in self.class_names or self.is_mentioned(name)

        self.follow_names(vars(kind), kind.__name__, is_used)
        for base in kind.__bases__:
            self.reach(base, base.__name__)

    def look_into_items(self, container: Any, label: str) -> None:
        for i, (key, item) in enumerate(list(children(container))):
            item_label = f"{label}[{repr(key) if isinstance(key, ATOMS) else i}]"
            self.on_fixed(key, label)
            if isinstance(container, dict | list | deque):
                self.visit(Place(container, key), item_label)
            else:
                self.on_fixed(item, item_label)

    def look_into_object(self, value: Any, label: str) -> None:
        kind: Any = type(value)
        self.reach(kind, kind.__name__)
        is_own = self.is_users_object(value)
        library_names = names_used_by_library(kind)
        listed = getattr(kind, "followed_attributes", None) if library_names else None
        members = getattr(value, "__dict__", None) if kind.__dictoffset__ else None

        def is_used(name: str) -> bool:
            if listed is not None:
                return name in listed
            if not (is_own or library_names) or name in library_names or self.is_mentioned(name):
                return True
            return bool(library_names and members and holds_state(members.get(name)))  # for parameters()

        def look_at_slots() -> None:
            for name in {*filter(is_used, slots), *self.class_names.intersection(slots)}:
                self.visit(Place(value, name, True), f"{label}.{name}")

        if members is not None:
            self.look_into_attributes(members, label, is_used)
        if slots := slots_of(kind):
            self.by_name.append(look_at_slots)
        elif not (is_own or library_names or isinstance(value, dict | list | tuple | set | deque)):
            for part in gc.get_referents(value):  # what a method, a property or a partial holds
                if part is not members:
                    self.on_fixed(part, getattr(part, "__name__", label))

    def follow_names(self, members: Mapping[str, Any], label: str, is_used: NameFilter) -> None:
        """Visits the members that are used, now or by code that is found later."""

        def look() -> None:
            for name in filter(is_used, list(members)):
                is_inner = name.startswith("_") and isinstance(members[name], dict | list)  # as in Sequential
                self.visit(Place(members, name), label if is_inner else f"{label}.{name}")

        self.by_name.append(look)

    look_into_attributes = follow_names

    def is_users_object(self, value: object) -> bool:
        return self.follows(type(value)) or type(value).__name__ in RECORDS

    def is_mentioned(self, name: str) -> bool:
        if name in self.attribute_names:
            return True
        is_hidden = REFLECTION.isdisjoint(self.attribute_names) and REFLECTION.isdisjoint(self.global_names)
        return not (is_hidden or name.startswith("__"))


def closure_of(function: FunctionType) -> dict[str, Place]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: Place(cell, "cell_contents", True) for name, cell in cells}


def slots_of(kind: type) -> list[str]:
    return [
        name
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType)
    ]


def holds_state(value: Any) -> bool:
    """Whether this is a parameter or a module, or a container of them."""
    if isinstance(value, BRANCHES):
        return any(holds_state(item) for _, item in children(value))
    if isinstance(value, Tensor):
        return type(value) is not Tensor or (value.requires_grad and not value._is_computed())
    return bool(names_used_by_library(value.__class__))


class Variables(Walk):
    """The globals, enclosing variables and attributes that these functions use in the user's local code."""

    follows_file = staticmethod(is_local)
    MOST_ITEMS = 100  # a longer container holds data, and no code

    def __init__(self, *functions: object) -> None:
        super().__init__()
        self.found: list[tuple[Place, Any]] = []  # a global that is absent has its builtin's value
        self.named: dict[str, Any] = {}  # the variables, without the attributes
        for function in functions:
            self.reach(function, "")
        self.explore()

    def on_place(self, place: Place, value: Any, label: str) -> None:
        if label.isidentifier():
            self.named.setdefault(label, value)
        if isinstance(place.holder, dict | CellType):
            self.found.append((place, vars(builtins).get(place.key) if value is ABSENT else value))

    def look_into_items(self, container: Any, label: str) -> None:
        for _, item in itertools.islice(children(container), self.MOST_ITEMS):
            self.reach(item, label)

    def look_into_object(self, value: Any, label: str) -> None:
        if (
            isinstance(value, WRAPPERS)
            or self.is_users_object(value)
            or hasattr(type(value), "followed_attributes")
        ):
            super().look_into_object(value, label)
