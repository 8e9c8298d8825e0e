"""A schedule as text, in the user's own ops: what was fused, what is tiled, and what is left to NumPy."""

from collections import defaultdict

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
    steps = plan.program.steps
    with_loops = {statement.step: kernel for kernel in kernels for statement in kernel.statements}
    home: dict[Step | None, Kernel | None] = dict(with_loops)  # the kernel under which each step is shown
    for step in reversed(steps):  # one that needs no loop, such as a slice, goes with its first user
        home |= {x.step: home.get(step) for x in step.operands if x.step not in with_loops}
    shown: dict[Kernel | None, list[str]] = defaultdict(list)
    for step in steps:
        shown[home.get(step)].append(names.statement(step))

    def described(kernel: Kernel) -> list[str]:
        first = kernel.first
        kind = KINDS.get(first.function, "loop")
        space = " × ".join(map(str, first.space)) or "one number"
        begun = dict.fromkeys(x.step for x in kernel.statements if x.step and home[x.step] is not kernel)
        body = shown[kernel] + [f"part of {names.of(step.out)}" for step in begun]
        return [f"{kind} over {space}:", *(f"    {line}" for line in body)]

    lines = names.heading()
    for stage, own in schedule.items():
        cores = f", on {stage.parts} cores" if stage.parts > 1 else ""
        lines.append(f"for each {tiles[stage].rows} of {stage.rows} rows{cores}:" if stage.rows else "once:")
        lines += [f"    {line}" for kernel in own for line in described(kernel)]
    return "\n".join([*lines, f"{len(kernels)} kernels, {size:,} bytes of working memory"])
