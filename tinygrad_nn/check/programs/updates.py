"""Reads a training step's gradients off what it does to the parameters.

Under gradient descent, and under momentum from rest, each update is a multiple of the gradient. Adam,
clipping and weight decay change it, so there the gradient is an array that the step has named.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from ...capture.taps import Site
from ...engine import Array
from ..diagnosis.factors import is_multiple
from ..judging import largest

CHANGES_A_GRADIENT = re.compile(
    r"sqrt|\*\* *\(?(0?\.5|1 */ *2)|clip|(?<![a-z])norm(?![a-z])|sign\(", re.IGNORECASE
)


class Source(NamedTuple):
    """The value that a site reported for the nth time, times a sign."""

    site: Site
    turn: int
    sign: float


def follows(update: Array, named: Array, point: Array) -> bool:
    """Whether the update rises with the named array, or is a multiple of it but for weight decay."""
    basis = np.stack([named.ravel(), point.ravel()], 1)
    fit = np.linalg.lstsq(basis, update.ravel())[0]
    if named.size > 2 and fit[0] > 0 and is_multiple(update.ravel(), basis @ fit):
        return True
    ordered = update.ravel()[np.argsort(named, None)]
    slack = 1e-6 * largest(update)
    return bool(
        (np.diff(ordered) >= -slack).all() and (update * np.sign(named) >= -slack).all() and named.any()
    )


def source_of(update: Array, point: Array, named: dict[tuple[Site, int], Any]) -> Source | None:
    """The last array that the update follows, before any is clipped or divided by a root."""
    found = None
    for (site, count), x in named.items():
        for sign in (1, -1) if x.size == update.size and np.isfinite(x).all() else ():
            if follows(update, sign * x.reshape(update.shape), point) and not is_multiple(
                x.ravel(), point.ravel()
            ):
                if found and CHANGES_A_GRADIENT.search(site.text() + site.name):
                    return found
                found = Source(site, count, sign)
    return found
