"""Finds what a cost decides by its sizes, as in `if len(X) > 1000`, which no recording shows.

The cost is run once more, and each size that it reads is a `Watched`: it acts as the number, arithmetic
on it gives another `Watched`, and it records a condition wherever it is compared, rounded or used in a slice.
"""

from __future__ import annotations

import functools
import math
import operator
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import FunctionType
from typing import Any

import numpy as np

from ..capture.frames import is_called_by_user, user_globals
from ..capture.origins import file_of, is_local
from ..capture.places import Place, replacing
from ..capture.tracing_numpy import ModuleProxy, holds_tensor, type_proxy
from ..engine import Interpreter, Op, Tensor
from ..trees import leaves, map_leaves
from .conditions import Condition, index_conditions, observed, range_conditions, unchanging
from .resizing import is_number, is_whole, lengths, running

# Python's names for NumPy's ufuncs.
ARITHMETIC = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power",
    "floordiv": "floor_divide", "mod": "remainder", "and": "bitwise_and", "or": "bitwise_or",
    "xor": "bitwise_xor", "lshift": "left_shift", "rshift": "right_shift", "matmul": "matmul",
}  # fmt: skip
OTHER_OPERATORS = {
    "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal",
    "ne": "not_equal", "neg": "negative", "pos": "positive", "abs": "absolute",
}  # fmt: skip
# What a size may pass through with no condition: a formula that fits at a few sizes then fits at all.
SMOOTH = {
    "add", "subtract", "multiply", "divide", "power", "pow", "negative", "positive", "reciprocal", "square",
    "sqrt", "exp", "log", "log2", "log10", "log1p", "sin", "cos", "matmul", "sum", "prod", "mean", "float",
    "float32", "float64", "array", "asarray", "arange", "reshape", "expand_dims", "copy", "getitem", "outer",
}  # fmt: skip
MEASURES = {"len", "shape", "size"}
FILLED = {
    "zeros", "ones", "empty", "full", "eye", "identity", "tri", "tile", "repeat", "broadcast_to", "indices",
    "diag_indices",
}  # fmt: skip
BUILTINS = {"len": len, "int": int, "float": float, "range": range}

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
_patching = threading.RLock()


def note(*conditions: Condition) -> None:
    if watcher := _watcher.get():
        watcher.found += conditions
        if (scope := user_globals()) is not None:
            watcher.scopes[id(scope)] = scope


def is_numbers(x: Any) -> bool:
    if isinstance(x, np.ndarray):
        return x.dtype.kind in "iuf" and x.size > 0
    return is_number(x)


def watched(tree: Any) -> Any:
    return map_leaves(lambda x: Watched(x) if is_numbers(x) else x, plain(tree)) if _watcher.get() else tree


def plain(tree: Any) -> Any:
    return map_leaves(lambda x: x.value if type(x) is Watched else x, tree)


def follow(name: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls the function on the plain values, and notes what its result assumes."""
    given = [x.value for x in leaves((args, kwargs)) if type(x) is Watched]
    if given:
        args, kwargs = plain((args, kwargs))
    result = function(*args, **kwargs)
    if name in MEASURES:
        return watched(result)
    if not given or name in FILLED or holds_tensor(args, result):
        return result  # the recording sees the rest
    is_exact = all(np.all(x % 1 == 0) for x in given)  # a formula for m / 3 may round the other way
    ufunc = vars(np).get(name)
    if name in SMOOTH or (name in ("int", "astype") and is_exact):
        pass
    elif name == "range":
        if len(args) > 1:
            note(*range_conditions(*args))
    elif isinstance(ufunc, np.ufunc) and ufunc.nin == len(args) and all(map(is_numbers, args)) and is_exact:
        for extreme in np.min, np.max:  # of an array such as np.arange(m), these cross a limit first
            note(observed(name, *[extreme(x).item() for x in args]))
    else:
        note(*map(unchanging, given))
    return watched(result) if is_numbers(result) else result


class Watched:
    """A size, or a number or plain array made from sizes."""

    def __init__(self, value: Any) -> None:
        self.value = value

    __class__ = property(lambda self: type(self.value))  # for isinstance

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        member = getattr(self.value, name)
        if callable(member):
            return functools.partial(follow, name, getattr(type(self.value), name), self)
        return watched(member)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return follow(ufunc.__name__, getattr(ufunc, method), *args, **kwargs)

    def __getitem__(self, index: Any) -> Any:
        note(*index_conditions(self.value.shape, index if isinstance(index, tuple) else (index,)))
        return follow("getitem", operator.getitem, self, index)

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        note()
        return operator.index(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def __repr__(self) -> str:
        return str(self.value)


def method(name: str, function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    return lambda *args: follow(name, function, *(args[::-1] if reflected else args))


def conversion_by(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a method that converts the value. The result cannot be followed, so the size stays fixed."""

    def leave(self: Watched, *args: Any, **kwargs: Any) -> Any:
        note(unchanging(self.value))
        return function(self.value, *args, **kwargs)

    return leave


for short, name in (ARITHMETIC | OTHER_OPERATORS).items():
    function = getattr(operator, f"__{short}__")
    setattr(Watched, f"__{short}__", method(name, function))
    if short in ARITHMETIC:
        setattr(Watched, f"__r{short}__", method(name, function, reflected=True))
for conversion in int, float, hash, iter, len, np.array, round, divmod, math.floor, math.ceil, math.trunc:
    setattr(Watched, f"__{conversion.__name__}__", conversion_by(conversion))


def replacement(name: str, thing: Any) -> Any:
    """What the cost is given in place of `thing`, if that would take a plain number from a Watched."""
    if isinstance(thing, ModuleProxy):
        return ModuleProxy(thing, replacement)
    followed = functools.partial(follow, name, thing)
    if isinstance(thing, type) and name in ("int", "float", "range", "float32", "float64"):
        return type_proxy(thing, followed)
    is_numeric = name == "len" or name in vars(math) or name in vars(np)
    is_own = isinstance(thing, FunctionType) and is_local(file_of(thing))
    if is_numeric and callable(thing) and not isinstance(thing, type | np.ufunc) and not is_own:
        return followed
    return thing


def measuring(read: Callable[[Tensor], Any]) -> Callable[[Tensor], Any]:
    """An attribute of Tensors that gives the cost a Watched, and all other code what it always did."""

    def measure(tensor: Tensor) -> Any:
        note()
        return watched(read(tensor)) if is_called_by_user() else read(tensor)

    return measure


class Watcher(Interpreter):
    """Runs a cost, and collects the conditions on its sizes."""

    found: list[Condition]

    def __init__(self, cost: Callable[..., Any]) -> None:
        self.cost = cost
        self.scopes: dict[int, dict[str, Any]] = {}  # the globals of the code that has read a size

    def call(self, op: Op, args: tuple[Any, ...]) -> Any:
        return super().call(op, plain(args))

    def use_unit_axes(self, tensor: Tensor) -> None:
        self.found += [observed("greater", n, 1) for n in tensor.shape if n > 1]
        super().use_unit_axes(tensor)

    def replacements(self) -> Iterator[tuple[Place, Any]]:
        """The attributes of Tensor that give sizes, and the cost's functions that would convert one."""
        for name in "shape", "size", "nbytes":
            yield Place(Tensor, name, True), property(measuring(vars(Tensor)[name].fget))
        yield Place(Tensor, "__len__", True), measuring(Tensor.__len__)
        for scope in self.scopes.values():
            for name, thing in (BUILTINS | scope).items():
                if (new := replacement(name, thing)) is not thing:
                    yield Place(scope, name), new

    def conditions(self, inputs: dict[str, Any]) -> list[Condition]:
        """Runs the cost, and again if it reads sizes in a module that had no replacements yet."""
        known = -1
        while known < len(self.scopes):
            known = len(self.scopes)
            self.found = []
            token = _watcher.set(self)
            try:
                with _patching, running(self.cost, inputs, self) as arguments, replacing(self.replacements()):
                    self.cost(**map_leaves(lambda x: Watched(x) if is_whole(x) else x, arguments))
            except Exception:  # the cost needs true ints, so what it decides by them is not known
                self.found = [unchanging(list(lengths(inputs).values()))]
            finally:
                _watcher.reset(token)
        return self.found
