"""Replaces numbers with formulas in the sizes. `len(X)` is a plain int, so it takes runs at several sizes."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import sympy

from ..trees import sequence_like
from .atoms import Expr, evaluate, number
from .resizing import grown, is_number, is_whole
from .sizes import Size

POWERS = [sympy.Rational(halves, 2) for halves in (2, -2, 1, -1, 4, -4, 3, -3)]
OFFSETS = (0, -1, 1, -2, 2)
General = tuple[list[Any], list[Size]]  # a formula for each number of a listing, and the sizes in them


def map_numbers(function: Callable[[Any], Any], x: Any) -> Any:
    """Returns x with the function applied to each number in it. Lists become tuples."""
    if isinstance(x, slice):
        return slice(*map_numbers(function, (x.start, x.stop, x.step)))
    if isinstance(x, list | tuple):
        return sequence_like(x if isinstance(x, tuple) else (), [map_numbers(function, part) for part in x])
    return function(x) if is_number(x) else x


def guesses(value: float, moved: dict[Size, float]) -> Iterator[Expr]:
    """Yields possible formulas for a number, given what it became as each size in turn grew by 1."""
    yield from products(value, moved)
    yield number(value) + sum(number(other - value) * (s - s.example) for s, other in moved.items())
    if value and all(moved.values()):
        for shift in (1, -1, 2):
            for power in 1, -1:  # m·n − 1, and 1 over it
                shifted = {s: float(other) ** power + shift for s, other in moved.items()}
                yield from (
                    (f - shift) ** power
                    for f in products(float(value) ** power + shift, shifted)
                    if f != shift
                )


def products(value: float, moved: dict[Size, float]) -> Iterator[Expr]:
    """Yields the products of powers of the sizes, such as 1 / (2(m − 1)), that change as the number did."""
    options = [
        [
            (s + offset) ** power
            for offset, power in itertools.product(OFFSETS, POWERS)
            if (n := s.example + offset) > 0 and math.isclose(value * (1 + 1 / n) ** float(power), other)
        ]
        for s, other in moved.items()
    ]
    for factors in itertools.islice(itertools.product(*options), 20):
        product = sympy.Mul(*factors)
        yield number(f"{value / evaluate(product):.14g}") * product


def fit(larger: dict[Size, int], value: Any, final: Any, *alone: Any) -> Any:
    """Returns a formula for a number, or None.

    The number is `value` in the example, `final` at the larger sizes, and `alone` as each size grew by 1.
    """
    if all(x == value or math.isnan(x) for x in (value, final, *alone)):
        return value
    for formula in guesses(
        value, {s: other for s, other in zip(larger, alone, strict=True) if other != value}
    ):
        if math.isclose(evaluate(formula, larger), final):
            if not is_whole(value):
                return formula
            if formula.is_integer and formula.is_polynomial():  # Python will compute it as an int
                return formula.expand()  # so that equal shapes look equal
    return None


def generalise(
    numbers: list[Any], inputs: dict[str, Any], sizes: list[Size], numbers_for: Callable[[Any], Any]
) -> General:
    """Fits formulas to the numbers, which are `numbers_for(inputs)`. That gives None if the steps differ.

    A size stays fixed if the steps change with it, as in a loop over it, or if some number depends on it
    in a way for which no formula still holds when all the sizes grow by a large amount at once.
    """

    def attempt(chosen: list[Size]) -> General | None:
        """Returns formulas in just these sizes, or None if some number fits no formula."""
        larger = {}
        together: Counter[Any] = Counter()
        for i, size in enumerate(chosen):
            extra = min(size.example, 16) + 3 + 2 * i
            larger[size] = size.example + extra
            together.update({axis: extra * rate for axis, rate in size.growth.items()})
        if (finals := numbers_for(grown(inputs, together))) is None:
            return None
        # The cache goes by type too, since 1 and 1.0 are equal, and must not share a formula.
        fit_once = functools.lru_cache(None, typed=True)(functools.partial(fit, larger))
        formulas = list(map(fit_once, numbers, finals, *map(alone.get, chosen)))
        return None if None in formulas else (formulas, chosen)

    alone = {size: found for size in sizes if (found := numbers_for(grown(inputs, size.growth)))}
    if alone and (whole := attempt(list(alone))):
        return whole
    best: General = numbers, []
    for size in alone:
        best = attempt([*best[1], size]) or best
    return best
