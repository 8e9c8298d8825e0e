"""Attention: each query takes a mean of the values, weighted by how well their keys match it."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..engine import Array, Tensor, buffer_of, is_float, is_on_gpu, is_recording
from ..ops.elementwise import floating
from ..ops.networks.attention import attention_weights, later_keys, long_attention, scaled
from ..ops.shapes import operand
from .dropout import dropout
from .validation import common_shape, wrong_shape

LONG = 512  # with this many queries and keys, the weights are not saved for the backward pass


def additive_mask(layer: str, mask: Array, like: Array, true_masks: bool) -> Array:
    """A mask as numbers to add to the scores: −inf where attention is not allowed."""
    if not isinstance(mask, Tensor):
        mask = np.asarray(mask, like=like)
    if mask.dtype.kind == "b":
        mask = np.where(mask, -np.inf, 0) if true_masks else np.where(mask, 0, -np.inf)
    elif not is_float(mask):
        meaning = "not allowed" if true_masks else "allowed"
        raise TypeError(
            f"{layer} takes a mask of booleans, True where attention is {meaning}, "
            f"or of floats to add to the scores, not of {mask.dtype}. Write mask == 0 or mask == 1."
        )
    with np.errstate(over="ignore"):  # float64's lowest number is float32's −inf, and means the same
        return mask.astype(like.dtype, copy=False)


def add_masks(first: Array, second: Array) -> Array:
    """The sum of two additive masks, either of which may be None."""
    if first is None:
        return second
    return first if second is None else first + second


def with_causal_mask(mask: Array, is_causal: bool, queries: int, keys: int, like: Array) -> Array:
    """The mask, which if `is_causal` also hides from each query the keys that come after it."""
    return add_masks(mask, later_keys(range(queries), keys, like)) if is_causal else mask


def is_tracked(mask: Array) -> bool:
    return getattr(mask, "requires_grad", False)


def is_long(queries: int, keys: int, like: Array, mask: Array) -> bool:
    """Whether to work block by block. On a GPU or in a recording, that would be slow."""
    if min(queries, keys) < LONG or is_recording() or is_tracked(mask):
        return False
    return not is_on_gpu(buffer_of(like))


def blockwise_attention(query: Array, key: Array, value: Array, mask: Array, is_causal: bool) -> Tensor:
    """Attention through `long_attention`, for a query that is already scaled."""
    batch = np.broadcast_shapes(query.shape[:-2], key.shape[:-2], value.shape[:-2])
    shapes = query.shape[-2:], key.shape[-2:], value.shape[-2:]
    rows = [
        np.broadcast_to(x, batch + shape).reshape(*batch, math.prod(shape))
        for x, shape in zip((query, key, value), shapes, strict=True)
    ]
    return long_attention(np.concatenate(rows, -1), mask, shapes, is_causal)


def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(query @ keyᵀ / √width + mask) @ value, on shapes (..., length, width).

    Here a boolean mask is True where attention is allowed. A query that may see no key gets zeros.

    >>> x = np.zeros((3, 2))
    >>> F.scaled_dot_product_attention(x, x, [[3.0], [6.0], [0.0]], is_causal=True).ravel()
    array([3. , 4.5, 3. ])
    """
    name = "scaled_dot_product_attention"
    query, key, value = floating(query), operand(key), operand(value)
    shapes = query.shape, key.shape, value.shape
    fewest_axes = min(map(len, shapes))
    if enable_gqa and fewest_axes > 2:  # groups of query heads share one head of keys and values
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3] or 1, -3) for x in (key, value))
    batch = common_shape(query.shape[:-2], key.shape[:-2], value.shape[:-2])
    if batch is None or fewest_axes < 2 or key.shape[-2:] != (value.shape[-2], query.shape[-1]):
        raise ValueError(
            f"{name} takes a query, key and value of shapes (..., queries, width), (..., keys, width) and "
            f"(..., keys, any), but got {shapes[0]}, {shapes[1]} and {shapes[2]}."
        )
    queries = query.shape[-2]
    keys = key.shape[-2]
    scores = (*batch, queries, keys)
    mask = None if attn_mask is None else additive_mask(name, attn_mask, query, true_masks=False)
    if mask is not None and common_shape(scores, mask.shape) != scores:
        raise wrong_shape(name, f"{scores}, or one that broadcasts to it", mask, "an attn_mask")
    scale = None if scale is None else float(scale)
    if not dropout_p and is_long(queries, keys, query, mask):
        return blockwise_attention(scaled(query, scale), key, value, mask, is_causal)
    mask = with_causal_mask(mask, is_causal, queries, keys, query)
    return dropout(attention_weights(query, key, mask, scale), dropout_p) @ value
