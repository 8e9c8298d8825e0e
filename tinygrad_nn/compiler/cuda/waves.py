"""Puts fused loops in order. A launch costs more than a small loop, so independent ones share one."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

from ...ir import Value
from ..loops import images
from ..loops.builder import Builder, NoNativeForm
from ..loops.fusion import Kernel, fuse
from ..loops.lower import LOWERINGS, Lowering, lower
from ..loops.memory import stored
from ..loops.stages import Stage
from ..loops.statements import Buffer, Statement, View, link, new_view
from ..plan import Plan
from . import products

THREADS = 256  # in a block
ENOUGH_THREADS = 1 << 18  # about as many as an H100 holds at once
SHORT_RUN, LONG_RUN = 8, 128  # terms that one thread adds up: worth sharing out, and the most for accuracy
LARGEST_IMAGES = 1 << 20  # entries: beyond them, CuPy's convolution by matrix products beats a plain loop


@dataclass(eq=False)
class Loop:
    """A fused kernel, shared out over threads.

    A *row* is a point on the axes that are kept. `team` threads of one block share its sum. A sum too long
    for a block is cut into `pieces`, which a later loop adds up: always in the same order.
    """

    kernel: Kernel
    kept: tuple[int, ...]
    reduced: tuple[int, ...]
    rows: int
    terms: int  # in each row's sum
    team: int = 1
    pieces: int = 1

    @property
    def runs_along_rows(self) -> bool:
        """Whether neighbours in memory belong to one sum, and so must go to neighbouring threads."""
        return bool(self.reduced) and self.reduced[-1] > max(self.kept, default=-1)

    @property
    def blocks(self) -> int:
        return -(-self.rows * self.team // THREADS) * self.pieces


Wave = list[Loop | Statement]  # none needs another's result. A Statement is for cuBLAS or CuPy.


def loops_for(kernel: Kernel) -> list[Loop]:
    space = kernel.statements[0].space
    reduced = max(statement.reduced for statement in kernel.statements)
    kept = tuple(axis for axis in range(len(space)) if axis not in reduced)
    rows, terms = (math.prod(space[axis] for axis in axes) for axes in (kept, reduced))
    loop = Loop(kernel, kept, reduced, rows, terms)

    def wants_more(threads: int) -> bool:
        run = terms / threads
        return run > LONG_RUN or (run > SHORT_RUN and rows * threads < ENOUGH_THREADS)

    # Across rows, up to 32 of them stay side by side in a block, so that a warp reads one run of memory.
    widest = THREADS if loop.runs_along_rows else THREADS >> (min(rows, 32) - 1).bit_length()
    while loop.team < widest and (
        wants_more(loop.team) or (loop.runs_along_rows and loop.team < min(terms, 32))
    ):
        loop.team *= 2
    if terms / loop.team <= LONG_RUN:
        return [loop]
    while wants_more(loop.team * loop.pieces):
        loop.pieces *= 2
    finishers = [in_pieces(statement, loop) for statement in kernel.statements if statement.reduced]
    return [loop, *(each for statement in finishers for each in loops_for(Kernel([statement])))]


def in_pieces(statement: Statement, loop: Loop) -> Statement:
    """Gives the statement a result for each piece, and returns the one that joins them."""
    target = statement.target.axes(loop.kept)
    partial = new_view((loop.pieces, *target.shape), target.dtype)
    joined = replace(statement, function="copy", target=target.broadcast(partial.shape), operands=(partial,))
    strides = dict(zip(loop.kept, partial.strides[1:], strict=True))
    space = statement.space
    statement.target = View(partial.buffer, space, tuple(strides.get(axis, 0) for axis in range(len(space))))
    statement.adds_on = False
    return joined


def kernel_of(item: Loop | Statement) -> Kernel:
    return item.kernel if isinstance(item, Loop) else Kernel([item])


def buffers_of(item: Loop | Statement) -> list[Buffer]:
    return list(stored(kernel_of(item)))


def in_waves(kernels: list[Kernel]) -> list[Wave]:
    """Each as early as it can run."""
    waves: list[Wave] = []
    written: dict[Any, int] = {}
    used: dict[Any, int] = {}
    for kernel in kernels:
        first = kernel.statements[0]
        for item in [first] if first.function in ("blas", "numpy") else loops_for(kernel):
            reads: list[Any] = buffers_of(item)
            writes: list[Any] = [statement.target.buffer for statement in kernel_of(item).statements]
            writes += ["the generator"] * (first.function == "numpy")
            turn = 1 + max([written.get(x, -1) for x in reads] + [used.get(x, -1) for x in writes])
            written |= dict.fromkeys(writes, turn)
            used |= {x: max(turn, used.get(x, -1)) for x in reads + writes}
            waves += [[]] * (turn == len(waves))
            waves[turn].append(item)
    return waves


def schedule(plan: Plan) -> tuple[dict[Stage, list[Kernel]], Buffer]:
    """Two stages, and the alarm. The first stage settles the alarm, so the host need not await the second."""
    builder = lower(plan, 0, ON_GPU)
    statements, alarm = list(builder.statements), builder.alarm.buffer
    link(statements)
    checks: set[Statement] = set()
    for statement in reversed(statements):
        if statement.target.buffer is alarm or not checks.isdisjoint(statement.later):
            checks.add(statement)
    first, second = ([each for each in statements if (each in checks) is wanted] for wanted in (True, False))
    return fuse([Stage(statements=first), Stage(statements=second)]), alarm


def unless_large(lowering: Lowering) -> Lowering:
    def lowered(b: Builder, out: Value, *args: Any) -> View:
        if any(math.prod(x.shape) > LARGEST_IMAGES for x in (out, *args) if isinstance(x, Value)):
            raise NoNativeForm
        return lowering(b, out, *args)

    return lowered


ON_GPU: dict[str, Lowering] = {
    **LOWERINGS,
    **{name: unless_large(LOWERINGS[name]) for name in images.LOWERINGS if name.startswith("conv")},
    "matmul": products.matmul,
    "transfer": lambda b, out, x, source, target: b.view(x),  # all of a program runs on the GPU
}
