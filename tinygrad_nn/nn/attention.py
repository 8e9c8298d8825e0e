"""Attention: each query takes a mean of the values, weighted by how well their keys match it."""

import math

import numpy as np

from ..engine import Array, Shape, Tensor
from ..engine.buffers import is_on_gpu
from ..engine.interpreters import is_recording
from ..ops.elementwise import floating
from ..ops.networks.attention import attention_weights, later_keys, long_attention, scaled
from ..ops.shapes import operand
from .dropout import dropout
from .sizes import wrong_shape

LONG = 512  # queries and keys, from which the weights are not kept for the backward pass


def penalty(layer: str, mask: Array, like: Array, true_blocks: bool) -> Array:
    """A mask as numbers to add to the scores: −inf where attention is barred."""
    if not isinstance(mask, Tensor):
        mask = np.asarray(mask, like=like)
    if mask.dtype.kind == "b":
        mask = np.where(mask, -np.inf, 0) if true_blocks else np.where(mask, 0, -np.inf)
    elif mask.dtype.kind != "f":
        meaning = "barred" if true_blocks else "allowed"
        raise TypeError(
            f"{layer} takes a mask of booleans, True where attention is {meaning}, "
            f"or of floats to add to the scores, not of {mask.dtype}. Write mask == 0 or mask == 1."
        )
    with np.errstate(over="ignore"):  # float64's lowest number is float32's −inf, and means the same
        return mask.astype(like.dtype, copy=False)


def total_penalty(penalties: list[Array], is_causal: bool, queries: int, keys: int, like: Array) -> Array:
    """The sum of the masks, or None if there is none."""
    if is_causal:
        penalties = [*penalties, later_keys(range(queries), keys, like)]
    return sum(penalties[1:], penalties[0]) if penalties else None


def is_long(queries: int, keys: int, like: Array, penalties: list[Array]) -> bool:
    """Whether to go block by block. A GPU or a recording would pay too much for each block."""
    if min(queries, keys) < LONG or is_recording() or is_on_gpu(getattr(like, "_array", like)):
        return False
    return not any(getattr(mask, "requires_grad", False) for mask in penalties)


def by_blocks(query: Array, key: Array, value: Array, penalties: list[Array], is_causal: bool) -> Array:
    """Attention through `long_attention`, for a query that is already scaled."""
    batch = np.broadcast_shapes(query.shape[:-2], key.shape[:-2], value.shape[:-2])
    shapes = query.shape[-2:], key.shape[-2:], value.shape[-2:]
    rows = [
        np.broadcast_to(x, batch + shape).reshape(*batch, math.prod(shape))
        for x, shape in zip((query, key, value), shapes, strict=True)
    ]
    mask = sum(penalties[1:], penalties[0]) if penalties else None
    return long_attention(np.concatenate(rows, -1), mask, shapes, is_causal)


def broadcast(*shapes: Shape) -> Shape | None:
    if len(set(shapes)) == 1:
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None


def scaled_dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    """softmax(query @ keyᵀ / √width + mask) @ value, on shapes (..., length, width).

    Here a boolean mask is True where attention is allowed. A query that may see no key gets zeros.

    >>> x = np.zeros((3, 2))
    >>> F.scaled_dot_product_attention(x, x, [[3.0], [6.0], [0.0]], is_causal=True).ravel()
    array([3. , 4.5, 3. ])
    """
    name = "scaled_dot_product_attention"
    query, key, value = floating(query), operand(key), operand(value)
    shapes = query.shape, key.shape, value.shape
    if enable_gqa and min(map(len, shapes)) > 2:  # groups of query heads share one head of keys and values
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3] or 1, -3) for x in (key, value))
    batch = broadcast(query.shape[:-2], key.shape[:-2], value.shape[:-2])
    if batch is None or min(map(len, shapes)) < 2 or key.shape[-2:] != (value.shape[-2], query.shape[-1]):
        raise ValueError(
            f"{name} takes a query, key and value of shapes (..., queries, width), (..., keys, width) and "
            f"(..., keys, any), but got {shapes[0]}, {shapes[1]} and {shapes[2]}."
        )
    queries, keys = query.shape[-2], key.shape[-2]
    scores = (*batch, queries, keys)
    masks = [] if attn_mask is None else [penalty(name, attn_mask, query, true_blocks=False)]
    if masks and broadcast(scores, masks[0].shape) != scores:
        raise wrong_shape(name, f"{scores}, or one that broadcasts to it", masks[0], "an attn_mask")
    scale = scale and float(scale)
    if not dropout_p and is_long(queries, keys, query, masks):
        return by_blocks(scaled(query, scale), key, value, masks, is_causal)
    mask = total_penalty(masks, is_causal, queries, keys, query)
    return dropout(attention_weights(query, key, mask, scale), dropout_p) @ value
