"""The loss of a training step: the program's own, or else one that is inferred from its residual, a − y."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...capture import text_of
from ...capture.taps import Site
from ...engine import Array, Tensor
from ...ir import Line
from ..user_code import place

LOSS = re.compile(r"loss|cost|objective|entropy|(?<![a-z])(j|mse|nll|sse|bce|ce)(?![a-z])", re.IGNORECASE)
ERROR = re.compile(r"err|(?<![a-z])(e|l)(?![a-z])", re.IGNORECASE)  # a loss, but often just a − y or a metric
NOT_A_LOSS = re.compile(
    r"grad|deriv|prime|delta|diff|back|test|val(?!ue)|best|prev|old|last|smooth|min|acc(?!um)|^d_?[lcje]|_d\w?$",
    re.IGNORECASE,
)
SQUARED, CROSS_ENTROPY = re.compile(r"\*\* *2|square|power|pow\(|mse"), re.compile(r"\blog2?\(")


class Loss(NamedTuple):
    """`term` turns what one site reports into a part of the loss."""

    site: Site
    term: Callable[..., Array]
    is_summed: bool  # over all that the site reports in one step. Otherwise the last counts
    words: str
    rank: int  # 0 if its name says that it is the loss, 1 if it may be, and 2 if it is inferred


def as_array(x: Any) -> Array:
    return x if isinstance(x, Tensor) else np.asarray(x, float)


def total(x: Array) -> Array:
    return as_array(x).sum()


def last_name(site: Site) -> str:
    """`loss` for `self.loss[i]` or `history["loss"]`."""
    return re.findall(r"\w+", re.sub(r"\[[^'\]]*]", "", site.name) or "_")[-1]


@functools.lru_cache(maxsize=1024)
def rank_of(site: Site, chosen: str | None) -> int | None:
    """How sure its name makes it that a value is the loss. None means that it is not."""
    name = last_name(site)
    if chosen is not None:
        return 0 if chosen in (name, site.name) else None
    return None if NOT_A_LOSS.search(name) else 0 if LOSS.search(name) else 1 if ERROR.search(name) else None


def own_losses(sites: list[Site], chosen: str | None) -> Iterator[Loss]:
    """The losses among these sites, the last first. One that a later one is made from is only a part."""
    later: list[Site] = []
    for site in reversed(sites):
        text = " ".join(text_of(Line(site.file, n)) for n in range(site.line, site.last_line + 1))
        name, rank, formula = (
            re.escape(last_name(site)),
            rank_of(site, chosen),
            text.partition("=")[2] or text,
        )
        is_part = any(re.search(rf"\b{name}\b", text_of(Line(*other[:2]))) for other in later)
        if rank is None or (site.kind == "=" and formula.strip().isidentifier() and chosen is None):
            continue
        later += [site] * (rank == 0)
        if not is_part or site in later[-1:] and len(later) == 1:
            is_running = site.kind in ("+=", "return") or bool(re.search(rf"\b{name}\b", formula))
            yield Loss(site, total, not is_running, f"`{site.name}` ({place(Line(*site[:2]))})", rank)


def squared_error(a: Array, y: Array) -> Array:
    return ((a - y) ** 2).sum() / 2


def cross_entropy(a: Array, y: Array) -> Array:
    return -(y * np.log(a)).sum()


def binary_cross_entropy(a: Array, y: Array) -> Array:
    return cross_entropy(a, y) + cross_entropy(1 - a, 1 - y)


def inferred_losses(site: Site, position: int, sources: list[str]) -> Iterator[Loss]:
    """The usual losses on a difference whose side at this position is the prediction.

    If the program has a loss of its own outside the step, only losses of that family are offered.
    """
    text = "\n".join(sources)
    named = rf"^(?: *)def \w*(?:{LOSS.pattern})\w*\(.*\n(?:(?! *def ).*\n){{0,12}}|^.*(?:{LOSS.pattern}).*"
    own = " ".join(
        re.sub("#.*", "", match[0]) for match in re.finditer(named, text, re.MULTILINE | re.IGNORECASE)
    )
    is_squared, has_logs = SQUARED.search(own), CROSS_ENTROPY.search(own)
    families = [cross_entropy] if site.kind == "-= 1" else [binary_cross_entropy, cross_entropy]
    families = families * bool(has_logs or not is_squared) + [squared_error] * bool(
        is_squared or not has_logs
    )
    for family in reversed(families):

        def term(*sides: Any, family: Any = family) -> Array:
            return family(as_array(sides[position]), as_array(sides[1 - position]))

        words = f"the {family.__name__.replace('_', ' ')}, inferred from {place(Line(*site[:2]))}"
        yield Loss(site, term, True, words.replace("cross ", "cross-"), 2)
