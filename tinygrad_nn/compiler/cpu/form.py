"""A kernel without its addresses. Kernels of one form, as in the steps of a recurrence, share their code."""

from typing import NamedTuple

from ...engine import Shape
from ..loops.fusion import Kernel
from ..loops.statements import Buffer, DType, View, coalesce

IN_REGISTER = -1  # in place of the number of an array


class Operand(NamedTuple):
    """Where an instruction finds a value."""

    kind: str  # "memory", "result" or "literal"
    key: int  # the number of an array or of an earlier instruction
    dtype: DType
    literal: bytes = b""


class Instruction(NamedTuple):
    """A statement within a Form."""

    function: str
    dtype: DType  # that it works in
    operands: tuple[Operand, ...]
    result: DType
    target: int  # the number of the array that it stores to
    combine: str
    adds_on: bool


class Form(NamedTuple):
    """All that decides a kernel's code. It is hashable, so it is the key of the cache of compiled kernels."""

    space: Shape
    dtypes: tuple[DType, ...]  # of the arrays that it reads or writes in memory
    strides: tuple[Shape, ...]  # of the same arrays
    instructions: tuple[Instruction, ...]

    def with_unit_axis(self, stride: int) -> "Form":
        """Returns the form with a further axis of size 1, for a kernel that has no other for its vectors."""
        strides = tuple((*each, stride) for each in self.strides)
        return self._replace(space=(*self.space, 1), strides=strides)


def form_of(kernel: Kernel, rows: int) -> tuple[Form, list[View]]:
    """Returns the form of a kernel for a tile of so many rows, and the view behind each of its arrays."""
    views: dict[View, int] = {}
    results: dict[Buffer, Operand] = {}
    instructions: list[Instruction] = []

    def operand(view: View, in_memory: bool) -> Operand:
        buffer = view.buffer
        if buffer in results:
            return results[buffer]
        if buffer.is_literal and not in_memory:
            return Operand("literal", 0, buffer.dtype, buffer.constant.tobytes())
        return Operand("memory", views.setdefault(view, len(views)), buffer.dtype)

    for statement in kernel.statements:
        target = statement.target
        operands = [
            operand(view, not statement.is_loop or (statement.function == "gather" and i == 0))
            for i, view in enumerate(statement.operands)
        ]
        array = IN_REGISTER if target.buffer in kernel.in_registers else views.setdefault(target, len(views))
        results[target.buffer] = Operand("result", len(instructions), target.dtype)
        instructions.append(
            Instruction(
                statement.function,
                statement.dtype,
                tuple(operands),
                target.dtype,
                array,
                statement.combine,
                statement.adds_on,
            )
        )
    space = list(statement.space)
    if statement.axis is not None:
        space[statement.axis] = rows
    shape, strides = coalesce(tuple(space), [view.strides for view in views])
    dtypes = tuple(view.dtype for view in views)
    return Form(shape, dtypes, tuple(strides), tuple(instructions)), list(views)
