"""Where training runs: on this machine's CPU, on its GPU, or on a Dask cluster."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.notes.errors import NotesError

Objective = Callable[[], tn.Tensor]


def connect(device: str, scheduler: str | None) -> AbstractContextManager[Any]:
    """Tries the device, so that a failure comes at the start. Gives the scheduler's Dask client, or None."""
    if scheduler is not None and device != "cpu":
        raise NotesError("A cluster trains on its workers' CPUs. Give --scheduler or --device, not both.")
    try:
        tn.Tensor(0.0).to(device)
        return nullcontext() if scheduler is None else tn.distributed.connect(scheduler)
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        raise NotesError(error) from error


def on_device(device: str, model: nn.Module, cost: Callable, arrays: list[np.ndarray]) -> Objective:
    """Moves the model to the CPU or the GPU, and returns `cost(model, *arrays)`, ready to minimise."""
    tensors = [tn.Tensor(array).to(device) for array in arrays]
    model.to(device)
    return lambda: cost(model, *tensors)


def on_cluster(client: Any, model: nn.Module, cost: Callable, arrays: list[np.ndarray]) -> Objective:
    """Returns the same cost, with the rows spread over the workers of a Dask client."""
    shards = tn.distributed.scatter(client, *arrays)
    if isinstance(model, nn.SparseAutoencoder):  # Its ρ̂ is a mean over the whole set.
        finish = partial(model.cost_from_sums, rows=shards.rows)
        return lambda: finish(*shards.sum(nn.SparseAutoencoder.sums, model))
    # Every other cost is a mean over rows plus a penalty: the weighted mean of the parts' costs.
    return lambda: shards.sum(lambda net, X, *Y: len(X) * cost(net, X, *Y), model) / shards.rows
