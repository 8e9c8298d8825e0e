"""The fused attention ops against attention in plain ops."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.ops.networks import attention
from tinygrad_nn.ops.networks.attention import attention_weights, long_attention, self_attention


def plain(query, key, value, penalty):
    scores = np.einsum("...qw,...kw->...qk", query, key)
    return tn.softmax(scores if penalty is None else scores + penalty) @ value


def assert_same_to_second_order(ours, theirs, packed):
    def results(function):
        gradient = tn.grad(lambda packed: np.sum(np.sin(function(packed))))
        return function(packed), gradient(packed), tn.grad(lambda x: np.sum(gradient(x) ** 2))(packed)

    tolerance = 1e3 * np.finfo(packed.dtype).eps
    for found, wanted in zip(results(ours), results(theirs), strict=True):
        np.testing.assert_allclose(found, wanted, tolerance, tolerance, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("heads", "masked"), [(1, False), (2, True)])
def test_self_attention_splits_scales_and_joins_the_heads(heads, masked, dtype):
    def by_heads(packed):
        query, key, value = (np.split(part, heads, 2) for part in np.split(packed, 3, 2))
        each = zip(query, key, value, strict=True)
        return np.concatenate([plain(q / (6 // heads) ** 0.5, k, v, penalty) for q, k, v in each], 2)

    rng = np.random.default_rng(0)
    packed = rng.normal(size=(2, 5, 18)).astype(dtype)
    penalty = rng.normal(size=(5, 5)).astype(dtype) if masked else None
    assert_same_to_second_order(lambda packed: self_attention(packed, penalty, heads), by_heads, packed)


@pytest.mark.parametrize(
    ("queries", "keys", "penalty_shape", "is_causal", "dtype"),
    [
        (7, 7, None, False, np.float64),
        (7, 17, (7, 17), True, np.float64),
        (10, 4, (2, 1, 4), True, np.float32),
        (11, 11, None, True, np.float64),
        (4, 9, (2, 4, 9), False, np.float64),
    ],
)
def test_blocks_of_queries_join_up(queries, keys, penalty_shape, is_causal, dtype, monkeypatch):
    def whole(packed):
        parts = np.split(packed, [3 * queries, 3 * (queries + keys)], 2)
        mask = np.triu(np.full((queries, keys), -np.inf if is_causal else 0, dtype), 1)
        matrices = [part.reshape(1, 2, *shape) for part, shape in zip(parts, shapes, strict=True)]
        return plain(*matrices, mask if penalty is None else mask + penalty)

    monkeypatch.setattr(attention, "BLOCK", 1)
    monkeypatch.setattr(attention, "LEAST_QUERIES", 3)
    rng, shapes = np.random.default_rng(0), ((queries, 3), (keys, 3), (keys, 2))
    packed = rng.normal(size=(1, 2, 3 * queries + 5 * keys)).astype(dtype)
    penalty = penalty_shape and rng.normal(size=penalty_shape).astype(dtype)
    assert_same_to_second_order(
        lambda packed: long_attention(packed, penalty, shapes, is_causal), whole, packed
    )


def test_weights_take_any_scale():
    query, key = np.array([[np.log(3.0)]]), np.array([[0.0], [1.0]])
    np.testing.assert_allclose(attention_weights(query, key, None), [[0.25, 0.75]])
    np.testing.assert_allclose(attention_weights(query, key, None, 2.0), [[0.1, 0.9]])
    np.testing.assert_allclose(attention_weights(query, key, None, 0.0), [[0.5, 0.5]])


@pytest.mark.parametrize(("queries", "keys", "width"), [(0, 2, 3), (2, 0, 3), (2, 4, 0)])
def test_weights_of_empty_inputs(queries, keys, width):
    weights = attention_weights(np.ones((queries, width)), np.ones((keys, width)), None)
    np.testing.assert_array_equal(weights, np.full((queries, keys), 0.25), strict=True)
