"""Pooling's ops against the definition."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.ops.networks.images import LAYOUTS
from tinygrad_nn.ops.networks.pooling import max_pool, pool_winners, sum_pool, unpool

NONE = ((0, 0), (0, 0))
ONE_SIDE = np.eye(4, dtype=int).reshape(4, 2, 2).tolist()
# The images' shape, then kernel, stride, padding and dilation.
CASES = [
    ((2, 3, 5, 6), (2, 2), (2, 2), NONE, (1, 1)),
    ((9, 2, 6, 5), (3, 2), (2, 1), ((1, 1), (0, 1)), (1, 2)),
    ((8, 1, 7, 8), (2, 3), (1, 2), NONE, (3, 2)),
    ((1, 2, 6, 7), (2, 2), (2, 3), NONE, (2, 1)),
    ((1, 1, 7, 7), (3, 2), (2, 2), NONE, (1, 1)),
    *[((1, 1, 3, 3), (2, 2), (1, 1), tuple(map(tuple, sides)), (1, 1)) for sides in ONE_SIDE],
    ((1, 1, 16, 17), (16, 16), (1, 1), NONE, (1, 1)),
]


def by_definition(x, kernel, stride, padding, dilation):
    """For each window, the flat index in x of each of its places, with −1 for the padding."""
    numbers = np.pad(np.arange(x.size).reshape(x.shape), ((0, 0), (0, 0), *padding), constant_values=-1)
    rows, columns = (
        np.arange(0, n - gap * (k - 1), step)[:, None] + gap * np.arange(k)
        for n, k, step, gap in zip(numbers.shape[2:], kernel, stride, dilation, strict=True)
    )
    windows = numbers[:, :, rows[:, None, :, None], columns[None, :, None, :]]
    return windows.reshape(*windows.shape[:4], -1)


def assert_right(case, layout, dtype=float):
    shape, geometry, rng = case[0], case[1:], np.random.default_rng(0)
    x = layout(rng.integers(-9, -5, shape).astype(dtype))  # with many ties
    table = by_definition(x, *geometry)
    delta = layout(rng.integers(1, 9, table.shape[:4]).astype(dtype))
    candidates = np.where(table < 0, -np.inf, x.take(table))
    peaks, places = candidates.max(4), candidates.argmax(4)

    def added_at(index):
        shares = np.broadcast_to(delta[..., None], index.shape)
        return np.bincount(index[index >= 0], shares[index >= 0], x.size).reshape(shape)

    to_winners = added_at(np.take_along_axis(table, places[..., None], 4))
    tracked = tn.Tensor(x, requires_grad=True)
    max_pool(tracked, geometry).backward(delta)
    winners = pool_winners(x, layout(peaks.astype(dtype)), geometry)
    np.testing.assert_array_equal(winners, places)
    for ours, wanted in [
        (max_pool(x, geometry), peaks),
        (tracked.grad, to_winners),
        (sum_pool(x, None, geometry), (x.take(table) * (table >= 0)).sum(4)),
        (sum_pool(x, winners, geometry), peaks),
        (unpool(delta, None, shape[2:], geometry), added_at(table)),
        (unpool(delta, winners, shape[2:], geometry), to_winners),
    ]:
        np.testing.assert_array_equal(ours, wanted.astype(dtype), strict=True)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pooling_gives_the_definition(case, dtype):
    for layout in LAYOUTS[: 1 if case is CASES[-1] else None]:
        assert_right(case, layout, dtype)


@pytest.mark.parametrize("rows", [2, 4000])
def test_an_infinite_gradient_reaches_only_the_winner(rows):
    x = tn.Tensor(np.arange(rows * 4.0).reshape(1, 1, rows, 4), requires_grad=True)
    out = max_pool(x, ((2, 2), (2, 2), NONE, (1, 1)))
    out.backward(np.full(out.shape, np.inf))
    np.testing.assert_array_equal(x.grad[0, 0, :2], [[0, 0, 0, 0], [0, np.inf, 0, np.inf]])


def test_the_first_nan_wins():
    x = tn.Tensor([[[[1.0, np.nan, np.nan, 3.0, 5.0, 4.0]]]], requires_grad=True)
    out = max_pool(x, ((1, 3), (1, 3), NONE, (1, 1)))
    out.backward(np.ones(out.shape))
    np.testing.assert_array_equal(out.numpy().ravel(), [np.nan, 5])
    np.testing.assert_array_equal(x.grad.ravel(), [0, 1, 0, 0, 1, 0])


@pytest.mark.parametrize("lowest", [np.False_, np.int8(-128), np.uint8(0), np.float32(-np.inf)])
def test_the_lowest_value_of_any_dtype_can_be_a_peak(lowest):
    out = max_pool(np.full((1, 1, 2, 2), lowest), CASES[0][1:])
    np.testing.assert_array_equal(out, np.full((1, 1, 1, 1), lowest), strict=True)


def test_a_branch_not_taken_stays_out_through_sums_of_windows():
    geometry, x = ((1, 2), (1, 2), NONE, (1, 1)), np.array([[[[0.0, 0.0, 4.0, 4.0]]]])

    def pooled(x):
        return np.where([False, True], sum_pool(np.sqrt(x), None, geometry), 0).sum()

    def spread(x):
        return np.where(np.arange(8) > 3, unpool(np.sqrt(x), None, (1, 8), geometry), 0).sum()

    np.testing.assert_array_equal(tn.grad(pooled)(x).ravel(), [0, 0, 0.25, 0.25])
    np.testing.assert_array_equal(tn.grad(spread)(x).ravel(), [0, 0, 0.5, 0.5])
