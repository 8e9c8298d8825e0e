"""Writes the diagnosis: what is right, where the mistake enters, what it is, and how to repair it."""

from __future__ import annotations

import contextlib

import numpy as np

from ...capture.names import label
from ...engine import Array
from ...engine.buffers import read_only
from ...ir import Line, Value
from ...trees import map_leaves
from ..case import Case
from ..problem import at, replaced, split
from ..report import Diagnosis, Report, entering, listed
from ..user_code import line_of, place, quoted
from .evidence import Evidence
from .lines import line_to_quote
from .relations import misshapen
from .search import Explanation

UNKNOWN = "No known mistake gives your numbers"
# The formula for a loop, written out for each iteration, is too long to help.
LONGEST_PROGRAM, LONGEST_FORMULA = 200, 200  # steps, characters


def describe(found: Explanation, report: Report) -> Diagnosis:
    """The diagnosis, in the user's variables and with the user's lines."""
    if not found.wrong:
        return entering("unknown", report.wrong[0], f"{UNKNOWN}.")
    evidence, first = found.evidence, found.wrong[0].name
    kind, where, text = finding(found)
    opening = f"{what_is_right(evidence)}The mistake enters at {where}"
    if evidence.replay and where != first and sum(v.name == where for v in evidence.replay.users) > 1:
        opening, where = f"{opening}, in the layer of {first}", first  # a loop gives many values that name
    if not found.misshapen:
        text += right_formula(evidence, where, found.mistakes[0].line if found.mistakes else None)
    if found.explained and (rest := [block.name for block in found.wrong if block not in found.explained]):
        text += f"\nThat does not account for {listed(rest)}. Correct it, and check again."
    return Diagnosis(kind, f"{opening}.\n{text}", where)


def finding(found: Explanation) -> tuple[str, str, str]:
    """The kind of the mistake, the variable at which it enters, and the sentences that describe it."""
    evidence, first = found.evidence, found.wrong[0]
    if found.mistakes:
        mistake, *others = found.mistakes
        line = line_to_quote(evidence, first, mistake) or mistake.line
        text = f"{mistake.description}{at_line(line)}\n{mistake.repair}"
        if others:
            rest = found.explained - evidence.explained(first, mistake)
            text += (
                f"\nThe same kind of mistake affects {listed([b.name for b in found.wrong if b in rest])}."
            )
        return mistake.kind, entry_point(evidence, mistake.value), text
    if found.repair and evidence.case.derivation:
        kind, instruction, steps = found.repair
        line = evidence.case.derivation.line(steps[0].out.step)
        return kind, entry_point(evidence), f"To correct it, {instruction}{at_line(line)}"
    if found.misshapen:
        block, sample = found.misshapen[0], evidence.samples[-1]
        kind, repair = misshapen(evidence, block)
        true, given = sample.true[block].shape, sample.hand[block].shape
        fault = f"{block.name} has shape {true}, but this gives its gradient shape {given}"
        return kind, block.name, f"{fault}{at_line(line_to_quote(evidence, block))}\n{repair}"
    return "unknown", entry_point(evidence), UNKNOWN + at_line(line_to_quote(evidence, first))


def what_is_right(evidence: Evidence) -> str:
    """A sentence that lists the right gradients, or an empty string if there are none."""
    right = [block for block in evidence.blocks if all(block not in s.wrong for s in evidence.samples)]
    deltas = [block.name for block in right if not block.claim.path]
    others = sorted(block.name for block in right if block.claim.path)
    parts = [f"δ for {listed(deltas)}"] if deltas else []
    if others:
        parts.append(f"{'the' if deltas else 'The'} gradient{'s' * (len(others) > 1)} of {listed(others)}")
    return f"{listed(parts)} {'are' if len(right) > 1 else 'is'} right. " if right else ""


def entry_point(evidence: Evidence, start: Value | None = None) -> str:
    """The name of the variable whose gradient is the first to be wrong.

    That is the first named value from `start` onwards in the backward pass. If there is none, it is the last
    one through which the gradients of all the wrong blocks pass, and of no right block.
    """
    graph, wrong, value = evidence.graph, evidence.sample.wrong, start
    if not graph:
        return wrong[0].name
    if value and value.step and graph.ignored.intersection(value.step.operands):
        value = value.step.operands[0]  # z, for z - max(z)
    while value:
        if name := evidence.name(value):
            return name
        onward = graph.outgoing.get(value, [])
        value = onward[0].operand if len(onward) == 1 else None
    if len(wrong) == 1 or not wrong[0].claim.path:
        return wrong[0].name
    right = {v for block in evidence.blocks if block not in wrong for v in block.values}
    shared = [v for v, reach in graph.reach.items() if v.name and v.shape and reach.isdisjoint(right)]
    shared = [v for v in shared if all(graph.reach[v].intersection(block.values) for block in wrong)]
    if start:  # and not a similar variable on another branch
        shared = [v for v in shared if start in graph.replay.before(v)]
    return str(max(shared, key=graph.replay.distances.__getitem__).name) if shared else wrong[0].name


def at_line(line: Line | None) -> str:
    """The end of a sentence: the line's place and a full stop, and then the line itself."""
    return f" ({place(line)}).{quoted(line)}" if line else "."


def right_formula(evidence: Evidence, name: str, line: Line | None) -> str:
    """The lines that give the engine's formula for the variable's gradient, if that is short."""
    if not evidence.replay or len(evidence.replay.steps) > LONGEST_PROGRAM:
        return ""
    from ...formulas import formula_for  # it loads SymPy

    case = evidence.case
    inputs = case.copies(case.cost_arguments) | ({} if case.dout is None else {"dout": case.dout})

    def scalar_cost(**inputs: Array) -> Array:
        dout = inputs.pop("dout", None)
        value = split(case.problem.cost(**inputs))[0]
        return value if dout is None else np.sum(value * dout)

    formula = None
    with case.problem.randomness, contextlib.suppress(Exception):  # the diagnosis is valid without it
        formula = formula_for(scalar_cost, inputs, name)
    if not formula or len(formula) > LONGEST_FORMULA:
        return ""
    through = f" back through line {line.number}" if line else ""
    return f"\nThe right step{through}:\n    " + formula.replace("\n", "\n    ")


def mutation(case: Case) -> Diagnosis | None:
    """The diagnosis if a checked input was changed. A second run, with it read-only, finds the line."""
    path = next((claim.path for claim in case.claims if claim.path in case.changed), None)
    if not path:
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
