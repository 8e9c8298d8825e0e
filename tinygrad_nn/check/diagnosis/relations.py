"""Relates the wrong numbers directly to the true ones: by a factor, a transpose, an order or a penalty.

These candidates need no graph, so they are tried even where the engine cannot follow the cost.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ...engine import Array
from ..judging import largest_gap
from .evidence import Block, Evidence, Mistake, Sample
from .factors import fitted, in_words, is_multiple


def in_other_order(sample: Sample, block: Block) -> Array:
    """The true block, flattened by columns and reshaped by rows or the reverse, whichever fits better."""
    true = sample.true[block]
    options = [true.ravel(read).reshape(true.shape, order=written) for read, written in ("FC", "CF")]
    return min(options, key=partial(sample.gap, block))


def shuffled(sample: Sample, block: Block) -> Array:
    """The user's block if it, or the vector that holds it, has the right entries in some order."""
    for parts in [block], [part for part in sample.blocks if part.claim is block.claim]:
        hand, true = (
            np.sort(np.concatenate([numbers[part] for part in parts], axis=None))
            for numbers in (sample.hand, sample.true)
        )
        if largest_gap(hand, true) <= sample.tolerances[block]:
            return sample.hand[block]
    return sample.true[block]


def of_any_block(sample: Sample, block: Block) -> Array:
    """The true gradient, of whichever block, that is nearest the user's."""
    return min(sample.true.values(), key=partial(sample.gap, block))


def relations(evidence: Evidence, block: Block) -> Iterator[Mistake]:
    """The ways in which the user's block may come from the true one."""
    hand = evidence.sample.hand[block]
    here = partial(Mistake, value=block.value)
    if (factor := fitted(hand, evidence.sample.true[block])) is not None:

        def scaled(sample: Sample, block: Block) -> Array:
            return factor * sample.true[block]

        if not hand.any():
            yield here("missing-term", "The gradient is all zeros", alter=scaled)
        elif np.isclose(factor, -1):
            yield Mistake("sign", "The sign is reversed", alter=scaled)
        else:
            words = in_words(factor, evidence.symbols)
            yield Mistake("scale", f"The gradient is multiplied by {words}", alter=scaled)
    if block.places is None:
        yield here("transpose", "The gradient is transposed", alter=lambda sample, b: sample.true[b].T)
    yield here(
        "layout", "The array is flattened in one order and reshaped in the other", alter=in_other_order
    )
    yield here("layout", f"Another gradient is returned instead of {block.name}'s", alter=of_any_block)
    yield here("layout", "The right numbers are in the wrong places", alter=shuffled)


def with_decay(penalised: Block, form: np.ufunc, rates: Array, sample: Sample, block: Block) -> Array:
    return sample.true[block] + (rates * form(sample.point(block)) if block is penalised else 0)


def penalties(evidence: Evidence, block: Block, penalty: Array = None) -> Iterator[Mistake]:
    """The gradient of an L2 or L1 penalty is added to other entries than those that the cost penalises.

    `penalty` is the part of the true gradient that comes from the cost's own penalty, if that is known.
    """
    if not block.claim.path:
        return
    sample = evidence.sample
    difference = sample.hand[block] - sample.true[block]
    weights = sample.point(block)
    is_off = np.abs(difference) > sample.tolerances[block]
    signs = np.sign(difference * weights) * is_off
    if penalty is None:  # the sign alone then says whether a term was added or left out
        penalty = -difference * (signs < 0)
    dropped = is_off & (penalty != 0)
    if not np.allclose(difference[dropped], -penalty[dropped], rtol=1e-3, atol=0):
        return
    for form, written in (np.positive, block.name), (np.sign, f"np.sign({block.name})"):
        rate = fitted(difference, signs * form(weights)) or 0
        term = f"{in_words(rate, evidence.symbols)} * {written}"
        mistake = partial(Mistake, value=block.value, alter=partial(with_decay, block, form, signs * rate))
        if (is_off == dropped).all():
            yield mistake("missing-term", f"The penalty's term {term} is missing")
        elif dropped.any():
            yield mistake(
                "layout", f"The penalty's term {term} is added to different entries than in the cost"
            )
        elif not is_off.all() or np.squeeze(is_off).ndim < 2 <= len(evidence.blocks):
            yield mistake("extra-term", f"The bias is penalised too, by {term}")
        else:
            yield mistake("extra-term", f"A penalty {term} is added")


def misshapen(evidence: Evidence, block: Block) -> tuple[str, str]:
    """The kind, and a sentence on the cause if that is known, for a gradient of the wrong shape."""
    hand = evidence.sample.hand[block]
    true = evidence.sample.true
    samples = [sample for sample in evidence.samples if sample.true[block].any()]

    def corrects(function: Callable[[Array], Array]) -> bool:
        return bool(samples) and all(is_multiple(function(s.hand[block]), s.true[block]) for s in samples)

    for other, numbers in true.items():
        if (
            other.claim.per_example == block.claim.per_example
            and hand.size > 1
            and is_multiple(hand, numbers)
        ):
            return "layout", f". It is the gradient of {other.name}"
    if corrects(np.transpose):
        return "transpose", ". It is the right gradient, transposed"
    for axis in range(hand.ndim if hand.size else 0):
        if any(corrects(partial(np.sum, axis=axis, keepdims=keep)) for keep in (False, True)):
            return "shape", f". It has not been summed over axis {axis}"
        if corrects(partial(np.delete, obj=0, axis=axis)):
            return "shape", f". It still has the bias unit's entry along axis {axis}"
    if hand.size == 1 and np.isclose(hand.item(), true[block].sum()):
        return "shape", ". It has been summed over every axis"
    return "shape", ""
