"""L-BFGS and BFGS. Their long vectors keep the parameters' device; only short ones go to the CPU."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..engine import Array
from ..ops.conversions import on_host

Evaluate = Callable[[Array], tuple[float, Array]]  # a point's cost and gradient; the cost is inf if unusable
DECREASE, CURVATURE = 1e-4, 0.9  # the usual constants of the two Wolfe conditions
MAX_TRIALS = 40


def has_positive_curvature(sy: float, yy: float) -> bool:
    """Whether a step may be remembered. Any other would make a direction point uphill."""
    return 0 < sy < math.inf and 0 < yy < math.inf


class Memory:
    """The latest steps s and changes of gradient y, which approximate the inverse Hessian.

    It is applied in the compact form of Byrd, Nocedal and Schnabel (1994). That takes two matrix-vector
    products an iteration, where the two-loop recursion takes four vector operations for every pair.
    """

    def __init__(self, size: int, gradient: Array) -> None:
        self.gradient = gradient
        self.pairs = np.empty_like(gradient, shape=(size, 2, gradient.size))
        self.slots: list[int] = []  # oldest first
        self.sy = np.zeros((size, size))
        self.yy = np.zeros((size, size))
        self.products = np.zeros((2, size))  # every s, and every y, times the gradient

    def is_empty(self) -> bool:
        return not self.slots

    def clear(self) -> None:
        self.slots.clear()

    def first_length(self, decrease: float, slope: float) -> float:
        return 1.0

    def rows(self) -> Array:
        return self.pairs[: len(self.slots)].reshape(2 * len(self.slots), self.gradient.size)

    def add(self, s: Array, gradient: Array) -> None:
        """Records a step, and the gradient where it ended."""
        y = gradient - self.gradient
        self.gradient = gradient
        sy, yy, slot = float(s @ y), float(y @ y), None
        if has_positive_curvature(sy, yy):
            slot = self.slots.pop(0) if len(self.slots) == len(self.pairs) else len(self.slots)
            self.slots.append(slot)
            self.pairs[slot, 0] = s
            self.pairs[slot, 1] = y
        before = self.products.copy()
        self.products[:, : len(self.slots)] = on_host(self.rows() @ gradient).reshape(-1, 2).T
        if slot is not None:  # the older pairs' products with y are differences of known ones
            self.sy[:, slot], self.yy[:, slot] = self.products - before
            self.sy[slot, slot] = sy
            self.yy[slot, slot] = yy
            self.yy[slot] = self.yy[:, slot]

    def direction(self) -> Array:
        """−H · gradient, once the memory holds a step."""
        gradient = self.gradient
        by_age = np.ix_(self.slots, self.slots)
        sy = np.triu(self.sy[by_age])
        yy = self.yy[by_age]
        sg, yg = self.products[:, self.slots]
        scale = float(sy[-1, -1] / yy[-1, -1])
        q = np.linalg.solve(sy, sg)
        weights = np.empty((len(self.slots), 2))
        weights[self.slots, 0] = -np.linalg.solve(sy.T, np.diag(sy) * q + scale * (yy @ q - yg))
        weights[self.slots, 1] = scale * q
        direction = np.asarray(weights.ravel(), gradient.dtype, like=gradient) @ self.rows()
        direction -= scale * gradient
        return direction


class FullMemory:
    """The inverse Hessian of BFGS as a matrix, in double precision. An update is two outer products."""

    def __init__(self, gradient: Array) -> None:
        self.gradient = gradient
        self.inverse: Array = None

    def is_empty(self) -> bool:
        return self.inverse is None

    def clear(self) -> None:
        self.inverse = None

    def first_length(self, decrease: float, slope: float) -> float:
        """The step that would lower a parabola by the latest `decrease`, until that is a full one."""
        return min(1.0, 2.02 * decrease / -slope) if decrease > 0 else 1.0

    def add(self, s: Array, gradient: Array) -> None:
        """Records a step, and the gradient where it ended."""
        s, y, self.gradient = s.astype(float), (gradient - self.gradient).astype(float), gradient
        sy = float(s @ y)
        yy = float(y @ y)
        if not has_positive_curvature(sy, yy):
            return
        if self.inverse is None:  # the identity, if the curvature allows: a guess too large is soon corrected
            self.inverse = np.identity(s.size, like=s) * min(max(sy / yy, 1), 1e6 * sy / yy)
        Hy = self.inverse @ y
        other = ((1 + float(y @ Hy) / sy) / 2 * s - Hy) / sy
        self.inverse += np.stack([s, other], 1) @ np.stack([other, s])

    def direction(self) -> Array:
        """−H · gradient, once the memory holds a step."""
        return -(self.inverse @ self.gradient.astype(float)).astype(self.gradient.dtype)


class Trial(NamedTuple):
    """A point on the line of a search."""

    length: float
    cost: float
    slope: float
    x: Array
    gradient: Array


def cubic_minimum(a: Trial, b: Trial) -> float:
    """Where the cubic through two trials' costs and slopes is least, or NaN if it has no minimum."""
    width = b.length - a.length
    theta = a.slope + b.slope - 3 * (b.cost - a.cost) / width
    discriminant = theta * theta - a.slope * b.slope
    if not discriminant >= 0:
        return math.nan
    root = math.copysign(math.sqrt(discriminant), width)
    denominator = b.slope - a.slope + 2 * root
    return b.length - width * (b.slope + root - theta) / denominator if denominator else math.nan


def next_length(before: Trial, low: Trial, high: Trial | None) -> float:
    """The step length to try next: beyond `low`, or between `low` and `high` once there is a `high`."""
    if high is None:  # still going downhill
        guess = cubic_minimum(before, low)
        return min(max(guess, 2 * low.length), 10 * low.length) if guess > low.length else 10 * low.length
    width = high.length - low.length
    fraction = (cubic_minimum(low, high) - low.length) / width if math.isfinite(high.cost) else 0.25
    return low.length + width * (0.5 if math.isnan(fraction) else min(max(fraction, 0.1), 0.9))


def line_search(evaluate: Evaluate, start: Trial, direction: Array, length: float) -> Trial:
    """A point that meets the strong Wolfe conditions; otherwise the lowest found, or `start`."""
    # Near a minimum, costs differ by less than their rounding, and slopes alone must guide the search.
    rounding = 4 * float(np.finfo(direction.dtype).eps) * abs(start.cost)
    before, low, high = start, start, None
    for _ in range(MAX_TRIALS):
        x = start.x + length * direction
        cost, gradient = evaluate(x)
        trial = Trial(length, cost, float(gradient @ direction) if cost < math.inf else math.nan, x, gradient)
        if cost > min(start.cost + DECREASE * length * start.slope, low.cost) + rounding:
            high = trial
        elif abs(trial.slope) <= -CURVATURE * start.slope:
            return trial
        else:
            if trial.slope * (length - low.length) >= 0:  # it has passed a minimum
                high = low
            before = low
            low = trial
        if high and abs(high.length - low.length) <= 1e-3 * low.length:
            break
        length = next_length(before, low, high)
    return low if low.cost < start.cost else start


def iterations(evaluate: Evaluate, x: Array, cost: float, memory: Memory | FullMemory) -> Iterator[None]:
    """Yields after each iteration, until not even steepest descent lowers the cost."""
    decrease = math.inf
    while True:
        gradient = memory.gradient
        direction = -gradient if memory.is_empty() else memory.direction()
        start = found = Trial(0.0, cost, float(gradient @ direction), x, gradient)
        if -math.inf < start.slope < 0:
            # With no curvature known yet, try a step of length 1.
            length = (
                (-start.slope) ** -0.5 if memory.is_empty() else memory.first_length(decrease, start.slope)
            )
            found = line_search(evaluate, start, direction, length)
        if found is not start:
            memory.add(found.x - x, found.gradient)
            decrease, cost, x = cost - found.cost, found.cost, found.x
            yield
        elif memory.is_empty():
            return
        else:
            memory.clear()
