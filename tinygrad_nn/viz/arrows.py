"""The arrows between cards: grey for values going forward, orange for gradients coming back."""

import itertools
from collections import Counter
from graphlib import TopologicalSorter

from ..ir import Value
from .folding import Folding, Unit, title_of
from .picture import LINE, Picture

BACKWARD = "#f0a868"
MOST_PASSED = 1000  # columns that arrows pass by, in all: the layout's time grows fast with this
Parents = dict[Unit, dict[Unit, Value]]  # for each card, those that it reads, and the value that each gives


def columns_of(parents: Parents) -> dict[Unit, int]:
    """Returns each card's distance from the inputs. A leaf is placed just before its first use."""
    column: dict[Unit, int] = {}
    for unit in TopologicalSorter(parents).static_order():
        column[unit] = 1 + max((column[parent] for parent in parents[unit]), default=0)
    for unit in sorted(parents, key=lambda unit: -column[unit]):
        column |= {parent: column[unit] - 1 for parent in parents[unit] if not parents[parent]}
    return column


def add_arrows(
    picture: Picture, parents: Parents, ids: dict[Unit, str], folding: Folding, has_gradients: bool
) -> int:
    """Adds the arrows, and returns how many were too long to draw. Cards still name their operands."""
    column = columns_of(parents)
    varying = folding.computation.varying
    path = [max(column, key=column.__getitem__)]
    while sources := parents[path[-1]]:
        path.append(max(sources, key=lambda p: (column[p], bool(parents[p]), sources[p] not in varying)))
    longest_path = set(itertools.pairwise(path[::-1]))  # it is drawn straight

    passed = {(tail, head): column[head] - column[tail] - 1 for head in parents for tail in parents[head]}
    drawn = sum(total <= MOST_PASSED for total in itertools.accumulate(sorted(passed.values())))
    too_long = set(sorted(passed, key=passed.__getitem__)[drawn:])

    uses = Counter(tail for tail, _ in passed)
    beside: Counter[Unit] = Counter()
    for tail, head in itertools.filterfalse(too_long.__contains__, passed):
        parent = parents[head][tail]
        is_straight = (tail, head) in longest_path
        look = {"weight": "20"} if is_straight and (parents[tail] or uses[tail] == 1) else {}
        ends = [ids[tail], ids[head]]
        colours = [BACKWARD, LINE]
        is_its_own = (
            not parent.step and uses[tail] == 1 and folding.box_of.get(tail) is folding.box_of.get(head)
        )
        if is_its_own and not is_straight and not title_of(head) and beside[head] < 2:
            look["minlen"] = "0"  # a leaf that one op uses stands above it or below it
            beside[head] += 1
            if beside[head] == 2:
                ends.reverse()
                colours.reverse()
                look["dir"] = "back"
        if has_gradients and parent in varying:
            look |= {"dir": "both", "color": ";0.5:".join(colours)}
        picture.edge(*ends, **look)
    return len(too_long)
