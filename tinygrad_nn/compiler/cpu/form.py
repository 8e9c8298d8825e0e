"""A kernel without its addresses. Kernels of one form, as in the steps of a recurrence, share their code."""

from typing import NamedTuple

from ...engine import Shape
from ..loops.fusion import Kernel
from ..loops.statements import Buffer, DType, View, coalesce

IN_REGISTER = -1  # in place of the number of an access


class Access(NamedTuple):
    """How a kernel moves through one array in memory."""

    dtype: DType
    strides: Shape


class Operand(NamedTuple):
    """Where an instruction finds a value."""

    kind: str  # "memory", "result" or "literal"
    key: int  # the number of an access or of an earlier instruction
    dtype: DType
    literal: bytes = b""


class Instruction(NamedTuple):
    """A statement within a Form."""

    function: str
    dtype: DType  # that it works in
    operands: tuple[Operand, ...]
    result: DType
    target: int  # the access that it stores to
    combine: str
    adds_on: bool


class Form(NamedTuple):
    """All that decides a kernel's code. It is hashable, so it is the key of the cache of compiled kernels."""

    space: Shape
    accesses: tuple[Access, ...]
    instructions: tuple[Instruction, ...]

    def with_unit_axis(self, stride: int) -> "Form":
        """Returns the form with a further axis of size 1, for a kernel that has no other for its vectors."""
        accesses = [access._replace(strides=(*access.strides, stride)) for access in self.accesses]
        return Form((*self.space, 1), tuple(accesses), self.instructions)


def form_of(kernel: Kernel, rows: int) -> tuple[Form, list[View]]:
    """Returns the form of a kernel for a tile of so many rows, and the view behind each access."""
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
        function = statement.function
        operands = [
            operand(view, not statement.is_loop or (function == "gather" and i == 0))
            for i, view in enumerate(statement.operands)
        ]
        access = IN_REGISTER if target.buffer in kernel.in_registers else views.setdefault(target, len(views))
        results[target.buffer] = Operand("result", len(instructions), target.dtype)
        instructions.append(
            Instruction(
                function,
                statement.dtype,
                tuple(operands),
                target.dtype,
                access,
                statement.combine,
                statement.adds_on,
            )
        )
    space = list(statement.space)
    if statement.axis is not None:
        space[statement.axis] = rows
    shape, strides = coalesce(tuple(space), [view.strides for view in views])
    accesses = [Access(view.dtype, each) for view, each in zip(views, strides, strict=True)]
    return Form(shape, tuple(accesses), tuple(instructions)), list(views)
