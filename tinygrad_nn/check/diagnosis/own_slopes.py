"""Reads an activation's derivative off the user's own code, however wrongly it is written there.

If the derivation has the right gradient at the activation's result, then what it multiplies that by is its
idea of the derivative.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...engine import Array
from ...ir import Value
from ...ir.chains import Chain
from ..replay import Replay, groups_by
from .derivatives import Activations, grouped, guess, is_activation
from .evidence import Evidence, Mistake, together
from .factors import exact_factor
from .graph import Pass


def joined(values: dict[Value, Array], parts: list[Value], as_columns: bool) -> Array:
    arrays = [np.ravel(values[part]) for part in parts]
    return np.stack(arrays, axis=int(as_columns)).ravel()


def products_of(replay: Replay, parts: list[Value]) -> Iterator[list[Value]]:
    """What the values become, one multiplication after another."""
    while True:
        users = [[s for s in replay.users[part] if s.op.name in ("multiply", "divide")] for part in parts]
        if not all(len(steps) == 1 and steps[0].out.shape == parts[0].shape for steps in users):
            return
        parts = [steps[0].out for steps in users]
        yield parts


class Reading(NamedTuple):
    """The user's values, to be sent to the chains' inputs in place of ours."""

    evidence: Evidence
    group: list[Chain]
    as_columns: bool
    factor: float

    def send(self, parts: list[Value], backward: Pass, chain: Chain) -> Array:
        scene = next(scene for scene in self.evidence.scenes if scene.values is backward.values)
        rows = joined(scene.hand_values, parts, self.as_columns).reshape(len(self.group), *chain.input.shape)
        return rows[self.group.index(chain)] / self.factor


def own_slopes(evidence: Evidence, activations: Activations, known: list[Mistake]) -> Iterator[Mistake]:
    scene, graph, recorded = evidence.scene, activations.graph, evidence.case.hand_replay
    if recorded is None or scene.right is None:
        return
    gradients = scene.right.changed(together(known)).gradients
    derivation = recorded[0]
    loops = groups_by(derivation.steps, lambda step: (derivation.recording.sites[step], step.out.shape))
    candidates = [[step.out for step in steps] for steps in loops if len(steps) > 1]
    candidates += [parts[::-1] for parts in candidates] + [[step.out] for step in derivation.steps]
    for group in grouped(graph, list(filter(is_activation, activations.chains)), activations.goal):
        if len({chain.output.shape for chain in group}) > 1:
            continue
        arriving = joined(gradients, [chain.output for chain in group], False)
        what, right, _ = activations.words(group[0])
        words = "wrong-derivative", f"{what} is written as it is here", f"Multiply by {right} in its place."
        for parts, as_columns in itertools.product(candidates, (False, True)):
            if len(parts) * parts[0].example.size != arriving.size or arriving.size == 1:
                continue
            if factor := exact_factor(joined(scene.hand_values, parts, as_columns), arriving):
                reading = Reading(evidence, group, as_columns, factor)
                for product in products_of(derivation, parts):
                    yield guess(graph, group, partial(reading.send, product), *words)
