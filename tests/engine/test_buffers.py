"""Who may write to a buffer, and the ways in which the backward pass reuses one."""

import itertools
import weakref
from sys import getrefcount

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.engine.buffers import is_private
from tinygrad_nn.engine.sums import add_up, unbroadcast


def private(holder):
    """Outside any assert, since pytest holds on to the values in one."""
    return is_private(getrefcount(holder[0]), holder[0])


def frozen(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: np.zeros(4), True),
        (lambda: np.zeros(4).reshape(2, 2).T, True),
        (lambda: np.zeros(4)[::2], False),
        (lambda: np.broadcast_to(np.zeros(1), 4), False),
        (lambda: frozen(np.zeros(4)), False),
        (lambda: frozen(np.zeros(4)[:]), False),
        (lambda: np.frombuffer(bytearray(32)), False),
        (lambda: np.frombuffer(bytearray(32))[:], False),
        (lambda: np.float64(1), False),
    ],
)
def test_only_whole_writable_memory_of_its_own_is_private(make, expected):
    assert private([make()]) is expected


def test_a_second_holder_or_a_held_base_is_not_private():
    base = np.zeros(4)
    assert not private([base[:]])
    assert not private([np.zeros(4)] * 2)


def test_an_update_needs_no_new_buffer():
    w = tn.Tensor(np.zeros(100), requires_grad=True)
    before = weakref.ref(w._array)
    w.data[:] = 1
    assert w._array is before()


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (np.ones(3000), np.full((2, 3000), 2.0)),
        (np.ones(3000, np.float32), np.full(3000, 2.0)),
        (np.ones((1, 100_000), np.float32), np.full((2, 100_000), 2.0)),
        (np.ones(200_000, np.float32), np.full(200_000, 2.0)),
        (np.ones(100_000), np.full((2, 100_000), 2.0)),
    ],
)
def test_a_large_gradient_has_its_own_tensors_shape_and_dtype(x, y):
    t = tn.Tensor(x, requires_grad=True)
    (t * y * np.full(y.shape, 3.0)).sum().backward()
    np.testing.assert_array_equal(t.grad, np.full_like(x, 6 * y.size // x.size), strict=True)


def test_the_second_derivative_through_large_slices():
    x = np.arange(3000.0)
    product = tn.hvp(lambda x: np.sum(x[1:] ** 3) + np.sum(x[:-1] ** 3), x, np.ones(3000))
    np.testing.assert_array_equal(product[1:-1], 12 * x[1:-1])


def test_an_observer_sees_the_rules_of_large_arrays_too():
    x = tn.Tensor(np.zeros(100_000), requires_grad=True)
    with np.errstate(all="ignore"), pytest.raises(tn.AnomalyError, match="sqrt"), tn.detect_anomaly():
        (np.sqrt(x) * np.ones(x.shape)).sum().backward()


@pytest.mark.parametrize("shape", [(5, 3), (5, 1), (2, 5, 3), (2, 3, 4, 5)])
@pytest.mark.parametrize("keepdims", [False, True])
def test_each_route_adds_up_as_numpy_does(shape, keepdims):
    x = np.arange(np.prod(shape), dtype=float).reshape(shape) ** 2
    for axis in [None, *range(-x.ndim, x.ndim), *[(i,) for i in range(x.ndim)]]:
        np.testing.assert_array_equal(add_up(x, axis, keepdims), x.sum(axis, keepdims=keepdims), strict=True)
    for axis in x.ndim, x.ndim + 1, (x.ndim,):
        with pytest.raises(np.exceptions.AxisError):
            add_up(x, axis, keepdims)


def test_undoing_every_broadcast():
    whole = np.arange(16.0).reshape(2, 2, 2, 2) ** 2
    for given, count in itertools.product([whole, whole[0], whole[0, 0]], range(4)):
        for shape in itertools.product([1, 2], repeat=min(count, given.ndim)):
            places = np.broadcast_to(np.arange(np.prod(shape, dtype=int)).reshape(shape), given.shape)
            expected = np.bincount(places.ravel(), given.ravel()).reshape(shape)
            np.testing.assert_array_equal(unbroadcast(given, shape), expected, strict=True)


def test_a_half_precision_bias_gradient_stays_half_precision():
    assert unbroadcast(np.ones((3, 2), np.float16), (2,)).dtype == np.float16


@pytest.mark.parametrize("returned", [(3,), (4, 3), (5, 4, 1), (5, 1, 3)])
def test_a_rule_of_the_wrong_shape_is_named(returned):
    @tn.op(x=lambda g: np.ones(returned))
    def total(x):
        return x.sum()

    with pytest.raises(ValueError, match=r"^total's rule returned shape .* for an input of shape \(2, 1\)"):
        tn.grad(total)(np.ones((2, 1)))


@pytest.mark.parametrize("dtype", [bool, np.int8])
def test_narrow_whole_numbers_add_up_wide(dtype):
    for axis in 0, 1:
        assert add_up(np.ones((200, 128), dtype), axis)[0] == (200, 128)[axis]


def test_a_large_tensor_that_is_used_twice_gets_both_gradients():
    x = tn.Tensor(np.ones(3000), requires_grad=True)
    (np.square(x).sum() + (x * 3).sum()).backward()
    assert (x.grad == 5).all()
