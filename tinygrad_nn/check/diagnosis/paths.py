"""The edges of the graph by which a gradient reaches one block, and what the guesses about them share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...engine import Array
from ...ir import Step, Value
from ..replay import VIEWS, is_array
from .evidence import Block, Evidence, Mistake
from .graph import Change, Edge, Graph, Pass, nothing

Send = Callable[[Pass, Edge], Array]
PRODUCTS = ("matmul", "linear")
TOTALS = ("sum", "mean")
SYMBOLS = {
    "add": " + ", "subtract": " - ", "multiply": " * ", "divide": " / ", "matmul": " @ ", "power": "**",
    "greater": " > ", "greater_equal": " >= ", "less": " < ", "less_equal": " <= ",
}  # fmt: skip
SPELLINGS = {
    "sum": "sum",
    "mean": "mean",
    "absolute": "abs",
    "norm": "norm",
    "concatenate": "join",
}


def root_of(value: Value) -> Value:
    """W, for W[:, 1:].T."""
    while value.step is not None and value.step.op.name in VIEWS and not value.name:
        value = value.step.args[0]
    return value


def written(x: Any, depth: int = 2, is_operand: bool = False) -> str:
    """A value's name, or else a short formula for it."""
    if not isinstance(x, Value):
        return f"{x:.4g}" if isinstance(x, float) else str(x)
    if (root := root_of(x)).name or root.step is None or not depth:
        return root.name or ("(unnamed)" if depth == 2 else "…")
    name, args = root.step.op.name, root.step.args
    if name in SYMBOLS:
        formula = SYMBOLS[name].join(written(arg, depth - 1, is_operand=True) for arg in args)
        return f"({formula})" if is_operand else formula
    if name == "negative":
        return f"-{written(args[0], depth - 1, is_operand=True)}"
    others = ", …" * (len(args if root.step.op.elementwise else root.step.operands) > 1)
    return f"{SPELLINGS.get(name, name)}({written(args[0], depth - 1)}{others})"


def mixing_steps(graph: Graph) -> set[Step]:
    """Those in which arrays of different origin meet. A penalty on the weights has none."""
    inputs = set(graph.replay.recording.inputs.values())
    origins: dict[Value, set[Value]] = {}
    found = set()
    for step in graph.replay.steps:
        arrays = list(filter(is_array, step.operands))
        if step.op.name not in PRODUCTS:  # a constant mask may pick out the entries to penalise
            arrays = [value for value in arrays if value in graph.varying or value in inputs]
        parts = [{value} if value in graph.parameters else origins.get(value, {value}) for value in arrays]
        origins[step.out] = set().union(*parts)
        if step.op.name != "concatenate" and any(part != parts[0] for part in parts):
            found.add(step)
    return found


class Paths:
    """`start` is the block's gradient under the mistakes already `known`, and `penalty` a part of it."""

    def __init__(self, evidence: Evidence, graph: Graph, block: Block, known: list[Mistake]) -> None:
        self.evidence, self.graph, self.block, self.known = evidence, graph, block, known
        self.scene = evidence.scene
        self.start = self.scene.predict(known)[block]
        groups = graph.groups(graph.edges, lambda edge: edge.step, lambda edge: edge.position)
        self.groups = [group for group in groups if any(self.leads_on(edge.operand) for edge in group)]
        mixing = mixing_steps(graph)
        self.penalty = self.without([edge for edge in graph.edges if edge.step in mixing])
        if block.claim.per_example or self.start.size == 1:
            self.penalty = np.zeros_like(self.start)
        evidence.penalties[block] = self.penalty

    def leads_on(self, value: Value) -> bool:
        return not self.graph.reach[value].isdisjoint(self.block.values)

    def without(self, edges: list[Edge]) -> Array:
        cut = Mistake("", "", "", Change(dict.fromkeys(edges, nothing)))
        return self.scene.predict([*self.known, cut])[self.block]

    def guess(self, group: list[Edge], send: Send, kind: str, story: str, repair: str) -> Mistake:
        change, line = Change(dict.fromkeys(group, send)), self.graph.replay.line(group[0].step)
        return Mistake(kind, story, repair, change, value=group[0].operand, line=line)

    def name(self, value: Value) -> str:
        return self.evidence.name(root_of(value)) or written(value)
