"""The routes that large arrays take give what NumPy does, with machine code and without."""

import itertools
from collections import defaultdict

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tinygrad_nn.fast import kernels
from tinygrad_nn.ops import indexing

SHAPES = [(23, 5), (3, 70), (40, 36), (4, 3, 35), (1, 90), (2, 45), (5, 6, 2, 3), (90,)]


@pytest.fixture
def machine_code(monkeypatch):
    """The kernels asked for, by function and shapes. One that could not be made is None."""
    pytest.importorskip("llvmlite")
    made = defaultdict(dict)
    monkeypatch.setattr(kernels.find_compiler(), "kernels", made)
    return made


def assert_all_compiled(made):
    outcomes = [kernel is not None for by_shapes in made.values() for kernel in by_shapes.values()]
    assert outcomes and all(outcomes)


def positions(size, *shape, low=None):
    return np.random.default_rng(size).integers(-size if low is None else low, size, shape)


def assigned(x):
    y = x * 1
    y[..., 1:] = x[..., :-1]
    return y


def assigned_over(x):
    y = x * 1
    y[..., ::2] = 0
    return y * 2


def added_at(x):
    y = x * 1
    np.add.at(y, positions(len(x), 2, 9), x[-1])
    return y


LINEAR = {
    "narrow slice": lambda x: x[..., 1:3],
    "slice across memory": lambda x: np.stack([x, x, -x]).reshape(3, 1, len(x), -1).swapaxes(-1, -2)[0],
    "third": lambda x: x[..., : x.shape[-1] // 3] * 2,
    "overlapping slices": lambda x: np.diff(x, 2),
    "assignment": assigned,
    "assignment of zeros": assigned_over,
    "rows": lambda x: x[positions(len(x), 2, 9)],
    "rows counted from the front": lambda x: x[positions(len(x), 30, low=0)],
    "rows by small integers": lambda x: x[positions(len(x), 30).astype(np.int8)],
    "rows of a transpose": lambda x: x.T[positions(x.shape[-1], 30)],
    "rows twice": lambda x: x[positions(len(x), 30)] + x[positions(len(x), 30, low=0)],
    "columns twice": lambda x: x.T[positions(x.shape[-1], 30)] + x.T[positions(x.shape[-1], 30, low=0)],
    "pairs": lambda x: np.stack([x, -x], -1).reshape(-1, 2)[positions(9, 20), positions(2, 20)],
    "columns": lambda x: x[..., positions(x.shape[-1], 50)],
    "points": lambda x: x[tuple(positions(size, 20) for size in x.shape)],
    "two leading axes": lambda x: x[tuple(positions(size, 20) for size in x.shape[:2])],
    "one from each row": lambda x: x[(np.arange(len(x)), *[positions(size, len(x)) for size in x.shape[1:]])],
    "mask": lambda x: x[positions(2, *x.shape) < 0],
    "mask of rows": lambda x: x[np.arange(len(x)) % 3 != 1],
    "along the last axis": lambda x: np.take_along_axis(x, positions(x.shape[-1], *x.shape), -1),
    "along the first axis": lambda x: np.take_along_axis(x, positions(len(x), *x.shape, low=0), 0),
    "add.at": added_at,
    "concatenate": lambda x: np.concatenate([x, 2 * x], -1),
    "stack": lambda x: np.stack([x, x + x], -1),
    "roll": lambda x: np.roll(x, -2, -1),
    "pad": lambda x: np.pad(x, (1, 2)),
    "reflect": lambda x: np.pad(x, (2, 1), "reflect"),
    "cumsum": lambda x: np.cumsum(x, -1),
    "cumsum down": lambda x: np.cumsum(x, 0),
    "cumsum of a transpose": lambda x: np.cumsum(x.T, 0),
    "trapezoid": lambda x: np.trapezoid(x, dx=3, axis=0) + np.trapezoid(x[:2], axis=0),
    "trapezoid at given points": lambda x: np.trapezoid(x, np.arange(x.shape[-1]) ** 2),
    "reflect further than it is long": lambda x: np.pad(x, len(x), "reflect"),
    "long windows": lambda x: sliding_window_view(x, x.shape[-1] - 1, -1),
    "windows": lambda x: sliding_window_view(x, 3, -1),
}
OTHERS = {
    "max": lambda x: np.max(x, -1),
    "min": lambda x: np.min(x, 0, keepdims=True),
    "max of all": np.max,
    "prod": lambda x: np.prod(x, -1),
    "prod with its axis": lambda x: np.prod(x, x.ndim - 1, keepdims=True),
    "prod along the second axis": lambda x: np.prod(x, 1 % x.ndim) + np.prod(x, -min(2, x.ndim)).sum(),
    "prod down": lambda x: np.prod(x, 0),
    "cumprod": lambda x: np.cumprod(x, -1),
    "cumprod down": lambda x: np.cumprod(x, 0),
    "running maximum": lambda x: np.maximum.accumulate(x, -1),
    "running minimum": lambda x: np.minimum.accumulate(x, 0),
    "sort": np.sort,
    "sort down": lambda x: np.sort(x, 0),
    "positions that sort all": lambda x: x.ravel()[np.argsort(x, None)],
    "sort all": lambda x: np.sort(x, None),
    "partition": lambda x: np.take_along_axis(x, np.argpartition(x, 2), -1)[..., 2],
    "median": lambda x: np.median(x, -1),
    "sort a broadcast": lambda x: np.sort(np.broadcast_to(x[0], (400, *x.shape[1:])), -1),
    "remainder by more": lambda x: x % np.full((2, *x.shape), 0.3),
    "remainder": lambda x: (7.3 * x) % x[::-1] + x % 0.3,
}
CASES = LINEAR | OTHERS


def assert_as_numpy(f, shape):
    """The oracle for the gradient is NumPy's own function, a little to either side."""
    rng = np.random.default_rng(0)
    x, direction = rng.uniform(0.9, 1.1, shape), rng.normal(size=shape)
    tensor = tn.Tensor(x, requires_grad=True)
    result, expected = f(tensor), f(x)
    assert_allclose(result.numpy(), expected, rtol=1e-13, strict=True)
    upstream = rng.normal(size=expected.shape)
    result.backward(upstream)
    step = 1.0 if f in LINEAR.values() else 1e-9
    change = (f(x + step * direction) - f(x - step * direction)) / (2 * step)
    noise = 1e-14 / step * np.linalg.norm(expected * upstream)
    assert_allclose(np.sum(tensor.grad * direction), np.sum(change * upstream), rtol=1e-9, atol=noise)
    assert_array_equal(tensor.numpy(), x)


@pytest.mark.parametrize("name", CASES)
def test_in_numpy(small_is_large, numpy_only, name):
    for shape in SHAPES:
        assert_as_numpy(CASES[name], shape)


@pytest.mark.parametrize("name", ["rows", "points", "along the last axis"])
def test_as_machine_code(small_is_large, machine_code, name):
    assert_as_numpy(CASES[name], (24, 4, 35))
    assert_all_compiled(machine_code)


@pytest.mark.parametrize("shape", [(23, 5), (3, 16), (3, 17), (2, 32), (90,), (90, 1), (5, 4, 3)])
def test_running_sums(shape):
    assert_as_numpy(CASES["cumsum"], shape)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        *itertools.product(["cumsum", "along the last axis", "narrow slice"], [(20000, 6), (6, 20000)]),
        *itertools.product(["cumsum down", "cumprod", "max", "remainder"], [(600, 300)]),
        ("cumsum", (600, 301)),
        ("cumsum down", (20000, 6)),
        ("remainder by more", (600, 300)),
        ("sort a broadcast", (400, 300)),
        ("median", (400, 300)),
    ],
)
def test_at_full_size(name, shape):
    assert_as_numpy(CASES[name], shape)


def test_the_sums_of_very_many_short_rows():
    x = np.random.default_rng(0).random((140_000, 2))
    assert_array_equal(tn.sum(x, 1), x[:, 0] + x[:, 1], strict=True)


def test_a_running_sum_of_positive_numbers_never_falls():
    rng = np.random.default_rng(0)
    x = (rng.random((3, 70000)) * (rng.random((3, 70000)) < 0.5)).astype(np.float32)
    sums = tn.cumsum(x, 1)
    assert sums.dtype == np.float32
    assert np.all(np.diff(sums) >= 0) and not np.diff(sums)[x[:, 1:] == 0].any()


@pytest.mark.parametrize("odd", [np.inf, np.nan])
@pytest.mark.parametrize("shape", [(4, 3, 35), (23, 5)])
def test_what_is_not_finite_reaches_only_later_sums(small_is_large, odd, shape):
    x = np.ones(shape)
    x[1, ..., -2] = odd
    assert_array_equal(tn.cumsum(x, -1), np.cumsum(x, -1))
    assert_array_equal(tn.max(x, -1), np.max(x, -1))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16, np.float32])
def test_other_dtypes(small_is_large, numpy_only, dtype):
    x = (positions(2, 40, 5) < 0).astype(dtype)
    for name in ("cumsum", "cumprod", "prod", "running maximum", "pad", "sort", "points"):
        assert_array_equal(CASES[name](tn.Tensor(x)).numpy(), CASES[name](x), strict=True)


@pytest.mark.parametrize("outside", [5, -6])
@pytest.mark.parametrize("compiler", ["numpy_only", "machine_code"])
def test_a_position_out_of_range_is_refused(small_is_large, request, compiler, outside):
    request.getfixturevalue(compiler)
    index = positions(5, 23, 5)
    index[0, :2], index[7, 3] = (-5, 4), outside
    index = index if outside < 0 else np.maximum(index, 0)
    words = f"index {outside} is out of bounds for axis 1 with size 5"
    with pytest.raises(IndexError, match=words):
        tn.take_along_axis(np.ones((23, 5)), index, 1)
    with pytest.raises(IndexError, match=words):
        np.add.at(tn.zeros((23, 5)), (np.arange(23)[:, None], index), np.ones((23, 5)))


@pytest.mark.parametrize("index", [(np.ones(115, bool),), (np.arange(5),) * 3, (np.ones((23, 5), bool),) * 2])
def test_an_index_of_the_wrong_shape_is_refused(small_is_large, index):
    with pytest.raises(IndexError):
        tn.zeros((23, 5))[index]


@pytest.mark.parametrize("index", [np.s_[:40], np.s_[:, :4], np.s_[7]])
def test_a_small_or_narrow_slice_does_not_hold_on_to_the_whole(index):
    x = np.ones((400, 9) if index == np.s_[:, :4] else (400, 40))
    assert not np.shares_memory(indexing.getitem(x, *np.index_exp[index]), x)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64])
def test_whole_numbers_as_machine_code(small_is_large, machine_code, dtype):
    x = positions(100, 40, 5).astype(dtype)
    for name in ("max", "points", "stack"):
        assert_array_equal(CASES[name](tn.Tensor(x)).numpy(), CASES[name](x), strict=True)


def test_adding_at_a_transposed_gradient(small_is_large):
    total, rows = np.zeros((5, 23)).T, positions(23, 30)
    indexing.add_at(total, np.ones((30, 5)), (rows,))
    assert_array_equal(total[:, 0], np.bincount(rows % 23, minlength=23))


def test_a_long_line_with_a_nan_has_no_median():
    x = np.random.default_rng(0).normal(size=(40, 1001))
    x[np.arange(39), np.arange(39) * 25] = np.nan
    assert_array_equal(tn.median(x, 1), np.median(x, 1))


def test_a_loop_of_writes_stays_in_one_buffer():
    x = tn.Tensor(np.ones((50, 50)), requires_grad=True) * 1
    address = x._array.ctypes.data
    for i in range(3):
        x[i] = 2.0
        assert x._array.ctypes.data == address


def test_rows_read_and_written_in_a_loop():
    x = tn.Tensor(np.ones((50, 50)), requires_grad=True)
    y = x * 1
    y[0] = 5.0
    (np.sum(y[1]) + np.sum(y[1]) + np.sum(y * 3)).backward()
    assert_array_equal(x.grad[:3, 0], [0, 5, 3])
    x.grad, y = None, x * 1
    (np.sum(y[0]) + np.sum(y[0]) + np.sum(y[0])).backward()
    assert_array_equal(x.grad[:2, 0], [3, 0])
