"""Fits a constant factor, and says it in the user's terms: m, 1/m, 2, lam/m."""

import itertools
import math
import re

import numpy as np

from ...capture.names import entries, label
from ...engine import Array
from ..gradients import Gradients
from ..judging import largest, largest_gap
from ..known_ops import MULTIPLICATIVE
from ..replay import Replay

PENALTY_NAMES = re.compile("lam|lmb|λ|reg|decay", re.IGNORECASE)


def fitted(target: Array, basis: Array) -> float | None:
    """The c for which c × basis is nearest the target."""
    if np.shape(target) != np.shape(basis) or not (norm := float(np.vdot(basis, basis))) > 0:
        return None
    factor = float(np.vdot(target, basis)) / norm
    return factor if math.isfinite(factor) else None


def exact_factor(target: Array, basis: Array) -> float:
    """The c for which the target is c × basis, or 0 if there is none."""
    factor = fitted(target, basis)
    return factor if factor and largest_gap(target, factor * basis) <= 1e-6 * largest(target) else 0.0


def is_multiple(target: Array, basis: Array) -> bool:
    """Whether the target is a nonzero multiple of the basis."""
    return bool(exact_factor(target, basis))


def constants_in(replay: Replay | None) -> list[float]:
    """The cost's fractional factors, such as dropout's 0.8, which must not be taken for a ratio of sizes."""
    steps = [step for step in replay.steps if step.op in MULTIPLICATIVE] if replay else []
    found = [abs(arg) for step in steps for arg in step.args if isinstance(arg, float) and arg]
    return [x for x in found if round(max(x, 1 / x), 9) % 1 > 0]


def symbols_of(gradients: Gradients) -> dict[str, float]:
    """The numbers that a wrong factor may consist of, by name, the likeliest first."""
    case = gradients.case
    letters = getattr(case.given, "sizes", {})
    widths = {size for path in case.parameters for size in case.array_at(path).shape}
    others = [size for _, x in entries(case.inputs) for size in getattr(x, "shape", ()) if size not in widths]
    counts = gradients.example_counts(case.replay) if case.replay else []
    symbols: dict[str, float] = {}
    counts = counts[:1] or sorted(others, key=others.count)[-1:]
    if not case.problem.is_step:  # a training step's data is not among its inputs
        for count in counts:
            symbols[next((letter for letter, size in letters.items() if size == count), "m")] = count
    symbols["2"] = 2
    numbers = {label(path): x for path, x in entries(case.inputs) if isinstance(x, int | float)}
    # A whole λ may equal a layer's width, which may be an input too.
    symbols |= {name: x for name, x in numbers.items() if isinstance(x, float) or PENALTY_NAMES.search(name)}
    symbols |= numbers | {f"{x:.4g}": x for x in constants_in(case.replay)}
    return {name: float(x) for name, x in (symbols | letters).items() if x > 0 and x != 1}


def in_words(factor: float, symbols: dict[str, float]) -> str:
    """The factor as a product or a quotient of up to three symbols, or else as a number."""
    if factor < 0:
        return "-" + in_words(-factor, symbols)
    powers = list(itertools.product(symbols, (1, -1)))
    for count in range(4):
        for chosen in itertools.combinations_with_replacement(powers[:16] if count > 1 else powers, count):
            if count > 1 and len({name for name, _ in chosen} - {"2"}) not in (1, 2):
                continue
            product = math.prod(symbols[name] ** power for name, power in chosen)
            if math.isclose(product, factor, rel_tol=1e-5):
                above, below = (
                    "*".join(sorted(name for name, power in chosen if power == sign)) or "1"
                    for sign in (1, -1)
                )
                return f"{above}/({below})" if "*" in below else f"{above}/{below}".removesuffix("/1")
    return f"{factor:.4g}"
