"""The type of the `params` argument of the optimisers and of `minimize`."""

from collections.abc import Iterable, Mapping
from typing import Protocol, TypeAlias

from ..engine import Tensor
from .optimizer import Group


class Model(Protocol):
    def parameters(self) -> Iterable[Tensor]: ...


Params: TypeAlias = Model | Mapping[str, Tensor] | Iterable[Tensor | tuple[str, Tensor] | Group]
