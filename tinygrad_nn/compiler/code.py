"""Whose code something is, and which names it uses."""

import dis
import functools
import os
import sys
import sysconfig
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from ..capture.recorder import LESSONS, PACKAGE

STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
INSTALLED = os.path.dirname(os.path.dirname(np.__file__)) + os.sep
ENGINES = tuple(INSTALLED + name + os.sep for name in ("numpy", "scipy", "cupy"))


def is_library(file: str) -> bool:
    return file.startswith((PACKAGE, "<op")) and not file.startswith(LESSONS)


@functools.cache
def is_users(file: str) -> bool:
    """Any code but ours, Python's and the array libraries': a user's own package may be installed too."""
    standard = file.startswith((STANDARD_LIBRARY, "<frozen")) and "-packages" not in file
    return not (standard or is_library(file) or file.startswith(ENGINES))


def file_of(module_name: str) -> str:
    """The module's file. A notebook has none, and counts as the user's."""
    if module_name in sys.builtin_module_names:
        return STANDARD_LIBRARY
    return getattr(sys.modules.get(module_name), "__file__", None) or ""


class Mentions(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]  # and strings, which `getattr` may be given
    imports: frozenset[str]


@functools.lru_cache(maxsize=1024)
def mentions(code: CodeType) -> Mentions:
    """The names in this code and in the functions that it defines."""
    globals_, attributes, imports = set(), set(), set()
    for instruction in dis.get_instructions(code):
        if instruction.opname.endswith(("_GLOBAL", "LOAD_NAME")):
            globals_.add(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            imports.add(instruction.argval)
        elif instruction.opcode in dis.hasname:
            attributes.add(instruction.argval)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner = mentions(constant)
            globals_ |= inner.globals
            attributes |= inner.attributes
            imports |= inner.imports
        else:
            words = constant if isinstance(constant, tuple) else (constant,)
            attributes.update(word for word in words if isinstance(word, str))
    return Mentions(frozenset(globals_), frozenset(attributes), frozenset(imports))


@functools.lru_cache(maxsize=256)
def names_used_by_library(kind: Any) -> frozenset[str]:
    """What this class's bases in the library define or mention, such as `forward`. Empty if it has none."""
    names: set[str] = set()
    for base in kind.__mro__:
        if is_library(file_of(base.__module__)):
            for name, member in vars(base).items():
                names.add(name)
                if isinstance(member, FunctionType):
                    names.update(member.__code__.co_names)
    return frozenset(names)
