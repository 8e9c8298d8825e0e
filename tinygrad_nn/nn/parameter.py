"""Parameters: the tensors that a module trains."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..engine import Tensor, require_constant
from ..engine.tensor import ScalarT


class Parameter(Tensor[ScalarT]):
    """A tensor that is trained. A module finds those among its attributes.

    >>> nn.Parameter([1.0, 2.0])
    Tensor([1., 2.], requires_grad=True)
    """

    _is_parameter = True

    def __init__(
        self,
        data: ArrayLike,
        requires_grad: bool = True,
        dtype: DTypeLike | None = None,
        name: str | None = None,
    ) -> None:
        require_constant(data, "nn.Parameter")
        super().__init__(data.detach() if isinstance(data, Tensor) else data, requires_grad, dtype, name)


# It may be None. With `Any` in place of None, type checkers accept `layer.bias.grad`, as they do in PyTorch.
OptionalParameter: TypeAlias = Parameter | Any


def float_type(dtype: DTypeLike | None) -> np.dtype[Any]:
    """The dtype of a layer's parameters: float32, unless another is asked for."""
    try:
        if (found := np.dtype(np.float32 if dtype is None else dtype)).kind == "f":
            return found
    except TypeError:
        pass
    raise TypeError(f'{dtype!r} is neither a float dtype, such as np.float32, nor "cpu" or "cuda".')


def new_parameter(shape: int | Sequence[int], dtype: DTypeLike | None, device: str | None) -> Parameter:
    """Zeros, for a layer's `dtype=` and `device=`."""
    zeros = np.zeros(shape, float_type(dtype))
    return Parameter(zeros if device is None else Tensor(zeros).to(device))


def optional_parameter(
    wanted: bool, shape: int | Sequence[int], dtype: DTypeLike | None, device: str | None
) -> OptionalParameter:
    """A new parameter if it is wanted, and otherwise None."""
    return new_parameter(shape, dtype, device) if wanted else None
