"""Shares loops out over threads, and groups independent ones, since a launch costs more than a small loop."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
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
        """Whether neighbours in memory go to neighbouring threads, as they must if they belong to one sum."""
        return not self.reduced or self.reduced[-1] > max(self.kept, default=-1)

    @property
    def blocks(self) -> int:
        return math.ceil(self.rows * self.team / THREADS) * self.pieces


LaunchGroup = list[Loop | Statement]  # none needs another's result. A Statement is for cuBLAS or CuPy.


def loops_for(kernel: Kernel) -> list[Loop]:
    """Returns the kernel as a Loop, followed by those that add up its pieces if its sums are very long."""
    space = kernel.first.space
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
    pieces = new_view((loop.pieces, *target.shape), target.dtype)
    joined = replace(statement, function="copy", target=target.broadcast(pieces.shape), operands=(pieces,))
    first_piece = new_view(shape_with_ones(statement.space, loop.reduced), target.dtype)
    statement.target = first_piece._replace(buffer=pieces.buffer).broadcast(statement.space)
    statement.adds_on = False
    return joined


def kernel_of(item: Loop | Statement) -> Kernel:
    return item.kernel if isinstance(item, Loop) else Kernel([item])


def launch_groups(kernels: list[Kernel]) -> list[LaunchGroup]:
    """Returns the kernels in groups, each in the first group after all those that it depends on."""
    items: LaunchGroup = []
    for kernel in kernels:
        items += kernel.statements if kernel.first.function in ("blas", "numpy") else loops_for(kernel)
    link(statement for item in items for statement in kernel_of(item).statements)
    groups: dict[int, LaunchGroup] = defaultdict(list)
    turns: dict[Statement, int] = {}
    for item in items:
        statements = kernel_of(item).statements
        turn = 1 + max((turns.get(other, -1) for each in statements for other in each.earlier), default=-1)
        turns.update(dict.fromkeys(statements, turn))
        groups[turn].append(item)
    return list(groups.values())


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
    return fuse([Stage(statements=first), Stage(statements=second)]), failure


def unless_large(lowering: Lowering) -> Lowering:
    """Returns the lowering, changed so that it leaves large arrays to CuPy."""

    def lowered(b: Builder, out: Value, *args: Any) -> View:
        if any(math.prod(x.shape) > LARGEST_IMAGES for x in (out, *args) if isinstance(x, Value)):
            raise NoNativeForm
        return lowering(b, out, *args)

    return lowered


CONVOLUTIONS = ops_of(conv, conv_input_gradient, conv_weight_gradient)
ON_GPU: dict[Op, Lowering] = {
    **LOWERINGS,
    **{op: unless_large(LOWERINGS[op]) for op in CONVOLUTIONS},
    op_of(matmul): partial(LOWERINGS[op_of(matmul)], choose=cheapest_way),
    op_of(transfer): lambda b, out, x, source, target: b.view(x),  # all of a program runs on the GPU
}
