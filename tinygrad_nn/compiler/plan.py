"""The seam between recording a function and running it."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..engine import REGISTRY, Array, Op
from ..ir import Program, Value

LARGE = 1 << 16  # bytes: copying or comparing more on each call would cost as much as a small step
is_compiling = ContextVar("is_compiling", default=False)  # meanwhile single ops get no kernels of their own


@dataclass
class Plan:
    """A simplified program with no side effects. A Value with no step that is no input is a constant.

    Only constants' examples hold real numbers. The others give a shape, a dtype and a device.
    """

    program: Program
    inputs: list[Value]  # a Python number comes as a float, for a 0-d float64 Value on the host
    outputs: list[Value]  # may repeat, and may be inputs or constants
    alarms: list[Value]  # single booleans: if one is true, the recording does not hold for this call
    replaces: dict[int, int]  # for an output that is a tensor's next value, the input that it succeeds
    by_columns: Collection[Value] = ()  # inputs to take in Fortran's order, since a copy would be dear

    @property
    def values(self) -> set[Value]:
        steps = self.program.steps
        return {*self.inputs, *self.outputs, *(x for step in steps for x in (*step.operands, step.out))}


class Executable(Protocol):
    """A plan made ready to run. Its `str` is the listing that users read."""

    @property
    def run(self) -> Callable[..., Sequence[Array]]:
        """`run(*inputs, *spares)` gives the outputs, as arrays that nothing else holds.

        There is a spare for each output: None, or an array that may be overwritten and returned if it
        fits and owns its memory. The spare for an output in `replaces` is that very input. `run` raises
        `Misfit` if an input is not like its Value, and any other Exception if the plain function has to
        take over; either way it has changed no input.
        """


class Backend(NamedTuple):
    build: Callable[[Plan], Executable]
    # The ops that it has code for. While recording, any other is opened up into these if its forward
    # pass runs on Tensors. None leaves every op whole.
    primitives: Collection[str] | None


def is_by_columns(array: Array) -> bool:
    """Whether it is a large array in Fortran's order, as `X.T` and MATLAB's files give."""
    return type(array) is np.ndarray and array.flags.fnc and array.nbytes > LARGE


def is_ours(op: Op) -> bool:
    """Tells the library's ops from a user's of the same name."""
    return REGISTRY.get(op.name) is op


def choose_backend(arrays: Sequence[Any]) -> Backend:
    """The back end for a function that can reach these arrays."""
    from . import numpy_backend as interpreter

    if not all(isinstance(array, np.ndarray | np.generic) for array in arrays):
        return importlib.import_module(".cuda", __package__).BACKEND
    if importlib.util.find_spec("llvmlite"):
        from .native import BACKEND

        return BACKEND
    return Backend(interpreter.build, None)
