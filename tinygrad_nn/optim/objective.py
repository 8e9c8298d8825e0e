"""A cost as a function of one flat vector, which is how the full-batch methods see it."""

import contextlib
import importlib.util
import math
from collections.abc import Callable

import numpy as np

from ..cores import one_blas_thread
from ..engine import Array, Tensor, backpropagate, is_recording, no_grad, plain, seed_for, tracking
from ..ops.shapes import unpacked
from ..ops.views import editable
from .lbfgs import Trial
from .optimizer import working_dtype


def differentiate(cost: Callable[[], object], params: list[Tensor]) -> tuple[Tensor, list[Array]]:
    """The cost and its gradients, with None for a parameter that it does not depend on."""
    J = cost()
    if not isinstance(J, Tensor) or J._node is None:
        raise TypeError(
            f"cost() must return a Tensor computed from the parameters, not {J!r}. Return the loss itself, "
            "without .item(), .data or .detach()."
        )
    if J.size != 1:
        raise ValueError(f"cost() must return a scalar, not shape {J.shape}. Sum or average it.")
    if J._node.finished:
        raise TypeError("cost() must only return the loss. Do not call backward(): minimize does that.")
    seed = seed_for(J, None)
    with no_grad():
        found = backpropagate(J._node, Tensor(seed) if is_recording() else seed)
    gradients = [found.get(p._node) for p in params]  # type: ignore[arg-type]
    if all(gradient is None for gradient in gradients):
        raise ValueError("cost() depends on none of the parameters. Are they those of another model?")
    return J.detach(), gradients


class Objective:
    """Gives the cost and the gradient at a point, and remembers the best point that it has seen."""

    def __init__(self, cost: Callable[[], object], params: list[Tensor]) -> None:
        self.params = params
        self.evaluate = lambda: differentiate(cost, params)  # jit guards all that this reaches, so not self
        self.shapes = [p.shape for p in params]
        start = np.concatenate([p._read().ravel().astype(working_dtype(p)) for p in params])
        self.best = Trial(start, math.inf, np.zeros_like(start))
        self.evaluations = self.failures = 0
        self.between_evaluations = contextlib.ExitStack()

    def load(self, x: Array) -> None:
        """Writes a point into the parameters."""
        with no_grad():
            for p, values in zip(self.params, unpacked(x, self.shapes), strict=True):
                editable(p)[...] = values

    def compile(self) -> None:
        """Makes later evaluations go through `tn.jit`, if the package has its compiler."""
        if not importlib.util.find_spec("tinygrad_nn.compiler"):
            return
        from ..compiler import JitError, jit

        plain_call = self.evaluate
        compiled_call = jit(plain_call)
        limit = one_blas_thread() if importlib.util.find_spec("llvmlite") else contextlib.nullcontext()

        def evaluate() -> tuple[Tensor, list[Array]]:
            self.between_evaluations.close()
            try:
                result = compiled_call()
            except JitError:  # it branches on a value, say, or counts its calls
                self.evaluate = plain_call
                return plain_call()
            # BLAS's threads spin after a product, which would take cores from the compiled code.
            self.between_evaluations.enter_context(limit)
            return result

        self.evaluate = evaluate

    def __call__(self, x: Array) -> tuple[float, Array]:
        """The cost is inf wherever it or its gradient is not finite."""
        self.load(x)
        with tracking(True):
            J, gradients = self.evaluate()
        cost = J.item()
        flat = np.empty_like(x)
        for part, g in zip(unpacked(flat, self.shapes), gradients, strict=True):
            part[...] = 0 if g is None else plain(g)
        self.evaluations += 1
        if not (math.isfinite(cost) and np.isfinite(flat).all()):
            self.failures += 1
            return math.inf, flat
        if cost <= self.best.cost:
            self.best = Trial(x, cost, flat)
        return cost, flat
