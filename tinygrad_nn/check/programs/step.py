"""One iteration of a running loop, which is run again and again from the same state with other parameters."""

from __future__ import annotations

import contextlib
import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...capture.editing import LoopBody
from ...capture.frames import call_stack, user_locals
from ...capture.instructions import Stop
from ...capture.taps import Site
from ...engine import Array, Shape
from ..diagnosis.factors import is_multiple
from ..diagnosis.statements import RATE
from ..user_code import Randomness
from .losses import Loss, inferred_losses, is_a_loss, last_name, own_losses
from .state import Parameter, State, Values, grouped, is_real

# These are carried from one step to the next, and are no parameters.
CARRIED = re.compile(
    r"^(?!w).*(prev|state|veloc|moment|running|(?<![a-z])v_?d?[wb]|total|sum|loss|cost|err|grad)"
    r"|^(h|cell|hidden|[jl]|[ms]se|n?ll|b?ce|objective|(?-i:e))0?$",
    re.IGNORECASE,
)
PENALTY = re.compile(r"l[12](_\w+)?|lam\w*|lmb\w*|reg\w*|weight_decay|beta", re.IGNORECASE)
# A statement of this form shows a parameter even if a large rate leaves nothing of a nudge.
UPDATE = re.compile(r"[-+]=|(?<!\w)(\S+) *= *\(?\1( *\* *\w+\)?)? *[-+]")
HAS_A_RATE = re.compile(rf"{RATE.pattern}|\.\d+ *\*", re.IGNORECASE)
TIMES_A_RATE = rf"{RATE.pattern} \*|\* [\w.]*{RATE.pattern}"
SCANNED = 300  # iterations among which one with a repeated index is looked for
LATE = 64  # this iteration is checked too, because the first examples of sorted data are all alike
SLOW = 0.01  # seconds for one step, above which its data set is cut
MANY_EXAMPLES = 2000  # more are cut too, because an edit that transposes a column can square their number


def random_values(parameters: list[Parameter]) -> Values:
    """Values of the size with which a layer is usually started."""
    rng = np.random.default_rng(1)
    widths = {p: max((4, *p.start.shape)) for p in parameters}
    return {p: rng.uniform(-2, 2, p.start.shape) / width**0.5 for p, width in widths.items()}


def is_a_view(x: Array, arrays: list[Array]) -> bool:
    return getattr(x, "base", None) is not None and any(np.may_share_memory(x, y) for y in arrays)


class TooSlowError(Exception):
    pass


class Run:
    """What the taps reported during one run of the step. `sums` holds each site's total for each operand."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.seconds = 0.0
        self.counts: Counter[Site] = Counter()
        self.shapes: set[Shape] = {()}
        self.sums: dict[Site, Array] = {}
        self.callers: dict[Site, set[object]] = defaultdict(set)  # the stacks that returned a loss
        self.written: set[int] = set()  # the arrays that were updated in place
        self.indices: list[Array] = []  # `rows`, for an update such as `W[rows] -= g`

    def on_tap(self, site: Site, values: tuple[Any, ...]) -> None:
        self.counts[site] += 1
        if isinstance(values[0], np.ndarray):
            self.shapes.add(values[0].shape)
        if site.kind == "+=":
            self.written |= {id(values[0]), id(getattr(values[0], "base", None))}
            if self.counts[site] == 1 and "[" in site.name:
                named = map(user_locals().get, re.findall(r"\w+", site.name.partition("[")[2]))
                self.indices += [x for x in named if isinstance(x, list | np.ndarray)]
        if site.kind == "return" and is_a_loss(site, self.step.chosen):
            self.callers[site].add(call_stack())
        if site.kind[0] == "-" or is_a_loss(site, self.step.chosen):
            with contextlib.suppress(TypeError, ValueError):
                sums = np.array([(np.asarray(x, float) ** 2).sum() for x in values])
                self.sums[site] = self.sums.pop(site, 0) + sums

    def repeats_an_index(self) -> bool:
        return any(np.unique(x).size < np.size(x) for x in self.indices)


Outcome = tuple[Run, Values]


@dataclass(eq=False)
class Iteration:
    """What chooses the examples for one step: the loop's own variables, and the random generators."""

    variables: dict[str, Any]
    randomness: Randomness


class Step:
    """`parameters` is empty unless the iteration updates something on which a loss or a residual depends."""

    def __init__(self, body: LoopBody, modules: list[dict[str, Any]], chosen: str | None) -> None:
        self.body = body
        self.chosen = chosen
        self.iteration = self.first_iteration = Iteration({}, Randomness(body.function))
        self.roots = [body.variables, *(each for each in modules if each is not body.variables)]
        self.function = body.function  # `capture` follows this, to let the engine into the step
        self.listener: Any = None
        self.warm_up: list[None] = []  # a run with no listener may come before each observed one
        self.most_entries = np.inf
        self.watched: Container[Site] | None = None  # the sites that are reported, or None for all
        self.silenced: Site | None = None  # a difference that is replaced with zero
        self.batches: dict[Site, object] = {}  # what each call of `next` gave first
        self.state = self.first_state = State(self.roots)
        self.parameters: list[Parameter] = []
        self.at_rest: list[Parameter] = []  # an optimiser's averages, which are set to zero
        self.totals: list[Parameter] = []  # arrays to which each iteration only adds
        self.idle: list[str] = []  # weights that this iteration writes to, but neither uses nor moves
        self.moved: dict[Site, Array] = {}  # whether the parameters move each operand there

    followed_attributes = ("function",)

    def close(self) -> None:
        self.first_state.restore()

    def other_iterations(self) -> Iterator[Iteration]:
        """A late iteration, and the fourth, the third and the first, each with random numbers of its own.

        Those that repeat an index come first, because only there does `W[rows] -= g` lose a term.
        """
        with self.first_iteration.randomness:
            values = self.body.first_values(SCANNED if self.base.indices else LATE)
        self.state.restore()
        iterations = []
        randomness = self.first_iteration.randomness
        for variables in values:
            iterations.append(Iteration(variables, randomness := randomness.advanced()))
        deadline = time.monotonic() + 1
        if self.base.indices:
            for iteration in iterations:
                self.iteration = iteration
                with contextlib.suppress(Exception):
                    if time.monotonic() < deadline and self.outcome({})[0].repeats_an_index():
                        yield iteration
        yield from iterations[-1:] + iterations[3:1:-1] + iterations[:1]

    @contextlib.contextmanager
    def running(self, values: Values, *listeners: Any, only: Container[Site] | None = None) -> Iterator[None]:
        """Runs the step from these values, once for each listener. The block sees the state that it left."""
        self.watched = only
        try:
            for self.listener in listeners:
                self.body.variables.update(self.iteration.variables)
                for parameter, x in ({p: 0 * p.start for p in self.at_rest} | values).items():
                    parameter.put(x)
                with self.iteration.randomness, contextlib.suppress(Stop):
                    self.function()
            self.listener = None
            yield
        finally:
            self.listener = None
            self.state.restore()

    def observe(self) -> tuple[Run, list[Parameter]]:
        """Runs it, and returns what it reported and all that it changed or wrote to."""
        run = Run(self)
        state = self.state
        start = time.thread_time()
        with self.running({}, run.on_tap):
            run.seconds = time.thread_time() - start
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

    def find_parameters(self, most_seconds: float) -> None:
        """A parameter moves a loss or a residual, and keeps most of its value from one step to the next.

        Raises TooSlowError if one run of the step takes more than `most_seconds` of processor time.
        """
        self.base, changed = self.observe()
        if not changed:
            return
        if self.base.seconds > SLOW or any(n > MANY_EXAMPLES for shape in self.base.shapes for n in shape):
            changed = self.cropped(changed)
        if self.base.seconds > most_seconds:
            raise TooSlowError(
                f"One iteration of the loop at line {self.body.first} takes {self.base.seconds:.1f} s. "
                "A check needs hundreds, so make the model or the data smaller, or raise --time-limit."
            )
        self.most_entries = 20 * max(100_000, *map(math.prod, self.base.shapes))
        drawn = {p: x / 10 for p, x in random_values(changed).items()}
        # At zero weights, a change to the first layer would not reach the loss.
        points = {p: np.where(p.start == 0, abs(drawn[p]), np.nan_to_num(p.start)) for p in changed}
        points |= {p: drawn[p] for p in changed if p.is_weight}
        self.classify(points, drawn)
        # A ReLU may be off at one point. It is then on where the weights have the opposite signs.
        if unused := [p for p in changed if p.is_weight and p not in self.parameters]:
            self.at_rest = [p for p in self.at_rest if not p.is_weight]
            self.idle = []
            self.classify({p: -x if p.is_weight else x for p, x in points.items()}, drawn, unused)
        if unused and not self.parameters:  # the loss may use the previous iteration's forward pass
            self.warm_up = [None]
            self.at_rest = []
            self.classify({p: points[p] for p in unused}, drawn)

    def classify(self, points: Values, drawn: Values, only: Sequence[Parameter] = ()) -> None:
        """Adds each candidate to `parameters`, to `at_rest` or to neither, by what a nudge to it does."""
        before, unmoved = self.outcome(points)

        def nudged(chosen: list[Parameter]) -> Iterator[tuple[Parameter, Outcome]]:
            """Those of which a part of the nudge is left after the step, with the outcome of that run."""
            # A nudge to a weight moves all else, so it would hide what is left of the other nudges.
            nudges = {p: points[p] + drawn[p] / 100 for p in chosen if len(chosen) == 1 or not p.is_weight}
            run, moved = self.outcome(points | nudges)
            for p in chosen:
                share = np.vdot(moved[p] - unmoved[p], drawn[p]) / np.vdot(drawn[p], drawn[p] / 100)
                least = 0.05 if id(self.state.leaves[p.paths[0]]) in self.base.written else 0.5
                is_kept = abs(share) >= least or self.is_added_to(p)
                if p.is_weight or (is_kept and not RATE.search(p.name)):
                    yield p, (run, moved)

        # One run with all of them nudged leaves few to try alone.
        kept = dict(each for p, _ in nudged(list(points)) for each in nudged([p]))
        # An update, W - step, is a difference too, but it is no residual.
        names = "|".join(re.escape(name) for p in kept for name in p.variables)
        update = re.compile(rf"(^|, )(\S+ \* )?[\w.[\]]*\b({names})(\[[^*]*])?(,|$)|(?i:{TIMES_A_RATE})")
        sums = {
            site: x for site, x in before.sums.items() if site.kind != "-" or not update.search(site.name)
        }

        def is_added(p: Parameter, moved: Values, least: int) -> bool:
            """Whether it is added to another array as it is, as a velocity is."""
            others = [moved[q] - unmoved[q] for q in kept if q is not p and q.start.shape == p.start.shape]
            return any(x.size >= least and is_multiple(x, drawn[p]) for x in others)

        # Momentum may use the previous change, which each step overwrites.
        shapes = {p.start.shape for p in kept} - {()}
        for p in (p for p in points if p not in kept and p.start.shape in shapes):
            if is_added(p, self.outcome(points | {p: points[p] + drawn[p]})[1], 1):
                self.at_rest.append(p)
        for p in only or kept:
            run, moved = kept[p]
            is_velocity = is_added(p, moved, 2)  # it moves a loss that follows the update
            is_carried = (is_velocity and not p.is_weight) or CARRIED.search(p.name)
            effects = {site: np.abs(x - run.sums.get(site, x)) > 0 for site, x in sums.items()}
            if not is_carried and any(map(np.any, effects.values())):
                self.parameters.append(p)
                self.moved |= {site: x | self.moved.get(site, False) for site, x in effects.items()}
            elif not ((is_a_sum := np.allclose(moved[p] - unmoved[p], drawn[p] / 100)) and is_velocity):
                # A velocity that never decays is a sum of gradients that nobody resets, so it is not cleared.
                if p.start.ndim or is_carried:
                    self.at_rest.append(p)
                if is_a_sum:
                    self.totals.append(p)
                if p.is_weight and not is_carried and p.start.any() and np.all(unmoved[p] == points[p]):
                    self.idle.append(p.name)

    def is_a_part(self) -> bool:
        """Whether it sums the gradient of a weight that only an outer loop updates."""
        changed = {path for p in self.totals for path in p.aliases}
        shapes = {getattr(x, "shape", ()) for path, x in self.state.leaves.items() if path not in changed}
        shapes -= {(), *(p.start.shape for p in self.parameters)}
        return any(p.start.shape in shapes and not p.is_weight for p in self.totals)

    def is_added_to(self, parameter: Parameter) -> bool:
        names = {last_name(x) for x in self.base.counts if x.kind[-1] == "=" and UPDATE.search(x.text())}
        return any(name in names or f"__{name.partition('__')[2]}" in names for name in parameter.variables)

    def drop_penalties(self) -> list[str]:
        """Sets the strength of each penalty on the weights to zero, and returns their names."""
        numbers = [path for path, x in self.state.leaves.items() if isinstance(x, float) and x]
        found = grouped(self.state, [path for path in numbers if PENALTY.fullmatch(str(path[-1]))], set())
        self.at_rest += found
        return [p.name for p in found]

    def outcome(self, values: Values) -> Outcome:
        """What a run from these values reports, and what it leaves in their place."""
        run = Run(self)
        with self.running(values, *self.warm_up, run.on_tap):
            return run, {p: p.get() for p in values}

    def cropped(self, changed: list[Parameter]) -> list[Parameter]:
        """Cuts the longest axis of the data, unless the step then fails. Returns what it changes now."""
        lengths = {n for x in self.state.leaves.values() for n in getattr(x, "shape", ()) if n > 64}
        widths = {n for p in changed if p.is_weight for n in p.start.shape}
        for count in sorted(lengths - widths, reverse=True)[:4]:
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
        # A loop that only adds up a loss has no parameter but that sum.
        names = {p.name for p in self.parameters}
        named = [site for site in sites if site.kind[0] != "-" and site.name not in names]
        own = list(own_losses(named, self.chosen))
        # A function that a loop calls gives one term each time, as for each example or each output unit.
        own = [x._replace(is_summed=True) if len(self.base.callers[x.site]) == 1 else x for x in own]
        residuals = [
            s for s in self.base.counts if s in sites and s.kind[0] == "-" and sum(self.moved[s]) == 1
        ]
        text = "".join(site.text() for site in self.base.counts)  # of the lines that have run
        inferred = [
            loss
            for s in residuals[:2]
            for loss in inferred_losses(s, int(self.moved[s][1]), source, "softmax" in text.lower())
        ]
        # Other loops, such as one that solves equations, have differences too.
        may_infer = not self.chosen and (
            HAS_A_RATE.search(text) or any(map(self.is_added_to, self.parameters))
        )
        return own, inferred if may_infer else []
