"""Reads and sets the state of any random generator of NumPy's or Python's."""

import pickle
import random
from typing import Any

import numpy as np

GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
# Any code may draw from these.
SHARED = [("np.random", np.random.mtrand._rand), ("random", random._inst)]


def state_of(source: Any) -> Any:
    """The state as `pickle` would save it. A `Generator` keeps its state in its bit generator."""
    return getattr(source, "bit_generator", source).__getstate__()


def set_state(source: Any, state: Any) -> None:
    getattr(source, "bit_generator", source).__setstate__(state)


def has_state(source: Any, state: Any) -> bool:
    """Whether nothing has been drawn since the generator had this state. A state may hold arrays."""
    return pickle.dumps(state_of(source)) == pickle.dumps(state)
