"""Finding the sizes takes many runs of the cost, so a large example is first tried as a small copy.

The copy also tells 1 / (m − 1) from a multiple of 1 / m, which rounding hides if m is very large.
"""

import contextlib
import itertools
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import sympy

from ..capture.names import Path, entries
from .resizing import free_sizes, general_lengths, grown, lengths, quietly
from .sizes import General, evaluate, generalise, take_apart
from .tracing import Listing

MANY = 20_000  # entries in all the inputs
SHORT = 20  # an axis up to this long stays as it is: it may count classes, which the labels must fit
GAP = 3  # lengths that lie closer, as n and n + 1 do, keep their distance


def small_copies(inputs: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields a copy with all long axes cut, then one with only the longest cut: a cost may fix the rest."""
    if sum(x.size for _, x in entries(inputs) if isinstance(x, np.ndarray)) < MANY:
        return
    long = sorted({SHORT, *(n for n in lengths(inputs).values() if n > SHORT)})
    for cut in [long, long[-2:]][: len(long) - 1]:
        gaps = [min(b - a, GAP) for a, b in itertools.pairwise(cut)]
        shorter = dict(zip(cut, itertools.accumulate(gaps, initial=cut[0]), strict=True))
        yield grown(inputs, {axis: shorter.get(n, n) - n for axis, n in lengths(inputs).items()})


def with_symbols(
    cost: Callable[..., Any],
    inputs: dict[str, Any],
    base: Listing,
    data: Collection[Path],
    listing_of: Callable[[Any], Listing],
) -> General:
    """Returns `base` with symbols for its sizes, found on a small copy if they reproduce its numbers."""
    structure, numbers = take_apart(base)
    given = lengths(inputs)
    for small in small_copies(inputs):
        with contextlib.suppress(Exception), quietly():  # the cost need not work at other sizes
            if take_apart(listing := listing_of(small))[0] != structure:
                continue
            listing, sizes = generalise(listing, small, free_sizes(cost, small, data), listing_of)
            values = {symbol: given[size.axis] for symbol, size in sizes.items()}
            formulas = [*take_apart(listing)[1], *general_lengths(small, sizes).values()]
            found = [evaluate(x, values) if isinstance(x, sympy.Basic) else x for x in formulas]
            if np.allclose(found, [*numbers, *given.values()], rtol=1e-12, atol=0, equal_nan=True):
                sizes = {symbol: replace(size, value=values[symbol]) for symbol, size in sizes.items()}
                return replace(base, entries=listing.entries, conditions=listing.conditions), sizes
    return generalise(base, inputs, free_sizes(cost, inputs, data), listing_of)
