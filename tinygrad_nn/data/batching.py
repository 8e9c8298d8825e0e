"""Minibatches."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn.ops.shapes import operand
from tinygrad_nn.randomness import generator


def batches(*arrays: ArrayLike, size: int = 32, shuffle: bool = True, drop_last: bool = False) -> "Batches":
    """The rows of arrays or Tensors, `size` at a time. Each loop over it is one pass, in a new order.

    Yields a tuple with a batch of each array, or just the batch if there is one array. The last batch holds
    what is left, unless `drop_last`. `len` counts the batches of a pass. `tn.manual_seed` fixes the order.
    `next` goes through one pass of its own, and takes nothing from the loops.

    >>> for X, y in data.batches(np.eye(5), np.arange(5), size=3, shuffle=False):
    ...     print(X.shape, y)
    (3, 5) [0 1 2]
    (2, 5) [3 4]
    """
    columns = list(map(operand, arrays))
    if not columns or any(column.shape == () for column in columns):
        raise TypeError("batches takes arrays with rows, and size as a keyword: batches(X, y, size=32).")
    lengths = [column.shape[0] for column in columns]
    if len(set(lengths)) > 1:
        raise ValueError(f"The arrays have {lengths} rows. Give each the same number: one row per example.")
    if operator.index(size) < 1:
        raise ValueError(f"A batch needs at least one row, not size={size}.")

    count = lengths[0]
    by_position = [getattr(column, "iloc", column) for column in columns]  # pandas' own [] goes by labels
    starts = range(0, count - size + 1 if drop_last else count, size)

    def one_pass() -> Iterator[Any]:
        order = generator().permutation(count) if shuffle else np.arange(count)
        for start in starts:
            batch = [column[order[start : start + size]] for column in by_position]
            yield tuple(batch) if len(batch) > 1 else batch[0]

    return Batches(one_pass, len(starts))


class Batches:
    """What `batches` returns. A pass is shuffled when its first batch is taken."""

    def __init__(self, one_pass: Callable[[], Iterator[Any]], length: int) -> None:
        self._one_pass, self._length, self._pass_for_next = one_pass, length, one_pass()

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return self._one_pass()

    def __next__(self) -> Any:
        return next(self._pass_for_next)
