"""Relates the wrong numbers directly to the true ones: by a factor, a transpose, an order or a penalty.

These candidates need no graph, so they are tried even where the engine cannot follow the cost.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ...engine import Array
from ..judging import largest
from .evidence import Block, Evidence, Mistake, Numbers, Sample
from .factors import fitted, in_words, is_multiple


def in_other_order(sample: Sample, block: Block) -> Array:
    """The true block, flattened by columns and reshaped by rows or the reverse, whichever fits better."""
    true = sample.true[block]
    options = [true.ravel("F").reshape(true.shape), true.ravel().reshape(true.shape, order="F")]
    return min(options, key=partial(sample.gap, block))


def shuffled(sample: Sample, block: Block) -> Array:
    """The user's block if it, or the vector that holds it, has the right entries in some order."""

    def in_order(arrays: Numbers, blocks: list[Block]) -> Array:
        return np.sort(np.concatenate([arrays[part] for part in blocks], axis=None))

    for blocks in ([block], [part for part in sample.blocks if part.claim is block.claim]):
        if sample.agrees(block, in_order(sample.hand, blocks), in_order(sample.true, blocks)):
            return sample.hand[block]
    return sample.true[block]


def of_another_block(sample: Sample, block: Block) -> Array:
    others = (true for other, true in sample.true.items() if other is not block)
    return next(filter(partial(sample.agrees, block), others), sample.true[block])


def relations(evidence: Evidence, block: Block) -> Iterator[Mistake]:
    """The ways in which the user's block may come from the true one."""
    hand = evidence.sample.hand[block]
    if (factor := fitted(hand, evidence.sample.true[block])) is not None:
        scaled = partial(Mistake, alter=lambda sample, block: factor * sample.true[block])
        if not hand.any():
            yield scaled("missing-term", "The gradient is all zeros", value=block.value)
        elif math.isclose(factor, -1, rel_tol=1e-5):
            yield scaled("sign", "The sign is reversed")
        else:
            yield scaled("scale", f"The gradient is multiplied by {in_words(factor, evidence.symbols)}")
    moved = partial(Mistake, value=block.value)
    if hand.ndim == 2 and block.places is None:
        yield moved("transpose", "The gradient is transposed", alter=lambda sample, b: sample.true[b].T)
    yield moved(
        "layout", "The array is flattened in one order and reshaped in the other", alter=in_other_order
    )
    yield moved("layout", f"Another gradient is returned instead of {block.name}'s", alter=of_another_block)
    yield moved("layout", "The right numbers are in the wrong places", alter=shuffled)


def as_a_penalty(term: Array, weights: Array) -> tuple[np.ufunc, float] | None:
    """The form and the rate, if each entry that is not zero is ± the gradient of one L2 or L1 penalty."""
    for form in (np.positive, np.sign):
        rates = np.abs(term / form(weights))[term != 0]
        if largest(rates) and np.allclose(rates, largest(rates), rtol=1e-3, atol=0):
            return form, float(np.median(rates))
    return None


def penalties(evidence: Evidence, block: Block) -> Iterator[Mistake]:
    """The gradient of an L2 or L1 penalty is added to other entries than those that the cost penalises."""
    sample = evidence.sample
    difference = sample.hand[block] - sample.true[block]
    is_off = np.abs(difference) > sample.tolerances[block]
    if not block.claim.path or not (found := as_a_penalty(difference * is_off, sample.point(block))):
        return
    form, rate = found
    signs = np.sign(difference * is_off * sample.point(block))  # 1 where it is added, -1 where it is left out

    def alter(sample: Sample, other: Block) -> Array:
        return sample.true[other] + (signs * rate * form(sample.point(block)) if other is block else 0)

    penalised = partial(Mistake, alter=alter, value=block.value)
    weights = f"np.sign({block.name})" if form is np.sign else block.name
    term = f"{in_words(rate, evidence.symbols)} * {weights}"
    if signs.max() < 1:
        yield penalised("missing-term", f"The penalty's term {term} is missing")
    elif signs.min() < 0:
        yield penalised("layout", f"The penalty's term {term} skips other entries than the cost does")
    elif not is_off.all() or np.squeeze(is_off).ndim < 2 <= len(evidence.blocks):
        yield penalised("extra-term", f"The bias is penalised too, by {term}")
    else:
        yield penalised("extra-term", f"A penalty {term} is added")


def misshapen(evidence: Evidence, block: Block) -> tuple[str, str]:
    """The kind, and a sentence on the cause if that is known, for a gradient of the wrong shape."""
    last = evidence.samples[-1]
    hand = last.hand[block]
    true = last.true[block]

    def corrects(function: Callable[[Array], Array]) -> bool:
        pairs = [(sample.hand[block], sample.true[block]) for sample in evidence.samples]
        return all(is_multiple(function(hand), true) for hand, true in pairs if true.any())

    for other in evidence.blocks:
        is_alike = other is not block and other.claim.per_example == block.claim.per_example
        if is_alike and hand.size > 1 and is_multiple(hand, last.true[other]):
            return "layout", f". It is the gradient of {other.name}"
    if np.squeeze(hand).ndim == 2 and corrects(np.transpose):
        return "transpose", ". It is the right gradient, transposed"
    for axis in range(hand.ndim * bool(hand.size)):
        if any(corrects(partial(np.sum, axis=axis, keepdims=keep)) for keep in (False, True)):
            return "shape", f". It has not been summed over axis {axis}"
        if corrects(partial(np.delete, obj=0, axis=axis)):
            return "shape", f". It still has the bias unit's entry along axis {axis}"
    if hand.size == 1 and np.isclose(hand.item(), true.sum()):
        return "shape", ". It has been summed over every axis"
    return "shape", ""
