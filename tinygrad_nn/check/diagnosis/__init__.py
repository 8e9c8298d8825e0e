"""Names the mistake in a derivation, for any architecture.

Each guess is a way to get the gradients wrong: a relation to the right numbers, or our own backward pass
over the user's graph with one rule changed. It is accepted only if it gives the user's numbers on fresh
inputs too. The guess that accounts for most wins, and among equals the one that is listed first.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from ...ir import Line
from ..gradients import Gradients
from ..replay import Item
from ..report import Diagnosis, Report, entering, listed
from .derivatives import Activations
from .edits import Edits
from .evidence import Block, Evidence, Mistake
from .jacobians import jacobians
from .lines import hand_line
from .own_slopes import own_slopes
from .paths import Paths
from .relations import misshapen, penalties, relations
from .repairs import Repair, Workbench
from .structure import operands, powers, structure
from .terms import Terms, overwrites
from .wording import at_line, entry_point, mutation, right_formula, what_is_right

SECONDS = 10  # of processor time for one search, which only very large or long programs use up
UNKNOWN = "No known mistake gives your numbers"


def guesses(evidence: Evidence, block: Block, known: list[Mistake]) -> Iterator[Mistake]:
    yield from relations(evidence, block, known)
    if evidence.graph is None:
        yield from penalties(evidence, block, known)
        return
    activations = Activations(evidence, evidence.graph, set(block.values))
    paths = Paths(evidence, evidence.graph, block, known)
    yield from activations.guesses(of_activations=True)
    yield from jacobians(evidence.graph, set(block.values))
    yield from overwrites(paths)
    yield from Terms(paths, activations.interior).guesses()
    yield from structure(paths, activations.interior)
    yield from penalties(evidence, block, known)  # late, as one stray entry passes for a penalised bias
    yield from activations.guesses(of_activations=False)
    yield from operands(paths)
    yield from activations.at_other_values()
    yield from own_slopes(evidence, activations, known)
    yield from powers(paths)


def best(
    options: Iterable[Item], score: Callable[[Item], set[Block]], enough: int
) -> tuple[Item | None, set[Block]]:
    deadline = time.process_time() + SECONDS
    winner, most = None, set[Block]()
    for guess in itertools.takewhile(lambda _: time.process_time() < deadline, options):
        if len(blocks := score(guess)) > len(most):
            winner, most = guess, blocks
            if len(most) >= enough:
                break
    return winner, most


def search(evidence: Evidence) -> tuple[list[Mistake], set[Block]]:
    """The mistake nearest the cost, and the same mistake wherever else it is made."""
    wrong, known, explained = evidence.scene.wrong, list[Mistake](), set[Block]()
    while left := [block for block in wrong if block not in explained]:
        options = (g for g in guesses(evidence, left[0], known) if not known or g.kind == known[0].kind)
        enough = len(explained) + 1 if known else len(wrong)
        mistake, blocks = best(options, partial(evidence.explained, left[0], *known), enough)
        if mistake is None or not blocks > explained:
            break
        known.append(mistake)
        explained = blocks
    return known, explained


def diagnose(gradients: Gradients, report: Report) -> Diagnosis:
    """May change `gradients.factor`: where every δ is wrong, only the diagnosis shows their convention."""
    if changed := mutation(gradients.case):
        return changed
    if gradients.case.gradients is None:
        where = report.wrong[0]
        return Diagnosis("unknown", f"The engine's gradient of {where} is not the function's slope.", where)
    is_open = not any(row.ok for row in report.rows if row.is_delta)
    inquiries = []
    for factor in dict.fromkeys([gradients.factor, *gradients.factors * is_open]):
        gradients.factor = factor
        inquiries.append(Inquiry(Evidence(gradients, report), report))
        if inquiries[-1].merit == (0, -1):
            break
    best_inquiry = max(inquiries, key=lambda inquiry: inquiry.merit)
    gradients.factor = best_inquiry.factor
    return best_inquiry.diagnosis()


class Inquiry:
    """Runs the searches, and keeps what accounts for most."""

    def __init__(self, evidence: Evidence, report: Report) -> None:
        self.evidence, self.report, self.factor = evidence, report, evidence.gradients.factor
        self.wrong = evidence.scene.wrong if evidence.scenes else []
        self.ill_shaped = [block for block in self.wrong if evidence.scene.is_ill_shaped(block)]
        self.mistakes: list[Mistake] = []
        self.explained: set[Block] = set()
        self.repair: Repair | None = None
        if not self.wrong or not evidence.is_confirmable or self.wrong[0] in self.ill_shaped:
            return
        self.mistakes, self.explained = search(evidence)
        recorded = evidence.case.hand_replay
        if self.merit != (0, -1) and recorded and self.wrong[0].claim in recorded[1]:
            edits = Edits(recorded[0], recorded[1][self.wrong[0].claim], evidence.replay)
            bench = Workbench(evidence, *recorded, self.wrong[0])
            repair, mended = best(edits.guesses(), bench.mended, len(self.wrong))
            if len(mended) > len(self.explained):
                self.repair, self.mistakes, self.explained = repair, [], mended
        if not self.explained:  # each gradient may have a formula of its own, and the slip be in only one
            score = partial(evidence.explained, self.wrong[0], everywhere=False)
            mistake, self.explained = best([miss[0] for miss in evidence.near_misses], score, len(self.wrong))
            self.mistakes = [mistake] if mistake else []

    @property
    def merit(self) -> tuple[int, int]:
        """Few blocks left over, and then few mistakes."""
        return len(self.explained) - len(self.wrong), -max(len(self.mistakes), 1)

    def diagnosis(self) -> Diagnosis:
        evidence = self.evidence
        if not self.wrong:
            return entering("unknown", self.report.wrong[0], f"{UNKNOWN}.")
        if self.mistakes:
            return self.of_mistakes()
        if self.repair is not None and (recorded := evidence.case.hand_replay):
            line = recorded[0].line(next(iter(self.repair.edits)))
            text = f"Yours becomes right if {self.repair.story}{at_line(line)}"
            return self.told(self.repair.kind, entry_point(evidence, None), text)
        if self.ill_shaped:
            block = self.ill_shaped[0]
            (kind, repair), line = misshapen(evidence, block), hand_line(evidence, block)
            given, true = evidence.scenes[-1].hand[block].shape, evidence.scenes[-1].true[block].shape
            fault = f"{block.name} has shape {true}, but this gives its gradient shape {given}"
            return self.told(kind, block.name, f"{fault}{at_line(line)}\n{repair}")
        line = hand_line(evidence, self.wrong[0])
        return self.told("unknown", entry_point(evidence, None), f"{UNKNOWN}{at_line(line)}")

    def of_mistakes(self) -> Diagnosis:
        evidence, (mistake, *others) = self.evidence, self.mistakes
        line = hand_line(evidence, self.wrong[0], mistake) or mistake.line
        where = entry_point(evidence, mistake.value)
        text = f"Yours is what comes out if {mistake.story}{at_line(line)}\n{mistake.repair}"
        if others:
            first_alone = evidence.explained(self.wrong[0], mistake)
            again = [block.name for block in self.wrong if block in self.explained - first_alone]
            text += f"\nThe same kind of mistake spoils {listed(again)}."
        return self.told(mistake.kind, where, text, mistake.line)

    def told(self, kind: str, where: str, text: str, cost_line: Line | None = None) -> Diagnosis:
        evidence, first = self.evidence, self.wrong[0].name
        opening = f"{what_is_right(evidence)}The mistake enters at {where}"
        if evidence.replay and where != first and sum(v.name == where for v in evidence.replay.users) > 1:
            opening, where = f"{opening}, in the layer of {first}", first  # a loop gives many that name
        text += "" if self.ill_shaped else right_formula(evidence, where, cost_line)
        if self.explained and (rest := [block.name for block in self.wrong if block not in self.explained]):
            text += f"\nThat does not account for {listed(rest)}. Mend it, and check again."
        return Diagnosis(kind, f"{opening}.\n{text}", where)
