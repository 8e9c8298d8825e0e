"""What an op's forward pass keeps for its rules, such as cross-entropy's softmax.

A recorded backward pass works these out again from their definitions, which fused loops do for nothing.
Where ops stay whole, the program takes them from the forward pass, as the plain call does.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

from ..engine import Array, Op, Tensor, current_mode
from ..ir import Step, Value


def by_product(out: Array, position: int) -> Array:
    """What the op that made `out` returned at this position. Only a back end knows."""
    raise NotImplementedError


BY_PRODUCT = Op(by_product)


def recalling(step: Step) -> Op:
    """The step's op, for its node in the graph. Each residual's definition is recorded as a by-product."""
    op = copy.copy(step.op)
    op.residuals = {
        name: recorded_as((step.out, position), definition)
        for position, (name, definition) in enumerate(op.residuals.items(), 1)
    }
    return op


def recorded_as(place: tuple[Value, int], definition: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(definition)
    def recall(*args: Any) -> Any:
        tracer: Any = current_mode().interpreter
        steps = tracer.program.steps
        start, result = len(steps), definition(*args)
        if isinstance(result, Tensor) and (last := tracer.known_as(result).step) in steps[start:]:
            tracer.repeats.update(steps[start:])
            last.become(BY_PRODUCT, place)
        return result

    return recall
