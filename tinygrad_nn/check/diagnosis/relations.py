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

Alteration = Callable[[Block, Sample, Array], Array]  # returns the user's block, given the true one


def in_other_order(block: Block, sample: Sample, numbers: Array) -> Array:
    """The numbers, flattened by columns and reshaped by rows or the reverse, whichever fits better."""
    options = [numbers.ravel("F").reshape(numbers.shape), numbers.ravel().reshape(numbers.shape, order="F")]
    return min(options, key=partial(sample.gap, block))


def shuffled(block: Block, sample: Sample, numbers: Array) -> Array:
    """The user's block if it, or the vector that holds it, has the right entries in some order."""

    def in_order(arrays: Numbers, blocks: list[Block]) -> Array:
        return np.sort(np.concatenate([arrays[part].ravel() for part in blocks]))

    for blocks in ([block], [part for part in sample.blocks if part.claim is block.claim]):
        if sample.agrees(block, in_order(sample.hand, blocks), in_order(sample.true, blocks)):
            return sample.hand[block]
    return numbers


def of_another_block(block: Block, sample: Sample, numbers: Array) -> Array:
    others = (true for other, true in sample.true.items() if other is not block)
    return next(filter(partial(sample.agrees, block), others), numbers)


def relations(evidence: Evidence, block: Block, known: list[Mistake]) -> Iterator[Mistake]:
    """The ways in which the user's block may come from the true one."""
    sample = evidence.sample
    hand = sample.hand[block]
    numbers = sample.predict(known)

    def altered(alter: Alteration, kind: str, description: str) -> Mistake:
        """The mistake of making this alteration to the block, and to every later one that it fits."""
        later = sample.wrong[sample.wrong.index(block) + 1 :]
        fitting = [block, *(b for b in later if sample.agrees(b, alter(b, sample, numbers[b])))]
        value = None if kind in ("scale", "sign") else block.value
        return Mistake(kind, description, {}, {b: partial(alter, b) for b in fitting}, value)

    if hand.shape != numbers[block].shape:
        return
    if (factor := fitted(hand, numbers[block])) is not None:
        description = f"The gradient is multiplied by {in_words(factor, evidence.symbols)}"
        words = "scale", description
        if not hand.any():
            words = "missing-term", "The gradient is all zeros"
        elif math.isclose(factor, -1, rel_tol=1e-5):
            words = "sign", "The sign is reversed"
        yield altered(lambda block, sample, x: factor * x, *words)
    if hand.ndim == 2 and block.places is None:
        words = "transpose", "The gradient is transposed"
        yield altered(lambda block, sample, x: x.T, *words)
    description = "The array is flattened in one order and reshaped in the other"
    yield altered(in_other_order, "layout", description)
    description = f"Another gradient is returned instead of {block.name}'s"
    yield altered(of_another_block, "layout", description)
    description = "The right numbers are in the wrong places"
    yield altered(shuffled, "layout", description)


def with_decay(block: Block, form: np.ufunc, rates: Array, sample: Sample, numbers: Array) -> Array:
    return numbers + rates * form(sample.point(block))


def penalties(evidence: Evidence, block: Block, known: list[Mistake]) -> Iterator[Mistake]:
    """The gradient of an L2 or L1 penalty is added to other entries than those that the cost penalises."""
    sample = evidence.sample
    if not block.claim.path or sample.is_misshapen(block):
        return
    difference = sample.hand[block] - sample.predict(known)[block]
    weights = sample.point(block)
    is_off = np.abs(difference) > sample.tolerances[block]
    # With no graph, the sign alone says whether a term was added or left out.
    penalty = evidence.penalties.get(block, np.where(difference * weights < 0, -difference, 0))
    dropped = is_off & (penalty != 0)
    if not np.allclose(difference[dropped], -penalty[dropped], rtol=1e-3, atol=0):
        return
    for form, written in [(np.positive, block.name), (np.sign, f"np.sign({block.name})")]:
        rates = np.where(is_off, difference / form(weights), 0)
        sizes = np.abs(rates[is_off])
        if not largest(sizes) or not np.allclose(sizes, largest(sizes), rtol=1e-3, atol=0):
            continue
        rate = float(np.median(sizes))
        term = f"{in_words(rate, evidence.symbols)} * {written}"
        if not dropped.any():
            is_bias = not is_off.all() or np.squeeze(is_off).ndim < 2 <= len(evidence.blocks)
            description = f"The bias is penalised too, by {term}" if is_bias else f"A penalty {term} is added"
            words = "extra-term", description
        elif (is_off != dropped).any():
            description = f"The penalty's term {term} skips other entries than the cost does"
            words = "layout", description
        else:
            description = f"The penalty's term {term} is missing"
            words = "missing-term", description
        decay = partial(with_decay, block, form, np.sign(rates) * rate)
        yield Mistake(*words, value=block.value, afterwards={block: decay})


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
