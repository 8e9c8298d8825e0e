"""Finds an edit of the user's source that leaves the loss as it is and makes the gradients right.

Each edit is run. One that passes a quick test is then checked in full on several inputs, so a repair is proven.
"""

from __future__ import annotations

import ast
import contextlib
import re
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...capture.editing import Coverage, Edit, editing
from ...capture.taps import callee
from ...engine import Array
from ...ir import Line
from ..case import Case
from ..claims import Claim
from ..gradients import Gradients, common_factor
from ..judging import Judge
from ..problem import at, split
from ..redrawing import redrawn
from ..report import Report
from ..user_code import CheckError
from ..verdict import judged
from .edits import ROUNDS, Statement
from .factors import in_words

SECONDS = 6  # of processor time for one search
CASES = 4  # on which a repair is proven
MOST_EDITS = 4
EDITABLE = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return | ast.Expr | ast.If | ast.For


class Change(NamedTuple):
    """An edit, the kind of the mistake that it repairs, and the lines before and after it."""

    kind: str
    edit: Edit

    @property
    def line(self) -> Line:
        return Line(self.edit.block.file, self.edit.first.lineno)

    def lines(self, others: list[Change] | None = None) -> tuple[str, str]:
        """The lines from the first of these changes to the last, as they are and as they should be."""
        edits, block = [change.edit for change in others or [self]], self.edit.block
        first = min(edit.first.lineno for edit in edits) - block.first
        rest = max(edit.last.end_lineno for edit in edits) - block.first + 1 - len(block.lines)
        old, new = (block.edited(each).splitlines()[first : rest or None] for each in ([], edits))
        return "\n".join(old).strip(), "\n".join(new).strip()


def tidied(edit: Edit) -> Edit:
    """The same edit without the parentheses that make no difference."""
    wanted = ast.dump(edit.block.parse([edit]))
    with contextlib.suppress(SyntaxError):
        bare = ast.unparse(ast.parse(edit.text))
        for text in bare, f"({bare})":
            if "\n" not in edit.text and ast.dump(edit.block.parse([edit._replace(text=text)])) == wanted:
                return edit._replace(text=text)
    return edit


class Repairs:
    """The search. `where` is the variable whose gradient is the first to be wrong, if that is known."""

    def __init__(self, gradients: Gradients, report: Report, where: str | None) -> None:
        self.case, self.problem, self.where = gradients.case, gradients.case.problem, where
        self.deadline = time.process_time() + SECONDS
        self.cases = [self.case.inputs]
        for seed in range(2000, 2012):  # on simple inputs, such as zeros, a wrong edit may seem right
            with contextlib.suppress(CheckError):
                fresh = Gradients(Case(self.problem, redrawn(self.case, seed, (seed - 2000) // 4 / 3)))
                if (found := judged(fresh)).compared:
                    self.cases.append(fresh.case.inputs)
                    if (
                        len(found.wrong) >= len(report.wrong)
                        and not found.skipped
                        and self.case is gradients.case
                    ):
                        gradients, report, self.case = fresh, found, fresh.case
            if len(self.cases) == CASES:
                break
        self.gradients, self.cases = gradients, self.cases[bool(report.skipped and self.cases[1:]) :]
        self.claims = [c for c in gradients.claims if c.path or c.values]
        self.judges = {c: Judge(report.rows[0], self.case.surface(c), gradients.overall) for c in self.claims}
        self.truth = {c: self.true_slopes(c, report) for c in self.claims}
        self.losses = [Case(self.problem, inputs).centre for inputs in self.cases]

    def true_slopes(self, claim: Claim, report: Report) -> Array:
        """The true gradient along the probes of its finite differences."""
        judge, engine = self.judges[claim], self.gradients.engine(claim)
        if engine is not None and all(row.engine_ok for row in report.rows):
            return np.array(judge.along_probes(engine))
        return np.array([estimate.value for estimate in judge.estimates])

    def call(self) -> Any:
        with self.problem.randomness:
            result = self.problem.derivation(**self.case.copies(self.case.hand_arguments))
        return split(result)[1] if self.case.has_cost_first else result

    def slopes(self, changes: list[Change]) -> dict[Claim, Array]:
        """The user's gradients along the probes, with these changes. One of the wrong shape is left out."""
        found = {}
        with contextlib.suppress(Exception, SystemExit), editing([change.edit for change in changes]):
            result = self.call()
            for claim in self.claims:
                given = np.asarray(at(result, claim.source), float)
                hand = self.gradients.as_ours(claim, given)
                if hand.shape == self.gradients.shape(claim) and np.isfinite(hand).all():
                    found[claim] = np.array(self.judges[claim].along_probes(hand))
        return found

    def right(self, slopes: dict[Claim, Array], factor: float | None = None) -> set[Claim]:
        pairs = [(x, self.truth[claim]) for claim, x in slopes.items()]
        factor = factor or (common_factor(pairs) if self.problem.has_factor else 1)
        floor = 1e-7 * max(np.nanmax(np.abs(truth)) for truth in self.truth.values())
        gaps = {claim: np.abs(x / factor - self.truth[claim]) for claim, x in slopes.items()}
        return {
            c
            for c, gap in gaps.items()
            if not (gap > self.tolerance * np.abs(self.truth[c]).max() + floor).any()
        }

    def keeps_the_loss(self, changes: list[Change]) -> bool:
        with contextlib.suppress(Exception, SystemExit), editing([change.edit for change in changes]):
            return np.isclose(self.case.scalar_cost(self.case.cost_arguments), self.case.centre, 1e-9, 0)
        return False

    def is_proven(self, changes: list[Change], claims: set[Claim]) -> bool:
        """Whether on every case the loss is what it was, and these gradients are right."""
        names = {claim.name for claim in claims}
        with contextlib.suppress(Exception, SystemExit), editing([change.edit for change in changes]):
            for inputs, loss in zip(self.cases, self.losses, strict=True):
                case = Case(self.problem, inputs)
                report = judged(Gradients(case))
                if (
                    not np.isclose(case.centre, loss, 1e-9, 0)
                    or names & set(report.wrong)
                    or not report.compared
                ):
                    return False
            return True
        return False

    def statements(self) -> Iterator[Statement]:
        coverage = Coverage(self.call)
        order = {line: i for i, line in enumerate(coverage.scopes)}
        found = {}
        for block in [*coverage.blocks(), *self.problem.blocks]:
            nodes = [x for x in ast.walk(block.tree) if isinstance(x, EDITABLE) and x is not block.tree]
            if block.function.__name__ == "<lambda>":
                nodes = [
                    ast.copy_location(ast.Return(x.body), x.body)
                    for x in ast.walk(block.tree)
                    if isinstance(x, ast.Lambda)
                ]
            for node in nodes:
                lines = [
                    line
                    for n in range(node.lineno, node.end_lineno + 1)
                    if (line := Line(block.file, n)) in order
                ]
                if lines and getattr(node, "value", True):
                    variables = {k: x for line in reversed(lines) for k, x in coverage.scopes[line].items()}
                    found[order[lines[0]], node.col_offset] = Statement(
                        block, node, variables, coverage.globals[lines[0]]
                    )
        return (found[key] for key in sorted(found, reverse=True))

    def influences(self) -> dict[Statement, set[Claim]]:
        """The gradients that each statement moves. One that moves the loss is left out, unless it subtracts."""
        before, found = self.slopes([]), {}
        for s in self.statements():
            probe = [Change("", Edit(s.block, s.root, s.root, f"({s.text(s.root)} * 1.5 + 0.01)"))]
            after = self.slopes(probe) if not isinstance(s.node, ast.If | ast.Expr) else {}
            moved = {
                c for c in self.claims if c not in after or c not in before or (after[c] != before[c]).any()
            }
            is_forward = after and not self.keeps_the_loss(probe)
            if (
                not (is_forward and not re.search(r"\w\W* - ", s.block.text_of(s.root)))
                and s.shape(s.text(s.root)) is not None
                or not after
                and len(s.parts) > 1
                and callee(s.root) != "print"
            ):
                found[s] = moved if after else set()
        return found

    def candidates(
        self, s: Statement, round_: int, known: list[Change], wrong: set[Claim]
    ) -> Iterator[tuple[Change, set[Claim]]]:
        """Each edit, with the gradients that are then right. One that is right but for a factor gets that too."""
        for kind, edit in s.edits(round_):
            if time.process_time() > self.deadline:
                return
            slopes = self.slopes([*known, Change(kind, edit)])
            yield Change(kind, edit), self.right(slopes)
            pairs = [(slopes[claim], self.truth[claim]) for claim in wrong & slopes.keys()]
            factor = common_factor(pairs) / self.factor
            if (
                edit.text[0] == "("
                and self.truth
                and abs(factor - 1) > 1e-3
                and any(self.truth[c].size > 1 for c in wrong & self.right(slopes, factor * self.factor))
            ):
                words = in_words(1 / factor, s.symbols)
                if not re.fullmatch(r"[\d.e-]{4,}", words):
                    scaled = Change(
                        kind,
                        edit._replace(
                            text=f"({edit.text} {words[1:] if words[:2] == '1/' else '* ' + words})"
                        ),
                    )
                    yield scaled, self.right(self.slopes([*known, scaled]))

    def preference(self, s: Statement, change: Change) -> tuple[bool, int]:
        """It is better to repair the δ of the variable where the mistake enters, and then to change little."""
        name = "".join(map(ast.unparse, s.targets)).lower()
        stem = re.sub(r"\W|self", "", (self.where or "").lower())
        is_its_delta = bool(stem) and (name.endswith(stem) or bool(re.search(r"delta|d_?z", name)))
        return change.kind == "missing-derivative" and not is_its_delta, len(change.edit.text) - len(
            s.block.text_of(change.edit.first, change.edit.last)
        ) > 12

    def next_change(
        self, influences: dict[Statement, set[Claim]], known: list[Change]
    ) -> tuple[Change, set[Claim]] | None:
        """The best edit of the first round that has one that makes right all that its statement moves."""
        before = self.slopes(known)
        right = self.right(before)
        wrong = set(self.claims) - right
        self.factor = (
            common_factor([(x, self.truth[c]) for c, x in before.items()]) if self.problem.has_factor else 1
        )
        free = [
            s
            for s in influences
            if not any(
                s.node.lineno <= c.line.number <= s.root.end_lineno and c.edit.block is s.block for c in known
            )
        ]
        suspects = [s for s in free if influences[s] & wrong or not influences[s]]
        suspects.sort(key=lambda s: (not influences[s], len(influences[s] ^ wrong)))
        partial = []
        for round_ in range(len(ROUNDS)):
            found = []
            for s in suspects:
                for change, now in self.candidates(s, round_, known, wrong):
                    if len(now) > len(right) and self.keeps_the_loss([*known, change]):
                        found.append((-len(now), self.preference(s, change), len(found), change, now, s))
                        if len(now) == len(self.claims):
                            break
            for *_, change, now, s in sorted(found)[:8]:
                if self.is_proven([*known, change], now):
                    if len(now) == len(self.claims) or (influences[s] and influences[s] <= now):
                        return change, now
                    partial.append((change, now))
                    break
        return max(partial, key=lambda pair: len(pair[1]), default=None)

    def find(self) -> tuple[list[Change], set[Claim]]:
        """Changes, one for each mistake, and the gradients that are right with them all."""
        errors = [row for row in judged(self.gradients).rows if not row.ok]
        self.tolerance = min([1e-4, *(row.error / 20 for row in errors if row.error > 2e-5)])
        influences, changes, right = self.influences(), list[Change](), set[Claim]()
        while len(changes) < MOST_EDITS and len(right) < len(self.claims):
            if (found := self.next_change(influences, changes)) is None:
                break
            changes.append(found[0]._replace(edit=tidied(found[0].edit)))
            right = found[1]
        return changes, right
