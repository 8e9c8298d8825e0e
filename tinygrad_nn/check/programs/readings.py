"""A training step and one of its losses, as the cost and the derivation that `verify` takes."""

import contextlib
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from unittest.mock import patch

import numpy as np

from ...capture.instructions import Stop
from ...capture.taps import Site
from ...engine import Array
from ..gradients import distance
from ..judging import largest
from ..problem import ITERATION, Inputs, Problem
from ..report import listed
from ..user_code import Function
from .losses import Loss
from .state import Parameter, Values
from .step import Iteration, Step, random_values
from .updates import CHANGES_A_GRADIENT, Named, Source, source_of, unscaled_sources

TRIED = 50  # runs of a statement, after which one that has changed no parameter is taken to be no update
LONG = 5000  # reports in one step, above which the engine would take too long to follow it


class Reading:
    """One way to understand a step. Its inputs are the values of the step's parameters, by name.

    It `runs_twice` for a loop that ends with its forward pass: the second run uses the results of the first.
    """

    followed_attributes = ("step",)

    def __init__(self, step: Step, loss: Loss, runs_twice: bool = False) -> None:
        self.step, self.loss, self.runs_twice = step, loss, runs_twice or bool(step.warm_up)
        self.assignments = [site for site in step.base.counts if site.kind[0] != "-"]
        self.update_sites: set[Site] = set()
        self.start = self.random_start()
        self.halved = self.start | {p.name: self.start[p.name] / 2 for p in step.parameters}
        self.ends: set[tuple[Site, int]] = set()  # of the steps, if one iteration makes several
        self.find_updates()

    def first_runs(self, values: Values) -> list[Function]:
        """The listener for the first of two runs, which undoes its updates. A single run has none."""
        return [functools.partial(self.undo_update, values)] if self.runs_twice else []

    def by_parameter(self, inputs: Inputs) -> Values:
        """The parameters' values. The step is also set to the iteration that the inputs name."""
        self.step.iteration = inputs[ITERATION]
        return {p: inputs[p.name] for p in self.step.parameters}

    def undo_update(self, values: Values, site: Site, _: object = None) -> None:
        if site in self.update_sites:
            for parameter, x in values.items():
                parameter.put(x)

    def value(self, inputs: Inputs, is_held: bool = False) -> Array:
        """The loss. If the parameters are `is_held`, each update is undone at once."""
        terms: list[Array] = []
        values = self.by_parameter(inputs)
        loss = self.loss

        def listener(site: Site, reported: tuple[Array, ...]) -> None:
            if site == loss.site:
                terms.append(loss.term(*reported))
                if len(terms) == self.step.base.counts[site] and not is_held:
                    raise Stop  # the backward pass is not needed
            elif is_held:
                self.undo_update(values, site)

        with self.step.running(
            values, *self.first_runs(values), listener, only={loss.site, *self.update_sites}
        ):
            return sum(terms[1:], terms[0]) if loss.is_summed else terms[-1]

    def updates(
        self, inputs: Inputs, wanted: Iterable[Site] = (), is_held: bool = False
    ) -> tuple[Inputs, Named]:
        """What the step subtracts from each parameter, and the arrays of their sizes that these sites name.

        If an iteration makes several steps, each starts from the same values, and their updates are added.
        If the parameters are `is_held`, so does each single update.
        """
        named: Named = {}
        values = self.by_parameter(inputs)
        counts: Counter[Site] = Counter()
        wanted = set(wanted)
        sizes = set(map(np.size, values.values()))
        totals = dict.fromkeys(values, 0)

        def listener(site: Site, reported: tuple[Array, ...]) -> None:
            x = reported[0]
            counts[site] += 1
            if site in wanted and isinstance(x, np.ndarray | float) and np.size(x) in sizes:
                named[site, counts[site]] = np.array(x, float)
                if np.size(x) > 1000:  # a sum over a long sequence would fill the memory
                    named.pop((site, counts[site] - 50), None)
            if is_held or (site, counts[site]) in self.ends:
                for p, old in values.items():
                    totals[p] += old - p.get()
                    p.put(old)

        with self.step.running(values, *self.first_runs(values), listener, only=wanted | self.update_sites):
            return {p.name: x - p.get() + totals[p] for p, x in values.items()}, named

    def find_updates(self) -> None:
        """A step has ended if every parameter is updated, and a loss or a residual is computed again."""
        values = self.by_parameter(self.start)
        counts: Counter[Site] = Counter()
        updated: dict[Parameter, tuple[Site, int]] = {}  # the latest last

        def listener(site: Site, _: object) -> None:
            counts[site] += 1
            if counts[site] > 1 and len(updated) == len(values) and np.any(self.step.moved.get(site)):
                self.ends.add(updated.popitem()[1])
                updated.clear()
            may_update = site.kind != "-" and (counts[site] < TRIED or site in self.update_sites)
            if may_update:
                for parameter, x in values.items():
                    if not np.array_equal(parameter.get(), x):
                        self.update_sites.add(site)
                        updated.pop(parameter, None)
                        updated[parameter] = site, counts[site]
                        parameter.put(x)

        with self.step.running(values, listener):
            pass

    def random_start(self) -> Inputs:
        """Random parameters, as large as they can be while no unit saturates. Zeros would hide mistakes."""
        drawn = random_values(self.step.parameters)
        first = {ITERATION: self.step.first_iteration}
        starts = [{p.name: x * 0.3**k for p, x in drawn.items()} | first for k in range(12)]
        most = 2 * abs(self.value(starts[-1])) + 1
        return next((x for x in starts if abs(self.value(x)) <= most), starts[0])

    def sources(self) -> dict[str, Source]:
        """The named array that each update follows. Small arrays could follow by chance at one point."""
        rng, values, points = np.random.default_rng(0), self.by_parameter(self.start), [self.start]
        while len(points) * min(map(np.size, values.values())) < 6:
            points.append(self.start | {p.name: x * rng.uniform(-1, 1, x.shape) for p, x in values.items()})
        updates, named = zip(*(self.updates(point, self.assignments) for point in points), strict=True)

        def joined(runs: Sequence[dict[Any, Array]], key: object) -> Array:
            return np.concatenate([run.get(key, np.nan) for run in runs], axis=None)

        flat = {key: joined(named, key) for key in named[0]}
        found = {
            name: source_of(name, joined(updates, name), joined(points, name), flat) for name in updates[0]
        }
        return {name: source for name, source in found.items() if source}

    def iterations(self) -> Iterator[Iteration]:
        """The first iteration, and then others that run the same statements on other examples."""
        step = self.step
        losses = [self.value(self.start)]
        values = self.by_parameter(self.start)
        counts = step.outcome(values)[0].counts
        yield step.first_iteration
        for iteration in step.other_iterations():
            with contextlib.suppress(Exception):
                loss = self.value(self.start | {ITERATION: iteration})
                run, moved = step.outcome(values)
                is_finite = np.isfinite(loss + sum(map(np.sum, moved.values())))
                if is_finite and run.counts == counts and loss not in losses:
                    losses.append(loss)
                    yield iteration

    def is_stale(self, updates: Inputs) -> bool:
        """Whether an update ignores the parameters, because it uses an earlier iteration's forward pass."""
        halved = self.updates(self.halved)[0]
        return any(largest(x - halved[name]) < 1e-11 * largest(x) for name, x in updates.items())

    def without_the_residual(self, inputs: Inputs) -> Inputs:
        """The part of the updates that is left if the prediction is exactly right."""
        with patch.object(self.step, "silenced", self.loss.site):
            return self.updates(inputs)[0]

    def has_weight_decay(self) -> bool:
        """Whether that part only shrinks the parameters, which an inferred loss cannot account for."""
        first, second = (
            np.hstack([np.ravel(x / point[name]) for name, x in self.without_the_residual(point).items()])
            for point in (self.start, self.halved)
        )
        return bool(first.min() >= 0 < first.max()) and np.allclose(first, second)

    def is_an_average(self, p: Parameter, loss: Array) -> bool:
        """Whether it reaches the loss only through the update, as an optimiser's average does."""
        return not p.is_weight and self.value(self.start | {p.name: self.halved[p.name]}, True) == loss

    def problems(self) -> Iterator[tuple[Problem, Inputs]]:
        """The gradients are the updates themselves, or the arrays behind them."""
        value = self.value(self.start, True)
        updates, named = self.updates(self.start, self.assignments)
        is_flat = not abs(value - self.value(self.halved, True)) > 1e-12  # any update fits a constant loss
        if is_flat or all(np.allclose(x, 0, atol=1e-14) for x in updates.values()):
            return
        is_late = bool(value != self.value(self.start))
        if is_late and (averages := [p for p in self.step.parameters if self.is_an_average(p, value)]):
            self.step.parameters = [p for p in self.step.parameters if p not in averages]
            self.step.at_rest += averages
            yield from Reading(self.step, self.loss).problems()
            return
        may_run_twice = is_late and not self.runs_twice
        sign = -1 if value < 0 and re.search("likelihood|`ll`", self.loss.words) else 1
        sources = self.sources()
        iterations = list(itertools.islice(self.iterations(), 3))

        held = self.updates(self.start, is_held=True)[0]
        reads_an_update = any(distance(held[name], x) > 1e-6 for name, x in updates.items())
        has_decay = self.loss.site.kind == "-" and self.has_weight_decay()

        def the_loss(**inputs: Array) -> Array:
            return sign * self.value(inputs, is_late)

        def by_updates(**inputs: Array) -> Inputs:
            decay = self.without_the_residual(inputs) if has_decay else {}
            return {name: x - decay.get(name, 0) for name, x in self.updates(inputs)[0].items()}

        def by_names(**inputs: Array) -> Inputs:
            named = self.updates(inputs, (source.site for source in sources.values()))[1]
            return {name: x.sign * named[x[:2]].reshape(inputs[name].shape) for name, x in sources.items()}

        ways = [by_names, by_updates]
        has_a_norm = any(CHANGES_A_GRADIENT.search(site.text()) for site in self.step.base.counts)
        # A single number may rise with an update by chance. That counts only behind an optimiser.
        if all(
            x.is_proportional or (updates[name].size == 1 and not has_a_norm) for name, x in sources.items()
        ):
            sources = unscaled_sources(updates, named) if has_a_norm else {}
            ways = ways[::-1]
        if len(sources) != len(updates):
            ways = [by_updates]
        if may_run_twice and self.is_stale(updates):
            ways = []
        for by_hand in ways:
            problem = Problem(the_loss, by_hand)
            problem.cost_name = self.loss.words
            problem.hand_name = "The training step"
            problem.is_step = problem.has_factor = problem.keeps_scale = True
            problem.blocks, problem.is_late, problem.iterations = [self.step.body], is_late, [*iterations]
            problem.reads_an_update = reads_an_update
            problem.is_long = self.step.base.counts.total() > LONG
            problem.subject = f"{listed(list(updates))} against {self.loss.words}"
            problem.notes = ["An inferred loss has no penalty, so the weight decay was left out."] * has_decay
            if by_hand is by_names:
                names = listed(list({f"`{source.site.name}`": None for source in sources.values()}))
                problem.notes = [f"The gradients were read from {names}, from which the updates are made."]
            yield problem, self.start
        if may_run_twice:
            yield from Reading(self.step, self.loss, runs_twice=True).problems()
