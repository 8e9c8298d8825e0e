"""The code of a fused kernel: a nest of loops, one of which goes by vectors.

The axes that are reduced come innermost, so each sum stays in a register until it is complete.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..loops.instructions import operand_dtypes
from ..loops.statements import neutral
from ..loops.tiling import WIDE
from .form import IN_REGISTER, Form, Instruction, Operand
from .functions import ELEMENTARY, FUNCTIONS, across_lanes, apply
from .machine import cpu
from .writer import DOUBLE, Variable, Vector, Writer

LONG_SUM = 512  # a lane that adds up more terms does so in float64, or keeps what float64 rounds away
BUSY = 1024  # entries: from here on two registers go side by side, so that neither waits on its own results


def power_of_two_from(count: int) -> int:
    """Returns the least power of two that is not below `count`."""
    return 1 << (count - 1).bit_length()


class LoopKernel:
    """Chooses the order of a form's loops and the axis that goes by vectors. `write` then makes the code.

    `reducers` are the positions of the instructions that reduce, and `reduced` are their axes. `sums` holds
    their running results, and `lost` the rounding errors of long sums.
    """

    def __init__(self, form: Form) -> None:
        self.space, self.accesses, self.instructions = form if form.space else form.with_unit_axis(0)
        self.writer = Writer()
        self.sums: dict[int, Variable] = {}
        self.lost: dict[int, Variable] = {}
        self.reducers = [i for i, each in enumerate(self.instructions) if self.reduced_by(each)]
        self.reduced = max(map(self.reduced_by, self.instructions))  # all the reducers have the same axes
        if self.adds_up_wide_rows():
            self.reducers = []
            self.reduced = []
        self.terms = math.prod(self.space[axis] for axis in self.reduced)  # in each sum
        self.order = [axis for axis in range(len(self.space)) if axis not in self.reduced] + self.reduced
        self.axis = min(reversed(range(len(self.space))), key=self.cost_along)  # the one that goes by vectors
        self.lanes = self.lanes_along(self.axis)

    def reduced_by(self, instruction: Instruction) -> list[int]:
        """Returns the axes along which the instruction combines values."""
        if not instruction.combine or instruction.function == "scatter":
            return []
        strides = self.accesses[instruction.target].strides
        return [axis for axis, size in enumerate(self.space) if size > 1 and not strides[axis]]

    def adds_up_wide_rows(self) -> bool:
        """Whether each row is added to the target in memory, as going down columns would miss the cache."""
        is_wide = self.reduced == [0] and len(self.space) == 2 and self.space[1] >= WIDE
        return is_wide and all(self.instructions[i].adds_on for i in self.reducers)

    def lanes_along(self, axis: int) -> int:
        """Returns how many entries along this axis one turn of the loop handles."""
        floats = [each.dtype.itemsize for each in self.instructions if each.dtype.kind == "f"]
        lanes = cpu().vector_bytes // max(floats or [4, *(each.dtype.itemsize for each in self.instructions)])
        is_dense = all(access.strides[axis] in (0, 1) for access in self.accesses)
        is_slow = self.reducers or any(each.function in ELEMENTARY for each in self.instructions)
        if is_dense and is_slow and math.prod(self.space) >= BUSY:
            lanes *= 2
        return min(lanes, power_of_two_from(self.space[axis]))

    def cost_along(self, axis: int) -> float:
        """Returns roughly how many instructions an entry costs if this axis goes by vectors."""
        instructions = self.instructions
        size = self.space[axis]
        if not self.reduced and any(axis in self.reduced_by(each) for each in instructions):
            return math.inf  # all the lanes would add to one place in memory
        lanes = cpu().vector_bytes // max(4, instructions[-1].dtype.itemsize)
        work = sum(20 if each.function in ELEMENTARY else 1 for each in instructions) + len(self.accesses)
        gathered = sum(access.strides[axis] not in (0, 1) for access in self.accesses)
        gathered += sum(self.is_scattered(each, axis) for each in instructions)
        return work * math.ceil(size / lanes) / size + 2 * gathered + 8 * (axis in self.reduced) / self.terms

    def is_scattered(self, instruction: Instruction, axis: int) -> bool:
        """Whether its offsets differ from lane to lane."""
        if instruction.function not in ("gather", "scatter"):
            return False
        kind, key = instruction.operands[1][:2]
        return kind == "result" or (kind == "memory" and self.accesses[key].strides[axis] != 0)

    def write(self) -> Writer:
        """Writes the whole kernel."""
        self.nest(0, self.writer.pointers(len(self.accesses)), self.lanes, self.lanes)
        return self.writer

    def nest(self, level: int, pointers: list[str], count: int, lanes: int) -> None:
        """Writes the loops from this level inwards, with `count` entries in vectors of `lanes`."""
        starts_sums = bool(self.reduced) and level == len(self.order) - len(self.reduced)
        if starts_sums:
            self.start_sums(lanes)
        if level == len(self.order):
            self.body(pointers, count, lanes)
        elif (axis := self.order[level]) != self.axis:
            with self.writer.loop(self.space[axis]) as index:
                self.nest(level + 1, self.moved(pointers, axis, 1, index), count, lanes)
        else:
            whole, rest = divmod(self.space[axis], lanes)
            if whole:
                with self.writer.loop(whole) as index:
                    self.nest(level + 1, self.moved(pointers, axis, lanes, index), lanes, lanes)
            if rest:
                narrow = lanes if axis in self.reduced else power_of_two_from(rest)
                self.nest(level + 1, self.moved(pointers, axis, whole * lanes, None), rest, narrow)
        if starts_sums:
            self.finish_sums(pointers, count)

    def moved(self, pointers: list[str], axis: int, step: int, index: str | None) -> list[str]:
        """Returns every pointer, advanced along an axis by `step × index` points."""
        return [
            self.writer.moved(pointer, access.dtype, access.strides[axis] * step, index)
            for pointer, access in zip(pointers, self.accesses, strict=True)
        ]

    def start_sums(self, lanes: int) -> None:
        """Makes a variable for each reduction. A long sum of floats gets extra precision."""
        terms = self.terms // lanes if self.axis in self.reduced else self.terms
        for i in self.reducers:
            each = self.instructions[i]
            is_long = each.combine == "add" and each.result.kind == "f" and terms > LONG_SUM
            dtype = DOUBLE if is_long else each.result
            self.sums[i] = Variable(self.writer.constant(neutral(each.combine, dtype), dtype, lanes))
            if is_long and each.result == DOUBLE:
                self.lost[i] = Variable(self.writer.constant(0, DOUBLE, lanes))

    def add_term(self, i: int, combine: str, term: Vector) -> None:
        """Combines a term with the running result of instruction i."""
        before = self.sums[i].get()
        term = term.cast(before.dtype)
        self.sums[i].set(after := FUNCTIONS[combine](before, term))
        if i in self.lost:  # Knuth's two-sum gives the rounding error exactly
            taken = after - before
            self.lost[i].set(self.lost[i].get() + ((before - (after - taken)) + (term - taken)))

    def finish_sums(self, pointers: list[str], count: int) -> None:
        """Combines the lanes of each running result if they belong to one sum, and stores it."""
        for i, variable in self.sums.items():
            each = self.instructions[i]
            total = variable.get()
            if i in self.lost:  # it is NaN once the sum is infinite
                total = (abs(total) < math.inf).choose(total + self.lost[i].get(), total)
            if self.axis in self.reduced:
                total = across_lanes(each.combine, total)
                count = 1
            self.store(each, total.cast(each.result), pointers[each.target], count)

    def store(self, instruction: Instruction, value: Vector, pointer: str, count: int) -> None:
        """Stores a result, or combines it with what the target holds."""
        stride = self.accesses[instruction.target].strides[self.axis]
        if instruction.adds_on:
            held = self.writer.load(pointer, value.dtype, stride, count, value.lanes)
            value = FUNCTIONS[instruction.combine](held, value)
        self.writer.store(value, pointer, stride, count)

    def body(self, pointers: list[str], count: int, lanes: int) -> None:
        """Writes the instructions for one vector of points."""
        results: list[Vector] = []
        outputs = []  # stored last, since one may take the place of an input

        def fetch(operand: Operand) -> Vector:
            kind, key, dtype, literal = operand
            if literal:
                return self.writer.constant(np.frombuffer(literal, dtype)[0], dtype, lanes)
            if kind == "result":
                return results[key]
            return self.writer.load(pointers[key], dtype, self.accesses[key].strides[self.axis], count, lanes)

        for i, each in enumerate(self.instructions):
            if each.function == "gather":
                value = self.gather(each, pointers, fetch(each.operands[1]), count)
            elif each.function == "scatter":
                value, offsets = map(fetch, each.operands)
                self.scatter(each, value.cast(each.result), pointers, offsets, count)
            else:
                dtypes = operand_dtypes(each.function, each.dtype)
                operands = [fetch(x).cast(dtype) for x, dtype in zip(each.operands, dtypes, strict=False)]
                value = apply(each.function, *operands).cast(each.result)
            results.append(value)
            if i in self.sums:
                if self.axis in self.reduced:
                    value = value.first(count, lanes, neutral(each.combine, value.dtype))
                self.add_term(i, each.combine, value)
            elif each.target != IN_REGISTER and each.function != "scatter":
                if self.accesses[each.target].is_output:
                    outputs.append((each, value, pointers[each.target], count))
                else:
                    self.store(each, value, pointers[each.target], count)
        for output in outputs:
            self.store(*output)

    def places(self, key: int, pointers: list[str], offsets: Vector) -> Iterator[str]:
        """Yields the address of each lane of a gather or a scatter."""
        dtype, strides, _ = self.accesses[key]
        for lane in range(offsets.lanes):
            start = self.writer.moved(pointers[key], dtype, lane * strides[self.axis])
            yield self.writer.moved(start, dtype, 1, offsets.lane(lane))

    def gather(self, instruction: Instruction, pointers: list[str], offsets: Vector, count: int) -> Vector:
        """Loads lane by lane if the offsets differ, and otherwise as one vector."""
        source = instruction.operands[0].key
        dtype, strides, _ = self.accesses[source]
        places = self.places(source, pointers, offsets)
        if self.is_scattered(instruction, self.axis):
            return self.writer.load_each([next(places) for _ in range(count)], dtype, offsets.lanes)
        return self.writer.load(next(places), dtype, strides[self.axis], count, offsets.lanes)

    def scatter(
        self, instruction: Instruction, value: Vector, pointers: list[str], offsets: Vector, count: int
    ) -> None:
        """Adds lane by lane if two lanes may have one address, and otherwise as one vector."""
        places = self.places(instruction.target, pointers, offsets)
        if (
            self.is_scattered(instruction, self.axis)
            or not self.accesses[instruction.target].strides[self.axis]
        ):
            for lane in range(count):
                self.store(instruction, value.shuffle([lane]), next(places), 1)  # one by one, as two may meet
        else:
            self.store(instruction, value, next(places), count)
