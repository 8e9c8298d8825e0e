"""Changing a module's tensors in place, so that optimisers still hold them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..engine import Array, Node, Tensor, is_array, require_constant


class Mismatch(NamedTuple):
    """What `load_state_dict(strict=False)` skipped."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def shortened_list(keys: list[str]) -> str:
    return ", ".join(map(repr, keys[:6])) + (f" and {len(keys) - 6} more" if len(keys) > 6 else "")


def as_array(value: Array) -> Array:
    """Our tensors and PyTorch's both leave the graph by `detach`."""
    if is_array(value):
        return value
    require_constant(value, "load_state_dict")
    return np.asarray(value.detach().numpy() if hasattr(value, "detach") else value)


def load_into(own: dict[str, Tensor], state: Mapping[str, ArrayLike], strict: bool, model: str) -> Mismatch:
    """Copies the state into a model's own tensors, and returns the keys that only one of them has."""
    if not isinstance(state, Mapping):
        raise TypeError(
            f"load_state_dict takes a dict, not a {type(state).__name__}. For a file, pass tn.load(path)."
        )
    missing = [key for key in own if key not in state]
    unexpected = [key for key in state if key not in own]
    values = {key: as_array(state[key]) for key in own if key in state}
    faults = []
    if strict and missing:
        faults.append(f"it lacks {shortened_list(missing)}")
    if strict and unexpected:
        faults.append(f"the model has no {shortened_list(unexpected)}")
    for key, value in values.items():
        if value.dtype.kind not in "fiub":
            faults.append(f"{key} holds {value.dtype}, not real numbers")
        elif value.shape != own[key].shape:
            faults.append(f"{key} has shape {value.shape} in the state and {own[key].shape} in the model")
    if faults:
        raise ValueError(
            f"This state does not fit the {model}, which is left as it was: {'; '.join(faults[:8])}. Build "
            "the model as it was when saved, or pass only the entries that fit, with strict=False."
        )
    # All are copied before any is written, because one may be a view of another of the model's tensors.
    copies = {key: Tensor(value, dtype=own[key].dtype).to(own[key].device) for key, value in values.items()}
    for key in values:
        own[key].data = copies.pop(key)
    return Mismatch(missing, unexpected)


def convert(tensor: Tensor, device: DTypeLike | None, dtype: DTypeLike | None) -> None:
    """Gives a leaf, and its gradient, another dtype or device."""

    def converted(values: Array) -> Array:
        return Tensor(values, dtype=dtype).to(device or tensor.device)._array

    if dtype == tensor.dtype and device in (None, tensor.device):
        return
    require_constant(tensor, "Module.to")
    tensor._array = converted(tensor._read())
    tensor._settled = True
    tensor._view = None
    tensor._version += 1
    tensor._point_at(None if tensor._node is None else Node(None, tensor._array, (), []))
    tensor._grad = None if tensor._grad is None else converted(tensor._grad)
