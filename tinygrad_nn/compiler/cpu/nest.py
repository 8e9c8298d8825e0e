"""Nested loops over a kernel's space. The two kinds of kernel differ in their steps and in their bodies."""

from collections.abc import Iterator, Sequence

from .form import Form
from .writer import Pointer, Writer

Pointers = list[Pointer]  # the present position in each of the form's arrays
Steps = dict[int, int]  # for each axis, how many entries one turn of its loop handles
Runs = list[tuple[int, int]]  # the loops that cover one axis, as (how many turns, how large a step)


def power_of_two_from(count: int) -> int:
    """Returns the least power of two that is not below `count`."""
    return 1 << (count - 1).bit_length()


class Nest(Writer):
    """Writes one kernel. Its only argument is an array of addresses, from which `origin` is loaded."""

    def __init__(self, form: Form) -> None:
        super().__init__()
        self.space, dtypes, self.strides, self.instructions = form
        self.origin: Pointers = []
        for i, dtype in enumerate(dtypes):
            slot = self.emit(f"getelementptr ptr, ptr %operands, i64 {i}")
            self.origin.append(Pointer(self, self.emit(f"load ptr, ptr {slot}"), dtype, self.strides[i]))

    def runs(self, axis: int, steps: Steps) -> Runs:
        """Returns the loops for an axis, given the steps of the loops around it."""
        raise NotImplementedError

    def nest(self, axes: Sequence[int], pointers: Pointers, steps: Steps) -> Iterator[tuple[Pointers, Steps]]:
        """Writes loops along these axes, and yields wherever a body is needed inside the innermost."""
        if not axes:
            yield pointers, steps
            return
        axis, *inner = axes
        covered = 0
        for count, step in self.runs(axis, steps):
            if count and step:
                start = [pointer.along(axis, covered) for pointer in pointers]
                with self.loop(count) as index:
                    present = [pointer.along(axis, step, index) for pointer in start]
                    yield from self.nest(inner, present, steps | {axis: step})
                covered += count * step
