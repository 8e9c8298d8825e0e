"""Minimising a cost over the whole data set, with a method that chooses its own step lengths."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..engine import Array
from ..ops.conversions import on_host
from . import lbfgs
from .objective import Objective
from .optimizer import parameter_list
from .params import Params

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

    Callback = Callable[[OptimizeResult], object]

BFGS_LIMIT = 5000  # parameters: it keeps a square matrix, which is then 200 MB
PATIENCE = 10  # iterations in a row without a lower cost

# The result's status and message.
SMALL_GRADIENT = 0, "Converged: no entry of the gradient is above tol."
AT_ROUNDING = 0, "Converged: no step lowers the cost any further."
OUT_OF_ITERATIONS = 1, "Stopped after max_iter iterations."
NOT_REPEATABLE = 2, "Stopped: cost() varies at the same point. Call model.eval(), and use fixed data."
UNBOUNDED = 2, "Stopped: the cost falls without limit. Is a sign wrong?"
NOT_FINITE = 3, "Stopped: the cost or its gradient became NaN or inf. The best finite point is kept."
BAD_START = 3, "Stopped: the cost or its gradient is NaN or inf at the start, so no point is finite."
STOPPED = 99, "Stopped: the callback raised StopIteration."


class Stop(Exception):
    """Ends a run, also from inside SciPy's loop. Its argument is the status with its message."""


@dataclass
class Run:
    """One call of `minimize`: its history, and its reasons to stop."""

    objective: Objective
    max_iter: int
    tol: float
    callback: Callback | None
    history: list[float]  # the cost at the start, and after each iteration
    clean_until: int = 0  # how many evaluations had been NaN or inf when the cost last fell

    def check(self) -> None:
        """Raises `Stop` if there is a reason to stop."""
        history = self.history
        if history[0] == math.inf:
            raise Stop(BAD_START)
        if np.abs(self.objective.best.gradient).max() <= self.tol:
            raise Stop(SMALL_GRADIENT)
        if len(history) > PATIENCE and history[-1] == history[-1 - PATIENCE]:
            raise Stop(self.reason_for_no_progress())
        if len(history) > self.max_iter:
            raise Stop(OUT_OF_ITERATIONS)

    def reason_for_no_progress(self) -> tuple[int, str]:
        """Why no step lowers the cost."""
        best = self.objective.best
        if best.cost < -1e30 < self.history[0]:
            return UNBOUNDED
        again, _ = self.objective(best.x)  # if this is not finite, it counts as a failure too
        if self.objective.failures > self.clean_until:
            return NOT_FINITE
        rounding = 1e-5 * (abs(best.cost) + abs(self.history[0]))
        return AT_ROUNDING if abs(again - best.cost) <= rounding else NOT_REPEATABLE

    def progress(self, **more: object) -> OptimizeResult:
        import scipy.optimize

        return scipy.optimize.OptimizeResult(fun=self.history[-1], nit=len(self.history) - 1, **more)

    def end_iteration(self) -> None:
        """Records the cost and calls the callback. Raises `Stop` if there is a reason to stop."""
        best = self.objective.best
        self.history.append(best.cost)
        if self.callback is not None:
            self.objective.load(best.x)
            try:
                self.callback(self.progress())
            except StopIteration:
                raise Stop(STOPPED) from None
        self.check()
        if best.cost < self.history[-2]:
            self.clean_until = self.objective.failures

    def solve(self, method: str, history_size: int) -> tuple[int, str]:
        """Iterates until there is a reason to stop, and returns that."""
        limited = functools.partial(lbfgs.Memory, min(history_size, self.max_iter))
        new_memory = lbfgs.FullMemory if method == "BFGS" else limited
        try:
            self.check()
            # SciPy's steps can be too short to change a rounded parameter, so L-BFGS continues after CG.
            if method == "CG":
                self.conjugate_gradients()
            for _ in lbfgs.iterations(self.objective, self.objective.best, new_memory):
                self.end_iteration()
        except Stop as stop:
            return stop.args[0]
        return self.reason_for_no_progress()

    def conjugate_gradients(self) -> None:
        """Iterates until SciPy finds no lower cost."""
        import scipy.optimize

        like_x = self.objective.best.x

        def on_the_host(x: Array) -> tuple[float, Array]:
            cost, gradient = self.objective(np.array(x, like_x.dtype, like=like_x))
            return cost, on_host(gradient).astype(float)

        while True:  # when its line search fails, it starts again from the best point
            start = self.objective.best
            result = scipy.optimize.minimize(
                on_the_host,
                on_host(start.x).astype(float),
                method="CG",
                jac=True,
                callback=lambda _: self.end_iteration(),
                options={"maxiter": self.max_iter + 1, "gtol": 0},  # the reasons to stop are ours
            )
            if self.objective.best.cost == start.cost:
                return
            if not result.nit:
                self.end_iteration()


def minimize(
    cost: Callable[[], ArrayLike],
    params: Params,
    method: str = "L-BFGS",
    max_iter: int = 100,
    *,
    tol: float = 1e-9,
    history_size: int = 20,
    callback: Callback | None = None,
    jit: bool | None = False,
) -> OptimizeResult:
    """Minimises `cost()` by "L-BFGS", "CG" or "BFGS", and leaves the best point in `params`.

    That holds after an error or Ctrl-C too. Frozen parameters stay, and no `.grad` is touched. It stops
    early if no entry of the gradient exceeds `tol`, or no step lowers the cost. After each iteration
    `callback` gets `.nit` and `.fun`, and may raise StopIteration. The result's `history` is the cost at
    the start and after each iteration. `cost` runs through `tn.jit` only if you pass `jit=True`.

    >>> w = nn.Parameter([0.0, 0.0])
    >>> result = optim.minimize(lambda: np.sum((w - [1, 2]) ** 2), [w])
    >>> result.success, result.history[0], w.data
    (True, 5.0, array([1., 2.]))
    """
    if not callable(cost):
        raise TypeError("minimize needs a function that recomputes the cost: minimize(lambda: ..., params).")
    moving = [p for p in parameter_list(params, "minimize") if p.requires_grad and p.size]
    if not moving:
        raise ValueError("None of the parameters given to minimize has requires_grad=True.")
    name = str(method).upper().removesuffix("-B").replace("LBFGS", "L-BFGS")
    if name not in ("L-BFGS", "CG", "BFGS"):
        raise ValueError(f'The method must be "L-BFGS", "CG" or "BFGS", not {method!r}.')
    if max_iter < 0 or history_size < 1:
        raise ValueError(
            f"max_iter must be 0 or more and history_size 1 or more, not {max_iter} and {history_size}."
        )
    objective = Objective(cost, moving)
    if name == "BFGS" and (size := objective.best.x.size) > BFGS_LIMIT:
        raise ValueError(f'BFGS takes up to {BFGS_LIMIT:,} parameters, not {size:,}. Write method="L-BFGS".')
    try:
        # A trial step may overflow: the search then tries a shorter one.
        with np.errstate(all="ignore"), objective.between_evaluations:
            first_cost, _ = objective(objective.best.x)
            if jit:
                objective.compile()
            run = Run(objective, max_iter, tol, callback, [first_cost])
            status, message = run.solve(name, history_size)
    finally:
        best = objective.best
        objective.load(best.x)
    run.history[-1] = best.cost  # a search that failed may still have found a lower point
    return run.progress(
        x=on_host(best.x),
        jac=on_host(best.gradient),
        nfev=objective.evaluations,
        njev=objective.evaluations,
        status=status,
        success=status == 0,
        message=message,
        history=run.history,
    )
