"""The interface between the compiler's front end, which records a function, and a back end, which runs it."""

import contextlib
import gc
from collections.abc import Callable, Collection, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..engine import Array, Op, are_alike, is_numpy
from ..ir import Program, Value
from .errors import Misfit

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
    assertions: list[Value]  # single booleans: each is true if an assumption of the recording has failed
    replaces: dict[int, int]  # for an output that is a tensor's next value, the input that it succeeds
    by_columns: Collection[Value] = ()  # inputs to take in Fortran's order, since a copy would be slow

    @property
    def values(self) -> set[Value]:
        """Every input, constant, intermediate value and output."""
        return {
            *self.inputs,
            *self.outputs,
            *self.program.users(),
            *(step.out for step in self.program.steps),
        }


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
    """A way to run plans. `build` compiles one."""

    build: Callable[[Plan], Executable]
    # The ops that it has code for. While recording, any other is decomposed into these if its forward
    # pass runs on Tensors. None leaves every op whole.
    primitives: Collection[Op] | None


def is_by_columns(array: Array) -> bool:
    """Whether it is a large array in Fortran's order, as `X.T` and MATLAB's files give."""
    return type(array) is np.ndarray and array.flags.fnc and array.nbytes > LARGE


def fitted(array: Array, example: Array) -> Array:
    """Returns the input if it has the example's shape, dtype and device, and otherwise raises `Misfit`."""
    if type(array) is float:
        array = np.float64(array)
    if not are_alike(array, example) or is_numpy(array) != is_numpy(example):
        raise Misfit
    return array


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """The collector would run unrelated code in a recording, and an op's kernel would be used only once."""
    was_enabled = gc.isenabled()
    token = is_compiling.set(True)
    gc.disable()
    try:
        yield
    finally:
        is_compiling.reset(token)
        if was_enabled:
            gc.enable()
