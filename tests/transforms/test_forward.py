"""Forward mode gives what the rules give backward."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tests.transforms.drawn import as_function, is_float
from tinygrad_nn.engine import REGISTRY

tn.ops.load_all()
NAMES = ["matmul", "linear", *(name for name, op in REGISTRY.items() if op.elementwise or op.linear)]
X, V = np.arange(1.0, 7), np.array([0.5, -1, 2, 0.25, 3, -2])


def assert_tangent(f, xs, tangents):
    _, found = tn.jvp(f, xs, tangents)
    blocks = tn.jacobian(f, tuple(range(len(xs))))(*xs)
    expected = sum(np.tensordot(block, v, v.ndim) for block, v in zip(blocks, tangents, strict=True))
    assert_allclose(found, expected, rtol=1e-9, atol=1e-11, strict=True)


@pytest.mark.parametrize("name", sorted(name for name in NAMES if any(REGISTRY[name].rules.values())))
@settings(max_examples=settings.default.max_examples // 4)
@given(seed=st.integers(0, 2**32))
def test_an_op_with_all_its_inputs_and_with_each_alone(name, seed):
    f, xs = as_function(REGISTRY[name], seed)
    tangents = [np.random.default_rng(i).normal(size=x.shape) for i, x in enumerate(xs)]
    if xs and is_float(f(*xs)):
        assert_tangent(f, xs, tangents)
        for i in range(len(xs) * (len(xs) > 1)):
            assert_tangent(lambda x, i=i: f(*xs[:i], x, *xs[i + 1 :]), xs[i : i + 1], tangents[i : i + 1])


def overwritten(x):
    y = x * 2
    before = y + 1
    y[0], y[1] = 7, x[2] ** 2
    return before * y


def with_changing_arrays(x):
    index, weights, shift = np.array([0, 0, 3]), np.ones((100, 3)), [1]
    y = np.roll(weights @ x[index], shift) * np.arange(100)
    index[:], weights[:], shift[0] = 1, 5, 2
    return y


@pytest.mark.parametrize(
    "f",
    [
        overwritten,
        with_changing_arrays,
        lambda x: np.concatenate([[1, 2], x, np.ones(70, int), x[:1]]),
        lambda x: x.reshape(2, 3) @ x.reshape(3, 2) + x[0] * x[0],
        lambda x: np.tile(x, np.array([2, 1])).sum(0, keepdims=True),
        lambda x: np.lib.stride_tricks.sliding_window_view(x, np.array(2)),
        lambda x: np.tanh(x * np.linspace(0, 0.1, 40_000)[:, None]).mean(0),
    ],
)
def test_programs(f):
    assert_tangent(f, [X], [V])


def test_a_tangent_has_its_values_dtype_and_the_callers_is_not_changed():
    def f(x):
        x[0] = 0
        return x.astype(np.float32) * X, x.astype(np.float32), x > 0, x.astype(int)

    v = V.copy()
    assert [t.dtype.char for t in tn.jvp(f, (X,), (v,))[1]] == ["d", "f", "d", "d"]
    assert_array_equal(v, V)


def test_only_the_branch_not_taken_is_spared_a_warning():
    x, ones = np.array([0.0, 4]), np.ones(2)
    assert_array_equal(tn.jvp(lambda x: np.where(x > 0, np.sqrt(x), 0), (x,), (ones,))[1], [0, 0.25])
    with pytest.warns(RuntimeWarning, match="divide"):
        assert_array_equal(tn.jvp(np.sqrt, (x,), (ones,))[1], [np.inf, 0.25])


def test_a_users_op_and_a_reduction():
    mislabelled = tn.op(x=lambda g: np.roll(g, -1), elementwise=True)(lambda x: np.roll(x, 1))
    assert_array_equal(tn.jvp(mislabelled, (X,), (V,))[1], np.roll(V, 1))
    assert_allclose(tn.jvp(np.prod, (X,), (V,))[1], np.prod(X) / X @ V)
