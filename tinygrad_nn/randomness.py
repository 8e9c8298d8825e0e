"""The one source of the library's randomness."""

from __future__ import annotations

import functools

import numpy as np


@functools.cache
def generator() -> np.random.Generator:
    return np.random.default_rng()


def manual_seed(seed: int) -> None:
    """Seeds initial weights, dropout and shuffling.

    >>> tn.manual_seed(0)
    """
    generator().bit_generator.state = np.random.PCG64(seed).state
