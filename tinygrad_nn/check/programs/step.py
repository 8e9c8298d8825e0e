"""One iteration of a running loop, which is run again and again from the same state with other parameters."""

from __future__ import annotations

import contextlib
import re
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...capture.editing import LoopBody
from ...capture.instructions import Stop
from ...capture.taps import Site
from ...engine import Array
from ..diagnosis.factors import is_multiple
from ..problem import Inputs, Problem
from ..report import listed
from ..user_code import Randomness
from .losses import Loss, inferred_losses, own_losses, rank_of
from .state import Parameter, State, grouped, is_real
from .updates import Source, source_of

WEIGHT = re.compile(r"(?<![a-z])([wbu]\w{0,3}|theta|weight\w*|bias\w*|coef\w*)\d*(?![a-z])", re.IGNORECASE)
CARRIED = re.compile(r"prev|state|veloc|moment|(?<![a-z])v_?d?[wb]|total|sum|loss|cost|err", re.IGNORECASE)
SLOW = 0.01  # seconds for one step, above which its data set is cut


class Run:
    """What the taps reported during one run of the step. `sums` holds each site's total for each operand."""

    def __init__(self, step: Step) -> None:
        self.step, self.counts = step, Counter[Site]()
        self.sums: dict[Site, Array] = {}
        self.written: set[int] = set()

    def on_tap(self, site: Site, values: tuple[Any, ...]) -> None:
        self.counts[site] += 1
        if site.kind == "+=" or site.name.endswith("]"):
            self.written.add(id(values[0]))
        if site.kind[0] == "-" or rank_of(site, self.step.chosen) is not None:
            with contextlib.suppress(TypeError, ValueError):
                sums = np.array([(np.asarray(x, float) ** 2).sum() for x in values])
                self.sums[site] = self.sums.pop(site, 0) + sums


class Step:
    """`parameters` is empty unless the iteration updates something on which a loss or a residual depends."""

    def __init__(self, body: LoopBody, modules: list[dict[str, Any]], chosen: str | None) -> None:
        self.body, self.chosen, self.randomness = body, chosen, Randomness(body.function)
        self.roots = [
            body.variables,
            *(variables for variables in modules if variables is not body.variables),
        ]
        self.function = body.function  # `capture` follows this, to let the engine into the step
        self.listener: Any = None
        self.state = self.first_state = State(self.roots)
        self.parameters: list[Parameter] = []
        self.at_rest: list[Parameter] = []  # an optimiser's averages, which are set to zero

    followed_attributes = ("function",)

    @contextlib.contextmanager
    def running(self, values: dict[Parameter, Array], listener: Any) -> Iterator[None]:
        """Runs the step with these values. Until the block ends, the state is as the step left it."""
        try:
            for parameter, x in ({p: 0 * p.start for p in self.at_rest} | values).items():
                parameter.put(x)
            self.listener = listener
            with self.randomness, contextlib.suppress(Stop):
                self.function()
            self.listener = None
            yield
        finally:
            self.listener = None
            self.state.restore()

    def observe(self, values: dict[Parameter, Array]) -> tuple[Run, list[Parameter]]:
        """Runs it, and returns what it reported and all that it changed or wrote to."""
        run, state = Run(self), self.state
        with self.running(values, run.on_tap):
            state.settle() if not values else None
            reals = [path for path, x in state.leaves.items() if is_real(x)]
            changed = [p for p in reals if state.has_changed(p) or id(state.leaves[p]) in run.written]
            return run, grouped(state, changed) if run.sums else []

    def find_parameters(self) -> None:
        """A parameter moves a loss or a residual, and keeps most of its value from one step to the next."""
        start = time.perf_counter()
        self.base, changed = self.observe({})
        rng = np.random.default_rng(0)
        if time.perf_counter() - start > SLOW and changed:
            changed = self.cropped(changed)
        points = {p: np.where(np.isfinite(p.start), p.start, 0) for p in changed}
        # At zero weights, a change to the first layer would not reach the loss.
        drawn = {
            p: rng.normal(size=p.start.shape) * 0.1 / max(p.start.shape, default=1) ** 0.5 for p in changed
        }
        points |= {p: drawn[p] for p in changed if WEIGHT.search(p.name) or not np.any(points[p])}

        def outcome(values: dict[Parameter, Array], p: Parameter) -> tuple[Run, Array]:
            run = Run(self)
            with self.running(values, run.on_tap):
                return run, p.get()

        self.moved: dict[Site, Array] = {}
        for p in changed:
            with contextlib.suppress(Exception):
                nudge = drawn[p] / 100
                (before, old), (after, new) = outcome(points, p), outcome(points | {p: points[p] + nudge}, p)
                moved = {
                    site: x != after.sums.get(site, x)
                    for site, x in before.sums.items()
                    if np.isfinite(x).all()
                }
                is_kept = abs(np.vdot(new - old, nudge) / np.vdot(nudge, nudge)) > 0.5
                feeds = [
                    site
                    for site in moved
                    if moved[site].any() and p.paths[0][-1] not in re.findall(r"\w+", site.name)
                ]
                if feeds and (is_kept or WEIGHT.search(p.name)) and not CARRIED.search(p.name):
                    self.parameters.append(p)
                    self.moved |= {site: moved[site] | self.moved.get(site, False) for site in moved}
                elif is_kept or not feeds or CARRIED.search(p.name):
                    self.at_rest.append(p)

    def cropped(self, changed: list[Parameter]) -> list[Parameter]:
        """Cuts the longest axis of the data, unless the step then fails. Returns what it changes now."""
        shapes = [np.shape(x) for x in self.state.leaves.values() if isinstance(x, np.ndarray)]
        widths = {n for p in changed if WEIGHT.search(p.name) for n in p.start.shape}
        used = [n for p in changed for n in p.start.shape if n not in widths] + [n for s in shapes for n in s]
        for count in sorted({n for n in used if n > 64} - widths, reverse=True)[:4]:
            self.state.crop(count)
        try:
            self.state = State(self.roots)
            self.base, changed = self.observe({})
        except Exception:
            self.state = self.first_state
            self.state.restore()
        return changed

    def losses(self, sources: list[str]) -> list[Loss]:
        """The step's own losses, and then those that can be inferred."""
        sites = [site for site in self.base.sums if np.any(self.moved.get(site))]
        found = list(own_losses([site for site in sites if site.kind[0] != "-"], self.chosen))
        residuals = [site for site in sites if site.kind[0] == "-" and self.moved[site].sum() == 1]
        order = list(self.base.counts)
        for site in sorted(residuals, key=order.index)[:2] if self.chosen is None else ():
            found += inferred_losses(site, int(self.moved[site][1]), sources)
        return found

    def by_parameter(self, inputs: Inputs) -> dict[Parameter, Array]:
        return {p: inputs[p.name] for p in self.parameters}

    def value(self, loss: Loss, inputs: Inputs, is_held: bool) -> Array:
        """The loss. If the parameters are `is_held`, each update is undone at once."""
        terms, values = list[Array](), self.by_parameter(inputs)

        def listener(site: Site, reported: tuple[Any, ...]) -> None:
            if site == loss.site:
                terms.append(loss.term(*reported))
                if len(terms) == self.base.counts[site] and not is_held:
                    raise Stop  # the backward pass is not needed
            elif is_held and site in self.update_sites:
                for parameter, x in values.items():
                    parameter.put(x)

        with self.running(values, listener):
            return sum(terms[1:], terms[0]) if loss.is_summed else terms[-1]

    def updates(self, inputs: Inputs) -> tuple[Inputs, dict[tuple[Site, int], Array]]:
        """What the step subtracts from each parameter, and the arrays of their sizes that it names."""
        named: dict[tuple[Site, int], Array] = {}
        counts, sizes = Counter[Site](), {p.start.size for p in self.parameters}

        def listener(site: Site, reported: tuple[Any, ...]) -> None:
            if (
                site.kind[0] != "-"
                and isinstance(x := reported[0], np.ndarray | float)
                and np.size(x) in sizes
            ):
                counts[site] += 1
                named[site, counts[site]] = np.array(x, float)

        values = self.by_parameter({name: np.asarray(x) for name, x in inputs.items()})
        with self.running(values, listener):
            return {p.name: values[p] - p.get().reshape(values[p].shape) for p in self.parameters}, named

    def find_update_sites(self, inputs: Inputs) -> None:
        values, self.update_sites = self.by_parameter(inputs), set[Site]()

        def listener(site: Site, _: object) -> None:
            if site.kind != "-" and (
                moved := [p for p, x in values.items() if not np.array_equal(p.get(), x)]
            ):
                self.update_sites.add(site)
                for parameter in moved:
                    parameter.put(values[parameter])

        with self.running(values, listener):
            return

    def start_for(self, loss: Loss) -> Inputs:
        """Random parameters, as large as they can be while no unit saturates. Zeros would hide mistakes."""
        rng = np.random.default_rng(1)
        shapes = {p.name: p.start.shape for p in self.parameters}
        drawn = {
            name: rng.uniform(-1, 1, shape) * min(1, 2 / max(shape, default=1) ** 0.5)
            for name, shape in shapes.items()
        }
        starts = [{name: x * 0.3**k for name, x in drawn.items()} for k in range(12)]
        chance = abs(self.value(loss, starts[-1], False))
        return next((x for x in starts if abs(self.value(loss, x, False)) <= 1.5 * chance), starts[0])

    def problems(self, loss: Loss) -> Iterator[tuple[Problem, Inputs]]:
        """The step as a cost and its gradients: by the updates, and then by the arrays behind them."""
        inputs = self.start_for(loss)
        self.find_update_sites(inputs)
        is_late = bool(self.value(loss, inputs, True) != self.value(loss, inputs, False))
        updates, named = self.updates(inputs)
        sources = {name: source_of(update, inputs[name], named) for name, update in updates.items()}

        def cost(**inputs: Array) -> Array:
            return self.value(loss, inputs, is_late)

        def by_updates(**inputs: Array) -> Inputs:
            return self.updates(inputs)[0]

        def by_names(**inputs: Array) -> Inputs:
            named = self.updates(inputs)[1]
            return {name: read(source, named).reshape(inputs[name].shape) for name, source in sources.items()}

        def read(source: Source | None, named: dict[tuple[Site, int], Array]) -> Array:
            assert source is not None
            return source.sign * named[source[:2]]

        is_plain = not all(sources.values()) or all(
            is_multiple(updates[name], x) for name, x in by_names(**inputs).items()
        )
        for by_hand in [by_updates] + [by_names] * (not is_plain):
            problem = Problem(cost, by_hand)
            problem.is_step = problem.has_factor = problem.keeps_scale = True
            problem.blocks, problem.is_late = [self.body], is_late
            problem.subject = f"{listed([p.name for p in self.parameters])} against {loss.words}"
            if by_hand is by_names:
                names = listed([f"`{source.site.name}`" for source in sources.values() if source])
                problem.notes = [f"The updates are not multiples of the gradients, so {names} were checked."]
            yield problem, inputs
