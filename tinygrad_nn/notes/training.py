"""The one place where the lessons' larger models are trained: with progress, and saved stage by stage."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.notes.backends import Objective, on_cluster, on_device
from tinygrad_nn.notes.terminal import progress, say
from tinygrad_nn.ops.conversions import host_values

FORMAT = 2  # of a saved stage: the model's state_dict, and the cost's history under HISTORY
HISTORY = "cost history"


@dataclass(frozen=True)
class Trainer:
    """Trains on a device, or on the cluster of a Dask client, and saves each stage in a folder."""

    folder: Path
    device: str = "cpu"
    client: Any = None

    def fit(
        self,
        stage: str,
        model: nn.Module,
        cost: Callable[..., tn.Tensor],
        *data: Any,
        max_iter: int,
        method: str = "L-BFGS",
        **settings: float,
    ) -> list[float]:
        """Minimises `cost(model, *data, **settings)` in place, and returns the cost at each iteration.

        A stage is saved under a digest of all that decides its result, so no other run can find it.
        """
        arrays = list(map(host_values, data))
        recipe = (FORMAT, tn.__version__, cost.__module__, cost.__qualname__, max_iter, method, settings)
        path = self.folder / f"{_digest(recipe, model, arrays)}.safetensors"

        cost = partial(cost, **settings)
        if self.client:
            objective = on_cluster(self.client, model, cost, arrays)
        else:
            objective = on_device(self.device, model, cost, arrays)
        if history := _resume(path, model, objective):
            say(f"  {stage}: reusing the saved stage", style="dim")
        else:
            with progress(stage, max_iter) as advance:
                # A cluster's cost runs in other processes, and so cannot be compiled.
                result = optim.minimize(
                    objective, model, method, max_iter, callback=advance, jit=not self.client
                )
            history = result.history
            tn.save({**model.state_dict(), HISTORY: history}, path)
        model.to("cpu")
        return history


def _digest(recipe: tuple[Any, ...], model: nn.Module, arrays: list[np.ndarray]) -> str:
    digest = hashlib.sha256(repr((recipe, model, [p.requires_grad for p in model.parameters()])).encode())
    for array in [*arrays, *model.state_dict().values()]:
        digest.update(repr((array.shape, array.dtype)).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]


def _resume(path: Path, model: nn.Module, objective: Objective) -> list[float]:
    """Loads a saved stage into the model and returns its history; or changes nothing, and returns []."""
    start = model.state_dict()
    try:
        saved = tn.load(path)
        history = saved.pop(HISTORY)
        model.load_state_dict(saved)
    except (OSError, ValueError, KeyError):  # Absent or damaged: the stage is trained again.
        return []
    # The digest cannot see an edit to the cost's code, but the saved weights then have another cost.
    with tn.no_grad():
        if math.isclose(objective().item(), min(history), rel_tol=1e-4):
            return history
    model.load_state_dict(start)
    return []
