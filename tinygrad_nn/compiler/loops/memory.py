"""Memory planning: gives every buffer an offset in one arena, so that a call allocates only its results.

Two buffers may share memory if no kernel runs while both are in use. A kernel's *turn* is its position in the
order in which the kernels run.
"""

import bisect
import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ..plan import Plan
from .fusion import Kernel
from .stages import Stage
from .statements import Buffer, Statement, View
from .tiling import GAP, keeps_to_rows, work_of

LINE = 64  # bytes
CACHE = 128 << 10  # bytes that a tile keeps to, so that the next one and the weights fit in the cache too
BLAS_ROWS = 512  # BLAS copies the weights for each tile, so its tiles are tall
FEWEST_TILE_ROWS = 40  # that use each weight, for each time that it is fetched

Schedule = dict[Stage, list[Kernel]]


class Life(NamedTuple):
    """When a buffer is in use, and the room that it needs."""

    first: int  # kernels' turns
    last: int
    size: int  # bytes


def pack(lives: dict[Any, Life], alignment: int = LINE) -> tuple[dict[Any, int], int]:
    """Returns an offset for each key, such that those in use together do not overlap, and the total size.

    Each takes the smallest free block that fits, unless that is far too large, and otherwise new memory.
    """
    offsets: dict[Hashable, int] = {}
    taken: list[tuple[int, tuple[int, int]]] = []  # a heap of blocks, by the last turn of each
    free: list[tuple[int, int]] = []  # blocks, as a size and an offset, in order
    end = 0
    for key, (first, last, needed) in sorted(lives.items(), key=lambda item: item[1].first):
        while taken and taken[0][0] < first:
            bisect.insort(free, heapq.heappop(taken)[1])
        size = math.ceil(needed / alignment) * alignment
        at = bisect.bisect_left(free, (size, 0))
        if at < len(free) and free[at][0] <= 4 * size:
            size, offsets[key] = free.pop(at)
        else:
            offsets[key] = end
            end += size
        heapq.heappush(taken, (last, (size, offsets[key])))
    return offsets, end


def lives_in(kernels: list[Kernel], start: int = 0) -> dict[Buffer, Life]:
    """Returns the life of each buffer that the kernels use in memory. The first kernel's turn is `start`."""
    first: dict[Buffer, int] = {}
    last: dict[Buffer, int] = {}
    for turn, kernel in enumerate(kernels, start):
        for buffer in (view.buffer for statement in kernel.statements for view in statement.views):
            if buffer not in kernel.in_registers:
                first.setdefault(buffer, turn)
                last[buffer] = turn
    return {buffer: Life(first[buffer], last[buffer], buffer.nbytes) for buffer in first}


class Tiles:
    """A tiled stage's memory. A buffer that no other stage uses has room for one tile for each core.

    `rows` is the height of a tile, chosen so that a tile's buffers fit in the cache, and `count` is their
    number. `users` says how many stages use each temporary buffer.
    """

    def __init__(self, stage: Stage, kernels: list[Kernel], users: Counter[Buffer]) -> None:
        shared = {
            x.buffer for each in stage.statements for x in each.views if not keeps_to_rows(each, x.buffer)
        }
        by_rows = {buffer: life for buffer, life in lives_in(kernels).items() if buffer not in shared}
        self.local = [buffer for buffer in by_rows if users[buffer] == 1]

        def in_tile(rows: int) -> dict[Hashable, Life]:
            """Returns the life of each local buffer within one tile of so many rows."""
            return {x: by_rows[x]._replace(size=x.nbytes // stage.rows * rows) for x in self.local}

        passing = sum(buffer.nbytes // stage.rows for buffer in by_rows if users[buffer] != 1)  # for each row
        footprint = pack(in_tile(LINE))[1] + passing * LINE
        # A small product should not keep the tiles of large ones out of the cache.
        works = list(map(work_of, stage.statements))
        fewest = np.average(list(map(fewest_rows, stage.statements)), weights=works)
        wanted = max(1, LINE * CACHE // max(1, footprint), fewest)
        tiles_per_core = max(1, round(stage.rows / stage.parts / wanted))
        self.rows = math.ceil(stage.rows / (tiles_per_core * stage.parts))
        self.count = math.ceil(stage.rows / self.rows)
        lives = in_tile(self.rows)
        for turn, kernel in enumerate(kernels):
            first = kernel.first
            if first.function == "blas" and first.adds_on:  # NumPy's loop can only overwrite
                lives[kernel] = Life(turn, turn, first.target.entries * first.dtype.itemsize)
        self.offsets, size = pack(lives)
        self.room = size + GAP if stage.parts > 1 else size  # bytes for each core


def fewest_rows(statement: Statement) -> int:
    """Returns the least height of a tile at which a product's work outweighs reading its weights."""
    if statement.function == "blas":
        return BLAS_ROWS
    if statement.function != "product":
        return 1
    weights = [view.entries for view in statement.views if not view.strides[statement.axis or 0]]
    return FEWEST_TILE_ROWS * max(weights, default=0) * statement.rows // math.prod(statement.space)


class Memory:
    """One arena of `size` bytes, with an offset for each whole buffer and for each stage's tiles."""

    def __init__(self, schedule: Schedule) -> None:
        lives: dict[Hashable, Life] = {}
        users: Counter[Buffer] = Counter()  # how many stages use each
        spans: dict[Stage, tuple[int, int]] = {}
        start = 0
        for stage, kernels in schedule.items():
            spans[stage] = start, start + len(kernels) - 1
            for buffer, life in lives_in(kernels, start).items():
                if buffer.is_temporary:
                    if stage.rows:  # each tile uses it again
                        life = Life(*spans[stage], life.size)
                    lives[buffer] = lives.get(buffer, life)._replace(last=life.last)
                    users[buffer] += 1
            start += len(kernels)
        self.tiles = {
            stage: Tiles(stage, kernels, users) for stage, kernels in schedule.items() if stage.rows
        }
        for stage, tiles in self.tiles.items():
            lives[stage] = Life(*spans[stage], tiles.room * stage.parts)
            for buffer in tiles.local:
                del lives[buffer]
        self.offsets, self.size = pack(lives)


class Use(NamedTuple):
    """One read or write of a buffer."""

    turn: int
    stage: Stage
    statement: Statement
    view: View


def may_overwrite(schedule: Schedule, plan: Plan, failure: Buffer) -> set[int]:
    """Returns the positions of the outputs that may be written over the inputs that they replace.

    The one kernel that writes such an output comes after all that can fail, and after all other reads of the
    input. So a call that fails has changed nothing.
    """
    reads: dict[int | None, list[Use]] = defaultdict(list)
    writes: dict[int | None, list[Use]] = defaultdict(list)
    last_risk = -1
    for turn, (stage, kernel) in enumerate((s, k) for s, kernels in schedule.items() for k in kernels):
        for statement in kernel.statements:
            if statement.function == "numpy" or statement.target.buffer is failure:
                last_risk = turn
            writes[statement.target.buffer.slot].append(Use(turn, stage, statement, statement.target))
            for view in statement.operands:
                reads[view.buffer.slot].append(Use(turn, stage, statement, view))

    def may_replace(output: int, input: int) -> bool:
        write, *others = writes[len(plan.inputs) + output]
        is_plain = write.statement.is_loop and not write.statement.combine and not others
        return is_plain and write.turn > last_risk and all(comes_first(read, write) for read in reads[input])

    return {output for output, input in plan.replaces.items() if may_replace(output, input)}


def comes_first(read: Use, write: Use) -> bool:
    """Whether each entry would be read before it is written, if the two shared their memory."""
    if read.turn == write.turn:  # the two views must have the same shape, strides and offset
        return read.statement.function != "gather" and read.view[1:] == write.view[1:]
    share_tiles = read.stage is write.stage and read.stage.rows  # a later tile must not read what one writes
    are_apart = not share_tiles or all(keeps_to_rows(x.statement, x.view.buffer) for x in (read, write))
    return read.turn < write.turn and are_apart
