"""Draws the computation graph, with each node's value and gradient."""

import itertools
from collections import defaultdict
from typing import Any

import graphviz
import numpy as np

from .. import ops
from ..engine import Node, Tensor, op_of
from ..formulas import known
from ..formulas.wording import index_text, inputs_and_settings
from . import cards
from .arrows import add_arrows
from .folding import Folding, Group, Unit
from .picture import (
    BLUE,
    FONT,
    GREY,
    INK,
    LINE,
    ORANGE,
    VIOLET,
    Destination,
    Picture,
    note,
    number,
    stacked,
    styled,
)
from .survey import Survey

MOST_NODES = 1000
MOST_OUTPUTS = 3
LAYOUT = {"rankdir": "LR", "ranksep": "0.36", "nodesep": "0.28", "pad": "0.15", "fontname": FONT}
CARD = {"shape": "box", "margin": "0.09,0.06", "width": "0", "height": "0", "fontname": FONT}
ARROW = {"color": LINE, "arrowsize": "0.6"}
BOX = {"style": "rounded,filled", "color": "#d5cbee", "labeljust": "l", "labelloc": "t"}
BOX_FILLS = ("#fbfaff", "#f6f3fd")


def draw(
    tensor: Tensor, path: Destination = None, *, depth: int | None = None, fold_repeats: bool = True
) -> Picture:
    """The computation that made `tensor`, with values and gradients, as a `graphviz.Digraph`.

    It works before `backward()` and after the latest one, and changes no `.grad`. `path` may end in
    .svg, .png, .pdf or .dot. Modules are boxes, open to `depth` levels (by default, as many as fit a
    screen). Steps that repeat, as in a recurrent net, are folded unless `fold_repeats` is False.

    >>> w = tn.Tensor(3.0, requires_grad=True)
    >>> loss = (2 * w - 1) ** 2
    >>> picture = tn.draw(loss, "loss.svg")
    """
    if depth is not None and not (isinstance(depth, int) and depth >= 0):
        raise ValueError(f"depth counts the levels of modules to open: 0, 1, 2 and so on, not {depth!r}.")
    survey = Survey(tensor)
    return Drawing(survey, Folding(survey, depth, fold_repeats)).picture().write(path)


class Drawing:
    """Builds the picture of a graph. A card is the rectangle that is drawn for a node or a folded group."""

    def __init__(self, survey: Survey, folding: Folding) -> None:
        self.survey = survey
        self.folding = folding
        self.names = dict(survey.names)
        self.contents: dict[Unit, list[Node]] = defaultdict(list)  # the nodes that each card stands for
        for node in survey.nodes:
            if not self.is_written_inline(node):
                self.contents[folding.unit(node)].append(node)
        if len(self.contents) > MOST_NODES:
            raise ValueError(
                f"This graph has {len(survey.nodes):,} nodes ({survey.commonest_ops()}), and after folding "
                f"{len(self.contents):,} are left, above the limit of {MOST_NODES:,}. Draw an earlier "
                "tensor, cut off the past with .detach(), run fewer steps, or pass a lower depth=."
            )
        self.outputs = {unit: self.outputs_of(unit) for unit in self.contents}
        shown = [node for nodes in self.outputs.values() for node in nodes]
        self.firsts = {
            unit: unit.at_first_step(max(nodes, key=lambda node: node.size))
            for unit, nodes in self.outputs.items()
            if isinstance(unit, Group) and unit.steps
        }
        leaves = [node for node in survey.nodes if node.op is None and not survey.is_constant(node)]
        self.gradients = survey.gradients({*shown, *leaves, *self.firsts.values()})
        self.kinds: set[str] = set()
        spare = (f"v{i}" for i in itertools.count(1) if f"v{i}" not in survey.names.values())
        for node in sorted(shown, key=lambda node: -node.order):
            if node not in self.names and node is not survey.root:
                self.names[node] = next(spare)

    def is_written_inline(self, node: Node) -> bool:
        """Whether the node is the transpose of a leaf, which is written Wᵀ where it is used."""
        if node.op is not known.TRANSPOSE or node in self.survey.names or node is self.survey.root:
            return False
        return self.survey.arguments[node][1:] == ((1, 0),) and self.survey.parents(node)[0].op is None

    def outputs_of(self, unit: Unit) -> list[Node]:
        """Returns the values that leave a card, or the last few if there are many."""
        if isinstance(unit, Node):
            return [unit]
        leaving = [
            node
            for node in unit.members
            if node is self.survey.root
            or any(self.folding.unit(user) is not unit for user in self.survey.users[node])
        ]
        return leaving[-MOST_OUTPUTS:]

    def source_of(self, node: Node) -> Node:
        """Returns the node whose card stands for this one."""
        return self.survey.parents(node)[0] if self.is_written_inline(node) else node

    def operand(self, arg: Any) -> str:
        if not isinstance(arg, Node):
            return number(float(arg)) if isinstance(arg, float | int | np.number) else str(arg)
        source = self.source_of(arg)
        return self.names.get(source, "…") + "ᵀ" * (source is not arg)

    def formula(self, node: Node) -> str:
        """Returns the text of the call that made a node, such as `a × b`."""
        op = node.op
        arguments = self.survey.arguments[node]
        assert op is not None
        if not arguments:
            return f"{op.name}(…), freed"
        if op is known.GETITEM:
            return self.operand(arguments[0]) + index_text(arguments[1:], self.operand)
        inputs, settings = inputs_and_settings(op, arguments)
        operands = list(map(self.operand, inputs))
        if op.symbol and len(operands) == 2:
            return f" {op.symbol} ".join(operands)
        if op is op_of(ops.negative):
            return f"−{operands[0]}"
        if len(operands) > 3:
            operands[1:-1] = ["…"]
        if "axis" in settings:
            operands.append(f"axis={settings['axis']}")
        return f"{op.symbol if op is known.SIGMOID else op.name}({', '.join(operands)})"

    def kind(self, unit: Unit) -> str:
        """Returns the key of the card in `cards.LOOKS`."""
        if self.survey.root in self.outputs[unit]:
            return "result"
        if isinstance(unit, Group):
            return "folded"
        if unit.op:
            return "computed"
        if not self.survey.is_constant(unit):
            return "parameter"
        value = self.survey.value(unit)
        is_uniform = value is not None and value.size > 0 and value.min() == value.max()
        return "constant" if is_uniform and (unit not in self.survey.names or not unit.shape) else "input"

    def name(self, node: Node) -> str:
        if node in self.survey.names:
            return styled(self.names[node], INK, 13, bold=True)
        return styled(self.names.get(node, ""), GREY, 12)

    def title(self, unit: Unit) -> str:
        node, *others = self.outputs[unit]
        if isinstance(unit, Node) and unit.op is None:
            return self.name(node)
        is_named = node in self.names and not others
        start = self.name(node) + styled(" = ", INK, 12) if is_named else ""
        if isinstance(unit, Group):
            return start + styled(unit.title, VIOLET, 12, bold=True)
        return start + styled(self.formula(unit), INK, 12)

    def group_rows(self, group: Group) -> list[str]:
        """Returns a folded card's further rows: its parameters, or the gradient at its first step."""
        if group.steps:
            return [
                *self.gradient_note(self.firsts[group], "at step 1: "),
                note(f"{len(group.members):,} ops"),
            ]
        parameters = [node for node in self.contents[group] if node.op is None]
        if len(parameters) > 4:
            return [note(f"{sum(node.size for node in parameters):,} parameters")]
        return [
            note(f"{group.parameters[node]} {cards.shape_text(node.shape)}", BLUE)
            + "".join(self.gradient_note(node, "  "))
            for node in parameters
        ]

    def gradient_note(self, node: Node, prefix: str) -> list[str]:
        """Returns a row that summarises the node's gradient, or no rows if that is not known."""
        if node not in self.gradients:
            return []
        return [note(f"{prefix}∇ {cards.summary(self.gradients[node], True)}", ORANGE)]

    def card(self, unit: Unit) -> dict[str, str]:
        """Returns the Graphviz attributes of a card."""
        rows = [self.title(unit)]
        outputs = self.outputs[unit]
        values = [self.survey.value(node) for node in outputs]
        for node, value in zip(outputs, values, strict=True):
            heading = self.name(node) + " " if len(outputs) > 1 else ""
            heading += note(cards.shape_text(node.shape)) if node.shape else ""
            rows += [heading] * bool(heading)
            rows += [] if value is None else [cards.show(value)]
            rows += [cards.show(self.gradients[node], is_gradient=True)] if node in self.gradients else []
        checked = [*outputs, *(node for node in self.contents[unit] if node.op is None)]
        if isinstance(unit, Group):
            rows += self.group_rows(unit)
            checked += [self.firsts[unit]] if unit.steps else []
        gradients = [self.gradients.get(node) for node in checked]
        look = cards.LOOKS[kind := self.kind(unit)]
        self.kinds.add(kind)
        if any(map(cards.has_nan_or_inf, values + gradients)):
            look = cards.LOOKS[kind := "NaN or inf"]
        elif any(map(cards.has_vanished, gradients)):
            look = cards.LOOKS[kind := "vanished gradient"]._replace(fillcolor=look.fillcolor)
        self.kinds.add(kind)
        return {"label": stacked(*rows), "class": kind.split()[0].lower(), **look._asdict()}

    def picture(self) -> Picture:
        picture = Picture("computation", graph_attr=LAYOUT, node_attr=CARD, edge_attr=ARROW)
        ids = {unit: f"n{i}" for i, unit in enumerate(self.contents)}
        self.add_cards(picture, ids)
        edges: dict[tuple[Unit, Unit], Node] = {}
        for unit, nodes in self.contents.items():
            for parent in (self.source_of(p) for node in nodes for p in self.survey.parents(node)):
                if (source := self.folding.unit(parent)) is not unit:
                    edges[source, unit] = parent
        left_out = add_arrows(picture, edges, ids, self.folding, bool(self.gradients))
        end = next(iter(self.survey.trail)) if self.survey.after_backward else self.survey.root
        cost = self.survey.names.get(end, "the result") if self.gradients else None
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
