"""Hypothesis strategies for inputs on which a mistake shows.

A zero bias, a batch of one, equal sizes or a tiny λ each hide some mistake, so these draw none of them by
default. Hypothesis chooses and shrinks the sizes and a seed, from which the entries are drawn: its own
floats favour zeros and repeats, which sit on kinks.
"""

import ast
import contextlib
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import strategies as hs
from hypothesis.extra import numpy as hnp

from ..trees import leaves, map_leaves
from .search import SHRINKING, Example, cases

__all__ = ["array", "example", "inputs", "labels", "networks", "one_hot", "positive", "size"]

EXAMPLE_LETTERS = {"m", "N", "B", "batch", "T"}  # these count examples or steps, so they are at least 3
ARITHMETIC = (ast.Name, ast.Load, ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.FloorDiv)


def axes_of(shape: str) -> list[ast.expr]:
    """One expression for each axis of a shape such as "h n+1"."""
    joined = re.sub(r"\s*([-+*/])\s*", r"\1", shape.replace(",", " "))
    with contextlib.suppress(SyntaxError):
        axes = [ast.parse(word, mode="eval").body for word in joined.split()]
        others = [node for axis in axes for node in ast.walk(axis) if not isinstance(node, ARITHMETIC)]
        if all(type(getattr(node, "value", None)) is int for node in others):
            return axes
    raise ValueError(f'{shape!r} is not a shape. Write a letter, a number or a sum for each axis: "h n+1".')


def length(axis: ast.expr, sizes: dict[str, int]) -> int:
    return eval(ast.unparse(axis), {}, sizes)  # axes_of has allowed only letters, integers and arithmetic


@dataclass(repr=False)
class Spec(hs.SearchStrategy[Any]):
    """One input. Inside `inputs` it shares its letters with the others; alone, it is a strategy too."""

    shape: str
    make: Callable[[tuple[int, ...], np.random.Generator, Any], Any]  # (shape, rng, draw)
    has_classes: bool = False  # its first axis counts examples, and its last one classes

    def __post_init__(self) -> None:
        super().__init__()
        self.axes = axes_of(self.shape)

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<input of shape {self.shape!r}>"

    def do_draw(self, data: Any) -> Any:
        return data.draw(inputs(alone=self))["alone"]


def array(shape: str, low: float | None = None, high: float | None = None, *, elements: Any = None) -> Spec:
    """An array of either sign with entries near 1, or else uniform between two bounds, or from `elements`.

    >>> st = check.strategies
    >>> X = st.example(st.inputs(X=st.array("m 4", low=0, high=1)))["X"]
    >>> X.shape[1], bool(X.min() > 0)
    (4, True)
    """
    bounds = [bound for bound in (low, high) if bound is not None]
    if bounds and not bounds[0] < bounds[-1]:
        raise ValueError(f"Give both bounds or neither, with low < high, not {low} and {high}.")

    def make(sizes: tuple[int, ...], rng: np.random.Generator, draw: Any) -> Any:
        if elements is not None:
            return draw(hnp.arrays(np.float64, sizes, elements=elements))
        if bounds:
            drawn = rng.uniform(bounds[0], bounds[1], sizes)
        else:
            scale = min(1, 3 / np.sqrt(max(sizes, default=1) or 1))  # or a wide layer would saturate
            drawn = scale * rng.uniform(0.1, 1.1, sizes) * rng.choice([-1, 1], sizes)
        return drawn if sizes else float(drawn)

    return Spec(shape, make)


def positive(shape: str = "") -> Spec:
    """A number between 0.5 and 2, such as λ, or an array of them. It is never 1, which would hide a factor.

    >>> 0.5 <= check.strategies.example(check.strategies.positive()) <= 2
    True
    """
    return array(shape, 0.5, 2)


def mixed_classes(sizes: tuple[int, ...], rng: np.random.Generator) -> Any:
    *shape, classes = sizes
    drawn = rng.integers(classes, size=shape)
    if drawn.size > 1 and drawn.min() == drawn.max():
        drawn.flat[0] = (drawn.flat[0] + 1) % classes
    return drawn


def labels(shape: str, classes: str | int) -> Spec:
    """Integers from 0 up to the number of classes, not all the same.

    >>> st = check.strategies
    >>> st.example(st.inputs(y=st.labels("m", "k")))["y"].dtype.kind
    'i'
    """

    def make(sizes: tuple[int, ...], rng: np.random.Generator, draw: Any) -> Any:
        drawn = mixed_classes(sizes, rng)
        return drawn if drawn.ndim else int(drawn)

    return Spec(f"{shape} {classes}", make, has_classes=True)


def one_hot(shape: str, axis: int = -1) -> Spec:
    """Zeros with a single 1 along `axis`. With examples as columns, write `one_hot("k m", axis=0)`.

    >>> st = check.strategies
    >>> st.example(st.one_hot("3 k")).sum(axis=1)
    array([1., 1., 1.])
    """
    words = [ast.unparse(word) for word in axes_of(shape)]
    if not -len(words) <= axis < len(words):
        raise ValueError(f"one_hot({shape!r}) has no axis {axis}.")
    if axis == -1 and words[-1] in EXAMPLE_LETTERS and len(words) == 2:
        axis = 0
    words.append(words.pop(axis))

    def make(sizes: tuple[int, ...], rng: np.random.Generator, draw: Any) -> Any:
        return np.moveaxis(np.eye(sizes[-1])[mixed_classes(sizes, rng)], -1, axis).copy()

    return Spec(" ".join(words), make, has_classes=True)


def size(letter: str) -> Spec:
    """The size itself, for a function that is told its layers' widths.

    >>> st = check.strategies
    >>> case = st.example(st.inputs(theta="h*(n+1)", hidden=st.size("h"), visible=st.size("n")))
    >>> len(case["theta"]) == case["hidden"] * (case["visible"] + 1)
    True
    """
    return Spec(letter, lambda sizes, rng, draw: sizes[0] if len(sizes) == 1 else sizes)


def letters_in(axis: ast.expr) -> list[str]:
    return [node.id for node in ast.walk(axis) if isinstance(node, ast.Name)]


def draw_sizes(draw: Any, specs: list[Spec]) -> dict[str, int]:
    """Mostly all different, so that a wrong axis shows, and sometimes all equal, where shapes hide it."""
    letters = list(dict.fromkeys(name for spec in specs for axis in spec.axes for name in letters_in(axis)))
    least = {name: 3 if name in EXAMPLE_LETTERS else 1 if SHRINKING.get() else 2 for name in letters}
    for spec in specs:
        if spec.has_classes:
            least |= {name: max(least[name], 2) for name in letters_in(spec.axes[-1])}
            if len(spec.axes) == 2:
                least |= dict.fromkeys(letters_in(spec.axes[0]), 3)
    letters.sort(key=lambda name: least[name] < 3)
    count = len(letters)
    style = draw(hs.sampled_from(["any", "different", "square", "different"]))
    extras = draw(hnp.array_shapes(min_dims=count, max_dims=count, min_side=0, max_side=3))
    sizes: dict[str, int] = {}
    for name, extra in zip(letters, extras, strict=True):
        if style == "square":
            sizes[name] = 3 + extras[0] % 2
        else:
            taken = sizes.values() if style == "different" else ()
            sizes[name] = [n for n in range(least[name], least[name] + count + 4) if n not in taken][extra]
    return sizes


def inputs(**specs: Any) -> hs.SearchStrategy[dict[str, Any]]:
    """Dicts of inputs whose shapes fit together: a letter stands for one size throughout.

    A value is a shape such as "h n+1", what another function here returns, any Hypothesis strategy, or
    lists and dicts of these. Anything else is passed as it is.

    >>> st = check.strategies
    >>> case = st.example(st.inputs(W="k n", X="m n", Y=st.one_hot("m k"), lam=st.positive()))
    >>> (case["X"] @ case["W"].T).shape == case["Y"].shape
    True
    """
    tree = map_leaves(lambda spec: array(spec) if isinstance(spec, str) else spec, specs)
    shaped = [spec for spec in leaves(tree) if isinstance(spec, Spec)]

    @hs.composite
    def drawn_inputs(draw: Any) -> dict[str, Any]:
        sizes = draw_sizes(draw, shaped)
        rng = np.random.default_rng([draw(hs.integers(0, 2**16 - 1)), *sizes.values()])

        def make(spec: Any) -> Any:
            if isinstance(spec, Spec):
                return spec.make(tuple(length(axis, sizes) for axis in spec.axes), rng, draw)
            return draw(spec) if isinstance(spec, hs.SearchStrategy) else spec

        return Example(map_leaves(make, tree), sizes)

    return drawn_inputs()


def networks(
    depth: int | tuple[int, int] = (1, 4), *, bias_column: bool = False, **more: Any
) -> hs.SearchStrategy[dict[str, Any]]:
    """Whole networks with `depth` layers of weights, or any number in a range.

    The inputs are lists `W` and `b`, `X`, one-hot `Y` and `lam`; with `bias_column`, a list `Theta` stands
    for `W` and `b`. Keywords add or replace inputs, in the letters m, n and k; None removes one.

    >>> case = check.strategies.example(check.strategies.networks(3, lam=None))
    >>> list(case), len(case["W"])
    (['W', 'b', 'X', 'Y'], 3)
    """
    fewest, most = (depth, depth) if isinstance(depth, int) else depth
    if not 1 <= fewest <= most:
        raise ValueError(f"depth must be at least 1, or a pair (fewest, most), not {depth}.")

    def of_depth(layers: int) -> hs.SearchStrategy[dict[str, Any]]:
        widths = ["n", *(f"h{i}" for i in range(1, layers)), "k"]
        shapes = [f"{outputs} {fan_in}" for fan_in, outputs in itertools.pairwise(widths)]
        weights = (
            {"Theta": [f"{shape}+1" for shape in shapes]} if bias_column else {"W": shapes, "b": widths[1:]}
        )
        specs = {**weights, "X": "m n", "Y": one_hot("m k"), "lam": positive(), **more}
        return inputs(**{name: spec for name, spec in specs.items() if spec is not None})

    return hs.one_of([of_depth(layers) for layers in range(fewest, most + 1)])


def example(strategy: hs.SearchStrategy[Any], seed: int = 0) -> Any:
    """One draw on which mistakes show: of several, the one with the most different sizes.

    >>> X = check.strategies.example(check.strategies.inputs(X="m n"))["X"]
    >>> X.shape[0] != X.shape[1]
    True
    """
    return cases(strategy, 10, seed)[0]
