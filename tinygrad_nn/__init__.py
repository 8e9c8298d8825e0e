"""A small autograd framework on NumPy, for learning backpropagation and proving a derivation right.

>>> tn.grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
array([2., 4.])
"""

# ruff: noqa: I001 (it would give each exported name an import of its own)
import importlib
import io
import sys
from importlib.util import find_spec
from types import SimpleNamespace
from typing import TYPE_CHECKING

from . import ops
from .engine import GraphError as GraphError, Tensor as Tensor, no_grad as no_grad, op as op
from .engine.pytorch_hints import missing_function
from .randomness import manual_seed as manual_seed
from .transforms import (
    functional_call as functional_call,
    grad as grad,
    hessian as hessian,
    hvp as hvp,
    jacobian as jacobian,
    jvp as jvp,
    value_and_grad as value_and_grad,
    vjp as vjp,
)

# Importing these two packages installs their hooks in the layers beneath them.
importlib.import_module(f"{__name__}.capture")
if find_spec(f"{__name__}.fast"):
    importlib.import_module(f"{__name__}.fast")

# On Windows, a pipe has an encoding such as cp1252, and printing a report with δ in it would raise an error.
if isinstance(sys.stdout, io.TextIOWrapper) and "utf" not in sys.stdout.encoding.lower():
    sys.stdout.reconfigure(errors="backslashreplace")

__version__ = "0.1.0"

# The upper layers and the less common ops load on first use, so that importing the package costs little more
# than importing NumPy. Editors and type checkers read the imports, and Python runs the other branch.
if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from . import (
        check as check,
        data as data,
        distributed as distributed,
        nn as nn,
        optim as optim,
        pretrain as pretrain,
        random as random,
        viz as viz,
    )
    from .anomaly import AnomalyError as AnomalyError, detect_anomaly as detect_anomaly
    from .checkpoint import (
        get_rng_state as get_rng_state,
        load as load,
        save as save,
        set_rng_state as set_rng_state,
    )
    from .compiler import JitError as JitError, JitWarning as JitWarning, jit as jit
    from .formulas import explain as explain
    from .ops import *  # noqa: F403
    from .ops import linalg as linalg
    from .ops.long_tail import *  # noqa: F403
    from .transforms.scanning import scan as scan
    from .transforms.vectorizing import vmap as vmap
    from .viz import draw as draw, draw_network as draw_network
else:
    # Pyright would take every name that is missing from this list for a private one.
    __all__ = [
        "GraphError", "Tensor", "functional_call", "grad", "hessian", "hvp", "jacobian", "jvp", "manual_seed",
        "no_grad", "op", "value_and_grad", "vjp",
    ]  # fmt: skip
    _SUBMODULES = ("check", "data", "distributed", "nn", "optim", "pretrain", "random", "viz")
    _HOMES = {
        "vmap": "transforms.vectorizing",
        "scan": "transforms.scanning",
        "jit": "compiler",
        "JitError": "compiler",
        "JitWarning": "compiler",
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

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return importlib.import_module(f"{__name__}.{name}")
        if name in _HOMES:
            found = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        elif name == "linalg":
            members = importlib.import_module(f"{__name__}.ops.linalg").__all__
            found = SimpleNamespace(**{member: ops.find(f"linalg.{member}") for member in members})
        elif name.startswith("_") or (found := ops.find(name)) is None:
            raise missing_function(name)
        globals()[name] = found
        return found

    def __dir__() -> list[str]:
        ops.load_all()
        return sorted(
            {*__all__, *_SUBMODULES, *_HOMES, "linalg", *(n for n in ops.FUNCTIONS if "." not in n)}
        )


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """IPython calls this for `%load_ext tinygrad_nn`. It adds `%%check`."""
    from .check.programs.notebook import check_cell

    shell.register_magic_function(lambda line, cell: check_cell(shell, line, cell), "cell", "check")
