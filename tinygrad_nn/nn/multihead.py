"""Attention as a layer, in several learnt projections at once."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..engine import Array, Tensor
from ..ops.networks.attention import attention_weights, join_heads, scaled, self_attention, split_heads
from ..ops.products import linear
from ..ops.shapes import operand
from . import init
from .attention import add_masks, additive_mask, blockwise_attention, is_long, is_tracked, with_causal_mask
from .dropout import dropout
from .linear import Linear
from .module import Module
from .parameter import OptionalParameter, optional_parameter
from .reshaping import pad
from .validation import Layout, check_counts, check_shape, sequence_layouts, title, wrong_shape


class MultiheadAttention(Module):
    """Attention in `num_heads` learnt projections at once. Returns the result and the weights.

    Inputs are (length, batch, embed_dim) unless `batch_first`. Here a boolean mask is True where
    attention is not allowed: `key_padding_mask` is (batch, keys), and `attn_mask` is (queries, keys) or
    (batch × num_heads, queries, keys). `is_causal` hides later keys, and needs no mask.

    >>> x = np.ones((10, 5, 8))
    >>> output, weights = nn.MultiheadAttention(8, 2, batch_first=True)(x, x, x, is_causal=True)
    >>> output.shape, weights[0, 1].numpy()
    ((10, 5, 8), array([0.5, 0.5, 0. , 0. , 0. ]))
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        def parameter(wanted: bool, *shape: int) -> OptionalParameter:
            return optional_parameter(wanted, shape, dtype, device)

        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        check_counts(self, embed_dim=embed_dim, num_heads=num_heads, kdim=self.kdim, vdim=self.vdim)
        if embed_dim % num_heads:
            raise ValueError(f"MultiheadAttention's num_heads={num_heads} must divide embed_dim={embed_dim}.")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        packed = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = parameter(packed, 3 * embed_dim, embed_dim)
        self.q_proj_weight = parameter(not packed, embed_dim, embed_dim)
        self.k_proj_weight = parameter(not packed, embed_dim, self.kdim)
        self.v_proj_weight = parameter(not packed, embed_dim, self.vdim)
        self.in_proj_bias = parameter(bias, 3 * embed_dim)
        self.bias_k = parameter(add_bias_kv, 1, 1, embed_dim)
        self.bias_v = parameter(add_bias_kv, 1, 1, embed_dim)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        for name, weight in self.named_parameters():
            if name.endswith("proj_weight"):
                init.xavier_uniform_(weight)
            elif name in ("bias_k", "bias_v"):
                init.xavier_normal_(weight)
            elif name == "out_proj.bias":
                init.zeros_(weight)

    def _layouts(self) -> tuple[Layout, Layout]:
        return sequence_layouts("length", self.embed_dim, self.batch_first)

    def _check(self, query: Array, key: Array, value: Array) -> None:
        check_shape(self, query, *self._layouts(), what="a query")
        leading = list(query.shape[:-1])
        along = 1 if query.ndim == 3 and self.batch_first else 0
        if key.ndim == query.ndim:
            leading[along] = key.shape[along]
        for what, x, width in ("a key", key, self.kdim), ("a value", value, self.vdim):
            wanted = (*leading, width)
            if x.shape != wanted:
                raise wrong_shape(f"{title(self)}, with a query of shape {query.shape},", wanted, x, what)

    def _to_batch_first(self, x: Array) -> Array:
        if x.ndim == 2:
            return x[None]
        return x if self.batch_first else x.swapaxes(0, 1)

    def _project(self, query: Array, key: Array, value: Array) -> list[Array]:
        """Queries, keys and values, batch first. If all come from one input, they are one array."""
        if query is key is value:
            return [self._to_batch_first(linear(query, self.in_proj_weight, self.in_proj_bias))]
        apart = [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        weights = apart if self.in_proj_weight is None else np.split(self.in_proj_weight, 3)
        biases = [None] * 3 if self.in_proj_bias is None else np.split(self.in_proj_bias, 3)
        return [self._to_batch_first(x) for x in map(linear, (query, key, value), weights, biases)]

    def _merge_masks(self, projected: list[Array], batched: bool, padding: Array, mask: Array) -> Array:
        """One additive mask that broadcasts to (batch, heads, queries, keys), or None."""
        like = projected[0]
        batch, queries, _ = like.shape
        keys = projected[-1].shape[1]
        if padding is not None:
            padding = additive_mask("MultiheadAttention", padding, like, true_masks=True)
            check_shape(self, padding, (batch, keys) if batched else (keys,), what="a key_padding_mask")
            padding = padding.reshape(batch, 1, 1, keys)
        if mask is not None:
            mask = additive_mask("MultiheadAttention", mask, like, true_masks=True)
            check_shape(
                self, mask, (queries, keys), (batch * self.num_heads, queries, keys), what="an attn_mask"
            )
            if mask.ndim == 3:
                mask = mask.reshape(batch, self.num_heads, queries, keys)
        return add_masks(padding, mask)

    def _attend(
        self, projected: list[Array], mask: Array, is_causal: bool, need_weights: bool
    ) -> tuple[Tensor, Array]:
        """The heads' results side by side, and their weights if those are needed."""
        like, queries, keys = projected[0], projected[0].shape[1], projected[-1].shape[1]
        has_extras = self.bias_k is not None or self.add_zero_attn
        is_plain = not (need_weights or has_extras or (self.training and self.dropout))
        heads = (part for x in projected for part in split_heads(x, self.num_heads, 3 // len(projected)))
        if is_plain and is_long(queries, keys, like, mask):
            q, k, v = heads
            return join_heads(blockwise_attention(scaled(q), k, v, mask, is_causal)), None
        mask = with_causal_mask(mask, is_causal, queries, keys, like)
        if is_plain and len(projected) == 1 and not is_tracked(mask):
            return self_attention(like, mask, self.num_heads), None
        q, k, v = heads
        if self.bias_k is not None:
            k = append_position(k, self.bias_k)
            v = append_position(v, self.bias_v)
        if self.add_zero_attn:
            k, v = (pad(x, (0, 0, 0, 1)) for x in (k, v))
        if has_extras and mask is not None:  # every query may see the added positions
            mask = pad(mask, (0, k.shape[2] - keys))
        weights = dropout(attention_weights(q, k, mask), self.dropout, self.training)
        return join_heads(weights @ v), weights

    def forward(
        self,
        query: ArrayLike,
        key: ArrayLike,
        value: ArrayLike,
        key_padding_mask: ArrayLike | None = None,
        need_weights: bool = True,
        attn_mask: ArrayLike | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | Any]:  # the weights are None unless need_weights
        query, key, value = operand(query), operand(key), operand(value)
        self._check(query, key, value)
        projected = self._project(query, key, value)
        batched = query.ndim == 3
        mask = self._merge_masks(projected, batched, key_padding_mask, attn_mask)
        heads, weights = self._attend(projected, mask, is_causal, need_weights)
        output = self.out_proj(self._to_batch_first(heads) if batched else heads[0])  # it is its own inverse
        if not need_weights:
            return output, None
        if average_attn_weights:
            weights = weights.mean(axis=1)
        return output, weights if batched else weights[0]

    def extra_repr(self) -> str:
        return f"{self.embed_dim}, num_heads={self.num_heads}, batch_first={self.batch_first}"


def append_position(heads: Array, vector: Array) -> Array:
    """The heads' keys or values, with one more position that holds `vector` in every example."""
    batch, count, _, width = heads.shape
    for_each_example = np.broadcast_to(vector.reshape(count, 1, width), (batch, count, 1, width))
    return np.concatenate([heads, for_each_example], 2)
