"""Matrix products: small ones are loops like any other, and the rest go to cuBLAS."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..loops.builder import Builder
from ..loops.products import batch_of
from ..loops.statements import Statement, View

BLAS_VOLUME = 1 << 20  # multiplications
WORKSPACE = 32 << 20  # bytes, as cuBLAS asks for on an H100


def cheapest_way(b: Builder, x: View, y: View) -> str:
    """Returns "blas" for a large product of matrices, and otherwise "dots"."""
    sides = (*x.shape[-2:], y.shape[-1])
    return "blas" if min(sides) > 1 and math.prod(batch_of(x, y) + sides) >= BLAS_VOLUME else "dots"


class Blas:
    """A handle of our own, bound to one stream, since CuPy's refuses to work while a graph is captured."""

    def __init__(self, cupy: Any, stream: Any) -> None:
        from nvmath.bindings import cublas

        self.cublas = cublas
        self.handle = cublas.create()
        self.workspace = cupy.empty(WORKSPACE, np.uint8)
        cublas.set_stream(self.handle, stream.ptr)
        cublas.set_workspace(self.handle, self.workspace.data.ptr, WORKSPACE)  # set_stream resets it

    def multiply(self, statement: Statement, address: Callable[[View], int]) -> None:
        """cuBLAS counts by columns, so it is asked for the transpose: zᵀ = yᵀ xᵀ."""
        z, x, y = statement.views  # over the axes (batch,) m, n, k
        *batch, m, n, k = statement.space

        def operand(view: View, down: int, along: int) -> tuple[int, tuple[int, int, int]]:
            between = view.strides[0] if batch else 0
            if view.strides[along] == 1:
                return self.cublas.Operation.N, (address(view), view.strides[down], between)
            return self.cublas.Operation.T, (address(view), view.strides[along], between)

        how_y, at_y = operand(y, -1, -2)
        how_x, at_x = operand(x, -3, -1)
        _, at_z = operand(z, -3, -2)
        factors = np.array([1, 0], z.dtype)
        one = factors.ctypes.data
        zero = one + factors.itemsize
        gemm = getattr(self.cublas, f"{'s' if z.dtype == np.float32 else 'd'}gemm_strided_batched")
        gemm(self.handle, how_y, how_x, n, m, k, one, *at_y, *at_x, zero, *at_z, math.prod(batch))
