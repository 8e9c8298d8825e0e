"""Groups statements into stages. A stage runs whole, or tile by tile over rows that the cores share out.

In a tiled stage each statement needs only its own rows of what the stage makes, so a tile goes through
the forward and the backward pass while it is in cache.
"""

import itertools
from dataclasses import dataclass

from .statements import Statement, link
from .tiling import Tiling, keeps_to_rows

Place = tuple[int, int]  # a round, and a number of rows. In each round the untiled stage comes first.


@dataclass(eq=False)
class Stage:
    """Statements that run together. The cores wait for each other only at the end of a stage."""

    statements: list[Statement]
    rows: int = 0  # in all; 0 if it is not tiled
    parts: int = 1  # each is for one core


def make_stages(statements: list[Statement], cores: int) -> list[Stage]:
    """Returns the stages in order, with each statement in the earliest round that its operands allow.

    A small program is one stage that is not tiled.
    """
    tiling = Tiling(statements, cores)
    link(tiling.statements)
    place: dict[Statement, Place] = {}
    for statement in tiling.statements:
        rounds = [place[other][0] + needs_all_of(statement, other) for other in statement.earlier]
        place[statement] = max(rounds, default=0), statement.rows
    groups = itertools.groupby(sorted(place, key=place.__getitem__), place.__getitem__)
    return [Stage(list(group), rows, tiling.parts(rows)) for (_, rows), group in groups]


def needs_all_of(statement: Statement, other: Statement) -> bool:
    """Whether the statement must wait for the end of the other's stage."""
    if other.axis is None:
        return False
    if other.rows != statement.rows:
        return True
    for writer, user in ((other, statement), (statement, other)):
        buffer = writer.target.buffer
        is_contested = buffer in [view.buffer for view in user.views]
        if is_contested and not (keeps_to_rows(writer, buffer) and keeps_to_rows(user, buffer)):
            return True
    return False
