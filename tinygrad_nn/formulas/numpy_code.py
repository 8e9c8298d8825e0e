"""Writes a formula as NumPy code. A user's name appears in it only as an identifier or a string."""

import builtins
import keyword
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import sympy

from .. import ops
from ..engine import Op, by_op, op_of, ops_of
from ..ops.creation import uniform_like
from ..ops.elementwise import clip_op, where_op
from ..ops.reductions import mean_op, prod_op, sum_op
from ..ops.shapes import concatenate_op, stack_op
from . import known
from .atoms import ONE, Atom, Expr, Kind, head, rank_of, shape_of
from .embedding import Embedder, ufunc_for
from .printing import ATOM, POWER, PRODUCT, SUM, Powers, Printed, Printer
from .wording import claim_name, index_text, inputs_and_settings, layer_of

OPERATORS = {"<": "<", "≤": "<=", ">": ">", "≥": ">=", "=": "==", "≠": "!="}
# Ops that are written as a call of a NumPy function or a helper, with their arguments in order.
POSITIONAL = by_op({
    where_op: "where", clip_op: "clip", ops.absolute: "abs", ops.power: "float_power", ops.sigmoid: "sigmoid",
})  # fmt: skip
# Ops that are written as a call under their own name, with keywords for `axis` and `keepdims`.
WITH_AXIS = ops_of(
    sum_op, mean_op, prod_op, ops.max, ops.min, ops.argmax, ops.argmin, ops.any, ops.all,
    ops.softmax, ops.log_softmax, ops.logsumexp, concatenate_op, stack_op,
)  # fmt: skip
# The functions that a generated module defines if it uses them.
HELPERS = {
    "sigmoid": "def sigmoid(z):\n    return np.exp(-np.logaddexp(0, -z))",
    "softmax": """def softmax(z, axis=None):
    e = np.exp(z - np.max(z, axis, keepdims=True))
    return e / np.sum(e, axis, keepdims=True)""",
    "log_softmax": """def log_softmax(z, axis=None):
    z = z - np.max(z, axis, keepdims=True)
    return z - np.log(np.sum(np.exp(z), axis, keepdims=True))""",
    "logsumexp": """def logsumexp(z, axis=None, keepdims=False):
    return np.logaddexp.reduce(z, axis, keepdims=keepdims)""",
    "onehot": """def onehot(labels, classes):
    return 1.0 * (np.expand_dims(labels, -1) % classes == np.arange(classes))""",
    "place": '''def place(part, shape, index):
    """Zeros, with part added at the index."""
    total = np.zeros(shape)
    np.add.at(total, index, part)
    return total''',
    "replaced": """def replaced(x, index, value):
    x = np.array(x)
    x[index] = value
    return x""",
    "require": '''def require(holds, what):
    """The formulas were derived for one case, and may be wrong for another."""
    if not np.all(holds):
        raise ValueError(f"These formulas hold only where {what}. Call explain again with these inputs.")''',
    "require_shapes": """def require_shapes(arrays, shapes):
    found = [np.shape(array) for array in arrays]
    require(found == shapes, f"the inputs have shapes {shapes}, not {found}")""",
}
RESERVED = {"np", "gradients", "named", "len", "float", "slice", "Ellipsis", "__debug__", *HELPERS}


def is_usable(name: str) -> bool:
    """Whether generated code can use this text as the name of a variable."""
    is_normalised = unicodedata.normalize("NFKC", name) == name  # Python reads ﬁ as fi
    return name.isidentifier() and is_normalised and not keyword.iskeyword(name) and name not in RESERVED


class Numpy(Printer):
    """`arguments` are the parameter names of the generated function, which no variable may take."""

    minus, times, elementwise = "-", " * ", " * "

    def __init__(self, arguments: Iterable[str]) -> None:
        super().__init__()
        self.taken = RESERVED | set(arguments)
        self.identifiers: dict[Atom, str] = {}
        self.helpers: dict[str, str] = {}  # the definitions of those that have been used
        self.embedder = Embedder(lambda name: self.fresh(name + "_" * hasattr(builtins, name)))

    def atom(self, x: Atom) -> Printed:
        match x.parts:
            case Kind.INDICATOR, condition:
                return f"1.0 * {self(condition, POWER)}", PRODUCT
            case known.RESHAPE, array, ():
                return self.call("squeeze", array)
            case known.NORM, array, *settings:
                return f"np.sqrt({self.op_call(known.SUM, (array**2, *settings))[0]})", ATOM
            case known.RELU, array:
                return self.call("maximum", array, 0)
            case known.SOFTPLUS, array:
                return self.call("logaddexp", 0, array)
            case known.CAST, array, dtype:
                return self.call("asarray", array, dtype=dtype)
            case known.BROADCAST_TO, array, shape:
                return self.call("full", shape, array, dtype="bool" if x.dtype_kind == "b" else "int")
            case known.SCATTER, part, shape, *index:
                at = index_text(index, self)
                return f"{self.word('place')}({self(part)}, {self(shape)}, np.s_{at})", ATOM
            case known.SETITEM, array, value, *index:
                at = index_text(index, self)
                return f"{self.word('replaced')}({self(array)}, np.s_{at}, {self(value)})", ATOM
            case op, array if op is op_of(uniform_like):
                return f"np.random.default_rng().random({self(shape_of(array))})", ATOM
        return super().atom(x)

    def op_call(self, op: Op, args: tuple[Any, ...]) -> Printed:
        """Writes a call of NumPy's function for the op, or of a copy of the op's definition."""
        if op in POSITIONAL:
            return self.call(POSITIONAL[op], *args)
        if op in WITH_AXIS:
            inputs, settings = inputs_and_settings(op, args)
            return self.call(op.name, *inputs, **settings)
        listed = list(map(self, args))
        for i, name in enumerate(() if op.variadic or ufunc_for(op) else op.parameters):
            if name in op.rules and isinstance(args[i], sympy.Basic) and not shape_of(args[i]):
                listed[i] = f"np.asarray({listed[i]})"  # a definition expects a 0-d array, not a float
        return f"{self.embedder.expression(op.function)}({op.argument_text(listed)})", ATOM

    def fresh(self, preferred: str) -> str:
        """Returns an unused identifier that resembles the preferred name."""
        stem = (
            preferred if is_usable(preferred) else re.sub(r"\W+", "_", preferred, flags=re.ASCII).strip("_")
        )
        stem = stem if stem[:1].isalpha() or is_usable(stem) else f"v{stem}"
        return claim_name([stem] * is_usable(stem), f"{stem}_", self.taken)

    def variable(self, x: Atom) -> str:
        if x not in self.identifiers:
            name = str(x.label)
            if x.op is Kind.GRADIENT:
                name = f"d{x.of.label}"
            elif x.op is Kind.DELTA:
                layer = layer_of(x.of.label)
                name = f"delta{layer}" if layer.isdigit() else f"delta_{layer}"
            self.identifiers[x] = self.fresh(name)
        return self.identifiers[x]

    def word(self, name: str) -> str:
        if name in HELPERS:
            self.helpers[name] = HELPERS[name]
        return name if name in (*HELPERS, "axis", "keepdims", "dtype") else OPERATORS.get(name, f"np.{name}")

    def setting(self, x: Any) -> str:
        if isinstance(x, slice):
            return "slice" + self.sequence((x.start, x.stop, x.step))
        if isinstance(x, tuple):  # it may hold sizes, and it may be a named tuple
            return ("" if type(x) is tuple else self.embedder.expression(type(x))) + self.sequence(x)
        return self.embedder.expression(x.item() if isinstance(x, np.generic) else x)

    def factors(self, powers: Powers) -> Printed:
        if len(powers) > 1 and head(powers[0][0]) is Kind.INDICATOR:  # a product of two masks would be a mask
            powers = [(ONE, ONE), *powers]
        return super().factors(powers)

    def factor(self, base: Expr, exponent: Expr) -> Printed:
        if head(base) is Kind.INDICATOR and exponent == 1:  # the other factors make it a number
            return self(base.operands[0], SUM), ATOM
        return self.power(base, exponent)

    def root(self, x: Expr) -> Printed:
        return self.call("sqrt", x)

    def raised(self, base: Expr, exponent: Expr) -> str:
        return f"{self(base, ATOM)}**{self(exponent, ATOM)}"

    def transposed(self, x: Expr) -> Printed:
        return self(x, ATOM) + (".T" if rank_of(x) == 2 else ".mT"), ATOM
