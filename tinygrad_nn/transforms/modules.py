"""A module as a function of its parameters. `nn` is a higher layer, so a module is known by its methods."""

import copy
from collections.abc import Iterator, Mapping
from typing import Protocol

import numpy as np

from ..engine import Array, Function, Tensor, as_tensor
from ..ops.elementwise import identity
from ..ops.shapes import unpacked
from ..trees import leaves, leaves_like, map_leaves, rebuild


class Model(Protocol):
    def __call__(self, *args: Array, **kwargs: Array) -> Array: ...
    def named_parameters(self) -> Iterator[tuple[str, Tensor]]: ...
    def named_buffers(self) -> Iterator[tuple[str, Tensor]]: ...


def is_a_module(x: object) -> bool:
    return hasattr(type(x), "named_parameters")


def with_parameters(module: Model, values: Mapping[str, Array]) -> Model:
    """A copy of the module that holds these values, which stay in their graph. It shares all else."""
    tensors = dict(module.named_parameters()) | dict(module.named_buffers())
    copies = {id(tensor): tensor for tensor in tensors.values()}
    for name, value in values.items():
        if name not in tensors:
            raise ValueError(f"{type(module).__name__} has no {name!r}. It has {', '.join(tensors)}.")
        if np.shape(value) != tensors[name].shape:
            raise ValueError(f"{name} has shape {tensors[name].shape}, and its value {np.shape(value)}.")
        copies[id(tensors[name])] = new = identity(as_tensor(value))
        new.__class__ = type(tensors[name])  # so that the copy's `parameters()` finds it
    return copy.deepcopy(module, copies)


def functional_call(
    module: Model,
    params: Mapping[str, Array] | Array,
    args: object = (),
    kwargs: Mapping[str, Array] | None = None,
) -> Array:
    """Calls the module with `params` in place of its own, and leaves those as they are.

    `params` holds any of its parameters or buffers by name, or else all the parameters as one vector.

    >>> layer = nn.Linear(2, 1, bias=False)
    >>> tn.functional_call(layer, {"weight": np.array([[1.0, 10.0]])}, np.array([2.0, 3.0]))
    Tensor([32.])
    """
    if not isinstance(params, Mapping):
        own = dict(module.named_parameters())
        size = sum(p.size for p in own.values())
        if np.shape(params) != (size,):
            raise ValueError(
                f"params must be a dict, or a vector of {size} numbers, not shape {np.shape(params)}."
            )
        params = dict(zip(own, unpacked(params, [p.shape for p in own.values()]), strict=True))
    return with_parameters(module, params)(*(args if isinstance(args, tuple) else [args]), **(kwargs or {}))


def without_modules(f: Function, args: tuple[Array, ...]) -> tuple[Function, tuple[Array, ...]]:
    """The same call, with a dict of parameters in place of each module among the arguments."""
    if not any(map(is_a_module, originals := leaves(args))):
        return f, args

    def on_dicts(*given: Array) -> Array:
        pairs = zip(originals, leaves_like(args, given), strict=True)
        return f(*rebuild(args, [with_parameters(x, new) if is_a_module(x) else new for x, new in pairs]))

    return on_dicts, map_leaves(lambda x: dict(x.named_parameters()) if is_a_module(x) else x, args)
