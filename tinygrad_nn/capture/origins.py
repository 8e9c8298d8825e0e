"""Whose code a file holds. This is the one definition of "user code"."""

import functools
import os
import sys
from enum import Enum
from types import FunctionType

import numpy as np

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
LESSONS = PACKAGE + "notes" + os.sep
STANDARD_LIBRARY = os.path.dirname(functools.__file__) + os.sep
ARRAY_LIBRARIES = tuple(
    os.path.join(os.path.dirname(np.__path__[0]), name, "") for name in ("numpy", "scipy", "cupy")
)


class Origin(Enum):
    LIBRARY = "this package"
    PLATFORM = "Python, NumPy, SciPy or CuPy"
    INSTALLED = "any other installed package, which may be the user's own"
    LOCAL = "the user's scripts and notebooks, and our lessons, which are written as a user would write"


def is_installed(file: str) -> bool:
    # The `decorator` package gives the last name to its wrappers, one of which runs in a thread of IPython 7.
    return "site-packages" in file or "dist-packages" in file or "<decorator-gen" in file


@functools.cache
def origin_of(file: str) -> Origin:
    if file.startswith((PACKAGE, "<op")):  # the second is code that we generate
        return Origin.LOCAL if file.startswith(LESSONS) else Origin.LIBRARY
    if file.startswith(ARRAY_LIBRARIES):
        return Origin.PLATFORM
    if is_installed(file):
        return Origin.INSTALLED
    return Origin.PLATFORM if file.startswith((STANDARD_LIBRARY, "<frozen")) else Origin.LOCAL


@functools.cache
def is_users(file: str) -> bool:
    """Whether it is user code: any code but ours, Python's and the array libraries'."""
    return origin_of(file) in (Origin.LOCAL, Origin.INSTALLED)


def is_local(file: str) -> bool:
    """Whether it is user code that is not installed. Only such code is changed, copied or sent elsewhere."""
    return origin_of(file) is Origin.LOCAL


def module_of(function: FunctionType) -> str:
    """The module that holds a function's code. `__module__` may have been copied from another function."""
    return function.__globals__.get("__name__", "")


def file_of(thing: object) -> str:
    """The file that defines a function, a class or a module. It is empty for a notebook's module."""
    if isinstance(thing, FunctionType):
        return thing.__code__.co_filename
    name = thing.__module__ if isinstance(thing, type) else getattr(thing, "__name__", "")
    # A class from `exec` or a notebook is known only by its methods.
    if name in ("builtins", "__main__") and isinstance(thing, type):
        for member in vars(thing).values():
            if isinstance(member, FunctionType):
                return file_of(member)
    if name in sys.builtin_module_names:
        return STANDARD_LIBRARY
    return getattr(sys.modules.get(name), "__file__", None) or ""


@functools.lru_cache(maxsize=256)
def names_used_by_library(kind: type) -> set[str]:
    """What this class's bases in the library define or mention, such as `forward`. Empty if it has none."""
    names: set[str] = set()
    for base in kind.__mro__:
        if origin_of(file_of(base)) is Origin.LIBRARY:
            for name, member in vars(base).items():
                names.add(name)
                if isinstance(member, FunctionType):
                    names.update(member.__code__.co_names)
    return names
