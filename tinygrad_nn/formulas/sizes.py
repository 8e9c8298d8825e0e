"""Replaces sizes with symbols. `len(X)` is a plain int, so the cost is recorded at several sizes."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sympy

from .atoms import Atom, Expr, Kind, number
from .resizing import Growth, Size, grown, is_whole, quietly
from .tracing import Listing

POWERS = [sympy.Rational(halves, 2) for halves in (2, -2, 1, -1, 4, -4, 3, -3)]
OFFSETS = (0, -1, 1, -2, 2)
General = tuple[Listing, dict[Atom, Size]]  # a listing with formulas for its numbers, and the sizes in them


def map_numbers(function: Callable[[Any], Any], x: Any) -> Any:
    """Returns x with the function applied to each number in it. Lists become tuples."""
    if isinstance(x, slice):
        return slice(*map_numbers(function, (x.start, x.stop, x.step)))
    if isinstance(x, list | tuple):
        parts = [map_numbers(function, part) for part in x]
        return type(x)(*parts) if hasattr(x, "_fields") else tuple(parts)
    return function(x) if is_whole(x) or isinstance(x, float | np.floating | sympy.Basic) else x


def take_apart(listing: Listing) -> tuple[Any, list[Any]]:
    """Returns the structure of a listing without its numbers, and the numbers."""
    numbers: list[Any] = []
    return map_numbers(numbers.append, (listing.entries, listing.conditions)), numbers


def guesses(value: float, alone: Sequence[float], symbols: dict[Atom, int]) -> Iterator[Expr]:
    """Yields possible formulas for a number, given what it became as each size in turn grew by 1."""
    moved = {s: other for s, other in zip(symbols, alone, strict=True) if other != value}
    slopes = sum((number(other - value) * (s - symbols[s]) for s, other in moved.items()), sympy.S.Zero)
    if float(value).is_integer():
        yield sympy.expand(number(value) + slopes)
    yield from products(value, moved, symbols)
    yield number(value) + slopes
    for shift in (1, -1, 2):  # m·n − 1, and 1 over it
        for invert in (lambda x: x, lambda x: 1 / x) if value and all(moved.values()) else ():
            shifted = {s: invert(other) + shift for s, other in moved.items()}
            yield from (
                invert(f - shift) for f in products(invert(value) + shift, shifted, symbols) if f != shift
            )


def products(value: float, moved: dict[Atom, float], symbols: dict[Atom, int]) -> Iterator[Expr]:
    """Yields the products of powers of the sizes, such as 1 / (2(m − 1)), that change as the number did."""
    options = [
        [
            (s + offset) ** power
            for offset, power in itertools.product(OFFSETS, POWERS)
            if symbols[s] + offset > 0
            and math.isclose(value * (1 + 1 / (symbols[s] + offset)) ** float(power), other, rel_tol=1e-9)
        ]
        for s, other in moved.items()
    ]
    for factors in itertools.islice(itertools.product(*options), 20):
        product = sympy.Mul(*factors)
        yield number(float(f"{value / float(product.subs(symbols)):.14g}")) * product


def is_integer_valued(formula: Expr) -> bool:
    """Whether Python would compute it as an int."""
    return all(n.is_Integer for n in formula.atoms(sympy.Number)) and formula.is_polynomial()


def evaluate(formula: Expr, sizes: dict[Atom, int]) -> float:
    """Returns the value of a formula at these sizes."""
    constants = {atom: atom.operands[0] for atom in formula.free_symbols if atom.op is Kind.NUMBER}
    return float(formula.xreplace({**constants, **sizes}))


def fit(before: dict[Atom, int], after: dict[Atom, int], value: Any, final: Any, *others: Any) -> Any:
    """Returns a formula for a number, or None. It takes the values before, after, and as each size grew."""
    if all(x == value or math.isnan(x) for x in (value, final, *others)):
        return value
    right = (f for f in guesses(value, others, before) if math.isclose(evaluate(f, after), final))
    return next((f for f in right if not is_whole(value) or is_integer_valued(f)), None)


def generalise(
    base: Listing, inputs: dict[str, Any], sizes: list[Size], listing_of: Callable[[Any], Listing]
) -> General:
    """Fits formulas to the numbers in `base`, which is `listing_of(inputs)`.

    A size stays fixed if the steps change with it, as in a loop over it, or if some number depends on it
    in a way for which no formula still holds when all the sizes grow by a large amount at once.
    """
    structure, numbers = take_apart(base)

    def numbers_at(growth: Growth) -> list[Any] | None:
        """Returns the numbers in a listing at larger sizes, or None if its structure differs."""
        try:
            with quietly():
                other_structure, others = take_apart(listing_of(grown(inputs, growth)))
        except Exception:  # the cost is the user's, and need not work at other sizes
            return None
        return others if other_structure == structure else None

    def attempt(chosen: list[Size]) -> General | None:
        """Returns the listing with symbols for just these sizes, or None if some number fits no formula."""
        symbols = {Atom(Kind.SIZE, kind="i"): size for size in chosen}
        before = {symbol: size.value for symbol, size in symbols.items()}
        after = {symbol: n + min(n, 16) + 3 + 2 * i for i, (symbol, n) in enumerate(before.items())}
        together: Counter[Any] = Counter()
        for s, size in symbols.items():
            together.update({axis: (after[s] - before[s]) * rate for axis, rate in size.growth.items()})
        if (finals := numbers_at(together)) is None:
            return None
        # The cache goes by type too, since 1 and 1.0 are equal, and must not share a formula.
        fit_once = functools.lru_cache(None, typed=True)(functools.partial(fit, before, after))
        formulas = list(map(fit_once, numbers, finals, *map(alone.get, chosen)))
        if any(formula is None for formula in formulas):
            return None
        remaining = iter(formulas)
        entries, conditions = map_numbers(lambda _: next(remaining), (base.entries, base.conditions))
        return replace(base, entries=list(entries), conditions=conditions), symbols

    alone = {size: found for size in sizes if (found := numbers_at(size.growth)) is not None}
    if alone and (whole := attempt(list(alone))):
        return whole
    best: General = base, {}
    for size in alone:
        best = attempt([*best[1].values(), size]) or best
    return best
