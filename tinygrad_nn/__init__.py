"""A small autograd framework on NumPy, for learning backpropagation and proving a derivation right.

>>> tn.grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
array([2., 4.])
"""

import functools
import importlib
import os
from types import SimpleNamespace
from typing import Any

from . import ops
from .engine import GraphError, Tensor, no_grad, op
from .ops import kernels
from .randomness import manual_seed
from .transforms import grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp

__version__ = "0.1.0"
__all__ = [
    "GraphError",
    "Tensor",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "manual_seed",
    "no_grad",
    "op",
    "value_and_grad",
    "vjp",
]

# The upper layers load on first use, so that importing the package costs little more than NumPy.
_SUBMODULES = ("check", "data", "distributed", "nn", "optim", "pretrain", "viz")
_HOMES = {
    "jit": "compiler",
    "JitError": "compiler",
    "explain": "formulas",
    "detect_anomaly": "anomaly",
    "AnomalyError": "anomaly",
    "draw": "viz",
    "draw_network": "viz",
    "save": "checkpoint",
    "load": "checkpoint",
    "get_rng_state": "checkpoint",
    "set_rng_state": "checkpoint",
}


@functools.cache
def _find_compiler() -> Any:
    if os.environ.get("TINYGRAD_NN_KERNELS") == "0":
        return None
    try:
        importlib.import_module("llvmlite.binding")
    except (ImportError, OSError):
        return None
    return importlib.import_module(f"{__name__}.compiler.eager")


kernels.find_compiler = _find_compiler


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        found = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    elif name == "linalg":
        ops.load_all()
        members = [key for key in ops.FUNCTIONS if key.startswith("linalg.")]
        found = SimpleNamespace(**{key.removeprefix("linalg."): ops.find(key) for key in members})
    elif name.startswith("_") or (found := ops.find(name)) is None:
        from .ops.habits import missing_function

        raise missing_function(name)
    globals()[name] = found
    return found


def __dir__() -> list[str]:
    ops.load_all()
    return sorted({*__all__, *_SUBMODULES, *_HOMES, "linalg", *(n for n in ops.FUNCTIONS if "." not in n)})
