"""Adagrad and Adadelta, with PyTorch's arguments and arithmetic."""

from collections.abc import Sequence

import numpy as np

from ..engine import Array
from .optimizer import Coefficients, Group, Optimizer
from .params import Params
from .rules import accumulate, common_coefficients, effective_gradient


class Adagrad(Optimizer):
    """Divides the gradient by the square root of the sum of all its squares so far.

    >>> w = tn.Tensor(1.0, requires_grad=True)
    >>> (5 * w).backward()
    >>> optim.Adagrad([w], lr=0.25).step()
    >>> round(w.item(), 6)
    0.75
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        settings = dict(
            lr=lr,
            lr_decay=lr_decay,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            eps=eps,
            maximize=maximize,
        )
        super().__init__(params, settings)

    def averages(self, group: Group) -> tuple[str, ...]:
        return ("sum",)

    def coefficients(self, group: Group, step: int) -> Coefficients:
        sign, decay, lr = common_coefficients(group)
        start = float(group["initial_accumulator_value"]) * 0.0 ** (step - 1)  # 0 after the first step
        return sign, decay, lr / (1 + (step - 1) * float(group["lr_decay"])), start, float(group["eps"])

    def update(self, p: Array, g: Array, averages: Sequence[Array], coefficients: Coefficients) -> None:
        sign, decay, lr, start, eps = coefficients
        g = effective_gradient(p, g, sign, decay)
        p -= lr * g / (np.sqrt(accumulate(averages[0], 1.0, g * g + start)) + eps)


class Adadelta(Optimizer):
    """Scales the gradient by the root mean square of the steps, divided by that of the gradients.

    >>> w = tn.Tensor(1.0, requires_grad=True)
    >>> (5 * w).backward()
    >>> optim.Adadelta([w]).step()
    >>> round(w.item(), 4)
    0.9968
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, dict(lr=lr, rho=rho, eps=eps, weight_decay=weight_decay, maximize=maximize))

    def averages(self, group: Group) -> tuple[str, ...]:
        return "square_avg", "acc_delta"

    def coefficients(self, group: Group, step: int) -> Coefficients:
        return *common_coefficients(group), float(group["rho"]), 1 - float(group["rho"]), float(group["eps"])

    def update(self, p: Array, g: Array, averages: Sequence[Array], coefficients: Coefficients) -> None:
        sign, decay, lr, rho, weight, eps = coefficients
        g = effective_gradient(p, g, sign, decay)
        squares, steps = averages
        change = g * np.sqrt((steps + eps) / (accumulate(squares, rho, weight * g * g) + eps))
        accumulate(steps, rho, weight * change * change)
        p -= lr * change
