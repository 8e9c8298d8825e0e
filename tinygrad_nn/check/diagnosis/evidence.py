"""What a diagnosis must account for: the user's gradients and the true ones, on several inputs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ...capture.names import at
from ...engine import Array
from ...ir import Value
from ..case import Case
from ..claims import Claim
from ..differences import numeric_grad
from ..gradients import Gradients
from ..judging import EXACT, largest, largest_gap
from ..known_ops import ADDITIVE, MAX, VIEWS
from ..problem import Inputs
from ..redrawing import redrawn
from ..replay import Changes, Replay
from ..report import Report, engine_agrees
from ..user_code import CheckError
from .backward import Backward, Change, Graph
from .factors import symbols_of

MOST_NUMERIC = 2000  # entries for which finite differences are used where the engine cannot be


@dataclass(eq=False)
class Block:
    """A checked gradient, or one of the matrices into which the cost cuts an unrolled vector."""

    name: str
    claim: Claim
    values: tuple[Value, ...]
    places: Array | None = None  # of its entries in the vector

    @property
    def value(self) -> Value | None:
        return next(iter(self.values), None)

    def of(self, whole: Array) -> Array:
        """Its part of an array that has the shape of the whole claim."""
        return whole if self.places is None else whole.ravel()[self.places]


Numbers = dict[Block, Array]


@dataclass
class Mistake:
    """A candidate: a way to compute wrong gradients, and the words that describe it.

    Either the backward pass runs with the `change`, or the function `alter` gives each wrong block.
    """

    kind: str
    description: str  # a sentence, without its full stop
    value: Value | None = None  # whose gradient is the first to go wrong
    change: Change = field(default_factory=dict)
    alter: Callable[[Sample, Block], Array] | None = None


def blocks_of(claim: Claim, replay: Replay | None) -> list[Block]:
    """The named matrices that cover an unrolled vector, or else one block for the whole claim."""
    whole = [Block(claim.name, claim, claim.values)]
    if not replay or not claim.path:
        return whole
    vector = claim.values[0]
    if np.squeeze(vector.example).ndim != 1 or claim.hand.shape != vector.shape:
        return whole
    # The same views of the positions 0, 1, 2, ... show where each entry of a matrix came from.
    free = np.ones(vector.size, bool)
    places = {vector: np.arange(vector.size).reshape(vector.shape)}
    for step in replay.steps:
        if step.op in VIEWS and places.keys() >= set(step.operands):
            places[step.out] = np.asarray(step.op(*step.args_with(places.get)), int)
    blocks = []
    for value, taken in sorted(places.items(), key=lambda item: (-item[1].ndim, -item[1].size)):
        if value.name and value.name != vector.name and taken.size < free.size and free[taken].all():
            free[taken] = False
            blocks.append(Block(value.name, claim, (value,), taken))
    return whole if free.any() or len({block.name for block in blocks}) < len(blocks) else blocks


def shifts(replay: Replay, gradients: Gradients) -> set[Value]:
    """The maxima that only keep a softmax from overflowing. Their gradient is zero, and nobody derives it."""
    maxima = [
        step.out
        for step in replay.float_steps
        if step.op is MAX and all(user.op in ADDITIVE for user in replay.users[step.out])
    ]
    found = replay.gradients(maxima, gradients.case.upstream) if maxima else {}
    return {value for value, g in found.items() if largest(g) < 1e-12 * gradients.overall}


def values_on(replay: Replay, inputs: Inputs, changes: Changes) -> dict[Value, Array]:
    """Every value of a recording, on other inputs."""
    program = replay.recording.program
    given = {value: np.asarray(at(inputs, path)) for path, value in replay.inputs.items()}
    given |= {step.out: step.out.example for step in program.steps if step.op.random}
    return program.run(given, changes)


class Sample:
    """One dict of inputs, with the user's gradients (`hand`) and the `true` ones, by block.

    `wrong` lists the blocks on which the two differ. If the engine can follow the cost, `values` holds the
    results of its forward pass, and `backward` runs its backward pass.
    """

    def __init__(self, evidence: Evidence, gradients: Gradients) -> None:
        self.case = case = gradients.case
        self.blocks = evidence.blocks
        hands = {claim.name: claim.hand / gradients.scale for claim in gradients.claims}
        self.hand = {b: b.of(evidence.gradients.as_ours(b.claim, hands[b.claim.name])) for b in self.blocks}
        if graph := evidence.graph:
            self.values = values_on(graph.replay, case.inputs, evidence.unguarded)
            replayed = case.weigh(self.values[graph.output])
            if not evidence.unguarded and not np.isclose(replayed, case.centre):
                raise CheckError("The cost takes another branch on these inputs.")
            self.backward = Backward(graph, self.values, case.upstream)
            self.true = self.by_block(self.backward.true)
        else:
            surfaces = {block: case.surface(block.claim) for block in self.blocks}
            self.true = {block: numeric_grad(x.cost, x.point) for block, x in surfaces.items()}
        self.find_wrong_blocks()
        self.fails = bool(self.wrong) and (not graph or any(map(gradients.differs, gradients.claims)))

    def find_wrong_blocks(self) -> None:
        """Sets `wrong`, and the `tolerances` within which a candidate must reproduce each block."""
        floor = 1e-13 * max(map(largest, self.true.values()))
        scales = {block: max(largest(true), largest(self.hand[block])) for block, true in self.true.items()}
        gaps = {block: self.gap(block, true) / (scales[block] or 1) for block, true in self.true.items()}
        # Beside a large error, a slight one comes from a guard such as 1e-8, and is not a second mistake.
        worst = max(gaps.values())
        slight = max(min(EXACT, worst / 10), 1e-4 * min(worst, 1))
        self.wrong = [block for block, gap in gaps.items() if gap > slight and gap * scales[block] > floor]
        self.tolerances = {
            block: floor + scales[block] * (min(1e-5, gap / 100) if block in self.wrong else 2 * slight)
            for block, gap in gaps.items()
        }

    def by_block(self, gradients: dict[Value, Array]) -> Numbers:
        return {block: block.of(block.claim.gather(gradients)) for block in self.blocks}

    def is_misshapen(self, block: Block) -> bool:
        return self.hand[block].shape != self.true[block].shape

    def gap(self, block: Block, numbers: Array) -> float:
        """The largest difference from the user's numbers."""
        return largest_gap(numbers, self.hand[block])

    def agrees(self, block: Block, numbers: Array) -> bool:
        return self.gap(block, numbers) <= self.tolerances[block]

    def predict(self, mistake: Mistake, goal: tuple[Value, ...] = ()) -> Numbers:
        """The gradients that a derivation with this mistake would give, or only those of a `goal`."""
        if mistake.alter:
            return {block: mistake.alter(self, block) for block in self.blocks}
        return self.by_block(self.backward.run(mistake.change, goal))

    def point(self, block: Block) -> Array:
        """The parameter's own values."""
        return block.of(self.case.array_at(block.claim.path or ()))


class Evidence:
    """The `blocks` to account for, nearest the cost first, and the `samples` on which a candidate is tested.

    Candidates are proposed from the first `sample`, and `wrong` lists the blocks that are wrong on it.
    With no blocks, no samples are drawn.

    `replay` and `graph` are None if the engine cannot follow the cost, or if its gradient cannot be trusted.
    """

    def __init__(self, gradients: Gradients, report: Report) -> None:
        self.gradients = gradients
        self.case = case = gradients.case
        self.replay = replay = case.replay if engine_agrees(report) else None
        most = 0 if case.problem.is_long else MOST_NUMERIC // (20 if case.problem.is_step else 1)
        claims = [c for c in gradients.claims if replay or (c.path and np.size(c.hand) <= most)]
        self.blocks = [block for claim in claims for block in blocks_of(claim, replay)]
        self.has_guards = bool(case.unguarded_hands)
        self.graph: Graph | None = None
        if replay:
            # A derivation seldom includes the guard in a cost's np.log(a + 1e-8).
            self.unguarded = {} if self.has_guards else replay.without_guards()
            # Of two blocks equally near the cost, that with fewer uses is easier to diagnose.
            self.blocks.sort(
                key=lambda b: (replay.distance(b.values), len(replay.users.get(b.values[0], ())) > 2)
            )
            sources = [value for block in self.blocks for value in block.values + block.claim.values]
            sources += case.parameters_in(replay.recording)
            deltas = {value for claim in claims if not claim.path for value in claim.values}
            self.graph = Graph(replay, sources, deltas, shifts(replay, gradients))
        self.symbols = symbols_of(gradients)
        self.wrong: list[Block] = []
        if self.blocks:
            self.samples = self.draw_samples(report)
            self.sample = self.samples[0]
            self.wrong = self.sample.wrong

    def draw_samples(self, report: Report) -> list[Sample]:
        """Up to two fresh samples that fail, and then the user's own, which may be too simple to search on.

        Sets `is_confirmable`, which is false if no fresh inputs show the mistake.
        """
        original = Sample(self, self.gradients)
        fresh = []
        nearness = 0.0
        for seed in range(1000, 1008):
            try:
                case = Case(self.case.problem, redrawn(self.case, seed, nearness))
                if not self.has_guards:  # only they would need the derivation to be recorded again
                    case.unguarded_hands = {}
                sample = Sample(self, Gradients(case))
                if sample.fails:
                    fresh.append(sample)
            except (KeyError, ValueError):  # they left the cost's domain, or took another of its branches
                nearness = (2 + nearness) / 3
            if len(fresh) == 2:
                break
        self.is_confirmable = bool(fresh)
        fresh.sort(key=lambda sample: -len(sample.wrong))
        return fresh if fresh and report.skipped else [*fresh, original]

    def name(self, value: Value) -> str | None:
        """The name under which the user gave its gradient, or else the name of its variable."""
        return next((block.name for block in self.blocks if block.values == (value,)), value.name)
