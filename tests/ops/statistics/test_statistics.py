"""Moments, scans, sorting and signals: NumPy's defaults and edges, and what must be refused."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tests.ops.derivatives import assert_derivatives
from tests.ops.numpy_cases import ARRAYS, assert_gradient, assert_value, calls, evaluate, tracked
from tinygrad_nn.ops import find

OUTER = ["add", "subtract", "multiply", "divide", "power", "maximum", "minimum", "hypot", "logaddexp"]
OUTER += ["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"]

AS_NUMPY = """
var(A, 0, keepdims=True); var(A, correction=2); std(A); std(A, 1, ddof=1); average(A, keepdims=True)
ptp(A, 0); average(A, 1, A[0], keepdims=True); average(A, 0, returned=True, keepdims=True)
average(T, 1, M[0], returned=True); cov(A, ddof=2); cov(A, A[0]); cov(A.T, A[:1].T, rowvar=False)
cov(v, v**2, bias=True); cov(A, fweights=[0, 2, 1, 1], ddof=0); cov(A, aweights=[0.1, 0.1, 0.2, 0.1])
corrcoef(v, v**3); corrcoef(A, rowvar=False); nansum(N, 1); nanprod(N); nanprod(N, 0, keepdims=True)
nancumsum(N, 0); nancumprod(N); nanmax(-N, 0); nanmin(N, 0); nanmax(N, 1, keepdims=True)
nanmean(N, 1, keepdims=True); nanvar(N); nanvar(N, 0, keepdims=True); nanstd(N, 1, ddof=1); nanstd(N, 0)
nanmedian(N, 0); median(T, 1); median(T, (1, 2)); median(T, -1, keepdims=True); median(E, 1)
quantile(A, [0.25, 0.5], 0); quantile(v, 0.5); quantile(A, 0.3, 1, keepdims=True); percentile(A, 30.0, 0)
percentile(A, [0, 100]); sort(T); argsort(T); argsort(T, 0); partition(A, 2); partition(v, -2)
searchsorted(sort(v), v); searchsorted(v, A, sorter=argsort(v)); cumsum(A, -2); cumprod(A, 0)
cumulative_sum(v); cumulative_sum(s); cumulative_prod(A, axis=1, include_initial=True); add.accumulate(A, 1)
maximum.accumulate(T, 1); minimum.accumulate(T); isnan(maximum.accumulate(N, 1)); add.outer(s, v)
diff(A, prepend=s, axis=0); diff(A, append=7); diff(A, 0, prepend=1); diff(T, 2, 1, append=T)
ediff1d(A, to_begin=[1, 2]); gradient(T, axis=(0, 2)); gradient(M, edge_order=2)
gradient(A, cumsum(M[0]), cumsum(A[0])); gradient(T, 3.0); gradient(T, cumsum(A[0]), axis=-1, edge_order=2)
gradient(v, [0, 1, 3, 4, 9], edge_order=2); gradient(v[:2], [1, 3]); trapezoid(M, dx=M[:2, :1], axis=0)
trapezoid(A, dx=s); trapezoid(T, A); trapezoid(v[:1]); trapezoid(v[:2], dx=3); trapezoid(A, axis=0)
trapezoid(T, M[0], axis=1); convolve(v[:4], v[:4], "same"); convolve(v[:2], v, "same")
correlate(v[:4], A[1], "same"); convolve(v, v[:3], "valid"); correlate(v[:2], v, "same")
interp([0.5, 1.5, 9], [0, 1, 1, 2], A[0]); interp(v, [0, 3], v[:2]); linspace(s, 3, 2, retstep=True)
linspace(s, v, 3, axis=-1); linspace(s, 9, 1, endpoint=False, retstep=True); polyval([s, 2], v)
polyval([], v); vander(v, 2); vander(v, increasing=True); windows(A, (2, 3)); windows(T, (2, 2), (-1, -1))
median(T, 2); multiply.accumulate(A); median(N[:2].T.repeat(2, 1)[::2], 1)
cov(A.T, A[:2].T.repeat(2, 1), rowvar=False); cov(M[:2], A[:2, :3], rowvar=False); windows(T, 3, 1)
windows(T, 4, 2); windows(T, 2, 1); cumsum(s, 0); windows(v[:0], 0)
"""
WITH_DTYPES = """
cumsum(A, 1, float32); cumprod(A, 0, int8); cumulative_sum(v, dtype=float32)
cumulative_prod(v, dtype=float32); var(A, dtype=float32); std(A, dtype=float32); cov(A, dtype=float32)
cov(A, aweights=A[0], dtype=float32).astype(float32); corrcoef(A, dtype=float32); nansum(N, dtype=float32)
nanprod(N, dtype=float32); nancumsum(N, 0, float32); nancumprod(N, 0, float32); nanmean(N, dtype=float32)
nanvar(N, dtype=float32); nanstd(N, dtype=float32); linspace(-s, 5, 4, dtype=int)
linspace(s, 5, 4, dtype=float32); average(A > 1, weights=whole); ediff1d(v.astype(float32), s)
quantile(A > 1, 0.5, method="lower"); quantile(v * [1, inf, 1, 1, 1], 1, method="higher"); nanmax(A > 1)
argsort(tile(v > 1, 9), stable=True); argsort(tile(v > 1, 9) * 1.0, kind="stable")
interp([-1, 0, 1, 2], [0, 1], v[:2], left=7, right=8); interp([0, 1, 2], [0, 1, 1], v[:3])
interp([-inf, inf], [0, 1], v[:2]); isnan(quantile(N, [0.1, 0.5], 1))
isnan(linspace(s, 1, 1, retstep=True)[1] + s); linspace(s * 0 + 0.7, 0.1, 3)[-1] == 0.1
interp([-inf, inf], [0, 1], s * [1, 1])
"""
REFUSALS = [
    ("median(A, 2)", np.exceptions.AxisError, "axis 2"),
    ("quantile(A, 0.5, -3)", np.exceptions.AxisError, "axis -3"),
    ("median(E, 0)", ValueError, r"at least one entry.*\(0, 3\)"),
    ("ediff1d(whole_tensor, to_end=s)", TypeError, "round this tracked"),
    ("cumulative_sum(A)", ValueError, "more than one dimension.*axis.*required"),
    ("diff(v, -1)", ValueError, "n = -1"),
    ("diff(s)", ValueError, r"shape \(\)"),
    ("convolve(A, v)", ValueError, "two non-empty vectors"),
    ("convolve(v, A)", ValueError, "two non-empty vectors"),
    ("convolve(v[:0], v)", ValueError, "non-empty"),
    ("correlate(v, v[:0])", ValueError, "non-empty"),
    ("convolve(v, v, 'wrap')", ValueError, "'wrap'"),
    ("interp(v, A, A)", ValueError, "vectors of the same length"),
    ("interp(v, v, v[1:])", ValueError, "vectors of the same length"),
    ("interp(v, [], [])", ValueError, "vectors of the same length"),
    ("gradient(v, edge_order=3)", ValueError, "edge_order of 1 or 2"),
    ("gradient(v[:2], edge_order=2)", ValueError, "more points"),
    ("gradient(v, A[0])", ValueError, r"size 5.*\(4,\)"),
    ("gradient(A, 1, 2, 3)", TypeError, "2 axes was given 3"),
    ("gradient(M, M[0])", TypeError, "2 axes was given 1"),
    ("vander(A)", ValueError, "a vector"),
    ("windows(A, 2)", ValueError, "window_shape for all dimensions"),
    ("average(M, weights=M[0])", ValueError, "Weights"),
    ("average(A, 0, A[0])", ValueError, "Weights"),
    ("cov(T)", ValueError, r"vectors or matrices.*\(2, 3, 4\)"),
    ("cov(M, aweights=[1, -0.5, 1])", ValueError, "negative"),
]


@pytest.mark.parametrize("call", calls(AS_NUMPY) + calls(WITH_DTYPES))
def test_value(call):
    assert_value(call)


@pytest.mark.parametrize("call", calls(AS_NUMPY))
def test_gradient(call):
    assert_gradient(call)


@pytest.mark.parametrize(("call", "error", "words"), REFUSALS)
def test_refusal(call, error, words):
    with pytest.raises(error, match=words):
        evaluate(call, tracked, find=find, whole_tensor=tn.Tensor([1, 2]))


@pytest.mark.parametrize("std", [np.std, np.nanstd])
def test_the_deviation_of_equal_entries_has_slope_zero(std):
    x = np.array([[2.0, 2.0], [1.0, 3.0]])
    assert_allclose(tn.grad(lambda x: np.sum(std(x, 1)))(x), [[0, 0], [-0.5, 0.5]])
    assert_allclose(tn.hessian(lambda x: std(x) ** 2)(x[0]), [[0.5, -0.5], [-0.5, 0.5]])


@pytest.mark.parametrize("reduce", [np.nanmax, np.nanmin, np.nanmean, np.nanvar, np.nanstd, np.nanmedian])
@pytest.mark.parametrize("keepdims", [False, True])
def test_a_line_of_nothing_but_nan_gives_nan_and_spoils_no_other(reduce, keepdims):
    x = tracked([[np.nan, np.nan], [1.0, 3.0]])
    result = reduce(x, 1, keepdims=keepdims)
    assert_allclose(result.numpy().ravel(), [np.nan, reduce([1.0, 3.0])])
    np.nansum(result).backward()
    assert_allclose(x.grad, [[0, 0], tn.grad(reduce)(np.array([1.0, 3.0]))])


@pytest.mark.parametrize("ddof", [2, 3])
def test_a_variance_with_no_freedom_is_not_a_number(ddof):
    x = np.array([1.0, 3.0])
    assert np.isnan(tn.nanvar(x, ddof=ddof)) and np.isnan(tn.nanstd(x, ddof=ddof))
    with pytest.warns(RuntimeWarning):
        for result in (tn.var(x, ddof=ddof), tn.cov(x, ddof=ddof), tn.cov(x, ddof=ddof, fweights=[1, 1])):
            assert result == np.inf


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (np.prod, [1e-200, 1e-200], [1e-200, 1e-200]),
        (np.prod, [1e-160, 1e-160], [1e-160, 1e-160]),
        (np.prod, [2.0, 3.0, 0.0, 5.0, 7.0, 1.0], [0, 0, 210, 0, 0, 0]),
        (np.prod, [np.inf, 2.0], [2, np.inf]),
        (
            lambda x: np.prod(x, 0) @ [1, 10, 100],
            [[2.0, 0.0, 1.0], [3.0, 5.0, 4.0]],
            [[3, 50, 400], [2, 0, 100]],
        ),
        (lambda x: np.cumprod(x)[1] * 1e-200, [1e-200, 1.0], [1e-200, 0]),
        (lambda x: np.cumprod(x)[1] * 1e200, [1e200, 1.0], [1e200, np.inf]),
        (lambda x: np.cumprod(x)[1], [1e-160, 1e-160], [1e-160, 1e-160]),
        (lambda x: np.sum(np.cumprod(x, 1)), [[2.0, 0.0], [3.0, 5.0]], [[1, 2], [6, 3]]),
        (lambda x: x[0] % x[1], [1.0, 0.1], [1, -9]),
        (lambda x: x[0] % x[1], [-7.0, 2.0], [1, 4]),
        (lambda x: np.sum(np.maximum.accumulate(x)), [1.0, 1.0, 0.0], [1, 2, 0]),
        (lambda x: np.sum(np.mean(x, 1)[:0]), np.ones((0, 3)), np.ones((0, 3))),
        (lambda x: np.sum(np.interp(x, [0, 1], [0, 3])), [-1.0, 0.0, 1.0, 2.0], [0, 3, 3, 0]),
    ],
)
@np.errstate(over="ignore", invalid="ignore")
def test_gradient_at_an_edge(f, x, expected):
    leaf = tracked(x)
    f(leaf).backward()
    assert_allclose(leaf.grad, expected, rtol=1e-12)


@pytest.mark.parametrize("f", [lambda x: np.cumprod(x, 1), lambda x: sliding_window_view(x, 2, 2) ** 3])
def test_third_derivatives(f):
    x = ARRAYS["T"] * (ARRAYS["T"] > 0.8)
    assert_derivatives(f, [x], np.random.default_rng(0), order=3)


def test_a_correlation_never_rounds_to_beyond_one():
    x = np.random.default_rng(0).normal(size=(200, 1)) * [1, 2, 4]
    assert np.abs(tn.corrcoef(x)).max() == 1


@pytest.mark.parametrize("name", OUTER)
def test_all_pairs(name):
    outer, x = getattr(np, name).outer, np.array([1.0, 2.0])
    result = outer(tracked(x), x)
    assert isinstance(result, tn.Tensor)
    assert_allclose(result.numpy(), outer(x, x), strict=True)
