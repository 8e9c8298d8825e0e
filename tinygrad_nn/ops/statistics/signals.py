"""Functions given by samples: convolution, interpolation, slopes, areas and polynomials."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from ...engine import Array, Axis, Shape, Tensor, op, op_of
from ..arrays.arranging import flip
from ..arrays.diagonals import beside
from ..creation import full_like
from ..devices import through_host
from ..elementwise import cast, floating, where_op
from ..indexing import getitem, scatter
from ..memory_order import results_in_order
from ..shapes import (
    as_shape,
    atleast_1d,
    chosen_axes,
    concatenate,
    moveaxis,
    operand,
    part,
    positions,
    reshape_op,
    resized,
    stack,
)
from ..table import expose
from ..views import as_view
from .scans import diff

__all__ = [
    "convolve", "correlate", "gradient", "interp", "linspace", "polyval", "searchsorted", "trapezoid",
    "vander",
]  # fmt: skip


@op(
    x=lambda g, kernel: inner_correlation(g, kernel),
    kernel=lambda g, x: inner_correlation(g, x),
)
def full_convolution(x: Array, kernel: Array) -> Array:
    """The convolution of two vectors, wherever they overlap at all."""
    # CuPy would use an FFT, which spreads a NaN, or the rounding error of a large entry, over all results.
    return through_host(np.convolve, x, kernel)


@op(
    x=lambda g, kernel: full_convolution(g, kernel),
    kernel=lambda g, x: inner_correlation(x, g),
)
def inner_correlation(x: Array, kernel: Array) -> Array:
    """The dot product of a kernel with each window of a longer vector."""
    return through_host(np.correlate, x, kernel)


def vectors(x: Array, v: Array, mode: str) -> tuple[Array, Array]:
    x, v = atleast_1d(x, v)
    if x.ndim > 1 or v.ndim > 1 or not x.size or not v.size:
        raise ValueError(f"Expected two non-empty vectors, not shapes {x.shape} and {v.shape}.")
    if mode not in ("full", "same", "valid"):
        raise ValueError(f'mode must be "full", "same" or "valid", not {mode!r}.')
    return x, v


def convolve(x: Array, v: Array, mode: str = "full") -> Tensor:
    """The convolution of two vectors.

    >>> np.convolve(tn.Tensor([1, 1]), [1, 2, 1])  # (1 + z)(1 + z)²
    Tensor([1, 3, 3, 1])
    """
    short, long = sorted(vectors(x, v, mode), key=len)
    if mode == "valid":
        return inner_correlation(long, flip(short))
    full = full_convolution(long, short)
    start = (len(short) - 1) // 2
    return full if mode == "full" else part(full, 0, start, start + len(long))


def correlate(x: Array, v: Array, mode: str = "valid") -> Tensor:
    """The dot product of v with each window of x.

    >>> np.correlate(tn.Tensor([1, 4, 9]), [-1, 1])
    Tensor([3, 5])
    """
    x, v = vectors(x, v, mode)
    return convolve(x, flip(v), mode) if len(x) >= len(v) else flip(convolve(flip(x), v, mode))


@op(known=None, values=None, sorter=None)
def searchsorted(known: Array, values: Array, side: Any = "left", sorter: Array = None) -> Array:
    """Where values would go in a sorted vector. It has no gradient.

    >>> np.searchsorted(tn.Tensor([0.2, 0.7, 1.0]), [0.1, 0.8])
    Tensor([0, 2])
    """
    return np.searchsorted(beside(values, known), beside(known, values), side, sorter)


def interp(x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None) -> Tensor:
    """The value at x of the straight lines through the points (xp, fp), where xp is increasing.

    >>> tn.grad(lambda x: np.interp(x, [0, 1, 3], [0, 1, 5]))(2.0)  # the slope of the second line
    array(2.)
    """
    x, xp, fp = (cast(array, np.float64) for array in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(
            f"interp needs xp and fp to be vectors of the same length, not {xp.shape} and {fp.shape}."
        )
    below = x < xp[0]
    above = x > xp[-1]
    end = np.clip(searchsorted(xp, x, "right"), min(1, xp.size - 1), xp.size - 1)
    x0 = getitem(xp, end - 1)
    x1 = getitem(xp, end)
    f0 = getitem(fp, end - 1)
    f1 = getitem(fp, end)
    tied = x1 == x0  # only at the last point, or outside
    inside = where_op(
        tied, f1, f0 + (f1 - f0) / where_op(tied, 1, x1 - x0) * (where_op(below | above, x0, x) - x0)
    )
    return where_op(
        below, fp[0] if left is None else left, where_op(above, fp[-1] if right is None else right, inside)
    )


def slopes_along(f: Array, axis: int, spacing: Array, edge_order: int) -> Array:
    size = f.shape[axis]
    if edge_order not in (1, 2) or size <= edge_order:
        raise ValueError(
            f"gradient needs an edge_order of 1 or 2, and more points than that, but got "
            f"edge_order={edge_order} and {size} points."
        )
    if np.shape(spacing) not in ((), (size,)):
        raise ValueError(f"An axis of size {size} cannot have coordinates of shape {np.shape(spacing)}.")
    f = moveaxis(f, axis, -1)
    is_even = np.ndim(spacing) == 0
    steps = full_like(f, spacing, shape=size - 1) if is_even else diff(floating(spacing))
    chords = diff(f) / steps
    # The parabola through three neighbours has the slope chord ∓ bend × step at the two ends of a chord.
    bends = diff(chords) / (steps[:-1] + steps[1:])
    middle = (f[..., 2:] - f[..., :-2]) / (2 * spacing) if is_even else chords[..., :-1] + bends * steps[:-1]
    start = chords[..., :1]
    end = chords[..., -1:]
    if edge_order == 2:
        start = start - bends[..., :1] * steps[0]
        end = end + bends[..., -1:] * steps[-1]
    return moveaxis(concatenate([start, middle, end], -1), -1, axis).astype(f.dtype)


@results_in_order("K")
def gradient(f: Array, *spacings: Array, axis: Axis = None, edge_order: int = 1) -> Array:
    """NumPy's slopes of sampled values along each axis, by central differences.

    >>> np.gradient(tn.Tensor([0.0, 1.0, 4.0, 9.0]), edge_order=2)  # x² gives 2x
    Tensor([0., 2., 4., 6.])
    """
    f = floating(f)
    axes = chosen_axes(f, axis)
    if not spacings or (len(spacings) == 1 and np.ndim(spacings[0]) == 0):
        spacings = (spacings or (1.0,)) * len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient along {len(axes)} axes was given {len(spacings)} spacings.")
    slopes = tuple(slopes_along(f, i, spacing, edge_order) for i, spacing in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Tensor:
    """The area under sampled values, by the trapezoid rule.

    >>> tn.grad(np.trapezoid)(np.ones(4))  # the rule's weights
    array([0.5, 1. , 1. , 0.5])
    """
    y = floating(y)
    given = axis
    axis = normalize_axis_index(axis, y.ndim)
    if x is not None:
        dx = reshape_op(diff(x), resized((1,) * y.ndim, axis, -1)) if np.ndim(x) == 1 else diff(x, axis=given)
    return np.sum(dx * (part(y, axis, 1, None) + part(y, axis, None, -1)) / 2.0, given)


def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array:
    """Evenly spaced values from start to stop.

    >>> tn.jacobian(lambda stop: np.linspace(0, stop, 3))(8.0)
    array([0. , 0.5, 1. ])
    """
    span = floating(np.subtract(stop, start))
    intervals = num - bool(endpoint)
    fractions = np.linspace(0, 1, num, endpoint, dtype=span.dtype).reshape((num,) + (1,) * span.ndim)
    fractions = beside(span, fractions)
    values = moveaxis(where_op(fractions == 1, stop, start + fractions * span), 0, axis)
    if dtype is not None:
        values = cast(np.floor(values) if np.dtype(dtype).kind in "iu" else values, dtype)
    return (values, span / intervals if intervals > 0 else np.nan) if retstep else values


def polyval(p: Array, x: Array) -> Tensor:
    """A polynomial at x, given its coefficients from the highest power down.

    >>> tn.grad(lambda x: np.polyval([1, 0, -2], x))(3.0)  # x² − 2
    array(6.)
    """
    x = operand(x)
    value = np.zeros_like(x)
    for coefficient in stack(p) if isinstance(p, list | tuple) and p else p:
        value = value * x + coefficient
    return value


def vander(x: Array, N: int | None = None, increasing: bool = False) -> Tensor:
    """A matrix whose columns are the powers of a vector, N in all.

    >>> np.vander(tn.Tensor([2, 3]), 3)
    Tensor([[4, 2, 1],
            [9, 3, 1]])
    """
    x = operand(x)
    if x.ndim != 1:
        raise ValueError(f"vander needs a vector, not shape {x.shape}.")
    powers = np.arange(len(x) if N is None else N)
    return x[:, None] ** beside(x, powers if increasing else powers[::-1])


def windows_rule(g: Array, x_shape: Shape, sizes: Shape, axes: Shape | None) -> Array:
    """The windows are put back in their places, and added where they overlap."""
    sources = np.lib.stride_tricks.sliding_window_view(positions(x_shape), sizes, axes)
    return scatter(g, (math.prod(x_shape),), sources).reshape(x_shape)


@op(x=windows_rule, linear=True)
def sliding_windows(x: Array, sizes: Shape, axes: Shape | None) -> Array:
    """Each window of the given sizes along these axes, laid along new last axes."""
    return np.lib.stride_tricks.sliding_window_view(x, sizes, axes)


@expose("lib.stride_tricks.sliding_window_view")
def sliding_window_view(x: Array, window_shape: Any, axis: Axis = None) -> Tensor:
    """A read-only view of every window of a given shape.

    >>> windows = np.lib.stride_tricks.sliding_window_view
    >>> tn.grad(lambda x: windows(x, 2).sum())(np.ones(4))  # how many windows hold each entry
    array([1., 2., 2., 1.])
    """
    axes = None if axis is None else as_shape(axis)
    return as_view(operand(x), op_of(sliding_windows), (as_shape(window_shape), axes), None)
