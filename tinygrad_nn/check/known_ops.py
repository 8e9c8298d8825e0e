"""The built-in ops that the checks recognise in a recording.

They are compared as objects, so a user's op that has the same name as one of them is not mistaken for it.
"""

# `name as name` tells type checkers that the name is exported.
# ruff: noqa: I001
from ..engine import op_of, ops_of
from ..formulas.known import (
    ADD as ADD,
    CONCATENATE as CONCATENATE,
    MAX as MAX,
    MEAN as MEAN,
    NEGATIVE as NEGATIVE,
    POWER as POWER,
    RESHAPE as RESHAPE,
    TRANSPOSE as TRANSPOSE,
)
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


DETACH = op_of(detach)
DIVIDE = op_of(divide)
IDENTITY = op_of(identity)
LOG = op_of(log)
MIN = op_of(min)
MULTIPLY = op_of(multiply)
TRANSFER = op_of(transfer)

ADDITIVE = ops_of(add, subtract)
MULTIPLICATIVE = ops_of(multiply, divide)
ARITHMETIC = ADDITIVE | MULTIPLICATIVE
PRODUCTS = ops_of(matmul, linear)
TOTALS = ops_of(sum_op, mean_op)
CHOICES = ops_of(where_op, maximum, minimum, clip_op)  # each entry of the result is that of one argument
VIEWS = ops_of(getitem, reshape_op, transpose_op, cast)  # they only rearrange one array
# These are not defined for every real number.
RESTRICTED = ops_of(log, log1p, log2, log10, sqrt, reciprocal, xlogy, arcsin, arccos, arctanh)
