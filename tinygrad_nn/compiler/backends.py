"""Chooses the back end for a function. Each is imported only if it is chosen, as it may need an extra."""

from collections.abc import Sequence
from importlib.util import find_spec

from ..engine import Array, is_on_gpu
from . import numpy_backend
from .plan import Backend


def choose_backend(arrays: Sequence[Array]) -> Backend:
    """Returns the back end for a function that can reach these arrays."""
    if not any(map(is_on_gpu, arrays)):
        return host_backend()
    from .cuda import BACKEND

    return BACKEND


def host_backend() -> Backend:
    """Returns the back end that makes machine code if the `jit` extra is installed, and otherwise NumPy's."""
    if not find_spec("llvmlite"):
        return numpy_backend.BACKEND
    from .cpu import BACKEND

    return BACKEND
