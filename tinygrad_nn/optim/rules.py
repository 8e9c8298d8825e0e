"""The update rules, with PyTorch's arguments and arithmetic."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..engine import Array, Tensor
from .optimizer import Coefficients, Group, Optimizer
from .params import Params


def common_coefficients(group: Group) -> Coefficients:
    """The gradient's sign, the weight decay and the learning rate, which every rule has."""
    # A Python number if it can be: NumPy's float64 would make float32 arithmetic slow.
    lr = group["lr"] if isinstance(group["lr"], Tensor) else float(group["lr"])
    return -1.0 if group["maximize"] else None, float(group["weight_decay"]) or None, lr


def effective_gradient(p: Array, g: Array, sign: float | None, decay: float | None) -> Array:
    """The gradient to descend: negated for `maximize`, and with the weight decay added."""
    g = g if sign is None else g * sign
    return g if decay is None else g + decay * p


def accumulate(average: Array, factor: float | Tensor, term: Array) -> Array:
    """average ← factor · average + term, in place."""
    average *= factor
    average += term
    return average


class SGD(Optimizer):
    """Gradient descent, with momentum if asked: v ← momentum · v + g, then p ← p − lr · v.

    >>> w = nn.Parameter([1.0])
    >>> opt = optim.SGD([w], lr=0.25, momentum=0.9)
    >>> (w**2).sum().backward()
    >>> opt.step()
    >>> w.data
    array([0.5])
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            dict(
                lr=lr,
                momentum=momentum,
                dampening=dampening,
                weight_decay=weight_decay,
                nesterov=nesterov,
                maximize=maximize,
            ),
        )

    def check(self, group: Group) -> None:
        super().check(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("Nesterov's method needs a momentum above 0, and no dampening.")

    def averages(self, group: Group) -> tuple[str, ...]:
        return ("momentum_buffer",) if group["momentum"] else ()

    def coefficients(self, group: Group, step: int) -> Coefficients:
        momentum = float(group["momentum"])
        dampening = float(group["dampening"])
        weight = 1 - dampening * (1 - 0.0 ** (step - 1)) if dampening else None  # 1 at the first step
        look_ahead = momentum if group["nesterov"] else None
        return *common_coefficients(group), momentum, weight, look_ahead

    def update(self, p: Array, g: Array, averages: Sequence[Array], coefficients: Coefficients) -> None:
        sign, decay, lr, momentum, weight, look_ahead = coefficients
        g = effective_gradient(p, g, sign, decay)
        if averages:
            velocity = accumulate(averages[0], momentum, g if weight is None else weight * g)
            g = velocity if look_ahead is None else g + look_ahead * velocity
        p -= lr * g


class Adam(Optimizer):
    """Steps by the gradient's running mean, divided by its running root mean square.

    >>> w = nn.Parameter([1.0])
    >>> opt = optim.Adam([w], lr=0.25)
    >>> (w**2).sum().backward()
    >>> opt.step()
    >>> w.data
    array([0.75])
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(
            params,
            dict(
                lr=lr,
                betas=betas,
                eps=eps,
                weight_decay=weight_decay,
                amsgrad=amsgrad,
                maximize=maximize,
                decoupled_weight_decay=decoupled_weight_decay,
            ),
        )

    def check(self, group: Group) -> None:
        super().check(group)
        if np.shape(group["betas"]) != (2,):
            raise ValueError(f"betas must be a pair such as (0.9, 0.999), not {group['betas']}.")

    def averages(self, group: Group) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq", "max_exp_avg_sq") if group["amsgrad"] else ("exp_avg", "exp_avg_sq")

    def coefficients(self, group: Group, step: int) -> Coefficients:
        sign, decay, lr = common_coefficients(group)
        beta1, beta2 = map(float, group["betas"])
        shrink = None
        if decay and group["decoupled_weight_decay"]:
            decay, shrink = None, 1 - lr * decay
        # Both averages start at 0. The corrections for that are folded into the rate and eps.
        root = (1 - beta2**step) ** 0.5
        rate = lr * root / (1 - beta1**step)
        eps = float(group["eps"]) * root
        return sign, decay, shrink, beta1, 1 - beta1, beta2, 1 - beta2, rate, eps

    def update(self, p: Array, g: Array, averages: Sequence[Array], coefficients: Coefficients) -> None:
        sign, decay, shrink, beta1, weight1, beta2, weight2, rate, eps = coefficients
        g = effective_gradient(p, g, sign, decay)
        if shrink is not None:
            p *= shrink
        mean, square, *maximum = averages
        work = weight1 * g  # the one temporary
        accumulate(mean, beta1, work)
        np.square(g, out=work)
        work *= weight2
        accumulate(square, beta2, work)
        if maximum:  # AMSGrad
            square = np.maximum(maximum[0], square, out=maximum[0])
        np.sqrt(square, out=work)
        work += eps
        np.divide(mean, work, out=work)
        work *= rate
        p -= work


class AdamW(Adam):
    """Adam, with a weight decay that shrinks the parameters directly and not through the gradient.

    >>> optim.AdamW(nn.Linear(2, 1).parameters(), weight_decay=0.1)
    AdamW(3 parameters, lr=0.001, ...)
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize, decoupled_weight_decay=True
        )

    def load_state_dict(self, state_dict: Mapping[str, object]) -> None:
        super().load_state_dict(state_dict)
        for group in self.param_groups:  # Adam's state must not turn this into Adam
            group["decoupled_weight_decay"] = True


class RMSprop(Optimizer):
    """Divides the gradient by its running root mean square.

    >>> optim.RMSprop(nn.Linear(2, 1).parameters(), momentum=0.9)
    RMSprop(3 parameters, lr=0.01, ...)
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            dict(
                lr=lr,
                alpha=alpha,
                eps=eps,
                weight_decay=weight_decay,
                momentum=momentum,
                centered=centered,
                maximize=maximize,
            ),
        )

    def averages(self, group: Group) -> tuple[str, ...]:
        names = ("square_avg", "grad_avg") if group["centered"] else ("square_avg",)
        return (*names, "momentum_buffer") if group["momentum"] else names

    def coefficients(self, group: Group, step: int) -> Coefficients:
        alpha, eps, momentum = (float(group[name]) for name in ("alpha", "eps", "momentum"))
        mean_weight = 1 - alpha if group["centered"] else None
        return *common_coefficients(group), alpha, 1 - alpha, mean_weight, eps, momentum or None

    def update(self, p: Array, g: Array, averages: Sequence[Array], coefficients: Coefficients) -> None:
        sign, decay, lr, alpha, weight, mean_weight, eps, momentum = coefficients
        g = effective_gradient(p, g, sign, decay)
        square = accumulate(averages[0], alpha, weight * np.square(g))
        if mean_weight is not None:
            mean = accumulate(averages[1], alpha, mean_weight * g)
            square = np.maximum(square - mean * mean, 0)  # rounding can take a variance below 0
        change = g / (np.sqrt(square) + eps)
        if momentum is not None:
            change = accumulate(averages[-1], momentum, change)
        p -= lr * change
