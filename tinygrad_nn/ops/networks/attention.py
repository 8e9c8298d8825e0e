"""Attention as single ops: one saves calls on short sequences, and one saves memory on long ones."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...engine import Array, Shape, op
from ...fast.kernels import MANY, at_once, whole
from ..probability import along, softmax, through_shares

BLOCK = 1 << 18  # weights that are held at one time
LEAST_QUERIES = 256  # in a block, so that its products are worth sharing among the cores


def attention_weights(query: Array, key: Array, penalty: Array, scale: float | None = None) -> Array:
    """softmax(query @ keyᵀ · scale + penalty). The penalty may be None, and scale is 1/√width if it is."""
    scores = scaled(query, scale) @ key.swapaxes(-1, -2)
    return softmax(scores if penalty is None else scores + penalty, -1)


def scaled(x: Array, scale: float | None = None) -> Array:
    return x * (max(x.shape[-1], 1) ** -0.5 if scale is None else scale)


def through_softmax(g: Array, weights: Array) -> Array:
    return along(-1, through_shares, g, weights)


def split_heads(x: Array, heads: int, parts: int) -> Array:
    """From (batch, length, parts × heads × width) to (parts, batch, heads, length, width)."""
    return x.reshape(*x.shape[:2], parts, heads, x.shape[2] // (parts * heads)).transpose(2, 0, 3, 1, 4)


def merged_products(pairs: list[tuple[Array, Array]]) -> Array:
    """The product of each pair, as one part in the layout that `split_heads` takes."""
    batch, heads, length, width = pairs[0][1].shape
    shape = batch, length, len(pairs) * heads * width
    if type(pairs[0][0]) is not np.ndarray:
        return np.concatenate([(left @ right).swapaxes(1, 2) for left, right in pairs], 2).reshape(shape)
    merged = np.empty(shape, np.result_type(*pairs[0]))
    for pair, part in zip(pairs, split_heads(merged, heads, len(pairs)), strict=True):
        np.matmul(*pair, out=part)
    return merged


def packed_weights(packed: Array, penalty: Array, heads: int) -> Array:
    query, key, _ = split_heads(packed, heads, 3)
    return attention_weights(query, key, penalty)


def attended(packed: Array, penalty: Array, heads: int) -> tuple[Array, Array]:
    weights = packed_weights(packed, penalty, heads)
    return merged_products([(weights, split_heads(packed, heads, 3)[2])]), weights


def through_heads(packed: Array, g: Array, weights: Array, heads: int) -> Array:
    (query, key, value), (g,) = split_heads(packed, heads, 3), split_heads(g, heads, 1)
    for_scores = through_softmax(scaled(g) @ value.swapaxes(2, 3), weights)
    return merged_products(
        [(for_scores, key), (for_scores.swapaxes(2, 3), query), (weights.swapaxes(2, 3), g)]
    )


def sample_self_attention(s: Any) -> tuple[Any, ...]:
    return s.array("b n 12", (-1, 1)), s.pick(None, s.array("n n")), s.pick(1, 2)


@op(
    packed=lambda g, packed, penalty, heads, weights: at_once(through_heads, packed, g, weights, heads),
    penalty=None,
    residuals={"weights": packed_weights},
    sample=sample_self_attention,
)
def self_attention(packed: Array, penalty: Array, heads: int) -> Array:
    """Attention among the places of `packed`: (batch, length, their queries, keys and values in a row).

    `penalty`, a constant or None, is added to the scores. In a small transformer, splitting and joining
    the heads as ops of their own would cost as much as the arithmetic.
    """
    return at_once(attended, packed, penalty, heads)


def unpacked(packed: Array, shapes: tuple[Shape, ...]) -> list[Array]:
    """The three matrices that lie one after another along the last axis, as views."""
    parts = np.split(packed, np.cumsum([math.prod(shape) for shape in shapes[:2]]).tolist(), -1)
    return [part.reshape(packed.shape[:-1] + shape) for part, shape in zip(parts, shapes, strict=True)]


def blocks_of(query: Array, key: Array, penalty: Array, is_causal: bool) -> Iterator[tuple[Any, ...]]:
    """For each head and block of queries: their index, that of the keys they may see, and their penalties."""
    *batch, queries, _ = query.shape
    keys = key.shape[-2]
    if penalty is not None:
        penalty = np.broadcast_to(penalty, (*batch, queries, keys))
    stride = math.ceil(keys / 8)  # each shape of block is compiled, so there are few
    height = max(LEAST_QUERIES, BLOCK // keys)
    for start in range(0, queries, height):
        end = min(start + height, queries)
        seen = min(math.ceil(end / stride) * stride, keys) if is_causal else keys
        barred = [later_keys(range(start, end), seen, query)] if is_causal else []
        for head in np.ndindex(*batch):
            asking, asked = (*head, slice(start, end)), (*head, slice(seen))
            yield asking, asked, barred if penalty is None else [*barred, penalty[*asking, :seen]]


def block_weights(query: Array, key: Array, penalties: tuple[Array, ...]) -> Array:
    return softmax(sum(penalties, query @ key.T), -1)


def block_forward(query: Array, key: Array, value: Array, *penalties: Array) -> tuple[Array]:
    return (block_weights(query, key, penalties) @ value,)


def block_back(query: Array, key: Array, value: Array, g: Array, *penalties: Array) -> tuple[Array, ...]:
    weights = block_weights(query, key, penalties)
    for_scores = through_softmax(g @ value.T, weights)
    return for_scores @ key, for_scores.T @ query, weights.T @ g


def on_block(function: Callable[..., Any], query: Array, key: Array, *others: Array) -> Any:
    """The function's results, from machine code if the block is large and there is a compiler."""
    is_large = len(query) * len(key) * query.dtype.itemsize >= MANY
    return (is_large and whole(function, query, key, *others)) or function(query, key, *others)


def later_keys(queries: range, keys: int, like: Array) -> Array:
    """The causal penalty: −inf where the key comes after the query, and 0 elsewhere."""
    is_later = np.arange(keys) > np.arange(queries.start, queries.stop)[:, None]
    return np.asarray(np.where(is_later, like.dtype.type(-np.inf), 0), like=like)


def long_attention_rule(
    g: Array, packed: Array, penalty: Array, shapes: tuple[Shape, ...], is_causal: bool
) -> Array:
    total = np.zeros_like(packed)
    (query, key, value), (for_query, for_key, for_value) = unpacked(packed, shapes), unpacked(total, shapes)
    for asking, asked, penalties in blocks_of(query, key, penalty, is_causal):
        parts = on_block(block_back, query[asking], key[asked], value[asked], g[asking], *penalties)
        for_query[asking] = parts[0]
        for_key[asked] += parts[1]
        for_value[asked] += parts[2]
    return total


def sample_long_attention(s: Any) -> tuple[Any, ...]:
    shapes = s.shape("m 2"), s.shape("n 2"), s.shape("n 1")
    packed = s.array(f"2 {sum(map(math.prod, shapes))}", (-1, 1))
    return packed, s.pick(None, s.array("m n"), s.array("2 1 n")), shapes, s.pick(False, True)


@op(packed=long_attention_rule, penalty=None, sample=sample_long_attention)
def long_attention(packed: Array, penalty: Array, shapes: tuple[Shape, ...], is_causal: bool) -> Array:
    """softmax(query @ keyᵀ + penalty) @ value, a block of queries at a time, so that memory stays linear.

    Each head's query, key and value, of these `shapes`, lie flat in a row of `packed`. As one input they
    share one pass back, which finds the weights again. `penalty` is a constant or None.
    """
    query, key, value = unpacked(packed, shapes)
    out = np.empty_like(packed, shape=query.shape[:-1] + value.shape[-1:])
    for asking, asked, penalties in blocks_of(query, key, penalty, is_causal):
        (out[asking],) = on_block(block_forward, query[asking], key[asked], value[asked], *penalties)
    return out
