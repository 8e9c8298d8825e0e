"""The sparse autoencoder of the UFLDL tutorial."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..engine import Tensor
from ..ops.elementwise import sigmoid
from ..ops.networks.losses import sum_of_squares
from . import init
from .linear import Linear
from .losses import kl_sparsity, mse_loss
from .module import Module
from .validation import check_choice


class SparseAutoencoder(Module):
    """Learns to reconstruct its input from hidden units that are, on average, active only `rho` of the time.

    `beta` weighs the sparsity penalty and `weight_decay` is λ. The decoder is "sigmoid", for inputs
    between 0 and 1, or "linear". Weights start uniform in ±√(6 / (visible + hidden + 1)), biases at 0.

    >>> autoencoder, X = nn.SparseAutoencoder(4, 2), np.eye(4)
    >>> result = optim.minimize(lambda: autoencoder.cost(X), autoencoder.parameters(), max_iter=5)
    >>> autoencoder.encode(X).shape
    (4, 2)
    """

    def __init__(
        self,
        visible: int,
        hidden: int,
        rho: float = 0.1,
        beta: float = 3.0,
        weight_decay: float = 3e-3,
        decoder: str = "sigmoid",
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_choice("The decoder", decoder, ("sigmoid", "linear"))
        self.rho, self.beta, self.weight_decay, self.output = rho, beta, weight_decay, decoder
        self.encoder = Linear(visible, hidden, device=device, dtype=dtype)
        self.decoder = Linear(hidden, visible, device=device, dtype=dtype)
        for layer in (self.encoder, self.decoder):
            init.ufldl_uniform_(layer.weight)
            init.zeros_(layer.bias)

    def encode(self, X: ArrayLike) -> Tensor:
        """The hidden activations: the features that it has learnt.

        >>> nn.SparseAutoencoder(4, 2).encode(np.zeros(4))  # the biases start at 0
        Tensor([0.5, 0.5], requires_grad=True)
        """
        return sigmoid(self.encoder(X))

    def decode(self, hidden: ArrayLike) -> Tensor:
        """The input that is reconstructed from these hidden activations.

        >>> nn.SparseAutoencoder(4, 2, decoder="linear").decode(np.zeros(2))
        Tensor([0., 0., 0., 0.], requires_grad=True)
        """
        return sigmoid(self.decoder(hidden)) if self.output == "sigmoid" else self.decoder(hidden)

    def forward(self, X: ArrayLike) -> Tensor:
        return self.decode(self.encode(X))

    def cost(self, X: Tensor | NDArray[Any]) -> Tensor:
        """(1/2m) Σ ‖x̂ − x‖² + (λ/2) ΣW² + β Σⱼ KL(ρ ‖ ρ̂ⱼ), over the m rows of X.

        >>> autoencoder = nn.SparseAutoencoder(4, 2, beta=0, weight_decay=0)
        >>> W = nn.init.zeros_(autoencoder.decoder.weight)  # so every output is ½
        >>> autoencoder.cost(np.zeros((3, 4))).item()
        0.5
        """
        if np.ndim(X) != 2:
            raise ValueError(f"SparseAutoencoder.cost takes an example in each row, not shape {np.shape(X)}.")
        return self.cost_from_sums(*self.sums(X), len(X))

    def sums(self, X: ArrayLike) -> tuple[Tensor, Tensor]:
        """All that the cost needs of some rows: their squared error, and each unit's total activation.

        >>> nn.SparseAutoencoder(4, 2).sums(np.zeros((3, 4)))[1]
        Tensor([1.5, 1.5], requires_grad=True)
        """
        hidden = self.encode(X)
        return mse_loss(self.decode(hidden), X, reduction="sum"), hidden.sum(axis=0)

    def cost_from_sums(self, squared_error: Tensor, activation: Tensor, rows: int) -> Tensor:
        """The cost, given `sums` added up over the parts of a data set.

        >>> autoencoder = nn.SparseAutoencoder(4, 2, rho=0.5, weight_decay=0)
        >>> autoencoder.cost_from_sums(6.0, np.array([1.5, 1.5]), rows=3).item()
        1.0
        """
        cost = squared_error / (2 * rows)
        for layer in (self.encoder, self.decoder):
            cost = cost + sum_of_squares(layer.weight, float(self.weight_decay) / 2)
        return cost + float(self.beta) * kl_sparsity(activation / rows, self.rho) if self.beta else cost

    def extra_repr(self) -> str:
        return f"rho={self.rho}, beta={self.beta}, weight_decay={self.weight_decay}, decoder={self.output!r}"
