"""The core elementwise ops, softmax and the activations, at the points where their rules change."""

import numpy as np
import pytest
import scipy.special

import tinygrad_nn as tn
from tinygrad_nn.engine import REGISTRY
from tinygrad_nn.ops.networks import activations

GRID = np.array([-1.0, 0.0, 1.0, 2.0])


def slopes(function, *args):
    places = tuple(range(len(args)))
    return [(x / 4).tolist() for x in tn.grad(lambda *args: np.sum(4 * function(*args)), places)(*args)]


def test_ties_share_the_gradient():
    assert slopes(tn.maximum, GRID, 1.0) == [[0, 0, 0.5, 1], 2.5]
    assert slopes(tn.minimum, GRID, 1.0) == [[1, 1, 0.5, 0], 1.5]


def test_each_entry_of_a_clip_gives_its_gradient_to_one_input_that_has_its_value():
    x, low, high = np.meshgrid(GRID, GRID, GRID)
    for_x, for_low, for_high = map(np.array, slopes(tn.clip, x, low, high))
    out = np.clip(x, low, high)
    is_x = (out == x) & (low <= high)  # bounds the wrong way round give `high`, whatever x is
    np.testing.assert_array_equal(for_x, is_x)
    np.testing.assert_array_equal(for_low, ~is_x & (out != high))
    np.testing.assert_array_equal(for_high, ~is_x & (out == high))


@pytest.mark.parametrize("bounds", [{"min": 1}, {"max": 1}, {"min": 0, "max": 1}, {}])
@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_clip_with_a_bound_left_out_keeps_the_dtype(bounds, dtype):
    x = GRID.astype(dtype)
    np.testing.assert_array_equal(tn.clip(x, **bounds), np.clip(x, **bounds), strict=True)


@pytest.mark.parametrize("exponent", [0, 0.0, np.zeros(1)])
def test_a_power_of_zero_is_flat_even_at_zero(exponent):
    assert slopes(lambda x: x**exponent, GRID) == [[0] * 4]


def test_powers_of_zero_and_one():
    assert slopes(tn.power, np.array([0.0, 0.0, 1.0]), np.array([1.0, 2.0, 0.0])) == [[1, 0, 0], [0, 0, 0]]
    assert tn.hessian(lambda v: v[0] ** v[1])(np.array([2.0, 0.0]))[0, 1] == 0.5


@pytest.mark.parametrize("exponent", [2, 3, 4, 5, 3.0])
def test_powers_of_a_large_array(exponent):
    x = np.linspace(-2, 2, 100_001)
    np.testing.assert_allclose(tn.power(x, exponent), x**exponent, rtol=1e-14)


@pytest.mark.parametrize("size", [4, 5000])
def test_kinks_have_slope_zero(size, numpy_only):
    x = np.resize(GRID / 2, size)
    np.testing.assert_array_equal(tn.relu(x), np.maximum(x, 0))
    for function, expected in [
        (tn.relu, [0, 0, 1, 1]),
        (abs, [-1, 0, 1, 1]),
        (lambda x: activations.leaky_relu(x, 0.25), [0.25, 0.25, 1, 1]),
        (lambda x: activations.hardtanh(x, -0.5, 0.5), [0, 1, 0, 0]),
    ]:
        assert slopes(function, x)[0][:4] == expected


@pytest.mark.parametrize("slope", [-0.5, 0.0, 0.5, 1.0, 1.5])
def test_leaky_relu_of_any_slope(slope):
    x = np.array([-2.0, 0.0, 0.5, np.inf])
    np.testing.assert_array_equal(activations.leaky_relu(x, slope), [-2 * slope, 0, 0.5, np.inf])


def test_softplus_turns_to_x_only_past_its_threshold():
    x = np.array([1.0, 2.0, 3.0])
    value = activations.softplus_up_to(x, 2.0)
    np.testing.assert_allclose(value, [*np.logaddexp(0, x[:2]), 3])
    (slope,) = slopes(lambda x: activations.softplus_up_to(x, 2.0), x)
    np.testing.assert_allclose(slope, [*scipy.special.expit(x[:2]), 1])


@pytest.mark.parametrize("size", [2001, 200_001])
def test_the_single_precision_normal_cdf_is_as_close_as_float32_allows(size, numpy_only):
    x = np.append(np.linspace(-8, 8, size), [-1e30, 1e30]).astype(np.float32)
    np.testing.assert_allclose(activations.normal_cdf(x), scipy.special.ndtr(x.astype(float)), 0, 2e-7)
    assert activations.normal_cdf(x.astype(float))[0] == scipy.special.ndtr(-8.0)
    assert activations.normal_cdf(np.ones(1, np.float16)).dtype == np.float16


@pytest.mark.parametrize("shape", [(40, 5), (3, 40, 5), (40, 40), (2, 3, 4), (5,), (7, 101, 143)])
def test_softmax_and_its_kin_along_every_axis(shape):
    x = np.random.default_rng(0).normal(size=shape) * 300
    for axis in [None, *range(-x.ndim, x.ndim)]:
        for name in "softmax", "log_softmax", "logsumexp":
            wanted = getattr(scipy.special, name)(x, axis)
            np.testing.assert_allclose(getattr(tn, name)(x, axis), wanted, atol=1e-12, strict=True)


def test_the_default_axes_are_the_last_for_softmax_and_all_for_logsumexp():
    x = np.random.default_rng(0).normal(size=(2, 3, 4))
    np.testing.assert_array_equal(tn.softmax(x), tn.softmax(x, 2))
    np.testing.assert_array_equal(tn.log_softmax(x), tn.log_softmax(x, 2))
    assert tn.logsumexp(x).shape == ()
    assert tn.logsumexp(np.array([[np.inf, 1], [-np.inf, -np.inf]]), 1).tolist() == [np.inf, -np.inf]


def test_casting():
    x = tn.Tensor([1.5], requires_grad=True)
    assert tn.astype(x, np.float64, copy=False) is x
    assert tn.astype(x, np.float64) is not x
    assert tn.astype(x, np.float32, copy=False).dtype == np.float32
    assert tn.copy([1, 2]).tolist() == [1, 2]
    with pytest.raises(TypeError, match="not complex128"):
        tn.astype(x, complex)


def test_where_with_only_a_condition_finds_the_places():
    assert tn.where(tn.Tensor([0.0, 1.0, 2.0]))[0].tolist() == [1, 2]


def test_a_dead_branch_stays_dead_through_sums_casts_and_copies():
    def cost(x):
        root = REGISTRY["identity"](np.sqrt(x) + 1).astype(np.float32)
        return np.sum(np.where(x > 0, root, 0))

    assert tn.grad(cost)(np.array([0.0, 4.0])).tolist() == [0, 0.25]


def test_relu_and_where_on_large_arrays_are_exact():
    x = np.random.default_rng(0).normal(size=400_003).astype(np.float32)
    np.testing.assert_array_equal(tn.relu(x), np.maximum(x, 0), strict=True)
    for other in 0.1, 2, -np.inf, np.float64(0.1), x[::-1], x.astype(np.float64) / 3:
        np.testing.assert_array_equal(tn.where(x > 0, x, other), np.where(x > 0, x, other), strict=True)
    whole = np.arange(len(x))
    np.testing.assert_array_equal(tn.where(x > 0, whole, 0.5), np.where(x > 0, whole, 0.5), strict=True)


def test_softmax_of_no_classes_and_of_stacks_with_many_rows():
    assert tn.softmax(np.zeros((40, 3, 0))).shape == (40, 3, 0)
    x = np.random.default_rng(0).normal(size=(40, 3, 5)) * 300
    for axis in range(-3, 3):
        np.testing.assert_allclose(tn.softmax(x, axis), scipy.special.softmax(x, axis), atol=1e-12)


def test_softplus_of_many_entries_keeps_its_digits(numpy_only):
    x = np.linspace(-40, 40, 5001)
    np.testing.assert_allclose(tn.softplus(x), np.logaddexp(0, x), rtol=1e-15)


def test_the_symbols_that_drawings_show():
    names = "add", "subtract", "negative", "multiply", "divide", "power", "sqrt", "sigmoid", "normal_cdf"
    assert [REGISTRY[name].symbol for name in names] == list("+−−×÷^√σΦ")


def test_numpys_and_scipys_other_names_are_the_same_ops():
    assert (tn.pow, tn.abs, tn.fabs, tn.expit) == (tn.power, tn.absolute, tn.absolute, tn.sigmoid)


def test_on_its_only_bound_a_clip_passes_the_whole_gradient():
    assert slopes(lambda x: tn.clip(x, min=1), GRID) == [[0, 0, 1, 1]]
