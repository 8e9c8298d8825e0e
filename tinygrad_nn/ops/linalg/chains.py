"""Products of chains of matrices."""

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from ...engine import Array, Shape, Tensor
from ..arrays.diagonals import identity_like
from ..elementwise import where_op
from ..products import dot, matmul
from ..shapes import operand
from .systems import inv


@functools.lru_cache(maxsize=1 << 16)  # a chain of n matrices has about n² / 2 parts
def cheapest_cut(sides: Shape) -> tuple[int, int]:
    """The fewest multiplications for a chain of matrices, and where to cut the chain in two for that.

    Matrix i has the shape (sides[i], sides[i + 1]).
    """
    options = []
    for cut in range(1, len(sides) - 1):
        left, _ = cheapest_cut(sides[: cut + 1])
        right, _ = cheapest_cut(sides[cut:])
        options.append((left + right + sides[0] * sides[cut] * sides[-1], cut))
    return min(options, default=(0, 0))


def chain_product(xs: Sequence[Array]) -> Array:
    if len(xs) == 1:
        return xs[0]
    _, cut = cheapest_cut((math.prod(xs[0].shape[:-1]), *map(len, xs[1:]), math.prod(xs[-1].shape[1:])))
    return matmul(chain_product(xs[:cut]), chain_product(xs[cut:]))


def multi_dot(xs: Sequence[Array]) -> Tensor:
    """The product of a chain of matrices, in the cheapest order. It may have a vector at either end.

    >>> A = tn.Tensor([[1.0, 1.0], [1.0, 0.0]])
    >>> tn.linalg.multi_dot([A, A, A, [1.0, 1.0]])  # from the right, so no two matrices meet
    Tensor([5., 3.])
    """
    xs = [operand(x) for x in xs]
    if len(xs) < 2:
        raise ValueError(f"multi_dot needs at least two arrays, not {len(xs)}.")
    if len(xs) == 2:
        return dot(*xs)
    if any(x.ndim != 2 for x in xs[1:-1]) or not {xs[0].ndim, xs[-1].ndim} <= {1, 2}:
        shapes = ", ".join(str(x.shape) for x in xs)
        raise np.linalg.LinAlgError(f"multi_dot needs matrices, or a vector at either end, not {shapes}.")
    return chain_product(xs)


def matrix_power(x: Array, n: int) -> Tensor:
    """A square matrix multiplied by itself n times, or its inverse if n is negative.

    >>> tn.linalg.matrix_power(tn.Tensor([[1.0, 1.0], [1.0, 0.0]]), 10)  # Fibonacci's numbers
    Tensor([[89., 55.],
            [55., 34.]])
    """
    x = operand(x)
    n = operator.index(n)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise np.linalg.LinAlgError(f"matrix_power needs square matrices, not shape {x.shape}.")
    if n < 0:
        return matrix_power(inv(x), -n)
    if n < 2:
        return x if n else where_op(np.zeros_like(x, bool), x, identity_like(x))  # tracked, with gradient 0
    half = matrix_power(x, n // 2)
    return half @ half @ x if n % 2 else half @ half
