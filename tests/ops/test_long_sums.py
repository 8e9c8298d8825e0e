"""A sum of many terms keeps its digits in float32, and neither stops at 2048 nor overflows in float16."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn.nn import functional as F

# Each is a function, and the shapes of its arguments given a number of terms.
SUMS = {
    "bias": (lambda x, b: np.sum((x + b) / 100), lambda n: [(n, 2), (2,)]),
    "wide bias": (lambda x, b: np.sum((x + b) / 100, 0), lambda n: [(n // 16, 130), (130,)]),
    "bias of a sequence": (lambda x, b: np.sum((x + b) / 100), lambda n: [(n // 4, 4, 3), (3,)]),
    "bias of a channel": (lambda x, b: np.sum((x + b) / 100), lambda n: [(n // 4, 3, 2, 2), (3, 1, 1)]),
    "transpose": (lambda x: x.T.sum(1), lambda n: [(n, 3)]),
    "middle axis": (lambda x: x.sum(1), lambda n: [(2, n, 2)]),
    "mean": (lambda x: np.mean(x, 0) * 1000, lambda n: [(n, 3)]),
    "nanmean": (lambda x: np.nanmean(x, 0) * 1000, lambda n: [(n, 3)]),
    "var": (lambda x: np.var(100 * x, 0), lambda n: [(n, 3)]),
    "std": (lambda x: np.std(100 * x, 0), lambda n: [(n, 3)]),
    "norm": (lambda x: np.linalg.norm(10 * x, axis=0), lambda n: [(n, 2)]),
    "log_softmax": (lambda x: tn.log_softmax(x, 0)[0], lambda n: [(n, 2)]),
    "logsumexp": (lambda x: tn.logsumexp(x, 0) * 1000, lambda n: [(n, 2)]),
    "cumsum": (lambda x: np.cumsum(x, 0).mean(0), lambda n: [(n, 2)]),
    "tile": (lambda x: np.sum(np.tile(x, (80_000, 1)) / 100), lambda n: [(1, 2)]),
    "ties in max": (lambda x: np.max(np.tile(x, (5000, 1)), 0), lambda n: [(1, 2)]),
    "batch_norm": (lambda x: F.batch_norm(100 * x, None, None, training=True)[:4], lambda n: [(n, 2)]),
    "layer_norm": (lambda x: F.layer_norm(5000 * x, x.shape[1])[:, :4], lambda n: [(2, n // 20)]),
}


def value_and_gradients(f, *args):
    value, pullback = tn.vjp(f, *args)
    return [value, *pullback(np.ones_like(value))]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    ("dtype", "terms", "error"), [(np.float32, 1_000_000, 2e-5), (np.float16, 80_000, 5e-3)]
)
@pytest.mark.parametrize("name", SUMS)
def test_it_is_as_in_float64(name, dtype, terms, error, compiled):
    f, shapes = SUMS[name]
    rng = np.random.default_rng(0)
    args = [(0.1 + 0.1 * rng.integers(2, size=shape)).astype(dtype) for shape in shapes(terms)]
    exact = value_and_gradients(f, *[x.astype(np.float64) for x in args])
    got = (tn.jit if compiled else lambda f: f)(lambda *args: value_and_gradients(f, *args))(*args)
    for ours, wanted in zip(got, exact, strict=True):
        assert ours.dtype == dtype
        assert_allclose(ours, wanted, 0, error * np.abs(wanted).max())


def test_a_float16_softmax_adds_up_to_one():
    for count in 5000, 2**17:
        assert tn.softmax(np.zeros((count, 2), np.float16), 0).sum(0, float) == pytest.approx(1, 1e-3)


def test_a_float16_row_that_is_picked_many_times():
    gradient = tn.grad(lambda w: w[np.zeros(5000, int)].sum())(np.zeros((2, 3), np.float16))
    assert gradient.tolist() == [[5000] * 3, [0] * 3]


def test_the_result_has_the_dtype_that_was_asked_for_or_promoted_to():
    x = tn.Tensor(np.arange(4), dtype=np.float16)
    assert tn.mean(x=x).dtype == x.var().dtype == F.layer_norm(x, 4).dtype == np.float16
    assert x.mean(dtype=np.float32).dtype == x.var(None, np.float32).dtype == np.float32
    assert F.layer_norm(x, 4, np.ones(4, np.float32)).dtype == np.float32
