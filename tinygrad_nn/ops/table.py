"""One table of names behind `tn.exp`, `np.exp(t)` and `t.exp()`."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from .habits import KEYWORDS

Function = Callable[..., Any]
FUNCTIONS: dict[str, Function] = {}  # by NumPy's or SciPy's name: "exp", "linalg.norm", "add.reduce"


def expose(*names: str) -> Callable[[Function], Function]:
    """Offers a function under the given names, or else its own."""

    def register(function: Function) -> Function:
        for name in names or [function.__name__]:
            FUNCTIONS[name] = function
        return function

    return register


@functools.cache
def load_all() -> None:
    """Imports every family of ops, and so fills the table."""
    import pkgutil

    for module in pkgutil.iter_modules(importlib.import_module(__package__).__path__):
        importlib.import_module(f"{__package__}.{module.name}")


@functools.cache
def find(name: str) -> Function | None:
    """The function that users get by this name."""
    if name not in FUNCTIONS:
        load_all()
    function = FUNCTIONS.get(name)
    if function is None or (hasattr(function, "op") and function.op.elementwise):
        return function

    @functools.wraps(function)
    def public(*args: Any, **kwargs: Any) -> Any:
        if kwargs and not kwargs.keys().isdisjoint(KEYWORDS):
            wrong = min(kwargs.keys() & KEYWORDS)
            raise TypeError(f"{name} has NumPy's keywords: write {KEYWORDS[wrong]} for {wrong}=.")
        return function(*args, **kwargs)

    return public
