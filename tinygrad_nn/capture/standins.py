"""While a function is recorded, it sees a NumPy whose new arrays are Tensors.

`np.zeros(n)[i] = t`, `np.c_[ones, t]` and `float(t)` cannot be intercepted from the Tensor's side, so the
names are replaced in the user's namespaces for the length of the call. To other threads they act as ever.
"""

from __future__ import annotations

import contextlib
import functools
import math
import sysconfig
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..engine import Interpreter, Tensor, current_mode
from ..ops import find
from ..trees import leaves
from .recorder import LESSONS, NOT_THE_USERS

INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
CONSTRUCTORS = ("zeros", "ones", "empty", "full", "eye", "identity")
LIKES = ("zeros_like", "ones_like", "empty_like", "full_like")
MATH = ("exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tan", "tanh", "pow", "fabs", "erf")
Place = tuple[dict[str, Any] | CellType, str]  # a namespace and a name in it, or a closure's cell


def names_in(code: CodeType) -> set[str]:
    inner = [names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*inner)


def is_users(file: str | None) -> bool:
    return file is not None and (file.startswith(LESSONS) or not file.startswith(NOT_THE_USERS + INSTALLED))


def reachable(function: Callable[..., Any]) -> Iterator[tuple[Place, Any]]:
    """All that the function reaches by name, directly or through the user's other functions and classes."""
    stack: list[Any] = [function]
    seen: dict[int, Any] = {}
    while stack:
        thing = stack.pop()
        if id(thing) in seen:
            continue
        seen[id(thing)] = thing
        found: list[tuple[Place, Any]] = []
        if isinstance(thing, FunctionType):
            if is_users(thing.__code__.co_filename):
                scope, names = thing.__globals__, sorted(names_in(thing.__code__))
                found += [((scope, name), scope[name]) for name in names if name in scope]
                found += [((scope, "float"), float)] * ("float" in names and "float" not in scope)
            for cell in thing.__closure__ or ():
                with contextlib.suppress(ValueError):  # not yet assigned
                    found.append(((cell, ""), cell.cell_contents))
        elif isinstance(thing, MethodType):
            stack += [thing.__func__, thing.__self__]
        elif isinstance(thing, functools.partial | staticmethod):
            stack.append(thing.func if isinstance(thing, functools.partial) else thing.__func__)
        elif isinstance(thing, dict | list | tuple):
            stack += list(thing.values() if isinstance(thing, dict) else thing)[:100]
        elif isinstance(thing, ModuleType):
            stack += vars(thing).values() if is_users(getattr(thing, "__file__", None)) else ()
        elif isinstance(thing, type):
            stack += [member for kind in thing.__mro__ for member in vars(kind).values() if is_own(member)]
        elif any(is_own(member) for kind in type(thing).__mro__ for member in vars(kind).values()):
            stack.append(type(thing))
            attributes = getattr(thing, "__dict__", {})
            found += [((attributes, name), value) for name, value in attributes.items()]
        yield from found
        stack += [value for _, value in found]


def is_own(member: Any) -> bool:
    member = member.__func__ if isinstance(member, staticmethod) else member
    return isinstance(member, FunctionType) and is_users(member.__code__.co_filename)


def holds_tensor(*things: Any) -> bool:
    return any(isinstance(leaf, Tensor) for leaf in leaves(things))


def stack_nested(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return np.stack([stack_nested(part) for part in x]) if holds_tensor(x) else np.array(x)
    return x


def as_array(
    x: Any, dtype: Any = None, *, ndmin: int = 0, copy: bool | None = None, order: Any = None
) -> Any:
    x = stack_nested(x)
    x = x.reshape((1,) * (ndmin - x.ndim) + x.shape) if ndmin > x.ndim else x
    return x.astype(dtype or x.dtype, copy=bool(copy))


class Joiner:
    """`np.c_` or `np.r_`."""

    def __init__(self, original: Any, join: Callable[[list[Any]], Any]) -> None:
        self.original, self.join = original, join

    def __getitem__(self, parts: Any) -> Any:
        listed = parts if isinstance(parts, tuple) else (parts,)
        if not holds_tensor(listed) or any(isinstance(part, str | slice) for part in listed):
            return self.original[parts]
        return self.join([np.atleast_1d(stack_nested(part)) for part in listed])


class Module:
    """A module with some of its names replaced."""

    def __init__(self, module: ModuleType, replace: Callable[[Any], Any]) -> None:
        self._module, self._replace = module, replace

    def __getattr__(self, name: str) -> Any:
        return self._replace(getattr(self._module, name))


def on_tensors(original: Any, ours: Callable[..., Any]) -> Callable[..., Any]:
    """Ours if it is given a Tensor, and otherwise the original."""
    return lambda *args, **kwargs: (ours if holds_tensor(args[:2]) else original)(*args, **kwargs)


def scalar_type(original: type) -> type:
    """`float` or `np.float64` that lets a Tensor through, and still serves as a dtype and in isinstance."""

    class Kind(type):
        dtype = np.dtype(original)
        __call__ = staticmethod(on_tensors(original, lambda x: (x.reshape(()) if x.size == 1 else x) * 1.0))

        def __instancecheck__(cls, x: Any) -> bool:
            return isinstance(x, original)

    return Kind(original.__name__, (), {})


def reducing_lists(original: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *args, **kwargs: original(stack_nested(x) if holds_tensor(x) else x, *args, **kwargs)


@functools.cache
def replacements() -> dict[int, Any]:
    """By the identity of what each one replaces."""
    table: dict[Any, Any] = {id(kind): scalar_type(kind) for kind in (float, np.float64)}
    table[id(np.array)] = on_tensors(np.array, functools.partial(as_array, copy=True))
    for convert in (np.asarray, np.asanyarray, np.ascontiguousarray):
        table[id(convert)] = on_tensors(convert, as_array)
    for reduce in (np.sum, np.mean, np.max, np.min, np.prod, np.squeeze, np.transpose):
        table[id(reduce)] = reducing_lists(reduce)
    for name in MATH:
        original, ours = getattr(math, name), find(name)
        assert ours is not None
        table[id(original)] = on_tensors(original, ours)
    table[id(np.c_)] = Joiner(np.c_, np.column_stack)
    table[id(np.r_)] = Joiner(np.r_, np.concatenate)
    return table


def replacement(thing: Any, recorder: Interpreter) -> Any:
    """What the recorded function is given in place of `thing`."""
    if isinstance(thing, ModuleType):
        is_numeric = thing.__name__ in ("numpy", "math", "scipy", "scipy.special")
        return Module(thing, lambda member: replacement(member, recorder)) if is_numeric else thing
    if id(thing) in replacements():
        return replacements()[id(thing)]
    if any(thing is getattr(np, name) for name in CONSTRUCTORS + LIKES):

        def construct(*args: Any, **kwargs: Any) -> Any:
            made = thing(*args, **kwargs)
            is_plain = isinstance(made, np.ndarray) and made.dtype.kind == "f"
            return Tensor(made) if is_plain and current_mode().interpreter is recorder else made

        return construct
    if isinstance(thing, FunctionType) and str(thing.__module__).startswith("scipy.special"):
        # These convert their argument at once. SciPy's default axis is None.
        ours = find(thing.__name__)
        if ours is not None and thing.__name__ in ("softmax", "log_softmax", "logsumexp"):
            return on_tensors(thing, lambda x, axis=None, **more: ours(stack_nested(x), axis, **more))
    return thing


def put(place: Place, value: Any) -> None:
    scope, name = place
    if isinstance(scope, CellType):
        scope.cell_contents = value
    elif value is float and name == "float":
        scope.pop(name, None)
    else:
        scope[name] = value


@contextlib.contextmanager
def standing_in(function: Callable[..., Any], recorder: Interpreter, arrays: bool) -> Iterator[None]:
    """Replaces the names that the function reaches; with `arrays`, its arrays by Tensors too."""
    with contextlib.ExitStack() as undo:
        for place, thing in list(reachable(function)):
            is_numbers = arrays and type(thing) is np.ndarray and thing.dtype.kind in "fiub"
            new = Tensor(thing) if is_numbers else replacement(thing, recorder)
            # An object's attributes are put back too, since its methods may store Tensors there.
            if new is not thing or isinstance(thing, np.ndarray | list | dict):
                undo.callback(put, place, thing)
                put(place, new)
        yield
