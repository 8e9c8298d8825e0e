"""The code, other than the user's, that is known to be safe to replay. Nothing else is compiled.

A listed function depends only on its arguments, and changes nothing but them. The user's own code needs no
entry, because each of its instructions is followed.
"""

import re
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, ModuleType, WrapperDescriptorType

import numpy as np

from ...capture.origins import module_of

# These reach attributes that the code does not name.
REFLECTIVE = (
    "getattr hasattr setattr delattr vars attrgetter methodcaller asdict astuple replace copy deepcopy"
)
# `type`, `isinstance` and `np.isscalar` are missing, because a recording is given its own forms of them.
SAFE = re.compile(
    r"""
    builtins \. ( abs | all | any | bool | bytes | callable | chr | classmethod | code | complex | delattr
        | dict\w* | divmod | enumerate | filter | float | format | frozenset | getattr | getset_descriptor
        | hasattr | hash | int | issubclass | iter | len | list | map | mappingproxy | max
        | member_descriptor | method | min | next | NoneType | NotImplementedType | object | ord | pow
        | print | property | range | repr | reversed | round | set | setattr | slice | sorted | staticmethod
        | str | sum | super | tuple | vars | zip | \w*(Error|Exception) | StopIteration )
    | _?( abc | bisect | cmath | collections | collections_abc | copy | dataclasses | enum | heapq | itertools
        | math | math.integer | numbers | operator | reprlib | typing ) \. \w+
    | types \. ( SimpleNamespace | UnionType | GenericAlias | DynamicClassAttribute ) | argparse \. Namespace
    | _?functools \. ( partial | reduce | wraps | update_wrapper | cached_property | _\w+ )
    | contextlib \. (?! chdir | redirect ) \w+
    | logging \. ( Logger | RootLogger | getLogger | debug | info | warning | error | exception | critical )
    | ( numpy | cupy ) (?! .* \. ( random | testing | _io | _npyio_impl | _utils_impl | _?format\w* ) \. )
        ( \. \w+ )* \. (?! load | save | from(file|regex) | memmap | [gs]et(err|_|buf) | printoptions
        | datetime64 | isscalar | iterable | show | test ) \w+
    | scipy \. ( special | linalg | signal | fft | ndimage ) \. .*
    | tinygrad_nn \. ( engine | ops | nn | optim | transforms | trees | random | randomness | pretrain
        | capture | compiler ) \. .*
    | \. .*  # the code that is generated for an op
    """,
    re.VERBOSE,
)
ROUTINES = (type, FunctionType, BuiltinFunctionType, type(np.sum))


def full_name(thing: object) -> str:
    """The module and the name of a function or a class. A method or an instance gives those of its class."""
    if isinstance(thing, FunctionType):
        return f"{module_of(thing)}.{thing.__name__}"
    owner = getattr(thing, "__self__", None) if isinstance(thing, BuiltinFunctionType) else None
    if isinstance(thing, MethodDescriptorType | WrapperDescriptorType):
        thing = thing.__objclass__
    elif not isinstance(owner, ModuleType | None):
        thing = owner if isinstance(owner, type) else type(owner)
    named = thing if isinstance(thing, ROUTINES) else type(thing)
    return f"{named.__module__}.{named.__name__}"


def is_safe(thing: object) -> bool:
    """Whether a function, a class or an instance is on the list. The walk still checks what it holds."""
    has_hidden_state = isinstance(thing, Iterator | np.ndarray)  # as a masked array has
    return not has_hidden_state and SAFE.fullmatch(full_name(thing)) is not None
