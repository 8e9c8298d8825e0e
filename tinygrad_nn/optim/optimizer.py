"""What all optimisers share: groups of parameters, their state, and the step.

An optimiser writes its update once, in two parts. `coefficients` is Python arithmetic on the settings
and the step count. `update` is array arithmetic, which runs in place on NumPy's or CuPy's arrays, and on
Tensors while `tn.jit` records it. Then the learning rate and the step count are Tensors too, so that a
new value compiles nothing: `coefficients` may compute with those two, but never branch on them.
"""

import copy
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from ..engine import Array, Tensor, as_tensor, current_mode, no_grad
from ..ops.updating import update_entries
from ..ops.views import editable

SMALL = 4096  # entries of a parameter, up to which a fast form of its update could gain nothing
Group = dict[str, Any]
Coefficients = tuple[Any, ...]  # numbers, or None to switch a term off
FRACTIONS = {"alpha", "betas", "rho"}  # the settings that must be below 1
NOT_NEGATIVE = FRACTIONS | {
    "dampening", "eps", "initial_accumulator_value", "lr", "lr_decay", "momentum", "weight_decay",
}  # fmt: skip


class State(Tensor):
    """A running average. Unlike on a plain Tensor, `+=` changes it in place even if it is 0-d."""


def working_dtype(p: Tensor) -> np.dtype:
    """The dtype of p's state and updates. In float16, eps and the squares of small gradients would be 0."""
    return np.promote_types(p._array.dtype, np.float32)


def parameter_list(params: Any, what: str) -> list[Tensor]:
    """The distinct tensors in `params`, which must all be leaves."""
    if hasattr(params, "parameters"):
        params = params.parameters()
    if isinstance(params, set | frozenset):
        raise TypeError(f"{what} needs its parameters in a fixed order, and a set has none. Pass a list.")
    if isinstance(params, Tensor | np.ndarray):
        params = [params]
    if callable(params):
        raise TypeError(f"{what} was given a function for its parameters. Call it: model.parameters().")
    found = list(params.values() if isinstance(params, Mapping) else params)
    found = [p[1] if isinstance(p, tuple) and len(p) == 2 and isinstance(p[0], str) else p for p in found]
    for p in found:
        if not isinstance(p, Tensor):
            raise TypeError(
                f"{what} changes Tensors, but was given a {type(p).__name__}. Pass model.parameters(), or "
                "a list of tensors made with requires_grad=True."
            )
        if p._is_computed():
            raise ValueError(
                f"{what} was given a tensor that was computed from others, so it has no values of its own to "
                "change. Do the arithmetic first: tn.Tensor(0.01 * values, requires_grad=True)."
            )
    if not found:
        raise ValueError(
            f"{what} was given no parameters. model.parameters() can be iterated only once, so call "
            "it again for each use."
        )
    return list(dict.fromkeys(found))


class Optimizer:
    """The base of the optimisers. `params` holds tensors, or dicts of "params" and their own settings.

    >>> W, b = nn.Linear(2, 1).parameters()
    >>> opt = optim.SGD([{"params": [W]}, {"params": [b], "lr": 0.5}], lr=0.1)
    >>> [group["lr"] for group in opt.param_groups]
    [0.1, 0.5]
    """

    varying = ("lr", "step")  # tells tn.jit which numbers change from step to step

    def __init__(self, params: Any, defaults: Group) -> None:
        self.defaults = defaults
        self.param_groups: list[Group] = []
        self.state: dict[Tensor, dict[str, Any]] = defaultdict(dict)
        params = list(params) if isinstance(params, tuple | Iterator) else params
        grouped = isinstance(params, list) and any(isinstance(entry, dict) for entry in params)
        for group in params if grouped else [{"params": params}]:
            self.add_param_group(group)
        # A frozen Parameter may be unfrozen later.
        if all(type(p) is Tensor and not p.requires_grad for p in self._parameters()):
            raise ValueError(
                f"{type(self).__name__} can update none of these tensors. Make them with requires_grad=True."
            )

    def _parameters(self) -> list[Tensor]:
        return [p for group in self.param_groups for p in group["params"]]

    def averages(self, group: Group) -> tuple[str, ...]:
        """The names of the running averages that each parameter needs. They start at zero.

        >>> opt = optim.Adam([nn.Parameter([1.0])])
        >>> opt.averages(opt.param_groups[0])
        ('exp_avg', 'exp_avg_sq')
        """
        return ()

    def coefficients(self, group: Group, step: int) -> Coefficients:
        """The numbers that `update` needs at this step, which counts from 1.

        >>> class Annealed(optim.Optimizer):
        ...     def coefficients(self, group, step):
        ...         return (group["lr"] / step,)
        >>> Annealed([nn.Parameter([1.0])], {"lr": 1.0}).coefficients({"lr": 1.0}, 4)
        (0.25,)
        """
        raise NotImplementedError

    def update(self, p: Array, g: Array, averages: Sequence[Array], coefficients: Any) -> None:
        """Changes a whole parameter p and its averages in place, and does not change g.

        >>> class SignDescent(optim.Optimizer):
        ...     def coefficients(self, group, step):
        ...         return (group["lr"],)
        ...
        ...     def update(self, p, g, averages, coefficients):
        ...         p -= coefficients[0] * np.sign(g)
        >>> opt = SignDescent([w := nn.Parameter([1.0])], {"lr": 0.25})
        >>> (w**2).sum().backward()
        >>> opt.step()
        >>> w.data
        array([0.75])
        """
        raise NotImplementedError

    def check(self, group: Group) -> None:
        """Raises an error for invalid settings.

        >>> optim.SGD([nn.Parameter([1.0])], lr=-1)
        Traceback (most recent call last):
        ValueError: SGD's lr must be a finite number, 0 or more, not -1.
        """
        for name in sorted(NOT_NEGATIVE & self.defaults.keys()):
            values = np.ravel(group[name])
            limit = 1 if name in FRACTIONS else np.inf
            if values.dtype.kind not in "fiub" or not all(0 <= x < limit for x in values):
                allowed = "at least 0 and below 1" if limit == 1 else "a finite number, 0 or more"
                raise ValueError(f"{type(self).__name__}'s {name} must be {allowed}, not {group[name]!r}.")

    def add_param_group(self, param_group: Group) -> None:
        """Adds parameters, with any settings of their own.

        >>> opt = optim.SGD([nn.Parameter([1.0])], lr=0.1)
        >>> opt.add_param_group({"params": [nn.Parameter([2.0])], "lr": 0.5})
        >>> len(opt.param_groups)
        2
        """
        name = type(self).__name__
        if not isinstance(param_group, dict) or "params" not in param_group:
            raise TypeError(f'A group for {name} is a dict such as {{"params": [...], "lr": 0.1}}.')
        if unknown := param_group.keys() - {"params", "name", "initial_lr", *self.defaults}:
            raise TypeError(f"{name} has no setting {min(unknown)!r}. Choose from {list(self.defaults)}.")
        group = self.defaults | param_group | {"params": parameter_list(param_group["params"], name)}
        if not set(self._parameters()).isdisjoint(group["params"]):
            raise ValueError("A parameter is in two groups, so its settings are unclear. Keep it in one.")
        self.check(group)
        self.param_groups.append(group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clears the gradients, which otherwise add up from one `backward` to the next.

        >>> opt = optim.SGD([w := nn.Parameter([1.0])])
        >>> w.sum().backward()
        >>> opt.zero_grad()
        >>> print(w.grad)
        None
        """
        for p in self._parameters():
            p.grad = None if set_to_none or p.grad is None else 0

    def step(self, closure: Any = None) -> Any:
        """Updates each parameter that has a gradient. It first calls `closure`, and returns its result.

        >>> opt = optim.SGD([w := nn.Parameter([1.0])], lr=0.25)
        >>> w.sum().backward()
        >>> opt.step()
        >>> w.data
        array([0.75])
        """
        loss = None if closure is None else closure()
        is_interpreted = current_mode().interpreter is not None
        for group in self.param_groups:
            names = self.averages(group)
            known_step = None
            for p in group["params"]:
                if p._node is None or (g := p.grad) is None:
                    continue
                state = self._state_of(p, names)
                step = state["step"] = state["step"] + 1
                if is_interpreted or step != known_step:
                    coefficients = self.coefficients(group, step)
                    known_step = step
                self._apply(coefficients, editable(p), g, *[editable(state[name]) for name in names])
        return loss

    def _apply(self, coefficients: Coefficients, p: Array, g: Array, *averages: Array) -> None:
        if p.dtype.char == "e":  # float16 is updated in float32, and rounded once
            with no_grad():
                wide = State(p, dtype=np.float32) if isinstance(p, Tensor) else p.astype(np.float32)
                self._apply(coefficients, wide, g.astype(np.float32), *averages)
                p[...] = wide
        elif isinstance(p, Tensor):
            with no_grad():
                self.update(p, as_tensor(g), averages, coefficients)
        elif p.ndim == 0:  # NumPy would make scalars of the temporaries, which cannot be written to
            self.update(p[None], g[None], [average[None] for average in averages], coefficients)
        elif p.size > SMALL and str(self.update.__module__).startswith(f"{__package__}."):
            update_entries(self.update, coefficients, p, g, averages)
        else:  # a user's rule may use the whole parameter, as a norm does, or read state that changes
            self.update(p, g, averages, coefficients)

    def _prepare_to_record(self) -> None:
        """Makes now the state that `step` would make when it first needs it."""
        for group in self.param_groups:
            for p in group["params"]:
                if p.requires_grad and type(self).update is not Optimizer.update:
                    self._state_of(p, self.averages(group))

    def _state_of(self, p: Tensor, names: tuple[str, ...]) -> dict[str, Any]:
        """A parameter's state, which follows it to another dtype or device."""
        state, values, dtype = self.state[p], p._array, working_dtype(p)
        state.setdefault("step", 0)
        for name in names:
            if name not in state:
                state[name] = State(np.zeros_like(values, dtype))
            elif (held := state[name]._array).dtype != dtype or (
                type(held) is not type(values) and state[name].device != p.device
            ):
                state[name] = placed_like(p, state[name].numpy())
        return state

    def to(self, device: str) -> Self:
        """Moves the state to a device now. It would follow its parameters there at the next step.

        >>> opt = optim.Adam([nn.Parameter([1.0])]).to("cpu")
        """
        for state in self.state.values():
            state |= {name: State(x.to(device)) for name, x in state.items() if isinstance(x, State)}
        return self

    def state_dict(self) -> dict[str, Any]:
        """A copy of the settings and the state, laid out as PyTorch's is.

        >>> list(optim.Adam([nn.Parameter([1.0])]).state_dict())
        ['state', 'param_groups']
        """
        numbers = {p: i for i, p in enumerate(self._parameters())}
        groups = [group | {"params": [numbers[p] for p in group["params"]]} for group in self.param_groups]
        state = {
            i: {
                name: x.numpy() if isinstance(x, Tensor) else copy.deepcopy(x)
                for name, x in self.state[p].items()
            }
            for p, i in numbers.items()
            if self.state.get(p) and self.state[p].get("step") != 0
        }
        return {"state": state, "param_groups": copy.deepcopy(groups)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resumes from a `state_dict`, ours or PyTorch's. If any of it does not fit, nothing changes.

        >>> opt = optim.SGD([w := nn.Parameter([1.0])])
        >>> opt.load_state_dict(optim.SGD([w], lr=0.5).state_dict())
        >>> opt.param_groups[0]["lr"]
        0.5
        """
        try:
            groups, self.state = self._read_state(state_dict)
        except ValueError as error:
            raise ValueError(
                f"This state does not fit the {type(self).__name__}, which is left as it was: {error} "
                "Build the model and the optimiser as they were when it was saved."
            ) from None
        for group, settings in zip(self.param_groups, groups, strict=True):
            group.pop("initial_lr", None)  # it belongs to the rate that is being replaced
            group.update(settings)

    def _read_state(self, saved: Mapping[str, Any]) -> tuple[list[Group], dict[Tensor, dict[str, Any]]]:
        if not isinstance(saved, Mapping) or not {"state", "param_groups"} <= saved.keys():
            raise ValueError('an optimiser\'s state is a dict of "state" and "param_groups".')
        there, here = (
            [len(g["params"]) for g in each] for each in (saved["param_groups"], self.param_groups)
        )
        if there != here:
            raise ValueError(f"its groups hold {there} parameters, and the optimiser's hold {here}.")
        groups = []
        state: dict[Tensor, dict[str, Any]] = defaultdict(dict)
        for group, own in zip(saved["param_groups"], self.param_groups, strict=True):
            if lacking := self.defaults.keys() - group.keys():
                raise ValueError(f"it lacks {min(lacking)!r}, so it is from another kind of optimiser.")
            self.check(group)
            groups.append(copy.deepcopy(group) | {"params": own["params"]})
            for number, p in zip(group["params"], own["params"], strict=True):
                if entries := saved["state"].get(number):
                    names = self.averages(group)
                    state[p] = {name: copy.deepcopy(x) for name, x in entries.items() if name not in names}
                    if names or "step" in entries:  # PyTorch's SGD keeps no count
                        state[p]["step"] = int(entries.get("step", 1))
                    for name in names:
                        if (shape := np.shape(entries.get(name))) != p.shape or name not in entries:
                            found = f"has shape {tuple(shape)}" if name in entries else "is missing"
                            raise ValueError(f"{name} of parameter {number}, of shape {p.shape}, {found}.")
                        state[p][name] = placed_like(p, np.asarray(entries[name]))
        return groups, state

    def __repr__(self) -> str:
        def described(group: Group) -> str:
            settings = ", ".join(f"{name}={group[name]!r}" for name in self.defaults)
            return f"{sum(p.size for p in group['params']):,} parameters, {settings}"

        return f"{type(self).__name__}({'; '.join(map(described, self.param_groups))})"


def placed_like(p: Tensor, values: Array) -> State:
    return State(Tensor(values).to(p.device), dtype=working_dtype(p))
