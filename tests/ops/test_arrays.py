"""Shapes, selections, scans and statistics: NumPy's defaults and edges, and what must be refused."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tests.ops.derivatives import assert_derivatives, parts
from tinygrad_nn.engine import REGISTRY
from tinygrad_nn.ops import find
from tinygrad_nn.ops.indexing import setitem
from tinygrad_nn.ops.statistics.signals import overlap_added

RNG = np.random.default_rng(0)
SHAPES = {"s": (), "v": 5, "A": (3, 4), "M": (3, 3), "T": (2, 3, 4), "E": (0, 3)}
ARRAYS = {letter: np.asarray(RNG.uniform(0.5, 2, shape)) for letter, shape in SHAPES.items()}
ARRAYS["N"] = np.where([[0, 1, 0, 0], [0, 0, 0, 0], [1, 0, 0, 1]], np.nan, ARRAYS["A"])
NAMES = vars(np) | {"fft": np.fft, "windows": sliding_window_view, "whole": np.arange(12).reshape(3, 4)}

OUTER = ["add", "subtract", "multiply", "divide", "power", "maximum", "minimum", "hypot", "logaddexp"]
OUTER += ["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"]

AS_NUMPY = """
roll(A, 9, 1); roll(A, 0, 0); roll(A, 4, -1)
roll(A, 1, (0, 1)); rot90(T, 3); rot90(T, 6, (1, 2)); rollaxis(T, 1, 1); rollaxis(T, 1, 2)
rollaxis(T, -1, -3); fft.ifftshift(T, -2); tile(A, (5, 2)); tile(T, 4); tile(s, ()); repeat(A, 0, 1)
repeat(A, 5, 1); resize(E, (2, 2)); resize(v[:1], 3); meshgrid(v, A[0], M[0])
meshgrid(v, A, indexing="ij", sparse=True); meshgrid(v, A[0], copy=False); array_split(v, 1)
array_split(arange(11) * s, 4); array_split(A, 2); split(A, 3); split(v, array(5)); unstack(A); hsplit(T, 3)
hstack([T, T]); column_stack([A, A]); block(A); block([[s]]); block([v, s]); block([[T], [T]]); stack([A, A])
stack([A, A], -1); squeeze(v[:1]); atleast_3d(s, A, T); atleast_1d(v); transpose(s); ravel(A.T, "F")
pad(v, 7, "symmetric"); pad(v, 9, "reflect"); pad(A[:1], 2, "reflect"); pad(A[:1], 3, "symmetric")
pad(v[:2], 3, "reflect"); pad(A, (0, 2), "edge"); pad(E, ((0, 0), (1, 1)), "wrap"); pad(s, 1)
pad(A, 2, "median"); pad(T, 1, constant_values=(1, 2)); take(arange(300) * s, int8([-1, 5]), mode="wrap")
take(v, uint8([1, 4])); take(v, [9, -9, 2], mode="clip"); take(A, -1, 0)
take_along_axis(A, uint8([[1], [0], [3]]), 1); take_along_axis(T, zeros((1, 5, 1), int), 1)
compress([0, 2], A, 1); choose([0, 2, 1, 2], A); choose([3, -1, 0, 1], A, mode="wrap")
choose([True, False, True, True], A); select([v > 1], [v]); delete(v, 0); delete(v, int64(4))
delete(A, slice(1, 3), 0); delete(v, [3]); delete(A, array([1, 2]), 1); insert(v, -5, s); insert(v, [1, 1], 7)
insert(v, [-5, 5], v[:2]); insert(A, [0, 2], M[:, :2], 1); insert(v, [2], v); bincount([0, 1], v[:2], 0)
bincount([0, 0], v[:2]); apply_along_axis(lambda x, by: x * by, 0, A, by=2); diagonal(T); diagonal(A, -2)
diagonal(A, -5); diagonal(T, 1, 0, 2); linalg.diagonal(T); trace(T); trace(A, 1); linalg.trace(T, offset=1)
diagflat(v); diagflat(v, -1); tril(A, 1); triu(A, -1); triu(v); tril(A.T); max(T, 1); min(A, keepdims=True)
prod(A, 1, keepdims=True); prod(s); mean(T, (0, 2)); sum(T, -1); sum(A, (1,)); mean(A, ()); argmax(A, 0)
argmax(A, 0, keepdims=True); argmin(A); any(A > 1); any(A > 1, keepdims=True); all(A > 1, 1, keepdims=True)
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
tril(T[0, :, :2]); hstack([v]); reshape(A, (2, 6), order="F"); median(T, 2)
choose([0, 0, 0, 0], A[:1]); permute_dims(A); concat([v, v]); add.reduce(A); multiply.reduce(A)
maximum.reduce(A, 1); minimum.reduce(A); logaddexp.reduce(A); multiply.accumulate(A)
median(N[:2].T.repeat(2, 1)[::2], 1); cov(A.T, A[:2].T.repeat(2, 1), rowvar=False)
cov(M[:2], A[:2, :3], rowvar=False); split(v, 1); windows(T, 3, 1); windows(T, 4, 2); windows(T, 2, 1)
take(v, 0, 0); pad(M, 3, "reflect")
cumsum(s, 0); windows(v[:0], 0)
"""
WITH_DTYPES = """
sum(A, dtype=float32); sum(A, 1, int, keepdims=True); mean(A, 0, float32, keepdims=True)
prod(A, 1, float32, keepdims=True); sum(A > 1, dtype=int8); cumsum(A, 1, float32); cumprod(A, 0, int8)
cumulative_sum(v, dtype=float32); cumulative_prod(v, dtype=float32); trace(A, dtype=float32)
linalg.trace(T, dtype=float32); var(A, dtype=float32); std(A, dtype=float32); cov(A, dtype=float32)
cov(A, aweights=A[0], dtype=float32).astype(float32); corrcoef(A, dtype=float32); nansum(N, dtype=float32)
nanprod(N, dtype=float32); nancumsum(N, 0, float32); nancumprod(N, 0, float32); nanmean(N, dtype=float32)
nanvar(N, dtype=float32); nanstd(N, dtype=float32); linspace(-s, 5, 4, dtype=int)
linspace(s, 5, 4, dtype=float32); mean(A > 1, 0, keepdims=True); average(A > 1, weights=whole)
insert(A.astype(float32), 1, M[0], 1); pad(A.astype(float32), 1, constant_values=s)
ediff1d(v.astype(float32), s); quantile(A > 1, 0.5, method="lower")
quantile(v * [1, inf, 1, 1, 1], 1, method="higher"); nanmax(A > 1); round(9 * A)
mean(full(70000, 2, float16) * (s > 0)); argsort(tile(v > 1, 9), stable=True)
argsort(tile(v > 1, 9) * 1.0, kind="stable"); interp([-1, 0, 1, 2], [0, 1], v[:2], left=7, right=8)
interp([0, 1, 2], [0, 1, 1], v[:3]); interp([-inf, inf], [0, 1], v[:2]); isnan(quantile(N, [0.1, 0.5], 1))
isnan(linspace(s, 1, 1, retstep=True)[1] + s); linspace(s * 0 + 0.7, 0.1, 3)[-1] == 0.1
bincount(whole[0, :0] + (s < 0)).size; interp([-inf, inf], [0, 1], s * [1, 1])
"""


def calls(text):
    return [call.strip() for line in text.strip().splitlines() for call in line.split(";")]


def evaluate(call, convert=np.copy, **given):
    return eval(call, NAMES | {letter: convert(x) for letter, x in ARRAYS.items()} | given)


def tracked(x):
    return tn.Tensor(x, requires_grad=True)


@pytest.mark.parametrize("call", calls(AS_NUMPY) + calls(WITH_DTYPES))
def test_value(call):
    for ours, wanted in zip(parts(evaluate(call, tracked)), parts(evaluate(call)), strict=True):
        ours, tolerance = tn.Tensor(tn.detach(ours)).numpy(), 1e-5 if "float32" in call else 1e-12
        assert_allclose(ours, wanted, rtol=tolerance, strict=True)


@pytest.mark.parametrize("call", calls(AS_NUMPY))
def test_gradient(call):
    letters = sorted(ARRAYS.keys() & compile(call, call, "eval").co_names)

    def real_parts(*xs):
        results = parts(evaluate(call, **dict(zip(letters, xs, strict=True))))
        return [x for x in results if x.dtype.kind == "f"] + [np.float64(0)]

    assert_derivatives(real_parts, [ARRAYS[letter] for letter in letters], np.random.default_rng(0), order=1)


REFUSALS = [
    ("median(A, 2)", np.exceptions.AxisError, "axis 2"),
    ("quantile(A, 0.5, -3)", np.exceptions.AxisError, "axis -3"),
    ("median(E, 0)", ValueError, r"no entries.*\(0, 3\)"),
    ("A.flatten(1)", ValueError, r"reshape\(len\(t\), -1\)"),
    ("reshape(A, -1, order='K')", ValueError, "not 'K'.$"),
    ("T.transpose(1, 2)", ValueError, "all 3 axes.*swapaxes"),
    ("moveaxis(T, (0, 1), 2)", ValueError, "a destination for each"),
    ("meshgrid(v, indexing='yx')", ValueError, "'yx'"),
    ("array_split(v, 0)", ValueError, "one part or more"),
    ("split(A, 3, 1)", ValueError, "size 4 does not split into 3"),
    ("split(v[:4], 3)", ValueError, "3 equal parts"),
    ("split(v, 3)", ValueError, "3 equal parts"),
    ("transpose(s, (0,))", np.exceptions.AxisError, "axis 0"),
    ("add.at(zeros(5), [0], s)", TypeError, "np.add.at on a plain array"),
    ("ravel(A, 'K')", ValueError, "not 'K'"),
    ("broadcast_to(A[None], (3, 4))", ValueError, "dimensions"),
    ("fill_diagonal(T[:, :2] * 1, 0)", ValueError, "one size"),
    ("block([[v], v])", ValueError, "same depth"),
    ("block([[v], []])", ValueError, "not empty"),
    ("pad(A, 1, 'edge', constant_values=1)", ValueError, "constant_values goes with"),
    ("pad(A, 1.5)", ValueError, "whole numbers"),
    ("pad(A, (1, -1))", ValueError, "below 0"),
    ("pad(E, 1, 'wrap')", ValueError, "Axis 0 has no entries"),
    ("pad(whole_tensor, 1, constant_values=s)", TypeError, "round this tracked"),
    ("ediff1d(whole_tensor, to_end=s)", TypeError, "round this tracked"),
    ("take(v, [0], mode='edge')", ValueError, "'edge'"),
    ("take(v, [0.5])", TypeError, "integers, not float64"),
    ("take(v, [5])", IndexError, "size 5"),
    ("take_along_axis(v, zeros(2), 0)", IndexError, "integer indices"),
    ("v[v]", IndexError, r"astype\(int\)"),
    ("compress(A > 1, A)", ValueError, r"vector of conditions.*\(3, 4\)"),
    ("select([v > 1], [v, v])", ValueError, "2 for 1"),
    ("find('select')([], [])", ValueError, "0 for 0"),
    ("choose([0, 3, 0, 0], A)", ValueError, "from 0 to 2"),
    ("choose([0, -1, 0, 0], A)", ValueError, "from 0 to 2"),
    ("choose([0, 0.5, 0, 0], A)", TypeError, "integers"),
    ("insert(v, -6, 1)", IndexError, "size 5"),
    ("insert(v, [0.5, 1], 1)", TypeError, "integers"),
    ("bincount([0, 1], v)", ValueError, r"\(5,\) for \(2,\)"),
    ("fill_diagonal(v * 1, 0)", ValueError, r"\(5,\)"),
    ("fill_diagonal(T * 1, 0)", ValueError, "one size"),
    ("add.at(whole_tensor, [0], s)", TypeError, "round this tracked"),
    ("add.at(v, [0], 1)", tn.GraphError, "parameter in place"),
    ("copyto(whole_tensor, 0.5)", TypeError, "round these float64"),
    ("copyto(zeros(5), v)", TypeError, "np.copyto on a plain array"),
    ("diagonal(v)", ValueError, "two axes"),
    ("diag(T)", ValueError, "np.diagonal"),
    ("cumulative_sum(A)", ValueError, r"\(3, 4\) needs an axis"),
    ("diff(v, -1)", ValueError, "n = -1"),
    ("diff(s)", ValueError, r"shape \(\)"),
    ("convolve(A, v)", ValueError, "two vectors"),
    ("convolve(v, A)", ValueError, "two vectors"),
    ("convolve(v[:0], v)", ValueError, "with entries"),
    ("correlate(v, v[:0])", ValueError, "with entries"),
    ("convolve(v, v, 'wrap')", ValueError, "'wrap'"),
    ("interp(v, A, A)", ValueError, "vectors of one length"),
    ("interp(v, v, v[1:])", ValueError, "vectors of one length"),
    ("interp(v, [], [])", ValueError, "vectors of one length"),
    ("gradient(v, edge_order=3)", ValueError, "edge_order 1 or 2"),
    ("gradient(v[:2], edge_order=2)", ValueError, "more points"),
    ("gradient(v, A[0])", ValueError, r"size 5.*\(4,\)"),
    ("gradient(A, 1, 2, 3)", TypeError, "2 axes was given 3"),
    ("gradient(M, M[0])", TypeError, "2 axes was given 1"),
    ("vander(A)", ValueError, "a vector"),
    ("windows(A, 2)", ValueError, "2 axes"),
    ("average(M, weights=M[0])", ValueError, "Weights"),
    ("average(A, 0, A[0])", ValueError, "Weights"),
    ("cov(T)", ValueError, r"vectors or matrices.*\(2, 3, 4\)"),
    ("cov(M, aweights=[1, -0.5, 1])", ValueError, "negative"),
]


@pytest.mark.parametrize(("call", "error", "words"), REFUSALS)
def test_refusal(call, error, words):
    with pytest.raises(error, match=words):
        evaluate(call, tracked, find=find, whole_tensor=tn.Tensor([1, 2]))


WRITES = """
add.at(A, (0, [1, 1]), 2); add.at(A, [2, 2], A[0]); add.at(A, A > 1, 0.5)
add.at(A, (slice(None), [0, 0]), M[:, :1]); put_along_axis(A, array([0, 11]), v[:2], None)
put_along_axis(A, array([[2, 0, 1, -1]]), 7, 0); put_along_axis(v, array([1]), s, None); fill_diagonal(A, 7)
fill_diagonal(M, v); fill_diagonal(T[:, :2, :2], s); copyto(A, 3); copyto(A, A[0]); copyto(A, [1, 2, 3, 4])
add.at(v, [0, 0, 0], array([True, True, False])); subtract.at(v, [1, 1], uint8([1, 2]))
copyto(A, 0, where=False); add.at(v, [0, 0], int8([100, 100]))
"""


@pytest.mark.parametrize("call", calls(WRITES))
def test_write(call):
    arrays = {letter: x.copy() for letter, x in ARRAYS.items()}
    tensors = {letter: tn.Tensor(x) for letter, x in ARRAYS.items()}
    evaluate(call, **arrays)
    evaluate(call, **tensors)
    for letter, x in arrays.items():
        assert_allclose(tensors[letter].numpy(), x, rtol=1e-15, strict=True)


def test_a_plain_array_is_written_to_as_by_numpy():
    x = np.zeros(2)
    tn.copyto(x, tn.Tensor([1.0, 2.0]), where=[False, True])
    assert_array_equal(x, [0, 2])


def test_pad_takes_widths_by_axis():
    padded = tn.pad(np.ones((1, 1, 1)), {-1: (1, 0), 0: 1})
    assert_array_equal(padded, np.pad(np.ones((1, 1, 1)), [(1, 1), (0, 0), (1, 0)]))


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


def written_over(x):
    y = x.copy()
    y[0] = x[None, 1]
    return y


@pytest.mark.parametrize(
    "move",
    [
        *(np.diagonal, np.diagflat, written_over),
        lambda x: np.pad(x, 1),
        lambda x: np.sum(x, 1),
        lambda x: np.cumsum(x, 1),
        lambda x: np.broadcast_to(x, (2, 2, 2)),
        lambda x: sliding_window_view(x, 2, 1),
        lambda x: overlap_added(x[None], 0),
    ],
)
def test_the_branch_not_taken_adds_nothing(move):
    def f(x):
        with np.errstate(invalid="ignore"):
            moved = move(np.sqrt(x))
        return np.sum(np.where(np.isnan(moved), 0, moved))

    gradient = tn.grad(f)(np.array([[-1.0, -1.0], [4.0, 9.0]]))
    assert not gradient[0].any() and np.isfinite(gradient[1]).all()


@pytest.mark.parametrize("f", [lambda x: np.cumprod(x, 1), lambda x: sliding_window_view(x, 2, 2) ** 3])
def test_third_derivatives(f):
    x = ARRAYS["T"] * (ARRAYS["T"] > 0.8)
    assert_derivatives(f, [x], np.random.default_rng(0), order=3)


@pytest.mark.parametrize("axes", [(1, 1, 3), (1, 3)])
def test_a_written_value_may_have_spare_axes(axes):
    x, value = tn.zeros((2, 3)), tracked(np.ones(axes))
    x[1] = value
    np.sum(x * [1, 2, 3]).backward()
    assert_array_equal(value.grad, np.reshape([1.0, 2.0, 3.0], axes), strict=True)


def test_one_entry_is_a_copy_and_any_basic_slice_a_view():
    x = tn.zeros((2, 2, 2))
    entry, view = x[0, 0][0], x[0, None, ..., :1]
    x += 1
    assert entry == 0 and np.all(view == 1)


def test_writing_by_the_op_leaves_its_input_alone():
    x = np.zeros(2)
    assert_array_equal(setitem(x, 1.0, 0), [1, 0])
    assert not x.any()


def test_a_correlation_never_rounds_to_beyond_one():
    x = np.random.default_rng(0).normal(size=(200, 1)) * [1, 2, 4]
    assert np.abs(tn.corrcoef(x)).max() == 1


def test_the_mean_of_nothing_is_nan_as_in_numpy():
    with pytest.warns(RuntimeWarning):
        assert np.isnan(tn.mean(np.ones(0)))
    assert tn.mean(np.full(3, 2**62)) == 2.0**62


@pytest.mark.parametrize("name", OUTER)
def test_all_pairs(name):
    outer, x = getattr(np, name).outer, np.array([1.0, 2.0])
    result = outer(tracked(x), x)
    assert isinstance(result, tn.Tensor)
    assert_allclose(result.numpy(), outer(x, x), strict=True)


@pytest.mark.parametrize("name", ["any", "all", "copyto", "concat", "permute_dims", "subtract.at"])
def test_a_name_is_ours_and_keeps_its_example(name):
    assert ">>>" in find(name).__doc__


def test_symbols():
    symbols = {"less": "<", "less_equal": "≤", "greater": ">", "greater_equal": "≥", "equal": "="}
    symbols |= {"not_equal": "≠", "floor_divide": "//", "remainder": "%"}
    symbols |= {"sum": "Σ", "prod": "Π", "transpose": "ᵀ"}
    assert {name: REGISTRY[name].symbol for name in symbols} == symbols


def test_a_strided_slice_is_reshaped_as_a_view_where_numpy_can():
    x = tn.zeros(8)
    x[::2].reshape(2, 2)[0] = 1
    assert_array_equal(x.numpy(), [1, 0, 1, 0, 0, 0, 0, 0])


def test_a_shift_may_be_unsigned():
    assert_array_equal(tn.grad(lambda x: tn.roll(x, np.uint8(1))[0])(np.ones(7)), np.eye(7)[-1])
    assert_array_equal(tn.roll(ARRAYS["A"], np.uint8([1, 2]), (0, 1)), np.roll(ARRAYS["A"], (1, 2), (0, 1)))


def test_take_along_axis_goes_along_the_last_by_default():
    assert_array_equal(tn.take_along_axis(ARRAYS["T"], np.argsort(ARRAYS["T"])), np.sort(ARRAYS["T"]))
