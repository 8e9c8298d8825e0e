"""Turns a plan into a list of kernels, and shares each loop out over the GPU's threads."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ...engine import Op, op_of, ops_of, shape_with_ones
from ...ir import Value
from ...ops.devices import transfer
from ...ops.networks.conv import conv, conv_input_gradient, conv_weight_gradient
from ...ops.products import matmul
from ..loops.builder import Builder, NoNativeForm
from ..loops.fusion import Kernel, fuse
from ..loops.lower import LOWERINGS, Lowering, lower
from ..loops.stages import Stage
from ..loops.statements import Buffer, Statement, View, link, new_view
from ..plan import Plan
from .products import cheapest_way

THREADS = 256  # in a block
ENOUGH_THREADS = 1 << 18  # about as many as an H100 holds at once
SHORT_RUN = 8  # terms. A longer sum is worth sharing among threads
LONG_RUN = 128  # the most terms that one thread adds up, for accuracy
LARGEST_IMAGES = 1 << 20  # entries: beyond them, CuPy's convolution by matrix products beats a plain loop


class Loop(Kernel):
    """A fused kernel, shared out over `blocks` of threads.

    A *row* is a point on the axes that are kept. `team` threads of one block share its sum. A sum too long
    for a block is cut into `pieces`, which a later loop adds up: always in the same order.
    """

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel.statements, in_registers=kernel.in_registers)
        self.space = space = kernel.first.space
        self.reduced = max(statement.reduced for statement in kernel.statements)
        self.kept = [axis for axis in range(len(space)) if axis not in self.reduced]
        self.rows = rows = math.prod(space[axis] for axis in self.kept)
        self.terms = terms = math.prod(space) // rows  # in each row's sum
        # Neighbours in memory go to neighbouring threads, so they are one team if they belong to one sum.
        self.runs_along_rows = along = not self.reduced or len(space) - 1 in self.reduced

        def wants_more(threads: int) -> bool:
            run = terms / threads
            return run > LONG_RUN or (run > SHORT_RUN and rows * threads < ENOUGH_THREADS)

        # Across rows, up to 32 of them stay side by side in a block, so that a warp reads one run of memory.
        widest = THREADS if along else THREADS >> (min(rows, 32) - 1).bit_length()
        team = pieces = 1
        while team < widest and (wants_more(team) or (along and team < min(terms, 32))):
            team *= 2
        while terms / team > LONG_RUN and wants_more(team * pieces):
            pieces *= 2
        self.team = team
        self.pieces = pieces
        self.blocks = math.ceil(rows * team / THREADS) * pieces


def loops_for(kernel: Kernel) -> Iterator[Kernel]:
    """Yields the kernel as a Loop, and then those that join its pieces if its sums are very long.

    One that is for cuBLAS or CuPy stays as it is.
    """
    if kernel.first.function in ("blas", "numpy"):
        yield kernel
        return
    loop = Loop(kernel)
    yield loop
    for statement in kernel.statements:
        if statement.reduced and loop.pieces > 1:
            whole = statement.target.axes(loop.kept)
            pieces = new_view((loop.pieces, *whole.shape), whole.dtype)
            join = replace(
                statement, function="copy", target=whole.broadcast(pieces.shape), operands=(pieces,)
            )
            first = new_view(shape_with_ones(loop.space, loop.reduced), whole.dtype).broadcast(loop.space)
            statement.target = first._replace(buffer=pieces.buffer)
            statement.adds_on = False
            yield from loops_for(Kernel([join]))


def schedule(plan: Plan) -> tuple[dict[Stage, list[Kernel]], Buffer]:
    """Returns two stages and the failure flag.

    The first stage holds all that the assertions need, so the host can read the flag without waiting for the
    second.
    """
    statements, failure = lower(replace(plan, by_columns=()), 0, ON_GPU)
    link(statements)
    checks: set[Statement] = set()
    for statement in reversed(statements):
        if statement.target.buffer is failure or not checks.isdisjoint(statement.later):
            checks.add(statement)
    first = [each for each in statements if each in checks]
    second = [each for each in statements if each not in checks]
    return fuse([Stage(first), Stage(second)]), failure


def unless_large(lowering: Lowering) -> Lowering:
    """Returns the lowering, changed so that it leaves large arrays to CuPy."""

    def lowered(b: Builder, out: Value, *args: Any) -> View:
        if any(math.prod(x.shape) > LARGEST_IMAGES for x in (out, *args) if isinstance(x, Value | View)):
            raise NoNativeForm
        return lowering(b, out, *args)

    return lowered


CONVOLUTIONS = ops_of(conv, conv_input_gradient, conv_weight_gradient)
ON_GPU: dict[Op, Lowering] = {
    **LOWERINGS,
    **{op: unless_large(LOWERINGS[op]) for op in CONVOLUTIONS},
    op_of(matmul): partial(LOWERINGS[op_of(matmul)], choose=cheapest_way),
    op_of(transfer): lambda b, out, x, source, target: x,  # all of a program runs on the GPU
}
