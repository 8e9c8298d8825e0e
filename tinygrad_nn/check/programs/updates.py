"""Reads a training step's gradients off what it does to the parameters.

Under gradient descent, and under momentum from rest, each update is a multiple of the gradient. Adam,
clipping and weight decay change it, so there the gradient is an array that the step has named.
"""

import re
from typing import NamedTuple

import numpy as np

from ...capture.taps import Site
from ...engine import Array
from ..diagnosis.factors import exact_factor, is_multiple
from ..judging import largest
from .losses import SQUARED, is_a_loss

Named = dict[tuple[Site, int], Array]  # what each site reported the first time, the second, and so on
CHANGES_A_GRADIENT = re.compile(
    r"sqrt|\*\* *\(?-?(0?\.5|1 */ *2)|clip|(?<![a-z])norm(?![a-z])|sign\(|1\.?0? *- *(\S*beta|0?\.9)",
    re.IGNORECASE,
)
ROLE = re.compile(r"(?<![a-z])d?([wb])(?:eight|ias|(?![a-z]))")  # "w" for a weight, and "b" for a bias


class Source(NamedTuple):
    """The value that a site reported for the nth time, times a sign."""

    site: Site
    turn: int
    sign: float
    is_proportional: bool = True  # whether the update is a multiple of it


def follows(update: Array, named: Array, point: Array) -> bool:
    """Whether the update rises with the named array, or is a multiple of it but for weight decay."""
    basis = np.stack([named, point], 1)
    fit = np.linalg.lstsq(basis, update)[0]
    if fit[0] > 0 and is_multiple(update, basis @ fit):
        return True
    rises = np.diff(update[np.argsort(named)])
    # Adam's steps are nearly equal, so its epsilon can put them slightly out of order.
    # An update of zeros follows nothing.
    return bool(min(rises.min(), (update * np.sign(named)).min()) > -1e-3 * largest(update))


def source_of(name: str, update: Array, point: Array, named: Named) -> Source | None:
    """The last array that the update follows, before any is clipped, averaged or divided by a root."""
    found = None
    latest = update
    for (site, turn), x in named.items():
        if x.size != update.size or not 0 < np.ptp(x) < np.inf or is_a_loss(site, None):
            continue
        # With one input and one example, a weight's gradient is a multiple of its bias's.
        if {*ROLE.findall(f"{name} {site.name}".lower())} == {"w", "b"}:
            continue
        # RMSprop's average shows that the optimiser has begun. A one-hot label is its own square too.
        if found and is_multiple(x, latest**2) and not is_multiple(x, latest):
            return found
        is_the_parameter = np.allclose(x, point - update) or is_multiple(x, point)
        if is_the_parameter or (x.min() >= 0 and SQUARED.search(site.text())):
            continue
        for sign in (sign for sign in (1, -1) if follows(update, sign * x, point)):
            is_clipped = np.array_equal(x, latest.clip(-largest(x), largest(x))) and largest(x) < largest(
                latest
            )
            if found and (is_clipped or CHANGES_A_GRADIENT.search(site.text())):
                return found
            found = Source(site, turn, sign, is_multiple(update, x))
            latest = x
    return found


def unscaled_sources(updates: dict[str, Array], named: Named) -> dict[str, Source]:
    """The first arrays of which the updates are all one multiple, as when their norm is clipped."""
    found = {}
    factors = []
    for name, update in updates.items():
        for (site, turn), x in named.items():
            if name not in found and (factor := exact_factor(update.ravel(), x.ravel())) > 0:
                found[name] = Source(site, turn, 1)
                factors.append(factor)
    return found if np.allclose(factors, factors[:1], rtol=1e-6, atol=0) else {}
