"""The built-in ops that the checks recognise in a recording.

They are compared as objects, so a user's op that has the same name as one of them is not mistaken for it.
"""

from collections.abc import Callable

from ..engine import Op, by_op, op_of, ops_of
from ..ops.comparisons import greater, greater_equal, less, less_equal
from ..ops.devices import transfer
from ..ops.elementwise import (
    absolute,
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
    negative,
    power,
    reciprocal,
    sqrt,
    subtract,
    where_op,
)
from ..ops.functions.special import xlogy
from ..ops.functions.trigonometry import arccos, arcsin, arctanh
from ..ops.indexing import getitem
from ..ops.products import linear, matmul
from ..ops.reductions import max, mean_op, min, sum_op
from ..ops.shapes import concatenate_op, reshape_op, transpose_op


def each_op(*functions: Callable[..., object]) -> list[Op]:
    return list(map(op_of, functions))


ADD, MULTIPLY, DIVIDE = each_op(add, multiply, divide)
NEGATIVE, POWER, ABSOLUTE, LOG = each_op(negative, power, absolute, log)
MEAN, MAX, MIN = each_op(mean_op, max, min)
RESHAPE, TRANSPOSE, CONCATENATE = each_op(reshape_op, transpose_op, concatenate_op)
IDENTITY, DETACH, TRANSFER = each_op(identity, detach, transfer)

ADDITIVE = ops_of(add, subtract)
MULTIPLICATIVE = ops_of(multiply, divide)
ARITHMETIC = ADDITIVE | MULTIPLICATIVE
PRODUCTS = ops_of(matmul, linear)
TOTALS = ops_of(sum_op, mean_op)
CHOICES = ops_of(where_op, maximum, minimum, clip_op)  # each entry of the result is that of one argument
VIEWS = ops_of(getitem, reshape_op, transpose_op, cast)  # they only rearrange one array
# These are not defined for every real number.
RESTRICTED = ops_of(log, log1p, log2, log10, sqrt, reciprocal, xlogy, arcsin, arccos, arctanh)

OPERATORS = by_op({
    add: " + ", subtract: " - ", multiply: " * ", divide: " / ", matmul: " @ ", power: "**",
    greater: " > ", greater_equal: " >= ", less: " < ", less_equal: " <= ",
})  # fmt: skip
