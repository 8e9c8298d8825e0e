"""Each step of a long sequence is one call of machine code, which is compiled from the cell's equations."""

from collections.abc import Sequence

import numpy as np

from ..ops.networks.cells import State
from ..ops.networks.recurrent import scan
from .kernels import Function, prepared
from .registry import forward_of, reference
from .thresholds import MANY_OUTPUTS, MANY_STEPS


@forward_of(scan)
def compiled_scan(
    step: Function, kind: str, weights: State, state: State, sequence: Sequence[State]
) -> list[State]:
    steps = len(sequence)
    first = state[0]
    if type(first) is np.ndarray and steps >= MANY_STEPS and steps * first.size >= MANY_OUTPUTS:
        dense = [np.ascontiguousarray(weight, first.dtype) for weight in weights]
        if kernel := prepared(step, kind, *dense, *sequence[0], *state):
            history = [state]
            count = len(state)
            for item in sequence:
                history.append(kernel([*dense, *map(np.ascontiguousarray, item), *history[-1][:count]]))
            return history
    return reference(scan)(step, kind, weights, state, sequence)
