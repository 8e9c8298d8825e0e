"""Matrix products: in BLAS if they are large, and otherwise by whichever loop wastes least."""

import math
from string import ascii_uppercase
from typing import Any

import numpy as np

from ...engine import are_alike, op_of
from ...ir import Value
from ...ops import products
from ...ops.shapes import transpose_op
from .builder import Builder, require_floats
from .statements import View, new_view

# BLAS takes a product of so many multiplications, if its two shorter sides are as long as in one pair.
BLAS_VOLUME = 1 << 24
BLAS_SIDES = (96, 192), (16, 512)
# Costs, in vector multiply-adds. Gathering moves one entry; a dot product loads twice, and ends in a sum.
GATHER, DOT_STEP, DOT_END = 2, 3, 12
TURN = 1000  # a result that is made transposed also ends a run of tiles
MATMUL = op_of(products.matmul)


def matmul(b: Builder, out: Value, x: Value, y: Value) -> View:
    left, right = as_matrices(b, out, x, y)
    user = b.only_user(out)
    if out.ndim == 2 == left.ndim == right.ndim and user and user.op is op_of(transpose_op):
        return swapped(multiply(b, swapped(right), swapped(left)))  # a gradient for W.T
    return b.reshape(multiply(b, left, right), out.shape)


def as_matrices(b: Builder, out: Value, *factors: Value) -> list[View]:
    """Returns both factors in the result's dtype. As in `np.matmul`, a vector becomes a row or a column."""
    require_floats(out)
    x, y = map(b.view, factors)
    if x.ndim == 1:
        x = x.indexed(None)
    if y.ndim == 1:
        y = y.indexed(..., None)
    return [view if view.dtype == out.dtype else b.laid_out(view, view.order, out.dtype) for view in (x, y)]


def multiply(b: Builder, x: View, y: View) -> View:
    """Returns the entries of x @ y, for factors of one dtype that have two axes or more.

    The caller gives the result its shape, because the leading axes may have been merged.
    """
    rows = x.reshaped((math.prod(x.shape[:-1]), x.shape[-1]))
    if rows and y.ndim == 2:  # a stack of matrices times one matrix is a single product
        x = rows
    way = cheapest_way(b, x, y)
    if way == "rows":
        return contract(b, "product", x, rows_dense(b, y))
    if way == "columns":
        return b.laid_out(swapped(contract(b, "product", swapped(y), rows_dense(b, swapped(x)))))
    if way == "blas":
        return contract(b, "blas", for_blas(b, x), for_blas(b, y))
    return contract(b, "multiply", x, y)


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
        costs["columns"] = n * k * math.ceil(m / lanes) + gathering(x, -2) + (GATHER * m * n + TURN) * (n > 1)
    return min(costs, key=costs.__getitem__)


def for_blas(b: Builder, x: View) -> View:
    """Returns x with dense rows or dense columns, which BLAS needs."""
    return x if min(x.strides[-2:]) == 1 else b.laid_out(x)


def swapped(x: View) -> View:
    """Returns x with its last two axes exchanged."""
    return x.axes((*range(x.ndim - 2), -1, -2))


def rows_dense(b: Builder, x: View) -> View:
    return x if x.strides[-1] == 1 else b.laid_out(x)


def contract(b: Builder, function: str, x: View, y: View) -> View:
    """Adds the statement total[m, n] = Σₖ x[m, k] × y[k, n], with any batch axes, and returns the total."""
    sizes = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    batch = ascii_uppercase[: len(sizes)]
    space = dict(zip(batch, sizes, strict=True))
    space |= {"m": x.shape[-2], "n": y.shape[-1], "k": x.shape[-1]}
    total = new_view(tuple(space.values())[:-1], x.dtype)
    operands = [x.spread(batch + "mk", space), y.spread(batch + "kn", space)]
    combine = "add" if space["k"] > 1 else ""
    statement = b.add(function, total.spread(batch + "mn", space), operands, combine=combine)
    if function == "product":
        b.products[total.buffer] = statement
    return total


def add_to_product(b: Builder, out: Value, x: Any, y: Any) -> View | None:
    """Returns x + y if one is a product that nothing else reads: its sums then start from the other."""
    for product, other in ((y, x), (x, y)):
        if not b.only_user(product) or not isinstance(other, Value) or other in b.postponed:
            continue
        total = b.view(product)
        statement = b.products.get(total.buffer)
        fits = are_alike(total, out) and other.dtype == out.dtype and total.is_whole(range(total.ndim))
        if statement and fits and b.uses_left[total.buffer] == 1 and product.step.op is MATMUL:
            start = b.view(other).broadcast(out.shape).reshaped(statement.space[:-1])
            if start and start.strides[-1] == 1:
                statement.operands += (start.indexed(..., None).broadcast(statement.space),)
                del b.statements[statement], b.products[total.buffer]
                b.statements[statement] = None
                return total
    return None
