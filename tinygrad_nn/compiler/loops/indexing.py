"""Indexing and joining as loops. A slice is only a view; an array of indices becomes checked offsets."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...engine import Op, by_op, is_float
from ...ir import Value
from ...ops import indexing, shapes
from ...ops.devices import parts_with_axes
from .builder import Builder, NoNativeForm
from .instructions import INDEX
from .statements import View, new_view


def is_array_index(part: Any) -> bool:
    return isinstance(part, View)


def require_supported(index: tuple[Any, ...], arrays_allowed: bool = True) -> None:
    """Refuses an index that has no loop, such as a mask."""
    for part in index:
        if is_array_index(part):
            has_form = arrays_allowed and part.dtype.kind != "b" and np.can_cast(part.dtype, INDEX)
        else:
            has_form = type(part) in indexing.BASIC
        if not has_form:
            raise NoNativeForm


def select(b: Builder, x: View, index: tuple[Any, ...]) -> tuple[View, View | None]:
    """Returns x[index] by NumPy's rules, as a view and the offsets, if any, that move each of its entries."""
    index = index if ... in index else (*index, ...)
    arrays = [(part, axis) for part, axis in parts_with_axes(index, x.ndim) if is_array_index(part)]
    first = x.indexed(*[0 if is_array_index(part) else part for part in index])
    if not arrays:
        return first, None
    # NumPy shows where the axes that come from the arrays go: empty arrays leave an empty axis there.
    probe = tuple([np.arange(0) if is_array_index(part) else part for part in index])
    home = np.broadcast_to(0, x.shape)[probe].shape.index(0)
    common = np.broadcast_shapes(*(array.shape for array, _ in arrays))
    steady = np.zeros(len(common), int)
    offsets = None
    for places, axis in arrays:
        stride = x.strides[axis]
        if counts_up(places):  # as in z[np.arange(m), y], which keeps to its own row
            steady += stride * np.array(places.broadcast(common).strides, int)
            continue
        term = b.map("multiply", checked(b, places, x.shape[axis]), stride)
        offsets = term if offsets is None else b.map("add", offsets, term)
    shape = list(first.shape)
    strides = list(first.strides)
    shape[home:home] = common
    strides[home:home] = steady.tolist()
    view = first._replace(shape=tuple(shape), strides=tuple(strides))
    later_axes = [None] * (first.ndim - home)
    return view, offsets and offsets.indexed(..., *later_axes)


def counts_up(places: View) -> bool:
    """Whether the indices are the constant 0, 1, 2 and so on, which a stride can express."""
    known = places.buffer.constant
    return known is not None and places.is_whole() and np.array_equal(known, np.arange(len(known)))


def checked(b: Builder, places: View, size: int) -> View:
    """Returns the indices counted from 0. One that is out of range fails an assertion.

    It is also clipped, because the kernel that reads it runs to its end before the program stops.
    """
    from_end = b.map("add", places, size, dtype=INDEX)
    places = b.map("where", b.map("less", places, 0, dtype=INDEX), from_end, places, dtype=INDEX)
    held = b.map("minimum", b.map("maximum", places, 0), size - 1)
    b.fail_if(b.map("not_equal", held, places))
    return held


def getitem(b: Builder, out: Value, x: Any, *index: Any) -> View:
    """A basic index gives a view, and index arrays give a gather."""
    require_supported(index)
    view, offsets = select(b, b.view(x), index)
    if offsets is None:
        return view
    target = new_view(out.shape, out.dtype)
    b.add("gather", target, [view, offsets])
    return target


def scatter(b: Builder, out: Value, part: Any, shape: Any, *index: Any) -> View:
    """Adds the part to zeros, or to the result's addend. That costs only the part, so a loop stays linear."""
    require_supported(index)
    addend = b.addend(out)
    total = b.writable(b.view(addend).broadcast(out.shape)) if addend else b.zeros(out.shape, out.dtype)
    view, offsets = select(b, total, index)
    terms = b.view(part, out.dtype)
    if offsets:
        b.add("scatter", view, [terms, offsets], combine="add", adds_on=True)
    else:
        b.accumulate(view, terms)
    return b.finish_addition(out, total) if addend else total


def setitem(b: Builder, out: Value, x: View, value: Any, *index: Any) -> View:
    """Writes into x's own buffer if nothing else reads it, or else into a copy laid out like the value."""
    index = index[:-1]  # the last argument is `in_place`
    require_supported(index, arrays_allowed=False)
    source = b.view(value, out.dtype)
    if is_float(source) and not is_float(out) and not isinstance(value, View):
        raise NoNativeForm
    total = b.writable(x, source.order if source.ndim == out.ndim else None)
    b.add("copy", select(b, total, index)[0], [source])
    return total


def join(b: Builder, out: Value, *args: Any, new_axis: bool = False) -> View:
    """Lowers concatenate and stack: each part is copied to its slice of the result."""
    *parts, axis = args
    axis %= out.ndim
    views = [b.view(part) for part in parts]
    if new_axis:
        views = [view.indexed(*shapes.along(axis, None)) for view in views]
    total = new_view(out.shape, out.dtype, max(views, key=lambda view: view.entries).order)
    start = 0
    for view in views:
        end = start + view.shape[axis]
        b.add("copy", total.indexed(*shapes.along(axis, slice(start, end))), [view])
        start = end
    return total


LOWERINGS: dict[Op, Callable[..., View]] = by_op(
    {
        indexing.getitem: getitem,
        indexing.scatter: scatter,
        indexing.setitem: setitem,
        shapes.concatenate_op: join,
        shapes.stack_op: partial(join, new_axis=True),
    }
)
