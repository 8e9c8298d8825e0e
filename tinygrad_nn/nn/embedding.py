"""From integers to vectors."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..engine import Array, Tensor, no_grad
from ..ops.networks.losses import checked_labels, label_mask
from ..ops.shapes import operand
from . import init
from .layer import Layer
from .parameter import Parameter, new_parameter
from .validation import check_counts


def require_integers(name: str, input: Array) -> Array:
    input = operand(input)
    if input.dtype.kind not in "iu":
        raise TypeError(f"{name} takes integers, not {input.dtype}. Write .astype(int).")
    return input


def padding_row(padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:
        raise ValueError(f"padding_idx is {padding_idx}, but the embedding has only {rows} rows.")
    return padding_idx % rows


def one_hot(tensor: ArrayLike, num_classes: int = -1) -> Tensor:
    """A new last axis, with a 1 at each label. By default the largest label is the last class.

    >>> F.one_hot([2, 0], 3)
    array([[0, 0, 1],
           [1, 0, 0]])
    """
    labels = require_integers("one_hot", tensor)
    classes = int(labels.max()) + 1 if num_classes == -1 else num_classes
    return label_mask(checked_labels(labels, classes, None, "one_hot"), classes).astype(np.int64)


def embedding(input: ArrayLike, weight: ArrayLike, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` that the input names. Row `padding_idx` gets no gradient.

    >>> F.embedding([1, 1], np.eye(2))
    array([[0., 1.],
           [0., 1.]])
    """
    weight = operand(weight)
    if weight.ndim != 2:
        raise ValueError(f"Embedding's weight must be a matrix, not of shape {weight.shape}.")
    indices = checked_labels(require_integers("Embedding", input), len(weight), None, "Embedding")
    rows = weight[indices]
    if padding_idx is None:
        return rows
    padding = padding_row(padding_idx, len(weight))
    with no_grad():
        fixed = weight[padding]
    return np.where((indices == padding)[..., None], fixed, rows)


class Embedding(Layer):
    """A table of vectors, one for each index. They start from N(0, 1), and row `padding_idx` from 0.

    >>> nn.Embedding(10, 4)([[1, 2, 3]]).shape
    (1, 3, 4)
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_counts(self, num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        self.padding_idx = None if padding_idx is None else padding_row(padding_idx, num_embeddings)
        self.weight = new_parameter((num_embeddings, embedding_dim), dtype, device)
        self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls, embeddings: ArrayLike, freeze: bool = True, padding_idx: int | None = None
    ) -> Self:
        """A layer that holds a copy of these vectors.

        >>> nn.Embedding.from_pretrained([[1.0, 2.0], [3.0, 4.0]])([1])
        Tensor([[3., 4.]])
        """
        rows, width = np.shape(embeddings)
        layer = cls(rows, 1, padding_idx)  # so that no large table is drawn, only to be replaced
        layer.embedding_dim = width
        layer.weight = Parameter(embeddings)
        return layer.requires_grad_(not freeze)

    def reset_parameters(self) -> None:
        """Draws the initial values again.

        >>> nn.Embedding(10, 4).reset_parameters()
        """
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0

    def forward(self, input: ArrayLike) -> Tensor:
        return embedding(input, self.weight, self.padding_idx)
