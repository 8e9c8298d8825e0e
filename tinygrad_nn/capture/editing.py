"""Runs the user's code with edits to its source. The edits are made in memory, and never in a file."""

from __future__ import annotations

import ast
import contextlib
import copy
import dis
import gc
import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

from ..ir import Line
from .frames import line_at, locals_of, user_frames
from .instructions import Monitor, Stop
from .origins import file_of, is_local
from .places import Place, replacing
from .taps import TAPS, Rewriter, Site, Taps, parsed, placed


class Edit(NamedTuple):
    """Text in place of the source from the start of one node to the end of another."""

    block: Block
    first: Any
    last: Any
    text: str


class CachingRewriter(Rewriter):
    """Thousands of edits are tried, so a statement is rewritten only if its `lines` are new."""

    def __init__(self, file: str, function: str) -> None:
        super().__init__(file, function)
        self.lines: list[str] = []
        self.cache: dict[object, Any] = {}

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.stmt):
            return super().visit(node)
        key = node.lineno, node.col_offset, *self.lines[node.lineno : (node.end_lineno or 0) + 1]
        if key not in self.cache:
            self.cache[key] = super().visit(node)
        return self.cache[key]


class Block:
    """The lines of a function, which can be compiled again. `tree` has the positions of the file."""

    def __init__(self, function: Any, lines: list[str], first: int) -> None:
        self.function = function
        self.file = function.__code__.co_filename
        self.first = first
        self.lines = [line.encode() for line in lines]  # columns count bytes
        self.tree = self.parse([])
        targets = [node.target for node in ast.walk(self.tree) if isinstance(node, ast.For)]
        self.counters = set(re.findall(r"\w+", " ".join(map(ast.unparse, targets))))
        self.rewriter = CachingRewriter(self.file, function.__name__)

    def span(self, first: Any, last: Any) -> slice:
        """Where the nodes lie in the joined lines."""
        start, end = (sum(map(len, self.lines[: n - self.first])) for n in (first.lineno, last.end_lineno))
        return slice(start + first.col_offset, end + last.end_col_offset)

    def move(self, first: int, last: int, after: int) -> tuple[Edit, Edit]:
        """The edits that take out the lines from `first` to `last`, and put them in after another line."""
        end, place = (len(self.lines[number - self.first]) for number in (last, after))
        lines = ast.Pass(lineno=first, col_offset=0, end_lineno=last, end_col_offset=end)
        point = ast.Pass(lineno=after, col_offset=place, end_lineno=after, end_col_offset=place)
        return Edit(self, lines, lines, ""), Edit(self, point, point, self.text_of(lines))

    def line_break(self, node: Any) -> str:
        """A line break, and the indentation of this statement."""
        return "\n" + self.lines[node.lineno - self.first][: node.col_offset].decode()

    def text_of(self, first: Any, last: Any = None) -> str:
        return b"".join(self.lines)[self.span(first, last or first)].decode()

    def edited(self, edits: Iterable[Edit]) -> str:
        source = bytearray(b"".join(self.lines))
        for edit in sorted(edits, key=lambda edit: -self.span(edit.first, edit.last).stop):
            source[self.span(edit.first, edit.last)] = edit.text.encode()
        return source.decode()

    def parse(self, edits: Iterable[Edit]) -> Any:
        """The block's one statement. An indented one is parsed as the body of an `if`."""
        source = self.edited(edits)
        if source[0].isspace():
            return ast.parse("\n" * (self.first - 2) + "if 1:\n" + source).body[0].body[0]  # type: ignore[attr-defined]
        return ast.parse("\n" * (self.first - 1) + source).body[0]

    def compile(self, edits: list[Edit]) -> CodeType:
        """The function's code with these edits."""
        tree = self.parse(edits)
        if TAPS in self.function.__globals__:
            self.rewriter.lines = [""] * self.first + self.edited(edits).splitlines()
            tree = self.rewriter.generic_visit(tree)
        return self.code_for(tree)

    def code_for(self, tree: Any) -> CodeType:
        """The function is put inside a class and a function like its own, for private names and closures."""
        code = self.function.__code__
        free = ", ".join(code.co_freevars)
        around: Any = ast.parse(f"class {class_of(code)}:\n def _({free}):\n  if 0: [{free}]")
        outer = around.body[0].body[0]
        if code.co_name == "<lambda>":
            [tree] = [placed(ast.Expr(node), node) for node in ast.walk(tree) if isinstance(node, ast.Lambda)]
        else:
            tree.decorator_list = []
            tree.body += outer.body
        outer.body = [tree]
        found = compile(around, self.file, "exec", dont_inherit=True)
        for _ in range(3):
            *_, found = (constant for constant in found.co_consts if isinstance(constant, CodeType))
        return found


def class_of(code: CodeType) -> str:
    """The name of the class in which the code is defined, as Python needs it for names such as `__w`."""
    return ["_", *(name for name in code.co_qualname.split(".")[:-1] if name.isidentifier())][-1]


class Locals(dict[str, Any]):
    """A function's locals, as the globals of code that stands for a part of it."""

    def __init__(self, frame: FrameType) -> None:
        self.outer = frame.f_globals
        self.declared_global = {
            x.argval for x in dis.get_instructions(frame.f_code) if x.opname == "STORE_GLOBAL"
        }
        super().__init__(locals_of(frame), **{name: self.outer[name] for name in (TAPS, "__builtins__")})

    def __missing__(self, name: str) -> Any:
        return self.outer[name]

    def __setitem__(self, name: str, value: Any) -> None:
        dict.__setitem__(self.outer if name in self.declared_global else self, name, value)


class IterationRewriter(CachingRewriter):
    """Makes a loop's body fit to run alone. See LoopBody."""

    has_rare_branch = False
    is_forced: bool
    column: int  # of the body's own statements

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return Rewriter(self.file).visit(node)

    def visit_Global(self, node: ast.Global) -> ast.AST:
        return placed(ast.Pass(), node)  # see Locals

    def visit_Return(self, node: ast.Return) -> ast.AST:
        return placed(ast.Break(), node)

    def visit_If(self, node: ast.If) -> ast.AST:
        if isinstance(node.body[-1], ast.Break | ast.Return) and node.col_offset == self.column:
            node.test = parsed("False", node)
        elif not node.orelse and "%" in ast.unparse(node.test):
            self.has_rare_branch = True
            if self.is_forced:
                node.test = parsed("True", node)
        return self.generic_visit(node)


class LoopBody(Block):
    """One iteration of a running loop, as a function of no arguments that works on `variables`.

    It never stops early. If `is_forced`, it also takes each rare branch, such as `if epoch % 100 == 0`.
    """

    rewriter: IterationRewriter

    def __init__(self, loop: Site, is_forced: bool) -> None:
        frame = next(user_frames())
        self.variables = frame.f_globals if frame.f_locals is frame.f_globals else Locals(frame)
        function = FunctionType(compile("", frame.f_code.co_filename, "exec"), self.variables)
        super().__init__(function, loop.lines(), loop.line)
        self.rewriter = rewriter = IterationRewriter(self.file, "")
        rewriter.is_forced = is_forced
        rewriter.column = self.tree.body[0].col_offset
        self.owner = class_of(frame.f_code).lstrip("_")
        function.__code__ = self.compile([])

    def code_for(self, tree: Any) -> CodeType:
        once: Any = ast.parse("for __once__ in [0]: pass")
        once.body[0].body = tree.body
        if b".__" in b"".join(self.lines):
            for node in ast.walk(once):
                if isinstance(node, ast.Attribute) and re.fullmatch(r"__\w*[^_]", node.attr):
                    node.attr = f"_{self.owner}{node.attr}"  # as Python does inside a class
        return compile(once, self.file, "exec", dont_inherit=True)

    def first_values(self, count: int) -> list[dict[str, Any]]:
        """The loop's own variables in each of its first iterations. They are empty if they are unknown."""
        with contextlib.suppress(Exception):
            target = ast.unparse(self.tree.target)
            items = ast.unparse(self.tree.iter)
            entries = ", ".join(f"{name!r}: {name}" for name in re.findall(r"\w+", target))
            return eval(f"[{{{entries}}} for _, ({target}) in zip(range({count}), {items})]", self.variables)
        return [{}] * count


def running_loops(loops: Iterable[Any]) -> list[Any]:
    """Those of these loops, given by their sites, inside which the user's code is now."""
    lines = list(map(line_at, user_frames()))
    return [loop for loop in loops for file, n in lines if file == loop[0] and loop[1] <= n <= loop[-1]]


def editing(edits: Sequence[Edit], blocks: Iterable[Block] = ()) -> contextlib.AbstractContextManager[None]:
    """A block in which the functions run with these edits. The `blocks` are compiled again, too."""
    return replacing(
        (Place(block.function, "__code__", True), block.compile([e for e in edits if e.block is block]))
        for block in {*blocks, *(edit.block for edit in edits)}
    )


def blocks_of(things: Iterable[object]) -> Iterator[Block]:
    """Those of these objects that are functions with a source."""
    for function in things:
        if isinstance(function, FunctionType) and re.fullmatch(r"\w+|<lambda>", function.__code__.co_name):
            with contextlib.suppress(OSError, SyntaxError):
                yield Block(function, *inspect.getsourcelines(function.__code__))


def tapping(variables: dict[str, Any], taps: Taps) -> contextlib.AbstractContextManager[None]:
    """A block in which the functions that are already defined in a notebook report to these taps."""
    variables[TAPS] = taps
    blocks = blocks_of(gc.get_referrers(variables))
    return editing([], (block for block in blocks if block.function.__name__ != "<lambda>"))


def snapshot(x: object) -> object:
    """A dict or one of the user's objects as it is now, because its arrays may be replaced later."""
    with contextlib.suppress(Exception):
        return copy.copy(x) if type(x) is dict or is_local(file_of(type(x))) else x
    return x


class Coverage(Monitor):
    """The lines of local code that a call runs, in order, each with the variables that it first saw."""

    INSTRUCTIONS = 60  # of each line, at which its variables are noted

    def __init__(self, function: Callable[[], Any]) -> None:
        self.scopes: dict[Line, dict[str, Any]] = {}
        self.globals: dict[Line, dict[str, Any]] = {}
        self.codes: dict[int, CodeType] = {}
        self.counts: Counter[Line] = Counter()
        with contextlib.suppress(Stop):
            self.run(function)

    def is_unreported(self, frame: FrameType) -> bool:
        return super().is_unreported(frame) or frame.f_globals.get("__name__", "").startswith("tinygrad_nn.")

    def on_instruction(self, frame: FrameType, instruction: dis.Instruction, notes: list[Any]) -> None:
        line = Line(frame.f_code.co_filename, frame.f_lineno or 0)
        self.counts[line] += 1
        if self.counts[line] <= self.INSTRUCTIONS and is_local(line.file):
            self.codes[id(frame.f_code)] = frame.f_code
            self.globals[line] = frame.f_globals
            scope = self.scopes.setdefault(line, {})
            scope |= {name: snapshot(x) for name, x in locals_of(frame).items() if name not in scope}

    def blocks(self) -> Iterator[Block]:
        """The functions that ran."""
        return blocks_of(gc.get_referrers(*self.codes.values()))
