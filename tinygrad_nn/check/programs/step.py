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
from ..diagnosis.statements import RATE
from ..problem import Inputs, Problem
from ..report import listed
from ..user_code import Randomness
from .losses import Loss, inferred_losses, is_a_loss, own_losses
from .state import Parameter, State, grouped, is_real
from .updates import source_of

# These are carried from one step to the next, and are no parameters.
CARRIED = re.compile(
    r"prev|state|veloc|moment|running|(?<![a-z])v_?d?[wb]|total|sum|loss|cost|err|^(h|cell|hidden)0?$",
    re.IGNORECASE,
)
SLOW = 0.01  # seconds for one step, above which its data set is cut
LONG = 5000  # reports in one step, above which the engine would take too long to follow it


def random_values(parameters: list[Parameter]) -> dict[Parameter, Array]:
    """Values of the size with which a layer is usually started."""
    rng = np.random.default_rng(1)
    widths = {p: max((4, *p.start.shape)) for p in parameters}
    return {p: rng.uniform(-2, 2, p.start.shape) / width**0.5 for p, width in widths.items()}


def is_a_view(x: Array, arrays: list[Array]) -> bool:
    return getattr(x, "base", None) is not None and any(np.may_share_memory(x, y) for y in arrays)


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
        if site.kind[0] == "-" or is_a_loss(site, self.step.chosen):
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
        self.batches: dict[Site, object] = {}  # what each call of `next` gave first
        self.state = self.first_state = State(self.roots)
        self.parameters: list[Parameter] = []
        self.at_rest: list[Parameter] = []  # an optimiser's averages, which are set to zero
        self.moved: dict[Site, Array] = {}  # whether the parameters move each operand there

    followed_attributes = ("function",)

    def close(self) -> None:
        self.first_state.restore()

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

    def observe(self) -> tuple[Run, list[Parameter]]:
        """Runs it, and returns what it reported and all that it changed or wrote to."""
        run, state = Run(self), self.state
        with self.running({}, run.on_tap):
            state.settle()
            if not run.sums:
                return run, []
            reals = [path for path, x in state.leaves.items() if is_real(x)]
            changed = [p for p in reals if state.has_changed(p) or id(state.leaves[p]) in run.written]
            # A batch may be a view of the data, which a change to it would change too.
            ids = {id(state.leaves[p]) for p in changed}
            data = [x for x in state.leaves.values() if isinstance(x, np.ndarray) and id(x) not in ids]
            own = [p for p in changed if not is_a_view(state.leaves[p], data)]
            return run, grouped(state, own, self.body.counters)

    def find_parameters(self) -> None:
        """A parameter moves a loss or a residual, and keeps most of its value from one step to the next."""
        start = time.perf_counter()
        self.base, changed = self.observe()
        if not changed:
            return
        if time.perf_counter() - start > SLOW:
            changed = self.cropped(changed)
        drawn = {p: x / 10 for p, x in random_values(changed).items()}
        # At zero weights, a change to the first layer would not reach the loss.
        points = {p: np.nan_to_num(p.start) if p.start.any() else abs(drawn[p]) for p in changed}
        points |= {p: drawn[p] for p in changed if p.is_weight}
        before, unmoved = self.outcome(points)

        def nudged(chosen: list[Parameter]) -> Iterator[tuple[Parameter, Run]]:
            """Those of which a part of the nudge is left after the step, with what that run reported."""
            run, moved = self.outcome(points | {p: points[p] + drawn[p] / 100 for p in chosen})
            for p in chosen:
                share = np.vdot(moved[p] - unmoved[p], drawn[p]) / np.vdot(drawn[p], drawn[p] / 100)
                if p.is_weight or not (abs(share) < 0.05 or RATE.search(p.name)):
                    yield p, run

        # One run with all of them nudged leaves few to try alone.
        kept = dict(each for p, _ in nudged(changed) for each in nudged([p]))
        # An update, W - step, is a difference too, but it is no residual.
        names = "|".join(re.escape(name) for p in kept for name in p.variables)
        update = re.compile(rf"(^|, )(\S+ \* )?[\w.]*\b({names})(\[.*])?(,|$)")
        sums = {
            site: x for site, x in before.sums.items() if site.kind != "-" or not update.search(site.name)
        }
        for p, run in kept.items():
            effects = {site: np.abs(x - run.sums.get(site, x)) > 0 for site, x in sums.items()}
            if not CARRIED.search(p.name) and any(map(np.any, effects.values())):
                self.parameters.append(p)
                self.moved |= {site: x | self.moved.get(site, False) for site, x in effects.items()}
            elif p.start.ndim or CARRIED.search(p.name):
                self.at_rest.append(p)

    def outcome(self, values: dict[Parameter, Array]) -> tuple[Run, dict[Parameter, Array]]:
        """What a run from these values reports, and what it leaves in their place."""
        run = Run(self)
        with self.running(values, run.on_tap):
            return run, {p: p.get() for p in values}

    def cropped(self, changed: list[Parameter]) -> list[Parameter]:
        """Cuts the longest axis of the data, unless the step then fails. Returns what it changes now."""
        shapes = [np.shape(x) for x in self.state.leaves.values() if isinstance(x, np.ndarray)]
        widths = {n for p in changed if p.is_weight for n in p.start.shape}
        used = [n for p in changed for n in p.start.shape if n not in widths] + [n for s in shapes for n in s]
        for count in sorted({n for n in used if n > 64} - widths, reverse=True)[:4]:
            self.state.crop(count)
        try:
            self.state = State(self.roots)
            self.base, changed = self.observe()
        except Exception:
            self.state = self.first_state
            self.state.restore()
        return changed

    def losses(self, source: str) -> tuple[list[Loss], list[Loss]]:
        """The step's own losses, and those that can be inferred."""
        sites = [site for site in self.base.sums if np.any(self.moved.get(site))]
        own = list(own_losses([site for site in sites if site.kind[0] != "-"], self.chosen))
        residuals = [
            s for s in self.base.counts if s in sites and s.kind[0] == "-" and sum(self.moved[s]) == 1
        ]
        inferred = [loss for s in residuals[:2] for loss in inferred_losses(s, int(self.moved[s][1]), source)]
        return own, [] if self.chosen else inferred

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
            return {p.name: values[p] - p.get() for p in self.parameters}, named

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
        drawn = random_values(self.parameters)
        starts = [{p.name: x * 0.3**k for p, x in drawn.items()} for k in range(12)]
        most = 2 * abs(self.value(loss, starts[-1], False)) + 1
        return next((x for x in starts if abs(self.value(loss, x, False)) <= most), starts[0])

    def problems(self, loss: Loss) -> Iterator[tuple[Problem, Inputs]]:
        """The step as a cost and its gradients: by the updates, and then by the arrays behind them."""
        inputs = self.start_for(loss)
        self.find_update_sites(inputs)
        value = self.value(loss, inputs, True)
        is_late = bool(value != self.value(loss, inputs, False))
        updates, named = self.updates(inputs)
        if not np.isfinite(value) or all(np.allclose(x, 0, atol=1e-14) for x in updates.values()):
            return
        sources = {name: source_of(update, inputs[name], named) for name, update in updates.items()}
        sign = -1 if value < 0 and re.search("likelihood|`ll`", loss.words) else 1

        def the_loss(**inputs: Array) -> Array:
            return sign * self.value(loss, inputs, is_late)

        def by_updates(**inputs: Array) -> Inputs:
            return self.updates(inputs)[0]

        def by_names(**inputs: Array) -> Inputs:
            named = self.updates(inputs)[1]
            return {k: s.sign * named[s[:2]].reshape(inputs[k].shape) for k, s in sources.items() if s}

        is_plain = not all(sources.values()) or all(
            map(is_multiple, updates.values(), by_names(**inputs).values())
        )
        for by_hand in [by_updates] if is_plain else [by_updates, by_names]:
            problem = Problem(the_loss, by_hand)
            problem.cost_name, problem.hand_name = loss.words, "The training step"
            problem.is_step = problem.has_factor = problem.keeps_scale = True
            problem.blocks, problem.is_late = [self.body], is_late
            problem.is_long = self.base.counts.total() > LONG
            problem.subject = f"{listed(list(inputs))} against {loss.words}"
            if by_hand is by_names:
                names = listed([f"`{source.site.name}`" for source in sources.values() if source])
                problem.notes = [f"The updates are not multiples of the gradients, so {names} were checked."]
            yield problem, inputs
