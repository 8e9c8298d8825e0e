"""Draws the computation graph, with each node's value and gradient."""

import itertools
import textwrap
from collections import Counter, defaultdict
from typing import Any

import graphviz

from ..formulas import known
from ..ir import Value
from ..ir.expressions import formula
from . import cards
from .arrows import Parents, add_arrows
from .computation import Call, Group, parents
from .folding import Folding, Unit, title_of, values_of
from .picture import (
    BLUE,
    FONT,
    GREY,
    INK,
    LINE,
    ORANGE,
    VIOLET,
    Picture,
    note,
    stacked,
    styled,
)

MOST_NODES = 1000
MOST_OUTPUTS = 3
WIDEST = 45  # characters in one line of a formula
LAYOUT = {"rankdir": "LR", "ranksep": "0.36", "nodesep": "0.28", "pad": "0.15", "fontname": FONT}
VERTICAL = {"rankdir": "TB", "ranksep": "0.24"}
CARD = {"shape": "box", "margin": "0.09,0.06", "width": "0", "height": "0", "fontname": FONT}
ARROW = {"color": LINE, "arrowsize": "0.6"}
BOX = {"style": "rounded,filled", "color": "#d5cbee", "labeljust": "l", "labelloc": "t"}
BOX_FILLS = ("#fbfaff", "#f6f3fd")


class Drawing:
    """Builds the picture of a graph. A card is the rectangle that is drawn for a node or a folded group."""

    def __init__(self, folding: Folding) -> None:
        self.computation = computation = folding.computation
        self.folding = folding
        self.is_vertical = isinstance(computation, Call)  # its wide cards are read as lines of code are
        # The transpose of a leaf has no card. It is written Wᵀ where it is used.
        self.transposed = {
            step.out: step.args[0]
            for step in computation.program.steps
            if step.op is known.TRANSPOSE and step.args[1:] == ((1, 0),)
            if not (step.args[0].step or step.out.name or step.out is computation.root)
        }
        self.contents: dict[Unit, list[Value]] = defaultdict(list)  # the nodes that each card stands for
        for node in computation.users:
            if node not in self.transposed:
                self.contents[folding.unit(node)].append(node)
        if len(self.contents) > MOST_NODES:
            counts = Counter(step.op.name for step in computation.program.steps)
            commonest = ", ".join(f"{count:,} {name}" for name, count in counts.most_common(3))
            raise ValueError(
                f"This graph has {len(computation.users):,} nodes ({commonest}), and after folding "
                f"{len(self.contents):,} are left, above the limit of {MOST_NODES:,}. Draw an earlier "
                "tensor, shorten the graph with .detach(), run fewer steps, or pass a lower depth=."
            )
        self.outputs = {unit: self.outputs_of(unit) for unit in self.contents}
        shown = [node for nodes in self.outputs.values() for node in nodes]
        self.firsts = {
            unit: unit.at_first_step(max(nodes, key=lambda node: node.size))
            for unit, nodes in self.outputs.items()
            if isinstance(unit, Group) and unit.steps
        }
        leaves = [node for node in computation.varying if not node.step]
        self.gradients = computation.gradients({*shown, *leaves, *self.firsts.values()})
        self.kinds: set[str] = set()
        self.names = computation.names({node for node in shown if node.step} - {computation.root})

    def outputs_of(self, unit: Unit) -> list[Value]:
        """Returns the values that leave a card, or the last few if there are many."""
        leaving = [
            node
            for node in values_of(unit)
            if node is self.computation.root
            or any(self.folding.unit(user.out) is not unit for user in self.computation.users[node])
        ]
        return leaving[-MOST_OUTPUTS:]

    def kind(self, unit: Unit) -> str:
        """Returns the key of the card in `cards.LOOKS`."""
        if self.computation.root in self.outputs[unit]:
            return "result"
        if title_of(unit):
            return "folded"
        if isinstance(unit, Group) or unit.step:
            return "computed"
        if unit in self.computation.varying:
            return "parameter"
        value = self.computation.array(unit)
        is_uniform = value is not None and value.size > 0 and value.min() == value.max()
        return "constant" if is_uniform and (not unit.name or not unit.shape) else "input"

    def name(self, node: Value) -> str:
        if node.name:
            return styled(self.names[node], INK, 13, bold=True)
        return styled(self.names.get(node, ""), GREY, 12)

    def title(self, unit: Unit) -> str:
        node, *others = self.outputs[unit]
        if not node.step:
            return self.name(node)
        is_named = node in self.names and not others
        start = self.name(node) + styled(" = ", INK, 12) if is_named else ""
        if title := title_of(unit):
            return start + styled(title, VIOLET, 12, bold=True)
        return start + styled(textwrap.fill(formula(node, self.names), WIDEST, max_lines=4), INK, 12)

    def group_rows(self, group: Group) -> list[str]:
        """Returns a folded card's further rows: its parameters, or the gradient at its first step."""
        if group.steps:
            return [
                *self.gradient_note(self.firsts[group], "at step 1: "),
                note(f"{len(group.members):,} ops"),
            ]
        parameters = [node for node in self.contents[group] if not node.step]
        if len(parameters) > 4:
            return [note(f"{sum(node.size for node in parameters):,} parameters")]
        return [
            note(f"{group.leaves[node]} {cards.shape_text(node.shape)}", BLUE)
            + "".join(self.gradient_note(node, "  "))
            for node in parameters
        ]

    def gradient_note(self, node: Value, prefix: str) -> list[str]:
        """Returns a row that summarises the node's gradient, or no rows if that is not known."""
        if node not in self.gradients:
            return []
        return [note(f"{prefix}∇ {cards.summary(self.gradients[node], True)}", ORANGE)]

    def card(self, unit: Unit) -> dict[str, str]:
        """Returns the Graphviz attributes of a card."""
        rows = [self.title(unit)]
        outputs = self.outputs[unit]
        values = [self.computation.array(node) for node in outputs]
        for node, value in zip(outputs, values, strict=True):
            heading = self.name(node) + " " if len(outputs) > 1 else ""
            heading += note(cards.shape_text(node.shape)) if node.shape else ""
            parts = [heading] if heading else []
            for array, is_gradient in (value, False), (self.gradients.get(node), True):
                if array is not None:
                    parts.append(cards.show(array, is_gradient, is_brief=self.is_vertical))
            rows += [note("   ").join(parts)] if self.is_vertical else parts
        checked = [*outputs, *(node for node in self.contents[unit] if not node.step)]
        if isinstance(unit, Group) and unit.title:
            rows += self.group_rows(unit)
            checked += [self.firsts[unit]] if unit.steps else []
        gradients = [self.gradients.get(node) for node in checked]
        kind = self.kind(unit)
        self.kinds.add(kind)
        look = cards.LOOKS[kind]
        if any(map(cards.has_nan_or_inf, values + gradients)):
            kind = "NaN or inf"
            look = cards.LOOKS[kind]
        elif any(map(cards.has_vanished, gradients)):
            kind = "vanished gradient"
            look = cards.LOOKS[kind]._replace(fillcolor=look.fillcolor)  # only the outline changes
        self.kinds.add(kind)
        return {"label": stacked(*rows), "class": kind.split()[0].lower(), **look._asdict()}

    def picture(self) -> Picture:
        picture = Picture(
            "computation",
            graph_attr=LAYOUT | VERTICAL if self.is_vertical else LAYOUT,
            node_attr=CARD,
            edge_attr=ARROW,
        )
        ids = {unit: f"n{i}" for i, unit in enumerate(self.contents)}
        self.add_cards(picture, ids)
        sources: Parents = {unit: {} for unit in ids}
        for unit, nodes in self.contents.items():
            for parent in (self.transposed.get(p, p) for node in nodes for p in parents(node)):
                if (source := self.folding.unit(parent)) is not unit:
                    sources[unit][source] = parent
        left_out = add_arrows(picture, sources, ids, self.folding, bool(self.gradients))
        cost = self.computation.root_name if self.gradients else None
        picture.graph_attr["label"] = f"<{cards.legend(self.kinds, cost, left_out)}>"
        if len(ids) > 60:
            picture.png_dpi //= 2
        return picture

    def add_cards(self, picture: Picture, ids: dict[Unit, str]) -> None:
        """Adds the cards, each inside the clusters of the open groups around it."""
        children: dict[Any, dict[Any, None]] = defaultdict(dict)
        for unit in self.contents:
            for outer, inner in itertools.pairwise([None, *self.folding.boxes_around(unit), unit]):
                children[outer][inner] = None
        box_numbers = itertools.count()

        def fill(graph: graphviz.Digraph, box: Group | None, level: int) -> None:
            for child in children[box]:
                if child in ids:
                    graph.node(ids[child], **self.card(child))
                    continue
                title = f"<{styled(child.title, VIOLET, 11, bold=True)}>"
                look = BOX | {"label": title, "fillcolor": BOX_FILLS[level % 2]}
                cluster = graphviz.Digraph(f"cluster_{next(box_numbers)}", graph_attr=look)
                fill(cluster, child, level + 1)
                graph.subgraph(cluster)

        fill(picture, None, 0)
