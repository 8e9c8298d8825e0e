"""The comparisons that guards make. They are stricter than `==`, for which 1, 1.0 and True are equal."""

import operator
from typing import Any

import numpy as np

from ...capture.walk import ATOMS


def same(now: Any, then: Any) -> bool:
    """Whether they are one object, or equal atoms of one type, or tuples or slices of those."""
    if now is then:
        return True
    if type(now) is not type(then):
        return False
    if isinstance(then, slice):
        return same((now.start, now.stop, now.step), (then.start, then.stop, then.step))
    if isinstance(then, tuple):
        return len(now) == len(then) and all(map(same, now, then))
    if isinstance(then, float | np.floating):  # −0.0 is not 0.0, and NaN is NaN
        return repr(now) == repr(then)
    return isinstance(then, ATOMS) and bool(now == then)


def same_items(now: Any, then: list[Any]) -> bool:
    return len(now) == len(then) and all(map(operator.is_, now, then))


def contents_of(array: Any) -> tuple[Any, ...]:
    """All that must be equal for two arrays to count as the same."""
    return type(array), array.shape, array.dtype, array.tobytes()


def attributes_of(tensor: Any) -> tuple[tuple[Any, ...], ...]:
    """The names, and then the values, of a Tensor's name and of the attributes that the user has given it."""
    public = {key: x for key, x in vars(tensor).items() if key[0] != "_"} | {"name": tensor.name}
    return tuple(public), tuple(public.values())
