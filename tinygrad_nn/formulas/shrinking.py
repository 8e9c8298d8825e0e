"""Finding the sizes takes many runs of the cost, so a large example is first tried as a small copy.

The copy also tells 1 / (m − 1) from a multiple of 1 / m, which rounding hides if m is very large.
"""

import contextlib
import itertools
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from ..capture.names import Path, entries
from .atoms import evaluate
from .fitting import General, generalise, map_numbers
from .resizing import grown, lengths, quietly
from .sizes import free_sizes, general_lengths
from .tracing import Listing

MANY = 20_000  # entries in all the inputs
SHORT = 20  # an axis up to this long stays as it is: it may count classes, which the labels must fit
GAP = 3  # lengths that lie closer, as n and n + 1 do, keep their distance


def small_copies(inputs: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields a copy with all long axes cut, then one with only the longest cut: a cost may fix the rest."""
    if sum(x.size for _, x in entries(inputs) if isinstance(x, np.ndarray)) < MANY:
        return
    long = sorted({SHORT, *(n for n in lengths(inputs).values() if n > SHORT)})
    # The first length of a cut stays as it is. The slice drops a cut that is a repeat or changes nothing.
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
    """Returns formulas for the numbers in `base`, found on a small copy if they reproduce those numbers."""
    numbers: list[Any] = []
    structure = map_numbers(numbers.append, base.outline)

    def numbers_for(example: dict[str, Any]) -> list[Any] | None:
        """Returns the numbers in the listing for other inputs, or None if more than its numbers differs."""
        found: list[Any] = []
        with contextlib.suppress(Exception), quietly():  # the cost need not work at other sizes
            if map_numbers(found.append, listing_of(example).outline) == structure:
                return found
        return None

    given = lengths(inputs)
    for small in small_copies(inputs):
        if found := numbers_for(small):
            formulas, sizes = generalise(found, small, free_sizes(cost, small, data), numbers_for)
            general = [*formulas, *general_lengths(small, sizes).values()]
            for size in sizes:
                size.example = given[size.axis]
            if np.allclose(
                list(map(evaluate, general)), [*numbers, *given.values()], 1e-12, 0, equal_nan=True
            ):
                return formulas, sizes
    return generalise(numbers, inputs, free_sizes(cost, inputs, data), numbers_for)
