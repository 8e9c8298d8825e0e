"""Says where the mistake enters, in the user's variables and on the user's lines."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from ...capture.names import label
from ...engine import Array
from ...engine.buffers import read_only
from ...ir import Line, Value
from ...trees import map_leaves
from ..case import Case
from ..problem import at, replaced, split
from ..report import Diagnosis, entering, listed
from ..user_code import line_of, place, quoted
from .evidence import Evidence

# A loop's formula, written out turn by turn, helps nobody.
LONGEST_PROGRAM, LONGEST_FORMULA = 200, 200  # steps, characters


def what_is_right(evidence: Evidence) -> str:
    right = [block for block in evidence.blocks if not any(block in scene.wrong for scene in evidence.scenes)]
    deltas = [block.name for block in right if block.claim.path is None]
    others = sorted(block.name for block in right if block.claim.path is not None)
    parts = [f"δ for {listed(deltas)}"] if deltas else []
    parts += [f"the gradient{'s' * (len(others) > 1)} of {listed(others)}"] if others else []
    text = f"{' and '.join(parts)} {'are' if len(right) > 1 else 'is'} right. "
    return "" if not right else text if deltas else "T" + text[1:]


def entry_point(evidence: Evidence, value: Value | None) -> str:
    """The guess's own variable, or else the last one that all the wrong blocks hang on."""
    graph, wrong, culprit = evidence.graph, evidence.scene.wrong, value
    if graph is not None and value is not None and value.step and graph.idle & set(value.step.operands):
        value = value.step.operands[0]  # z, for z - max(z)
    while value is not None and graph is not None and not evidence.name(value):
        onward = [edge.operand for edge in graph.outgoing.get(value, ())]
        value = onward[0] if len(onward) == 1 else None
    if value is not None and (name := evidence.name(value)):
        return name
    if graph is None or len(wrong) == 1 or wrong[0].claim.path is None:
        return wrong[0].name
    right = {v for block in evidence.blocks if block not in wrong for v in block.values}
    above = [v for v, reach in graph.reach.items() if v.name and v.shape and reach.isdisjoint(right)]
    above = [v for v in above if all(graph.reach[v] & set(block.values) for block in wrong)]
    if culprit is not None:  # and not its twin on another branch
        above = [v for v in above if culprit in graph.replay.before(v)]
    return str(max(above, key=graph.replay.distances.__getitem__).name) if above else wrong[0].name


def at_line(line: Line | None) -> str:
    """Ends a sentence with the line's place, and quotes the line."""
    return f" ({place(line)}).{quoted(line)}" if line else "."


def right_formula(evidence: Evidence, name: str, line: Line | None) -> str:
    """The engine's own formula for the step that is wrong."""
    if evidence.graph is None or len(evidence.graph.replay.steps) > LONGEST_PROGRAM:
        return ""
    from ...formulas import formula_for  # it loads SymPy

    case, cost = evidence.case, evidence.case.problem.cost
    inputs = case.copies(case.cost_arguments)

    def scalar_cost(**inputs: Any) -> Array:
        dout = inputs.pop("dout", None)
        value = split(cost(**inputs))[0]
        return value if dout is None else np.sum(value * dout)

    formula = None
    with case.problem.randomness, contextlib.suppress(Exception):  # the diagnosis stands without it
        formula = formula_for(scalar_cost, inputs | ({} if case.dout is None else {"dout": case.dout}), name)
    if not formula or len(formula) > LONGEST_FORMULA:
        return ""
    through = f" back through line {line.number}" if line else ""
    return f"\nThe right step{through}:\n    " + formula.replace("\n", "\n    ")


def mutation(case: Case) -> Diagnosis | None:
    """Runs the function again with the input read-only, so that NumPy points at the line that writes."""
    path = next((claim.path for claim in case.claims if claim.path in case.changed), None)
    if path is None:
        return None
    problem, line, name = case.problem, None, label(path)
    function, arguments = problem.cost, case.cost_arguments
    if case.changed[path]:
        function, arguments = problem.derivation, case.hand_arguments
    try:
        with problem.randomness:
            copies = case.copies(arguments)
            function(**replaced(copies, path, map_leaves(read_only, at(copies, path))))
    except Exception as error:
        line = line_of(error)
    who = getattr(function, "__name__", "Your function")
    return entering(
        "mutation",
        name,
        f"{who} changes its input {name}{at_line(line)}\n"
        "Work on a .copy(): a slice or a reshape shares its memory, so training would see the change.",
    )
