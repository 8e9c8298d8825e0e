"""The transformer's layers. With `is_causal=True` the encoder is also the stack of a language model."""

import copy
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from ..engine import Tensor
from ..ops.shapes import operand
from .activations import gelu, relu
from .containers import ModuleList
from .dropout import Dropout
from .linear import Linear
from .module import Module
from .multihead import MultiheadAttention
from .normalization import LayerNorm
from .validation import check_counts, check_shape

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": relu, "gelu": gelu}


class TransformerLayer(Module):
    """The base of the encoder's and the decoder's layers, whose parts have PyTorch's names."""

    has_memory = False

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if not callable(activation) and activation not in ACTIVATIONS:
            raise ValueError(
                f'{type(self).__name__}\'s activation must be "relu", "gelu" or a function, '
                f"not {activation!r}."
            )
        common: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        self.self_attn = MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **common)
        if self.has_memory:
            self.multihead_attn = MultiheadAttention(
                d_model, nhead, dropout, batch_first=batch_first, **common
            )
        self.linear1 = Linear(d_model, dim_feedforward, **common)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **common)
        numbers = (1, 2, 3) if self.has_memory else (1, 2)
        for i in numbers:
            setattr(self, f"norm{i}", LayerNorm(d_model, layer_norm_eps, **common))
        for i in numbers:
            setattr(self, f"dropout{i}", Dropout(dropout))
        self.activation = activation if callable(activation) else ACTIVATIONS[activation]
        self.norm_first = norm_first

    def _with_residuals(self, input: ArrayLike, *attentions: Callable[[Tensor], Tensor]) -> Tensor:
        """Applies each attention and then the two-layer network, each with its own norm and dropout."""

        def feed_forward(x: Tensor) -> Tensor:
            return self.linear2(self.dropout(self.activation(self.linear1(x))))

        x = operand(input)
        check_shape(type(self).__name__, x, *self.self_attn._layouts())
        for i, part in enumerate([*attentions, feed_forward], 1):
            norm = getattr(self, f"norm{i}")
            dropout = getattr(self, f"dropout{i}")
            x = x + dropout(part(norm(x))) if self.norm_first else norm(x + dropout(part(x)))
        return x


def attention(
    layer: MultiheadAttention,
    memory: ArrayLike | None,
    mask: ArrayLike | None,
    padding: ArrayLike | None,
    is_causal: bool,
) -> Callable[[Tensor], Tensor]:
    """A function that attends from x to the memory or, if there is none, to x itself."""

    def attend(x: Tensor) -> Tensor:
        source = x if memory is None else memory
        return layer(x, source, source, padding, need_weights=False, attn_mask=mask, is_causal=is_causal)[0]

    return attend


class TransformerEncoderLayer(TransformerLayer):
    """Self-attention, then a two-layer network at each position. Each is added to its input and normalised.

    `norm_first` normalises each part's input in place of the sum. Masks are `MultiheadAttention`'s.

    >>> nn.TransformerEncoderLayer(8, nhead=2, dim_feedforward=16)(np.ones((5, 10, 8))).shape
    (5, 10, 8)
    """

    def forward(
        self,
        src: ArrayLike,
        src_mask: ArrayLike | None = None,
        src_key_padding_mask: ArrayLike | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        return self._with_residuals(
            src, attention(self.self_attn, None, src_mask, src_key_padding_mask, is_causal)
        )


class TransformerDecoderLayer(TransformerLayer):
    """As `TransformerEncoderLayer`, with attention to the encoder's `memory` after the self-attention.

    >>> nn.TransformerDecoderLayer(8, 2, 16)(np.ones((5, 1, 8)), np.ones((7, 1, 8))).shape
    (5, 1, 8)
    """

    has_memory = True

    def forward(
        self,
        tgt: ArrayLike,
        memory: ArrayLike,
        tgt_mask: ArrayLike | None = None,
        memory_mask: ArrayLike | None = None,
        tgt_key_padding_mask: ArrayLike | None = None,
        memory_key_padding_mask: ArrayLike | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        return self._with_residuals(
            tgt,
            attention(self.self_attn, None, tgt_mask, tgt_key_padding_mask, tgt_is_causal),
            attention(self.multihead_attn, memory, memory_mask, memory_key_padding_mask, memory_is_causal),
        )


class TransformerEncoder(Module):
    """`num_layers` copies of a layer in a row, then `norm`. As in PyTorch, all start with the same weights.

    Padded positions are computed like the others, so PyTorch's `enable_nested_tensor` can only be False.

    >>> layer = nn.TransformerEncoderLayer(8, nhead=2, dim_feedforward=16, batch_first=True)
    >>> nn.TransformerEncoder(layer, num_layers=2)(np.ones((10, 5, 8)), is_causal=True).shape
    (10, 5, 8)
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = False,
    ) -> None:
        check_counts(self, num_layers=num_layers)
        if enable_nested_tensor:
            raise ValueError("TransformerEncoder has no nested tensors. Do not pass enable_nested_tensor.")
        self.layers = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers))
        self.num_layers = num_layers
        self.norm = norm

    def forward(
        self,
        src: ArrayLike,
        mask: ArrayLike | None = None,
        src_key_padding_mask: ArrayLike | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        for layer in self.layers:
            src = layer(
                src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal)
            )
        return src if self.norm is None else self.norm(src)  # type: ignore[return-value]
