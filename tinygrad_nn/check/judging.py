"""The verdict on one gradient.

Finite differences are approximate but need no rules. The engine is exact, but only if its rules are right.
So the differences check the engine, and then the engine checks the derivation on every entry. Where the
engine fails its check, the differences judge the derivation.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..engine import Array
from .differences import KINK, Estimate, Section
from .report import Row

MOST_ENTRIES = 64  # a larger gradient is probed along random directions
DIRECTIONS = 8
FEW_PROBES = 3  # for a whole training step
EXACT = 1e-7  # two exact gradients agree to this fraction of their largest entry
APPROXIMATE = 1e-6  # and finite differences to this, plus their own estimated error


def largest(x: Array) -> float:
    """The largest magnitude among the finite entries."""
    return float(np.abs(x[np.isfinite(x)]).max(initial=0.0))


def largest_gap(x: Array, y: Array) -> float:
    """The largest difference between two arrays. It is infinite if the shapes differ or an entry is NaN."""
    gap = float(np.abs(x - y).max(initial=0)) if np.shape(x) == y.shape else math.inf
    return math.inf if math.isnan(gap) else gap


@dataclass
class Surface:
    """The cost as a function of one array."""

    cost: Callable[[Array], float]
    point: Array
    centre: float  # the cost at the point
    rounding: float  # the error in one value of the cost
    is_slow: bool = False  # it is then probed less often

    def section(self, probe: int | Array) -> Section:
        """The cost along one entry, given by its flat index, or along a direction."""

        def at(distance: float) -> float:
            if isinstance(probe, int):
                moved = self.point.copy()
                moved.flat[probe] += distance
            else:
                moved = self.point + distance * probe
            try:
                return self.cost(moved)
            except Exception:  # the step left the function's domain
                return np.nan

        size = abs(self.point.flat[probe]) if isinstance(probe, int) else largest(self.point)
        return Section(at, self.centre, self.rounding, float(size))


class Judge:
    """Compares gradients with finite differences along `probes`: every entry, or some random directions.

    Each probe has a quick estimate, which is refined only if it is in doubt. `overall` is the size of the
    largest gradient in the whole check.
    """

    def __init__(self, row: Row, surface: Surface, overall: float) -> None:
        self.row = row
        self.surface = surface
        self.overall = overall
        self.by_entry = surface.point.size <= (FEW_PROBES if surface.is_slow else MOST_ENTRIES)
        self.probes: list[int | Array] = (
            list(range(surface.point.size)) if self.by_entry else self.directions()
        )
        self.estimates = [
            surface.section(probe).quick(1e-6 if surface.is_slow else 1e-5) for probe in self.probes
        ]
        self.refined: set[int] = set()
        self.excused: set[int] = set()  # entries on which the derivation differs, at a kink
        is_bent = [not abs(estimate.bend) <= 1e-7 * overall for estimate in self.estimates]
        may_be_on_kink = not (self.by_entry or surface.is_slow)  # a training step is given random parameters
        self.on_kink = may_be_on_kink and any(is_bent) and self.refine(is_bent.index(True)) is KINK

    def add_entries(self, count: int) -> None:
        """Every direction crosses an entry that is on a kink, so single entries are then tried as well."""
        if self.on_kink:
            for entry in np.linspace(0, self.surface.point.size - 1, count).round().astype(int).tolist():
                self.probe_for(entry)

    def directions(self) -> list[int | Array]:
        self.row.directions = FEW_PROBES if self.surface.is_slow else DIRECTIONS
        drawn = np.random.default_rng(0).uniform(-1, 1, (self.row.directions, *self.surface.point.shape))
        return [direction / np.linalg.norm(direction) for direction in drawn]

    def along_probes(self, gradient: Array) -> Array:
        """The directional derivative that the gradient predicts for each probe."""
        flat = gradient.ravel()
        return np.array([flat[p] if isinstance(p, int) else flat @ p.ravel() for p in self.probes], float)

    def slopes(self) -> Array:
        """The true derivative along each probe. An estimate that may have crossed a kink is refined."""
        is_bent = [not abs(estimate.bend) <= 1e-4 * abs(estimate.value) for estimate in self.estimates]
        return np.array([(self.refine(i) if is_bent[i] else x).value for i, x in enumerate(self.estimates)])

    def refine(self, i: int) -> Estimate:
        if i not in self.refined:
            self.refined.add(i)
            self.estimates[i] = self.surface.section(self.probes[i]).careful()
        return self.estimates[i]

    def against_differences(self, gradient: Array, tolerance: float) -> tuple[bool, float, int]:
        """Whether they agree, the relative error, and the probe on which it is worst."""
        expected = self.along_probes(gradient)
        scale = largest(expected)
        expected = expected.tolist()
        allowed = tolerance * scale + 1e-12 * self.overall
        agrees = True
        gaps = {}
        for i, estimate in enumerate(self.estimates):
            is_close = abs(estimate.value - expected[i]) <= allowed + estimate.error
            is_precise = estimate.error <= 1e-4 * self.overall and abs(estimate.bend) <= 1e-3 * self.overall
            if not (is_close and is_precise):
                estimate = self.refine(i)
            if estimate is not KINK:
                gaps[i] = abs(estimate.value - expected[i]) if math.isfinite(expected[i]) else math.inf
                agrees &= gaps[i] <= allowed + estimate.error
                scale = max(scale, abs(estimate.value))
        worst = max(gaps, key=gaps.__getitem__, default=0)
        if scale <= self.estimates[worst].error:  # the gradient is zero, to rounding
            scale = max(scale, self.overall, self.estimates[worst].error / APPROXIMATE)
        return agrees, gaps.get(worst, 0.0) / (scale or 1), worst

    def probe_for(self, entry: int) -> int:
        """The index of the probe for one entry, which is added if the probes are directions."""
        if self.by_entry:
            return entry
        self.probes.append(entry)
        self.estimates.append(self.surface.section(entry).quick())
        return len(self.probes) - 1

    def against_engine(self, hand: Array, engine: Array, allowed: float) -> tuple[bool, float, int]:
        """As `against_differences`. An entry that differs is excused only if it sits on a kink."""
        gaps = np.nan_to_num(np.abs(hand - engine), nan=np.inf).ravel()
        scale = largest(engine)
        if scale <= allowed:  # the gradient is zero, to rounding
            scale = max(self.overall, allowed / EXACT) or 1
        suspects = np.flatnonzero(gaps > allowed)
        for entry in suspects[np.argsort(-gaps[suspects])].tolist():
            probe = self.probe_for(entry)
            if self.refine(probe) is not KINK:
                return False, float(gaps[entry] / scale), probe
        self.excused = set(suspects.tolist())
        gaps[suspects] = 0
        worst = int(np.argmax(gaps))
        return True, float(gaps[worst] / scale), self.probe_for(worst)

    def judge(
        self, hand: Array | None, engine: Array | None, allowed: float = 0, tolerance: float = 0
    ) -> None:
        """Fills in the row. The derivation and the engine may differ by `allowed`.

        A derivation that is only known to a relative `tolerance` is compared with that tolerance.
        """
        row = self.row
        worst = 0
        size = self.surface.point.size
        if not size:
            row.checked = False
            return
        if engine is not None:
            self.add_entries(size if hand is None else MOST_ENTRIES)  # a derivation confirms the others
            row.engine_ok, row.engine_error, worst = self.against_differences(engine, APPROXIMATE)
            row.ok = row.engine_ok
        is_engine_right = engine is not None and row.engine_ok and np.isfinite(engine).all()
        if hand is not None and is_engine_right:
            row.ok, row.hand_error, worst = self.against_engine(hand, engine, allowed)
        elif hand is not None:
            self.add_entries(size)
            row.ok, row.hand_error, worst = self.against_differences(hand, max(EXACT, tolerance))
        # Where the differences decide alone, a derivative that is known only roughly decides nothing.
        too_rough = math.inf if is_engine_right or not self.overall else self.overall / 100
        lost = [
            p for p, estimate in zip(self.probes, self.estimates, strict=True) if estimate.error >= too_rough
        ]
        row.skipped += len({probe for probe in lost if isinstance(probe, int)} | self.excused)
        row.checked = not row.ok or (len(lost) < len(self.probes) and row.skipped < size)
        if row.checked:
            row.hand, row.engine = (
                None if g is None else float(self.along_probes(g)[worst]) for g in (hand, engine)
            )
            row.numeric = self.estimates[worst].value
