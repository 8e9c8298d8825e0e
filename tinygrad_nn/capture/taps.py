"""Rewrites a program's syntax tree, so that it reports its loops and its values as it runs."""

import ast
import linecache
import re
from typing import Any, NamedTuple, TypeVar

from ..ir import Line
from .isolation import redirected

Node = TypeVar("Node", bound=ast.AST)
TAPS = "__taps__"  # the global through which rewritten code reports
# These calls would open a window, or only make the check wait.
SKIPPED = re.compile(
    r"(.*\.)?(show|imshow|waitKey|mainloop|switch_backend|pause|sleep)|(mpl|matplotlib)\.use|gc\.collect"
)
# These write a file from C, where Python cannot see it. Any other write is caught in isolation.py.
WRITERS = re.compile(r"imwrite|VideoWriter|save(_weights)?|to_hdf|File")
READERS = re.compile(r"from\w+|view|memmap|load\w*")  # to these, float32 is the layout of bytes
WIDER: dict[object, str] = {"float16": "float64", "float32": "float64"}
GUARD = re.compile(r"(self\.)?_?(eps\w*|tiny|small\w*)|\d[\d.]*e-(0[5-9]|[1-9]\d)", re.IGNORECASE)
# A gradient that is clipped between −c and c. It has a gradient's name, or is changed in place.
CLIPPING = re.compile(
    r"np\.clip\((?=\S*(grad|delta|\bd(?!ata|iff)_?\w{1,3}\b)|.*out=)[^,]+, -([\w.]+), \2[,)]"
)
TARGETS = re.compile(r"(?<![a-z])[yt](?![a-z])|target|label|true", re.IGNORECASE)


class Site(NamedTuple):
    """A place in the source that reports."""

    file: str
    line: int
    kind: str  # "=", "+=" for any update in place, "append", "return", "-", "-= 1", "next" or "loop"
    name: str  # of the variable or the function around it; for a difference, the text of both sides
    last_line: int

    @property
    def start(self) -> Line:
        return Line(self.file, self.line)

    def lines(self) -> list[str]:
        return linecache.getlines(self.file)[self.line - 1 : self.last_line]

    def text(self) -> str:
        """Its lines, without their comments."""
        return re.sub("#.*", "", "".join(self.lines()))


class Taps:
    """What rewritten code calls. The first argument is always a tuple of a Site's fields."""

    def statement(self) -> None:
        """A statement at the top level of a file begins."""

    def loop(self, site: Any) -> bool:
        """An iteration begins. Returns whether to leave the loop instead."""
        return False

    def value(self, site: Any, x: Any) -> Any:
        """A value has been assigned, appended or returned."""
        return x

    def difference(self, site: Any, *sides: Any) -> None:
        """Two values are about to be subtracted. They come in the order of their texts in the name."""

    def subtract(self, site: Any, order: int, left: Any, right: Any) -> Any:
        self.difference(site, *(left, right)[::order])
        return left - right

    def update(self, site: Any, old: Any, new: Any) -> Any:
        """A statement such as `b = b - step` is about to replace a value."""
        return new

    def path(self, site: Any, x: Any) -> Any:
        """An argument of a call that writes a file."""
        return redirected(x)


def placed(new: Node, old: ast.AST) -> Node:
    return ast.fix_missing_locations(ast.copy_location(new, old))


def callee(node: ast.AST) -> str:
    """The last name in what a call calls, and an empty string for any other node."""
    return getattr(node.func, "attr", getattr(node.func, "id", "")) if isinstance(node, ast.Call) else ""


def has_calls(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Call) for part in ast.walk(node))


def without_guard(node: ast.expr) -> ast.expr:
    """`a` for `a + 1e-8`. Nobody derives such a constant, and it would count as an error."""
    match node:
        case ast.BinOp(left, ast.Add(), right):
            for guard, rest in (right, left), (left, right):
                if GUARD.fullmatch(ast.unparse(guard)):
                    return placed(ast.BinOp(rest, ast.Add(), ast.Constant(1e-30)), node)
    return node


class Rewriter(ast.NodeTransformer):
    """Adds the taps. It also widens float32, seeds generators, and takes out windows, waits and guards."""

    def __init__(self, file: str, function: str = "") -> None:
        self.file = file
        self.function = function  # the name of the one that is being rewritten

    def tap(self, method: str, node: Any, kind: str, name: str, *args: ast.expr) -> ast.expr:
        site: Any = self.file, node.lineno, kind, name, node.end_lineno
        function = ast.Attribute(ast.Name(TAPS, ast.Load()), method, ast.Load())
        return placed(ast.Call(function, [ast.Constant(site), *args], []), node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer = self.function
        self.function = node.name
        self.generic_visit(node)
        self.function = outer
        return node

    def visit_For(self, node: ast.For | ast.While) -> ast.AST:
        self.generic_visit(node)
        node.body.insert(
            0, placed(ast.If(self.tap("loop", node, "loop", self.function), [ast.Break()], []), node)
        )
        return node

    visit_While = visit_For

    def visit_Assign(self, node: Any) -> list[ast.AST]:
        """Each target is read again afterwards, unless that would repeat a call."""
        if not node.value:  # only an annotation
            return [node]
        is_update = isinstance(node, ast.AugAssign)
        before = []
        after = []
        for target in getattr(node, "targets", None) or [node.target]:
            for part in getattr(target, "elts", [target]):
                if isinstance(part, ast.Subscript) and has_calls(part):
                    part = part.value
                if isinstance(part, ast.Name | ast.Attribute | ast.Subscript) and not has_calls(part):
                    name = ast.unparse(part)
                    after.append(
                        self.tap("value", node, "+=" if is_update else "=", name, parsed(name, node))
                    )
        if is_update and isinstance(node.op, ast.Sub) and not has_calls(node.value):
            sides = [ast.unparse(node.target), ast.unparse(node.value)]
            kind = "-= 1" if sides[1] in ("1", "1.0") else "-"
            before.append(
                self.tap("difference", node, kind, ", ".join(sides), *[parsed(x, node) for x in sides])
            )
        old = ast.unparse(getattr(node.value, "left", node))
        is_replaced = not is_update and after and old == name
        self.generic_visit(node)
        if is_replaced:
            node.value = self.tap("update", node, "=", old, parsed(old, node), node.value)
        return [part if part is node else placed(ast.Expr(part), node) for part in (*before, node, *after)]

    visit_AugAssign = visit_AnnAssign = visit_Assign

    def visit_Return(self, node: ast.Return) -> ast.AST:
        if node.value:
            node.value = self.tap("value", node, "return", self.function, self.visit(node.value))
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        sides = node.left, node.right
        if isinstance(node.op, ast.Div) and TARGETS.search(ast.unparse(node.left)):  # the derivative of a log
            node.right = without_guard(node.right)
        if not isinstance(node.op, ast.Sub) or any(isinstance(side, ast.Constant) for side in sides):
            return self.generic_visit(node)
        texts = list(map(ast.unparse, sides))  # they are sorted, so that a − y and y − a are one site
        if GUARD.fullmatch(texts[1]):  # `sqrt(v) - epsilon` is no residual
            return self.generic_visit(node)
        order = ast.Constant(1 if texts == sorted(texts) else -1)
        return self.tap("subtract", node, "-", ", ".join(sorted(texts)), order, *map(self.visit, sides))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = callee(node)
        args = node.args
        function = ast.unparse(node.func)
        if function in ("np.subtract", "numpy.subtract") and len(args) == 2 and not node.keywords:
            return self.visit(placed(ast.BinOp(args[0], ast.Sub(), args[1]), node))
        if name in ("round", "around") and re.search(r", (decimals=)?[2-9]\)$", ast.unparse(node)) and args:
            return self.visit(args[0])  # a loss that is rounded for printing has no slope
        if SKIPPED.fullmatch(function):
            return parsed("None", node)
        if name == "clip" and CLIPPING.match(ast.unparse(node)):
            args[1:3] = parsed("-1e300", node), parsed("1e300", node)
        if name == "log":
            node.args = list(map(without_guard, args))
        if not READERS.fullmatch(name):
            self.generic_visit(node)
        if name == "append" and len(args) == 1 and not isinstance(args[0], ast.Name | ast.Starred):
            node.args = [self.tap("value", node, "append", function.removesuffix(".append"), *node.args)]
        if name in ("default_rng", "RandomState") and not (args or node.keywords):
            node.args = [parsed("0", node)]
        if name == "next":
            return self.tap("value", node, "next", "", node)
        if WRITERS.fullmatch(name) and (name != "File" or re.search(r"'(w|a|r\+)'", ast.unparse(node))):
            node.args = [x if isinstance(x, ast.Starred) else self.tap("path", node, "", "", x) for x in args]
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        node.attr = WIDER.get(node.attr, node.attr)
        return self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        node.value = WIDER.get(node.value, node.value)
        return node


def parsed(text: str, place: ast.AST) -> ast.expr:
    """An expression, all of which counts as lying at that place."""
    tree = ast.parse(text, mode="eval").body
    for node in ast.walk(tree):
        ast.copy_location(node, place)
    return tree
