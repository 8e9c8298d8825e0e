"""Matches the user's gradients with the engine's: which value each means, and which convention δ follows."""

import functools
import itertools
import math

import numpy as np

from ..capture.names import entries
from ..capture.walk import Variables
from ..engine import Array, Shape, axes_of, squeezed
from ..ir import Value
from .case import Case
from .claims import Claim
from .differences import EPSILON
from .judging import EXACT, Judge, largest, largest_gap
from .known_ops import DIVIDE, MEAN, MULTIPLY
from .replay import Replay, is_array, number
from .report import Row
from .user_code import line_of

FINEST = 1e-12
GUARDS = "The tiny constants that guard log and division against zero were left out of the comparison."


def distance(hand: Array, true: Array) -> float:
    """The largest difference, relative to the true gradient's largest entry."""
    return largest_gap(hand, true) / (largest(true) or 1e-300)


def divisors(replay: Replay) -> set[int]:
    """The whole numbers by which the cost divides."""
    found: set[float] = set()
    for step in replay.steps:
        if step.op is MEAN:
            shape = step.args[0].shape
            lengths = [shape[axis] for axis in axes_of(step.args[1], len(shape))]
            found |= {*lengths, math.prod(lengths)}
        elif step.op is DIVIDE:
            found.add(abs(number(step.args[1]) or 0))
        elif step.op is MULTIPLY:
            found |= {abs(1 / factor) for factor in map(number, step.args) if factor}
    whole = {round(x) for x in found if 1 < x < 1e12 and abs(x - round(x)) < 1e-9}
    return whole | {x // 2 for x in whole if x % 2 == 0}


def common_factor(pairs: list[tuple[Array, Array]]) -> float:
    """The positive number by which the most of these gradients are multiples of the true ones."""
    pairs = [(hand, true) for hand, true in pairs if hand.any() and true.any() and np.isfinite(true).all()]
    factors = [float(np.linalg.norm(hand) / np.linalg.norm(true)) for hand, true in pairs]

    def support(factor: float) -> tuple[float, float]:
        gaps = [(distance(hand / factor, true), true.size) for hand, true in pairs]
        return sum(min(size, 1.5) + size * 1e-6 for gap, size in gaps if gap < 1e-4), -min(gaps)[0]

    return max(factors, key=support, default=1.0)


class Gradients:
    """The user's gradient and the engine's, for each of the `claims`, which are nearest the cost first.

    Courses define δ as ∂J/∂z, or as m times that. `factor` is what the user's δ are divided by, and `factors`
    what else it might be. `overall` is the largest entry of any gradient.
    """

    def __init__(self, case: Case) -> None:
        self.case = case
        self.factor = 1
        self.factors = [1]
        self.notes: list[str] = []
        self.found: dict[Value, Array] = {}
        self.values = list(
            dict.fromkeys(v for claim in case.claims for choice in claim.choices for v in choice)
        )
        if case.replay:
            try:
                self.found = case.replay.gradients(self.values, case.upstream)
            except Exception as error:
                case.replay = None
                case.obstacle = (str(error), line_of(error))
        self.claims = case.claims
        self.hands = {claim: claim.hand for claim in case.claims}
        if case.replay:
            self.align(case.replay)
        factors = case.problem.factors
        # Gradients that are all zero, as when every ReLU is off, do not show the rate.
        if (
            case.problem.has_factor
            and case.iteration not in factors
            and any(map(np.any, self.hands.values()))
        ):
            factors[case.iteration] = common_factor(list(map(self.beside_the_truth, self.claims)))
        self.scale = factors.get(case.iteration, 1.0)
        if abs(self.scale - 1) > 1e-6:
            self.hands = {claim: hand / self.scale for claim, hand in self.hands.items()}
            self.notes.append(
                f"The gradients are multiplied by {self.scale:.4g}, which is taken to be the learning rate."
            )
        arrays = [
            self.hand(claim) if self.engine(claim) is None else self.engine(claim) for claim in self.claims
        ]
        self.overall = max((largest(x) for x in arrays if x is not None), default=0.0)
        if case.replay:
            self.excuse_guards(case.replay)
            self.excuse_clipping()

    def beside_the_truth(self, claim: Claim) -> tuple[Array, Array]:
        """The user's gradient and the true one, or else the derivatives of both along some directions."""
        if (true := self.engine(claim)) is not None:
            return self.hand(claim), true
        judge = Judge(Row("", ()), self.case.surface(claim), 0)
        return judge.along_probes(self.hand(claim)), judge.slopes()

    def align(self, replay: Replay) -> None:
        """Decides which value each claim means, and then the factor under which most δ are right."""
        factors = [1]
        if not all(claim.path for claim in self.claims):
            factors += self.example_counts(replay)
        for claim in self.claims:
            self.choose(claim, factors)
            if not claim.path:
                # A slice of an unrolled vector is a parameter under another name, and has no δ.
                sources = [value for value in replay.before(claim.values[0]) if not value.step]
                parameters = self.case.parameters_in(replay.recording)
                claim.per_example = len(sources) > 1 or sources[0] not in parameters

        def nearness(claim: Claim) -> tuple[float, bool]:
            return replay.distance(claim.values), claim.path is not None

        self.claims = sorted(self.claims, key=nearness)
        deltas = [claim for claim in self.claims if claim.per_example]

        def mismatch(factor: int) -> tuple[list[bool], float]:
            self.factor = factor
            wrong = [self.gap(claim) > 1e-4 for claim in deltas]
            sizes = [largest(self.hand(claim)) / (largest(self.engine(claim)) or 1) or 1 for claim in deltas]
            return wrong, abs(math.log(sizes[0]))

        if deltas:
            self.factor = min(factors, key=mismatch)
            self.factors = factors

    def example_counts(self, replay: Replay) -> list[int]:
        """What m may be: a size of the data by which the cost divides, and if possible no layer's width."""
        inputs = self.case.inputs
        checked = {claim.path for claim in self.claims}
        shapes = {path: getattr(x, "shape", ()) for path, x in entries(inputs)}
        widths = {size for path, shape in shapes.items() if path in checked for size in shape}
        sizes = {size for path, shape in shapes.items() if path not in checked for size in shape}
        weights = {path[0] for path in checked if path}
        sizes |= {len(x) for name, x in inputs.items() if isinstance(x, list) and name not in weights}
        divided = divisors(replay)
        counts = sizes & divided or widths & divided
        deltas = [np.shape(c.hand) for c in self.claims if not c.path and np.ndim(c.hand) > 1]
        counts = {m for m in counts if all(m in shape for shape in deltas)} or counts
        counts = counts - widths or counts
        return sorted(counts | ({math.prod(counts)} & divided))

    def choose(self, claim: Claim, factors: list[int]) -> None:
        """Takes the meaning under which the claim is right, and else the first that has its shape."""
        alike = [choice for choice in claim.choices if len({value.shape for value in choice}) == 1]
        # The values of a loop may have been stacked as rows or as columns.
        options = [(choice, columns) for choice in alike for columns in [False, True][: len(choice)]]

        def mismatch(option: tuple[tuple[Value, ...], bool]) -> tuple[bool, bool, bool]:
            claim.values, claim.columns = option
            hand = claim.arranged(claim.hand)
            true = claim.gather(self.found)
            is_wrong = all(distance(hand, true * factor) > 1e-4 for factor in factors)
            iterations = claim.hand.shape[-1:] if claim.columns else claim.hand.shape[:1]
            is_transposed = len(claim.values) > 1 and iterations != true.shape[:1]
            return is_wrong, hand.shape != true.shape, is_transposed

        if options:
            claim.values, claim.columns = min(options, key=mismatch) if len(options) > 1 else options[0]

    def shape(self, claim: Claim) -> Shape:
        if claim.path:
            return self.case.array_at(claim.path).shape
        return claim.gather({}).shape if claim.values else np.shape(claim.hand)

    def shapes_in_words(self, claim: Claim) -> str:
        return f"{claim.name} has shape {self.shape(claim)}, but its gradient has shape {claim.hand.shape}"

    def as_ours(self, claim: Claim, hand: Array) -> Array:
        """The user's array in our convention. Axes of length 1 make no difference to its numbers."""
        if claim.per_example:
            hand = claim.arranged(hand) / self.factor
        shape = self.shape(claim)
        is_flat = self.case.problem.is_lenient and hand.shape == (math.prod(shape),)
        return hand.reshape(shape) if is_flat or squeezed(hand.shape) == squeezed(shape) else hand

    def fits(self, claim: Claim, given: Array) -> bool:
        """Whether it has the right entries, and subtracting it from a parameter would give no more."""
        shape = self.shape(claim)
        if self.as_ours(claim, given).shape != shape:
            return False
        pairs = zip(given.shape[::-1], shape[::-1])
        return self.case.problem.is_lenient or not claim.path or all(a == b for a, b in pairs)

    def hand(self, claim: Claim) -> Array:
        """The user's gradient in our convention, or None if no derivation was given."""
        return None if claim.hand is None else self.as_ours(claim, self.hands[claim])

    def engine(self, claim: Claim) -> Array:
        """The engine's gradient, or None if it cannot follow the cost."""
        return claim.gather(self.found) if claim.values and self.case.replay else None

    def gap(self, claim: Claim) -> float:
        hand = self.hand(claim)
        engine = self.engine(claim)
        return 0.0 if hand is None or engine is None else distance(hand, engine)

    def allowed(self, claim: Claim) -> float:
        """How far an entry may be from the engine's."""
        hand = self.hand(claim)
        engine = self.engine(claim)
        if hand is None or engine is None or hand.shape != engine.shape:
            return 0.0
        gap = largest(hand - engine)
        allowed = (FINEST if self.is_off_by_a_penalty(claim) else EXACT) * largest(engine)
        size = max(self.overall, self.case.rounding / EPSILON)
        is_large = gap > max(largest(engine) / 100, 1e-6 * size, 1e-12)  # too large to be rounding
        return allowed if gap <= allowed or is_large else allowed + self.rounding_error(claim)

    def is_off_by_a_penalty(self, claim: Claim) -> bool:
        """Whether the difference is a multiple of the weights. That is not rounding, however small λ is."""
        if not claim.path or not FINEST < self.gap(claim) < 1e-4:
            return False
        difference = np.asarray(self.hand(claim) - self.engine(claim))
        is_off = np.abs(difference) > largest(difference) / 10
        weights = claim.values[0].example[is_off]
        ratios = np.abs(difference[is_off] / weights)
        return np.unique(np.abs(weights)).size > 2 and bool(np.ptp(ratios) < ratios.mean() / 1000)

    def differs(self, claim: Claim) -> bool:
        """Whether the user's gradient is further from the engine's than is allowed."""
        if (gap := self.gap(claim)) in (0, math.inf):
            return bool(gap)
        return largest(self.hand(claim) - self.engine(claim)) > self.allowed(claim)

    @functools.cached_property
    def largest_anywhere(self) -> float:
        """The largest gradient anywhere in the graph, from which a zero one may have cancelled."""
        replay = self.case.replay
        assert replay
        arrays = [step.out for step in replay.float_steps if is_array(step.out)]
        return max([self.overall, *map(largest, replay.gradients(arrays, self.case.upstream).values())])

    @functools.cached_property
    def perturbed(self) -> list[dict[Value, Array]]:
        """The gradients from three runs in which every result is rounded differently."""
        replay = self.case.replay
        assert replay
        return [
            replay.gradients(self.values, self.case.upstream, replay.rounded_differently(seed))
            for seed in range(3)
        ]

    def rounding_error(self, claim: Claim) -> float:
        """How far rounding alone can move the gradient, which cancellation and saturation make matter."""
        engine = self.engine(claim)
        moves = [largest(claim.gather(found) - engine) for found in self.perturbed]
        # A perturbation that breaks a tie moves the gradient by far more than rounding does.
        moved = min(20 * max(moves), 1e-3 * largest(engine) + 1e-9 * self.largest_anywhere)
        return moved + 20 * EPSILON * self.largest_anywhere + claim.epsilon * 20 * largest(engine)

    def excuse_guards(self, replay: Replay) -> None:
        """Accepts a gradient that is right once guards such as that in `np.log(a + 1e-8)` are left out."""
        near = [claim for claim in self.claims if self.gap(claim) < math.inf and self.differs(claim)]
        if not near:
            return
        engines = [self.found]
        hands = [dict(self.hands)]
        if guards := replay.without_guards():
            engines.append(replay.gradients(self.values, self.case.upstream, guards))
        if any(self.gap(claim) < 0.1 for claim in near):
            hands.append(self.hands | self.case.unguarded_hands)
        for claim, hand, found in itertools.product(near, hands, engines):
            engine = claim.gather(found)
            if largest(gap := self.as_ours(claim, hand[claim]) - engine) <= EXACT * largest(engine):
                claim.columns = False
                self.hands[claim] = (self.engine(claim) + gap) * (self.factor if claim.per_example else 1)
                self.notes.append(GUARDS)

    def excuse_clipping(self) -> None:
        """Accepts a gradient that is right except that it is clipped at a round number."""
        for claim in self.claims:
            if self.gap(claim) not in (0, math.inf):
                hand = self.hand(claim)
                engine = self.engine(claim)
                bound = round(largest(hand), 2)
                is_clipped = distance(hand, engine.clip(-bound, bound)) <= EXACT < bound < largest(engine)
                if is_clipped and "clip" in Variables(self.case.problem.derivation).attribute_names:
                    self.hands[claim] = engine
                    self.notes.append(f"The gradients are clipped at ±{bound:g}. The check accepts this.")
