"""Reads and sets the state of any random generator of NumPy's or Python's."""

import random
from typing import Any

import numpy as np

GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
SHARED = [("np.random", np.random.mtrand._rand), ("random", random)]  # any code may draw from these


def state_of(source: Any) -> Any:
    if isinstance(source, np.random.RandomState):
        return source.get_state(legacy=False)
    if hasattr(source, "getstate"):
        return source.getstate()
    return getattr(source, "bit_generator", source).state


def set_state(source: Any, state: Any) -> None:
    if isinstance(source, np.random.RandomState):
        source.set_state(state)
    elif hasattr(source, "setstate"):
        source.setstate(state)
    else:
        getattr(source, "bit_generator", source).state = state


def has_state(source: Any, state: Any) -> bool:
    """Whether nothing has been drawn since the generator had this state."""
    return is_equal(state_of(source), state)


def is_equal(a: Any, b: Any) -> bool:
    if isinstance(a, dict):
        return all(is_equal(a[key], b[key]) for key in a)
    return a.tobytes() == b.tobytes() if isinstance(a, np.ndarray) else a == b
