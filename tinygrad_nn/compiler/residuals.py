"""Residuals: the extra values that a forward pass returns for its rules, such as cross-entropy's softmax.

A recorded backward pass computes them again from their definitions, which costs little in fused loops. The
NumPy back end has no fusion, so there the program takes them from the forward pass, as the plain call does.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any

from ..capture.recorder import Recorder, interpreters
from ..engine import Array, Op, Tensor
from ..ir import Step


def residual(out: Array, position: int) -> Array:
    """Represents what the op that made `out` returned at this position. A back end supplies the value."""
    raise NotImplementedError


RESIDUAL = Op(residual)


def with_recorded_residuals(step: Step) -> Op:
    """Returns a copy of the step's op, for its graph node, whose residuals are recorded as `RESIDUAL`."""

    def recorded(position: int, definition: Callable[..., Any]) -> Callable[..., Any]:
        """Returns the definition, changed so that the step that makes its result becomes a `RESIDUAL`."""

        @functools.wraps(definition)
        def record(*args: Any) -> Any:
            # A returned tensor holds this op, so the op must not hold the recorder.
            recorder: Any = next(each for each in interpreters() if isinstance(each, Recorder))
            steps = recorder.program.steps
            start = len(steps)
            result = definition(*args)
            if isinstance(result, Tensor) and (last := recorder.known_as(result).step) in steps[start:]:
                recorder.repeats.update(steps[start:])
                last.become(RESIDUAL, (step.out, position))
            return result

        return record

    op = copy.copy(step.op)
    op.residuals = {name: recorded(i, op.residuals[name]) for i, name in enumerate(op.residuals, 1)}
    return op
