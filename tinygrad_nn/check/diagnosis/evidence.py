"""What a diagnosis must account for: the user's numbers and the right ones, on several inputs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ...engine import Array
from ...ir import Line, Program, Value
from ..case import Case
from ..claims import Claim
from ..differences import numeric_grad
from ..gradients import Gradients
from ..judging import EXACT, largest, largest_gap
from ..problem import Inputs, at
from ..redrawing import redrawn
from ..replay import VIEWS, Changes, Replay
from ..report import Report, engine_agrees
from ..user_code import CheckError
from .graph import Change, Graph, Pass

MISFITS = (ValueError, IndexError, TypeError, AttributeError, ArithmeticError)
SUMS = ("add", "subtract")
MOST_NUMERIC = 2000  # entries for which finite differences stand in for the engine


@dataclass(eq=False)
class Block:
    """A checked gradient, or one of the matrices into which the cost cuts an unrolled vector."""

    name: str
    claim: Claim
    values: tuple[Value, ...]
    places: Array | None = None  # of its entries in the vector

    @property
    def value(self) -> Value | None:
        return self.values[0] if self.values else None

    def of(self, whole: Array) -> Array:
        return whole if self.places is None else whole.ravel()[self.places]


Numbers = dict[Block, Array]


@dataclass
class Mistake:
    """A guess, with all that is needed to try it and to put it into words."""

    kind: str
    story: str  # follows "Yours is what comes out if"
    repair: str
    change: Change = field(default_factory=Change)
    afterwards: dict[Block, Callable[[Scene, Array], Array]] = field(default_factory=dict)
    value: Value | None = None  # whose gradient is the first to go wrong
    line: Line | None = None  # in the cost


def nearness(replay: Replay, block: Block) -> tuple[float, bool]:
    """Of two blocks equally near the cost, that with fewer uses tells more plainly what went wrong."""
    return replay.distance(block.values), len(replay.users.get(block.values[0], ())) > 2


def shifts(replay: Replay, gradients: Gradients) -> set[Value]:
    """The maxima that only keep a softmax from overflowing. Nobody differentiates those."""
    maxima = [step.out for step in replay.inexact if step.op.name == "max"]
    found = replay.gradients(maxima, gradients.case.upstream) if maxima else {}
    is_shift = {value: all(user.op.name in SUMS for user in replay.users[value]) for value in found}
    return {value for value, g in found.items() if is_shift[value] and largest(g) < 1e-12 * gradients.overall}


def together(mistakes: list[Mistake]) -> Change:
    return functools.reduce(Change.__or__, [mistake.change for mistake in mistakes], Change())


def values_on(replay: Replay, inputs: Inputs, changes: Changes | None = None) -> dict[Value, Array]:
    """Every value of a recording, on other inputs."""
    recording = replay.recording
    given = {value: np.asarray(at(inputs, path)) for path, value in recording.inputs.items()}
    steps = [step for step in recording.program.steps if not step.op.random]
    known = {value: value.example for step in recording.program.steps for value in [step.out, *step.operands]}
    known |= {value: value.example for value in replay.outputs}  # a constant may be returned as it is
    return known | Program(steps).run(given, changes)


class Scene:
    """One dict of inputs."""

    def __init__(self, evidence: Evidence, gradients: Gradients) -> None:
        self.case, self.first_case, self.blocks = gradients.case, evidence.case, evidence.blocks
        theirs = {claim.name: claim for claim in gradients.claims}
        ours = evidence.gradients
        self.whole_hand = {claim: ours.as_ours(claim, theirs[claim.name].hand) for claim in ours.claims}
        self.right: Pass | None = None
        self.values: dict[Value, Array] = {}
        if (graph := evidence.graph) is not None:
            self.values = values = values_on(graph.replay, self.case.inputs, evidence.unguarded)
            self.right = Pass(graph, values, self.case.upstream, Change())
            replayed = self.case.weigh(values[graph.output])
            if not evidence.unguarded and not np.isclose(replayed, self.case.centre):
                raise CheckError("The cost takes another branch on these inputs.")
            self.true = self.numbers(self.right)
        else:
            self.true = {block: self.numeric(block.claim) for block in self.blocks}
        self.hand = {block: block.of(self.whole_hand[block.claim]) for block in self.blocks}
        self.floor = 1e-13 * max(map(largest, self.true.values()))
        gaps = {block: self.gap(block, self.true[block]) / (self.scale(block) or 1) for block in self.blocks}
        # Beside a gross mistake, a slight difference is a guard such as 1e-8, and no second mistake.
        slight = max(min(EXACT, max(gaps.values()) / 10), 1e-4 * min(max(gaps.values()), 1))
        self.wrong = [b for b in self.blocks if gaps[b] > slight and gaps[b] * self.scale(b) > self.floor]
        self.fails = bool(self.wrong) and (graph is None or any(map(gradients.differs, gradients.claims)))
        self.tolerances = {
            block: self.floor
            + self.scale(block) * (min(1e-5, gaps[block] / 100) if block in self.wrong else 2 * slight)
            for block in self.blocks
        }

    @functools.cached_property
    def hand_values(self) -> dict[Value, Array]:
        """Every value in the recorded derivation."""
        assert self.first_case.hand_replay is not None
        return values_on(self.first_case.hand_replay[0], self.case.hand_arguments)

    def numeric(self, claim: Claim) -> Array:
        surface = self.case.surface(claim)
        return numeric_grad(surface.cost, surface.point)

    def numbers(self, backward: Pass) -> Numbers:
        return {block: block.of(block.claim.gather(backward.gradients)) for block in self.blocks}

    def is_ill_shaped(self, block: Block) -> bool:
        return self.hand[block].shape != self.true[block].shape

    def scale(self, block: Block) -> float:
        return max(largest(self.true[block]), largest(self.hand[block]))

    def gap(self, block: Block, numbers: Array, target: Array = None) -> float:
        return largest_gap(numbers, self.hand[block] if target is None else target)

    def agrees(self, block: Block, numbers: Array, target: Array = None) -> bool:
        """With the user's numbers, unless another target is given."""
        return self.gap(block, numbers, target) <= self.tolerances[block]

    def predict(self, mistakes: list[Mistake]) -> Numbers:
        change = together(mistakes)
        is_changed = self.right is not None and (change.edges or change.values)
        numbers = self.numbers(self.right.changed(change)) if is_changed else dict(self.true)  # type: ignore[union-attr]
        for mistake in mistakes:
            numbers |= {block: alter(self, numbers[block]) for block, alter in mistake.afterwards.items()}
        return numbers

    def point(self, block: Block) -> Array:
        """The parameter's own values."""
        return block.of(self.case.array_at(block.claim.path or ()))


class Evidence:
    """A guess must hold on all the `scenes`."""

    def __init__(self, gradients: Gradients, report: Report) -> None:
        self.gradients, self.case = gradients, gradients.case
        self.replay = self.case.replay if engine_agrees(report) else None
        claims = [claim for claim in gradients.claims if self.replay or self.is_small_input(claim)]
        self.blocks = [block for claim in claims for block in self.split(claim)]
        self.graph: Graph | None = None
        if self.replay is not None:
            # A cost's np.log(a + 1e-8) is seldom followed in the derivation.
            is_followed = self.case.hand_replay and self.case.hand_replay[0].without_guards()
            self.unguarded = {} if is_followed else self.replay.without_guards()
            self.blocks.sort(key=functools.partial(nearness, self.replay))
            values = [value for block in self.blocks for value in (*block.values, *block.claim.values)]
            weights = self.case.parameters_in(self.replay.recording)
            parameters = [value for block in self.blocks if block.claim.path for value in block.values]
            self.graph = Graph(self.replay, [*values, *weights], parameters, shifts(self.replay, gradients))
        self.penalties: Numbers = {}  # the share of each gradient that comes from a penalty on the weights
        self.near_misses: list[tuple[Mistake, ...]] = []  # they give a wrong block, but spoil a right one
        self.scenes = self.gather(report) if self.blocks else []

    @property
    def scene(self) -> Scene:
        """The one to search on."""
        return self.scenes[0]

    def is_small_input(self, claim: Claim) -> bool:
        return claim.path is not None and np.size(claim.hand) <= MOST_NUMERIC

    def gather(self, report: Report) -> list[Scene]:
        """Fresh inputs come first, since the user's own may be too plain to tell mistakes apart."""
        original, fresh, nearness = Scene(self, self.gradients), [], 0.0
        for seed in range(1000, 1008):
            try:
                scene = Scene(self, Gradients(Case(self.case.problem, redrawn(self.case, seed, nearness))))
                fresh += [scene] * scene.fails
            except (CheckError, KeyError):  # they left the cost's domain, or took another of its branches
                nearness = (2 + nearness) / 3
            if len(fresh) == 2:
                break
        self.is_confirmable = bool(fresh)
        fresh.sort(key=lambda scene: -len(scene.wrong))
        return fresh + [original] * (not report.skipped or not fresh)

    def split(self, claim: Claim) -> list[Block]:
        whole = [Block(claim.name, claim, claim.values)]
        if self.replay is None or claim.path is None or np.squeeze(claim.values[0].example).ndim != 1:
            return whole
        if self.gradients.gap(claim) == np.inf and claim.hand.shape != claim.values[0].shape:
            return whole
        vector = claim.values[0]
        places = {vector: np.arange(vector.example.size).reshape(vector.shape)}
        for step in self.replay.steps:
            if step.op.name in VIEWS and step.operands == [step.args[0]] and step.args[0] in places:
                places[step.out] = np.asarray(step.op(places[step.args[0]], *step.args[1:])).astype(int)
        named = [value for value in places if value.name and value.name != vector.name]
        blocks, free = [], np.ones(vector.example.size, bool)
        for value in sorted(named, key=lambda value: (-len(value.shape), -value.example.size)):
            if value.example.size < free.size and free[places[value]].all():
                free[places[value]] = False
                blocks.append(Block(str(value.name), claim, (value,), places[value]))
        return whole if free.any() else blocks

    def explained(self, first: Block, *mistakes: Mistake, everywhere: bool = True) -> set[Block]:
        """The wrong blocks that they reproduce on every scene: none, if they miss `first`.

        A mistake that is made `everywhere` must also leave the right blocks right.
        """
        explained = set(self.scene.wrong)
        for scene in self.scenes:
            try:
                numbers = scene.predict(list(mistakes))
            except MISFITS:  # the guess does not fit the shapes
                return set()
            if not scene.agrees(first, numbers[first]):
                return set()
            differing = {block for block in self.blocks if not scene.agrees(block, numbers[block])}
            if everywhere and not differing <= {*self.scene.wrong, *scene.wrong}:
                self.near_misses.append(mistakes)
                return set()
            explained -= differing
        return explained

    def name(self, value: Value) -> str | None:
        return next((block.name for block in self.blocks if block.values == (value,)), value.name)
