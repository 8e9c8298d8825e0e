"""Large arrays in NumPy alone: blocks, the threads that share them, and thin products."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.ops import blocks

pytestmark = pytest.mark.usefixtures("numpy_only")


@pytest.fixture
def two_helpers(monkeypatch):
    with ThreadPoolExecutor(2) as pool:
        monkeypatch.setattr(blocks, "helpers", lambda: (pool, 2))
        yield


@pytest.mark.parametrize(
    ("limit", "expected"), [("", 8), ("3", 3), ("1", 1), ("0", 1), ("99", 8), ("4,2", 8)]
)
def test_omp_num_threads_lowers_the_cores(monkeypatch, limit, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8 * (process == 0)), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert blocks.usable_cores() == expected
    assert blocks.helpers.__wrapped__()[1] == min(expected, 4) - 1


@pytest.mark.parametrize(("count", "expected"), [(6, 6), (None, 1)])
def test_the_cores_of_a_system_without_affinity(monkeypatch, count, expected):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: count)
    assert blocks.usable_cores() == expected


def test_a_helpers_error_reaches_the_caller_under_the_callers_errstate(two_helpers):
    caller, met = threading.current_thread(), threading.Barrier(3)

    def work(turn):
        met.wait(60)
        if threading.current_thread() is not caller:
            np.log(np.zeros(1))

    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        blocks.share_out(work, range(3))


@pytest.mark.parametrize("shape", [(1001, 203), (2, 100_003), (1, 200_003)])
def test_blocks_cover_every_entry_once_whatever_is_broadcast(two_helpers, shape):
    rng = np.random.default_rng(0)
    x = rng.random(shape)
    for other in x, x[0], x[:1], x[:, :1], np.asfortranarray(x), 2.0, np.array(3.0):
        total = x.copy()
        blocks.for_each_block(lambda part, term: np.add(part, term, out=part), total, other)
        np.testing.assert_array_equal(total, x + other)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_a_large_function_gives_numpys_bits(two_helpers, dtype):
    x = (np.random.default_rng(0).random((1001, 203)) * 5).astype(dtype)
    for view in x, x.T, x[::2]:
        np.testing.assert_array_equal(tn.exp(view), np.exp(view), strict=True)


@pytest.mark.parametrize(("batch", "inputs", "outputs"), [(9001, 31, 17), (16 * 512, 32, 16), (1201, 61, 59)])
def test_thin_products_are_numpys(two_helpers, batch, inputs, outputs):
    rng = np.random.default_rng(0)
    X, W, G = rng.random((batch, inputs)), rng.random((outputs, inputs)), rng.random((batch, outputs))
    for x, y in (X, W.T), (G, W), (G.T, X), (X.T, G):
        np.testing.assert_allclose(blocks.thin_product(x, y), x @ y, rtol=1e-12, strict=True)
    for x, y in (X, W.T.astype("f")), (X.astype(int), W.T.astype(int)), (X, W), (np.asfortranarray(X), W.T):
        assert blocks.thin_product(x, y) is None
    assert blocks.thin_product(X[:, :0], W.T[:0]) is None
