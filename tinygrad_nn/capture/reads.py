"""Finds what one call really reads, by following its instructions as they run.

Code can act only on objects that it has obtained from a global, a closure, an attribute or an import. So the
walk is told of each such place just before it is read, and of no place in a branch that is not taken.
"""

import dis
import importlib.util
import logging
import re
import sys
from collections import defaultdict
from types import FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..engine import Tensor, is_array
from ..ir import Line
from .frames import user_line
from .instructions import Monitor, instructions_of
from .places import ABSENT, Place
from .walk import ATOMS, REFLECTION, Walk, closure_of

LOGGING = {"debug", "info", "warning", "error", "exception", "critical", "log"}
# These attributes would give the code objects that the walk has not seen, or would write to a file.
FORBIDDEN = re.compile("__(globals|builtins|closure|self|subclasses|traceback)__|gi_frame|ctypes|dump|tofile")
SEEDED = (np.random.default_rng, np.random.RandomState)  # given a number, they repeat their draws
IGNORED = {"NOP", "NOT_TAKEN", "RESUME", "PUSH_NULL", "PRECALL", "KW_NAMES"}
# They are raised by Python itself, and never because of the values in an array.
PREDICTABLE = (KeyError, StopIteration, GeneratorExit)


class Loaded(NamedTuple):
    """A value near the top of Python's stack. It is ABSENT if it is not known."""

    value: Any = ABSENT
    label: str = ""


class Reads(Walk, Monitor):
    """Follows the top of each frame's stack, for as long as instructions only load values onto it.

    That tells which object an attribute is read from. Where it is not known, the attribute counts as read
    from every object so far. An object stays unexplored while it is only on the stack, so
    `len(vocab)` and `vocab[word]` do not depend on all of `vocab`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.cells: dict[str, list[Place]] = defaultdict(list)  # of the functions so far, by name
        self.defaults: dict[int, list[Place]] = defaultdict(list)  # by the id of code that has yet to run
        self.own_cells: set[str] = set()  # the names of those that the call itself has made
        self.modules: list[ModuleType] = []
        # The first exception to reach the code that other values might not raise, and its line.
        self.caught: tuple[type[BaseException], Line | None] | None = None
        self.print_call: tuple[FrameType, int] | None = None  # a call whose arguments are being computed

    def refuse(self, what: str) -> None:
        """The code does something that cannot be followed. This must raise `Stop`."""
        raise NotImplementedError

    def on_length(self, container: Any, label: str) -> None:
        """The code reads only the length of a container."""

    def on_identity_test(self, left: Any, right: Any) -> None:
        """The code is about to evaluate `left is right`."""

    def on_output(self) -> None:
        """The code is about to print or to log."""

    @property
    def is_printing(self) -> bool:
        """Whether the running instruction computes an argument of `print` or a logger, or calls it."""
        return self.print_call is not None and self.print_call[0] is self.frame

    def look_into_code(self, function: FunctionType) -> None:
        if function.__defaults__:
            self.defaults[id(function.__code__)].append(Place(function, "__defaults__", True))
        for name, place in closure_of(function).items():
            self.cells[name].append(place)

    def look_into_module(self, module: ModuleType, label: str) -> None:
        self.modules.append(module)
        self.follow_names(vars(module), label, self.is_mentioned)

    def on_exception(self, kind: type[BaseException]) -> None:
        if kind not in PREDICTABLE:
            self.caught = self.caught or (kind, user_line())

    def is_unreported(self, frame: FrameType) -> bool:
        if frame.f_code.co_filename == logging.__file__ and frame.f_code.co_name in LOGGING:
            self.on_output()
        is_output = frame.f_back and self.print_call == (frame.f_back, frame.f_back.f_lasti)
        return is_output or super().is_unreported(frame)

    def on_instruction(self, frame: FrameType, instruction: dis.Instruction, stack: list[Loaded]) -> None:
        opname = instruction.opname
        name = instruction.argval
        self.frame = frame
        if self.is_printing and (instruction.offset > self.print_call[1] or opname.startswith("STORE")):  # type: ignore[index]
            self.print_call = None
        self.own_cells.update(frame.f_code.co_cellvars)
        for place in self.defaults.pop(id(frame.f_code), ()):
            self.visit(place, f"{frame.f_code.co_name}'s defaults")
            self.explore()
        if opname in IGNORED:
            return
        if opname in ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT"):
            stack.append(Loaded(name))
        elif opname.startswith("LOAD_FAST"):
            stack += [self.variable(frame, each) for each in (name if type(name) is tuple else [name])]
        elif opname.endswith(("_GLOBAL", "_DEREF", "_ATTR", "_METHOD")) and "FROM_DICT" not in opname:
            stack.append(self.named(frame, opname, name, stack))
            if not opname.startswith("LOAD"):
                self.release(stack)
        elif opname == "IMPORT_NAME":
            self.import_module(frame, name, stack[-2].value)
            self.release(stack)
        elif opname == "IMPORT_FROM":
            self.mention(name)
        elif opname == "MATCH_CLASS" or instruction.opcode in dis.hasname:
            self.refuse("a class statement or a class pattern")
        else:
            self.consume(instruction, stack)
        if stack and (stack[-1].value is print or stack[-1].value is LOGGING):
            self.start_printing(frame, instruction)
        self.explore()

    def named(self, frame: FrameType, opname: str, name: str, stack: list[Loaded]) -> Loaded:
        """Visits the global, the closure variable or the attribute that an instruction names."""
        if opname.endswith("_GLOBAL"):
            found = self.load(Place(frame.f_globals, name), name)
            return found if found.value is not ABSENT else self.load(Place(frame.f_builtins, name), name)
        if opname.endswith("_DEREF"):
            value = frame.f_locals.get(name, ABSENT)
            loaded = [self.load(place, name) for place in self.cells[name] if place.get() is value]
            if not loaded and name not in self.own_cells:
                self.refuse(f"{name}, of a function that it reaches through other code")
            variable = self.variable(frame, name)  # up to Python 3.12, old locals would be written back
            return loaded[0] if loaded else variable
        if "SUPER" in opname:
            self.release(stack)
        return self.attribute(stack.pop() if stack else Loaded(), name)

    def load(self, place: Place, label: str) -> Loaded:
        value = self.visit(place, label, is_reached=False)
        if is_value(value):
            self.reach(value, label)
        return Loaded(place.get(), label)

    def variable(self, frame: FrameType, name: str) -> Loaded:
        """A local variable. It is left unknown if it holds an object that the call itself has made."""
        value = frame.f_locals.get(name, ABSENT)
        return Loaded(value, name) if id(value) in self.seen or is_value(value) else Loaded()

    def attribute(self, owner: Loaded, name: str) -> Loaded:
        value = owner.value
        label = f"{owner.label}.{name}"
        is_logger = value is logging or isinstance(value, logging.Logger)
        if is_logger and name in LOGGING:
            return Loaded(LOGGING)
        if FORBIDDEN.fullmatch(name) or (is_logger and value is not logging):
            self.refuse(label)
        if type(value) is dict and name == "get":
            return Loaded(value.get, owner.label)
        if isinstance(value, Tensor) and (name == "name" or not hasattr(Tensor, name)):
            self.mention("name")
            self.mention(name)
        elif value is ABSENT or name in REFLECTION:
            self.mention(name)
        if is_value(value) or value is ABSENT:
            return Loaded()
        if type(value) is not ModuleType:
            self.reach(value, owner.label)
            self.explore()
            if name not in self.class_names:
                self.class_names.add(name)
                self.look_again()
        elif not self.follows(value) and name not in vars(value):  # it may be loaded on first use
            self.on_fixed(getattr(value, name, None), label)
        if type(members := getattr(value, "__dict__", None)) is not dict:
            return Loaded()
        if not hasattr(type(value), name):
            return self.load(Place(members, name), label)
        self.visit(Place(members, name), label)
        return Loaded()

    def mention(self, name: str) -> None:
        """Counts an attribute as read from every object."""
        if name not in self.attribute_names:
            for module in self.modules:
                self.attribute(Loaded(module, module.__name__), name)
            self.attribute_names.add(name)
            self.look_again()

    def import_module(self, frame: FrameType, name: str, level: int) -> None:
        name = importlib.util.resolve_name("." * level + name, frame.f_globals.get("__package__"))
        for each in name, name.partition(".")[0]:
            if self.visit(Place(sys.modules, each), each) is ABSENT:
                self.refuse(f"the first import of {name}")

    def consume(self, instruction: dis.Instruction, stack: list[Loaded]) -> None:
        """Takes any other instruction. Unless it is one of a few kinds, it may use all that was loaded."""
        opname = instruction.opname
        count = instruction.arg or 0
        left, right = [Loaded(), Loaded(), *stack][-2:]
        if opname == "BINARY_SUBSCR" or instruction.argrepr == "[]":
            self.read_item(stack, left, right)
        elif opname == "CONTAINS_OP" and type(right.value) is dict:
            self.read_item(stack, right, left)
        elif opname == "IS_OP":
            self.on_identity_test(left.value, right.value)
        elif opname == "CALL" and 0 < count < len(stack):
            function, first, second, *_ = *stack[-count - 1 :], Loaded()
            if function.value is len and type(first.value) in (dict, list):
                self.on_length(*stack.pop())
            elif type(function.value) is type({}.get) and function.value.__name__ == "get":
                self.read_item(stack, function, first, function.value.__self__)  # type: ignore[attr-defined]
            elif type(first.value) is int and any(function.value is make for make in SEEDED):
                del stack[-count - 1]
            elif (function.value is getattr or function.value is hasattr) and type(second.value) is str:
                stack[-count - 1 : len(stack) - count + 1] = [self.attribute(first, second.value)]
        self.release(stack)

    def read_item(self, stack: list[Loaded], source: Loaded, key: Loaded, container: Any = None) -> None:
        """Visits one item of a container, if the key is known. The rest of it is then not reached."""
        container = source.value if container is None else container
        is_position = type(container) is list and type(key.value) is int and abs(key.value) < len(container)
        if is_position or (type(container) is dict and type(key.value) in (str, int)):
            self.visit(Place(container, key.value), f"{source.label}[{key.value!r}]")
            stack[:] = [each for each in stack if each is not source]

    def release(self, stack: list[Loaded]) -> None:
        """From now on, the code may do anything with the values that are on the stack."""
        for value, label in stack:
            if not is_value(value) and label:
                self.reach(value, label)
        stack.clear()

    def start_printing(self, frame: FrameType, instruction: dis.Instruction) -> None:
        """Looks for the call whose expression starts where that of the loaded function does."""
        for offset, later in sorted(instructions_of(frame.f_code).items()):
            is_call = later.opname.startswith("CALL") and offset > instruction.offset
            if is_call and later.positions[::2] == instruction.positions[::2] and not self.is_printing:  # type: ignore[index]
                self.print_call = frame, offset
                self.on_output()


def is_value(x: object) -> bool:
    """Whether it is a number, a text or an array. Those are known by the places that hold them."""
    return isinstance(x, (*ATOMS, Tensor)) or is_array(x)
