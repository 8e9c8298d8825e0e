"""Finds an edit of the user's source that leaves the loss as it is and makes the gradients right.

Each edit is run on one set of inputs. One that works there is proven on the others, and by a whole check.
"""

import ast
import contextlib
import copy
import itertools
import re
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ...capture.editing import Coverage, Edit, editing
from ...engine import Array
from ..case import Case
from ..gradients import Gradients, common_factor, distance
from ..judging import Judge, largest
from ..problem import Inputs, at
from ..redrawing import on_other_examples, redrawn
from ..report import Report, Row, engine_agrees
from ..user_code import CheckError
from ..verdict import judged
from .edits import (
    factors,
    moved_terms,
    reorderings,
    saved_copies,
    scaled_terms,
    small_changes,
    substitutions,
    swapped_indices,
    swapped_results,
    terms,
)
from .factors import in_words, is_multiple
from .statements import RATE, Change, Proposal, Statement, edits_of, statements_of

SECONDS = 10  # of processor time for one search. A slow step gets up to twice that
CASES = 4  # on which a repair is proven
MOST_EDITS = 6
Slopes = dict[str, Array]  # by a gradient's name: its entries, or its products with some directions
Round = Callable[[Statement], Iterator[Proposal]]
SHORT_ROUNDS: list[Round] = [small_changes, swapped_indices, moved_terms, substitutions, scaled_terms]
# These rounds come first if the numbers have shown this kind of mistake.
FOR_KIND: dict[str, list[Round]] = {
    "scaled-term": [small_changes, scaled_terms],
    "missing-term": [small_changes, terms],
    "extra-term": [small_changes, terms],
}


class Found(NamedTuple):
    change: Change
    right: frozenset[str]  # the gradients that are right with it
    is_whole: bool  # whether it repairs a mistake, and does not only hide a part of its effect


def schedule(
    influences: dict[Statement, set[str]], wrong: set[str], kind: str
) -> list[tuple[Round, list[Statement]]]:
    """The rounds, each with its statements. Those that may move exactly the wrong gradients come first.

    `kind` is that of the mistake, as far as the numbers have shown it.
    """
    likely = [s for s, moved in influences.items() if moved == wrong]
    likely += [s for s in influences if likely and s.holds_several() and s not in likely]
    others = [s for s, moved in influences.items() if s not in likely and (moved & wrong or not moved)]
    others.sort(key=lambda s: (not influences[s], len(influences[s] ^ wrong)))
    harmless = [s for s in others if influences[s] <= wrong]  # they move no right gradient
    stages: list[tuple[list[Round], list[Statement]]] = [
        ([reorderings, saved_copies], likely + others),
        (FOR_KIND.get(kind, []), likely + [s for s in harmless if influences[s]]),
        ([*SHORT_ROUNDS, factors], likely),
        (SHORT_ROUNDS, others),
        ([factors], harmless),
        ([swapped_results, terms], likely + harmless),
    ]
    return [(round_, statements) for rounds, statements in stages for round_ in rounds]


def has_changed(before: Slopes, after: Slopes) -> bool:
    """Whether a gradient has changed, and none has been lost or become zero."""
    gaps = map(distance, after.values(), before.values())
    return after.keys() == before.keys() and 1e-6 < max(gaps, default=0) != 1


def changes_the_rate(right: set[str], before: Slopes, after: Slopes) -> bool:
    """Whether some gradients were right, and none is as it was. A tiny rate hides an early update."""
    return bool(right) and not any(np.allclose(x, after.get(name, 0), 1e-6, 0) for name, x in before.items())


class Trial:
    """One set of inputs, and the true gradients on it: the engine's, or else finite differences.

    A gradient is compared by its entries, or by the slopes that its function in `probes` reads off it.
    """

    def __init__(self, gradients: Gradients, report: Report) -> None:
        self.gradients = gradients
        self.case = gradients.case
        self.claims = {claim.name: claim for claim in gradients.claims if claim.path or claim.values}
        self.tolerance = min([1e-4, *(row.error / 20 for row in report.rows if not row.ok and row.error)])
        self.probes: dict[str, Callable[[Array], Array]] = {}
        self.truth: Slopes = {}
        for name, claim in self.claims.items():
            engine = gradients.engine(claim)
            if engine is None or not engine_agrees(report):
                judge = Judge(Row(name, ()), self.case.surface(claim), gradients.overall)
                self.probes[name], self.truth[name] = judge.along_probes, judge.slopes()
            else:
                self.truth[name] = engine.ravel()
        if not any(map(np.any, self.truth.values())):
            raise CheckError("Every true gradient is zero here, so a gradient of zeros would pass.")

    def call(self) -> object:
        with self.case.problem.randomness:
            return self.case.problem.derivation(**self.case.copies(self.case.hand_arguments))

    def slopes(self, changes: list[Change]) -> Slopes:
        """The user's gradients with these changes. Those with a wrong shape, or a NaN, are left out."""
        found = {}
        with contextlib.suppress(Exception, SystemExit), editing(edits_of(changes)):
            result = self.case.gradients_in(self.call())
            for name, claim in self.claims.items():
                given = np.asarray(at(result, claim.source), float)
                hand = self.gradients.as_ours(claim, given)
                if self.gradients.fits(claim, given) and np.isfinite(hand).all():
                    found[name] = self.probes.get(name, np.ravel)(hand)
        return found

    def factor(self, slopes: Slopes) -> float:
        return common_factor([(x, self.truth[name]) for name, x in slopes.items()])

    def right(self, slopes: Slopes, factor: float) -> set[str]:
        """The names of those that are right, once they are divided by the factor."""
        floor = 1e-9 * max(map(largest, self.truth.values()))
        allowed = {name: self.tolerance * largest(truth) + floor for name, truth in self.truth.items()}
        return {name for name, x in slopes.items() if largest(x / factor - self.truth[name]) <= allowed[name]}

    def keeps_the_loss(self, changes: list[Change]) -> bool:
        with contextlib.suppress(Exception, SystemExit), editing(edits_of(changes)):
            return np.isclose(self.case.scalar_cost(self.case.cost_arguments), self.case.centre, 1e-9, 0)
        return False


class Repairs:
    """The search. `where` is the variable whose gradient is the first to be wrong."""

    def __init__(self, gradients: Gradients, report: Report, kind: str, where: str) -> None:
        self.kind, self.where, self.case = kind, where, gradients.case

        def trials_on(many_inputs: Iterable[Inputs]) -> Iterator[Trial]:
            for inputs in many_inputs:
                with contextlib.suppress(CheckError):
                    fresh = Gradients(Case(self.case.problem, inputs))
                    fresh.factor = gradients.factor
                    yield Trial(fresh, report)

        # The user's own inputs may be too simple to search on, as zeros are.
        drawn = trials_on(redrawn(self.case, 2000 + i, i // 4 / 3) for i in range(12))
        self.trials = list(itertools.islice(drawn, CASES - 1))
        if not self.trials:
            raise CheckError("There are no inputs on which a repair could be proven.")
        self.trials.sort(key=lambda trial: len(trial.right(trial.slopes([]), gradients.scale)))
        self.trials += trials_on(on_other_examples(self.case))
        self.trial = self.trials[0]
        self.names = set(self.trial.claims)
        start = time.thread_time()
        self.trial.slopes([])
        self.seconds = np.clip(400 * (time.thread_time() - start), SECONDS, 2 * SECONDS)
        self.deadline = start + self.seconds

    def rate(self, slopes: Slopes) -> float:
        """The factor at which the most gradients are right. That of the verdict is preferred."""
        rates = (
            [self.trial.gradients.scale, self.trial.factor(slopes)] if self.case.problem.has_factor else [1]
        )
        return max(rates, key=lambda rate: len(self.trial.right(slopes, rate)))

    def right(self, changes: list[Change], slopes: Slopes, least: int = 0) -> set[str]:
        """The gradients that are right in every trial, at one rate for each iteration of a loop.

        It gives up at `least` of them.
        """
        rate = self.rate(slopes)
        right = self.trial.right(slopes, rate)
        for trial in self.trials[1:]:
            if len(right) > least:
                slopes = {name: x for name, x in trial.slopes(changes).items() if name in right}
                is_alike = trial.case.iteration is self.case.iteration
                right &= trial.right(slopes, rate if is_alike else trial.factor(slopes))
        return right

    def is_proven(self, changes: list[Change], names: frozenset[str]) -> bool:
        """Whether the loss is what it was, and a whole check of the user's inputs passes these gradients."""
        problem = copy.copy(self.case.problem)
        problem.factors = {self.case.iteration: self.rate(self.trial.slopes(changes))}
        with contextlib.suppress(CheckError), editing(edits_of(changes)):
            report = judged(Gradients(Case(problem, self.case.inputs)))
            return names.isdisjoint(report.wrong) and all(trial.keeps_the_loss([]) for trial in self.trials)
        return False

    def influences(self) -> dict[Statement, set[str]]:
        """The gradients that each statement moves. The set is empty if that cannot be found out."""
        trial = self.trial
        found: dict[Statement, set[str]] = {}
        before = trial.slopes([])
        for s in statements_of(Coverage(trial.call), trial.case.problem.blocks):
            if time.thread_time() > self.deadline - self.seconds / 2:
                break
            for part in getattr(s.root, "elts", [s.root]):
                probe = [Change("", Edit(s.block, part, part, f"({s.text(part)} * 1.5 + 0.01)"))]
                after = trial.slopes(probe) if s.has_a_value else {}
                moved = {k for k in self.names if not np.array_equal(after.get(k, 0), before.get(k, ()))}
                # A part of the forward pass is left out, unless it may be the a − y of an inferred loss.
                if not after or (moved and (s.subtracts() or trial.keeps_the_loss(probe))):
                    found[s] = moved if after and part is s.root else set()
        return found

    def candidates(
        self, s: Statement, edits: Round, known: list[Change], before: Slopes, wrong: set[str]
    ) -> Iterator[tuple[Change, Slopes]]:
        """Each edit, with the gradients that it gives. One that lacks only a factor gets that too.

        `before` holds the gradients with the `known` changes alone.
        """
        trial = self.trial
        rate = self.rate(before)
        for change in s.changes(edits(s)):
            if time.thread_time() > self.deadline:
                return
            yield change, (slopes := trial.slopes([*known, change]))
            arrays = {name: x for name, x in slopes.items() if name in wrong and x.size > 1}
            factor = trial.factor(arrays)
            if abs(factor / rate - 1) > 1e-3 and trial.right(arrays, factor) and change.edit.text[:1] == "(":
                words = in_words(rate / factor, s.symbols)
                # Two changes to one factor may be shorter than one, but right for these sizes alone.
                is_rescaled = all(is_multiple(x, before.get(name)) for name, x in arrays.items())
                if not (re.fullmatch(r"[\d.e+-]{3,}", words) or (is_rescaled and not change.is_empty())):
                    scale = re.sub("[*/]", r" \g<0> ", f"*{words}".replace("*1/", "/"))
                    text = f"({change.edit.text}{scale})"
                    scaled = change._replace(edit=change.edit._replace(text=text))
                    yield scaled, trial.slopes([*known, scaled])

    def drawbacks(self, s: Statement, change: Change) -> tuple[int, ...]:
        """A key for sorting. The best edit is short, and leaves each variable meaning what its name says."""
        target = "".join(map(ast.unparse, s.targets))
        is_a_delta = re.search(rf"delta|d_?z|{re.escape(self.where)}$", target, re.IGNORECASE)
        is_an_update = self.is_an_update(s) or target in map(s.text, s.parts)
        is_misplaced = change.kind == "missing-derivative" and not is_a_delta
        is_misplaced |= change.kind == "wrong-operand" and s.holds_several()  # as in a cache
        growth = max(change.growth(), 0)
        return is_misplaced, growth > 8, s.is_in_a_helper, growth > 0, is_an_update, growth

    def is_an_update(self, s: Statement) -> bool:
        """Whether the statement writes to a parameter, or uses a learning rate."""
        words = re.findall(r"\w+", " ".join(self.names))
        writes = any(re.findall(r"\w+", name)[-1] in words for name in s.assigned)
        return writes or (self.case.problem.is_step and bool(RATE.search(s.text(s.node))))

    def next_change(self, influences: dict[Statement, set[str]], known: list[Change]) -> Found | None:
        """The best edit of the first round in which one is whole. Failing that, the best of any round."""
        right = self.right(known, before := self.trial.slopes(known))
        wrong = self.names - right
        best: list[Found] = []
        free = {s: x for s, x in influences.items() if s.is_free_of(known)}
        for round_, suspects in schedule(free, wrong, self.kind):
            ranks = {}
            is_a_move = round_ is reorderings
            # To move any statement but an update past its readers would only be a way to delete it.
            for s in filter(self.is_an_update, suspects) if is_a_move or round_ is saved_copies else suspects:
                moved = wrong & (influences[s] or wrong)  # any other became right only by another rate
                for change, slopes in self.candidates(s, round_, known, before, wrong):
                    now = self.right([*known, change], slopes, len(right))
                    is_better = (
                        now > right and bool(now & moved) and not changes_the_rate(right, before, slopes)
                    )
                    # An update that comes too early is moved even if another mistake hides the gain.
                    is_early = (
                        is_a_move
                        and self.case.problem.reads_an_update
                        and now >= right
                        and has_changed(before, slopes)
                    )
                    if (is_better or is_early) and self.trial.keeps_the_loss([*known, change]):
                        is_most = 2 * len(now & moved) > len(moved)
                        found = Found(change, frozenset(now), is_better and (is_most or is_a_move))
                        is_blind = not influences[s] and not s.holds_several()
                        ranks[found] = -len(now), is_blind, *self.drawbacks(s, change)
            proven = (
                f
                for f in sorted(ranks, key=ranks.__getitem__)[:8]
                if self.is_proven([*known, f.change], f.right)
            )
            best += itertools.islice(proven, 1)
            if best and (best[-1].is_whole or is_a_move):
                return best[-1]
        return max(best, key=lambda found: len(found.right), default=None)

    def find(self) -> tuple[list[Change], frozenset[str]]:
        """Changes, one for each mistake, and the names of the gradients that are right with them all."""
        influences = self.influences()
        found: list[Found] = []
        while len(found) < MOST_EDITS and not (found and found[-1].right == self.names):
            if (more := self.next_change(influences, [each.change for each in found])) is None:
                break
            found.append(more)
            self.deadline += self.seconds / 4
        while found and not found[-1].is_whole:  # its line may be right, and only hide the mistake
            found.pop()
        changes = [each.change for each in found]
        right = found[-1].right if found else frozenset()
        for each in found:
            rest = [change for change in changes if change is not each.change]
            if not each.is_whole and self.is_proven(rest, right):  # the proof does not need it
                changes = rest
        return [change.tidied() for change in changes], right
