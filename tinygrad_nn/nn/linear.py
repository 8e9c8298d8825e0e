"""The fully connected layer."""

from typing import Any

import numpy as np

from ..engine import Array
from ..ops import products
from . import init
from .module import Module, new_parameter
from .sizes import check_counts


def linear(input: Array, weight: Array, bias: Array = None) -> Array:
    """input @ weight.T + bias.

    >>> F.linear([1.0, 2.0], [[10.0, 100.0]], [0.5])
    array([210.5])
    """
    return products.linear(input, weight, bias)


class Linear(Module):
    """x @ weight.T + bias. Both start uniform in ±1/√in_features.

    >>> nn.Linear(3, 2)(np.ones((5, 3))).shape
    (5, 2)
    """

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        check_counts(self, in_features=in_features, out_features=out_features)
        self.in_features, self.out_features = in_features, out_features
        self.weight = new_parameter((out_features, in_features), dtype, device)
        self.bias = new_parameter(out_features, dtype, device) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the initial values again.

        >>> nn.Linear(3, 2).reset_parameters()
        """
        for parameter in self.parameters():
            init.epsilon_uniform_(parameter, self.in_features**-0.5)

    def forward(self, input: Array) -> Array:
        try:
            return products.linear(input, self.weight, self.bias)
        except (ValueError, AttributeError):
            if np.shape(input)[-1:] == self.weight.shape[1:]:
                raise
        raise ValueError(
            f"Linear({self.extra_repr()}) has a weight of shape {self.weight.shape}, so it takes shape "
            f"(..., {self.weight.shape[1]}), but the input has shape {np.shape(input)}. Put each example in "
            "a row (with .T, .reshape or nn.Flatten), or change in_features."
        )

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"
        )
