"""Special and elementary functions, at the edges of their domains and on large arrays."""

import math

import numpy as np
import pytest
import scipy.special

import tinygrad_nn as tn

SIZES = np.geomspace(1e-30, 80, 100_000)
BOTH_SIGNS = SIZES * np.resize([1, -1], SIZES.size)
PROBABILITIES = np.concatenate(
    [SIZES[SIZES < 0.9], 0.5 + BOTH_SIGNS / 200, 1 - np.geomspace(1e-6, 0.1, 1000)]
)
LARGE = {
    "arctan2": [
        np.append(BOTH_SIGNS, [1, 1, 1, 1, 1]),
        np.append(SIZES[::-1] * np.resize([1, 1, -1], SIZES.size), [0, -0.0, np.inf, -np.inf, 1]),
    ],
    "hypot": [BOTH_SIGNS, BOTH_SIGNS[::-1] * 1e-5],
    "logit": [PROBABILITIES],
    "entr": [np.append(SIZES, 0)],
    "xlogy": [np.append(BOTH_SIGNS, 0), np.append(SIZES, 0)],
}


def theirs(name):
    if name == "logit" and np.lib.NumpyVersion(scipy.__version__) < "1.15.0":
        pytest.skip("this SciPy's own logit loses digits near 0.5")
    return getattr(np, name, None) or getattr(scipy.special, name)


@pytest.mark.parametrize("name", LARGE)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("edge", [None, 0, 1, -1, 2, -1e30, np.inf, np.nan])
def test_a_large_array_has_the_librarys_values_to_rounding(name, dtype, edge):
    xs = [np.append(x, [] if edge is None else edge).astype(dtype) for x in LARGE[name]]
    with np.errstate(all="ignore"):
        expected = theirs(name)(*[x.astype(float) for x in xs]).astype(dtype)
        result = getattr(tn, name)(*xs)
    assert result.dtype == dtype
    tolerance = {"rtol": 8 * np.finfo(dtype).eps, "atol": np.finfo(dtype).tiny}
    assert np.isclose(result, expected, equal_nan=True, **tolerance).all()


def test_operands_of_two_dtypes_are_promoted_before_any_arithmetic():
    narrow = SIZES.astype(np.float32)
    np.testing.assert_allclose(tn.xlogy(SIZES, narrow), scipy.special.xlogy(SIZES, narrow), rtol=1e-14)


@pytest.mark.parametrize("n", [0, 1, 2, 3, 4, 9, np.array([[1], [2]])])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("least", [1e-5, 1e-30, 0, -10.5, np.nan])
def test_polygamma_on_a_long_array(n, dtype, least):
    x = np.append(np.geomspace(0.1, 1e3, 600), least).astype(dtype)
    with np.errstate(over="ignore"):
        expected = scipy.special.polygamma(n, x.astype(float)).astype(dtype)
        result = tn.polygamma(n, x)
    np.testing.assert_allclose(result, expected, rtol=8 * np.finfo(dtype).eps, atol=0, strict=True)


def test_polygamma_on_no_entries_and_in_half_precision():
    assert tn.polygamma(1, np.zeros(0)).shape == (0,)
    x = np.linspace(0.1, 9, 600, dtype=np.float16)
    np.testing.assert_array_equal(tn.polygamma(1, x), scipy.special.polygamma(1, x).astype(x.dtype))


@pytest.mark.parametrize("n", range(5))
def test_rgamma_is_smooth_at_the_poles_of_gamma(n):
    assert tn.grad(tn.rgamma)(-1.0 * n) == pytest.approx((-1) ** n * math.factorial(n))
    curvature = -2 * (-1) ** n * math.factorial(n) * scipy.special.psi(n + 1)
    assert tn.grad(tn.grad(tn.rgamma))(-1.0 * n) == pytest.approx(curvature)


@pytest.mark.parametrize("x", [0.5, 1.0, 2.0, 200.0])
def test_the_slope_of_rgamma_where_one_minus_x_is_a_pole(x):
    assert tn.grad(tn.rgamma)(x) == pytest.approx(-scipy.special.psi(x) * scipy.special.rgamma(x))


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_the_derivatives_of_sinc_on_both_sides_of_its_series(order):
    x = np.array([0, 1e-9, -0.01, 0.299, -0.301, 0.9, 1.25])
    f = tn.sinc
    for _ in range(order):
        f = tn.grad(lambda x, f=f: f(x).sum())
    t, weights = np.polynomial.legendre.leggauss(30)  # sinc x is the mean of cos πtx over t in [−1, 1]
    expected = (np.pi * t) ** order * np.cos(np.pi * t * x[:, None] + order * np.pi / 2) @ weights / 2
    np.testing.assert_allclose(f(x), expected, rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize(
    "name, point, slopes",
    [
        ("xlogy", (0, 0), (0, 0)),
        ("xlogy", (0, 2), (math.log(2), 0)),
        ("xlogy", (1, 0), (-np.inf, np.inf)),
        ("xlog1py", (0, -1), (0, 0)),
        ("xlog1py", (0, 1), (math.log(2), 0)),
        ("xlog1py", (1, -1), (-np.inf, np.inf)),
        ("hypot", (0, 0), (0, 0)),
        ("hypot", (0, 1), (0, 1)),
        ("fmax", (1, 1), (0.5, 0.5)),
        ("fmin", (1, 1), (0.5, 0.5)),
        ("fmax", (np.nan, np.nan), (1, 0)),
        ("fmin", (np.nan, 1), (0, 1)),
        ("fmax", (1, np.nan), (1, 0)),
        ("copysign", (0, -1), (0, 0)),
        ("heaviside", (0, 3), (0, 1)),
        ("heaviside", (1, 3), (0, 0)),
        ("huber", (1, -3), (2, -1)),
        ("huber", (1, 0.5), (0, 0.5)),
    ],
)
def test_slopes_at_special_points(name, point, slopes):
    with np.errstate(divide="ignore"):
        assert tn.grad(getattr(tn, name), (0, 1))(*map(float, point)) == pytest.approx(slopes)


ODD_VALUES = np.array([np.nan, np.inf, -np.inf, -2.5, 0, 0.5], np.float32)


@pytest.mark.parametrize("options", [{}, {"nan": 1, "posinf": 2}, {"neginf": 3}, {"copy": False}])
@pytest.mark.parametrize("x", [ODD_VALUES, np.arange(3)])
def test_nan_to_num(x, options):
    given = tn.Tensor(x)
    result = tn.nan_to_num(given, **options)
    np.testing.assert_array_equal(result.numpy(), np.nan_to_num(x.copy(), **options), strict=True)
    assert (result is given) == ("copy" in options)


@pytest.mark.filterwarnings("ignore:numpy.fix is deprecated:DeprecationWarning")
@pytest.mark.parametrize("name", ["modf", "imag", "real", "angle", "conj", "fix", "deg2rad", "rad2deg"])
@pytest.mark.parametrize("x", [ODD_VALUES[1:], np.arange(-1, 2)])
def test_infinite_and_whole_numbers(name, x):
    result, expected = getattr(tn, name)(x), getattr(np, name)(x)
    np.testing.assert_allclose(result, expected, rtol=1e-6)
    assert np.asarray(result).dtype == np.asarray(expected).dtype or name == "fix"


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_derivatives_of_i1_near_zero_and_away_from_it(order):
    x, f = np.array([0, 1e-9, -0.049, 0.051, -1, 7]), tn.i1
    for _ in range(order):
        f = tn.grad(lambda x, f=f: f(x).sum())
    np.testing.assert_allclose(f(x), scipy.special.ivp(1, x, order), rtol=1e-10)
    expected = scipy.special.ivp(1, x) * np.exp(-abs(x)) - np.sign(x) * scipy.special.i1e(x)
    np.testing.assert_allclose(tn.grad(lambda x: tn.i1e(x).sum())(x), expected, rtol=1e-12)
