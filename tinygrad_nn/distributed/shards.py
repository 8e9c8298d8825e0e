"""Spreading rows over the workers, and the sum over them as one differentiable op."""

import dataclasses
import itertools
import operator
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import dask
import numpy as np
from dask.distributed import Client, Future

from ..engine import Array, as_tensor, op, plain
from ..trees import leaves
from .cluster import require_running, wait_for, workers_of
from .job import Job, join, pack, split
from .part import Part, Rows

# Dask warns of a large message, which here holds the rows (sent only once) or the parameters.
LARGE_MESSAGES = {"distributed.admin.large-graph-warning-threshold": "1 PB"}


def scatter(client: Client, *arrays: Array, parts: int | Sequence[int] | None = None) -> "Shards":
    """Spreads the rows of the arrays over a cluster's workers, where they stay.

    `parts` is their number, by default one for each worker thread, or a list of the rows in each.
    The workers load a Dask array themselves. The scheduler keeps a copy of any other array, from
    which it restores the parts of a worker that dies.

    >>> with tn.distributed.local_cluster(workers=1) as client:
    ...     tn.distributed.scatter(client, np.ones((10, 3)), parts=3)
    <Shards: 10 rows in parts of 4, 3, 3>
    """
    if not isinstance(client, Client):
        raise TypeError(
            f"scatter takes a Dask client first, not a {type(client).__name__}. Make one with "
            "tn.distributed.connect(address), or dask.distributed.Client(cluster)."
        )
    arrays = tuple(x if dask.is_dask_collection(x) else np.asarray(x) for x in arrays)
    rows = count_rows(arrays)
    threads = workers_of(client)
    homes = [w for turn in range(max(threads.values())) for w in threads if turn < threads[w]]
    sizes = part_sizes(rows, len(homes) if parts is None else parts)
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    futures = []
    for number, (home, (start, stop)) in enumerate(zip(itertools.cycle(homes), bounds)):
        pieces = [x[start:stop] if dask.is_dask_collection(x) else Rows(x[start:stop].copy()) for x in arrays]
        part = dask.delayed(Part, pure=False)(number, *pieces)
        with dask.config.set(LARGE_MESSAGES):
            futures.append(client.compute(part, workers=[home], allow_other_workers=True))
    wait_for(client, futures)
    return Shards(client, futures, sizes)


def count_rows(arrays: Sequence[Array]) -> int:
    if not arrays:
        raise TypeError("scatter needs the arrays to spread: scatter(client, X, y).")
    for x in arrays:
        if dask.is_dask_collection(x) and not hasattr(x, "chunks"):
            raise TypeError(
                f"scatter takes arrays, not a Dask {type(x).__name__}. For a table, write "
                ".to_dask_array(lengths=True)."
            )
        if np.isnan(x.shape).any():
            raise ValueError("This Dask array does not know its shape. Call .compute_chunk_sizes() on it.")
    if len({x.shape[:1] for x in arrays}) > 1 or arrays[0].shape[:1] in ((), (0,)):
        shapes = " and ".join(str(x.shape) for x in arrays)
        raise ValueError(
            "scatter needs arrays that have the same number of rows, and at least one row. The shapes are "
            f"{shapes}."
        )
    return int(arrays[0].shape[0])


def part_sizes(rows: int, parts: int | Sequence[int]) -> list[int]:
    if isinstance(parts, int | np.integer) and parts > 0:
        count = min(int(parts), rows)
        return [rows // count + (i < rows % count) for i in range(count)]
    sizes = np.asarray(parts)
    if sizes.ndim != 1 or sizes.dtype.kind not in "iu" or sizes.sum() != rows or sizes.min() < 1:
        raise ValueError(
            f"parts must be a positive integer, or a list of positive sizes that add up to the {rows} rows, "
            f"not {parts}."
        )
    return sizes.tolist()


class Shards:
    """Rows that live on a cluster's workers, while this object or a graph needs them. `scatter` makes it.

    >>> with tn.distributed.local_cluster(workers=1) as client:
    ...     shards = tn.distributed.scatter(client, np.ones((5, 2)), parts=[1, 4])
    >>> shards.rows, shards.sizes
    (5, [1, 4])
    """

    def __init__(self, client: Client, parts: list[Future], sizes: list[int]) -> None:
        self.client = client
        self.parts = parts
        self.sizes = sizes
        self.rows = sum(sizes)

    def __repr__(self) -> str:
        return f"<Shards: {self.rows} rows in parts of {', '.join(map(str, self.sizes))}>"

    def sum(self, f: Callable[..., Any], *params: Any) -> Any:
        """The sum of `f(*params, X_part, y_part)` over the parts, differentiable to any order.

        `f` returns a tensor, or a tuple, list or dict of them, and so does this. The params may be
        tensors, modules or anything else that can be pickled.

        >>> w = tn.Tensor(2.0, requires_grad=True)
        >>> with tn.distributed.local_cluster(workers=1) as client:
        ...     shards = tn.distributed.scatter(client, np.arange(5.0))
        ...     shards.sum(lambda w, x: np.sum(w * x), w).backward()
        >>> w.grad
        array(10.)
        """
        if not callable(f):
            raise TypeError(f"shards.sum takes a function first, not a {type(f).__name__}: sum(f, *params).")
        job, tracked = pack(f, params)
        total = total_at(as_tensor(join(tracked)), self, job)
        return split(total, job.result_forms)


def total_at(x: Array, shards: Shards, job: Job) -> Array:
    """`sum_over_parts`, without the engine's note on an error: users never see that op or its vector."""
    try:
        return sum_over_parts(x, shards, job)
    except (ValueError, TypeError) as error:
        notes = getattr(error, "__notes__", [])
        notes[:] = [note for note in notes if sum_over_parts.__name__ not in note]
        raise


def vjp_of_sum(g: Array, out: Array, x: Array, shards: Shards, job: Job) -> Array:
    """The gradient of a sum is the sum of the parts' gradients: the same op again."""
    both = total_at(join([x, g]), shards, dataclasses.replace(job, cuts=(*job.cuts, x.size)))
    before = plain(out)
    again = plain(both[x.size :])
    if not np.allclose(before, again, rtol=1e-4, atol=1e-6 * np.abs(before).max(initial=0), equal_nan=True):
        raise RuntimeError(
            "A worker had to run the function given to shards.sum again, and got another value. If the "
            "function uses NumPy's random generators, pass it a seed: shards.sum(f, W, seed)."
        )
    return both[: x.size]


@op(x=vjp_of_sum)
def sum_over_parts(x: Array, shards: Shards, job: Job) -> Array:
    """The parts' results at x, added up. It notes their forms in the job."""
    client = shards.client
    require_running(client)
    # Dask may queue a large group of like-named tasks without regard to where their rows are.
    keys = [(f"sum-{uuid.uuid4().hex}", number) for number in range(len(shards.parts))]
    # As arguments, the job and the vector would be searched for Dask's own kinds of object.
    with dask.config.set(LARGE_MESSAGES):
        futures = client.map(operator.methodcaller("run", job, x), shards.parts, key=keys)
    wait_for(client, futures)
    shares, forms = zip(*client.gather(futures), strict=True)
    job.result_forms = forms[0]
    if any(other != job.result_forms for other in forms):
        shapes = dict.fromkeys(str([form.shape for form in leaves(part)]) for part in forms)
        raise ValueError(
            f"The function given to shards.sum must return the same shapes for every part, but gave "
            f"{' and '.join(shapes)}. Sum over the part's rows inside it."
        )
    return sum(shares[1:], shares[0])  # always in this order, so that runs agree to the last bit
