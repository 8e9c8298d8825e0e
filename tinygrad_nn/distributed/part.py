"""What a worker holds, and what it does with a job."""

from collections.abc import Sequence
from functools import partial
from typing import Any
from uuid import UUID

import numpy as np

from .. import randomness
from ..engine import Array, Interpreter, Mode, Tensor, as_tensor, interpreting, is_float, read_only, wrap
from ..transforms import Trace, vjp
from ..trees import leaves, map_leaves
from .job import Job, forms_of, join, split


class Rows:
    """An array that is aligned as soon as it is unpickled, so that its message can be freed.

    Inside the message it may start at any byte, and NumPy would then copy it for each matrix product.
    """

    def __init__(self, array: Array) -> None:
        self.array = np.require(array, requirements=["ALIGNED", "ENSUREARRAY"])

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, (self.array,)


class Part:
    """Some rows of each array, and the graph of the latest sum over them.

    The graph only saves work. If it has been replaced, or lost with a worker, it is built again.
    """

    def __init__(self, number: int, *arrays: Array) -> None:
        self.number = number
        self.arrays = tuple(x.array if isinstance(x, Rows) else Rows(x).array for x in arrays)
        self.latest: dict[UUID, tuple[Array, Trace]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Part, (self.number, *self.arrays)

    def __sizeof__(self) -> int:
        """Reports the size of the rows, so that the scheduler runs jobs on the worker that holds them."""
        return sum(array.nbytes for array in self.arrays)

    def run(self, job: Job, vector: Array) -> tuple[Array, Any]:
        """This part's share of the job's result, and the forms that are joined in it."""
        with Mode(job.tracking or bool(job.cuts), None):
            if job.cuts:
                return self.vjp(job, vector), None
            self.latest = {}
            sums = self.trace(job, vector).result if job.tracking else self.evaluate(job, wrap(vector))
            return join(leaves(sums)).numpy(), forms_of(sums)

    def evaluate(self, job: Job, vector: Tensor) -> Any:
        """The function's results on these rows, as Tensors."""
        f, params, tensors = job.unpack(vector)
        # A graph copies a plain array that it keeps, and a Tensor's buffer it does not.
        rows = [wrap(array) if is_float(array) else read_only(array) for array in self.arrays]
        # The part draws the same random numbers wherever and however often it is computed.
        rng = np.random.default_rng((job.seed, self.number))
        token = randomness.source.set(lambda: rng)
        try:
            with interpreting(RefuseWrites(tensors)):
                result = f(*params, *rows)
        finally:
            randomness.source.reset(token)
        if not leaves(result):
            raise TypeError("The function given to shards.sum returned nothing. Is a `return` missing?")
        sums = map_leaves(as_tensor, result)
        return map_leaves(lambda y: y if is_float(y) else y.astype(np.int64), sums)  # True + True is 2

    def trace(self, job: Job, vector: Array) -> Trace:
        """Evaluates the function, and saves its graph for the backward pass."""
        trace = Trace(partial(self.evaluate, job), (vector,))
        if trace.nested:
            raise TypeError(
                "The function given to shards.sum uses a tensor with requires_grad=True that the worker "
                "created or imported itself, and whose gradient would be lost. Pass it as an argument: "
                "shards.sum(f, W) calls f(W, X)."
            )
        self.latest = {job.name: (vector, trace)}
        return trace

    def vjp(self, job: Job, vector: Array) -> Array:
        """The gradient, followed by the value. `vector` holds the point and the upstream gradient."""
        point, upstream = np.split(vector, job.cuts[-1:])
        known, trace = self.latest.pop(job.name, (point, None))
        if trace is None or not np.array_equal(known, point):
            return self.recomputed(job, job.cuts, wrap(vector)).numpy()
        seeds = split(upstream, forms_of(trace.outputs))
        gradients = trace.vjp_of_all(list(zip(trace.outputs, seeds, strict=True)), retain_graph=False)
        return join([*gradients, join(trace.outputs).numpy()])

    def recomputed(self, job: Job, cuts: Sequence[int], vector: Tensor) -> Tensor:
        """The same for a derivative of any order, without a saved graph."""
        if not cuts:
            return join(leaves(self.evaluate(job, vector)))
        *inner, cut = cuts
        share, pullback = vjp(partial(self.recomputed, job, inner), vector[:cut])
        return as_tensor(join([*pullback(vector[cut:]), share]))


class RefuseWrites(Interpreter):
    """Refuses changes to the tensors that came with a job."""

    def __init__(self, tensors: list[Tensor]) -> None:
        self.tensors = set(tensors)

    def write(self, tensor: Tensor) -> None:
        if tensor in self.tensors:
            raise RuntimeError(
                "The function given to shards.sum changes a parameter or a buffer, and the change would stay "
                "on the worker. Make it outside the function. For BatchNorm, call model.eval() first, or "
                "use LayerNorm."
            )
        super().write(tensor)
