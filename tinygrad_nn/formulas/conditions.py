"""What must be true of the sizes for a cost to take the steps that it took in the example."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..engine import op_of, ops_of
from ..ir import Step
from ..ops.devices import parts_with_axes
from ..ops.indexing import getitem, setitem
from ..ops.networks.conv import conv
from ..ops.networks.pooling import max_pool, sum_pool

OPPOSITES = {
    "less": "greater_equal", "greater": "less_equal", "equal": "not_equal",
    "greater_equal": "less", "less_equal": "greater", "not_equal": "equal",
}  # fmt: skip
INDEXING = ops_of(getitem, setitem)
WINDOWED = ops_of(conv, max_pool, sum_pool)
# A ufunc's name, its operands and its outcome. The numbers become formulas, as all in a listing do.
Condition = tuple[str, tuple[Any, ...], Any]


def observed(name: str, *operands: Any) -> Condition:
    """What the ufunc of this name gives now. A comparison that is false is stated as its opposite."""
    outcome = getattr(np, name)(*operands).item()
    if outcome is False and name in OPPOSITES:
        return OPPOSITES[name], operands, True
    return name, operands, outcome


def unchanging(value: Any) -> Condition:
    """For a use that no formula states. Text gets no symbols, so each size that changes it stays fixed."""
    return repr(np.asarray(value).tolist()), (), True


def range_conditions(start: int, stop: int, step: int = 1) -> Iterator[Condition]:
    """A range may be empty, and with a long step it grows only at some sizes."""
    yield observed("greater_equal", stop, start)
    if abs(step) > 1:
        yield observed("floor_divide", abs(stop - start) - 1, abs(step))


def index_conditions(shape: tuple[int, ...], index: tuple[Any, ...]) -> Iterator[Condition]:
    """x[:100] is all of a short x, and not of a long one."""
    for part, axis in parts_with_axes(index, len(shape)):
        if isinstance(part, slice):
            length = shape[axis]
            yield from range_conditions(*part.indices(length))
            for bound in part.start, part.stop:
                if bound is not None:
                    yield observed("greater_equal", bound, 0)
                    yield observed(
                        "greater_equal" if abs(bound) <= length else "less_equal", length, abs(bound)
                    )


def step_conditions(step: Step) -> Iterator[Condition]:
    """For the ops whose results' sizes do not follow their inputs' smoothly."""
    arguments = step.op.bind(step.args)
    if step.op in INDEXING:
        yield from index_conditions(np.shape(arguments["x"]), arguments["index"])
    elif step.op in WINDOWED:
        strides = arguments["geometry"][0 if step.op is op_of(conv) else 1]
        yield unchanging(
            [n for n, stride in zip(arguments["x"].shape[2:], strides, strict=True) if stride > 1]
        )
