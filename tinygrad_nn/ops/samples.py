"""Draws the arguments on which an op is tested.

A declaration's `sample=` is given a `Sampler`, and returns a tuple with one entry for each of the op's
parameters, as in `sample=lambda s: (s.array("m n"), s.pick(0, 1))`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..engine import Array, Op, Shape


class Sampler:
    """Random sizes, arrays and settings. A letter stands for one size throughout."""

    def __init__(self, seed: int, domain: tuple[float, float] = (-2, 2)) -> None:
        self.rng, self.domain = np.random.default_rng(seed), domain
        self.sizes: dict[str, int] = {}

    def pick(self, *options: Any) -> Any:
        return options[self.rng.integers(len(options))]

    def size(self, letter: str) -> int:
        return int(letter) if letter.isdigit() else self.sizes.setdefault(letter, self.pick(1, 2, 3, 4))

    def shape(self, letters: str) -> Shape:
        return tuple(map(self.size, letters.split()))

    def array(self, letters: str, domain: tuple[float, float] | None = None) -> Array:
        return self.rng.uniform(*(domain or self.domain), self.shape(letters))

    def labels(self, letters: str, classes: str) -> Array:
        return np.asarray(self.rng.integers(self.size(classes), size=self.shape(letters)))

    def broadcastable(self) -> Array:
        return self.array(self.pick("", "n", "m n", "m n", "m 1", "b 1 n"))

    def reduction(self) -> tuple[Array, Any, bool]:
        """An array, `axis` and `keepdims`."""
        letters, axes = self.pick(("", [None]), ("m n", [None, 0, 1, -1]), ("b m n", [None, 1, (0, 2)]))
        return self.array(letters), self.pick(*axes), self.pick(False, True)


def sample_arguments(op: Op, seed: int) -> tuple[Any, ...]:
    """Arguments for `op(*arguments)`. An elementwise op needs no `sample=` if it has only inputs."""
    sampler = Sampler(seed, op.domain)
    if op.sample is not None:
        return tuple(op.sample(sampler))
    assert op.elementwise, f"{op.name} must declare sample="
    return tuple(sampler.broadcastable() for _ in op.parameters)
