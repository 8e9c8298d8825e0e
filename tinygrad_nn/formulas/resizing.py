"""Runs a cost on its inputs with some of their axes made longer or shorter."""

import contextlib
import io
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from ..capture import error_lines
from ..capture.frames import NewFrames
from ..capture.names import Path, at, entries, replaced
from ..capture.tracing_numpy import as_tensors, tracing_numpy
from ..engine import Array, Interpreter, Mode, Op, is_float


class Axis(NamedTuple):
    path: Path
    number: int | None  # None for an input that is a whole number, such as n_hidden


Growth = dict[Axis, int]
FINISHED = (math.inf,)  # the progress of a run that did not fail


def is_whole(x: Any) -> bool:
    return isinstance(x, int | np.integer) and not isinstance(x, bool)


def is_number(x: object) -> bool:
    return is_whole(x) or isinstance(x, float | np.floating)


def lengths(inputs: dict[str, Any]) -> dict[Axis, int]:
    """The length of each axis of the inputs, and the value of each whole number among them."""
    found: dict[Axis, int] = {}
    for path, x in entries(inputs):
        if is_whole(x):
            found[Axis(path, None)] = int(x)
        elif isinstance(x, np.ndarray):
            found |= {Axis(path, i): length for i, length in enumerate(x.shape)}
    return found


def resized(x: Array, extra: list[int]) -> Array:
    """x with its first rows and columns repeated, or its last ones cut off where `extra` is negative.

    A square matrix that grows stays invertible, or positive definite.
    """
    if x.ndim == 2 and is_float(x) and x.shape[0] == x.shape[1] and extra[0] == extra[1] > 0:
        return scipy.linalg.block_diag(x, np.abs(x).max() * np.eye(extra[0], dtype=x.dtype))
    return x[np.ix_(*[np.arange(n + count) % n for n, count in zip(x.shape, extra, strict=True)])]


def grown(inputs: dict[str, Any], growth: Growth) -> dict[str, Any]:
    """The inputs with these axes made longer, or shorter where the growth is negative."""
    for path in {axis.path for axis, extra in growth.items() if extra}:
        x = at(inputs, path)
        extra = [growth.get(Axis(path, i), 0) for i in range(np.ndim(x))]
        inputs = replaced(inputs, path, resized(x, extra) if extra else x + growth[Axis(path, None)])
    return inputs


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """A cost that prints should do so once, and not at each trial."""
    with contextlib.redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
        yield


@contextlib.contextmanager
def running(
    cost: Callable[..., Any], inputs: dict[str, Any], interpreter: Interpreter
) -> Iterator[dict[str, Any]]:
    """Yields the inputs as Tensors, for a trial run that builds no graph.

    Trials are our own work, on inputs that may not suit the cost, so outer interpreters do not see them.
    """
    with quietly(), tracing_numpy(cost, interpreter, arrays=True), Mode(False, interpreter):
        yield as_tensors(inputs, eager=True)


class Trial(Interpreter):
    """One run of the cost, which notes how far it got, and the whole numbers among its variables."""

    def __init__(self, cost: Callable[..., Any], inputs: dict[str, Any]) -> None:
        self.ops = 0
        self.frames = NewFrames()
        self.progress: tuple[float, ...] = FINISHED  # the later it fails, the greater
        try:
            with running(cost, inputs, self) as arguments:
                cost(**arguments)
        except Exception as error:  # sizes that do not fit can fail in any way
            self.progress = self.ops, *[line.number for line in error_lines(error)]
        self.wholes = {name: x for name, x in self.frames.first_locals().items() if is_whole(x)}

    def call(self, op: Op, args: tuple[Any, ...]) -> Any:
        self.frames.note_first()
        result = super().call(op, args)
        self.ops += 1
        return result
