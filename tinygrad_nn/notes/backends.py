"""Where training runs: on this machine's CPU, on its GPU, or on a Dask cluster."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.notes.errors import NotesError

Objective = Callable[[], tn.Tensor]


@dataclass(frozen=True)
class Device:
    """This machine's CPU or GPU."""

    name: str = "cpu"

    @contextmanager
    def objective(self, model: nn.Module, cost: Callable, arrays: list[np.ndarray]) -> Iterator[Objective]:
        """`cost(model, *arrays)`, ready to minimise. Afterwards the model is on the CPU again."""
        tensors = [tn.Tensor(array).to(self.name) for array in arrays]
        model.to(self.name)
        try:
            yield lambda: cost(model, *tensors)
        finally:
            model.to("cpu")


@dataclass(frozen=True)
class Cluster:
    """The workers of a Dask client."""

    client: Any

    @contextmanager
    def objective(self, model: nn.Module, cost: Callable, arrays: list[np.ndarray]) -> Iterator[Objective]:
        """The same cost, with the rows spread over the workers."""
        shards = tn.distributed.scatter(self.client, *arrays)
        if isinstance(model, nn.SparseAutoencoder):  # Its ρ̂ is a mean over the whole set.
            finish = partial(model.cost_from_sums, rows=shards.rows)
            yield lambda: finish(*shards.sum(nn.SparseAutoencoder.sums, model))
        else:  # Every other cost is a mean over rows plus a penalty: the weighted mean of the parts' costs.
            yield lambda: shards.sum(lambda net, X, *Y: len(X) * cost(net, X, *Y), model) / shards.rows


Backend = Device | Cluster


@contextmanager
def open_backend(device: str, scheduler: str | None) -> Iterator[Backend]:
    """The place that `--device` and `--scheduler` name, tried once so that a failure comes at the start."""
    if scheduler is not None and device != "cpu":
        raise NotesError("A cluster trains on its workers' CPUs. Give --scheduler or --device, not both.")
    with ExitStack() as stack:
        backend: Backend
        try:
            if scheduler is None:
                tn.Tensor(0.0).to(device)
                backend = Device(device)
            else:
                backend = Cluster(stack.enter_context(tn.distributed.connect(scheduler)))
        except (ImportError, OSError, RuntimeError, ValueError) as error:
            raise NotesError(str(error)) from error
        yield backend
