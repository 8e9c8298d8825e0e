"""The statements of the user's source that have run, what was in scope at each, and changes to them."""

from __future__ import annotations

import ast
import contextlib
import difflib
import functools
import inspect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from ...capture.editing import Block, Coverage, Edit
from ...capture.origins import file_of, is_local
from ...capture.taps import callee, has_calls
from ...engine import Shape
from ...ir import Line
from ..user_code import parameters_of
from .factors import PENALTY_NAMES

Proposal = tuple[str, Any, Any]  # the kind of the mistake, a node, and the text to put in its place
RATE = re.compile(
    r"(?<![a-z])(lr|eta|alpha|rate|learn\w*|step_?size|taxa\w*|tasa\w*|taux\w*)(?![a-z])", re.IGNORECASE
)
STRENGTH = re.compile(f"{PENALTY_NAMES.pattern}|beta", re.IGNORECASE)  # of a term of the cost
SLOPE = re.compile(r"prime|deriv|^d_|_d$|(sigmoid|tanh|relu)_?grad", re.IGNORECASE)
EDITABLE = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return | ast.Expr | ast.If | ast.For
ATOMS = ast.Name | ast.Attribute | ast.Subscript | ast.Call | ast.Constant | ast.Slice


class Change(NamedTuple):
    """An edit, and the kind of the mistake that it repairs."""

    kind: str
    edit: Edit
    insertion: Edit | None = None  # of the lines that the edit takes out, or of a copy that it reads

    @property
    def line(self) -> Line:
        return Line(self.edit.block.file, min(edit.first.lineno for edit in edits_of([self])))

    def growth(self) -> int:
        """How many letters and signs it adds."""
        block, first, last, text = self.edit
        new, old = (len(re.sub(r"[()\s]", "", each)) for each in (text, block.text_of(first, last)))
        return new - old

    def is_empty(self) -> bool:
        block, first, last, text = self.edit
        return text == f"({block.text_of(first, last)})"

    def tidied(self) -> Change:
        """The same change without needless parentheses, and with one statement on each line."""
        if added := self.insertion:
            text = added.text.replace(".copy(); ", f".copy(){added.block.line_break(added.first)}")
            return self._replace(insertion=added._replace(text=text))
        block, _, _, text = self.edit
        for i, j in itertools.combinations(range(len(text)), 2):
            if text[i] + text[j] == "()":
                bare = self.edit._replace(text=text[:i] + text[i + 1 : j] + text[j + 1 :])
                with contextlib.suppress(SyntaxError):
                    if ast.dump(block.parse([bare])) == ast.dump(block.parse([self.edit])):
                        return self._replace(edit=bare).tidied()
        return self


def edits_of(changes: list[Change]) -> list[Edit]:
    return [edit for change in changes for edit in change[1:] if isinstance(edit, Edit)]


def old_and_new(changes: list[Change]) -> list[str]:
    """The lines of one block, from the first of these changes to the last, without them and with them."""
    edits = edits_of(changes)
    block = edits[0].block
    first = min(edit.first.lineno for edit in edits) - block.first
    rest = max(edit.last.end_lineno for edit in edits) - block.first + 1 - len(block.lines)
    return ["\n".join(block.edited(each).splitlines()[first : rest or None]) for each in ([], edits)]


class Statement:
    """A statement, and the values that were in scope there. `root` is its value, condition or range."""

    def __init__(self, block: Block, node: Any, variables: dict[str, Any], globals_: dict[str, Any]) -> None:
        self.block, self.node, self.variables = block, node, variables
        self.scope = getattr(globals_, "outer", {}) | globals_ | variables
        # A helper is a short function, such as sigmoid_prime.
        self.is_in_a_helper = type(block) is Block and len(getattr(block.tree, "body", ())) < 4
        self.value = functools.cache(self.evaluate)
        self.root = getattr(node, "value", None) or getattr(node, "test", None) or node.iter
        self.has_a_value = not isinstance(node, ast.If | ast.Expr)
        if callee(self.root) in ("append", "insert") and isinstance(node, ast.Expr):
            self.root = self.root.args[-1]
            self.has_a_value = True
        self.parts = [x for x in ast.walk(self.root) if isinstance(x, ast.expr)]
        self.targets = [node.target] if isinstance(node, ast.AugAssign) else getattr(node, "targets", [])
        subscripts = [x for x in self.parts + self.targets if isinstance(x, ast.Subscript)]
        self.indices = [y for x in subscripts for y in ast.walk(x.slice) if isinstance(y, ast.expr)]

    def text(self, node: ast.AST) -> str:
        """Its source, in parentheses unless it needs none anywhere."""
        text = self.block.text_of(node)
        return text if isinstance(node, ATOMS) else f"({text})"

    def evaluate(self, text: str) -> Any:
        with contextlib.suppress(Exception):
            return eval(text, self.scope)
        return None

    def shape(self, text: str) -> Shape | None:
        """None unless the text gives a number or an array of them."""
        x = self.value(text)
        is_numeric = isinstance(x, np.ndarray | np.number) or type(x) in (int, float)
        return np.shape(x) if is_numeric else None

    def holds_several(self) -> bool:
        """Whether its value is a tuple or a dict, of which only one part may be wrong."""
        return isinstance(self.root, ast.Tuple) or any(isinstance(x, ast.Dict) for x in self.parts)

    @functools.cached_property
    def assigned(self) -> set[str]:
        """What it writes to, without any index. For a loop, only items and attributes count."""
        kinds = (ast.Subscript, ast.Attribute) if isinstance(self.node, ast.For) else ast.expr
        stored = [
            x
            for x in ast.walk(self.node)
            if isinstance(x, kinds) and isinstance(getattr(x, "ctx", None), ast.Store)
        ]
        return {re.sub(r"\[[^'\"\]]*]", "", self.text(x)) for x in stored}

    def subtracts(self) -> bool:
        return " - " in ast.unparse(self.root)

    def is_free_of(self, changes: list[Change]) -> bool:
        first = self.node.lineno
        last = self.root.end_lineno
        taken = [edit for _, edit, _ in changes if edit.block is self.block]
        return not any(edit.first.lineno <= last and first <= edit.last.end_lineno for edit in taken)

    @functools.cached_property
    def names(self) -> list[str]:
        """What the user could have written here: variables, their attributes and their items."""
        nodes = [
            x for x in ast.walk(self.block.tree) if isinstance(x, ast.Name | ast.Attribute | ast.Subscript)
        ]
        found = [self.text(x) for x in nodes if not has_calls(x) and getattr(x, "attr", "") != "T"]
        for name in dict.fromkeys([*found, *self.variables]):
            x = self.value(name)
            found.append(name)
            if type(x) is dict and len(x) < 30:
                found += [f"{name}[{key!r}]" for key in x if isinstance(key, str)]
            elif (
                hasattr(x, "__dict__")
                and not callable(x)
                and is_local(file_of(type(x)))
                and not inspect.ismodule(x)
            ):
                found += [f"{name}.{key}" for key in dir(x)]
        return [name for name in dict.fromkeys(found) if not RATE.search(name) and "__" not in name]

    @functools.cached_property
    def functions_of(self) -> dict[object, list[str]]:
        """The user's functions, by their parameters' names, or under 1 if they have only one.

        One that calls this function is left out, because a call of it might never end.
        """
        found: dict[object, list[str]] = defaultdict(list)
        for name in dict.fromkeys([*self.names, *self.scope, *map("{}.backward".format, self.names)]):
            if (
                isinstance(f := self.value(name), FunctionType | MethodType)
                and is_local(f.__code__.co_filename)
                and not re.search("train|fit|main|plot|load|save|init", name)
                and self.block.function.__name__ not in (f.__name__, *f.__code__.co_names)
            ):
                required = parameters_of(f)[1]
                found[1 if len(required) == 1 else tuple(required)].append(name)
        return found

    def alike(self, node: ast.AST, broadcasts: bool = False) -> list[str]:
        """The names of the values to whose shape this node broadcasts, or the reverse if `broadcasts`.

        Those with the most similar name come first.
        """
        text = self.text(node)
        shape = self.shape(text)

        def fits(other: Shape | None) -> bool:
            if shape and other:  # a wrong operand raises no error if it broadcasts
                small, large = (other, shape) if broadcasts else (shape, other)
                pairs = zip(small[::-1], large[::-1])
                return len(small) <= len(large) and all(a in (1, b) for a, b in pairs)
            return other is not None and shape in (other, None)

        # An index that this part uses may pick the same item of another list.
        indices = [self.text(x.slice) for x in ast.walk(node) if isinstance(x, ast.Subscript)]
        lists = [name for name in self.names if type(self.value(name)) is list]
        names = self.names + [f"{name}[{index}]" for index in indices for name in lists]
        found = [name if fits(self.shape(name)) else f"{name}.T" for name in dict.fromkeys(names)]
        found = [name for name in found if name != text and fits(self.shape(name))]
        return sorted(found, key=lambda name: -difflib.SequenceMatcher(None, name, text).ratio())

    @functools.cached_property
    def symbols(self) -> dict[str, float]:
        """The numbers of which a missing factor may consist."""
        # A loop's variable equals the batch size in the second iteration, and in no other.
        numbers = [
            x for x in self.names if self.shape(x) == () and "[" not in x and x not in self.block.counters
        ]
        numbers.sort(key=lambda name: not (name in ("m", "N", "n") or STRENGTH.search(name)))
        sizes = re.findall(r"len\([\w.]+\)|[\w.]+\.shape\[\d]", self.block.edited([]))
        sizes = [size for size in sizes if self.shape(size) == ()]
        sizes += [f"{name}.shape[{i}]" for name in self.names for i in range(len(self.shape(name) or ()))]
        first_names: dict[float, str] = {}
        for name in ["2", *numbers, *sizes]:
            first_names.setdefault(float(self.value(name)), name)
        return {name: x for x, name in first_names.items() if 0 < x != 1}

    @functools.cached_property
    def operands(self) -> list[ast.expr]:
        """The parts that have a value of their own, and to which a factor or a term could be added."""
        inner = {*self.indices}
        inner |= {
            x
            for x in self.parts
            if isinstance(x, ast.Constant) or RATE.fullmatch(self.text(x).rpartition(".")[2])
        }
        return [
            x
            for x in self.parts
            if x is self.root or (x not in inner and self.shape(self.text(x)) is not None)
        ]

    def is_in_a_derivative(self, node: ast.AST) -> bool:
        """Whether it lies in a helper such as sigmoid_prime, or is that helper's argument."""
        names = [callee(x) for x in self.parts if isinstance(x, ast.Call) and node in x.args]
        return any(map(SLOPE.search, names + [self.block.function.__name__] * self.is_in_a_helper))

    def changes(self, proposals: Iterable[Proposal]) -> Iterator[Change]:
        for kind, node, text in proposals:
            is_bare = isinstance(node, ast.stmt | ast.Slice) or node in self.targets
            kind = "wrong-operand" if node in self.indices and kind != "layout" else kind
            if kind in ("wrong-operand", "extra-derivative") and self.is_in_a_derivative(node):
                kind = "wrong-derivative"
            if isinstance(node, Edit):  # a change of the order has its two edits already
                yield Change(kind, node, text)
            else:
                yield Change(kind, Edit(self.block, node, node, text if is_bare else f"({text})"))


def statements_of(coverage: Coverage, others: list[Block]) -> list[Statement]:
    """The statements that have run, in the functions and in these other blocks, the latest first."""
    order = list(coverage.scopes)
    found = {}
    # A function that another defines is made anew in each call, so the outer one is edited.
    for block in sorted([*coverage.blocks(), *others], key=lambda block: len(block.lines)):
        nodes: list[Any] = [
            x for x in ast.walk(block.tree) if isinstance(x, EDITABLE) and x is not block.tree
        ]
        if block.function.__name__ == "<lambda>":
            bodies = [x.body for x in ast.walk(block.tree) if isinstance(x, ast.Lambda)]
            nodes = [ast.copy_location(ast.Return(body), body) for body in bodies]
        for node in nodes:
            lines = [x for x in order if x.file == block.file and node.lineno <= x.number <= node.end_lineno]
            if lines and getattr(node, "value", True) and callee(getattr(node, "value", node)) != "print":
                variables = {k: x for line in reversed(lines) for k, x in coverage.scopes[line].items()}
                statement = Statement(block, node, variables, coverage.globals[lines[0]])
                found[order.index(lines[0]), node.col_offset] = statement
    return [found[key] for key in sorted(found, reverse=True)]
