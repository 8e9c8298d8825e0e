"""The instructions of the loop language, and the op that each one computes.

An instruction is a function of single numbers. Each back end has code for every instruction here.
"""

import numpy as np

from ...engine import by_op
from ...ops import comparisons, elementwise
from ...ops.functions import elementary, special, trigonometry

INSTRUCTIONS = by_op(
    {
        elementwise.add: "add",
        elementwise.subtract: "subtract",
        elementwise.multiply: "multiply",
        elementwise.divide: "divide",
        elementwise.negative: "negative",
        elementwise.absolute: "absolute",
        elementwise.maximum: "maximum",
        elementwise.minimum: "minimum",
        elementwise.where_op: "where",
        elementwise.sqrt: "sqrt",
        elementwise.exp: "exp",
        elementwise.expm1: "expm1",
        elementwise.log: "log",
        elementwise.log2: "log2",
        elementwise.log10: "log10",
        elementwise.log1p: "log1p",
        elementwise.sigmoid: "sigmoid",
        elementwise.sin: "sin",
        elementwise.cos: "cos",
        elementwise.tan: "tan",
        elementwise.tanh: "tanh",
        elementary.exp2: "exp2",
        special.erf: "erf",
        special.ndtr: "ndtr",
        trigonometry.arcsin: "arcsin",
        trigonometry.arccos: "arccos",
        trigonometry.arctan: "arctan",
        trigonometry.sinh: "sinh",
        trigonometry.cosh: "cosh",
        trigonometry.arcsinh: "arcsinh",
        trigonometry.arccosh: "arccosh",
        trigonometry.arctanh: "arctanh",
        comparisons.sign: "sign",
        comparisons.floor: "floor",
        comparisons.ceil: "ceil",
        comparisons.trunc: "trunc",
        comparisons.rint: "rint",
        comparisons.less: "less",
        comparisons.less_equal: "less_equal",
        comparisons.greater: "greater",
        comparisons.greater_equal: "greater_equal",
        comparisons.equal: "equal",
        comparisons.not_equal: "not_equal",
        comparisons.bitwise_and: "bitwise_and",
        comparisons.bitwise_or: "bitwise_or",
        comparisons.bitwise_xor: "bitwise_xor",
        comparisons.invert: "invert",
        # The logical ops are the bitwise instructions, applied to booleans.
        comparisons.logical_and: "bitwise_and",
        comparisons.logical_or: "bitwise_or",
        comparisons.logical_xor: "bitwise_xor",
        comparisons.logical_not: "invert",
    }
)
COMPARISONS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
TRANSCENDENTAL = {
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sigmoid", "erf", "ndtr",
    "sin", "cos", "tan", "arcsin", "arccos", "arctan",
    "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh",
}  # fmt: skip
INTRINSICS = {"sqrt", "floor", "ceil", "trunc", "rint"}  # LLVM and CUDA both have these under the same names
ON_FLOATS = {*TRANSCENDENTAL, *INTRINSICS, "divide"}  # they have no form for integers
BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)


def operand_dtypes(instruction: str, dtype: np.dtype) -> tuple[np.dtype, ...]:
    """Returns the dtype to which each operand is cast. An instruction has at most three operands."""
    return BOOL if instruction == "where" else dtype, dtype, dtype
