"""The edits that are tried on one statement of the user's source.

They come in rounds, from the smallest change to the largest. Each has the kind of the mistake that it repairs.
"""

from __future__ import annotations

import ast
import contextlib
import difflib
import functools
import inspect
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...capture.editing import Block, Edit
from ...capture.origins import file_of, is_local
from ...capture.taps import callee, has_calls
from .factors import PENALTY_NAMES

Proposal = tuple[str, Any, str]  # the kind of the mistake, a node, and the text to put in its place
RATE = re.compile(r"(?<![a-z])(lr|eta|alpha|rate|learn\w*|step_?size)(?![a-z])", re.IGNORECASE)
DERIVATIVE = re.compile(r"prime|deriv|grad|back|^d_?[a-z]|_d$|\.d_?[a-z]", re.IGNORECASE)
DERIVATIVES = ["{0} * (1 - {0})", "(1 - {0} ** 2)", "({0} > 0)", "(1 - {0})", "(1 - np.tanh({0}) ** 2)"]
# For each, what may stand in its place, and the kind of the mistake.
EXCHANGES = {
    "+": [("-", "sign")], "-": [("+", "sign")], "*": [("/", "scale"), ("@", "shape"), ("+", "unknown")],
    "/": [("*", "scale")], "@": [("*", "shape")], "+=": [("-=", "sign"), ("=", "extra-term")],
    "-=": [("+=", "sign"), ("=", "extra-term")], "*=": [("/=", "scale")], "/=": [("*=", "scale")],
    "=": [("+=", "overwrite"), ("-=", "overwrite"), ("*=", "overwrite")],
    **{sign: [(new, "wrong-derivative") for new in ("<", "<=", ">", ">=", "==", "!=")] for sign in "< <= > >= == !=".split()},
}  # fmt: skip
CALLEES = [
    ("scale", "sum mean"), ("layout", "correlate convolve"), ("layout", "correlate2d convolve2d"),
    ("shape", "dot multiply outer"), ("wrong-operand", "zeros ones"), ("wrong-operand", "zeros_like ones_like"),
    ("wrong-operand", "max min"), ("wrong-derivative", "maximum minimum"),
]  # fmt: skip


class Statement:
    """A statement that has run, and the values that were in scope there."""

    def __init__(self, block: Block, node: Any, variables: dict[str, Any], globals_: dict[str, Any]) -> None:
        self.block, self.node, self.scope = block, node, getattr(globals_, "outer", {}) | globals_ | variables
        self.variables, self.value = variables, functools.cache(self.evaluate)
        self.root = getattr(node, "value", None) or getattr(node, "test", None) or node.iter
        self.parts = [x for x in ast.walk(self.root) if isinstance(x, ast.expr)]
        self.targets = (
            getattr(node, "targets", None) or [node.target] * isinstance(node, ast.AugAssign | ast.AnnAssign)
            if hasattr(node, "targets") or hasattr(node, "target")
            else []
        )

    def text(self, node: ast.AST) -> str:
        """Its source, in parentheses unless it needs none anywhere."""
        is_atom = isinstance(
            node, ast.Name | ast.Attribute | ast.Subscript | ast.Call | ast.Constant | ast.Slice
        )
        return self.block.text_of(node) if is_atom else f"({self.block.text_of(node)})"

    def evaluate(self, text: str) -> Any:
        with contextlib.suppress(Exception):
            return eval(text, self.scope)
        return None

    def shape(self, text: str) -> tuple[int, ...] | None:
        """None unless the text gives a number or an array of them."""
        x = self.value(text)
        is_numeric = (
            isinstance(x, int | float | np.ndarray | np.number) and np.asarray(x).dtype.kind in "fiub"
        )
        return np.shape(x) if is_numeric and not isinstance(x, bool) else None

    @functools.cached_property
    def names(self) -> list[str]:
        """What the user could have written here: variables, attributes, items, and neighbours in a list."""
        nodes = (
            x for x in ast.walk(self.block.tree) if isinstance(x, ast.Name | ast.Attribute | ast.Subscript)
        )
        found = [self.block.text_of(x) for x in nodes if not has_calls(x) and getattr(x, "attr", "") != "T"]
        for name in dict.fromkeys([*found, *self.variables]):
            x = self.value(name)
            found.append(name)
            if type(x) is dict and len(x) < 30:
                found += [f"{name}[{key!r}]" for key in x if isinstance(key, str)]
            elif is_local(file_of(type(x))):
                found += [f"{name}.{key}" for key in dir(x) if key[:2] != "__"]
        return [name for name in dict.fromkeys(found) if not RATE.search(name) and name[:2] != "__"]

    @functools.cached_property
    def functions(self) -> list[str]:
        """The user's functions that can be called with one argument."""
        names = dict.fromkeys([*self.names, *self.scope])
        own = [
            name
            for name in names
            if inspect.isroutine(f := self.value(name)) and is_local(file_of(getattr(f, "__func__", f)))
        ]
        required = {
            name: sum(p.default is p.empty for p in inspect.signature(self.value(name)).parameters.values())
            for name in own
        }
        return [
            name
            for name in own
            if required[name] == 1 and not re.search("train|fit|main|plot|load|init", name)
        ]

    def alike(self, node: ast.AST, broadcasts: bool = False) -> list[str]:
        """The names of the values with this node's shape, those with the most similar name first."""
        text = self.text(node)
        shape = self.shape(text)

        def fits(other: tuple[int, ...] | None) -> bool:
            if other is None or shape is None or not (broadcasts and other):
                return other is not None and (other == shape or (shape is None and not broadcasts))
            pairs = zip(other[::-1], shape[::-1], strict=False)
            return len(other) <= len(shape) and all(a in (1, b) for a, b in pairs)

        found = [name + end for name in self.names for end in ("", ".T") if fits(self.shape(name + end))]
        found = [name for name in found if name != text and not (name.endswith(".T") and name[:-2] in found)]
        return sorted(found, key=lambda name: -difflib.SequenceMatcher(None, name, text).ratio())

    @functools.cached_property
    def symbols(self) -> dict[str, float]:
        """The numbers of which a missing factor may consist."""
        numbers = [name for name in self.names if self.shape(name) == () and "[" not in name]
        numbers.sort(key=lambda name: not (name in ("m", "N", "n") or PENALTY_NAMES.search(name)))
        sizes = [f"{name}.shape[{i}]" for name in self.names for i in range(len(self.shape(name) or ()))]
        found = {float(self.value(name)): name for name in reversed([*numbers, *sizes])}
        return {"2": 2.0} | {name: x for x, name in reversed(found.items()) if x > 0 and x not in (1, 2)}

    @functools.cached_property
    def operands(self) -> list[ast.expr]:
        """The parts that have a value of their own, and to which a factor or a term could be added."""
        inner = {id(x.value) for x in self.parts if isinstance(x, ast.Attribute) and x.attr == "T"}
        inner |= {id(y) for x in self.parts if isinstance(x, ast.Subscript) for y in ast.walk(x.slice)}
        found = [x for x in self.parts if id(x) not in inner and not isinstance(x, ast.Constant)]
        return [
            x
            for x in found
            if x is self.root or self.shape(self.text(x)) is not None and not RATE.fullmatch(self.text(x))
        ]

    def edits(self, round_: int) -> Iterator[tuple[str, Edit]]:
        for kind, node, text in ROUNDS[round_](self):
            first, last = node if isinstance(node, tuple) else (node, node)
            is_bare = isinstance(first, ast.stmt | ast.Slice) or isinstance(
                getattr(first, "ctx", None), ast.Store
            )
            yield kind, Edit(self.block, first, last, text if is_bare else f"({text})")


def small_changes(s: Statement) -> Iterator[Proposal]:
    """An operator, a constant, an index or a function is wrong, or one part is too many."""
    node, value = s.node, s.block.text_of(s.root)
    for target in s.targets[:1]:
        sign = ast.unparse(node).removeprefix(ast.unparse(target)).split()[0]
        name = s.block.text_of(target)
        yield from ((kind, node, f"{name} {new} {value}") for new, kind in EXCHANGES.get(sign, []))
        if isinstance(target, ast.Subscript):
            index = ast.unparse(target.slice)
            yield (
                "overwrite",
                node,
                f"np.add.at({s.text(target.value)}, {index}, {'-' * (sign == '-=')}({value}))",
            )
        yield "extra-derivative" if sign == "*=" else "extra-term", node, "pass"
    indices = [x for target in s.targets if isinstance(target, ast.Subscript) for x in ast.walk(target.slice)]
    for part in s.parts + indices:
        yield from ((kind, part, text) for kind, text in changes_to(s, part))


def changes_to(s: Statement, node: Any) -> Iterator[tuple[str, str]]:
    match node:
        case ast.BinOp(left, _, right) | ast.Compare(left, [_], [right]):
            a, b = s.text(left), s.text(right)
            sign = ast.unparse(
                type(node)(
                    **{
                        **vars(node),
                        "left": ast.Name("a"),
                        "right": ast.Name("b"),
                        "comparators": [ast.Name("b")],
                    }
                )
            ).split()[1]
            yield from ((kind, f"{a} {new} {b}") for new, kind in EXCHANGES.get(sign, []))
            if sign in "-/@":
                yield {"-": "sign", "/": "scale", "@": "transpose"}[sign], f"{b} {sign} {a}"
            for kept, dropped in (a, b), (b, a):
                kind = "extra-term" if sign in "+-" else "extra-derivative" if s.shape(dropped) else "scale"
                yield from [("wrong-derivative" if sign == "**" else kind, kept)] * (not RATE.search(dropped))
        case ast.UnaryOp(_, operand):
            yield "sign", s.text(operand)
        case ast.Attribute(inner, "T"):
            yield "transpose", s.text(inner)
        case ast.Constant(bool(flag)):
            yield "shape", str(not flag)
        case ast.Constant(int(n) | float(n)):
            yield from (
                ("wrong-operand", str(new)) for new in dict.fromkeys([n + 1, n - 1, 0, 1, 2, -n, 2 * n])
            )
        case ast.Constant(str(word)):
            yield from (
                ("layout", repr(new)) for new in {"F": "C", "C": "F", "f": "c", "c": "f"}.get(word, "")
            )
        case ast.Slice():
            yield from (("layout", new) for new in (":", "1:", ":-1", "::-1"))
        case ast.Call(function, args):
            text, name = ast.unparse(node), callee(node)
            yield from (
                ("extra-derivative", s.text(x)) for x in [*args[:2], getattr(function, "value", None)] if x
            )
            for kind, words in (pair for pair in CALLEES if name in pair[1].split()):
                yield from ((kind, text.replace(f"{name}(", f"{new}(", 1)) for new in words.split())
            if len(args) == 1:
                yield from (("wrong-derivative", f"{f}({ast.unparse(args[0])})") for f in s.functions)
            if len(args) == 2:
                yield "transpose", f"{ast.unparse(function)}({ast.unparse(args[1])}, {ast.unparse(args[0])})"
            for extra in (
                "axis=0",
                "axis=1",
                "axis=0, keepdims=True",
                "axis=1, keepdims=True",
                "keepdims=True",
                "order='F'",
            ):
                if name in (("reshape", "ravel", "flatten") if "order" in extra else ("sum", "mean")):
                    yield (
                        "layout" if "order" in extra else "shape",
                        f"{text[:-1]}{', ' * bool(args or node.keywords)}{extra})",
                    )
            if len(args) == 1 and name.isidentifier():
                yield "missing-derivative", f"{text[:-1]}, True)"


def substitutions(s: Statement) -> Iterator[Proposal]:
    """One variable stands for another, or lacks a sign, a transpose or a function."""
    for node in s.operands:
        text = s.text(node)
        yield "sign", node, f"-{text}"
        if len(s.shape(text) or ()) > 1:
            yield "transpose", node, f"{text}.T"
        if not has_calls(node) and not isinstance(node, ast.BinOp):
            yield from (("wrong-operand", node, name) for name in s.alike(node))
            yield from (("wrong-operand", node, f"{f}({text})") for f in s.functions)
    subscripts = [x for x in s.parts + s.targets if isinstance(x, ast.Subscript)]
    for index in (y for x in subscripts for y in ast.walk(x.slice) if isinstance(y, ast.Name)):
        others = [f"{index.id} + 1", f"{index.id} - 1", "0", "-1"]
        others += [name for name in s.variables if isinstance(s.value(name), int | np.integer)]
        yield from (("wrong-operand", index, text) for text in others)


def derivatives_at(s: Statement, names: list[str]) -> Iterator[str]:
    forms = [f"{f}({{0}})" for f in s.functions if DERIVATIVE.search(f)] + DERIVATIVES
    return (form.format(name) for form in forms for name in names)


def factors(s: Statement) -> Iterator[Proposal]:
    """A factor of the chain rule is missing, or is wrong."""
    products = {
        id(y) for x in s.parts if isinstance(getattr(x, "op", None), ast.Mult) for y in (x.left, x.right)
    }
    for node in s.operands:
        names, text = s.alike(node, broadcasts=True), s.text(node)
        own = [text] * (not has_calls(node))
        if id(node) not in products:
            yield from (
                ("missing-derivative", node, f"{text} * {x}")
                for x in [*derivatives_at(s, own + names), *names]
            )
            yield from (("missing-derivative", node, f"{text} / {x}") for x in names)
        if id(node) in products or node is s.root:
            yield from (("wrong-derivative", node, x) for x in derivatives_at(s, own + s.alike(node)))


def terms(s: Statement) -> Iterator[Proposal]:
    """A term of a sum is missing, or has the wrong factor."""
    rates = [name for name in s.names if PENALTY_NAMES.search(name) and s.shape(name) == ()]
    counts = [name for name in s.symbols if name not in rates][:5]
    scales = [*rates, *(f"2 * {r}" for r in rates), *(f"{r} / {m}" for r in rates for m in counts)]
    for node in s.operands:
        names, text, shape = s.alike(node), s.text(node), s.shape(s.text(node))
        for symbol, sign in itertools.product(list(s.symbols)[:6], "*/"):
            yield "scale" if node is s.root else "scaled-term", node, f"{text} {sign} {symbol}"
        yield from (("missing-term", node, f"{text} {sign} {x}") for x in [*names, "1"] for sign in "+-")
        yield from (("missing-term", node, f"{text} + {scale} * {x}") for scale in scales for x in names)
        if shape:
            labels = [
                x
                for x in [*s.names, "0", "1"]
                if s.shape(x) == shape[:-1] and np.asarray(s.value(x)).dtype.kind == "i"
            ]
            yield from (("missing-term", node, f"{text} - np.eye({text}.shape[-1])[{y}]") for y in labels)
        if len(shape or ()) == 2:
            yield "extra-term", node, f"{text} * (np.arange({text}.shape[1]) > 0)"
        if shape and (np.prod(shape) == max(shape)):
            yield "shape", node, f"np.ravel({text})"
            yield "extra-term", node, f"{text} * (np.arange({text}.size) > 0).reshape({text}.shape)"


def reorderings(s: Statement) -> Iterator[Proposal]:
    """The statement changes a weight that a later one still needs, so that one is moved in front of it."""
    bodies = (getattr(x, "body", None) for x in ast.walk(s.block.tree))
    body = next((each for each in bodies if isinstance(each, list) and s.node in each), [s.node])
    start, indent = body.index(s.node), "\n" + " " * s.node.col_offset
    indent = "\n" + s.block.lines[s.node.lineno - s.block.first][: s.node.col_offset].decode()
    for end in range(start + 1, min(start + 9, len(body))) if s.targets else ():
        *between, last = map(s.block.text_of, body[start : end + 1])
        if re.split(r"\[", s.block.text_of(s.targets[0]))[0] in last:
            if isinstance(body[end], ast.Return):
                orders = [[f"gradient = {last.removeprefix('return ')}", *between, "return gradient"]]
            else:
                orders = [[last, *between], [*between[1:], last, between[0]]]
            yield from (("update-order", (s.node, body[end]), indent.join(order)) for order in orders)


ROUNDS = [small_changes, substitutions, reorderings, factors, terms]
