"""Matrix products: in BLAS if they are large, and otherwise by whichever loop wastes least."""

import math
from collections.abc import Callable

import numpy as np

from ...engine import Shape, op_of
from ...ir import Value
from ...ops.shapes import transpose_op
from .builder import Builder, require_floats
from .statements import View, new_view

# BLAS takes a product of so many multiplications, if its two shorter sides are as long as in one pair.
BLAS_VOLUME = 1 << 24
BLAS_SIDES = (96, 192), (16, 512)
# Costs, in vector multiply-adds. Gathering moves one entry; a dot product loads twice, and ends in a sum.
GATHER, DOT_STEP, DOT_END = 2, 3, 12
TURN = 1000  # a result that is made transposed also ends a run of tiles
Chooser = Callable[[Builder, View, View], str]  # picks the way to multiply two factors


def cheapest_way(b: Builder, x: View, y: View) -> str:
    """Returns "blas", or the direction in which vectors cost least: "rows", "columns" or "dots".

    They may run along the result's rows, along its columns, or along each dot product. A factor that is not
    dense in that direction has to be copied first, which counts towards the cost.
    """
    m, k = x.shape[-2:]
    n = y.shape[-1]
    least, middle, _ = sorted((m, n, k))
    if any(least >= low and middle >= high for low, high in BLAS_SIDES) and m * n * k >= BLAS_VOLUME:
        return "blas"
    lanes = b.vector_bytes // x.dtype.itemsize

    def gathering(view: View, along: int) -> float:
        """A copy is made once for all that use it, such as the steps of a recurrence."""
        users = max(1, b.uses_left[view.buffer] // 2)
        is_there = view.strides[along] == 1 or b.copies.get(view.buffer)
        return 0 if is_there else GATHER * math.prod(view.shape[-2:]) / users

    costs = {"dots": m * n * (DOT_STEP * k / (lanes if x.strides[-1] == y.strides[-2] == 1 else 1) + DOT_END)}
    if k > 1 and n > 1:
        costs["rows"] = m * k * math.ceil(n / lanes) + gathering(y, -1)
    if k > 1 and m > 1:
        turning = GATHER * m * n + TURN if n > 1 else 0
        costs["columns"] = n * k * math.ceil(m / lanes) + gathering(x, -2) + turning
    return min(costs, key=costs.__getitem__)


def matmul(b: Builder, out: Value, x: View, y: View, choose: Chooser = cheapest_way) -> View:
    """As in `np.matmul`, a vector counts as a row on the left, and as a column on the right."""
    require_floats(out)
    left, right = (v if v.dtype == out.dtype else b.laid_out(v, v.order, out.dtype) for v in (x, y))
    user = b.only_user(out)
    if x.ndim == y.ndim == 2 and user and user.op is op_of(transpose_op):  # a gradient for W.T
        return swapped(b.reshape(multiply(b, swapped(right), swapped(left), choose), out.shape[::-1]))
    left = left if x.ndim > 1 else left.indexed(None)
    right = right if y.ndim > 1 else right.indexed(..., None)
    total = b.reshape(multiply(b, left, right, choose), out.shape)
    last = b.statements[-1]
    if last.function == "product" and (addend := b.addend(out)):  # its sums can start from that
        start = b.view(addend).broadcast(out.shape).reshaped(last.space[:-1])
        if start and start.strides[-1] == 1:
            last.operands += (start.indexed(..., None).broadcast(last.space),)
            b.finish_addition(out, total)
    return total


def multiply(b: Builder, x: View, y: View, choose: Chooser) -> View:
    """Returns the entries of x @ y in C's order, for factors of one dtype that have two axes or more.

    The caller gives the result its shape, because the leading axes may have been merged.
    """
    rows = x.reshaped((math.prod(x.shape[:-1]), x.shape[-1]))
    if rows and y.ndim == 2:  # a stack of matrices times one matrix is a single product
        x = rows
    way = choose(b, x, y)
    if way == "rows":
        return contract(b, "product", x, rows_dense(b, y))
    if way == "columns":
        return b.laid_out(swapped(contract(b, "product", swapped(y), rows_dense(b, swapped(x)))))
    if way == "blas":
        return contract(b, "blas", *(as_stack(b, factor, batch_of(x, y)) for factor in (x, y)))
    return contract(b, "multiply", x, y)


def batch_of(x: View, y: View) -> Shape:
    """Returns the leading axes of x @ y."""
    return np.broadcast_shapes(x.shape[:-2], y.shape[:-2])


def as_stack(b: Builder, x: View, batch: Shape) -> View:
    """Returns x as BLAS needs it: with three axes, as matrices whose rows or whose columns are dense."""
    rows, columns = x.shape[-2:]
    x = b.reshape(x.broadcast((*batch, rows, columns)), (-1, rows, columns))
    between, down, along = x.strides
    is_dense = (along == 1 and down >= columns) or (down == 1 and along >= rows)
    return x if is_dense and between >= 0 else b.laid_out(x)


def swapped(x: View) -> View:
    """Returns x with its last two axes exchanged."""
    return x.axes((*range(x.ndim - 2), -1, -2))


def rows_dense(b: Builder, x: View) -> View:
    return x if x.strides[-1] == 1 else b.laid_out(x)


def contract(b: Builder, function: str, x: View, y: View) -> View:
    """Adds the statement total[m, n] = Σₖ x[m, k] × y[k, n], with any batch axes, and returns the total."""
    *_, m, k = x.shape
    total = new_view((*batch_of(x, y), m, y.shape[-1]), x.dtype)
    target = total.indexed(..., None).broadcast((*total.shape, k))
    factors = x.indexed(*np.s_[..., None, :]), swapped(y).indexed(*np.s_[..., None, :, :])
    b.add(function, target, factors, combine="add" if k > 1 else "")
    return total
