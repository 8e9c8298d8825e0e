"""A schedule as text, in the user's own ops: what was fused, what is tiled, and what is left to NumPy."""

from ...ir import Step
from ..listing import Names
from ..plan import Plan
from .fusion import Kernel
from .memory import Schedule, Tiles
from .stages import Stage

KINDS = {"product": "product", "blas": "product in BLAS", "numpy": "through NumPy"}


def listing(plan: Plan, schedule: Schedule, size: int, tiles: dict[Stage, Tiles]) -> str:
    """Returns the text that `jit(f).program(...)` prints. `size` is the working memory in bytes."""
    names = Names(plan)
    kernels = [kernel for stage in schedule.values() for kernel in stage]
    last_kernel = {statement.step: kernel for kernel in kernels for statement in kernel.statements}
    turns = {step: turn for turn, step in enumerate(plan.program.steps)}
    shown: set[Step] = set()

    def lines_of(step: Step) -> list[str]:
        """The step, after those behind it that needed no loop, such as slices."""
        behind = []
        waiting = [step]
        while waiting:
            behind.append(waiting.pop())
            makers = [x.step for x in behind[-1].operands if x.step and x.step not in last_kernel]
            waiting += set(makers) - shown
            shown.update(makers)
        return [names.statement(each) for each in sorted(behind, key=turns.__getitem__)]

    def described(kernel: Kernel) -> list[str]:
        first = kernel.first
        lines = [
            f"{KINDS.get(first.function, 'loop')} over {' × '.join(map(str, first.space)) or 'one number'}:"
        ]
        for step in dict.fromkeys(statement.step for statement in kernel.statements if statement.step):
            is_copy = all(x.function == "copy" and not x.combine for x in kernel.statements if x.step is step)
            part = f"{'a copy in another layout, for' if is_copy else 'part of'} {names.of(step.out)}"
            lines += [f"    {line}" for line in (lines_of(step) if last_kernel[step] is kernel else [part])]
        return lines

    lines = names.heading()
    for stage, own in schedule.items():
        cores = f", on {stage.parts} cores" * (stage.parts > 1)
        lines.append(f"for each {tiles[stage].rows} of {stage.rows} rows{cores}:" if stage.rows else "once:")
        lines += [f"    {line}" for kernel in own for line in described(kernel)]
    return "\n".join([*lines, f"{len(kernels)} kernels, {size:,} bytes of working memory"])
