"""One table of names behind `tn.exp` and `np.exp(t)`."""

import functools
import importlib
import sys
from collections.abc import Callable
from types import ModuleType

from ..engine import F, Function
from ..engine.pytorch_hints import with_keyword_hints

FUNCTIONS: dict[str, Function] = {}  # by NumPy's or SciPy's name: "exp", "linalg.norm", "add.reduce"


def expose(name: str) -> Callable[[F], F]:
    """Offers a function under a dotted name of NumPy's, such as "fft.fftshift"."""

    def register(function: F) -> F:
        FUNCTIONS[name] = function
        return function

    return register


def collect() -> None:
    """Enters what each file of ops that has been imported lists in its `__all__`."""
    for name, module in list(sys.modules.items()):
        if name.startswith(f"{__package__}."):
            prefix = "linalg." if name == f"{__package__}.linalg" else ""
            FUNCTIONS.update({prefix + x: getattr(module, x) for x in getattr(module, "__all__", ())})


@functools.cache
def load_all() -> ModuleType:
    """Imports the less common ops too, enters them in the table, and returns their module."""
    module = importlib.import_module(f"{__package__}.long_tail")
    collect()
    return module


@functools.cache
def find(name: str) -> Function | None:
    """The function that users get by this name."""
    if name not in FUNCTIONS:
        load_all()
    function = FUNCTIONS.get(name)
    if function is None or (hasattr(function, "op") and function.op.elementwise):
        return function
    return with_keyword_hints(function, name)
