"""The names that a piece of code uses, read from its bytecode."""

import dis
import functools
from types import CodeType, FunctionType
from typing import NamedTuple

from .origins import Origin, file_of, origin_of


class Mentions(NamedTuple):
    globals: set[str]
    attributes: set[str]  # and strings, which `getattr` may be given
    imports: set[str]


@functools.lru_cache(maxsize=1024)
def mentions(code: CodeType) -> Mentions:
    """The names in this code and in the functions that it defines. The result is shared: do not change it."""
    found = Mentions(set(), set(), set())
    for instruction in dis.get_instructions(code):
        if instruction.opname.endswith(("_GLOBAL", "LOAD_NAME")):
            found.globals.add(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            found.imports.add(instruction.argval)
        elif instruction.opcode in dis.hasname:
            found.attributes.add(instruction.argval)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            for names, inner in zip(found, mentions(constant), strict=True):
                names.update(inner)
        else:
            words = constant if isinstance(constant, tuple) else (constant,)
            found.attributes.update(word for word in words if isinstance(word, str))
    return found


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
