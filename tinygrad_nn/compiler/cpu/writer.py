"""Writes LLVM IR as text. Every value is a vector, so the code suits whatever width the CPU has.

A vector holds several numbers, its *lanes*, and one instruction works on them all (SIMD).
"""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...engine import Shape, is_float
from ..loops.instructions import BOOL, INDEX
from ..loops.statements import DType

DOUBLE = np.dtype(np.float64)


def llvm_type(dtype: DType) -> str:
    """Returns LLVM's type for one lane. In a register, a boolean is one bit."""
    return {"f": "float", "d": "double", "?": "i1"}.get(dtype.char) or f"i{8 * dtype.itemsize}"


def as_stored(dtype: DType) -> DType:
    """Returns the dtype of an entry in memory, where a boolean is one byte."""
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype


@dataclass(slots=True)
class Vector:
    """A register or a constant. Arithmetic on it writes instructions; numbers are spread over the lanes."""

    writer: Writer
    name: str
    dtype: DType
    lanes: int

    @property
    def type(self) -> str:
        return f"<{self.lanes} x {llvm_type(self.dtype)}>"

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
        operands = [self.like(x) for x in (self, *others)]
        head = f"{self.type} @llvm.{name}.v{self.lanes}f{8 * self.dtype.itemsize}"
        self.writer.dependencies.add(f"declare {head}({', '.join([x.type for x in operands])})")
        return self.new(f"call {head}({', '.join(map(str, operands))})")

    def fma(self, factor: Any, term: Any) -> Vector:
        """self × factor + term, in one instruction where the CPU has it."""
        return self.intrinsic("fmuladd", factor, term)

    def converted(self, how: str, dtype: DType) -> Vector:
        """Writes one of LLVM's conversions, such as "sitofp"."""
        return self.new(f"{how} {self} to <{self.lanes} x {llvm_type(dtype)}>", dtype)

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
        match old.kind, dtype.kind:
            case _, "b":
                return self.compare("ne", 0)
            case "f", "f":
                how = "fpext" if dtype.itemsize > old.itemsize else "fptrunc"
            case "f", _:
                is_huge = dtype == np.uint64
                whole = self.converted("fptoui", dtype) if is_huge else self.converted("fptosi", INDEX)
                return whole.new(f"freeze {whole}").cast(dtype)  # NaN gives some number, and spoils no other
            case kind, "f":
                how = "sitofp" if kind == "i" else "uitofp"
            case kind, _ if kind == "b" or dtype.itemsize > old.itemsize:
                how = "sext" if kind == "i" else "zext"
            case _:
                how = "trunc" if dtype.itemsize < old.itemsize else "bitcast"
        return self.converted(how, dtype)

    def arithmetic(self, name: str, other: Any) -> Vector:
        return self.binary("f" + name if is_float(self) else name, other)

    def __add__(self, other: Any) -> Vector:
        """As in NumPy, the sum of booleans is their "or"."""
        return self.arithmetic("or" if self.dtype.kind == "b" else "add", other)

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
    """The body of one LLVM function. A loop's counter is the name of a register, as a string."""

    def __init__(self) -> None:
        self.allocations: list[str] = []  # they come first, or LLVM would not move them into registers
        self.lines: list[str] = []
        self.dependencies: set[str] = set()  # the functions that it calls, defined or declared
        self.basic_block = "entry"  # the one that is being written

    def emit(self, instruction: str) -> str:
        """Writes an instruction, and returns the name of its result."""
        name = f"%r{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def begin(self, block: str, branch: str) -> None:
        """Ends the present basic block with this branch, and starts a new one."""
        self.lines.append(f"br {branch}\n{block}:")
        self.basic_block = block

    def texts(self, head: str, result: str = "void") -> set[str]:
        """Returns the definition of the whole function, together with its dependencies."""
        body = "\n".join(self.allocations + self.lines)
        return {*self.dependencies, f"define {head} nounwind {{\nentry:\n{body}\nret {result}\n}}"}

    def constant(self, number: Any, dtype: DType, lanes: int) -> Vector:
        """Returns a vector with this number in every lane."""
        # LLVM takes a float of either size as the bits of a double.
        digits = "0x" + struct.pack(">d", dtype.type(number)).hex() if dtype.kind == "f" else int(number)
        return Vector(self, f"<{', '.join([f'{llvm_type(dtype)} {digits}'] * lanes)}>", dtype, lanes)

    @contextlib.contextmanager
    def loop(self, count: int) -> Iterator[str]:
        """Writes a loop around the `with` block, and yields its counter. `count` is at least 1."""
        if count == 1:
            yield "0"
            return
        place = len(self.lines)
        before = self.basic_block
        head = f"loop{place}"
        self.begin(head, f"label %{head}")
        yield f"%{head}.index"
        following = self.emit(f"add nuw nsw i64 %{head}.index, 1")
        self.lines[place] += f"\n%{head}.index = phi i64 [0, %{before}], [{following}, %{self.basic_block}]"
        is_over = self.emit(f"icmp eq i64 {following}, {count}")
        self.begin(f"{head}.end", f"i1 {is_over}, label %{head}.end, label %{head}")

    def load_each(self, pointers: Sequence[Pointer], lanes: int) -> Vector:
        """Loads one entry from each pointer into a vector."""
        dtype = pointers[0].dtype
        vector = self.constant(0, as_stored(dtype), lanes)
        kind = llvm_type(vector.dtype)
        for lane, pointer in enumerate(pointers):
            entry = self.emit(f"load {kind}, {pointer}")
            vector = vector.new(f"insertelement {vector}, {kind} {entry}, i32 {lane}")
        return vector.cast(dtype)


@dataclass(slots=True)
class Pointer:
    """A register that holds the address of an entry, in an array that has this dtype and these strides."""

    writer: Writer
    name: str
    dtype: DType
    strides: Shape

    def __str__(self) -> str:
        return f"ptr {self.name}"

    def plus(self, step: int, index: str = "1") -> Pointer:
        """Returns the pointer, moved by `step × index` entries."""
        if step == 0 or index == "0":
            return self
        if step < 0:
            index = self.writer.emit(f"sub i64 0, {index}")
        name = self.writer.emit(
            f"getelementptr [{abs(step) * self.dtype.itemsize} x i8], {self}, i64 {index}"
        )
        return Pointer(self.writer, name, self.dtype, self.strides)

    def along(self, axis: int, step: int, index: str = "1") -> Pointer:
        """Returns the pointer, moved along an axis by `step × index` points."""
        return self.plus(self.strides[axis] * step, index)

    def load(self, axis: int, count: int, lanes: int) -> Vector:
        """Loads `count` entries along an axis into a vector of `lanes`. Nothing beyond them is read."""
        stride = self.strides[axis]
        if stride not in (0, 1) and count > 1:
            return self.writer.load_each([self.along(axis, i) for i in range(count)], lanes)
        held = as_stored(self.dtype)
        count = count if stride else 1
        name = self.writer.emit(f"load <{count} x {llvm_type(held)}>, {self}, align {held.itemsize}")
        loaded = Vector(self.writer, name, held, count)
        return (loaded.first(count, lanes) if stride else loaded.shuffle([0] * lanes)).cast(self.dtype)

    def store(self, vector: Vector, axis: int, count: int) -> None:
        """Stores the first `count` lanes along an axis."""
        held = as_stored(self.dtype)
        vector = vector.cast(held)
        if self.strides[axis] == 1 or count == 1:
            self.writer.lines.append(f"store {vector.first(count, count)}, {self}, align {held.itemsize}")
            return
        for lane in range(count):
            place = self.along(axis, lane)
            self.writer.lines.append(f"store {llvm_type(held)} {vector.lane(lane)}, {place}")


class Variable:
    """A vector that a loop changes. LLVM keeps it in a register."""

    def __init__(self, start: Vector) -> None:
        self.model = start
        self.place = f"%variable{len(start.writer.allocations)}"
        start.writer.allocations.append(f"{self.place} = alloca {start.type}")
        self.set(start)

    def get(self) -> Vector:
        return self.model.new(f"load {self.model.type}, ptr {self.place}")

    def set(self, value: Vector) -> None:
        value.writer.lines.append(f"store {value}, ptr {self.place}")
