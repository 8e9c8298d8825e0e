"""The built-in ops that the checks recognise in a recording, besides those in formulas/known.py.

They are compared as objects, so a user's op that has the same name as one of them is not mistaken for it.
"""

from ..engine import op_of, ops_of
from ..ops.devices import transfer
from ..ops.elementwise import (
    add,
    cast,
    clip_op,
    detach,
    divide,
    identity,
    log,
    log1p,
    log2,
    log10,
    maximum,
    minimum,
    multiply,
    reciprocal,
    sqrt,
    subtract,
    where_op,
)
from ..ops.functions.special import xlogy
from ..ops.functions.trigonometry import arccos, arcsin, arctanh
from ..ops.indexing import getitem
from ..ops.products import linear, matmul
from ..ops.reductions import mean_op, min, sum_op
from ..ops.shapes import reshape_op, transpose_op

MULTIPLY = op_of(multiply)
DIVIDE = op_of(divide)
LOG = op_of(log)
IDENTITY = op_of(identity)
DETACH = op_of(detach)
TRANSFER = op_of(transfer)
MIN = op_of(min)

ADDITIVE = ops_of(add, subtract)
MULTIPLICATIVE = ops_of(multiply, divide)
ARITHMETIC = ADDITIVE | MULTIPLICATIVE
PRODUCTS = ops_of(matmul, linear)
TOTALS = ops_of(sum_op, mean_op)
CHOICES = ops_of(where_op, maximum, minimum, clip_op)  # each entry of the result is that of one argument
VIEWS = ops_of(getitem, reshape_op, transpose_op, cast)  # they only rearrange one array
# These are not defined for every real number.
RESTRICTED = ops_of(log, log1p, log2, log10, sqrt, reciprocal, xlogy, arcsin, arccos, arctanh)
