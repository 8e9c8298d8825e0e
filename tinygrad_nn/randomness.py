"""The one source of the library's randomness."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar

import numpy as np

shared_generator = functools.cache(lambda: np.random.default_rng())  # NumPy loads `random` on first use
# A recording draws from a generator of its own, so that it leaves no trace in the shared one.
source: ContextVar[Callable[[], np.random.Generator]] = ContextVar("source", default=shared_generator)


def generator() -> np.random.Generator:
    return source.get()()


def manual_seed(seed: int) -> None:
    """Seeds initial weights, dropout and shuffling.

    >>> tn.manual_seed(0)
    """
    generator().bit_generator.state = np.random.PCG64(seed).state
