"""CUDA source for loops. Strides are constants and addresses are arguments, so similar loops share code."""

import functools
import math
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from ..loops.instructions import INDEX, INTRINSICS, TRANSCENDENTAL, operand_dtypes
from ..loops.statements import Buffer, DType, Statement, View
from .scheduling import THREADS, Loop

TYPES = {
    "bool": "bool", "float32": "float", "float64": "double",
    "int8": "signed char", "int16": "short", "int32": "int", "int64": "long long",
    "uint8": "unsigned char", "uint16": "unsigned short", "uint32": "unsigned",
    "uint64": "unsigned long long",
}  # fmt: skip
OPERATORS = {
    "add": "+", "subtract": "-", "multiply": "*", "product": "*", "divide": "/",
    "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!=",
    "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^",
}  # fmt: skip
FORMULAS = {
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in OPERATORS.items()},
    **{name: name + "({0})" for name in TRANSCENDENTAL | INTRINSICS},
    **dict.fromkeys(("copy", "gather", "scatter"), "{0}"),
    "negative": "-{0}",
    "absolute": "{0} <= 0 ? 0 - {0} : {0}",
    "sign": "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}",
    "maximum": "{0} != {0} || {0} > {1} ? {0} : {1}",  # NaN wins, as in NumPy
    "minimum": "{0} != {0} || {0} < {1} ? {0} : {1}",
    "where": "{0} ? {1} : {2}",
    "invert": "{0} ^ (decltype({0}))-1",  # unlike ~, it is right for booleans too
    "power": "pow({0}, {1})",
    "sigmoid": "1 / (1 + exp(-{0}))",
    "ndtr": "normcdf({0})",
}
# CUDA's atomicAdd has no form for `long long`.
PRELUDE = """\
template <class T> __device__ void add_atomically(T* total, T term) { atomicAdd(total, term); }
template <> __device__ void add_atomically(long long* total, long long term) {
    atomicAdd((unsigned long long*)total, (unsigned long long)term);
}
"""
MOST_ARGUMENTS = 480  # a launch may have 4 KB of them
ATOMIC = {"float32", "float64", "int32", "int64", "uint32", "uint64"}
Launch = Callable[..., None]  # launches a kernel with these arguments


def literal(value: Any, dtype: DType) -> str:
    """Returns a C expression that is exactly this number."""
    number = np.asarray(value).astype(dtype)
    if dtype.kind == "f":  # by its bits, which covers inf and NaN
        return f"({TYPES[dtype.name]})__longlong_as_double({number.astype(float).view(np.uint64)}ULL)"
    return f"({TYPES[dtype.name]}){number.astype(np.uint64)}ULL"


class LoopWriter:
    """Writes the code of one loop. `views` numbers the views, and pointer `p{i}` is the start of view i."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        statements = loop.statements
        largest = max(loop.rows * loop.terms, *(x.buffer.size for each in statements for x in each.views))
        self.index = "int" if largest < 1 << 30 else "long long"
        self.views: dict[View, int] = {}
        self.held: dict[View, str] = {}  # the variable with each view's entry at this point
        self.sums = {each: f"sum{i}" for i, each in enumerate(statements) if each.reduced}
        self.body: list[str] = []
        for statement in statements:
            self.write(statement)
        self.lines = self.code()

    def entry(self, view: View, shift: str = "0") -> str:
        """Returns the C expression for a view's entry at this point, plus `shift` entries."""
        number = self.views.setdefault(view, len(self.views))
        terms = [f"i{axis} * {stride}" for axis, stride in enumerate(view.strides) if stride]
        return f"p{number}[{' + '.join([*terms, shift])}]"

    def variable(self, dtype: DType, expression: str) -> str:
        """Writes the definition of a constant variable, and returns its name."""
        name = f"v{len(self.body)}"
        self.body.append(f"const auto {name} = ({TYPES[dtype.name]})({expression});")
        return name

    def read(self, view: View, dtype: DType) -> str:
        """Returns a variable that holds the view's entry in this dtype. Each entry is loaded only once."""
        if view not in self.held:
            buffer = view.buffer
            source = literal(buffer.constant[0], view.dtype) if buffer.is_literal else self.entry(view)
            self.held[view] = self.variable(view.dtype, source)
        return self.held[view] if dtype == view.dtype else self.variable(dtype, self.held[view])

    def write(self, statement: Statement) -> None:
        """Adds one statement to the body."""
        function = statement.function
        target = statement.target
        operands = statement.operands
        shift = self.read(operands[1], INDEX) if function in ("gather", "scatter") else "0"
        if function == "gather":
            words = [self.entry(operands[0], shift)]
            shift = "0"
        else:
            words = list(map(self.read, operands, operand_dtypes(function, statement.dtype)))
        value = self.variable(target.dtype, FORMULAS[function].format(*words))
        if statement.reduced:
            self.body.append(self.combined(statement, self.sums[statement], value))
            return
        self.held[target] = value
        if target.buffer not in self.loop.in_registers:
            self.body.append(self.stored(statement, self.entry(target, shift), value))

    def combined(self, statement: Statement, total: str, term: str) -> str:
        """Returns the line that combines a term with a running result."""
        return f"{total} = {FORMULAS[statement.combine].format(total, term)};"

    def stored(self, statement: Statement, place: str, value: str) -> str:
        """Returns the line that stores a value, or combines it with what the target holds."""
        if not statement.adds_on:
            return f"{place} = {value};"
        if statement.function == "scatter" or statement.target.overlaps:  # several threads may add to it
            return f"add_atomically(&{place}, {value});"
        return self.combined(statement, place, value)

    def coordinates(self, number: str, axes: Sequence[int]) -> list[str]:
        """Returns the lines that turn a flat index into an index along each of these axes."""
        lines = []
        inner = 1
        for axis in reversed(axes):
            wrapped = "" if axis == axes[0] else f" % {self.loop.space[axis]}"
            lines.append(f"const {self.index} i{axis} = {number} / {inner}{wrapped};")
            inner *= self.loop.space[axis]
        return lines

    def code(self) -> list[str]:
        """Returns the code for one block: each thread combines some terms, and then its team joins them.

        A loop with no reduction has one term in each row, and teams of one thread.
        """
        loop = self.loop
        index = self.index
        team = loop.team
        side_by_side = THREADS // team
        # How many threads apart the members of a team are, and the teams of neighbouring rows.
        gap, row_gap = (1, team) if loop.runs_along_rows else (side_by_side, 1)
        lines = [
            f"const int member = thread / {gap} % {team}, piece = block % {loop.pieces};",
            f"const {index} row = ({index})(block / {loop.pieces}) * {side_by_side} "
            f"+ thread / {row_gap} % {side_by_side};",
            f"const bool exists = row < {loop.rows};",
            *self.coordinates("row", loop.kept),
            *(f"auto {total} = {literal(x.start, x.target.dtype)};" for x, total in self.sums.items()),
            f"if (exists) for ({index} term = piece * {team} + member; term < {loop.terms}; "
            f"term += {team * loop.pieces}) {{",
            *self.coordinates("term", loop.reduced),
            *self.body,
            "}",
        ]
        for statement, total in self.sums.items():
            if team > 1:
                lines += self.across_team(statement, total, gap)
            place = self.entry(statement.target, f"({index})piece * {loop.rows}")
            lines.append(f"if (exists && member == 0) {self.stored(statement, place, total)}")
        return lines

    def across_team(self, statement: Statement, total: str, gap: int) -> list[str]:
        """Halves the team until its first member has it all. Every thread of the block must come here."""
        shared = f"(({TYPES[statement.target.dtype.name]}*)scratch)"
        return [
            f"for (int span = {self.loop.team // 2}; span > 0; span /= 2) {{",
            f"    if (member >= span && member < 2 * span) {shared}[thread] = {total};",
            "    __syncthreads();",
            f"    if (member < span) {self.combined(statement, total, f'{shared}[thread + span * {gap}]')}",
            "}",
            "__syncthreads();",  # before the next sum writes over the scratch
        ]


class Source:
    """One module of kernels, in which equal functions are defined only once."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}

    def kernel(self, parameters: Sequence[str], calls: Sequence[tuple[int, str]]) -> Launch:
        """Adds a kernel that gives each call its number of blocks, which `block` then counts from 0."""
        lines = [
            f"__shared__ double scratch[{THREADS}];",
            "const int thread = threadIdx.x;",
            "int block = blockIdx.x;",
            *(f"if (block < {blocks}) {{ {call}; return; }} block -= {blocks};" for blocks, call in calls),
        ]
        heading = f'extern "C" __global__ void __launch_bounds__({THREADS}) NAME({", ".join(parameters)}) {{'
        name = self.names.setdefault("\n".join([heading, *lines, "}"]), f"f{len(self.names)}")
        grid = (sum(blocks for blocks, _ in calls),)
        return lambda *arguments: self.function(name)(grid, (THREADS,), arguments)

    def loop(self, writer: LoopWriter) -> Launch:
        """A kernel that takes the address of each of the loop's views, in order."""
        parameters = [f"{TYPES[view.dtype.name]}* p{i}" for i, view in enumerate(writer.views)]
        return self.kernel(parameters, [(writer.loop.blocks, "\n".join(writer.lines))])

    def copies(
        self, buffers: list[Buffer], offsets: dict[Any, int], inward: bool, numbers: Container[int | None]
    ) -> Launch:
        """A kernel that takes the arena and an array for each buffer, and copies into the arena or out of it.

        The buffers whose slots are among `numbers` are given by value.
        """
        parameters = ["char* arena"]
        calls = []
        point = f"(long long)block * {THREADS} + thread"
        for buffer in buffers:
            kind = TYPES[buffer.dtype.name]
            x = f"x{buffer.slot}"
            is_array = buffer.slot not in numbers
            parameters.append(f"{kind}* {x}" if is_array else f"{kind} {x}")
            inner = f"(({kind}*)(arena + {offsets[buffer]}))[{point}]"
            outer = f"{x}[{point}]" if is_array else x
            copy = f"{inner} = {outer}" if inward else f"{outer} = {inner}"
            calls.append((math.ceil(buffer.size / THREADS), f"if ({point} < {buffer.size}) {copy}"))
        return self.kernel(parameters, calls)

    def compile(self, cupy: Any) -> None:
        """Compiles the module. Only then can its kernels be launched."""
        texts = [text.replace("NAME", name, 1) for text, name in self.names.items()]
        module = cupy.RawModule(code="\n".join([PRELUDE, *texts]))
        module.compile()
        self.function = functools.cache(module.get_function)
