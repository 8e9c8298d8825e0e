"""The decorator, and the compiled function that it returns."""

import contextlib
import functools
import pkgutil
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from .cache import Cache
from .frontend.replay import MISS, PLAIN


def jit(function: Callable[..., Any]) -> Any:
    """Compiles a function of tensors or arrays, a whole training step, or `tn.value_and_grad(f)`.

    Every call gives what the plain call would, to rounding, or raises `JitError`. What the function
    reads is guarded, so a change to it takes effect. `f.program(*args)` gives the program for those
    arguments, to print, and `f.compilations` counts the programs made.

    >>> slope = tn.jit(tn.grad(lambda x: np.sum(x**2)))
    >>> slope(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    if not callable(function):
        raise TypeError(f"jit compiles a function, not a {type(function).__name__}. Write tn.jit(f)(x).")
    return (CompiledModule if hasattr(function, "named_parameters") else Compiled)(function)


class Compiled:
    """A compiled function. A copy or a pickle of it holds the plain function, and compiles again."""

    __slots__ = ("__dict__", "__weakref__", "__wrapped__", "_cache")
    followed_attributes = ("__wrapped__",)  # by a compiled function that calls this one

    def __init__(self, function: Callable[..., Any]) -> None:
        self._cache = Cache(function)
        functools.update_wrapper(self, function, updated=())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self._cache.latest(args, kwargs)
        if result is MISS:
            result = self._cache.search(args, kwargs)
        return self._cache.run_plain(args, kwargs) if result is PLAIN else result

    program = property(lambda self: self._cache.program)
    compilations = property(lambda self: self._cache.compilations)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        function = self._cache.function
        # pickle finds a function by its name, and after `@tn.jit` that name belongs to this object.
        if isinstance(function, FunctionType) and is_found_by_name(self):
            function.__qualname__ = f"{self.__qualname__}.__wrapped__"  # type: ignore[attr-defined]
        return jit, (function,)


class CompiledModule(Compiled):
    """A compiled layer. It shares the layer's attributes, so a model that holds it trains and saves it."""

    def __init__(self, module: Any) -> None:
        self._cache = Cache(module)
        self.__wrapped__ = module
        self.__dict__ = vars(module)

    __class__ = property(lambda self: type(self.__wrapped__))  # for isinstance

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __getitem__(self, index: object) -> Any:
        return self.__wrapped__[index]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self


def is_found_by_name(thing: Any) -> bool:
    with contextlib.suppress(ImportError, AttributeError, ValueError):
        return pkgutil.resolve_name(f"{thing.__module__}:{thing.__qualname__}") is thing
    return False
