"""Compiles the step of a loop, and calls it once for each slice of the xs."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ...engine import Array, is_float
from .. import backends
from ..frontend.interpreter import record
from ..frontend.numbers import EXACT
from ..plan import Executable

if TYPE_CHECKING:
    from .loop import Loop


def compiled(loop: Loop, examples: Sequence[Array]) -> Executable:
    """Returns the step as a program whose inputs and outputs are all vectors."""

    def step(*vectors: Array) -> list[Array]:
        carry, stacked = loop.step(
            {x: vector.reshape(x.shape) for x, vector in zip(loop.inputs, vectors, strict=True)}
        )
        return [np.ravel(y) for y in [*carry.values(), *[y.astype(loop.dtype) for y in stacked.values()]]]

    backend = backends.host_backend()
    return backend.build(replace(record(step, examples, backend.primitives), fills_views=True))


def run_steps(loop: Loop, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
    """Fills the outputs. Two buffers for the carry take turns, so that no step writes where it reads."""
    count, length = len(loop.carries), loop.length
    ends = count + len(loop.slices)
    turns = [[np.array(x).ravel(), np.empty(x.size, x.dtype)] for x in inputs[:count]]
    rows = [np.ascontiguousarray(x).reshape(length, -1) for x in inputs[count:ends]]
    constants = list(map(np.ravel, inputs[ends:]))
    if loop.executable is None:
        loop.executable = compiled(loop, [*[each[0] for each in turns + rows], *constants])
    statuses = map(
        loop.executable.enter,
        *map(itertools.cycle, turns),
        *rows,
        *[itertools.repeat(x) for x in constants],
        *[itertools.cycle(pair[::-1]) for pair in turns],
        *[y.reshape(length, -1) for y in outputs[count:]],
    )
    # The loop itself is run by `map` and `any`, which take less time for a step than Python code would.
    if any(itertools.islice(statuses, length)):
        raise ValueError("A check on the values failed within a scan.")
    for y, pair in zip(outputs, turns, strict=False):
        y[...] = pair[length % 2].reshape(y.shape)
    for y, value in zip(outputs, [*loop.carries, *loop.stacked], strict=True):
        if not is_float(value) and is_float(y) and np.any(abs(y) >= np.float64(EXACT)):
            raise OverflowError("The floats that a scan's outputs share cannot hold its integers.")
