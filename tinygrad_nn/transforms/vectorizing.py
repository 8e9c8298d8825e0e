"""`vmap`: turns the mapped arguments into tracers, and the results back into arrays."""

import functools

from ..engine import Array, Function, GraphError, Tensor, as_tensor, handle, interpreting
from ..ops.shapes import moveaxis
from ..trees import Tree
from .axes import common_length, length_of, map_axes
from .batching import Batching
from .batching_rules import with_batch_axis

WRITES_STATE = (
    "Under vmap the function stores a value in state that is not mapped, such as a tensor from outside, "
    "a list or batch norm's statistics. Return the value, with an axis in out_axes. For batch norm, call "
    "model.eval(), or use GroupNorm or track_running_stats=False."
)


def vmap(f: Function, in_axes: Tree = 0, out_axes: Tree = 0) -> Function:
    """A function that applies f to each example along an axis of its arguments, and stacks the results.

    `in_axes` gives that axis for all arguments, or for each one. None passes an argument as it is. Keyword
    arguments are mapped along their first axis. `out_axes` says where the results get the new axis.

    >>> tn.vmap(np.dot, in_axes=(0, None))(np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([1.0, 10.0]))
    array([21., 43.])
    """

    @functools.wraps(f)
    def mapped(*args: Tree, **kwargs: Tree) -> Tree:
        batching = Batching()
        lengths: dict[str, int] = {}

        def enter(name: str, x: Array, axis: int) -> Tensor:
            lengths[name] = length_of(name, x, axis)
            batching.size = common_length(lengths)
            return batching.enter(handle(moveaxis(as_tensor(x), axis, 0) if axis else x))

        def leave(name: str, y: Array, axis: int) -> Tensor:
            with batching.below():
                stacked = with_batch_axis(batching.operand(as_tensor(y)), batching.size)
                return handle(moveaxis(stacked, 0, axis) if axis else stacked)

        def call(args: Tree, kwargs: Tree) -> Tree:
            common_length(lengths)
            with interpreting(batching):
                return map_axes(leave, f(*args, **kwargs), out_axes, "result")

        try:
            result = call(map_axes(enter, args, in_axes, "args"), map_axes(enter, kwargs, 0, "kwargs"))
            if batching.has_left_traces():
                raise GraphError(WRITES_STATE)
        finally:
            batching.undo_writes()
        return map_axes(release, result, out_axes, "result")

    return mapped


def release(name: str, y: Tensor, axis: int) -> Array:
    """Returns a result as an array, unless an outer graph or an outer interpreter needs a Tensor."""
    if y.requires_grad:
        return y
    if (tracer := y._reveal("result")) is not None:
        return tracer
    return y._writable()
