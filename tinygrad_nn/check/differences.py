"""Finite differences, with an estimate of their own error."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..engine import Array, Shape, Tensor
from ..ops.conversions import on_host
from ..ops.devices import device_of, to
from ..trees import leaves, rebuild
from .user_code import CheckError, described

EPSILON = float(np.finfo(np.float64).eps)
# The default step, then the weight of f at each multiple of the step.
STENCILS = {
    "forward": (1e-8, {0: -1.0, 1: 1.0}),
    "central": (1e-5, {-1: -1 / 2, 1: 1 / 2}),
    "five-point": (1e-3, {-2: 1 / 12, -1: -8 / 12, 1: 8 / 12, 2: -1 / 12}),
}


def on_cpu(x: object) -> object:
    return x.numpy() if isinstance(x, Tensor) else on_host(x)


def plain(x: Any) -> Array:
    """A copy, as a float64 array on the CPU."""
    return np.array(on_cpu(x), dtype=np.float64, order="C")


def uneven_weights(shape: Shape) -> Array:
    """A fixed upstream gradient in which nothing coincides: sizes from 0.5 to 1.5, of either sign."""
    scattered = np.arange(1, math.prod(shape) + 1) ** 2 * math.sqrt(2) % 2 - 1
    return (scattered + np.copysign(0.5, scattered)).reshape(shape)


def numeric_grad(f: Callable[[Any], Any], x: Any, eps: float | None = None, method: str = "central") -> Any:
    """The gradient of the scalar `f` at `x` by finite differences, in float64.

    `x` is a number, an array, or lists and dicts of arrays. `method` is "central", "forward" or "five-point".
    Without `eps`, the step suits the method and grows with the size of the entry. `f` may return `(J, grad)`.

    >>> check.numeric_grad(lambda x: x[0] ** 2 + 3 * x[0] * x[1], np.array([4.0, 10.0])).round(6)
    array([38., 12.])
    """
    if method not in STENCILS:
        raise ValueError(f"method must be one of {', '.join(map(repr, STENCILS))}, not {method!r}.")
    if eps is not None and not 0 < eps < math.inf:
        raise ValueError(f"eps must be a positive number, not {eps}.")
    if isinstance(x, list | tuple) and all(np.isscalar(leaf) for leaf in leaves(x)):
        x = plain(x)
    default, weights = STENCILS[method]
    arrays = [plain(leaf) for leaf in leaves(x)]

    def like(leaf: Any, array: Array) -> Array:
        moved = to(array.copy(), device_of(leaf))
        return Tensor(moved) if isinstance(leaf, Tensor) else moved

    def value() -> float:
        result = f(rebuild(x, map(like, leaves(x), arrays)))
        result = plain(result[0] if isinstance(result, tuple) else result)
        if result.size != 1:
            raise CheckError(
                f"{described(f)} must return a scalar, but its result has shape {result.shape}. Sum it."
            )
        return result.item()

    centre = value() if 0 in weights else 0.0
    gradients = [np.zeros_like(array) for array in arrays]
    for array, gradient in zip(arrays, gradients, strict=True):
        for index, start in np.ndenumerate(array.copy()):
            step = eps or default * max(1, abs(start))
            for multiple, weight in weights.items():
                array[index] = start + multiple * step
                gradient[index] += weight * (value() if multiple else centre)
            array[index] = start
            gradient[index] /= step
    return rebuild(x, gradients)


class Estimate(NamedTuple):
    """A directional derivative, by finite differences."""

    value: float
    error: float  # how far from the true derivative it may be; infinite on a kink
    bend: float = 0.0  # the slope on the right less that on the left


KINK = Estimate(math.nan, math.inf)


class Section(NamedTuple):
    """A cost along one line through the point."""

    at: Callable[[float], float]
    centre: float  # at(0)
    rounding: float  # of one value of the cost
    position: float  # the size of the entry that moves

    def quick(self, step: float = 1e-5) -> Estimate:
        """A central difference, which is enough where it confirms what was expected."""
        step *= max(1, self.position)
        right = self.at(step)
        left = self.at(-step)
        bend = (right - self.centre + (left - self.centre)) / step
        return Estimate((right - left) / (2 * step), 4 * self.rounding / step, bend)

    def careful(self) -> Estimate:
        """Richardson extrapolation over shrinking steps: the result that its neighbour best agrees with."""
        is_tiny = 0 < self.position < 1e-4
        last = max(math.floor(math.log10(self.position)) - 5, -20) if is_tiny else -9
        steps = max(1, self.position) * 10.0 ** np.arange(-2, last - 1, -1)
        right, left = np.array([[self.at(step), self.at(-step)] for step in steps]).T - self.centre
        finite = np.isfinite(right) & np.isfinite(left)
        steps, rises, bends = steps[finite], (right - left)[finite], (right + left)[finite]
        if len(steps) < 3 or self.has_corner(steps, bends / steps) or self.has_jump(rises):
            return KINK
        # Over the smallest steps the cost is straight, so what is left is its real rounding error.
        noise = max(self.rounding, *np.abs(bends[-2:]))
        if rises[-1] == 0 and rises.any():
            noise = max(noise, self.resolution(steps[rises != 0][-1]))
        central = rises / (2 * steps)
        extrapolated = central[1:] + np.diff(central) / 99
        errors = np.abs(np.diff(extrapolated)) + 4 * noise / steps[1:-1]
        # Large steps may agree with each other only because they all pass over a narrow feature.
        apart = np.abs(extrapolated[:-1, None] - extrapolated[:-1]) > 4 * (errors[:, None] + errors)
        best = int(np.argmin(np.where(np.triu(apart).any(axis=1), np.inf, errors)))
        return Estimate(float(extrapolated[best]), 4 * float(errors[best]))

    def resolution(self, step: float) -> float:
        """The least by which the cost moves, given the smallest step that moved it.

        A cost that is flat over small steps is either coarsely rounded, or beside a corner as a dead ReLU is.
        Only past a corner does a slightly longer step move it further.
        """
        rise = self.at(step) - self.at(-step)
        longer = step * (1 + 1e-6 + min(1, 10 * self.rounding / abs(rise)))  # by enough to show past rounding
        further = self.at(longer) - self.at(-longer) - rise
        return min(abs(rise), abs(further or rise))

    def has_corner(self, steps: Array, bends: Array) -> bool:
        """On a smooth curve the two sides' slopes meet as the step shrinks. At a corner they stay apart."""
        noise = 20 * self.rounding / steps
        return any(
            abs(bends[k + 1]) > noise[k + 1]
            and (np.abs(bends[k:] - bends[k]) < abs(bends[k]) / 10 + noise[k:]).all()
            for k in range(len(steps) - 2)
        )

    def has_jump(self, rises: Array) -> bool:
        return abs(rises[-1]) > 1e3 * self.rounding and np.allclose(rises[-3:], rises[-1], rtol=0.01, atol=0)
