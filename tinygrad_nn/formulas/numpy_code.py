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
from ..ir.wording import OPERATORS, claim_name, index_text, inputs_and_settings
from ..ops.creation import uniform_like
from ..ops.elementwise import clip_op, where_op
from ..ops.reductions import mean_op, prod_op, sum_op
from ..ops.shapes import concatenate_op
from . import known
from .atoms import Atom, Expr, Kind, rank_of, shape_of
from .embedding import Embedder, ufunc_for
from .printing import ATOM, Printed, Printer

# Ops that are written as a call of a NumPy function or a helper, with their arguments in order.
POSITIONAL = by_op({
    where_op: "where", clip_op: "clip", ops.absolute: "abs", ops.power: "float_power", ops.sigmoid: "sigmoid",
})  # fmt: skip
# Ops that are written as a call under their own name, with keywords for `axis` and `keepdims`.
WITH_AXIS = ops_of(
    sum_op, mean_op, prod_op, ops.max, ops.min, ops.argmax, ops.argmin, ops.any, ops.all,
    ops.softmax, ops.log_softmax, ops.logsumexp, concatenate_op,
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
    "require_shapes": """def require_shapes(arrays, shapes):
    found = [np.shape(array) for array in arrays]
    require(found == shapes, f"the inputs have shapes {shapes}, not {found}")""",
    "require": '''def require(holds, what):
    """The formulas were derived for one case, and may be wrong for another."""
    if not np.all(holds):
        raise ValueError(f"These formulas hold only where {what}. Call explain again with these inputs.")''',
}
RESERVED = {"np", "gradients", "named", "len", "float", "Ellipsis", "__debug__", *HELPERS}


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
        self.words = {"require", "require_shapes"}  # those that have been written, and the checks
        # A copied definition may call a built-in function, so no definition may take the name of one.
        self.embedder = Embedder(
            lambda name: self.fresh(name + "_" if name in vars(builtins) else name), self
        )

    def atom(self, x: Atom) -> Printed:
        match x.parts:
            case Kind.INDICATOR, condition:
                return self.call("float64", condition)
            case known.NORM, array, *settings:
                return f"np.sqrt({self.op_call(known.SUM, (array**2, *settings))[0]})", ATOM
            case known.SOFTPLUS, array:
                return self.call("logaddexp", 0, array)
            case known.CAST, array, dtype:
                return self.call("asarray", array, dtype=dtype)
            case known.BROADCAST_TO, array, shape:
                return self.call("full", shape, array, dtype="bool" if x.dtype_kind == "b" else "int")
            case known.SCATTER, part, shape, *index:
                return self.call("place", part, shape, tuple(index))
            case known.SETITEM, array, value, *index:
                return self.call("replaced", array, tuple(index), value)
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
        return f"{self(op.function)}({op.argument_text(listed)})", ATOM

    def fresh(self, preferred: str) -> str:
        """Returns an unused identifier that resembles the preferred name."""
        stem = (
            preferred if is_usable(preferred) else re.sub(r"\W+", "_", preferred, flags=re.ASCII).strip("_")
        )
        stem = stem if stem.isidentifier() else f"v{stem}"
        return claim_name(filter(is_usable, [stem]), f"{stem}_", self.taken)

    def variable(self, x: Atom) -> str:
        if x not in self.identifiers:
            self.identifiers[x] = self.fresh(super().variable(x))
        return self.identifiers[x]

    def delta(self, of: str) -> str:
        return f"delta{of}" if of.isdigit() else f"delta_{of}"

    def gradient(self, of: str) -> str:
        return f"d{of}"

    def word(self, name: str) -> str:
        self.words.add(name)
        is_numpys = name.isidentifier() and name not in (*HELPERS, "axis", "keepdims", "dtype")
        return f"np.{name}" if is_numpys else OPERATORS.get(name, name)

    def setting(self, x: Any) -> str:
        match x:
            case str():
                return str.__repr__(x)
            case np.ndarray() | np.generic():
                return f"np.array({self(x.tolist())}, {x.dtype.name!r})"
            case np.dtype():
                return f"np.dtype({x.name!r})"
            case float() if not np.isfinite(x):
                return f"float('{x}')"
            case slice():
                return "np.s_" + index_text([x], self)
            case tuple():  # it may be a named tuple
                return ("" if type(x) is tuple else self(type(x))) + self.sequence(x)
            case list():
                return f"[{', '.join(map(self, x))}]"
            case set() | frozenset():
                return f"{self(type(x))}({self(list(x))})"
            case dict():
                return "{" + ", ".join(f"{self(key)}: {self(value)}" for key, value in x.items()) + "}"
        return (
            repr(x) if x is None or x is ... or type(x) in (bool, int, float) else self.embedder.name_for(x)
        )

    def root(self, x: Expr) -> Printed:
        return self.call("sqrt", x)

    def raised(self, base: Expr, exponent: Expr) -> str:
        return f"{self(base, ATOM)}**{self(exponent, ATOM)}"

    def transposed(self, x: Expr) -> Printed:
        return self(x, ATOM) + (".T" if rank_of(x) == 2 else ".mT"), ATOM
