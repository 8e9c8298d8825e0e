"""The one kind of statement: for every point of a space, `target[point] = function(*operands[point])`.

Everything else is in the strides. A stride of 0 in an operand broadcasts it. A stride of 0 in the
target makes a sum, a maximum or, with two operands, a matrix product or a convolution.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...engine import Array, Shape
from ...ir import Step
from ...ops.reductions import limits_of
from ...ops.shapes import order_of

DType = np.dtype[Any]


@dataclass(eq=False, slots=True)
class Buffer:
    """A flat block of memory. `size` counts entries."""

    size: int
    dtype: DType
    slot: int | None = None  # its place among the inputs and then the outputs, if it is one
    constant: Any = None  # its entries, if they are known
    parts: int = 0  # if set, it holds so many partial results, one for each core

    @property
    def is_temporary(self) -> bool:
        """Whether it belongs to the program alone: it is no input, output or constant."""
        return self.slot is None and self.constant is None

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_literal(self) -> bool:
        return self.size == 1 and self.constant is not None


class View(NamedTuple):
    """An array within a buffer: entry i is at `offset + sum(i × strides)`, counted in entries, not bytes.

    Slicing, transposing, broadcasting and most reshaping only make a new View, so they need no loop.
    An axis of size 1 always has a stride of 0.
    """

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def entries(self) -> int:
        """How many it has, without those that are broadcast."""
        return math.prod(itertools.compress(self.shape, self.strides))

    @property
    def order(self) -> Shape:
        """Its axes, from the outermost in memory to the innermost. Broadcast axes keep their places."""
        return order_of(self.strides)

    @property
    def overlaps(self) -> bool:
        """Whether two points may be one entry, other than along an axis of stride 0."""
        reach = 0
        for stride, size in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if 0 < stride <= reach:
                return True
            reach += stride * (size - 1)
        return False

    def is_whole(self, order: Sequence[int] | None = None) -> bool:
        """Whether it is all of its buffer, once, with its axes in this order or in any."""
        wanted = dense_strides(self.shape, self.order if order is None else order)
        return self.strides == wanted and math.prod(self.shape) == self.buffer.size

    def axes(self, axes: Sequence[int]) -> View:
        """Returns the view with these axes in this order. Any left out are taken at index 0."""
        shape = tuple([self.shape[i] for i in axes])
        return View(self.buffer, shape, tuple([self.strides[i] for i in axes]), self.offset)

    def broadcast(self, shape: Shape) -> View:
        """Returns the view in a larger shape, with a stride of 0 along each new axis."""
        if shape == self.shape:
            return self
        return View(self.buffer, shape, ((0,) * len(shape) + self.strides)[self.ndim :], self.offset)

    def spread(self, letters: str, space: dict[str, int]) -> View:
        """Returns the view over a space of letters, as in `np.einsum`. The `letters` name its axes."""
        own = dict(zip(letters, self.strides, strict=True))
        return View(self.buffer, tuple(space.values()), tuple([own.get(x, 0) for x in space]), self.offset)

    def indexed(self, *index: object) -> View:
        """Returns the view for a basic index of NumPy's."""
        return self.moved_by_numpy(lambda x: x[index])

    def reshaped(self, shape: Shape) -> View | None:
        """Returns the same entries in another shape, or None if that needs a copy."""
        try:
            return self.moved_by_numpy(lambda x: x.reshape(shape, copy=False))
        except ValueError:
            return None

    def moved_by_numpy(self, function: Callable[[Array], Array]) -> View:
        """Returns the view that a function makes of a NumPy array with this layout. No entry is read."""
        memory = np.empty(self.buffer.size, np.uint8)  # one byte for each entry, so the strides are the same
        new = function(np.ndarray(self.shape, np.uint8, memory, self.offset, self.strides))
        strides = [stride if size > 1 else 0 for size, stride in zip(new.shape, new.strides, strict=True)]
        return View(self.buffer, new.shape, tuple(strides), new.ctypes.data - memory.ctypes.data)


@functools.lru_cache(4096)  # a long program has few layouts, and uses each many times
def dense_strides(shape: Shape, order: Sequence[int]) -> Shape:
    """Returns the strides of an array that has no gaps, with its axes from outermost to innermost."""
    strides = [0] * len(shape)
    step = 1
    for axis in reversed(order):
        if shape[axis] > 1:
            strides[axis] = step
        step *= shape[axis]
    return tuple(strides)


def new_view(shape: Shape, dtype: Any, order: Sequence[int] | None = None) -> View:
    """Returns a dense view of a new buffer, in C's order unless another is given."""
    buffer = Buffer(math.prod(shape), np.dtype(dtype))
    return View(buffer, shape, dense_strides(shape, range(len(shape)) if order is None else order))


def coalesce(shape: Shape, strides: Sequence[Shape]) -> tuple[Shape, list[Shape]]:
    """Returns a shorter shape and each view's strides in it, so that fewer nested loops are needed.

    It drops axes of size 1, and merges neighbouring axes that every view runs through as one.
    """
    kept: list[int] = []
    sizes: list[int] = []
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        if kept and all(each[kept[-1]] == each[axis] * size for each in strides):
            kept[-1] = axis
            sizes[-1] *= size
        else:
            kept.append(axis)
            sizes.append(size)
    return tuple(sizes), [tuple([each[axis] for axis in kept]) for each in strides]


@dataclass(eq=False, slots=True)
class Statement:
    """`function` is an instruction from instructions.py, or one of these:

    - "copy" and "power", which are also functions of single numbers;
    - "gather": operands (x, offsets) give x[point + offsets[point]];
    - "scatter": operands (x, offsets) add x[point] to target[point + offsets[point]];
    - "product", and "blas" for a large one: operands (a, b), or (a, b, c) to start each sum from c;
    - "numpy": `step` runs as it would without `jit`, and each view has a shape of its own.
    """

    function: str
    target: View
    operands: tuple[View, ...]
    dtype: DType  # that the operands are cast to
    combine: str = ""  # "add", "maximum" or "minimum": for values that land on one entry
    adds_on: bool = False  # they are combined with what the target holds already
    step: Step | None = None  # that it comes from
    axis: int | None = None  # that it is cut into tiles along
    earlier: list[Statement] = field(default_factory=list, repr=False)  # that must run first
    later: list[Statement] = field(default_factory=list, repr=False)

    @property
    def space(self) -> Shape:
        """The sizes of its nested loops."""
        return self.target.shape

    @property
    def rows(self) -> int:
        """The size of the axis that it is tiled along, or 0 if it is not tiled."""
        return 0 if self.axis is None else self.target.shape[self.axis]

    @property
    def views(self) -> tuple[View, ...]:
        return self.target, *self.operands

    @property
    def is_loop(self) -> bool:
        """Whether it may share a kernel with others."""
        return self.function not in ("product", "blas", "numpy")

    @property
    def reduced(self) -> Shape:
        """The axes that it sums over, or finds an extreme along."""
        if not self.combine or self.function == "scatter":
            return ()
        return tuple([axis for axis, stride in enumerate(self.target.strides) if not stride])

    @property
    def start(self) -> Any:
        """The value that its reduction starts from."""
        return neutral(self.combine, self.target.dtype)


def neutral(combine: str, dtype: DType) -> Any:
    """Returns the value that a reduction starts from, such as 0 for a sum."""
    if combine == "add":
        return 0
    low, high = limits_of(dtype)
    return low if combine == "maximum" else high


def link(statements: Iterable[Statement]) -> None:
    """Fills in `earlier` and `later`. A read follows the last write, and a write follows all earlier uses."""
    writer: dict[Any, Statement] = {}
    readers: dict[Buffer, list[Statement]] = {}
    for statement in statements:
        target = statement.target.buffer
        waits = [writer.get(view.buffer) for view in statement.views] + readers.pop(target, [])
        if statement.function == "numpy" and statement.step and statement.step.op.random:
            waits.append(writer.get("the generator"))
            writer["the generator"] = statement
        statement.earlier = [other for other in dict.fromkeys(waits) if other]
        for other in statement.earlier:
            other.later.append(statement)
        for view in statement.operands:
            readers.setdefault(view.buffer, []).append(statement)
        writer[target] = statement
