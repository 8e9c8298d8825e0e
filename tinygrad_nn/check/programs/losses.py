"""The loss of a training step: the program's own, or else one that is inferred from its residual, a − y."""

import functools
import linecache
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...capture.taps import Site
from ...engine import Array, Tensor
from ..user_code import place

LOSS = re.compile(
    r"loss|cost|objective|entropy|log_?lik|(?<![a-z])(j|mse|nll|sse|bce|ce)(?![a-z])", re.IGNORECASE
)
# These names are often just a − y or a metric, so they count only on a line with a square or a logarithm.
ERROR = re.compile(r"err|(?<![a-z])(e|ll)(?![a-z])|(?<![a-z])l(?![a-z\d])|likelihood", re.IGNORECASE)
NOT_A_LOSS = re.compile(
    r"grad|deriv|prime|delta|diff|back|test|val(?!ue)|best|prev|old|last|smooth|min|acc(?!um)"
    r"|(^|_)d_?[lcje]|_d\w?$|^j_?[wb]\d*$",
    re.IGNORECASE,
)
IF_DERIVATIVE = re.compile(r"\s*if \(?(diff|deriv|grad|prime|back)\w*( *(==|is) True)?\)?:", re.IGNORECASE)
# A bare a − y is no loss, whatever it is called.
RESIDUAL = re.compile(
    r"(=|return) *(?=.*\b(y|t|targets?|labels?)\b)\(?[\w.]+ *- *[\w.]+\)? *$", re.IGNORECASE
)
SQUARED = re.compile(r"\*\* *2|square|power|pow\(|mse")
CROSS_ENTROPY = re.compile(r"\blog2?\(")


class Loss(NamedTuple):
    """`term` turns what one site reports into a part of the loss."""

    site: Site
    term: Callable[..., Array]
    is_summed: bool  # over all that the site reports in one step. Otherwise the last counts
    words: str


def as_array(x: object) -> Array:
    return x if isinstance(x, Tensor) else np.asarray(x, float)


def total(x: Array) -> Array:
    return as_array(x).sum()


def squared_total(x: Array) -> Array:
    """People report the root of the mean squared error, and descend its square."""
    return total(x) ** 2


def last_name(site: Site) -> str:
    """`loss` for `self.loss[i]` or `history["loss"]`."""
    return re.findall(r"\w+", "_ " + re.sub(r"\[[^'\]]*]", "", site.name))[-1]


@functools.lru_cache(maxsize=1024)
def is_a_loss(site: Site, chosen: str | None) -> bool:
    """Whether the name of a value says that it is a loss, or is the name that the user has chosen."""
    name = last_name(site)
    text = site.text()
    if chosen is not None:
        return chosen in (name, site.name)
    is_named = LOSS.search(name) or (
        ERROR.search(name) and (SQUARED.search(text) or CROSS_ENTROPY.search(text))
    )
    is_the_derivative = IF_DERIVATIVE.match(linecache.getline(site.file, site.line - 1))
    return bool(is_named) and not (NOT_A_LOSS.search(name) or is_the_derivative or RESIDUAL.search(text))


def own_losses(sites: list[Site], chosen: str | None) -> Iterator[Loss]:
    """The losses among these sites, the last first. One that a later one is made from is only a part."""
    later = ""
    for site in reversed(sites):
        name = rf"\b{last_name(site)}\b"
        formula = site.text().split("=", 1)[-1]
        is_a_copy = site.kind == "=" and formula.strip().isidentifier() and chosen is None
        if is_a_loss(site, chosen) and not is_a_copy:
            if not re.search(name, later):
                is_running = site.kind in ("+=", "return") or re.search(name, formula)
                is_a_root = re.search(r"sqrt|norm\(", formula) and not re.search(r"norm\(.*\*\*|\+", formula)
                yield Loss(
                    site,
                    squared_total if is_a_root else total,
                    not is_running,
                    f"`{site.name}` ({place(site.start)})",
                )
            later += f" {site.text()}"


def squared_error(a: Array, y: Array) -> Array:
    return ((a - y) ** 2).sum() / 2


def cross_entropy(a: Array, y: Array) -> Array:
    return -(y * np.log(a)).sum()


def binary_cross_entropy(a: Array, y: Array) -> Array:
    return cross_entropy(a, y) + cross_entropy(1 - a, 1 - y)


def inferred_losses(site: Site, position: int, source: str, has_softmax: bool) -> Iterator[Loss]:
    """The usual losses on a difference whose side at this position is the prediction.

    Only one family is offered if the function around the difference is named after it, or else if the source
    has a loss of that family outside the step.
    """
    named = rf"^ *def \w*(?:{LOSS.pattern})\w*\(.*\n(?:(?! *def ).*\n){{0,12}}|^.*(?:{LOSS.pattern}).*"
    own = " ".join(m[0] for m in re.finditer(named, re.sub("#.*", "", source), re.MULTILINE | re.IGNORECASE))
    is_squared = bool(SQUARED.search(own))
    has_logs = bool(CROSS_ENTROPY.search(own))
    above = "".join(linecache.getlines(site.file)[: site.line])
    *_, heading = "", *re.findall(r"^(?: *def |\w).*", above, re.MULTILINE)
    if re.search(r"def \w*entropy", heading, re.IGNORECASE):
        is_squared = False
        has_logs = True
    families = [squared_error] if is_squared or not has_logs else []
    if has_logs or not is_squared:
        families += [cross_entropy] if site.kind == "-= 1" else [binary_cross_entropy, cross_entropy]
    for family in families[::-1] if has_softmax or site.kind == "-= 1" else families:

        def term(*sides: Array, family: Callable[..., Array] = family) -> Array:
            return family(as_array(sides[position]), as_array(sides[1 - position]))

        words = family.__name__.replace("cross_", "cross-").replace("_", " ")
        yield Loss(site, term, True, f"the {words}, inferred from {place(site.start)}")
