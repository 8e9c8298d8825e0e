"""Writes LLVM IR as text. Every value is a vector, so the code suits whatever width the CPU has.

A vector holds several numbers, its *lanes*, and one instruction works on them all (SIMD).
"""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...engine import is_float
from ..loops.instructions import BOOL, INDEX
from ..loops.statements import DType

BYTE, DOUBLE = np.dtype(np.uint8), np.dtype(np.float64)  # a boolean is stored as a byte


def stored_type(dtype: DType) -> str:
    """Returns LLVM's type for an entry in memory."""
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return f"i{8 * dtype.itemsize}"


def scalar_type(dtype: DType) -> str:
    """Returns LLVM's type for a lane of a register, where a boolean is one bit."""
    return "i1" if dtype.kind == "b" else stored_type(dtype)


@dataclass(slots=True)
class Vector:
    """A register or a constant. Arithmetic on it writes instructions; numbers are spread over the lanes."""

    writer: Writer
    name: str
    dtype: DType
    lanes: int

    @property
    def type(self) -> str:
        return f"<{self.lanes} x {scalar_type(self.dtype)}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, x: Any) -> Vector:
        """Returns a vector as it is, and a number as a constant of this vector's type."""
        return x if isinstance(x, Vector) else self.writer.constant(x, self.dtype, self.lanes)

    def new(self, instruction: str, dtype: DType | None = None, lanes: int = 0) -> Vector:
        """Writes an instruction. Its result has this vector's type, unless another is given."""
        return Vector(self.writer, self.writer.emit(instruction), dtype or self.dtype, lanes or self.lanes)

    def binary(self, instruction: str, other: Any) -> Vector:
        return self.new(f"{instruction} {self}, {self.like(other).name}")

    def compare(self, relation: str, other: Any) -> Vector:
        """`relation` is "lt", "le", "gt", "ge", "eq" or "ne". As in NumPy, only "ne" holds of NaN."""
        if is_float(self):
            test = f"fcmp {'u' if relation == 'ne' else 'o'}{relation}"
        else:
            sign = "" if relation in ("eq", "ne") else "s" if self.dtype.kind == "i" else "u"
            test = f"icmp {sign}{relation}"
        return self.new(f"{test} {self}, {self.like(other).name}", BOOL)

    def choose(self, if_true: Any, if_false: Any) -> Vector:
        """As `np.where(self, if_true, if_false)`. One of the two may be a number."""
        model = if_true if isinstance(if_true, Vector) else if_false
        return model.new(f"select {self}, {model.like(if_true)}, {model.like(if_false)}")

    def intrinsic(self, name: str, *others: Any) -> Vector:
        """Calls one of LLVM's own functions on floats, such as "sqrt"."""
        function = f"@llvm.{name}.v{self.lanes}f{8 * self.dtype.itemsize}"
        types = ", ".join([self.type] * (1 + len(others)))
        self.writer.dependencies[function] = f"declare {self.type} {function}({types})"
        return self.new(
            f"call {self.type} {function}({', '.join(map(str, [self, *map(self.like, others)]))})"
        )

    def fma(self, factor: Any, term: Any) -> Vector:
        """self × factor + term, in one instruction where the CPU has it."""
        return self.intrinsic("fmuladd", factor, term)

    def converted(self, how: str, dtype: DType) -> Vector:
        """Writes one of LLVM's conversions, such as "sitofp"."""
        return self.new(f"{how} {self} to <{self.lanes} x {scalar_type(dtype)}>", dtype)

    def reinterpret(self, kind: str) -> Vector:
        """Returns the same bits as another kind of number, such as "u" or "f"."""
        return self.converted("bitcast", np.dtype(f"{kind}{self.dtype.itemsize}"))

    def shuffle(self, picks: Sequence[int], other: Any = 0) -> Vector:
        """Returns the chosen lanes. Those of `other` are numbered after this vector's own."""
        mask = ", ".join([f"i32 {pick}" for pick in picks])
        return self.new(
            f"shufflevector {self}, {self.like(other)}, <{len(picks)} x i32> <{mask}>", None, len(picks)
        )

    def first(self, count: int, lanes: int, rest: Any = 0) -> Vector:
        """Returns the first `count` lanes, padded with `rest` to `lanes`."""
        if count == lanes == self.lanes:
            return self
        return self.shuffle([*range(count), *[self.lanes] * (lanes - count)], rest)

    def lane(self, lane: int) -> str:
        return self.writer.emit(f"extractelement {self}, i32 {lane}")

    def cast(self, dtype: DType) -> Vector:
        """As NumPy's `astype`."""
        old = self.dtype
        if dtype == old:
            return self
        if dtype.kind == "b":
            return self.compare("ne", 0)
        if old.kind == "f" and dtype.kind != "f":
            whole = self.converted("fptoui", dtype) if dtype == np.uint64 else self.converted("fptosi", INDEX)
            return whole.new(f"freeze {whole}").cast(dtype)  # NaN gives some number, and spoils no other
        if dtype.kind == "f":
            grows = "fpext" if dtype.itemsize > old.itemsize else "fptrunc"
            how = grows if old.kind == "f" else "sitofp" if old.kind == "i" else "uitofp"
        elif old.kind == "b" or dtype.itemsize > old.itemsize:
            how = "sext" if old.kind == "i" else "zext"
        else:
            how = "trunc" if dtype.itemsize < old.itemsize else "bitcast"
        return self.converted(how, dtype)

    def arithmetic(self, name: str, other: Any) -> Vector:
        """As in NumPy, the sum of booleans is their "or", and the product is their "and"."""
        if self.dtype.kind == "b":
            return self.binary("or" if name == "add" else "and", other)
        return self.binary("f" * is_float(self) + name, other)

    def __add__(self, other: Any) -> Vector:
        return self.arithmetic("add", other)

    def __sub__(self, other: Any) -> Vector:
        return self.arithmetic("sub", other)

    def __mul__(self, other: Any) -> Vector:
        return self.arithmetic("mul", other)

    def __truediv__(self, other: Any) -> Vector:
        return self.binary("fdiv", other)

    def __rsub__(self, other: Any) -> Vector:
        return self.like(other) - self

    def __rtruediv__(self, other: Any) -> Vector:
        return self.like(other) / self

    def __neg__(self) -> Vector:
        return self.new(f"fneg {self}") if is_float(self) else 0 - self

    def __abs__(self) -> Vector:
        if is_float(self):
            return self.intrinsic("fabs")
        return (self < 0).choose(-self, self) if self.dtype.kind == "i" else self

    def __lt__(self, other: Any) -> Vector:
        return self.compare("lt", other)

    def __gt__(self, other: Any) -> Vector:
        return self.compare("gt", other)

    def __lshift__(self, count: int) -> Vector:
        return self.binary("shl", count)

    def __rshift__(self, count: int) -> Vector:
        return self.binary("lshr", count)


class Writer:
    """The body of one LLVM function. Pointers and counters are the names of registers, as strings."""

    def __init__(self) -> None:
        self.allocations: list[str] = []  # they come first, or LLVM would not move them into registers
        self.lines: list[str] = []
        self.dependencies: dict[str, str] = {}  # the functions that it calls, with their text
        self.block = "entry"
        self.count = 0

    def fresh(self, prefix: str = "%r") -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def emit(self, instruction: str) -> str:
        """Writes an instruction, and returns the name of its result."""
        self.lines.append(f"{(name := self.fresh())} = {instruction}")
        return name

    def begin(self, block: str) -> None:
        """Starts a basic block."""
        self.lines.append(f"{block}:")
        self.block = block

    def jump_to(self, block: str) -> None:
        """Ends the present basic block with a jump, and starts the block that it jumps to."""
        self.lines.append(f"br label %{block}")
        self.begin(block)

    def text(self, head: str, result: str = "void") -> str:
        """Returns the definition of the whole function."""
        body = "\n".join(self.allocations + self.lines)
        return f"define {head} nounwind {{\nentry:\n{body}\nret {result}\n}}"

    def constant(self, number: Any, dtype: DType, lanes: int) -> Vector:
        """Returns a vector with this number in every lane."""
        if dtype.kind == "f":
            exact = float(dtype.type(number))
            digits = "0x" + struct.pack(">d", exact if exact == exact else np.nan).hex()
        else:
            digits = str(int(number))
        return Vector(self, f"splat ({scalar_type(dtype)} {digits})", dtype, lanes)

    def pointers(self, count: int) -> list[str]:
        """Returns a kernel's operands. Its one argument is an array of their addresses."""
        return [
            self.emit(f"load ptr, ptr {self.moved('%operands', np.dtype(np.intp), i)}") for i in range(count)
        ]

    def moved(self, pointer: str, dtype: DType, stride: int, index: str | None = None) -> str:
        """Returns the pointer plus `stride` entries, or plus `stride × index` entries."""
        if stride == 0 or index == "0":
            return pointer
        if index is None:
            return self.emit(f"getelementptr i8, ptr {pointer}, i64 {stride * dtype.itemsize}")
        if stride < 0:
            index = self.emit(f"sub i64 0, {index}")
        return self.emit(f"getelementptr [{abs(stride) * dtype.itemsize} x i8], ptr {pointer}, i64 {index}")

    @contextlib.contextmanager
    def loop(self, count: int) -> Iterator[str]:
        """Writes a loop around the `with` block, and yields its counter. `count` is at least 1."""
        if count == 1:
            yield "0"
            return
        head, index, before = self.fresh("loop"), self.fresh(), self.block
        self.jump_to(head)
        place = len(self.lines)
        self.lines.append("")
        yield index
        following = self.emit(f"add nuw nsw i64 {index}, 1")
        self.lines[place] = f"{index} = phi i64 [0, %{before}], [{following}, %{self.block}]"
        self.lines.append(
            f"br i1 {self.emit(f'icmp eq i64 {following}, {count}')}, label %{head}.end, label %{head}"
        )
        self.begin(f"{head}.end")

    def unless(self, condition: str, usual: Vector, rare: Callable[[], Vector]) -> Vector:
        """Returns `usual`, or what `rare` computes if the condition holds. Only then does that code run."""
        name = self.fresh("rare")
        before = self.block
        self.lines.append(f"br i1 {condition}, label %{name}, label %{name}.end")
        self.begin(name)
        other = rare()
        self.jump_to(f"{name}.end")
        return usual.new(f"phi {usual.type} [{usual.name}, %{before}], [{other.name}, %{name}]")

    def load(self, pointer: str, dtype: DType, stride: int, count: int, lanes: int) -> Vector:
        """Loads `count` entries, `stride` apart, into a vector of `lanes`. Nothing beyond them is read."""
        if stride not in (0, 1) and count > 1:
            return self.load_each(
                [self.moved(pointer, dtype, i * stride) for i in range(count)], dtype, lanes
            )
        count = count if stride else 1
        held = BYTE if dtype.kind == "b" else dtype
        name = self.emit(f"load <{count} x {stored_type(dtype)}>, ptr {pointer}, align {dtype.itemsize}")
        loaded = Vector(self, name, held, count)
        spread = loaded.shuffle([0] * lanes) if stride == 0 and lanes > 1 else loaded.first(count, lanes)
        return spread.cast(dtype)

    def load_each(self, pointers: Sequence[str], dtype: DType, lanes: int) -> Vector:
        """Loads one entry from each pointer into a vector."""
        kind = stored_type(dtype)
        vector = self.constant(0, BYTE if dtype.kind == "b" else dtype, lanes)
        for lane, pointer in enumerate(pointers):
            entry = self.emit(f"load {kind}, ptr {pointer}")
            vector = vector.new(f"insertelement {vector}, {kind} {entry}, i32 {lane}")
        return vector.cast(dtype)

    def store(self, vector: Vector, pointer: str, stride: int, count: int) -> None:
        """Stores the first `count` lanes, `stride` entries apart."""
        dtype = vector.dtype
        if dtype.kind == "b":
            vector = vector.cast(BYTE)
        if stride == 1 or count == 1:
            self.lines.append(f"store {vector.first(count, count)}, ptr {pointer}, align {dtype.itemsize}")
            return
        for lane in range(count):
            place = self.moved(pointer, dtype, lane * stride)
            self.lines.append(f"store {stored_type(dtype)} {vector.lane(lane)}, ptr {place}")


class Variable:
    """A vector that a loop changes. LLVM keeps it in a register."""

    def __init__(self, start: Vector) -> None:
        self.model = start
        self.place = start.writer.fresh()
        start.writer.allocations.append(f"{self.place} = alloca {start.type}")
        self.set(start)

    def get(self) -> Vector:
        return self.model.new(f"load {self.model.type}, ptr {self.place}")

    def set(self, value: Vector) -> None:
        value.writer.lines.append(f"store {value}, ptr {self.place}")
