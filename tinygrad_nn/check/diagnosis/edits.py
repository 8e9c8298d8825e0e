"""The edits that are tried on one statement of the user's source.

They come in rounds, from the smallest change to the largest. Each has the kind of mistake that it repairs.
"""

import ast
import copy
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...capture.editing import Edit
from ...capture.taps import callee, has_calls
from .statements import ATOMS, RATE, STRENGTH, Proposal, Statement

DERIVATIVE = re.compile(r"prime|deriv|grad|back|^d_?[a-z]|_d$|\.d_?[a-z]", re.IGNORECASE)
RESET = re.compile(r"\[*0\.?0?(?![\d.])|(np\.)?zeros")
DERIVATIVES = ["{0} * (1 - {0})", "(1 - {0} ** 2)", "({0} > 0)", "(1 - {0})", "(1 - np.tanh({0}) ** 2)"]
# Each line has a kind of mistake, and operators or functions of which one may stand for another.
EXCHANGES = """
sign + -
sign += -=
overwrite = += -=
missing-term = *=
missing-derivative += *=
missing-derivative + *
scale * /
scale *= /=
scale sum mean
shape * @
shape dot multiply outer
layout correlate convolve
layout correlate2d convolve2d
layout F C f
wrong-operand zeros ones
wrong-operand zeros_like ones_like
wrong-operand max min
wrong-derivative maximum minimum
wrong-derivative < <= > >= == !=
"""
# What swapping the two sides of each operator repairs.
SWAPS = {"-": "sign", "/": "scale", "@": "transpose"}


def exchanges(word: str) -> Iterator[tuple[str, str]]:
    """What may have been meant by an operator or a function, with the kind of the mistake."""
    for kind, *words in map(str.split, EXCHANGES.strip().splitlines()):
        if word in words:
            yield from (("extra-term" if other == "=" else kind, other) for other in words if other != word)


def sign_of(node: Any) -> str:
    """The operator of an expression or an assignment, as it is written."""
    bare = copy.copy(node)
    x = ast.Name("x")
    bare.left = bare.right = bare.target = bare.value = x
    bare.targets = bare.comparators = [x]
    return ast.unparse(bare).split()[1]


def small_changes(s: Statement) -> Iterator[Proposal]:
    """An operator, a constant, an index or a function is wrong, or one part is too many."""
    value = s.block.text_of(s.root)
    yield "scale", s.root, value  # the search supplies the factor
    yield "update-order", s.root, f"{s.text(s.root)}.copy()"  # a second name sees later changes in place
    for target in s.targets[:1]:
        sign = sign_of(s.node)
        if RESET.match(value) and not isinstance(target, ast.Subscript):
            break  # without it, the variable would keep the previous step's value
        yield from ((kind, s.node, f"{s.text(target)} {new} {value}") for kind, new in exchanges(sign))
        if isinstance(target, ast.Subscript):
            where = f"{s.text(target.value)}, {s.text(target.slice)}"
            yield "overwrite", s.node, f"np.{'subtract' if sign == '-=' else 'add'}.at({where}, {value})"
        yield "extra-derivative" if sign == "*=" else "extra-term", s.node, "pass"
    for part in dict.fromkeys(s.parts + s.indices):
        found = in_a_call(s, part) if isinstance(part, ast.Call) else in_an_expression(s, part)
        yield from ((kind, part, text) for kind, text in found)


def in_an_expression(s: Statement, node: ast.AST) -> Iterator[tuple[str, str]]:
    match node:
        case ast.BinOp(left, _, right) | ast.Compare(left, [_], [right]):
            a, sign, b = s.text(left), sign_of(node), s.text(right)
            for kept, dropped in (a, b), (b, a):
                kind = "extra-term" if sign in "+-" else "extra-derivative" if s.shape(dropped) else "scale"
                if sign in "+-" or not RATE.search(dropped):
                    yield "wrong-derivative" if sign == "**" else kind, kept
            yield from ((kind, f"{a} {new} {b}") for kind, new in exchanges(sign))
            if (a, sign) == ("1", "-"):
                yield "wrong-derivative", f"1 - {b} ** 2"
            if sign in SWAPS:
                yield SWAPS[sign], f"{b} {sign} {a}"
        case ast.UnaryOp(_, operand):
            yield "sign", s.text(operand)
        case ast.Attribute(inner, "T"):
            yield "transpose", s.text(inner)
        case ast.Constant(bool(flag)):
            yield "wrong-derivative", str(not flag)
        case ast.Constant(int(n) | float(n)):
            before = s.block.lines[node.lineno - s.block.first][: node.col_offset].rstrip()
            kind = (
                "shape"
                if before.endswith(b"axis=")
                else "wrong-derivative"
                if before.endswith(b"**")
                else "unknown"
            )
            yield from ((kind, str(x)) for x in dict.fromkeys([n + 1, n - 1, 0, 1, 2, -n, 2 * n]))
        case ast.Constant(str(word)):
            yield from ((kind, repr(new)) for kind, new in exchanges(word))
        case ast.Slice():
            yield from (("layout", new) for new in (":", "1:", ":-1", "::-1"))


def in_a_call(s: Statement, node: Any) -> Iterator[tuple[str, str]]:
    text, name, args = s.text(node), callee(node), list(map(s.text, node.args))
    function = s.text(node.func)
    opened = text[:-1] + ", " * bool(args or node.keywords)
    for part in [*args[:2], function.rpartition(".")[0]]:
        # A helper without its activation no longer means what its name says, so that is tried later.
        if part and name != "copy" and not (s.is_in_a_helper and s.shape(part) == s.shape(text)):
            yield "extra-derivative", part
    has_a_matrix = any(np.ndim(np.squeeze(s.value(x))) > 1 for x in args if s.shape(x))
    for kind, new in exchanges(name):
        if not (new == "outer" and has_a_matrix):  # that result would be huge
            yield kind, text.replace(f"{name}(", f"{new}(", 1)
    for parameters, others in s.functions_of.items():
        if parameters == len(args) or function in others:
            yield from (("wrong-derivative", text.replace(function, other, 1)) for other in others)
    if len(args) == 1:
        yield "wrong-derivative", f"{opened}True)"  # such as sigmoid(a, derivative=True)
    if len(args) == 2:
        yield "transpose", f"{function}({args[1]}, {args[0]})"
    if name in ("reshape", "ravel", "flatten"):
        yield "layout", f"{opened}order='F')"
    if name in ("sum", "mean"):
        for axis, keeps in itertools.product(("axis=0, ", "axis=1, ", ""), ("", "keepdims=True")):
            yield "shape", f"{opened}{axis}{keeps})".replace(", )", ")")


def moved_terms(s: Statement) -> Iterator[Proposal]:
    """A term is added after the multiplication by a derivative, and belongs before it."""
    for node in s.parts:
        match node:
            case ast.BinOp(ast.BinOp(left, ast.Mult(), right), ast.Add(), term):
                for a, b in itertools.permutations(map(s.text, (left, right))):
                    yield "missing-derivative", node, f"({a} + {s.text(term)}) * {b}"


def substitutions(s: Statement) -> Iterator[Proposal]:
    """One value stands for another, or lacks a sign, a transpose, a function or a term."""
    wholes = s.alike(s.root)
    if s.shape(s.text(s.root)) == ():  # one number stands for one in each row
        for target in s.targets:
            yield from (
                ("wrong-operand", s.root, sign + name) for name in s.alike(target) for sign in ("", "-")
            )
    for node in s.operands:
        text = s.text(node)
        yield "sign", node, f"-{text}"
        if node is getattr(s.root, "elt", s.root):  # the whole, or each item of a comprehension
            yield from (("missing-term", node, f"{text} + {name}") for name in s.alike(node))
        if len(s.shape(text) or ()) > 1:
            yield "transpose", node, f"{text}.T"
        for inner in map(s.text, filter(s.operands.__contains__, list(ast.walk(node))[3:])):
            if s.shape(inner) == s.shape(text) and not RATE.search(text):
                yield "extra-term" if "+" in text else "extra-derivative", node, inner
        if not RATE.search(text) and callee(node) != "copy":
            is_a_setting = s.shape(text) == () != s.shape(s.text(s.root))
            others = s.alike(node) + [
                f"{function}({text})" for function in s.functions_of[1] if not is_a_setting
            ]
            others = others[:4] if has_calls(node) or isinstance(node, ast.BinOp) else others
            yield from (("wrong-operand", node, other) for other in others)
            pieces = re.split(rf"(?<![\w.]){re.escape(text)}(?!\w)", s.block.text_of(s.root))
            if len(pieces) > 2:  # as in z * (1 - z)
                yield from (("wrong-operand", s.root, other.join(pieces)) for other in others + wholes)
    counters = [name for name in s.variables if isinstance(s.value(name), int | np.integer)]
    for index in (x for x in s.indices if isinstance(x, ast.Name | ast.Constant | ast.Subscript)):
        others = [f"{s.text(index)} + 1", f"{s.text(index)} - 1", "0", "-1", *counters]
        others = s.alike(index) if s.shape(s.text(index)) else others  # an array in a mask
        yield from (("wrong-operand", index, other) for other in others)


def scaled_terms(s: Statement) -> Iterator[Proposal]:
    """One result, or one term of a sum, has the wrong factor."""
    sums = [x for x in s.parts if isinstance(x, ast.BinOp) and isinstance(x.op, ast.Add | ast.Sub)]
    for node in getattr(s.root, "elts", [s.root]) + [side for x in sums for side in (x.left, x.right)]:
        for symbol, sign in itertools.product(list(s.symbols)[:6], "*/"):
            yield "scaled-term", node, f"{s.text(node)} {sign} {symbol}"


def reorderings(s: Statement) -> Iterator[Proposal]:
    """The statement changes a weight that a later one still needs, so one of the two is moved."""
    bodies = (getattr(x, "body", None) for x in ast.walk(s.block.tree))
    body = next((each for each in bodies if isinstance(each, list) and s.node in each), [s.node])
    later = body[body.index(s.node) :]
    for end, reader in reversed(list(enumerate(later))[1:]):
        text = s.block.text_of(reader)
        if isinstance(reader, ast.Return) or not any(
            re.search(rf"{re.escape(x)}(?!\w)", text) for x in s.assigned
        ):
            continue
        for moved in later[: min(end, 2)]:  # the next statement may belong to the update
            yield "update-order", *s.block.move(s.node.lineno, moved.end_lineno, reader.end_lineno)
        yield "update-order", *s.block.move(reader.lineno, reader.end_lineno, s.node.lineno - 1)


def saved_copies(s: Statement) -> Iterator[Proposal]:
    """The weight's old values are kept, for a result or for the next iteration of a loop over the layers."""
    for target in s.targets:
        name = re.findall(r"\w+", min(s.assigned))[-1]
        # The taps are known by their line numbers, so the copy shares the update's line until it is shown.
        saving = Edit(s.block, target, target, f"old_{name} = {s.text(target)}.copy(); {s.text(target)}")
        for node in ast.walk(s.block.tree):
            if (
                isinstance(node, type(target))
                and isinstance(node.ctx, ast.Load)
                and node.lineno != target.lineno
                and name in re.findall(r"\w+", ast.unparse(node))
            ):
                yield "update-order", Edit(s.block, node, node, f"old_{name}"), saving


def factors(s: Statement) -> Iterator[Proposal]:
    """A factor of the chain rule is missing, or is wrong."""
    forms = [
        f"{function}({{0}})" for function in s.functions_of[1] if DERIVATIVE.search(function)
    ] + DERIVATIVES
    products = [x for x in s.parts if isinstance(getattr(x, "op", None), ast.Mult) or callee(x) == "multiply"]
    for node in s.operands:
        names = s.alike(node, broadcasts=True)
        text = s.text(node)
        times = "{} * {}"
        arguments = names + [text] * isinstance(node, ATOMS)
        if isinstance(s.value(text), np.matrix):  # its * is the matrix product
            times = "np.multiply({}, {})"
            arguments = [f"np.asarray({name})" for name in arguments]
        slopes = [form.format(name) for form in forms for name in arguments]
        is_a_factor = any(node in ast.iter_child_nodes(x) for x in products)
        if not is_a_factor:
            yield from (("missing-derivative", node, times.format(text, x)) for x in names + slopes)
            yield from (("missing-derivative", node, f"{text} / {x}") for x in names)
        if is_a_factor or node is s.root:
            yield from (("wrong-derivative", node, slope) for slope in slopes)


def terms(s: Statement) -> Iterator[Proposal]:
    """A term of a sum is missing."""
    rates = [name for name in s.names if STRENGTH.search(name) and s.shape(name) == ()]
    rates += re.findall(r"\b0\.0\d+", s.block.edited([]))
    for node in s.operands:
        names = s.alike(node)
        text = s.text(node)
        shape = s.shape(text) or ()
        penalties = [
            f"{rate}{scale}" for rate in rates for scale in ["", " * 2", *map(" / {}".format, s.symbols)][:7]
        ]
        added = [*names, "1", *(f"{penalty} * {name}" for penalty in penalties for name in names)]
        # These leave out the bias, which is the first column of a matrix or the first entry of a vector.
        masks = [f"(np.arange({text}.shape[-1]) > 0)", f"(np.arange(len({text})) > 0)[:, None]"]
        added += [f"{x} * {mask}" for x in added[len(names) + 1 :] for mask in masks if node is s.root]
        added += [f"np.eye({text}.shape[-1])[{y}]" for y in s.names if shape and s.shape(y) == shape[:-1]]
        yield from (("missing-term", node, f"{text} {sign} {x}") for x in added for sign in "+-")
        yield from (("extra-term", node, f"{text} * {mask}") for mask in masks)
        yield "shape", node, f"np.ravel({text})"


def swapped_indices(s: Statement) -> Iterator[Proposal]:
    """Two indices stand in each other's place, as in W[i][j] for W[j][i]."""
    counters = dict.fromkeys(x.id for x in s.indices if isinstance(x, ast.Name))
    for node, (a, b) in itertools.product(s.operands + s.targets, itertools.combinations(counters, 2)):
        words = re.split(r"(\w+)", s.text(node))
        if a in words and b in words:
            yield "transpose", node, "".join(b if word == a else a if word == b else word for word in words)


def swapped_results(s: Statement) -> Iterator[Proposal]:
    """Two results are returned, or unpacked, in each other's place."""
    for node in (x for x in s.parts + s.targets if isinstance(x, ast.Tuple | ast.List)):
        for i, j in itertools.combinations(range(len(node.elts)), 2):
            texts = list(map(s.text, node.elts))
            texts[i], texts[j] = texts[j], texts[i]
            yield "layout", node, ", ".join(texts)
