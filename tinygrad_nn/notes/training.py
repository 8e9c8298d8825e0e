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
from tinygrad_nn.notes.backends import Backend, Device, Objective
from tinygrad_nn.notes.terminal import Terminal
from tinygrad_nn.ops.conversions import host_values

FORMAT = 1  # of a saved stage: the model's state_dict, and the cost's history under HISTORY
HISTORY = "cost history"


@dataclass(frozen=True)
class Trainer:
    """Trains on a back end, and saves each stage in a folder."""

    backend: Backend
    folder: Path
    terminal: Terminal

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

        with self.backend.objective(model, partial(cost, **settings), arrays) as objective:
            if history := _resume(path, model, objective):
                self.terminal.say(f"  {stage}: reusing the saved stage", "dim")
                return history
            with self.terminal.progress(stage, max_iter) as advance:
                result = optim.minimize(
                    objective,
                    model.parameters(),
                    method=method,
                    max_iter=max_iter,
                    callback=lambda _: advance(),
                    jit=isinstance(self.backend, Device),  # a cluster's cost runs in other processes
                )
        tn.save({**model.state_dict(), HISTORY: np.array(result.history)}, path)
        return list(result.history)


def _digest(recipe: tuple[Any, ...], model: nn.Module, arrays: list[np.ndarray]) -> str:
    parameters = list(model.parameters())
    digest = hashlib.sha256(repr((recipe, model, [p.requires_grad for p in parameters])).encode())
    for array in [*arrays, *(p.numpy() for p in parameters)]:
        digest.update(repr((array.shape, array.dtype)).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]


def _resume(path: Path, model: nn.Module, objective: Objective) -> list[float]:
    """Loads a saved stage into the model and returns its history; or changes nothing, and returns []."""
    start = model.state_dict()
    try:
        saved = tn.load(path)
        history = np.asarray(saved.pop(HISTORY)).tolist()
        model.load_state_dict(saved)
    except (OSError, ValueError, KeyError):  # Absent or damaged: the stage is trained again.
        return []
    # The digest cannot see an edit to the cost's code, but the saved weights then have another cost.
    with tn.no_grad():
        if math.isclose(objective().item(), min(history), rel_tol=1e-4):
            return history
    model.load_state_dict(start)
    return []
