"""Indexing and joining as loops. A slice is only a view; an array of indices becomes checked offsets."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...engine import REGISTRY
from ...ir import Value
from ...ops.indexing import BASIC
from .builder import INDEX, Builder, NoNativeForm
from .statements import View, new_view


class Picked(NamedTuple):
    """The entry of x[index] at a point is that of `view`, moved on by `offsets` if there are any."""

    view: View
    offsets: View | None = None
    reach: int = 0


def is_array_index(part: Any) -> bool:
    return isinstance(part, Value)


def check(index: tuple[Any, ...], arrays_allowed: bool = True) -> None:
    for part in index:
        if is_array_index(part):
            has_form = arrays_allowed and part.dtype.kind != "b" and np.can_cast(part.dtype, INDEX)
        else:
            has_form = type(part) in BASIC
        if not has_form:
            raise NoNativeForm


def pick(b: Builder, x: View, index: tuple[Any, ...]) -> Picked:
    """NumPy's rules of indexing, on strides."""
    taken = sum(part is not None and part is not ... for part in index)
    has_arrays = any(map(is_array_index, index))
    shape, strides, offset, axis = list[int](), list[int](), x.offset, 0
    arrays: list[tuple[Value, int]] = []
    mentions: list[int] = []  # where the arrays stand in the index, and with them the ints
    home = 0  # the result's first axis that comes from them
    for position, part in enumerate(index if any(part is ... for part in index) else (*index, ...)):
        if part is None:
            shape.append(1)
            strides.append(0)
        elif part is ...:
            end = axis + len(x.shape) - taken
            shape += x.shape[axis:end]
            strides += x.strides[axis:end]
            axis = end
        elif isinstance(part, slice):
            chosen = range(x.shape[axis])[part]
            shape.append(len(chosen))
            strides.append(x.strides[axis] * chosen.step * (len(chosen) > 1))
            offset, axis = offset + chosen.start * x.strides[axis], axis + 1
        else:
            mentions.append(position)
            home = len(shape) if mentions[-1] - mentions[0] == len(mentions) - 1 else 0
            if is_array_index(part):
                arrays.append((part, axis))
            else:
                offset += part % x.shape[axis] * x.strides[axis]
            axis += 1
    if not has_arrays:
        return Picked(View(x.buffer, tuple(shape), tuple(strides), offset))
    common = np.broadcast_shapes(*(array.shape for array, _ in arrays))
    steady, offsets, reach = [0] * len(common), None, 0
    for array, axis in arrays:
        places, stride = b.view(array), x.strides[axis]
        if counts_up(places):  # as in z[np.arange(m), y], which keeps to its own row
            steady = [
                a + step * stride for a, step in zip(steady, places.broadcast(common).strides, strict=True)
            ]
            continue
        term = b.map("multiply", checked(b, places, x.shape[axis]), b.view(stride, INDEX))
        offsets = term if offsets is None else b.map("add", offsets, term)
        reach += abs(stride) * (x.shape[axis] - 1)
    after = (1,) * (len(shape) - home)
    shape[home:home], strides[home:home] = common, steady
    view = View(x.buffer, tuple(shape), tuple(strides), offset)
    return Picked(view, offsets and b.reshape(offsets, offsets.shape + after), reach)


def counts_up(places: View) -> bool:
    known = places.buffer.constant
    return known is not None and places.is_whole() and np.array_equal(known, np.arange(len(known)))


def checked(b: Builder, places: View, size: int) -> View:
    """Indices counted from 0. One out of range raises the alarm, and is held in range until that is seen."""
    zero = b.view(0, INDEX)
    from_end = b.map("add", places, b.view(size, INDEX))
    places = b.map("where", b.map("less", places, zero), from_end, places, dtype=INDEX)
    held = b.map("minimum", b.map("maximum", places, zero), b.view(size - 1, INDEX))
    b.raise_alarm(b.map("not_equal", held, places))
    return held


def getitem(b: Builder, out: Value, x: Any, *index: Any) -> View:
    check(index)
    source = b.view(x)
    if any(map(is_array_index, index)) and min(source.strides) < 0:
        source = b.copy(source)  # so that offsets only ever move forward
    view, offsets, reach = pick(b, source, index)
    if offsets is None:
        return view
    target = new_view(out.shape, out.dtype)
    b.add("gather", target, [view, offsets], reach=reach)
    return target


def add_at(b: Builder, total: View, part: View, index: tuple[Any, ...]) -> View:
    view, offsets, reach = pick(b, total, index)
    if not any(map(is_array_index, index)):
        b.add("copy", view, [part], combine="add", adds_on=True)
    else:
        b.add("scatter", view, [part, offsets or b.view(0, INDEX)], combine="add", adds_on=True, reach=reach)
    return total


def is_left_to_sum(b: Builder, value: Value) -> bool:
    """Whether this scatter is only added to something like it. Then its zeros are never made."""
    user = b.only_user(value)
    if user is None or user.op is not REGISTRY["add"] or user.args[1] is not value:
        return False
    other = user.args[0]
    return isinstance(other, Value) and (other.shape, other.dtype) == (value.shape, value.dtype)


def scatter(b: Builder, out: Value, part: Value, shape: Any, *index: Any) -> View:
    check(index)
    if is_left_to_sum(b, out):
        b.postponed[out] = b.view(part), index
        for operand in out.step.operands:  # type: ignore[union-attr]
            b.uses_left[b.view(operand).buffer] += 1
        return b.view(0, out.dtype).broadcast(out.shape)
    return add_at(b, b.filled(out.shape, 0, out.dtype), b.view(part, out.dtype), index)


def added_in(b: Builder, out: Value, x: Any, y: Any) -> View | None:
    """x + scatter(...), at the cost of the part alone: a loop over a tensor's rows stays linear."""
    if not isinstance(y, Value) or y not in b.postponed:
        return None
    return add_at(b, b.writable(x, out.shape, out.dtype), *b.postponed.pop(y))


def setitem(b: Builder, out: Value, x: Value, value: Any, *index: Any) -> View:
    *parts, _in_place = index
    check(tuple(parts), arrays_allowed=False)
    source = b.view(value, out.dtype)
    if source.dtype.kind == "f" and out.dtype.kind != "f" and not isinstance(value, Value):
        raise NoNativeForm
    total = b.writable(x, out.shape, out.dtype)
    b.add("copy", pick(b, total, tuple(parts)).view, [source])
    return total


def join(b: Builder, out: Value, *args: Any, new_axis: bool = False) -> View:
    *parts, axis = args
    axis, start = axis % len(out.shape), 0
    views = [b.view(part) for part in parts]
    if new_axis:
        views = [b.reshape(view, (*view.shape[:axis], 1, *view.shape[axis:])) for view in views]
    total = new_view(out.shape, out.dtype, max(views, key=lambda view: view.entries).order)
    for view in views:
        b.add("copy", total.sliced(axis, start, view.shape[axis]), [view])
        start += view.shape[axis]
    return total


def stacked(b: Builder, out: Value, *args: Any) -> View:
    return join(b, out, *args, new_axis=True)


LOWERINGS: dict[str, Any] = {
    "getitem": getitem,
    "scatter": scatter,
    "setitem": setitem,
    "concatenate": join,
    "stack": stacked,
}
