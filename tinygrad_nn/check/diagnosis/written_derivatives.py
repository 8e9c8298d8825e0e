"""Reads an activation's derivative from the user's own code, however wrongly it is written there.

Suppose that a value in the derivation is the right gradient of the activation's result. Whatever the user
multiplies that value by is then their version of the derivative. The candidate sends their product.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...engine import Array
from ...ir import Value
from ...ir.chains import Chain
from ..known_ops import MULTIPLICATIVE
from ..replay import Replay, groups_by
from .activations import wording
from .backward import Backward
from .evidence import Mistake, Sample, combined
from .factors import exact_factor
from .target import Target


def joined(values: dict[Value, Array], parts: list[Value], axis: int = 0) -> Array:
    """The entries of the parts in one vector, after stacking them as rows (axis 0) or columns (axis 1)."""
    return np.stack([np.ravel(values[part]) for part in parts], axis).ravel()


def products_of(replay: Replay, parts: list[Value]) -> Iterator[list[Value]]:
    """What the values become, one multiplication after another."""
    while True:
        users = [[step for step in replay.users[part] if step.op in MULTIPLICATIVE] for part in parts]
        if not all(len(steps) == 1 and steps[0].out.shape == parts[0].shape for steps in users):
            return
        parts = [steps[0].out for steps in users]
        yield parts


@dataclass
class UsersProduct:
    """Sends each chain its part of the user's values, divided by the factor in their convention for δ."""

    samples: list[Sample]
    group: list[Chain]
    parts: list[Value]
    axis: int
    factor: float

    def __call__(self, chain: Chain, backward: Backward) -> Array:
        sample = next(sample for sample in self.samples if sample.backward is backward)
        rows = joined(sample.hand_values, self.parts, self.axis).reshape(len(self.group), *chain.input.shape)
        return rows[self.group.index(chain)] / self.factor


def written_derivatives(target: Target) -> Iterator[Mistake]:
    sample, derivation = target.sample, target.evidence.case.derivation
    if not derivation:
        return
    gradients = sample.backward.run(combined(target.known))
    # The gradient may be held by one value, or by those that a loop makes, in either order.
    loops = groups_by(derivation.steps, lambda step: (derivation.sites[step], step.out.shape))
    holders = [[step.out for step in steps] for steps in loops if len(steps) > 1]
    holders += [parts[::-1] for parts in holders] + [[step.out] for step in derivation.steps]
    for group in target.chain_groups(target.activations):
        if len({chain.output.shape for chain in group}) > 1:
            continue
        upstream = joined(gradients, [chain.output for chain in group])
        what, right, _ = wording(target, group[0])
        words = "wrong-derivative", f"{what} is wrong here", f"Multiply by {right} instead."
        for parts, axis in itertools.product(holders, (0, 1)):
            fits = len(parts) * parts[0].example.size == upstream.size != 1
            if fits and (factor := exact_factor(joined(sample.hand_values, parts, axis), upstream)):
                for product in products_of(derivation, parts):
                    send = UsersProduct(target.evidence.samples, group, product, axis, factor)
                    yield target.on_chains(group, send, *words)
