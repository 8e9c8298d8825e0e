"""Batching rules. Each says how an op's value takes a new first axis, along which the examples lie.

A rule is given the op, the number of examples and the op's arguments, of which at least one is a Batch. It
returns the results in order, and its caller gives them their shape. Most ops need no rule of their own:
they are elementwise, work along an axis, take stacks, or have a forward pass that is made of other ops.
"""

from collections.abc import Sequence
from types import EllipsisType

import numpy as np

from ..engine import Array, Function, GraphError, Op, Shape, Tensor, axes_of, by_op, op_of, ops_of
from ..ops.devices import parts_with_axes, transfer
from ..ops.elementwise import identity
from ..ops.indexing import getitem, is_basic, scatter, setitem
from ..ops.linalg import systems
from ..ops.networks import conv, losses, pooling
from ..ops.products import matmul
from ..ops.reductions import sum_op
from ..ops.shapes import (
    broadcast_to_op,
    concatenate_op,
    moveaxis,
    operand,
    reshape_op,
    stack_op,
    transpose_op,
)
from ..trees import map_leaves

KEEP_THEIR_SHAPE = ops_of(getitem, transpose_op, broadcast_to_op)
Index = tuple[Array, ...]
RAGGED = "Under vmap all results need one shape, so a mask cannot pick entries. Write np.where(mask, x, 0)."


class Batch:
    """An argument that differs between the examples. Its shape is that of one example."""

    def __init__(self, examples: Tensor) -> None:
        self.examples = examples
        array = examples._array
        self.shape, self.ndim, self.dtype = array.shape[1:], array.ndim - 1, array.dtype


def example(args: Sequence[Array], i: int) -> Sequence[Array]:
    """Returns the arguments of example i."""
    return map_leaves(lambda x: getitem(x.examples, i) if type(x) is Batch else x, args)


def with_batch_axis(x: Array, size: int) -> Array:
    """Returns a Batch's examples, or any other array repeated for each example."""
    return x.examples if type(x) is Batch else broadcast_to_op(x, (size, *np.shape(x)))


def aligned(x: Array, ndim: int) -> Array:
    """Returns x ready to broadcast against examples of `ndim` axes: a Batch gains axes of size 1."""
    if type(x) is not Batch:
        return x
    if ndim <= x.ndim:
        return x.examples
    return reshape_op(x.examples, (x.examples.shape[0], *[1] * (ndim - x.ndim), *x.shape))


def in_a_loop(function: Function, size: int, *args: Array) -> Tensor:
    """The rule that suits every function: call it once for each example."""
    results = [function(*example(args, i)) for i in range(size)]
    if len({result.shape for result in results}) > 1:
        raise GraphError(RAGGED)
    return stack_op(*results, axis=0)


def broadcasting(op: Op, size: int, *args: Array) -> Tensor:
    """For an op whose arguments broadcast, as entries or as stacks of matrices."""
    ndim = max([operand(x).ndim for x in args if not isinstance(x, type)])  # a type may be a dtype
    return op(*[aligned(x, ndim) for x in args])


def along_axes(op: Op, size: int, x: Batch, *args: Array) -> Tensor:
    """For an op of one array that works along `axis`. Each axis moves up by one, and None means all."""
    settings = dict(zip(op.parameters[1:], args, strict=True))
    axis = settings["axis"]
    if axis is None or not x.ndim:
        return op(reshape_op(x.examples, (size, -1)), *(settings | {"axis": 1}).values())
    moved = tuple(i + 1 for i in axes_of(axis, x.ndim))
    return op(x.examples, *(settings | {"axis": moved if np.iterable(axis) else moved[0]}).values())


def joining(op: Op, size: int, *args: Array) -> Tensor:
    *xs, axis = args
    return op(*[with_batch_axis(x, size) for x in xs], axis if axis < 0 else axis + 1)


def multiplying(op: Op, size: int, x: Array, y: Array) -> Tensor:
    """If one factor is shared, a single product serves all the examples."""
    x = operand(x)
    y = operand(y)
    if type(y) is not Batch and y.ndim <= 2:
        return op(x.examples, y)
    if type(x) is not Batch and x.ndim <= 2 and y.ndim == 1:
        return op(y.examples, x.T)
    if y.ndim == 1:
        y = Batch(y.examples[..., None])
    ndim = max(x.ndim, y.ndim)
    return op(aligned(x, ndim), aligned(y, ndim))


class BatchedIndex:
    """An index for single examples of `ndim` axes, as one that takes these rows of a batch too.

    NumPy puts the axes of the index arrays in other places for the batch than for a single example.
    """

    def __init__(self, index: Index, ndim: int, rows: Array) -> None:
        # An integer counts as an array here. A mask uses up all its axes, and gives one.
        arrays = [
            (i, x, axis) for i, (x, axis) in enumerate(parts_with_axes(index, ndim)) if not is_a_range(x)
        ]
        count = max([1 if is_a_mask(x) else np.ndim(x) for _, x, _ in arrays], default=0)
        used = sum(np.ndim(x) if is_a_mask(x) else 1 for _, x, _ in arrays)
        self.ndim = ndim - used + count + sum(x is None for x in index)  # of what it picks from one example
        self.parts = rows.reshape(-1, *[1] * count), *[aligned(x, count) for x in index]
        self.in_batch = self.in_example = range(1, 1 + count)
        if is_basic(index):
            self.parts = slice(None), *index
        elif arrays[-1][0] - arrays[0][0] < len(arrays):  # no slice stands between them
            first, _, axis = arrays[0]
            start = 1 + axis + sum(x is None for x in index[:first])
            self.in_example = range(start, start + count)

    def fitted(self, value: Array, size: int) -> Array:
        """Returns each example's value, ready to be assigned at this index."""
        shape = ((1,) * self.ndim + np.shape(value))[np.ndim(value) :]
        return moveaxis(with_batch_axis(value, size).reshape(size, *shape), self.in_example, self.in_batch)


def is_a_range(part: Array) -> bool:
    return isinstance(part, slice | EllipsisType | None)


def is_a_mask(part: Array) -> bool:
    return getattr(part, "dtype", type(part)) == np.dtype(bool)


def reading(op: Op, size: int, x: Array, *index: Array) -> Tensor:
    """An array that the examples share is not repeated, since its gradient would be too."""
    if is_basic(index):
        return op(x.examples, slice(None), *index)
    rows, source = (size, x.examples) if type(x) is Batch else (1, x[None])
    batched = BatchedIndex(index, x.ndim, np.arange(rows))
    return moveaxis(op(source, *batched.parts), batched.in_batch, batched.in_example)


def scattering(op: Op, size: int, part: Array, shape: Shape, *index: Array) -> Tensor:
    batched = BatchedIndex(index, len(shape), np.arange(size))
    return op(batched.fitted(part, size), (size, *shape), *batched.parts)


def writing(op: Op, size: int, x: Array, value: Array, *rest: Array) -> Tensor:
    """The last argument is `in_place`. It becomes False, since x may be a broadcast view."""
    batched = BatchedIndex(rest[:-1], x.ndim, np.arange(size))
    return op(with_batch_axis(x, size), batched.fitted(value, size), *batched.parts, False)


def stacking(op: Op, size: int, *args: Array) -> Tensor:
    """For an op that takes a stack of matrices as well as a single one."""
    return op(*map_inputs(lambda x: with_batch_axis(x, size), op, args))


def merging(op: Op, size: int, *args: Array) -> Tensor:
    """For an op whose first axis holds examples already."""
    return op(*map_inputs(lambda x: merged(x, size), op, args))


def map_inputs(function: Function, op: Op, args: tuple[Array, ...]) -> list[Array]:
    return [function(x) if name in op.rules and x is not None else x for name, x in op.bind(args).items()]


def merged(x: Array, size: int) -> Array:
    return with_batch_axis(x, size).reshape(-1, *x.shape[1:])


def convolving(op: Op, size: int, a: Array, b: Array, third: Array, geometry: conv.Geometry) -> Tensor:
    """If the examples do not share a weight, each becomes a group of channels in one convolution."""

    def as_channels(x: Array) -> Array:
        return with_batch_axis(x, size).swapaxes(0, 1).reshape(x.shape[0], -1, *x.shape[2:])

    in_groups = *geometry[:3], geometry[3] * size
    if op is op_of(conv.conv_weight_gradient):
        return op(as_channels(a), as_channels(b), third, in_groups)
    if Batch not in (type(b), type(third)):
        return op(merged(a, size), b, third, geometry)
    third = merged(third, size) if hasattr(third, "shape") else third  # a bias, or else None or a size
    return op(as_channels(a), merged(b, size), third, in_groups).reshape(a.shape[0], size, -1).swapaxes(0, 1)


RULES: dict[Op, Function] = by_op(
    {
        identity: lambda op, size, x: x.examples,
        reshape_op: lambda op, size, x, shape: x.examples,
        transpose_op: lambda op, size, x, axes: op(x.examples, (0, *[i % len(axes) + 1 for i in axes])),
        broadcast_to_op: lambda op, size, x, shape: op(aligned(x, len(shape)), (size, *shape)),
        concatenate_op: joining,
        stack_op: joining,
        getitem: reading,
        scatter: scattering,
        setitem: writing,
        matmul: multiplying,
        systems.slogdet_op: lambda op, size, a: op(a.examples).swapaxes(0, 1),
        **dict.fromkeys([conv.conv, conv.conv_input_gradient, conv.conv_weight_gradient], convolving),
        **dict.fromkeys([pooling.max_pool, pooling.pool_winners, pooling.sum_pool, pooling.unpool], merging),
        **dict.fromkeys([transfer, systems.solve_op, losses.log_loss, losses.checked_labels], broadcasting),
    }
)


def gives_the_shape(op: Op, args: tuple[Array, ...]) -> bool:
    """Whether the op's rule gives results that have their shape already, and refuses what the op would."""
    if op.elementwise or op in KEEP_THEIR_SHAPE:
        return True
    if op.function is matmul:
        return all(getattr(x, "ndim", 0) > 1 for x in args)
    return op.function is sum_op and args[0].ndim and args[1] is not None


def rule_for(op: Op, args: tuple[Array, ...]) -> Function | None:
    """Returns None for an op that must be decomposed, or else run in a loop."""
    if op.variadic == "index" and any(type(x) is Batch and is_a_mask(x) for x in op.bind(args)["index"]):
        return in_a_loop
    if op in RULES:
        return RULES[op]
    if op.elementwise:
        return broadcasting
    if op.is_builtin and "axis" in op.parameters and len(op.rules) < 2:
        return along_axes
    return stacking if op.takes_stacks else None
