"""Plots of weights and of training. Each returns a Matplotlib figure; `figure.savefig(path)` writes it."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure

from ..ops.conversions import host_values

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
WIDTH = 5.2  # in inches
HEIGHT = 3.4


def tile_images(rows: Any, shape: tuple[int, int] | None = None, columns: int | None = None) -> np.ndarray:
    """One picture of many: each row of a matrix as an image, scaled to [−1, 1], with NaN in the gaps.

    `shape` is that of one image, and may be left out if it is square.

    >>> from tinygrad_nn.viz.plots import tile_images
    >>> tile_images([[2, 0, 0, -1], [0, 5, 5, 0]])
    array([[ 1. ,  0. ,  nan,  0. ,  1. ],
           [ 0. , -0.5,  nan,  1. ,  0. ]])
    """
    rows = host_values(rows).astype(float)
    if rows.ndim != 2 or not rows.size:
        raise ValueError(f"Expected a matrix with one image in each row, not shape {rows.shape}.")
    count, pixels = rows.shape
    height, width = shape or (math.isqrt(pixels),) * 2
    if height * width != pixels:
        raise ValueError(
            f"A row of {pixels} values is not a {height}×{width} image. Pass shape=(height, width)."
        )
    columns = min(columns or math.ceil(math.sqrt(count)), count)

    peaks = np.abs(rows).max(axis=1, keepdims=True)
    images = (rows / np.where(peaks, peaks, 1)).reshape(count, height, width)
    cells = np.pad(images, [(0, -count % columns), (0, 1), (0, 1)], constant_values=np.nan)
    return np.block([list(line) for line in np.split(cells, len(cells) // columns)])[:-1, :-1]


def plot_images(rows: Any, shape: tuple[int, int] | None = None, columns: int | None = None) -> Figure:
    """Each row of a matrix, such as a layer's weights, as an image: positive is light, negative dark.

    >>> from tinygrad_nn.viz.plots import plot_images
    >>> plot_images(nn.Linear(64, 25).weight).savefig("filters.png")
    """
    picture = tile_images(rows, shape, columns)
    height, width = picture.shape
    figure = Figure(figsize=(WIDTH, WIDTH * height / width))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(picture, cmap="gray", vmin=-1, vmax=1, interpolation="none")
    axes.set_axis_off()
    return figure


def plot_curves(
    curves: Mapping[str, Sequence[float] | np.ndarray],
    x: Sequence[float] | np.ndarray | None = None,
    marker: str = "",
    **settings: Any,
) -> Figure:
    """Named curves, against `x` or else their own indices. `settings` go to Matplotlib's `Axes.set`.

    >>> from tinygrad_nn.viz.plots import plot_curves
    >>> plot_curves({"training": [3, 2, 1]}, xlabel="iteration", yscale="log").savefig("cost.png")
    """
    figure, axes = _chart()
    for label, values in curves.items():
        axes.plot(range(len(values)) if x is None else x, values, label=label, marker=marker, markersize=4)
    axes.set(**settings)
    axes.grid(alpha=0.25)
    axes.legend(fontsize="small", edgecolor="none")
    return figure


def plot_surface(
    f: Callable[[float, float], float],
    xlim: tuple[float, float],
    ylim: tuple[float, float],
    paths: Mapping[str, np.ndarray] | None = None,
    levels: np.ndarray | None = None,
    **settings: Any,
) -> Figure:
    """The contours of a function of two numbers, with named paths across it: rows of (x, y), dot first.

    >>> from tinygrad_nn.viz.plots import plot_surface
    >>> plot_surface(lambda u, v: u**2 + 3 * v**2, (-1, 1), (-1, 1)).savefig("bowl.png")
    """
    xs = np.linspace(*xlim, 60)
    ys = np.linspace(*ylim, 60)
    heights = np.array([[f(x, y) for x in xs] for y in ys])
    if levels is None:  # The levels are closest near the minimum, so that its surroundings are visible.
        levels = np.unique(np.quantile(heights[np.isfinite(heights)], np.linspace(0, 1, 15) ** 2))
    figure, axes = _chart()
    contours = axes.contourf(xs, ys, heights, levels, cmap="Greys", norm=BoundaryNorm(levels, 170))
    figure.colorbar(contours, format="%.2g")
    if paths:
        for label, path in paths.items():
            axes.plot(*np.transpose(path), label=label, marker="o", markevery=[0], linewidth=1.4)
        axes.legend(fontsize="small")
    axes.set(xlim=xlim, ylim=ylim, **settings)
    return figure


def _chart() -> tuple[Figure, Axes]:
    figure = Figure(figsize=(WIDTH, HEIGHT), layout="constrained")
    axes = figure.subplots()
    axes.set_prop_cycle(color=COLOURS)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes
