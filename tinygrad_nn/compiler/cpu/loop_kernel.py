"""The code of a fused kernel: a nest of loops, one of which goes by vectors.

The axes that are reduced come innermost, so each sum stays in a register until it is complete.
"""

import math

import numpy as np

from ..loops.instructions import TRANSCENDENTAL, operand_dtypes
from ..loops.statements import neutral
from ..loops.tiling import WIDE
from .form import IN_REGISTER, Form, Instruction, Operand
from .functions import FUNCTIONS, across_lanes, apply
from .machine import cpu
from .nest import Nest, Pointers, Runs, Steps, power_of_two_from
from .writer import DOUBLE, Pointer, Variable, Vector

LONG_SUM = 512  # a lane that adds up more terms does so in float64, or keeps what float64 rounds away
BUSY = 1024  # entries: from here on two registers go side by side, so that neither waits on its own results


class LoopKernel(Nest):
    """Chooses the axis that goes by vectors, and writes the kernel.

    `reduced` are the axes that are reduced. `sums` holds the running result of each instruction that reduces
    them, by its position, and `lost` the rounding errors of long sums.
    """

    def __init__(self, form: Form) -> None:
        super().__init__(form if form.space else form.with_unit_axis(0))
        self.sums: dict[int, Variable] = {}
        self.lost: dict[int, Variable] = {}
        self.reduced = max(map(self.reduced_by, self.instructions))  # all that reduce have the same axes
        self.terms = math.prod(self.space[axis] for axis in self.reduced)  # in each sum
        axes = range(len(self.space))
        self.axis = min(reversed(axes), key=self.cost_along)  # the one that goes by vectors
        if self.adds_up_wide_rows():
            self.reduced = []
            self.axis = 1
        self.lanes = self.lanes_along(self.axis)
        kept = [axis for axis in axes if axis not in self.reduced]
        for outer, steps in self.nest(kept, self.origin, {self.axis: self.lanes}):
            lanes = power_of_two_from(steps[self.axis])
            self.start_sums(lanes)
            for inner, inner_steps in self.nest(self.reduced, outer, steps):
                self.body(inner, inner_steps[self.axis], lanes)
            self.finish_sums(outer, steps[self.axis])

    def reduced_by(self, instruction: Instruction) -> list[int]:
        """Returns the axes along which the instruction combines values."""
        if not instruction.combine or instruction.function == "scatter":
            return []
        strides = self.strides[instruction.target]
        return [axis for axis, size in enumerate(self.space) if size > 1 and not strides[axis]]

    def adds_up_wide_rows(self) -> bool:
        """Whether each row is added to the target in memory, as going down columns would miss the cache."""
        is_wide = self.reduced == [0] and len(self.space) == 2 and self.space[1] >= WIDE
        return is_wide and all(each.adds_on for each in self.instructions if each.combine)

    def lanes_along(self, axis: int) -> int:
        """Returns how many entries along this axis one turn of the loop handles."""
        floats = [each.dtype.itemsize for each in self.instructions if each.dtype.kind == "f"]
        lanes = cpu().vector_bytes // max(floats or [4, *(each.dtype.itemsize for each in self.instructions)])
        is_dense = all(strides[axis] in (0, 1) for strides in self.strides)
        is_slow = self.reduced or any(each.function in TRANSCENDENTAL for each in self.instructions)
        if is_dense and is_slow and math.prod(self.space) >= BUSY:
            lanes *= 2
        return min(lanes, power_of_two_from(self.space[axis]))

    def cost_along(self, axis: int) -> float:
        """Returns roughly how many instructions an entry costs if this axis goes by vectors."""
        instructions = self.instructions
        size = self.space[axis]
        lanes = cpu().vector_bytes // max(4, instructions[-1].dtype.itemsize)
        work = sum(20 if each.function in TRANSCENDENTAL else 1 for each in instructions) + len(self.strides)
        gathered = sum(strides[axis] not in (0, 1) for strides in self.strides)
        gathered += sum(self.is_scattered(each, axis) for each in instructions)
        return work * math.ceil(size / lanes) / size + 2 * gathered + 8 * (axis in self.reduced) / self.terms

    def is_scattered(self, instruction: Instruction, axis: int) -> bool:
        """Whether its offsets differ from lane to lane."""
        if instruction.function not in ("gather", "scatter"):
            return False
        kind, key = instruction.operands[1][:2]
        return kind == "result" or (kind == "memory" and self.strides[key][axis] != 0)

    def runs(self, axis: int, steps: Steps) -> Runs:
        """One axis goes by whole vectors, and then by what is left of it."""
        step = self.lanes if axis == self.axis else 1
        whole, rest = divmod(self.space[axis], step)
        return [(whole, step), (1, rest)]

    def start_sums(self, lanes: int) -> None:
        """Makes a variable for each reduction. A long sum of floats gets extra precision."""
        terms = self.terms // lanes if self.axis in self.reduced else self.terms
        for i, each in enumerate(self.instructions):
            if not (self.reduced and self.reduced_by(each)):
                continue
            is_long = each.combine == "add" and each.result.kind == "f" and terms > LONG_SUM
            dtype = DOUBLE if is_long else each.result
            self.sums[i] = Variable(self.constant(neutral(each.combine, dtype), dtype, lanes))
            if is_long and each.result == DOUBLE:
                self.lost[i] = Variable(self.constant(0, DOUBLE, lanes))

    def add_term(self, i: int, combine: str, term: Vector) -> None:
        """Combines a term with the running result of instruction i."""
        before = self.sums[i].get()
        term = term.cast(before.dtype)
        self.sums[i].set(after := FUNCTIONS[combine](before, term))
        if i in self.lost:  # Knuth's two-sum gives the rounding error exactly
            taken = after - before
            self.lost[i].set(self.lost[i].get() + ((before - (after - taken)) + (term - taken)))

    def finish_sums(self, pointers: Pointers, count: int) -> None:
        """Combines the lanes of each running result if they belong to one sum, and stores it."""
        for i, variable in self.sums.items():
            each = self.instructions[i]
            total = variable.get()
            if i in self.lost:  # it is NaN once the sum is infinite
                total = (abs(total) < math.inf).choose(total + self.lost[i].get(), total)
            if self.axis in self.reduced:
                total = across_lanes(each.combine, total)
                count = 1
            self.put(each, total.cast(each.result), pointers[each.target], count)

    def put(self, instruction: Instruction, value: Vector, pointer: Pointer, count: int) -> None:
        """Stores a result, or combines it with what the target holds."""
        if instruction.adds_on:
            value = FUNCTIONS[instruction.combine](pointer.load(self.axis, count, value.lanes), value)
        pointer.store(value, self.axis, count)

    def body(self, pointers: Pointers, count: int, lanes: int) -> None:
        """Writes the instructions for one vector of points."""
        results: list[Vector] = []
        stores = []  # they come last, since an output may take the place of an input

        def fetch(operand: Operand) -> Vector:
            kind, key, dtype, literal = operand
            if literal:
                return self.constant(np.frombuffer(literal, dtype)[0], dtype, lanes)
            if kind == "result":
                return results[key]
            return pointers[key].load(self.axis, count, lanes)

        for i, each in enumerate(self.instructions):
            if each.function == "gather":
                value = self.gather(each, pointers[each.operands[0].key], fetch(each.operands[1]), count)
            elif each.function == "scatter":
                value, offsets = map(fetch, each.operands)
                self.scatter(each, value.cast(each.result), pointers[each.target], offsets, count)
            else:
                dtypes = operand_dtypes(each.function, each.dtype)
                operands = [fetch(x).cast(dtype) for x, dtype in zip(each.operands, dtypes)]
                value = apply(each.function, *operands).cast(each.result)
            results.append(value)
            if i in self.sums:
                if self.axis in self.reduced:
                    value = value.first(count, lanes, neutral(each.combine, value.dtype))
                self.add_term(i, each.combine, value)
            elif each.target != IN_REGISTER and each.function != "scatter":
                stores.append((each, value))
        for each, value in stores:
            self.put(each, value, pointers[each.target], count)

    def place(self, start: Pointer, offsets: Vector, lane: int) -> Pointer:
        """Returns the address of one lane of a gather or a scatter."""
        return start.along(self.axis, lane).plus(1, offsets.lane(lane))

    def gather(self, instruction: Instruction, source: Pointer, offsets: Vector, count: int) -> Vector:
        """Loads lane by lane if the offsets differ, and otherwise as one vector."""
        if self.is_scattered(instruction, self.axis):
            return self.load_each([self.place(source, offsets, lane) for lane in range(count)], offsets.lanes)
        return self.place(source, offsets, 0).load(self.axis, count, offsets.lanes)

    def scatter(
        self, instruction: Instruction, value: Vector, target: Pointer, offsets: Vector, count: int
    ) -> None:
        """Adds lane by lane if two lanes may have one address, and otherwise as one vector."""
        if self.is_scattered(instruction, self.axis) or not target.strides[self.axis]:
            for lane in range(count):
                self.put(instruction, value.shuffle([lane]), self.place(target, offsets, lane), 1)
        else:
            self.put(instruction, value, self.place(target, offsets, 0), count)
