"""Attention as single ops: one saves calls on short sequences, and one saves memory on long ones."""

import math
from collections.abc import Iterator

import numpy as np

from ...engine import Array, Shape, op, replaceable
from ..probability import softmax, softmax_rule
from ..shapes import unpacked

Index = tuple[int | slice, ...]
BLOCK = 1 << 18  # weights that are held at one time
LEAST_QUERIES = 256  # in a block, however many keys there are


def attention_weights(query: Array, key: Array, penalty: Array, scale: float | None = None) -> Array:
    """softmax(query @ keyᵀ · scale + penalty). The penalty may be None."""
    scores = scaled(query, scale) @ key.swapaxes(-1, -2)
    return softmax(scores if penalty is None else scores + penalty, -1)


def scaled(x: Array, scale: float | None = None) -> Array:
    """x times the scale, which is 1/√width by default."""
    return x * (max(x.shape[-1], 1) ** -0.5 if scale is None else scale)


def split_heads(x: Array, heads: int, parts: int) -> Array:
    """From (batch, length, parts × heads × width) to (parts, batch, heads, length, width)."""
    return x.reshape(*x.shape[:2], parts, heads, x.shape[2] // (parts * heads)).transpose(2, 0, 3, 1, 4)


def join_heads(*parts: Array) -> Array:
    """The inverse of `split_heads`."""
    batch, heads, length, width = parts[0].shape
    joined = np.concatenate([part.swapaxes(1, 2) for part in parts], 2)
    return joined.reshape(batch, length, len(parts) * heads * width)


def packed_weights(packed: Array, penalty: Array, heads: int) -> Array:
    query, key, _ = split_heads(packed, heads, 3)
    return attention_weights(query, key, penalty)


@replaceable
def through_heads(packed: Array, g: Array, weights: Array, heads: int) -> Array:
    """The gradients of the queries, keys and values, packed as they are."""
    query, key, value = split_heads(packed, heads, 3)
    (g,) = split_heads(g, heads, 1)
    for_scores = softmax_rule(scaled(g) @ value.mT, weights, -1)
    return join_heads(for_scores @ key, for_scores.mT @ query, weights.mT @ g)


@op(
    packed=lambda g, packed, penalty, heads, weights: through_heads(packed, g, weights, heads),
    penalty=None,
    residuals={"weights": packed_weights},
)
def self_attention(packed: Array, penalty: Array, heads: int) -> Array:
    """Attention among the positions of `packed`: (batch, length, their queries, keys and values in a row).

    `penalty`, a constant or None, is added to the scores. In a small transformer, splitting and joining
    the heads as ops of their own would cost as much as the arithmetic.
    """
    weights = packed_weights(packed, penalty, heads)
    return join_heads(weights @ split_heads(packed, heads, 3)[2]), weights


def blocks_of(
    query: Array, key: Array, penalty: Array, is_causal: bool
) -> Iterator[tuple[Index, Index, list[Array]]]:
    """For each head and block of queries: their index, that of the keys they may see, and their penalties."""
    *batch, queries, _ = query.shape
    keys = key.shape[-2]
    if penalty is not None:
        penalty = np.broadcast_to(penalty, (*batch, queries, keys))
    stride = math.ceil(keys / 8)  # so that the blocks have only a few different shapes
    height = max(LEAST_QUERIES, BLOCK // keys)
    for start in range(0, queries, height):
        end = min(start + height, queries)
        seen = min(math.ceil(end / stride) * stride, keys) if is_causal else keys
        causal = [later_keys(range(start, end), seen, query)] if is_causal else []
        for head in np.ndindex(*batch):
            these = *head, slice(start, end)
            visible = *head, slice(seen)
            yield these, visible, causal if penalty is None else [*causal, penalty[*these, :seen]]


def block_weights(query: Array, key: Array, penalties: tuple[Array, ...]) -> Array:
    return softmax(sum(penalties, query @ key.T), -1)


@replaceable
def block_forward(query: Array, key: Array, value: Array, *penalties: Array) -> Array:
    return block_weights(query, key, penalties) @ value


@replaceable
def block_back(query: Array, key: Array, value: Array, g: Array, *penalties: Array) -> tuple[Array, ...]:
    """The gradients of one block's queries, keys and values."""
    weights = block_weights(query, key, penalties)
    for_scores = softmax_rule(g @ value.T, weights, -1)
    return for_scores @ key, for_scores.T @ query, weights.T @ g


def later_keys(queries: range, keys: int, like: Array) -> Array:
    """The causal penalty: −inf where the key comes after the query, and 0 elsewhere."""
    is_seen = np.tri(len(queries), keys, queries.start, bool)
    return np.asarray(np.where(is_seen, 0, like.dtype.type(-np.inf)), like=like)


def long_attention_rule(
    g: Array, packed: Array, penalty: Array, shapes: tuple[Shape, ...], is_causal: bool
) -> Array:
    total = np.zeros_like(packed)
    query, key, value = unpacked(packed, shapes)
    for_query, for_key, for_value = unpacked(total, shapes)
    for these, visible, penalties in blocks_of(query, key, penalty, is_causal):
        parts = block_back(query[these], key[visible], value[visible], g[these], *penalties)
        for_query[these] = parts[0]
        for_key[visible] += parts[1]
        for_value[visible] += parts[2]
    return total


@op(packed=long_attention_rule, penalty=None)
def long_attention(packed: Array, penalty: Array, shapes: tuple[Shape, ...], is_causal: bool) -> Array:
    """softmax(query @ keyᵀ + penalty) @ value, a block of queries at a time, so that memory stays linear.

    Each head's query, key and value, of these `shapes`, lie flat in a row of `packed`. As one input they
    share one backward pass, which recomputes the weights. `penalty` is a constant or None.
    """
    query, key, value = unpacked(packed, shapes)
    out = np.empty_like(packed, shape=query.shape[:-1] + value.shape[-1:])
    for these, visible, penalties in blocks_of(query, key, penalty, is_causal):
        out[these] = block_forward(query[these], key[visible], value[visible], *penalties)
    return out
