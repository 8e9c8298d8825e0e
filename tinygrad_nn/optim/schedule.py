"""What all learning-rate schedules share: stepping, saving and loading."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from .optimizer import Optimizer


def require(holds: bool, schedule: object, rule: str) -> None:
    if not holds:
        raise ValueError(f"{type(schedule).__name__} needs {rule}.")


class LRScheduler:
    """The base of the schedules. `get_lr` gives each group's rate at step `last_epoch`.

    Most work from the current rate, so that two schedules on one optimiser multiply. To resume without a
    `state_dict`, load the optimiser's state as it was after n calls of `step`, and pass `last_epoch=n - 1`.

    >>> class Halving(optim.lr_scheduler.LRScheduler):
    ...     def get_lr(self):
    ...         return [lr / 2**self.last_epoch for lr in self.base_lrs]
    """

    _not_saved: tuple[str, ...] = ("optimizer", "lr_lambdas")

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer, last_epoch)
        if last_epoch != -1:
            was_scheduled = all("initial_lr" in group for group in optimizer.param_groups)
            require(was_scheduled, self, "the optimiser's saved state to resume from last_epoch")
        self.base_lrs: list[Any] = [g.setdefault("initial_lr", g["lr"]) for g in optimizer.param_groups]
        rates = self.get_last_lr()
        self.step()
        # If asking again gives other rates, get_lr works from the current ones, which already had this step.
        if last_epoch != -1 and list(self.get_lr()) != self.get_last_lr():
            self._set(rates)

    def _attach(self, optimizer: Optimizer, last_epoch: int) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(self).__name__} takes an optimiser, not a {type(optimizer).__name__}.")
        self.optimizer = optimizer
        self.last_epoch = last_epoch

    def get_lr(self) -> list[float]:
        """The rates that the groups should have now.

        >>> opt = optim.SGD(nn.Linear(2, 1).parameters(), lr=1.0)
        >>> optim.lr_scheduler.LambdaLR(opt, lambda step: 1 / (4 + step)).get_lr()
        [0.25]
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method get_lr(self).")

    def get_last_lr(self) -> list[float]:
        """The rates that the groups have.

        >>> opt = optim.SGD(nn.Linear(2, 1).parameters(), lr=1.0)
        >>> optim.lr_scheduler.ConstantLR(opt, 0.5).get_last_lr()
        [0.5]
        """
        return [group["lr"] for group in self.optimizer.param_groups]

    def _set(self, rates: Sequence[float]) -> None:
        fits = len(rates) == len(self.optimizer.param_groups)
        require(fits, self, "to be made after the optimiser's last add_param_group")
        for group, lr in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = lr

    def _scaled(self, factor: float) -> list[float]:
        return [lr * factor for lr in self.get_last_lr()]

    def step(self) -> None:
        """Advances by one step or epoch.

        >>> opt = optim.SGD(nn.Linear(2, 1).parameters(), lr=1.0)
        >>> optim.lr_scheduler.ExponentialLR(opt, 0.5).step()
        >>> opt.param_groups[0]["lr"]
        0.5
        """
        self.last_epoch += 1
        self._set(self.get_lr())

    def _saved(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name not in self._not_saved}

    def state_dict(self) -> dict[str, Any]:
        """A copy of its settings, its step and the current rates. Functions are left out.

        >>> opt = optim.SGD(nn.Linear(2, 1).parameters(), lr=1.0)
        >>> optim.lr_scheduler.StepLR(opt, 30).state_dict()["step_size"]
        30
        """
        return copy.deepcopy(self._saved() | {"_last_lr": self.get_last_lr()})

    def _checked(self, state: Mapping[str, Any]) -> Mapping[str, Any]:
        """The state, if it fits. A subclass first fills in what PyTorch saves under other names."""
        lacking = {*self._saved(), "_last_lr"} - state.keys()
        require(
            not lacking, self, f"a state from the same kind of schedule, but this one lacks {sorted(lacking)}"
        )
        fits = len(state["_last_lr"]) == len(self.optimizer.param_groups)
        require(fits, self, "a state with as many parameter groups")
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resumes from a `state_dict`, ours or PyTorch's, and sets the optimiser's rates to match.

        >>> opt = optim.SGD(nn.Linear(2, 1).parameters(), lr=1.0)
        >>> schedule = optim.lr_scheduler.ExponentialLR(opt, 0.5)
        >>> saved = schedule.state_dict()
        >>> schedule.step()
        >>> schedule.load_state_dict(saved)
        >>> schedule.get_last_lr()
        [1.0]
        """
        state = self._checked(state_dict)
        for name in self._saved():
            setattr(self, name, copy.deepcopy(state[name]))
        self._set(state["_last_lr"])
