"""Modules: objects that hold parameters and other modules as ordinary attributes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, ParamSpec, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..engine import WEIGHTS_REPAIR, Tensor, countdown, is_float
from ..trees import BRANCHES, children
from .parameter import Parameter, float_type
from .printing import describe
from .state import Mismatch, convert, load_into

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
T = TypeVar("T")


class HasForward(Protocol[P, R]):
    """Tells type checkers that calling a module takes and returns what its `forward` does."""

    def forward(self, *args: P.args, **kwargs: P.kwargs) -> R: ...


class Module:
    """A layer or a model. Give it parameters and modules as attributes, and a `forward` method.

    Those in a plain list, tuple or dict are found too.

    >>> class Scale(nn.Module):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.factor = nn.Parameter(2.0)
    ...     def forward(self, x):
    ...         return self.factor * x
    >>> Scale()(3.0)
    Tensor(6., requires_grad=True)
    """

    training = True
    _buffers: Mapping[str, bool] = {}  # whether each is saved; never changed in place

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What the module computes. Call the module itself, so that drawings can show the call.

        >>> nn.ReLU()(np.array([-1.0, 2.0]))
        array([0., 2.])
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method forward(self, x).")

    def __call__(self: HasForward[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        start = next(countdown)
        result: Any = self.forward(*args, **kwargs)
        for out in result if type(result) is tuple else (result,):
            if isinstance(out, Tensor) and (node := out._node) is not None and node.order < start:
                node.calls += ((self, start),)  # so that a drawing can fold this call into one box
        return result

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(vars(self).get(name), Parameter) and not isinstance(value, Parameter | None):
            raise TypeError(
                f"{type(self).__name__}.{name} is a parameter, and would no longer be trained or saved. "
                f"To set its values write .{name}.data = values, or assign an nn.Parameter. Neither "
                f"passes a gradient back to the values. {WEIGHTS_REPAIR}"
            )
        if name in self._buffers and not isinstance(value, Tensor | None):
            value = Tensor(value)
        super().__setattr__(name, value)

    def register_buffer(self, name: str, tensor: ArrayLike | None, persistent: bool = True) -> None:
        """Adds a tensor that moves with the module and is saved with it, but is not trained.

        >>> layer = nn.Module()
        >>> layer.register_buffer("mean", np.zeros(2))
        >>> layer.state_dict(), list(layer.parameters())
        ({'mean': array([0., 0.])}, [])
        """
        self._buffers = {**self._buffers, name: persistent}
        setattr(self, name, tensor)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """The same as assigning the attribute.

        >>> nn.Module().register_parameter("gain", nn.Parameter(1.0))
        """
        setattr(self, name, param)

    def add_module(self, name: str, module: Module | None) -> None:
        """The same as assigning the attribute.

        >>> nn.Sequential().add_module("head", nn.Linear(2, 3))
        """
        setattr(self, name, module)

    def _attributes(self) -> Mapping[Any, Any]:
        return vars(self)

    def _members(self, kind: type[T]) -> list[tuple[str, T]]:
        """The attributes of one type, then those in plain containers that have no other name."""
        attributes = self._attributes()
        direct = []
        plain = {}
        for name, value in attributes.items():
            if isinstance(value, kind):
                direct.append((str(name), value))
            elif isinstance(value, BRANCHES):
                plain[name] = value
        if not plain or not (nested := members(plain, kind)):
            return direct
        known = held_directly(self, set())
        return direct + [(name, value) for name, value in nested if id(value) not in known]

    def _children(self, ancestors: tuple[int, ...]) -> list[tuple[str, Module]]:
        """The modules directly inside this one, except for references back to an ancestor, given by id."""
        return [(name, child) for name, child in self._members(Module) if id(child) not in ancestors]

    def _walk(
        self, prefix: str, ancestors: tuple[int, ...] = (), inner_first: bool = False
    ) -> Iterator[tuple[str, Module]]:
        """Each module under every name that it has."""
        if not inner_first:
            yield prefix, self
        ancestors = (*ancestors, id(self))
        for name, child in self._children(ancestors):
            yield from child._walk(dotted(prefix, name), ancestors, inner_first)
        if inner_first:
            yield prefix, self

    def _own_buffers(self, saved_only: bool = False) -> list[tuple[str, Tensor]]:
        names = [name for name, saved in self._buffers.items() if saved or not saved_only]
        return [(name, buffer) for name in names if (buffer := getattr(self, name, None)) is not None]

    def _collect(
        self, own: Callable[[Module], Iterable[tuple[str, T]]], prefix: str = "", recurse: bool = True
    ) -> Iterator[tuple[str, T]]:
        """What `own` finds in each module, under its dotted name."""
        for path, module in self._walk(prefix) if recurse else [(prefix, self)]:
            for name, tensor in own(module):
                yield dotted(path, name), tensor

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly inside this one, with their names.

        >>> dict(nn.Sequential(nn.Tanh(), nn.ReLU()).named_children())
        {'0': Tanh(), '1': ReLU()}
        """
        return without_repeats(self._members(Module))

    def children(self) -> Iterator[Module]:
        """The modules directly inside this one.

        >>> list(nn.Sequential(nn.Tanh(), nn.ReLU()).children())
        [Tanh(), ReLU()]
        """
        return (child for _, child in self.named_children())

    def named_modules(self, *, prefix: str = "") -> Iterator[tuple[str, Module]]:
        """This module and all inside it, with their dotted names.

        >>> list(dict(nn.Sequential(nn.Sequential(nn.Tanh())).named_modules()))
        ['', '0', '0.0']
        """
        return without_repeats(self._walk(prefix))

    def modules(self) -> Iterator[Module]:
        """This module and all inside it.

        >>> len(list(nn.Sequential(nn.Tanh(), nn.ReLU()).modules()))
        3
        """
        return (module for _, module in self.named_modules())

    def named_parameters(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, with its dotted name.

        >>> {name: p.shape for name, p in nn.Sequential(nn.Linear(2, 3)).named_parameters()}
        {'0.weight': (3, 2), '0.bias': (3,)}
        """
        return without_repeats(self._collect(lambda module: module._members(Parameter), prefix, recurse))

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Each parameter once, frozen ones too.

        >>> sum(p.size for p in nn.Linear(2, 3).parameters())
        9
        """
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        """Each buffer once, with its dotted name.

        >>> list(dict(nn.BatchNorm1d(2).named_buffers()))
        ['running_mean', 'running_var', 'num_batches_tracked']
        """
        return without_repeats(self._collect(Module._own_buffers, prefix, recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each buffer once.

        >>> [buffer.shape for buffer in nn.BatchNorm1d(2).buffers()]
        [(2,), (2,), ()]
        """
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _saved(self) -> dict[str, Tensor]:
        return dict(self._collect(lambda module: module._members(Parameter) + module._own_buffers(True)))

    def state_dict(self) -> dict[str, NDArray[Any]]:
        """Copies of the parameters and buffers, as NumPy arrays under PyTorch's keys.

        >>> nn.LayerNorm(2, dtype=float).state_dict()
        {'weight': array([1., 1.]), 'bias': array([0., 0.])}
        """
        return {name: tensor.numpy() for name, tensor in self._saved().items()}

    def load_state_dict(self, state_dict: Mapping[str, ArrayLike], strict: bool = True) -> Mismatch:
        """Copies values in, from arrays, Tensors or PyTorch's tensors: all or, if any does not fit, none.

        >>> nn.Linear(2, 1).load_state_dict({"weight": [[1.0, 2.0]]}, strict=False)
        Mismatch(missing_keys=['bias'], unexpected_keys=[])
        """
        return load_into(self._saved(), state_dict, strict, type(self).__name__)

    def train(self, mode: bool = True) -> Self:
        """Switches dropout and batch statistics on, here and in every module inside.

        >>> nn.Dropout(1.0).train()(np.ones(2))
        array([0., 0.])
        """
        if self.training != mode:
            self.training = mode
        for child in self.children():
            if child.training != mode or self not in child.modules():  # a child may hold its parent
                child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`.

        >>> nn.Dropout(1.0).eval()(np.ones(2))
        array([1., 1.])
        """
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freezes or unfreezes every parameter. A frozen one loses its gradient, so no optimiser updates it.

        >>> nn.Linear(2, 3).requires_grad_(False)(np.ones(2)).requires_grad
        False
        """
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
            if not requires_grad:
                parameter.grad = None
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clears every parameter's gradient.

        >>> layer = nn.Linear(2, 1)
        >>> layer(np.ones(2)).backward()
        >>> layer.zero_grad()
        >>> print(layer.weight.grad)
        None
        """
        # This runs at every step, so it spends no time on names or order.
        waiting: list[Module | list | tuple | dict] = [self]
        seen = set()
        while waiting:
            if id(holder := waiting.pop()) not in seen:
                seen.add(id(holder))
                for value in contents(holder):
                    if isinstance(value, Parameter):
                        value.grad = None if set_to_none or value.grad is None else 0
                    elif isinstance(value, HOLDERS):
                        waiting.append(value)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Calls `fn` on every module, the innermost first.

        >>> net = nn.Sequential(nn.Tanh()).apply(lambda module: print(type(module).__name__))
        Tanh
        Sequential
        """
        for _, module in without_repeats(self._walk("", inner_first=True)):
            fn(module)
        return self

    def to(self, device: DTypeLike | None = None, dtype: DTypeLike | None = None) -> Self:
        """Moves the parameters and buffers in place: `to("cuda")`, `to(np.float64)`, or both.

        >>> nn.Linear(2, 3).to("cpu", np.float64).weight.dtype
        dtype('float64')
        """
        if device is not None and not str(device).startswith(("cpu", "cuda")):
            device, dtype = None, float_type(device)
        for tensor in (*self.parameters(), *self.buffers()):
            convert(tensor, device, float_type(dtype) if dtype and is_float(tensor) else tensor.dtype)
        return self

    def double(self) -> Self:
        """The same as `to(np.float64)`.

        >>> nn.Linear(2, 3).double().weight.dtype
        dtype('float64')
        """
        return self.to(np.float64)

    def float(self) -> Self:
        """The same as `to(np.float32)`.

        >>> nn.Linear(2, 3, dtype=float).float().weight.dtype
        dtype('float32')
        """
        return self.to(np.float32)

    def cpu(self) -> Self:
        """The same as `to("cpu")`.

        >>> nn.Linear(2, 3).cpu().weight.device
        'cpu'
        """
        return self.to("cpu")

    def cuda(self) -> Self:
        """The same as `to("cuda")`.

        >>> nn.Tanh().cuda()  # with no tensor to move, it needs no GPU
        Tanh()
        """
        return self.to("cuda")

    def extra_repr(self) -> str:
        """The settings that are shown when it is printed.

        >>> nn.Dropout(0.1).extra_repr()
        'p=0.1'
        """
        return ""

    def __repr__(self) -> str:
        return describe(self)


HOLDERS = (Module, *BRANCHES)


def contents(holder: Module | list | tuple | dict) -> Collection[object]:
    """The values in a module or a plain container, or none for a long one such as a list of losses."""
    if isinstance(holder, Module):
        return vars(holder).values()
    values = holder.values() if isinstance(holder, dict) else holder
    if len(values) > 64 and not any(
        issubclass(kind, (Parameter, HOLDERS)) for kind in set(map(type, values))
    ):
        return ()
    return values


def members(holder: list | tuple | dict, kind: type[T], prefix: str = "") -> list[tuple[str, T]]:
    """The instances of `kind` in nested dicts, lists and tuples, with their dotted names."""
    found = []
    for key, value in children(holder):
        if isinstance(value, kind):
            found.append((f"{prefix}{key}", value))
        elif isinstance(value, BRANCHES) and contents(value):
            found += members(value, kind, f"{prefix}{key}.")
    return found


def held_directly(module: Module, found: set[int]) -> set[int]:
    """The ids of the parameters and modules that can be reached without a plain container."""
    for value in module._attributes().values():
        if isinstance(value, Module | Parameter) and id(value) not in found:
            found.add(id(value))
            if isinstance(value, Module):
                held_directly(value, found)
    return found


def dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def without_repeats(named: Iterable[tuple[str, T]]) -> Iterator[tuple[str, T]]:
    """Each member under the first of its names."""
    first: dict[int, tuple[str, T]] = {}
    for name, member in named:
        first.setdefault(id(member), (name, member))
    return iter(first.values())
