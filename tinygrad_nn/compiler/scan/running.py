"""Compiles the step of a loop, and calls it once for each slice of the xs."""

from __future__ import annotations

from collections.abc import Sequence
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
        given = {x: vector.reshape(x.shape) for x, vector in zip(loop.inputs, vectors, strict=True)}
        carry, stacked = loop.step(given)
        next_carry = [y.astype(x.dtype).ravel() for x, y in carry.items()]
        return next_carry + [y.astype(loop.dtype).ravel() for y in stacked.values()]

    backend = backends.host_backend()
    return backend.build(record(step, examples, backend.primitives))


def run_steps(loop: Loop, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
    """Fills the outputs. Two buffers for the carry take turns, so that no step writes where it reads."""
    count = len(loop.carries)
    length = loop.length
    turns = [np.array([x, x], order="C").reshape(2, -1) for x in inputs[:count]]
    others = zip(loop.inputs[count:], inputs[count:], strict=True)
    sources = turns + [rows_of(x, length if value in loop.slices else 1) for value, x in others]
    targets = [pair[::-1] for pair in turns] + [y.reshape(length, -1) for y in outputs[count:]]
    loop.executable = executable = loop.executable or compiled(loop, [x[0] for x in sources])
    if getattr(executable, "needs_python", True):
        run = executable.run
        spares = [None] * len(targets)
        for t in range(length):
            for target, y in zip(targets, run(*[x[t % len(x)] for x in sources], *spares), strict=True):
                target[t % len(target)] = y
    else:
        executable.repeat(sources + targets, length)  # type: ignore[attr-defined]
    for y, pair in zip(outputs, turns):
        y[...] = pair[length % 2].reshape(y.shape)
    for y, value in zip(outputs, [*loop.carries, *loop.stacked], strict=True):
        if not is_float(value) and is_float(y) and np.any(abs(y) >= np.float64(EXACT)):
            raise OverflowError("The floats that a scan's outputs share cannot hold its integers.")


def rows_of(x: Array, count: int) -> Array:
    """Returns x as so many dense rows, which may lie in any order."""
    rows = np.reshape(x, (count, -1))
    return rows if rows[0].flags.c_contiguous and rows.flags.aligned else rows.copy()
