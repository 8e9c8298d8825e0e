"""The arrows between cards: grey for values going forward, orange for gradients coming back."""

import itertools
from collections import Counter
from graphlib import TopologicalSorter

from ..ir import Value
from .folding import Folding, Unit
from .picture import LINE, Picture

BACKWARD = "#f0a868"
MOST_PASSED = 1000  # columns that arrows pass by, in all: the layout's time grows fast with this
Edge = tuple[Unit, Unit]


def columns_of(parents: dict[Unit, list[Unit]]) -> dict[Unit, int]:
    """Returns each card's distance from the inputs. A leaf is placed just before its first use."""
    column: dict[Unit, int] = {}
    for unit in TopologicalSorter(parents).static_order():
        column[unit] = 1 + max((column[parent] for parent in parents[unit]), default=0)
    for unit in sorted(parents, key=lambda unit: -column[unit]):
        column |= {parent: column[unit] - 1 for parent in parents[unit] if not parents[parent]}
    return column


def is_one_statement(unit: Unit) -> bool:
    return isinstance(unit, Value) or not unit.title


def add_arrows(
    picture: Picture, edges: dict[Edge, Value], ids: dict[Unit, str], folding: Folding, has_gradients: bool
) -> int:
    """Adds the arrows, and returns how many were too long to draw. Cards still name their operands."""
    parents: dict[Unit, list[Unit]] = {unit: [] for unit in ids}
    for tail, head in edges:
        parents[head].append(tail)
    column = columns_of(parents)
    varying = folding.computation.varying
    path = [max(column, key=column.__getitem__)]
    while parents[path[-1]]:
        head = path[-1]
        path.append(
            max(parents[head], key=lambda p: (column[p], bool(parents[p]), edges[p, head] not in varying))
        )
    longest_path = set(itertools.pairwise(path[::-1]))  # it is drawn straight

    passed = {(tail, head): column[head] - column[tail] - 1 for tail, head in edges}
    drawn = sum(total <= MOST_PASSED for total in itertools.accumulate(sorted(passed.values())))
    too_long = set(sorted(edges, key=passed.__getitem__)[drawn:])

    uses = Counter(tail for tail, _ in edges)
    beside = Counter[Unit]()
    for edge, parent in edges.items():
        if edge in too_long:
            continue
        tail, head = edge
        is_straight = edge in longest_path
        look = {"weight": "20"} if is_straight and (parents[tail] or uses[tail] == 1) else {}
        ends = [ids[tail], ids[head]]
        colours = [BACKWARD, LINE]
        is_its_own = (
            not parent.step and uses[tail] == 1 and folding.box_of.get(tail) is folding.box_of.get(head)
        )
        if is_its_own and not is_straight and is_one_statement(head) and beside[head] < 2:
            look["minlen"] = "0"  # a leaf that one op uses stands above it or below it
            beside[head] += 1
            if beside[head] == 2:
                ends, colours, look["dir"] = ends[::-1], colours[::-1], "back"
        if has_gradients and parent in varying:
            look |= {"dir": "both", "color": ";0.5:".join(colours)}
        picture.edge(*ends, **look)
    return len(too_long)
