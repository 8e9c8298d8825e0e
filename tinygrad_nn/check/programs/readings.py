"""A training step and one of its losses, as the cost and the derivation that `verify` takes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from ...capture.instructions import Stop
from ...capture.taps import Site
from ...engine import Array
from ..diagnosis.factors import is_multiple
from ..problem import Inputs, Problem
from ..report import listed
from .losses import Loss
from .state import Parameter
from .step import Step, random_values
from .updates import CHANGES_A_GRADIENT, Named, source_of, unscaled_sources

LONG = 5000  # reports in one step, above which the engine would take too long to follow it


class Reading:
    """One way to understand a step. Its inputs are the values of the step's parameters, by name."""

    followed_attributes = ("step",)

    def __init__(self, step: Step, loss: Loss) -> None:
        self.step, self.loss = step, loss
        self.start = self.random_start()
        self.update_sites = self.find_update_sites()

    def by_parameter(self, inputs: Inputs) -> dict[Parameter, Array]:
        return {p: inputs[p.name] for p in self.step.parameters}

    def value(self, inputs: Inputs, is_held: bool = False) -> Array:
        """The loss. If the parameters are `is_held`, each update is undone at once."""
        terms, values, loss = list[Array](), self.by_parameter(inputs), self.loss

        def listener(site: Site, reported: tuple[Array, ...]) -> None:
            if site == loss.site:
                terms.append(loss.term(*reported))
                if len(terms) == self.step.base.counts[site] and not is_held:
                    raise Stop  # the backward pass is not needed
            elif is_held and site in self.update_sites:
                for parameter, x in values.items():
                    parameter.put(x)

        with self.step.running(values, listener):
            return sum(terms[1:], terms[0]) if loss.is_summed else terms[-1]

    def updates(self, inputs: Inputs) -> tuple[Inputs, Named]:
        """What the step subtracts from each parameter, and the arrays of their sizes that it names."""
        named: Named = {}
        values, counts = self.by_parameter(inputs), Counter[Site]()
        sizes = set(map(np.size, values.values()))

        def listener(site: Site, reported: tuple[Array, ...]) -> None:
            x = reported[0]
            if site.kind[0] != "-" and isinstance(x, np.ndarray | float) and np.size(x) in sizes:
                counts[site] += 1
                named[site, counts[site]] = np.array(x, float)

        with self.step.running(values, listener):
            return {p.name: x - p.get() for p, x in values.items()}, named

    def find_update_sites(self) -> set[Site]:
        values, sites = self.by_parameter(self.start), set()

        def listener(site: Site, _: object) -> None:
            for parameter, x in values.items():
                if site.kind != "-" and not np.array_equal(parameter.get(), x):
                    sites.add(site)
                    parameter.put(x)

        with self.step.running(values, listener):
            return sites

    def random_start(self) -> Inputs:
        """Random parameters, as large as they can be while no unit saturates. Zeros would hide mistakes."""
        drawn = random_values(self.step.parameters)
        starts = [{p.name: x * 0.3**k for p, x in drawn.items()} for k in range(12)]
        most = 2 * abs(self.value(starts[-1])) + 1
        return next((x for x in starts if abs(self.value(x)) <= most), starts[0])

    def problems(self) -> Iterator[tuple[Problem, Inputs]]:
        """The gradients are the updates themselves, or the arrays behind them."""
        value, (updates, named) = self.value(self.start, True), self.updates(self.start)
        if not np.isfinite(value) or all(np.allclose(x, 0, atol=1e-14) for x in updates.values()):
            return
        is_late = bool(value != self.value(self.start))
        sign = -1 if value < 0 and re.search("likelihood|`ll`", self.loss.words) else 1
        sources = {
            name: found for name, x in updates.items() if (found := source_of(x, self.start[name], named))
        }

        def the_loss(**inputs: Array) -> Array:
            return sign * self.value(inputs, is_late)

        def by_updates(**inputs: Array) -> Inputs:
            return self.updates(inputs)[0]

        def by_names(**inputs: Array) -> Inputs:
            named = self.updates(inputs)[1]
            return {name: x.sign * named[x[:2]].reshape(inputs[name].shape) for name, x in sources.items()}

        ways = [by_names, by_updates]
        if all(map(is_multiple, updates.values(), by_names(**self.start).values())):
            has_a_norm = any(CHANGES_A_GRADIENT.search(site.text()) for site in self.step.base.counts)
            sources, ways = unscaled_sources(updates, named) if has_a_norm else {}, ways[::-1]
        for by_hand in ways if len(sources) == len(updates) else [by_updates]:
            problem = Problem(the_loss, by_hand)
            problem.cost_name, problem.hand_name = self.loss.words, "The training step"
            problem.is_step = problem.has_factor = problem.keeps_scale = True
            problem.blocks, problem.is_late = [self.step.body], is_late
            problem.is_long = self.step.base.counts.total() > LONG
            problem.subject = f"{listed(list(updates))} against {self.loss.words}"
            if by_hand is by_names:
                names = listed(list({f"`{source.site.name}`": None for source in sources.values()}))
                problem.notes = [f"The gradients were read from {names}, from which the updates are made."]
            yield problem, self.start
