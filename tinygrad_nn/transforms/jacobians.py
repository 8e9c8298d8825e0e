"""A whole Jacobian. Row i is the VJP of the i-th unit vector, and `vmap` finds many rows in one pass."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..engine import Array, Node, Tensor, current_mode, plain, wrap
from ..ops.conversions import holds
from .trace import Trace
from .vectorizing import vmap

# A batched pass runs the rules on Tensors, and costs as much as this many passes on arrays.
FEWEST_ROWS = 8
IN_CACHE = 1 << 18  # entries of one gradient, for all the rows of a pass
IN_MEMORY = 1 << 23  # entries of all the gradients of a pass


class Jacobians:
    """The derivatives of a trace's outputs."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.rows_in_a_pass = 1
        self.may_go_forward = False
        self.fewest = 2 if trace.on_tensors else FEWEST_ROWS
        if is_each_pass_watched() or max(y.size for y in trace.outputs) < self.fewest:
            return
        self.rows_in_a_pass = rows_that_fit(trace)
        # A user's rule need not be linear in g, or differentiable.
        self.may_go_forward = all(node.op.is_builtin for node in trace.within if node.op)

    def of(self, y: Tensor) -> list[Array]:
        """Returns, for each input x, the derivatives of the output y, in the shape y.shape + x.shape."""
        inputs = self.trace.inputs.values()
        is_tall = y.size > 2 * sum(x.size for x in inputs) + min(4 * self.rows_in_a_pass, 128)
        if is_tall and self.may_go_forward and all(x.dtype == y.dtype for x in inputs):
            blocks = self.by_columns(y)
            # An infinite slope spreads NaN along a row here, and down a column there. Keep to the latter.
            if not any(holds(~np.isfinite(block).all()) for block in blocks):
                return blocks
        return self.by_rows(y)

    def by_columns(self, y: Tensor) -> list[Array]:
        """Forward mode. The VJP is linear, and its own Jacobian is the transpose of the one wanted."""
        back = Jacobians(Trace(lambda upstream: self.trace.vjp(y, upstream), (np.ones_like(y._array),)))
        blocks = []
        for gradient in back.trace.outputs:
            (block,) = back.by_rows(gradient)
            blocks.append(np.moveaxis(block, range(-y.ndim, 0), range(y.ndim)).copy())
        return blocks

    def by_rows(self, y: Tensor) -> list[Array]:
        """Reverse mode: joins the rows that the backward passes find."""
        inputs = self.trace.inputs.values()
        if self.trace.on_tensors and y.size:
            by_input = zip(*(runs for _, runs in self.passes(y)), strict=True)
            blocks = [self.trace.release(np.concatenate(runs)) for runs in by_input]
        else:  # each run goes straight to its place, so the Jacobian is in memory only once
            blocks = [np.empty_like(x, shape=(y.size, *x.shape), order="C") for x in inputs]
            for places, runs in self.passes(y):
                for block, run in zip(blocks, runs, strict=True):
                    block[places] = plain(run)
        return [block.reshape(y.shape + x.shape) for block, x in zip(blocks, inputs, strict=True)]

    def passes(self, y: Tensor) -> Iterator[tuple[slice, list[Array]]]:
        """Yields, for each pass, the positions of its rows and those rows of each input's Jacobian."""
        step = self.rows_in_a_pass if min(self.rows_in_a_pass, y.size) >= self.fewest else 1
        for start in range(0, y.size, step):
            count = min(step, y.size - start)
            units = np.eye(count, y.size, start, y.dtype, like=y)
            if count == 1:
                runs = [part[None] for part in self.trace.vjp(y, units.reshape(y.shape))]
            else:
                runs = vmap(partial(self.trace.vjp, y))(wrap(units.reshape(count, *y.shape)))
            yield slice(start, start + count), runs


def is_each_pass_watched() -> bool:
    """Whether an interpreter looks at the gradients themselves. A recorder needs only the ops."""
    interpreter = current_mode().interpreter
    return interpreter is not None and (interpreter.watches_gradients or not interpreter.wants_tensors)


def rows_that_fit(trace: Trace) -> int:
    """Returns how many rows one pass can carry before its gradients outgrow the cache or the memory."""
    sizes = [x.size for x in (*trace.outputs, *trace.within)]
    # Each pass reads the constants again, such as a matrix of data. So a pass may take as much room as they.
    operands = [x.size for node in trace.within for x in node.inputs or () if isinstance(x, Node)]
    return min(max([IN_CACHE, *operands]) // max(sizes), IN_MEMORY // sum(sizes))
