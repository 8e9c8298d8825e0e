"""The values that a slip of the pen could put in another's place."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from ...ir import Value
from ..replay import Replay


@functools.lru_cache(maxsize=4)
def families(replay: Replay) -> list[list[Value | None]]:
    """The entries of each list, and the values that each expression made as a loop went round."""
    recording = replay.recording
    found: dict[object, dict[int, Value]] = {}
    paths = [(path, value) for path, value in recording.inputs.items()]
    paths += [(variable.path, variable.values[-1]) for variable in recording.variables]
    for path, value in paths:
        if isinstance(path[-1], int):
            found.setdefault(path[:-1], {})[path[-1]] = value
    for step in recording.program.steps:
        made = found.setdefault(recording.sites[step], {})
        made[len(made)] = step.out
    lists = [[members.get(i) for i in range(min(members), max(members) + 1)] for members in found.values()]
    lists[:0] = [[value] for value in recording.inputs.values()]
    return lists


def alternatives(replay: Replay, used: list[Value]) -> Iterator[list[Value]]:
    """For the values that one expression uses round a loop, others: z[t] or a[t-1] for a[t]."""
    everything, seen = families(replay), {tuple(used)}
    turns = [list(range(len(used))), list(range(len(used)))[::-1]]
    for family in everything:
        if len(family) > 1 and 2 * sum(value in family for value in used) > len(used):
            turns.insert(0, [family.index(value) if value in family else -1 for value in used])
    shapes = {value.shape for value in used}
    for family in everything:
        if not any(
            value is not None and value.shape in shapes and value.dtype == used[0].dtype for value in family
        ):
            continue
        options = [[turn + shift for turn in order] for order in turns[:4] for shift in (0, -1, 1)]
        options += [[i] * len(used) for i in (range(len(family)) if len(used) == 1 else (0, len(family) - 1))]
        for places in options:
            picks = [family[i] if -1 <= i < len(family) else None for i in places]
            others = [
                p if p is not None and p.shape == v.shape else v for p, v in zip(picks, used, strict=True)
            ]
            if tuple(others) not in seen:
                seen.add(tuple(others))
                yield others
