"""L-BFGS and BFGS. Their long vectors keep the parameters' device; only short ones go to the CPU.

The arithmetic may give NaN or inf, and handles both. So the caller turns NumPy's warnings off.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..engine import Array
from ..ops.conversions import on_host

Evaluate = Callable[[Array], tuple[float, Array]]  # a point's cost and gradient; the cost is inf if unusable
DECREASE = 1e-4  # the usual constant of the first Wolfe condition
CURVATURE = 0.9  # and that of the second
MAX_TRIALS = 40


def has_positive_curvature(sy: float, yy: float) -> bool:
    """Whether a step may be remembered. Any other would make a direction point uphill."""
    return 0 < sy < math.inf and 0 < yy < math.inf


class Memory:
    """The latest steps s and changes of gradient y, which approximate the inverse Hessian.

    It is applied in the compact form of Byrd, Nocedal and Schnabel (1994). That takes two matrix-vector
    products an iteration, where the two-loop recursion takes four vector operations for every pair.
    Their matrix R holds sᵢ · yⱼ wherever pair i is no newer than pair j, and zeros elsewhere.
    """

    def __init__(self, size: int, gradient: Array) -> None:
        self.gradient = gradient
        self.pairs = np.empty_like(gradient, shape=(size, 2, gradient.size))
        self.count = 0  # of the pairs so far. Each one replaces the oldest
        self.scale = float(1 / np.linalg.norm(gradient))  # so that the first step has length 1
        self.inverse_r = np.zeros((size, size))
        self.yy = np.zeros((size, size))
        self.sy = np.zeros(size)  # the diagonal of R
        self.products = np.zeros((2, size))  # every s, and every y, times the gradient

    def rows(self) -> Array:
        return self.pairs[: self.count].reshape(-1, self.gradient.size)

    def add(self, s: Array, gradient: Array) -> None:
        """Records a step, and the gradient where it ended."""
        y = gradient - self.gradient
        self.gradient = gradient
        sy = float(s @ y)
        yy = float(y @ y)
        slot = self.count % len(self.pairs)
        if is_kept := has_positive_curvature(sy, yy):
            self.pairs[slot, 0] = s
            self.pairs[slot, 1] = y
            self.count += 1
        before = self.products.copy()
        self.products[:, : self.count] = on_host(self.rows() @ gradient).reshape(-1, 2).T
        if is_kept:
            older_sy, older_yy = self.products - before  # the products with y are differences of known ones
            self.yy[slot] = self.yy[:, slot] = older_yy
            self.inverse_r[slot] = 0  # R loses the oldest pair's row, and gains a column
            self.inverse_r[:, slot] = self.inverse_r @ older_sy / -sy
            self.inverse_r[slot, slot] = 1 / sy
            self.yy[slot, slot] = yy
            self.sy[slot] = sy
            self.scale = sy / yy

    def direction(self) -> Array:
        """−H · gradient."""
        gradient = self.gradient
        sg, yg = self.products
        q = self.inverse_r @ sg
        p = (self.sy * q + self.scale * (self.yy @ q - yg)) @ self.inverse_r
        weights = np.column_stack([-p, self.scale * q])[: self.count].ravel()
        return np.asarray(weights, gradient.dtype, like=gradient) @ self.rows() - self.scale * gradient


class FullMemory:
    """The inverse Hessian of BFGS as a matrix, in double precision. An update is two outer products."""

    def __init__(self, gradient: Array) -> None:
        self.gradient = gradient
        self.inverse: Array = None

    def add(self, s: Array, gradient: Array) -> None:
        """Records a step, and the gradient where it ended."""
        s = s.astype(float)
        y = (gradient - self.gradient).astype(float)
        self.gradient = gradient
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
        """−H · gradient. With no curvature known yet, it is a step of length 1."""
        gradient = self.gradient
        if self.inverse is None:
            return -gradient / np.linalg.norm(gradient)
        return -(self.inverse @ gradient).astype(gradient.dtype)


class Trial(NamedTuple):
    """A point on the line of a search."""

    x: Array
    cost: float
    gradient: Array
    length: float = 0.0
    slope: float = math.nan


def cubic_minimum(a: Trial, b: Trial) -> float:
    """Where the cubic through two trials' costs and slopes is least, or NaN if it has no minimum."""
    width = b.length - a.length
    theta = a.slope + b.slope - 3 * (b.cost - a.cost) / width
    root = np.copysign(np.sqrt(theta * theta - a.slope * b.slope), width)
    return float(b.length - width * (b.slope + root - theta) / (b.slope - a.slope + 2 * root))


def next_length(before: Trial, low: Trial, high: Trial | None) -> float:
    """The step length to try next: beyond `low`, or between `low` and `high` once there is a `high`."""
    if high is None:  # still going downhill
        guess = cubic_minimum(before, low)
        longest = 10 * low.length
        return min(max(guess, 2 * low.length), longest) if guess > low.length else longest
    width = high.length - low.length
    fraction = (cubic_minimum(low, high) - low.length) / width if math.isfinite(high.cost) else 0.25
    return low.length + width * (0.5 if math.isnan(fraction) else min(max(fraction, 0.1), 0.9))


def line_search(evaluate: Evaluate, point: Trial, direction: Array) -> Trial | None:
    """A point that meets the strong Wolfe conditions, or else the lowest found. None if none is lower."""
    start = point._replace(length=0.0, slope=float(point.gradient @ direction))
    if not -math.inf < start.slope < 0:
        return None
    # Near a minimum, costs differ by less than their rounding, and slopes alone must guide the search.
    rounding = 4 * float(np.finfo(direction.dtype).eps) * abs(start.cost)
    before = low = start
    high = None
    length = 1.0
    for _ in range(MAX_TRIALS):
        x = start.x + length * direction
        cost, gradient = evaluate(x)
        trial = Trial(x, cost, gradient, length, float(gradient @ direction))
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
    return low if low.cost < start.cost else None


def iterations(
    evaluate: Evaluate, point: Trial, new_memory: Callable[[Array], Memory | FullMemory]
) -> Iterator[None]:
    """Yields after each iteration, until not even steepest descent lowers the cost."""
    start = None
    while point is not start:  # when a search fails, it starts again with an empty memory
        start = point
        memory = new_memory(point.gradient)
        while found := line_search(evaluate, point, memory.direction()):
            memory.add(found.x - point.x, found.gradient)
            point = found
            yield
