"""Batching: code that is written for one example runs on many examples at once.

The code is given a tracer: a Tensor that has the shape of one example. The interpreter `Batching` runs each
op that meets a tracer on all the examples, which lie along a new first axis. A batching rule says how an
op's value takes that axis. The rules call ordinary ops, so outer interpreters and the backward pass need no
rules of their own. An op without a rule runs in a loop, which is right but slower.

`jacobian` uses this to run one backward pass for many rows, so only gradients are batched. The rules
therefore assume that indices and settings are the same for every example.
"""

import weakref
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any

import numpy as np

from ..engine import (
    Array,
    Function,
    GraphError,
    Interpreter,
    Op,
    Shape,
    Tensor,
    axes_of,
    by_op,
    is_array,
    wrap,
)
from ..ops.arrays.arranging import repeat_op
from ..ops.indexing import getitem, is_basic, scatter, setitem
from ..ops.linalg.systems import solve_op
from ..ops.networks.normalization import centred
from ..ops.products import matmul
from ..ops.reductions import mean_op, sum_op
from ..ops.shapes import broadcast_to_op, concatenate_op, reshape_op, stack_op, transpose_op
from ..ops.statistics.scans import cumsum_op

EVERY_EXAMPLE = slice(None)
Index = tuple[Any, ...]
# A rule is given the op, the number of examples and the op's arguments, of which at least one is a Batch.
# It returns the results along a first axis, or None if it leaves these arguments to the loop.
BatchingRule = Callable[..., Tensor | None]


class Batch:
    """An argument that differs between the examples. `shape` is that of one example."""

    __slots__ = ("examples", "ndim", "shape")

    def __init__(self, examples: Tensor) -> None:
        self.examples = examples
        self.shape = examples.shape[1:]
        self.ndim = examples.ndim - 1


class Batching(Interpreter):
    """Carries `size` examples through every op that is applied to one of its tracers.

    >>> from tinygrad_nn.engine import interpreting
    >>> from tinygrad_nn.transforms.batching import Batching
    >>> with interpreting(batching := Batching(2)):
    ...     x = batching.tracer(tn.Tensor([[1.0, 2.0], [3.0, 4.0]]))
    ...     total = np.sum(x * x)
    >>> total.shape, batching.results(total)
    ((), Tensor([ 5., 25.]))
    """

    wants_tensors = True

    def __init__(self, size: int) -> None:
        self.size = size
        # The key is the id of a tracer's buffer. The weak reference removes the entry when that is freed.
        self.batches: dict[int, tuple[Batch, weakref.ref[Array]]] = {}

    def tracer(self, examples: Tensor) -> Tensor:
        """Returns a Tensor that represents all the examples. Its own buffer is a view of the first."""
        first = examples._array[0, ...]
        batches = self.batches
        key = id(first)
        batches[key] = Batch(examples), weakref.ref(first, lambda _: batches.pop(key))
        return wrap(first)

    def batch_of(self, x: Array) -> Batch | Array:
        """Returns the Batch that x represents, or x itself if it is not a tracer."""
        entry = self.batches.get(id(x._read())) if isinstance(x, Tensor) else None
        return x if entry is None else entry[0]

    def results(self, x: Array) -> Array:
        """Returns the value of x for every example, along a first axis."""
        return with_batch_axis(self.batch_of(x), self.size)

    def call(self, op: Op, args: tuple[Array, ...]) -> Array:
        operands = [self.batch_of(x) for x in args]
        with self.below():
            if Batch not in map(type, operands):
                return op(*args)
            if op.reads_only_shape:
                return op(*example(operands, 0))
            rule = elementwise if op.elementwise else RULES.get(op)
            result = rule(op, self.size, *operands) if rule else None
            return self.tracer(in_a_loop(op, self.size, *operands) if result is None else result)

    def reveal(self, tensor: Tensor, route: str) -> Array:
        if self.batch_of(tensor) is not tensor:
            raise GraphError(f"A rule read its gradient's values by {route}, and saw only the first row's.")
        return super().reveal(tensor, route)


def example(args: Sequence[Array], i: int) -> list[Array]:
    """Returns the arguments of example i."""
    return [getitem(x.examples, i) if type(x) is Batch else x for x in args]


def with_batch_axis(x: Array, size: int) -> Array:
    """Returns a Batch's examples, or any other argument repeated for each example."""
    return x.examples if type(x) is Batch else broadcast_to_op(x, (size, *np.shape(x)))


def aligned(x: Array, ndim: int) -> Array:
    """Returns x ready to broadcast against examples of `ndim` axes: a Batch gains axes of size 1."""
    if type(x) is not Batch:
        return x
    missing = (1,) * (ndim - x.ndim)
    return reshape_op(x.examples, (len(x.examples), *missing, *x.shape)) if missing else x.examples


def in_a_loop(function: Function, size: int, *args: Array) -> Tensor:
    """The rule that suits every function: call it once for each example."""
    return stack_op(*[function(*example(args, i)) for i in range(size)], axis=0)


def elementwise(op: Op, size: int, *args: Array) -> Tensor:
    """Broadcasting does the work, once the batch axes are aligned."""
    ndim = max(x.ndim for x in args if isinstance(x, Batch | Tensor) or is_array(x))
    return op(*[aligned(x, ndim) for x in args])


def along_axes(op: Op, size: int, x: Batch, *args: Any) -> Tensor:
    """For an op of one array that works along `axis`. Each axis moves up by one."""
    settings = list(args)
    place = op.parameters.index("axis") - 1
    axes = tuple(axis + 1 for axis in axes_of(settings[place], x.ndim))
    settings[place] = axes[0] if len(axes) == 1 else axes
    return op(x.examples, *settings)


def joining(op: Op, size: int, *args: Array) -> Tensor:
    *xs, axis = args
    return op(*[with_batch_axis(x, size) for x in xs], axis if axis < 0 else axis + 1)


def keeps_batch_first(index: Index) -> bool:
    """NumPy moves the axes of index arrays in front of the batch axis if a slice stands between them."""
    places = [i for i, part in enumerate(index) if not isinstance(part, slice | EllipsisType | None)]
    return is_basic(index) or places[-1] - places[0] < len(places)


def aligned_at(x: Array, shape: Shape, index: Index) -> Array:
    """Returns x ready to broadcast against array[index], for examples of this shape."""
    if type(x) is not Batch:
        return x
    return aligned(x, getitem(np.zeros_like(x.examples, bool, shape=shape), *index).ndim)


def reading(op: Op, size: int, x: Batch, *index: Any) -> Tensor | None:
    return op(x.examples, EVERY_EXAMPLE, *index) if keeps_batch_first(index) else None


def scattering(op: Op, size: int, part: Batch, shape: Shape, *index: Any) -> Tensor | None:
    if not keeps_batch_first(index):
        return None
    return op(aligned_at(part, shape, index), (size, *shape), EVERY_EXAMPLE, *index)


def writing(op: Op, size: int, x: Array, value: Array, *rest: Any) -> Tensor | None:
    """The last argument is `in_place`. It becomes False, since x may be a broadcast view."""
    index = rest[:-1]
    if not keeps_batch_first(index):
        return None
    return op(with_batch_axis(x, size), aligned_at(value, x.shape, index), EVERY_EXAMPLE, *index, False)


def multiplying(op: Op, size: int, x: Array, y: Array) -> Tensor | None:
    """If the right factor is a single matrix, one product serves all the examples."""
    if type(y) is not Batch and y.ndim <= 2:
        return op(x.examples, y)
    ndim = max(x.ndim, y.ndim)
    return op(aligned(x, ndim), aligned(y, ndim)) if min(x.ndim, y.ndim) >= 2 else None


def solving(op: Op, size: int, a: Array, b: Batch) -> Tensor | None:
    """If the examples share their matrices, `solve` broadcasts those."""
    return None if type(a) is Batch else op(a, aligned(b, a.ndim))


RULES: dict[Op, BatchingRule] = by_op(
    {
        reshape_op: lambda op, size, x, shape: op(x.examples, (size, *shape)),
        transpose_op: lambda op, size, x, axes: op(x.examples, (0, *[i % len(axes) + 1 for i in axes])),
        broadcast_to_op: lambda op, size, x, shape: op(aligned(x, len(shape)), (size, *shape)),
        concatenate_op: joining,
        stack_op: joining,
        getitem: reading,
        scatter: scattering,
        setitem: writing,
        matmul: multiplying,
        solve_op: solving,
        **dict.fromkeys([sum_op, mean_op, centred, cumsum_op, repeat_op], along_axes),
    }
)
