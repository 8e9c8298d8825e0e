"""`np.linalg`, which is also `tn.linalg`. Most functions take a stack of matrices as well as one."""

from ..arrays.contractions import tensordot
from ..arrays.diagonals import matrix_diagonal as diagonal
from ..arrays.diagonals import matrix_trace as trace
from ..arrays.other_products import cross, outer, vecdot
from ..products import matmul
from ..shapes import matrix_transpose
from .chains import matrix_power, multi_dot
from .eigen import eig, eigh, eigvals, eigvalsh
from .factors import cholesky, qr
from .norms import cond, matrix_norm, norm, vector_norm
from .singular_values import lstsq, pinv, svd, svdvals
from .systems import det, inv, slogdet, solve, solve_triangular

__all__ = [
    "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq",
    "matmul", "matrix_norm", "matrix_power", "matrix_transpose", "multi_dot", "norm", "outer", "pinv", "qr",
    "slogdet", "solve", "solve_triangular", "svd", "svdvals", "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip
