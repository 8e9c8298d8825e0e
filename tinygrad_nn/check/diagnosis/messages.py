"""Writes the diagnosis: what is right, where the mistake enters, what it is, and how to repair it."""

import contextlib
import difflib
import textwrap
import warnings

import numpy as np

from ...capture.isolation import time_limit
from ...capture.names import at, label, replaced
from ...engine import Array, read_only
from ...ir import Value
from ...trees import map_leaves
from ..case import Case
from ..problem import split
from ..report import Diagnosis, Report, entering, listed
from ..user_code import CheckError, line_of, located, place
from .evidence import Evidence, Mistake
from .relations import misshapen
from .repairs import CASES, Repairs
from .search import Explanation
from .statements import Change, old_and_new

UNKNOWN = "No known mistake gives your numbers"
AGREES = ". The numbers agree, but an update would broadcast to more entries. The shape is wrong"
# What an edit of each kind shows, where the numbers alone have named nothing.
DESCRIPTIONS = {
    "scale": "A constant factor is wrong",
    "sign": "A sign is reversed",
    "missing-derivative": "A factor of the chain rule is missing",
    "extra-derivative": "There is one factor too many",
    "wrong-derivative": "A derivative is wrong",
    "missing-term": "A term is missing",
    "extra-term": "There is one term too many",
    "scaled-term": "One term has the wrong factor",
    "transpose": "A product is transposed",
    "layout": "The entries are in the wrong places",
    "shape": "An axis or a shape is wrong",
    "wrong-operand": "The wrong value is used",
    "overwrite": "A sum keeps only one of its terms",
    "update-order": "A weight is updated before the backward pass has used it",
    "unknown": "The formula is wrong",
}
SEEN_IN_SOURCE = {"overwrite", "update-order"}  # other mistakes can give the same numbers as these
# No factor restores the lost terms of a sum. On a single example, a wrong value resembles a wrong factor.
REFUTED = {("overwrite", "scale"), ("overwrite", "scaled-term"), ("scaled-term", "wrong-operand")}
LONGEST_SEARCH = 40  # seconds
NEAR = 12  # lines, within which two edits are given as one repair
# The formula for a loop, written out for each iteration, is too long to help.
LONGEST_PROGRAM = 200  # steps
LONGEST_FORMULA = 200  # characters


def describe(found: Explanation, report: Report) -> Diagnosis:
    """The diagnosis, in the user's variables. It quotes a line only if a repair of that line is proven."""
    evidence, mistake, unexplained = found
    passed = {row.name for row in report.rows if row.ok}
    first = next((block.name for block in evidence.wrong if block.name not in passed), report.wrong[0])
    kind, where, text = finding(evidence, mistake, first)
    changes: list[Change] = []
    # Most edits are nonsense, and one may make a loop endless.
    with (
        time_limit(LONGEST_SEARCH),
        warnings.catch_warnings(action="ignore"),
        contextlib.suppress(CheckError),
    ):
        changes, right = Repairs(evidence.gradients, report, kind, where).find()
    opening = f"{what_is_right(evidence, report)}The mistake enters at {where}"
    if evidence.replay and where != first and sum(v.name == where for v in evidence.replay.users) > 1:
        opening += f", in the layer of {first}"  # a loop gives many values that name
        where = first
    if not changes:
        if evidence.case.problem.reads_an_update:
            kind = "update-order"
            text = DESCRIPTIONS[kind]
        gaps = [
            f"{row.name} by {row.error:.0%}" if 0.01 < row.error < 1e4 else row.name
            for row in report.rows
            if not row.ok
        ]
        text += f".\nWrong: {listed(gaps)}. No small edit of your code was found that repairs this."
        return Diagnosis(kind, f"{opening}.\n{text}{right_formula(evidence, where)}", where)
    edited = changes[0].kind
    is_doubtful = edited != "unknown" and mistake and (unexplained or edited in SEEN_IN_SOURCE)
    if kind == "unknown" or (kind, edited) in REFUTED or (kind != edited and is_doubtful):
        kind = edited
        text = DESCRIPTIONS[edited]
    for change in changes:
        if change is not changes[0]:
            text += f"\n{DESCRIPTIONS[change.kind]}"
        text += f" at {place(change.line)}:"
        old, new = (textwrap.dedent(lines).splitlines() for lines in old_and_new([change]))
        for line in list(difflib.unified_diff(old, new, n=1))[3:]:  # after its heading
            text += "\n    ..." if line[0] == "@" else f"\n{line[0]}   {line[1:]}"
    rest = [name for name in report.wrong if name not in right]
    text += f"\nWith {'these changes' if changes[1:] else 'this change'}, every gradient"
    text += f"{f' but {listed(rest)}' if rest else ''} is right on {CASES} sets of inputs."
    if rest:
        text += " There is another mistake, so check again after this one."
    block, start, *_ = changes[0].edit
    near = [c for c in changes if c.edit.block is block and abs(c.line.number - start.lineno) < NEAR]
    return Diagnosis(
        kind, f"{opening}.\n{text}", where, *min(c.line for c in near), *map(str.strip, old_and_new(near))
    )


def finding(evidence: Evidence, mistake: Mistake | None, first: str) -> tuple[str, str, str]:
    """The kind of the mistake, the variable at which it enters, and what the numbers show of it."""
    if mistake:
        return mistake.kind, entry_point(evidence, mistake.value), mistake.description
    gradients = evidence.gradients
    for block in evidence.wrong:
        if evidence.sample.is_misshapen(block):
            kind, cause = misshapen(evidence, block)
            return kind, block.claim.name, gradients.shapes_in_words(block.claim) + cause
    if evidence.wrong:
        return "unknown", entry_point(evidence), UNKNOWN
    for claim in gradients.claims:
        if not gradients.fits(claim, claim.hand):
            return "shape", claim.name, gradients.shapes_in_words(claim) + AGREES
    return "unknown", first, UNKNOWN


def what_is_right(evidence: Evidence, report: Report) -> str:
    """A sentence that lists the right gradients, or an empty string if there are none."""
    right = [
        block
        for block in evidence.blocks
        if block.name not in report.wrong and all(block not in sample.wrong for sample in evidence.samples)
    ]
    deltas = [block.name for block in right if not block.claim.path]
    others = sorted(block.name for block in right if block.claim.path)
    parts = [f"δ for {listed(deltas)}"] if deltas else []
    if others:
        parts.append(
            f"{'the' if deltas else 'The'} gradient{'s' if len(others) > 1 else ''} of {listed(others)}"
        )
    return f"{listed(parts)} {'are' if len(right) > 1 else 'is'} right. " if right else ""


def entry_point(evidence: Evidence, start: Value | None = None) -> str:
    """The name of the variable whose gradient is the first to be wrong.

    That is the first named value from `start` onwards in the backward pass. If there is none, it is the last
    one through which the gradients of all the wrong blocks pass, and of no right block.
    """
    graph = evidence.graph
    wrong = evidence.wrong
    value = start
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
    shared = [
        v
        for v, reach in graph.reach.items()
        if v.name and v.shape and reach.isdisjoint(right)
        if all(reach.intersection(block.values) for block in wrong)
    ]
    if start:  # and not a similar variable on another branch
        shared = [v for v in shared if start in graph.replay.before(v)]
    return str(max(shared, key=graph.replay.distances.__getitem__).name) if shared else wrong[0].name


def right_formula(evidence: Evidence, name: str) -> str:
    """The lines that give the engine's formula for the variable's gradient, if that is short."""
    if not evidence.replay or len(evidence.replay.steps) > LONGEST_PROGRAM:
        return ""
    from ...formulas import formula_for  # it loads SymPy

    case = evidence.case
    cost = case.problem.cost  # the capture follows this variable to the names of the user's data
    inputs = case.copies(case.cost_arguments) | {"dout": case.dout}

    def scalar_cost(dout: Array = None, **inputs: Array) -> Array:
        value = split(cost(**inputs))[0]
        return value if dout is None else np.sum(value * dout)

    with case.problem.randomness, contextlib.suppress(Exception):  # the diagnosis is valid without it
        if (formula := formula_for(scalar_cost, inputs, name)) and len(formula) <= LONGEST_FORMULA:
            return "\nThe right step:\n" + textwrap.indent(formula, "    ")
    return ""


def mutation(case: Case) -> Diagnosis | None:
    """The diagnosis if a checked input was changed. A second run, with it read-only, finds the line."""
    path = next((claim.path for claim in case.claims if claim.path in case.changed), None)
    if not path:
        return None
    name = label(path)
    by_hand = case.changed[path]
    line = None
    function = case.problem.derivation if by_hand else case.problem.cost
    copies = case.copies(case.hand_arguments if by_hand else case.cost_arguments)
    try:
        with case.problem.randomness:
            function(**replaced(copies, path, map_leaves(read_only, at(copies, path))))
    except Exception as error:
        line = line_of(error)
    who = getattr(function, "__name__", "Your function")
    return entering(
        "mutation",
        name,
        f"{who} changes its input {name}{located(line) if line else '.'}\n"
        "This would also change it during training. "
        "A slice or a reshape shares its memory, and a .copy() does not.",
    )
