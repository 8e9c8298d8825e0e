"""Loop fusion: joins statements into kernels, so that intermediate results stay in registers."""

from collections import Counter
from dataclasses import dataclass, field

from .stages import Stage
from .statements import Buffer, Statement

LONGEST = 60  # statements in a kernel. LLVM slows on long ones, and the kernels of a long chain repeat.


@dataclass(eq=False)
class Kernel:
    """Statements over one space that run in a single nest of loops."""

    statements: list[Statement]
    turn: int = 0  # the higher, the sooner it runs
    in_registers: set[Buffer] = field(default_factory=set)  # nothing outside it reads these

    @property
    def first(self) -> Statement:
        """Its first statement. All have the same space, and only loops share a kernel."""
        return self.statements[0]


def fuse(stages: list[Stage]) -> dict[Stage, list[Kernel]]:
    """Returns each stage's kernels in order.

    Going backwards, each statement joins the first kernel that needs its result, or else the next one to run.
    If it may join neither, it starts a kernel of its own.
    """
    writes = Counter(statement.target.buffer for stage in stages for statement in stage.statements)
    fused = {}
    for stage in stages:
        kernels: list[Kernel] = []
        home: dict[Statement, Kernel] = {}
        for statement in reversed(stage.statements):
            users = [home[other] for other in statement.later if other in home]
            choices = [max(users, key=lambda kernel: kernel.turn)] if users else []
            kernel = next((k for k in choices + kernels[-1:] if may_join(statement, k, home, writes)), None)
            if kernel is None:
                kernels.append(kernel := Kernel([], len(kernels)))
            kernel.statements.insert(0, statement)
            home[statement] = kernel
            buffer = statement.target.buffer
            is_local = statement.later and all(home.get(other) is kernel for other in statement.later)
            if is_local and buffer.slot is None:
                kernel.in_registers.add(buffer)
        fused[stage] = kernels[::-1]
    return fused


def may_join(
    statement: Statement, kernel: Kernel, home: dict[Statement, Kernel], writes: Counter[Buffer]
) -> bool:
    """Whether the statement has the kernel's space, and the kernel needs its result only point by point."""
    first = kernel.first
    if len(kernel.statements) >= LONGEST or not (statement.is_loop and first.is_loop):
        return False
    if (statement.space, statement.axis) != (first.space, first.axis):
        return False
    if statement.reduced and any(other.reduced not in ((), statement.reduced) for other in kernel.statements):
        return False
    users = [user for user in statement.later if home.get(user) is kernel]
    is_final = not statement.combine and writes[statement.target.buffer] == 1
    return not users or (is_final and all(takes_from_register(user, statement) for user in users))


def takes_from_register(user: Statement, statement: Statement) -> bool:
    """Whether it reads the statement's result at the same point, and overwrites none of its operands."""
    target = statement.target
    reads = [view for view in user.operands if view.buffer is target.buffer]
    is_gathered = user.function == "gather" and user.operands[0].buffer is target.buffer
    overwrites = any(view.buffer is user.target.buffer for view in statement.operands)
    return set(reads) == {target} and not (is_gathered or overwrites)
