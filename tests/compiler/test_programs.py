"""Random programs, compiled and plain: small ones, and ones that are cut into tiles for several cores."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.compiler.comparing import assert_as_exact_as_plain, assert_compiles_right, seeded
from tinygrad_nn.nn import functional as F

pytestmark = pytest.mark.usefixtures("never_plain")
with_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])


def assigned(x, y, rng):
    x = x * 1
    x[rng.integers(len(x)) :] = y[0]
    x[0] += x[-1]
    return x


def row_by_row(x, y, rng):
    out = np.zeros_like(x)
    for i in range(min(len(x), 3)):
        out[i] = np.tanh(out[i - 1] + x[i]) * y[-1 - i]
    return out


# Each takes two matrices of one shape, and gives a third.
LINKS = [
    lambda x, y, rng: x * y + 0.5,
    lambda x, y, rng: x - y.mean(axis=0),
    lambda x, y, rng: x / (1 + y**2).sum(axis=1, keepdims=True),
    lambda x, y, rng: x * y.max(axis=int(rng.integers(2)), keepdims=True),
    lambda x, y, rng: x + y.sum() / y.size,
    lambda x, y, rng: np.tanh(x) + tn.sigmoid(y),
    lambda x, y, rng: tn.softplus(x) * np.sin(y),
    lambda x, y, rng: tn.relu(x) - np.exp(-abs(y)),
    lambda x, y, rng: np.where(x > 0.3, np.log(x), y),
    lambda x, y, rng: np.clip(x, -0.5, 0.7) + np.arctan(y),
    lambda x, y, rng: tn.softmax(x, int(rng.integers(2))) + tn.log_softmax(y) / 9,
    lambda x, y, rng: x @ (y.T @ x) / x.size,
    lambda x, y, rng: (x @ y.T) @ y / x.size + x,
    lambda x, y, rng: x * (y @ x[0])[:, None] / 9 + y[:, 0] @ x / 99,
    lambda x, y, rng: F.linear(x, np.outer(y[0], y[-1]) / 9, y[0]) + x @ np.outer(x[0], y[0]).T / 9,
    lambda x, y, rng: (x.reshape(len(x), -1, 1) @ y[:, None, :]).mean(axis=1),
    lambda x, y, rng: x[::-1] + y[:, ::-1],
    lambda x, y, rng: x.T.reshape(x.shape) * y,
    lambda x, y, rng: (x.T * 2 + y.T).T,
    lambda x, y, rng: (
        x[rng.integers(-len(x), len(x), len(x))] + y[:, rng.integers(x.shape[1], size=x.shape[1])]
    ),
    lambda x, y, rng: x * y[np.arange(len(x)), x.argmax(axis=1)][:, None],
    lambda x, y, rng: np.concatenate([x[:, 1:], y[:, :1]], axis=1) if x.shape[1] > 1 else x,
    lambda x, y, rng: np.stack([x, y, x * y], axis=int(rng.integers(3))).reshape(3, *x.shape).sum(axis=0),
    lambda x, y, rng: x * F.cross_entropy(y, rng.integers(x.shape[1], size=len(x))),
    lambda x, y, rng: F.dropout(x, 0.3) + y.detach(),
    lambda x, y, rng: np.cumsum(x, axis=1) / 9 + y.astype(np.float64).astype(y.dtype),
    lambda x, y, rng: (
        F.layer_norm(x + np.arange(x.shape[1], dtype=x.dtype), x.shape[1:]) if x.shape[1] > 2 else y
    ),
    assigned,
    row_by_row,
]
links = st.lists(st.tuples(st.sampled_from(range(len(LINKS))), st.integers(0, 9)), min_size=1, max_size=6)
dtypes = st.sampled_from([np.float64, np.float64, np.float32])


def widened(function, dtype):
    """The function in more precision. Dropout draws by dtype, so it is held to the narrow one's masks."""
    dropout, wide = F.dropout, np.float64 if dtype == np.float32 else np.longdouble

    def exact(*args):
        with mock.patch.object(F, "dropout", lambda x, p: x * dropout(np.ones(x.shape, dtype), p)):
            return function(*[x.astype(wide) for x in args])

    return exact


def assert_program_compiles_right(function, calls):
    compiled, exact = tn.jit(function), widened(function, calls.dtype)
    for args in calls:
        assert_as_exact_as_plain(seeded(compiled, args), function, exact, args, slack=20)
    assert compiled.compilations == 1


def check_program(links, rows, columns, dtype):
    def cost(x, y):
        values, rng = [y, x], np.random.default_rng(0)
        for link, other in links:
            values.append(LINKS[link](values[-1], values[-1 - (other + 1) % len(values)], rng))
        return (values[-1] * np.cos(values[len(values) // 2])).sum()

    rng = np.random.default_rng(rows)
    calls = rng.normal(size=(2, 2, rows, columns)).astype(dtype)
    assert_program_compiles_right(tn.value_and_grad(cost, (0, 1)), calls)


@with_fixtures
@given(links, st.integers(1, 20), st.integers(1, 35), dtypes)
@example([(13, 1), (13, 0), (0, 0), (0, 0), (0, 0), (0, 0)], 8, 13, np.float32)  # float32 keeps three digits
def test_small_programs(backend, links, rows, columns, dtype):
    check_program(links, rows, columns, dtype)


@with_fixtures
@given(links, st.integers(8, 60), st.integers(1, 20), dtypes)
def test_tiled_programs(small_tiles, links, rows, columns, dtype):
    check_program(links, rows, columns, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("link", range(len(LINKS)))
def test_a_well_conditioned_program_gets_no_allowance(link, dtype):
    function = tn.grad(lambda x, y: LINKS[link](x, tn.Tensor(y), np.random.default_rng(0)).sum())
    args = np.random.default_rng(0).normal(size=(2, 4, 5)).astype(dtype)
    plain, exact = seeded(function, args), seeded(widened(function, dtype), args)
    assert abs(plain - exact).max() <= 100 * np.finfo(dtype).eps * max(1, abs(exact).max())


@pytest.mark.parametrize("wrong", [1.002, np.nan])
def test_the_oracle_refuses_a_result_that_is_slightly_wrong(wrong):
    args = np.ones((1, 3), np.float32)
    with pytest.raises(AssertionError, match="the plain call only"):
        assert_as_exact_as_plain(np.exp(args[0]) * wrong, np.exp, widened(np.exp, np.float32), args, 20)


@with_fixtures
@given(st.data(), st.sampled_from([1, 2, 9, 13]), st.sampled_from([1, 3]), dtypes)
def test_convolution_and_pooling(small_tiles, data, batch, groups, dtype):
    def draw(low, high):
        return data.draw(st.tuples(st.integers(low, high), st.integers(low, high)))

    (inputs, outputs), kernel, window = draw(1, 9), draw(1, 3), draw(2, 3)
    settings = {"stride": draw(1, 2), "padding": draw(0, 2), "dilation": draw(1, 2), "groups": groups}
    pool = data.draw(st.sampled_from([F.max_pool2d, F.avg_pool2d]))
    pooling = data.draw(st.sampled_from([{}, {"stride": 1}, {"stride": 2, "padding": 1}]))

    def cost(x, weight, bias):
        return (pool(np.tanh(F.conv2d(x, weight, bias, **settings)), window, **pooling) ** 2).sum()

    rng = np.random.default_rng(0)
    shapes = [(batch, groups * inputs, 9, 10), (groups * outputs, inputs, *kernel), groups * outputs]
    args = [(rng.normal(size=shape) / 4).astype(dtype) for shape in shapes]
    assert_compiles_right(tn.value_and_grad(cost, (0, 1, 2)), args, slack=5)


def test_second_derivatives(backend):
    def cost(x):
        return np.where(x > 0, np.sqrt(x), 0).sum() + tn.logsumexp(x)

    x = np.array([-1.0, 0.0, 4.0])
    assert_compiles_right(tn.hessian(cost), [x], [x + 1])


def test_a_users_op_is_fused_if_it_runs_on_tensors_and_else_runs_through_numpy(native):
    @tn.op(x=lambda g, out: g * (1 - np.exp(-out)))
    def softplus(x):
        return np.log1p(np.exp(x))

    @tn.op(x=lambda g: 2 * g)
    def exp(x):
        return np.array([2 * entry for entry in x.tolist()])

    x = np.linspace(-1, 1, 5)
    compiled = assert_compiles_right(tn.value_and_grad(lambda x: exp(softplus(x)).sum()), [x], [x + 1])
    listing = str(compiled.program(x))
    assert "softplus(" not in listing and "log1p(" in listing
    assert listing.count("through NumPy") == 1


def test_without_the_extra_an_op_with_residuals_is_right(numpy_only):
    def cost(z, y):
        return F.cross_entropy(F.layer_norm(z, (3,)), y)

    z, y = np.random.default_rng(0).normal(size=(4, 3)), np.array([0, 2, -100, 1])
    assert_compiles_right(tn.grad(cost), [z, y], [2 * z, y[::-1]])
    assert_compiles_right(tn.grad(lambda z, y: np.sum(tn.grad(cost)(z, y) ** 2)), [z, y], [2 * z, y[::-1]])


@pytest.mark.parametrize("index", [np.s_[1:], np.s_[:, 2:1], np.s_[0, :0], np.s_[5:, ::-1]])
def test_a_write_to_an_empty_slice_writes_nothing(backend, index):
    def cost(x):
        x = x * 2
        x[index] = 7.0
        return np.sum(x * x)

    assert_compiles_right(tn.value_and_grad(cost), [np.array([[1.0, 2.0, 3.0]])])


@pytest.mark.parametrize("name", ["add", "multiply", "power", "full_like", "reshape", "transpose", "getitem"])
def test_a_users_op_may_have_the_name_of_one_of_the_librarys(backend, name):
    def forward(x, y):
        return np.array(x.tolist()) * 3 + np.sum(y)

    forward.__name__ = name
    op, x = tn.op(x=None, y=None)(forward), np.arange(4.0).reshape(2, 2)
    compiled = assert_compiles_right(lambda x: op(op(x, 1), (1, 0)), [x], [x + 1])
    assert str(compiled.program(x)).count(f"= {name}(") == 2


def test_arithmetic_on_large_arrays_overwrites_only_finished_temporaries(numpy_only):
    def arithmetic(x):
        y = x * 2
        view = y[::-1]
        return 3 / ((1 - (y + x)) * view), x

    x = np.linspace(1, 2, 5000)
    assert_compiles_right(arithmetic, [x], [x + 1])


def test_a_sum_that_starts_from_another_leaves_that_one_as_it_was(native):
    def sums(x, W):
        product, spread = x @ W, tn.ops.indexing.scatter(x[0], x.shape, 1)
        first = x + product
        return first + spread, first

    assert_compiles_right(sums, np.random.default_rng(0).normal(size=(2, 8, 8)))


def test_a_weights_gradient_in_blas_is_added_up_tile_by_tile(small_tiles):
    X, W = (np.random.default_rng(0).normal(size=shape) for shape in [(90, 10), (10, 9)])
    slope = assert_compiles_right(tn.grad(lambda W, X: np.tanh(X @ W).sum()), [W, X])
    assert str(slope.program(W, X)).count("product in BLAS") == 2


def test_stacks_of_any_layout_in_blas(small_tiles):
    x = np.random.default_rng(0).normal(size=(2, 3, 9, 10))
    assert_compiles_right(lambda x: (x[:, :1] @ x[0].mT, x.swapaxes(0, 1) @ x[0, 0].T, x[::-1] @ x.mT), [x])


def test_indices_into_reversed_rows_and_columns_tile_by_tile(small_tiles):
    def cost(x, i):
        y, rows = np.tanh(x), np.arange(len(x))
        picks = y[rows, i], y[:, ::-1][rows, i], y[::-1][rows, i], y[i, rows % 5], y.T[i, rows], y[rows, 2]
        return sum(np.sin(k * pick).sum() for k, pick in enumerate(picks, 1)) + y[rows, rows].sum()

    rng = np.random.default_rng(0)
    x, i = rng.normal(size=(30, 30)), rng.integers(-30, 30, 30)
    assert_compiles_right(tn.value_and_grad(cost), [x, i], [x, i[::-1]])
