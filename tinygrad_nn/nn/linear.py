"""The fully connected layer."""

import math

from numpy.typing import ArrayLike, DTypeLike

from ..engine import Shape, Tensor
from ..ops import products
from ..ops.shapes import operand
from . import init
from .layer import Layer
from .parameter import new_parameter, optional_parameter
from .validation import check_counts


def linear(input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Tensor:
    """input @ weight.T + bias.

    >>> F.linear([1.0, 2.0], [[10.0, 100.0]], [0.5])
    array([210.5])
    """
    return products.linear(input, weight, bias)


class Affine(Layer):
    """The base of the layers with one weight, and a bias for each output."""

    def _add_weights(
        self, shape: Shape, outputs: int, bias: bool, device: str | None, dtype: DTypeLike | None
    ) -> None:
        self.weight = new_parameter(shape, dtype, device)
        self.bias = optional_parameter(bias, outputs, dtype, device)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the initial values again, uniform in ±1/√fan-in.

        >>> nn.Linear(3, 2).reset_parameters()
        """
        for parameter in self.parameters():
            init.epsilon_uniform_(parameter, math.prod(self.weight.shape[1:]) ** -0.5)


class Linear(Affine):
    """x @ weight.T + bias. Both start uniform in ±1/√in_features.

    >>> nn.Linear(3, 2)(np.ones((5, 3))).shape
    (5, 2)
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_counts(self, in_features=in_features, out_features=out_features)
        self.in_features = in_features
        self.out_features = out_features
        self._add_weights((out_features, in_features), out_features, bias, device, dtype)

    def forward(self, input: ArrayLike) -> Tensor:
        return products.linear(operand(input), self.weight, self.bias)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"
        )
