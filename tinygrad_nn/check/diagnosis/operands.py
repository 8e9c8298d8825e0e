"""The values that a user could have written by mistake in place of another."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from ...ir import Value
from ..replay import Replay, groups_by


@functools.lru_cache(maxsize=4)
def families(replay: Replay) -> list[Sequence[Value | None]]:
    """Each input alone, the entries of each list, and the values that each expression made in a loop."""
    lists: dict[object, dict[int, Value]] = {}
    variables = [(variable.path, variable.values[-1]) for variable in replay.recording.variables]
    for path, value in [*replay.inputs.items(), *variables]:
        if isinstance(path[-1], int):
            lists.setdefault(path[:-1], {})[path[-1]] = value
    loops = groups_by(replay.recording.program.steps, replay.sites.get)
    return [
        *([value] for value in replay.inputs.values()),
        *([entries.get(i) for i in range(min(entries), max(entries) + 1)] for entries in lists.values()),
        *([step.out for step in steps] for steps in loops),
    ]


def alternatives(replay: Replay, used: Sequence[Value]) -> Iterator[list[Value]]:
    """Replacements for the values that one expression uses in a loop, such as z[t] or a[t-1] for a[t].

    Each takes its values from one family: in order, in reverse, off by one, or the same value every time.
    """
    everything, seen, count = families(replay), {tuple(used)}, len(used)
    orders: list[Sequence[int]] = [range(count), range(count)[::-1]]
    for family in everything:
        if len(family) > 1 and 2 * sum(value in family for value in used) > count:
            orders.insert(0, [family.index(value) if value in family else -1 for value in used])
    shifted = [[i + shift for i in order] for order in orders[:4] for shift in (0, -1, 1)]
    shapes = {value.shape for value in used}
    for family in everything:
        if not any(value and value.shape in shapes and value.dtype == used[0].dtype for value in family):
            continue
        constant = [[i] * count for i in (range(len(family)) if count == 1 else (0, len(family) - 1))]
        for places in shifted + constant:
            picks = [family[i] if -1 <= i < len(family) else None for i in places]
            others = [
                new if new and new.shape == old.shape else old for new, old in zip(picks, used, strict=True)
            ]
            if tuple(others) not in seen:
                seen.add(tuple(others))
                yield others
