"""The instructions of the loop language, and the op that each one computes.

An instruction is a function of single numbers. Each back end has code for every instruction here.
"""

import numpy as np

from ...engine import by_op, ops_of
from ...ops import comparisons, elementwise
from ...ops.functions import special

# Each of these ops is the instruction of its own name.
SINGLE_INSTRUCTIONS = ops_of(
    elementwise.add, elementwise.subtract, elementwise.multiply, elementwise.divide, elementwise.negative,
    elementwise.absolute, elementwise.maximum, elementwise.minimum, elementwise.where_op, elementwise.sqrt,
    elementwise.exp, elementwise.expm1, elementwise.log,
    elementwise.log1p, elementwise.sigmoid, elementwise.sin, elementwise.cos,
    elementwise.tanh, special.erf, special.ndtr,
    comparisons.sign, comparisons.floor, comparisons.ceil, comparisons.trunc, comparisons.rint,
    comparisons.less, comparisons.less_equal, comparisons.greater, comparisons.greater_equal,
    comparisons.equal, comparisons.not_equal,
    comparisons.bitwise_and, comparisons.bitwise_or, comparisons.bitwise_xor, comparisons.invert,
)  # fmt: skip
# The logical ops are the bitwise instructions, applied to booleans.
INSTRUCTIONS = {op: op.name for op in SINGLE_INSTRUCTIONS} | by_op(
    {
        comparisons.logical_and: "bitwise_and",
        comparisons.logical_or: "bitwise_or",
        comparisons.logical_xor: "bitwise_xor",
        comparisons.logical_not: "invert",
    }
)
# Each with its short name, as LLVM and Python's `operator` have it.
COMPARISONS = {
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "ne",
}
TRANSCENDENTAL = {"exp", "expm1", "log", "log1p", "sigmoid", "tanh", "erf", "ndtr"}
# LLVM and CUDA both have these under the same names.
INTRINSICS = {"sqrt", "sin", "cos", "floor", "ceil", "trunc", "rint"}
ON_FLOATS = {*TRANSCENDENTAL, *INTRINSICS, "divide"}  # they have no form for integers
BOOL = np.dtype(bool)
INDEX = np.dtype(np.int64)


def operand_dtypes(instruction: str, dtype: np.dtype) -> tuple[np.dtype, ...]:
    """Returns the dtype to which each operand is cast. An instruction has at most three operands."""
    return BOOL if instruction == "where" else dtype, dtype, dtype
