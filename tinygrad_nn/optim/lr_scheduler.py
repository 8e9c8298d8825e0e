"""Learning-rate schedules, with PyTorch's names and numbers. Call `step()` after the optimiser's.

>>> opt = optim.SGD(nn.Linear(2, 1).parameters(), lr=1.0)
>>> schedule = optim.lr_scheduler.ExponentialLR(opt, 0.5)
>>> schedule.step()
>>> schedule.get_last_lr()
[0.5]
"""

import bisect
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, SupportsFloat, TypeVar

from .optimizer import Optimizer
from .schedule import LRScheduler, require

__all__ = [
    "ConstantLR",
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]
T = TypeVar("T")
Factor = Callable[[int], float]  # on the first rate, given the step


def for_each_group(schedule: LRScheduler, optimizer: Optimizer, name: str, given: T | Iterable[T]) -> list[T]:
    """A setting that was given once, or once for each group of parameters."""
    groups = len(optimizer.param_groups)
    values = list(given) if isinstance(given, Iterable) else [given] * groups
    require(len(values) == groups, schedule, f"one {name}, or one for each of {groups} groups")
    return values


class LambdaLR(LRScheduler):
    """The first rate times `lr_lambda(step)`. A list gives each group a function of its own.

    >>> opt = optim.SGD(nn.Linear(2, 1).parameters(), lr=1.0)
    >>> optim.lr_scheduler.LambdaLR(opt, lambda step: min((step + 1) / 10, 1)).get_last_lr()
    [0.1]
    """

    def __init__(
        self, optimizer: Optimizer, lr_lambda: Factor | Iterable[Factor], last_epoch: int = -1
    ) -> None:
        self.lr_lambdas: list[Factor] = for_each_group(self, optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [
            lr * factor(self.last_epoch) for lr, factor in zip(self.base_lrs, self.lr_lambdas, strict=True)
        ]


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` steps.

    >>> opt = optim.SGD(nn.Linear(2, 1).parameters(), lr=1.0)
    >>> schedule = optim.lr_scheduler.StepLR(opt, step_size=30, gamma=0.1)
    """

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        require(step_size >= 1 and gamma >= 0, self, "a step_size of 1 or more, and a gamma of 0 or more")
        self.step_size = step_size
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma if self.last_epoch and self.last_epoch % self.step_size == 0 else 1)


class ExponentialLR(StepLR):
    """Multiplies the rate by `gamma` at every step.

    >>> opt = optim.SGD(nn.Linear(2, 1).parameters(), lr=1.0)
    >>> schedule = optim.lr_scheduler.ExponentialLR(opt, gamma=0.95)
    """

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        super().__init__(optimizer, 1, gamma, last_epoch)

    def _checked(self, state: Mapping[str, object]) -> Mapping[str, object]:
        return super()._checked({"step_size": 1, **state})


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each of the milestones.

    >>> opt = optim.SGD(nn.Linear(2, 1).parameters(), lr=1.0)
    >>> schedule = optim.lr_scheduler.MultiStepLR(opt, milestones=[30, 80])
    """

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        require(gamma >= 0, self, "a gamma of 0 or more")
        self.milestones = list(milestones)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        # Our state holds a list of the milestones, and PyTorch's holds their counts.
        return self._scaled(self.gamma ** Counter(self.milestones)[self.last_epoch])


class LinearLR(LRScheduler):
    """Warm-up: a factor on the rate goes evenly from `start_factor` to `end_factor`, and stays there.

    >>> opt = optim.SGD(nn.Linear(2, 1).parameters(), lr=1.0)
    >>> optim.lr_scheduler.LinearLR(opt, start_factor=0.1, total_iters=100).get_last_lr()
    [0.1]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        require(
            0 < start_factor <= 1 and 0 <= end_factor <= 1,
            self,
            "a start_factor in (0, 1] and an end_factor in [0, 1]",
        )
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, step: int) -> float:
        return self.start_factor + (self.end_factor - self.start_factor) * step / max(self.total_iters, 1)

    def get_lr(self) -> list[float]:
        step = self.last_epoch
        if step > self.total_iters:
            return self.get_last_lr()
        return self._scaled(self._factor(step) / (self._factor(step - 1) if step else 1))


class ConstantLR(LinearLR):
    """Warm-up: the rate is multiplied by `factor` for the first `total_iters` steps.

    >>> opt = optim.SGD(nn.Linear(2, 1).parameters(), lr=1.0)
    >>> optim.lr_scheduler.ConstantLR(opt, factor=0.5).get_last_lr()
    [0.5]
    """

    def __init__(
        self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer, factor, 1.0, total_iters, last_epoch)

    def _factor(self, step: int) -> float:
        return self.start_factor if step < max(self.total_iters, 1) else 1.0

    def _checked(self, state: Mapping[str, object]) -> Mapping[str, object]:
        if "factor" in state:
            state = {**state, "start_factor": state["factor"], "end_factor": 1.0}
        return super()._checked(state)


class CosineAnnealingLR(LRScheduler):
    """Follows half a cosine down to `eta_min` in `T_max` steps. Beyond that it rises again.

    >>> opt = optim.SGD(nn.Linear(2, 1).parameters(), lr=1.0)
    >>> schedule = optim.lr_scheduler.CosineAnnealingLR(opt, T_max=1000)
    """

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        require(T_max >= 1, self, "a T_max of 1 or more")
        self.T_max = T_max
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step = self.last_epoch
        now, before = (math.cos(math.pi / 2 * t / self.T_max) ** 2 for t in (step, max(step - 1, 0)))
        if (step - 1) % (2 * self.T_max) == self.T_max and step:  # at the minimum, the ratio below is 0/0
            return [
                lr + (base - self.eta_min) * now
                for lr, base in zip(self.get_last_lr(), self.base_lrs, strict=True)
            ]
        return [self.eta_min + (lr - self.eta_min) * now / before for lr in self.get_last_lr()]


class SequentialLR(LRScheduler):
    """One schedule after another, each starting from its beginning at a milestone: warm-up, then decay.

    >>> from tinygrad_nn.optim.lr_scheduler import CosineAnnealingLR, LinearLR, SequentialLR
    >>> opt = optim.SGD(nn.Linear(2, 1).parameters(), lr=1.0)
    >>> stages = [LinearLR(opt, 0.1, total_iters=10), CosineAnnealingLR(opt, 90)]
    >>> SequentialLR(opt, stages, milestones=[10]).get_last_lr()
    [0.1]
    """

    _not_saved = ("optimizer", "base_lrs", "_schedulers")  # the schedules inside save their own

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int]
    ) -> None:
        require(len(schedulers) == len(milestones) + 1, self, "one milestone fewer than it has schedules")
        require(list(milestones) == sorted(milestones), self, "its milestones in ascending order")
        require(all(s.optimizer is optimizer for s in schedulers), self, "schedules of the same optimiser")
        needs_metric = any(isinstance(s, ReduceLROnPlateau) for s in schedulers)
        require(
            not needs_metric, self, "schedules that step without a metric. Step ReduceLROnPlateau separately"
        )
        self._schedulers = list(schedulers)
        self._milestones = list(milestones)
        super().__init__(optimizer)

    def step(self) -> None:
        self.last_epoch += 1
        current = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in (0, *self._milestones):  # it starts from its beginning
            current._set(current.base_lrs)
            current.last_epoch = -1
        current.step()

    def state_dict(self) -> dict[str, object]:
        return super().state_dict() | {"_schedulers": [stage.state_dict() for stage in self._schedulers]}

    def _checked(self, state: Mapping[str, Any]) -> Mapping[str, Any]:
        inner = state.get("_schedulers", ())
        require(len(inner) == len(self._schedulers), self, "a state with as many schedules inside")
        for stage, its_state in zip(self._schedulers, inner, strict=True):
            stage._checked(its_state)
        return super()._checked(state)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        for stage, its_state in zip(self._schedulers, self._checked(state_dict)["_schedulers"], strict=True):
            stage.load_state_dict(its_state)
        super().load_state_dict(state_dict)


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once the metric has not improved for more than `patience` steps.

    It must improve by more than `threshold`: a fraction of the best value ("rel"), or an amount ("abs").

    >>> opt = optim.SGD(nn.Linear(2, 1).parameters(), lr=1.0)
    >>> schedule = optim.lr_scheduler.ReduceLROnPlateau(opt, patience=1)
    >>> for validation_loss in [3.0, 2.0, 2.1, 2.0]:
    ...     schedule.step(validation_loss)
    >>> schedule.get_last_lr()
    [0.1]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        require(mode in ("min", "max"), self, 'the mode "min" or "max"')
        require(threshold_mode in ("rel", "abs"), self, 'the threshold_mode "rel" or "abs"')
        require(0 <= factor < 1, self, "a factor of 0 or more, and below 1")
        self.mode, self.factor, self.patience, self.cooldown, self.eps = mode, factor, patience, cooldown, eps
        self.threshold = threshold
        self.threshold_mode = threshold_mode
        self.best = math.inf if mode == "min" else -math.inf
        self.num_bad_epochs = self.cooldown_counter = 0
        self._attach(optimizer, 0)
        self.min_lrs: list[float] = for_each_group(self, optimizer, "min_lr", min_lr)

    def _is_improvement(self, value: float) -> bool:
        scale = abs(self.best) if self.threshold_mode == "rel" and math.isfinite(self.best) else 1
        return (self.best - value if self.mode == "min" else value - self.best) > self.threshold * scale

    def step(self, metrics: SupportsFloat) -> None:  # type: ignore[override]
        value = metrics.item() if hasattr(metrics, "item") else float(metrics)
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self._is_improvement(value):
            self.best = value
            self.num_bad_epochs = 0
        if self.cooldown_counter:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter = self.cooldown
            self.num_bad_epochs = 0
            self._set(list(map(self._lowered, self.get_last_lr(), self.min_lrs)))

    def _lowered(self, lr: float, least: float) -> float:
        lowered = max(lr * self.factor, least)
        return lowered if lr - lowered > self.eps else lr
