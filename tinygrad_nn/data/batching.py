"""Minibatches."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from tinygrad_nn.randomness import generator


def batches(*arrays: Any, size: int = 32, shuffle: bool = True, drop_last: bool = False) -> "Batches":
    """The rows of arrays or Tensors, `size` at a time. Each loop over it is one pass, shuffled afresh.

    Yields a tuple with a batch of each array, or just the batch if there is one array. The last batch holds
    what is left, unless `drop_last`. `len` counts the batches of a pass. `tn.manual_seed` fixes the order.

    >>> for X, y in data.batches(np.eye(5), np.arange(5), size=3, shuffle=False):
    ...     print(X.shape, y)
    (3, 5) [0 1 2]
    (2, 5) [3 4]
    """
    columns = [array if hasattr(array, "shape") else np.asarray(array) for array in arrays]
    if not columns or any(column.shape == () for column in columns):
        raise TypeError("batches takes arrays with rows, and the size by name: batches(X, y, size=32).")
    lengths = [column.shape[0] for column in columns]
    if len(set(lengths)) > 1:
        raise ValueError(f"The arrays have {lengths} rows. Give each the same number: one row per example.")
    if operator.index(size) < 1:
        raise ValueError(f"A batch needs at least one row, not size={size}.")

    count = lengths[0]
    by_position = [getattr(column, "iloc", column) for column in columns]  # pandas' own [] goes by labels
    return Batches(by_position, count, range(0, count - size + 1 if drop_last else count, size), shuffle)


class Batches:
    """What `batches` returns. `next` takes from the latest pass, and each loop but the first begins one."""

    def __init__(self, columns: list[Any], count: int, starts: range, shuffle: bool) -> None:
        self._columns, self._count, self._starts, self._shuffle = columns, count, starts, shuffle
        self._latest, self._has_looped = self._new_pass(), False

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[Any]:
        if self._has_looped:
            self._latest = self._new_pass()
        self._has_looped = True
        return self._latest

    def __next__(self) -> Any:
        return next(self._latest)

    def _new_pass(self) -> Iterator[Any]:
        columns, size = self._columns, self._starts.step
        order = generator().permutation(self._count) if self._shuffle else np.arange(self._count)
        chosen = (order[start : start + size] for start in self._starts)
        if len(columns) == 1:
            return (columns[0][rows] for rows in chosen)
        return (tuple([column[rows] for column in columns]) for rows in chosen)
