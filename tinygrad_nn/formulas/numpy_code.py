"""Writes a formula as NumPy code. No name of the user's reaches it but as an identifier or a string."""

from __future__ import annotations

import builtins
import itertools
import keyword
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import sympy

from .atoms import Atom, Expr, op_of, shape_of
from .embedding import Embedder
from .printing import ATOM, COMPARISON, POWER, PRODUCT, Printed, Text
from .wording import OP_NAMES, layer_of

COMPARISONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
HELPERS = {
    "sigmoid": "def sigmoid(z):\n    return np.exp(-np.logaddexp(0, -z))",
    "softmax": """def softmax(z, axis):
    e = np.exp(z - np.max(z, axis, keepdims=True))
    return e / np.sum(e, axis, keepdims=True)""",
    "log_softmax": """def log_softmax(z, axis):
    z = z - np.max(z, axis, keepdims=True)
    return z - np.log(np.sum(np.exp(z), axis, keepdims=True))""",
    "logsumexp": """def logsumexp(z, axis, keepdims):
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
    is_itself = unicodedata.normalize("NFKC", name) == name  # Python reads ﬁ as fi
    return name.isidentifier() and is_itself and not keyword.iskeyword(name) and name not in RESERVED


class Numpy(Text):
    minus, times, entrywise = "-", " * ", " * "

    def __init__(self, arguments: Iterable[str]) -> None:
        super().__init__("", {})
        self.taken = RESERVED | set(arguments)
        self.identifiers: dict[Atom, str] = {}
        self.helpers: dict[str, None] = {}
        self.embedder = Embedder(lambda name: self.fresh(name + "_" * hasattr(builtins, name)))

    def fresh(self, wish: str) -> str:
        stem = re.sub(r"\W+", "_", wish, flags=re.ASCII).strip("_") if not is_usable(wish) else wish
        stem = stem if stem[:1].isalpha() or is_usable(stem) else f"v{stem}"
        options = itertools.chain([stem], (f"{stem}_{i}" for i in itertools.count(1)))
        name = next(name for name in options if is_usable(name) and name not in self.taken)
        self.taken.add(name)
        return name

    def variable(self, x: Atom) -> str:
        if x not in self.identifiers:
            wish = str(x.label)
            if x.of is not None:
                layer = layer_of(x.of.label)
                wish = (
                    f"d{x.of.label}" if x.op == "gradient" else f"delta{'_' * (not layer.isdigit())}{layer}"
                )
            self.identifiers[x] = self.fresh(wish)
        return self.identifiers[x]

    def word(self, name: str) -> str:
        if name in HELPERS:
            self.helpers[name] = None
            return name
        return name if name in ("axis", "keepdims", "dtype") else f"np.{name}"

    def setting(self, x: Any) -> str:
        if type(x) is tuple:
            return super().setting(x)
        if isinstance(x, slice):
            return f"slice{self((x.start, x.stop, x.step))}"
        if isinstance(x, tuple):  # a named one, which may hold sizes
            return self.embedder.expression(type(x)) + self(tuple(x))
        return self.embedder.expression(x.item() if isinstance(x, np.generic) else x)

    def joint(self, left: Expr, right: Expr) -> str:
        return " * "

    def factors(self, powers: list[tuple[Expr, Expr]]) -> Printed:
        if len(powers) > 1 and op_of(powers[0][0]) == "indicator":  # True * True is no number
            powers = [(sympy.S.One, sympy.S.One), *powers]
        return super().factors(powers)

    def factor(self, base: Expr, exponent: Expr) -> Printed:
        is_mask = op_of(base) == "indicator" and exponent == 1
        return super().on_indicator(*base.operands) if is_mask else self.power(base, exponent)

    def root(self, x: Expr) -> Printed:
        return self.call("sqrt", x)

    def raised(self, base: Expr, exponent: Expr) -> str:
        return f"{self(base, ATOM)}**{self(exponent, ATOM)}"

    def turned(self, x: Expr, rank: int) -> Printed:
        return f"{self(x, ATOM)}.{'T' if rank == 2 else 'mT'}", ATOM

    def other(self, x: Atom) -> Printed:
        if x.op in COMPARISONS:
            return f" {COMPARISONS[x.op]} ".join(self(y, COMPARISON + 1) for y in x.operands), COMPARISON
        is_ufunc = isinstance(getattr(np, x.op, None), np.ufunc) and getattr(np, x.op).nin == len(x.operands)
        if x.op in (*HELPERS, "where", "clip") or is_ufunc:
            return self.call("clip" if x.op == "clip" else x.op, *x.operands)
        if x.op in ("max", "min", "prod", "argmax", "argmin", "any", "all"):
            return self.reduce(OP_NAMES.get(x.op, x.op), *x.operands)
        op = x.declared
        listed = [self(operand) for operand in x.operands]
        for i, name in enumerate(op.parameters):  # ops take 0-d arrays, not floats
            if name in op.rules and not op.variadic and isinstance(x.operands[i], sympy.Basic):
                listed[i] = listed[i] if shape_of(x.operands[i]) else f"np.asarray({listed[i]})"
        cut = len(listed) - len(op.keywords)
        listed[cut:] = [f"{key}={text}" for key, text in zip(op.keywords, listed[cut:], strict=True)]
        return f"{self.embedder.expression(op.function)}({', '.join(listed)})", ATOM

    def reduce(self, name: str, x: Expr, axis: Any, keepdims: bool) -> Printed:
        settings = {"axis": axis} if axis is not None else {}
        return self.call(name, x, **settings, **({"keepdims": True} if keepdims else {}))

    def on_sum(self, x: Expr, axes: tuple[int, ...], keepdims: bool, name: str = "sum") -> Printed:
        axis = None if len(axes) == len(shape_of(x)) else axes[0] if len(axes) == 1 else axes
        return self.reduce(name, x, axis, keepdims)

    def on_softmax(self, x: Expr, axis: Any, name: str = "softmax") -> Printed:
        return self.call(name, x, axis=axis)

    def on_indicator(self, condition: Expr) -> Printed:
        return f"1.0 * {self(condition, POWER)}", PRODUCT

    def on_outer(self, left: Expr, right: Expr) -> Printed:
        return self.call("outer", left, right)

    def on_reshape(self, x: Expr, shape: tuple[Any, ...]) -> Printed:
        return super().on_reshape(x, shape) if shape else self.call("squeeze", x)

    def on_euclidean_length(self, x: Expr, axis: Any, keepdims: bool) -> Printed:
        return f"np.sqrt({self.reduce('sum', x**2, axis, keepdims)[0]})", ATOM

    def on_relu(self, x: Expr) -> Printed:
        return self.call("maximum", x, 0)

    def on_softplus(self, x: Expr) -> Printed:
        return self.call("logaddexp", 0, x)

    def on_absolute(self, x: Expr) -> Printed:
        return self.call("abs", x)

    def on_power(self, x: Any, y: Any) -> Printed:
        return self.call("float_power", x, y)

    def on_cast(self, x: Expr, dtype: str) -> Printed:
        return self.call("asarray", x, dtype=dtype)

    def on_broadcast_to(self, x: Expr, shape: tuple[Any, ...], kind: str) -> Printed:
        return self.call("full", shape, x, dtype="bool" if kind == "b" else "int")

    def on_uniform_like(self, x: Expr) -> Printed:
        return f"np.random.default_rng().random({self(shape_of(x))})", ATOM

    def on_scatter(self, part: Expr, shape: tuple[Any, ...], *index: Any) -> Printed:
        return f"{self.word('place')}({self(part)}, {self(shape)}, np.s_{self.index(index)})", ATOM

    def on_setitem(self, x: Expr, value: Expr, *index: Any) -> Printed:
        return f"{self.word('replaced')}({self(x)}, np.s_{self.index(index)}, {self(value)})", ATOM

    def on_concatenate(self, parts: tuple[Expr, ...], axis: int) -> Printed:
        return self.call("concatenate", parts, axis=axis)

    def on_stack(self, parts: tuple[Expr, ...], axis: int) -> Printed:
        return self.call("stack", parts, axis=axis)

    def on_ones(self, shape: tuple[Any, ...]) -> Printed:
        return self.call("ones", shape)

    def on_zeros(self, shape: tuple[Any, ...]) -> Printed:
        return self.call("zeros", shape)

    def on_eye(self, shape: tuple[Any, ...], name: str = "eye") -> Printed:
        return self.call(name, *shape)

    def on_tri(self, shape: tuple[Any, ...]) -> Printed:
        return self.on_eye(shape, "tri")

    def on_onehot(self, labels: Expr, classes: Any) -> Printed:
        return self.call("onehot", labels, classes)
