"""A write through `ravel` or `reshape` arrives just when it does in NumPy, which depends on memory order."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn

CALLS = [
    "x.copy()", "x.copy('F')", "x.copy(order='K')", "x.copy('A')", "np.copy(x)", "np.copy(x, order='C')",
    "np.sort(x, 0)", "np.sort(x)", "np.partition(x, 1)", "np.pad(x, 1)", "np.pad(x, 1, 'edge')",
    "np.pad(x, 1, constant_values=(2, 3))", "np.take(x, [0, 1], 1)", "np.compress([1, 0, 1], x, 1)",
    "np.delete(x, 1, 0)", "np.delete(x, [0, 1], 1)", "np.delete(x, slice(2), 1)",
    "np.insert(x, [0, 1], 0, 1)",
    "np.repeat(x, np.arange(x.shape[1]) % 3, 1)", "np.roll(x, 1, 0)", "np.cumsum(x, 1)",
    "np.maximum.accumulate(x, 1)", "np.select([x > 0.5], [x])", "np.choose(1 * (x > 0.5), [x, -x])",
    "np.gradient(x, axis=0)", "np.linalg.cholesky(x @ x.mT + np.eye(x.shape[-2]), upper=True)",
    "np.linalg.qr(x[..., :3]).Q",
]  # fmt: skip


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((3, 4), (0, 1)),
        ((3, 4), (1, 0)),
        ((3, 4, 5), (2, 1, 0)),
        ((3, 4, 5), (1, 0, 2)),
        ((350, 300), (1, 0)),
    ],
)
@pytest.mark.parametrize("call", CALLS)
def test_a_write_through_ravel(call, shape, axes):
    def written(x, order):
        result = eval(call, {"np": np, "x": x.transpose(axes)})
        result.ravel(order)[0] = -7
        return np.asarray(result).flat[0] == -7

    x = np.random.default_rng(0).random(shape)
    assert [written(tn.Tensor(x), order) for order in "CF"] == [written(x, order) for order in "CF"]


def test_rolling_an_axis_of_two_keeps_the_order():
    assert tn.roll(np.ones((2, 4)).T, 1, 1).flags.f_contiguous


def test_the_gradient_sees_a_write_through_a_copy():
    def f(W):
        V = W.T.copy()
        V.reshape(-1)[1] = 0
        return np.sum(V**2)

    assert_array_equal(tn.grad(f)(np.arange(1.0, 7).reshape(2, 3)), [[2, 4, 6], [0, 10, 12]])


@pytest.mark.parametrize("size", [3, 100])
def test_a_write_through_a_raveled_gradient(size):
    W = tn.ones((size, size), requires_grad=True)
    np.sum(W.T * np.arange(size * size).reshape(size, size) * np.ones((size, size))).backward()
    W.grad.ravel()[1] = -7
    assert_allclose(W.grad[0, :3], [0, -7, 2 * size])


def test_an_unknown_order_is_refused():
    with pytest.raises(ValueError, match="order must be"):
        tn.ones(2).copy("Z")


@pytest.mark.parametrize("axes", [(0, 1), (-2, -1), (0, -1), (-2, 1), (np.int64(0), 1)])
def test_pytorchs_transpose_of_a_matrix_is_refused(axes):
    x = tn.Tensor([[1, 2, 3]])
    with pytest.raises(ValueError, match=r"write t\.T or t\.swapaxes"):
        x.transpose(*axes)
    assert x.transpose(axes).shape == np.transpose(x, axes).shape == (1, 3)
    assert x.transpose(*axes[::-1]).shape == x.swapaxes(*axes).shape == (3, 1)
