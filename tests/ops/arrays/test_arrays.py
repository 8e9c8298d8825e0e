"""Shapes, reductions and selections: NumPy's defaults and edges, and what must be refused."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tests.ops.numpy_cases import ARRAYS, assert_gradient, assert_value, calls, evaluate, tracked
from tinygrad_nn.engine import REGISTRY
from tinygrad_nn.ops import find
from tinygrad_nn.ops.indexing import setitem

AS_NUMPY = """
roll(A, 9, 1); roll(A, 0, 0); roll(A, 4, -1); roll(A, 1, (0, 1)); rot90(T, 3); rot90(T, 6, (1, 2))
rollaxis(T, 1, 1); rollaxis(T, 1, 2); rollaxis(T, -1, -3); fft.ifftshift(T, -2); tile(A, (5, 2)); tile(T, 4)
tile(s, ()); repeat(A, 0, 1); repeat(A, 5, 1); resize(E, (2, 2)); resize(v[:1], 3); meshgrid(v, A[0], M[0])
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
tril(T[0, :, :2]); hstack([v]); reshape(A, (2, 6), order="F"); choose([0, 0, 0, 0], A[:1]); permute_dims(A)
concat([v, v]); add.reduce(A); multiply.reduce(A); maximum.reduce(A, 1); minimum.reduce(A)
logaddexp.reduce(A); split(v, 1); take(v, 0, 0); pad(M, 3, "reflect")
"""
WITH_DTYPES = """
sum(A, dtype=float32); sum(A, 1, int, keepdims=True); mean(A, 0, float32, keepdims=True)
prod(A, 1, float32, keepdims=True); sum(A > 1, dtype=int8); trace(A, dtype=float32)
linalg.trace(T, dtype=float32); mean(A > 1, 0, keepdims=True); insert(A.astype(float32), 1, M[0], 1)
pad(A.astype(float32), 1, constant_values=s); round(9 * A); mean(full(70000, 2, float16) * (s > 0))
bincount(whole[0, :0] + (s < 0)).size
"""


@pytest.mark.parametrize("call", calls(AS_NUMPY) + calls(WITH_DTYPES))
def test_value(call):
    assert_value(call)


@pytest.mark.parametrize("call", calls(AS_NUMPY))
def test_gradient(call):
    assert_gradient(call)


REFUSALS = [
    ("A.flatten(1)", ValueError, r"reshape\(len\(t\), -1\)"),
    ("reshape(A, -1, order='K')", ValueError, "not 'K'.$"),
    ("T.transpose(1, 2)", ValueError, "all 3 axes.*swapaxes"),
    ("moveaxis(T, (0, 1), 2)", ValueError, "`source` and `destination`.*same number"),
    ("meshgrid(v, indexing='yx')", ValueError, "`indexing` are 'xy' and 'ij'"),
    ("array_split(v, 0)", ValueError, "must be at least 1"),
    ("split(A, 3, 1)", ValueError, "size 4 does not split into 3"),
    ("split(v[:4], 3)", ValueError, "3 equal parts"),
    ("split(v, 3)", ValueError, "3 equal parts"),
    ("transpose(s, (0,))", np.exceptions.AxisError, "axis 0"),
    ("add.at(zeros(5), [0], s)", TypeError, "np.add.at on a plain array"),
    ("ravel(A, 'K')", ValueError, "not 'K'"),
    ("broadcast_to(A[None], (3, 4))", ValueError, "dimensions"),
    ("fill_diagonal(T[:, :2] * 1, 0)", ValueError, "the same size"),
    ("block([[v], v])", ValueError, "depths are mismatched"),
    ("block([[v], []])", ValueError, "cannot be empty"),
    ("pad(A, 1, 'edge', constant_values=1)", ValueError, "constant_values needs mode"),
    ("pad(A, 1.5)", ValueError, "must hold integers"),
    ("pad(A, (1, -1))", ValueError, "0 or more"),
    ("pad(E, 1, 'wrap')", ValueError, "Axis 0 has no entries"),
    ("pad(whole_tensor, 1, constant_values=s)", TypeError, "round this tracked"),
    ("take(v, [0], mode='edge')", ValueError, "'edge'"),
    ("take(v, [0.5])", TypeError, "integers, not float64"),
    ("take(v, [5])", IndexError, "size 5"),
    ("take_along_axis(v, zeros(2), 0)", IndexError, "integer indices"),
    ("v[v]", IndexError, r"astype\(int\)"),
    ("compress(A > 1, A)", ValueError, r"vector of conditions.*\(3, 4\)"),
    ("select([v > 1], [v, v])", ValueError, "choices is 2, and of conditions 1"),
    ("find('select')([], [])", ValueError, "choices is 0, and of conditions 0"),
    ("choose([0, 3, 0, 0], A)", ValueError, "from 0 to 2"),
    ("choose([0, -1, 0, 0], A)", ValueError, "from 0 to 2"),
    ("choose([0, 0.5, 0, 0], A)", TypeError, "integers"),
    ("insert(v, -6, 1)", IndexError, "size 5"),
    ("insert(v, [0.5, 1], 1)", IndexError, "must be of integer"),
    ("bincount([0, 1], v)", ValueError, r"shape \(2,\), not \(5,\)"),
    ("fill_diagonal(v * 1, 0)", ValueError, r"\(5,\)"),
    ("fill_diagonal(T * 1, 0)", ValueError, "the same size"),
    ("add.at(whole_tensor, [0], s)", TypeError, "round this tracked"),
    ("add.at(v, [0], 1)", tn.GraphError, "parameter in place"),
    ("copyto(whole_tensor, 0.5)", TypeError, "round these float64"),
    ("copyto(zeros(5), v)", TypeError, "np.copyto on a plain array"),
    ("diagonal(v)", ValueError, "two axes"),
    ("diag(T)", ValueError, "np.diagonal"),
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
    ],
)
def test_the_branch_not_taken_adds_nothing(move):
    def f(x):
        with np.errstate(invalid="ignore"):
            moved = move(np.sqrt(x))
        return np.sum(np.where(np.isnan(moved), 0, moved))

    gradient = tn.grad(f)(np.array([[-1.0, -1.0], [4.0, 9.0]]))
    assert not gradient[0].any() and np.isfinite(gradient[1]).all()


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


def test_the_mean_of_nothing_is_nan_as_in_numpy():
    with pytest.warns(RuntimeWarning):
        assert np.isnan(tn.mean(np.ones(0)))
    assert tn.mean(np.full(3, 2**62)) == 2.0**62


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
