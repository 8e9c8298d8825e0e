"""Relates the wrong numbers to the right ones: a factor, a transpose, another order, a penalty."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ...engine import Array
from ..judging import largest
from .evidence import Block, Evidence, Mistake, Scene
from .factors import fitted, in_words, is_multiple, symbols_of, undoing

Alteration = Callable[[Block, Scene, Array], Array]


def in_other_order(block: Block, scene: Scene, numbers: Array) -> Array:
    options = [numbers.ravel("F").reshape(numbers.shape), numbers.ravel().reshape(numbers.shape, order="F")]
    return min(options, key=lambda option: scene.gap(block, option))


def shuffled(block: Block, scene: Scene, numbers: Array) -> Array:
    """The user's block if it, or the vector that holds it, has the right entries in some order."""

    def in_order(arrays: dict[Block, Array], blocks: list[Block]) -> Array:
        return np.sort(np.concatenate([arrays[part].ravel() for part in blocks]))

    for blocks in ([block], [part for part in scene.blocks if part.claim is block.claim]):
        if scene.agrees(block, in_order(scene.hand, blocks), in_order(scene.true, blocks)):
            return scene.hand[block]
    return numbers


def anothers(block: Block, scene: Scene, numbers: Array) -> Array:
    fitting = (true for other, true in scene.true.items() if other is not block and scene.agrees(block, true))
    return next(fitting, numbers)


def relations(evidence: Evidence, block: Block, known: list[Mistake]) -> Iterator[Mistake]:
    """Guesses at how the user's block comes from the right one."""
    scene = evidence.scene
    hand, numbers = scene.hand[block], scene.predict(known)

    def guess(alter: Alteration, kind: str, story: str, repair: str) -> Mistake:
        """The same slip, in every block that it fits."""
        later = scene.wrong[scene.wrong.index(block) + 1 :]
        fitting = [block, *(b for b in later if scene.agrees(b, alter(b, scene, numbers[b])))]
        value = None if kind in ("scale", "sign") else block.value
        return Mistake(kind, story, repair, afterwards={b: partial(alter, b) for b in fitting}, value=value)

    if hand.shape != numbers[block].shape:
        return
    if (factor := fitted(hand, numbers[block])) is not None:
        symbols = symbols_of(evidence.gradients)
        story = f"the right gradient is multiplied by {in_words(factor, symbols)}"
        words = "scale", story, undoing(factor, symbols)
        if not hand.any():
            words = "missing-term", "nothing is added to the gradient, which is all zeros", "Fill it in."
        elif math.isclose(factor, -1, rel_tol=1e-5):
            words = "sign", "the sign is reversed", "Negate it. A common cause is y - a for a - y."
        yield guess(lambda block, scene, x: factor * x, *words)
    if hand.ndim == 2 and block.places is None:
        yield guess(lambda block, scene, x: x.T, "transpose", "it is transposed", "Add or remove a .T.")
    repair = 'Use the same order, "C" or "F", in each reshape, ravel and flatten.'
    yield guess(in_other_order, "layout", "it is unrolled in one order and rolled up in the other", repair)
    story = f"another gradient is returned in the place of {block.name}'s"
    yield guess(anothers, "layout", story, "Return each in its own place.")
    story = "the right numbers are put in the wrong places"
    yield guess(shuffled, "layout", story, "Keep the order in which the cost reads them.")


def with_decay(block: Block, form: np.ufunc, rates: Array, scene: Scene, numbers: Array) -> Array:
    return numbers + rates * form(scene.point(block))


def penalties(evidence: Evidence, block: Block, known: list[Mistake]) -> Iterator[Mistake]:
    """A weight decay on other entries than the cost's."""
    scene = evidence.scene
    if block.claim.path is None or scene.is_ill_shaped(block):
        return
    difference, weights = scene.hand[block] - scene.predict(known)[block], scene.point(block)
    is_off = np.abs(difference) > scene.tolerances[block]
    # With no graph, the sign alone says whether a term was added or left out.
    penalty = evidence.penalties.get(block, np.where(difference * weights < 0, -difference, 0))
    for form, written in [(np.positive, block.name), (np.sign, f"np.sign({block.name})")]:
        rates = np.where(is_off, difference / form(weights), 0)
        if not largest(rates) or not np.allclose(np.abs(rates[is_off]), largest(rates), rtol=1e-3, atol=0):
            continue
        rate = float(np.median(np.abs(rates[is_off])))
        term = f"{in_words(rate, symbols_of(evidence.gradients))} * {written}"
        added, dropped = is_off & (penalty == 0), is_off & (penalty != 0)
        is_cancelled = np.allclose(difference[dropped], -penalty[dropped], rtol=1e-3, atol=0)
        if not dropped.any():
            is_bias = not is_off.all() or np.squeeze(is_off).ndim < 2
            story = (
                f"the bias is penalised too, by {term}" if is_bias else f"a penalty's term {term} is added"
            )
            words = "extra-term", story, "The cost has no penalty on those entries, so leave it out."
        elif is_cancelled and added.any():
            story = f"the penalty's term {term} spares other entries than the cost does"
            words = "layout", story, "Spare the same row or column, that of the bias."
        elif is_cancelled:
            story = f"the penalty's term {term} is left out"
            words = "missing-term", story, "Add it wherever the cost has the penalty."
        else:
            continue
        decay = partial(with_decay, block, form, np.sign(rates) * rate)
        yield Mistake(*words, value=block.value, afterwards={block: decay})


def misshapen(evidence: Evidence, block: Block) -> tuple[str, str]:
    """The kind and the repair, for a gradient of the wrong shape."""
    scene = evidence.scenes[-1]
    hand, true = scene.hand[block], scene.true[block]

    def mends(change: Callable[[Array], Array]) -> bool:
        scenes = [scene for scene in evidence.scenes if scene.true[block].any()]
        return all(is_multiple(change(scene.hand[block]), scene.true[block]) for scene in scenes)

    for other in evidence.blocks:
        is_alike = other is not block and other.claim.per_example == block.claim.per_example
        if is_alike and hand.size > 1 and is_multiple(hand, scene.true[other]):
            return "layout", f"It is the gradient of {other.name}. Return each in its own place."
    if np.squeeze(hand).ndim == 2 and mends(np.transpose):
        return "transpose", "It is the right gradient, transposed. Add or remove a .T."
    if hand.size == true.size and mends(lambda x: x.reshape(true.shape)):
        return "shape", "Reshape it, or mind keepdims: as it is, an update would broadcast."
    for axis in range(hand.ndim):
        if mends(partial(np.sum, axis=axis)) or mends(partial(np.sum, axis=axis, keepdims=True)):
            return "shape", f"It has not been summed over the examples. Sum it over axis {axis}."
        if mends(partial(np.delete, obj=0, axis=axis)):
            return "shape", f"It still has the bias unit's entry. Drop the first along axis {axis}."
    if hand.size == 1 and np.isclose(hand.item(), true.sum()):
        return "shape", "It has been summed over every axis. Sum over the examples' axis alone."
    return "shape", "Look for a sum over the wrong axis, or an (n,) that broadcasts against an (n, 1)."
