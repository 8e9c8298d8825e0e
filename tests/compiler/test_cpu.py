"""The machine code itself: its functions, its dtypes, other CPUs, and what a steady step costs."""

import itertools
import os
import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special

import tinygrad_nn as tn
from tests.compiler.comparing import assert_compiles_right, assert_same
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

pytestmark = pytest.mark.usefixtures("native", "never_plain")
FUNCTIONS = [np.exp, np.expm1, np.log, np.log1p, np.sin, np.cos, np.tanh]
FUNCTIONS += [special.expit, special.erf, special.ndtr]
SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 800.0, -800.0]


def is_all_native(compiled, *args):
    return "through NumPy" not in str(compiled.program(*args))


@pytest.fixture(params=["this CPU", "16-byte vectors", "64-byte vectors"])
def any_cpu(request, monkeypatch):
    """LLVM splits vectors that are wider than the CPU's, so every width can be tried on any machine."""
    from tinygrad_nn.compiler.cpu import executable, loop_kernel, machine, product_kernel, table

    cpu = machine.cpu()
    if request.param == "16-byte vectors":  # the oldest of its family, which has no fused multiply-add
        cpu = machine.Cpu("x86-64" if machine.is_x86() else "generic", "", 16, 16)
    elif request.param == "64-byte vectors":
        cpu = cpu._replace(vector_bytes=64, registers=32)
    for module in (executable, loop_kernel, machine, product_kernel):
        monkeypatch.setattr(module, "cpu", lambda: cpu)
    monkeypatch.setattr(table, "in_use", {})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_elementary_functions_over_their_whole_range(any_cpu, dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    sizes = np.exp2(rng.uniform(info.minexp - info.nmant, info.maxexp - 0.01, 4000))
    edges = np.log(info.max) * rng.uniform(0.98, 1.2, 1000)
    x = np.concatenate(
        [SPECIAL, sizes, -sizes, edges, -edges, rng.uniform(-6, 6, 8000), np.pi / 2 * np.arange(99)]
    )
    near_one = 1 + np.exp2(rng.uniform(-53, 0, 1000)) * rng.choice([-1, 1], 1000)
    x = np.concatenate([x, near_one, -near_one, edges / np.log(2), -edges / np.log(2)]).astype(dtype)
    compiled = tn.jit(lambda x: [function(x) for function in FUNCTIONS])
    with np.errstate(all="ignore"):
        assert is_all_native(compiled, x)
        for function, result in zip(FUNCTIONS, compiled(x), strict=True):
            exact = function(x.astype(np.float64)).astype(dtype)
            # Φ's tail is e^(−x²/2), in which the rounding of x alone counts x² times.
            ulps = 4 + 2 * np.minimum(x * x, 2000) + 4 if function is special.ndtr else 4
            finite = np.isfinite(exact)
            np.testing.assert_array_equal(result[~finite], exact[~finite], function.__name__)
            allowed = (ulps * info.eps * np.abs(exact) + info.tiny)[finite]
            assert np.all(np.abs(result - exact)[finite] <= allowed), function.__name__


@pytest.mark.filterwarnings("ignore::tinygrad_nn.JitWarning")
def test_an_infinite_gradient_reaches_only_the_winner_of_its_window():
    slope = tn.grad(lambda x, upstream: np.sum(F.max_pool2d(x, 2) * upstream))
    x, upstream = np.arange(8.0).reshape(1, 1, 2, 4), np.array([np.inf, np.nan])
    np.testing.assert_array_equal(tn.jit(slope)(x, upstream)[0, 0], [[0, 0, 0, 0], [0, np.inf, 0, np.nan]])


def test_a_long_chain_of_views_is_listed_in_order():
    def flipped(x, count=sys.getrecursionlimit()):  # noqa: B008
        for _ in range(count):
            x = x[::-1]
        return x * 2

    lines = [line.split()[0] for line in str(tn.jit(flipped).program(np.ones(3))).splitlines()[5:-1]]
    assert lines == [f"v{i + 1}" for i in range(sys.getrecursionlimit() + 1)]


def test_nan_and_inf_go_where_numpy_sends_them():
    def everything(x, y):
        pairs = [np.maximum(x, y), np.minimum(x, y), x / y, x * y, x**y, x < y, x != y, np.where(x, y, 2)]
        pairs.append(np.logaddexp(x, y))
        singles = [tn.relu(x), np.sign(x), np.sqrt(x), x**0.5, np.isnan(x), np.isinf(x), np.isfinite(x)]
        z = x + y
        return pairs, singles, [z.max(0), z.min(1), z.argmax(0), z.argmin(1), z.any(1), tn.logsumexp(z, 0)]

    x = np.array(SPECIAL)
    assert_compiles_right(everything, [x[:, None], x], [x[:, None], np.nan_to_num(x, posinf=1, neginf=1)])


def test_every_pair_of_dtypes():
    dtypes = [bool, np.int8, np.uint8, np.int32, np.int64, np.uint64, np.float32, np.float64]

    def mixed(xs):
        pairs = [
            (x + y, x * y, x < y, np.maximum(x, y), x.astype(y.dtype)) for x, y in itertools.product(xs, xs)
        ]
        return pairs, [
            (x.sum(), x.mean(), x.min(), abs(x), x > -1, x * 0.5, x == 300, tn.relu(x)) for x in xs
        ]

    assert_compiles_right(mixed, [[np.array([0, 1, 2, 100, 7]).astype(dtype) for dtype in dtypes]])
    assert_compiles_right(lambda x: np.exp(x) + x, [np.arange(3, dtype=np.float16)])


def test_indexing_follows_numpy():
    def picks(x, i, j):
        parts = [
            x[i],
            x[:, j],
            x[i, j],
            x[i, :, j],
            x[0, :, j],
            x[..., i[:, None], j],
            x[::-1, None, i],
            x[i[0]],
        ]
        return sum((part**2).sum() * k for k, part in enumerate(parts, 1)), parts

    def with_gradient(x, i, j):
        return tn.grad(lambda x: picks(x, i, j)[0])(x), picks(x, i, j)[1]

    x, i, j = (
        np.random.default_rng(0).normal(size=(4, 5, 6)),
        np.array([3, -4, 3]),
        np.array([1, 1, -5], np.int8),
    )
    assert is_all_native(assert_compiles_right(with_gradient, [x, i, j], [x, i // 2, j // 2]), x, i, j)


def test_a_long_float32_sum_stays_accurate():
    x = np.full(3_000_017, 0.1, np.float32)
    assert tn.jit(np.sum)(x) == pytest.approx(x.sum(dtype=np.float64), rel=1e-5)


def test_a_network_on_any_cpu(any_cpu):
    def cost(kernel, W, V, X, y):
        images = F.max_pool2d(tn.relu(F.conv2d(X, kernel, padding=1)), 2)
        return F.cross_entropy(np.tanh(images.reshape(len(X), -1) @ W.T) @ V, y)

    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape) / 4 for shape in [(5, 2, 3, 3), (70, 45), (70, 7), (21, 2, 6, 6)]]
    args = [*(x.astype(np.float32) for x in arrays), rng.integers(7, size=21)]
    assert is_all_native(assert_compiles_right(tn.value_and_grad(cost, (0, 1, 2)), args), *args)


def training_step(rows):
    tn.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 200), nn.Sigmoid(), nn.Linear(200, 10))
    opt = optim.Adam(model.parameters())
    rng = np.random.default_rng(0)

    def step(X, y):
        opt.zero_grad()
        loss = F.cross_entropy(model(X), y)
        loss.backward()
        opt.step()
        return loss

    return step, (rng.random((rows, 64), np.float32), rng.integers(10, size=rows))


def peak_of(function, args):
    tracemalloc.start()
    try:
        function(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_steady_step_allocates_only_its_result_and_its_tiles_are_small():
    step, args = training_step(8000)
    compiled = tn.jit(step)
    for _ in range(2):
        compiled(*args)
    assert peak_of(compiled, args) < 4000
    assert compiled.program(*args).table.memory.size < peak_of(step, args) / 4


def test_users_ops_see_real_values_of_large_arrays():
    shown = np.zeros(1)

    @tn.op(x=None)
    def check_positive(x):
        assert np.asarray(x).min() > 0
        return x

    X = np.ones((300, 300))
    assert tn.jit(lambda X: shown + check_positive(X + 1).mean())(X) == 2


def test_the_listing_shows_what_was_fused():
    compiled = tn.jit(lambda X, W: np.tanh(X @ W + 1).sum())
    listing = str(compiled.program(np.ones((4, 3)), np.ones((3, 8))))
    assert listing.splitlines()[:-1] == [
        "inputs:",
        "    X: float64[4, 3]",
        "    W: float64[3, 8]",
        "results: v4",
        "once:",
        "    product over 4 × 8 × 3:",
        "        v1 = X @ W",
        "    loop over 4 × 8:",
        "        v2 = v1 + 1",
        "        v3 = tanh(v2)",
        "        v4 = sum(v3)",
    ]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_workers_let_a_process_fork_and_end():
    script = """if True:
        import os, numpy as np, tinygrad_nn as tn
        f, x = tn.jit(lambda x: np.tanh(x).sum()), np.linspace(0, 1, 400_000)
        expected = f(x)
        if not os.fork():
            os._exit(int(f(x) != expected))
        assert os.wait()[1] == 0 and f(x) == expected
    """
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True, timeout=100, env=environment)


def test_blas_is_held_to_one_thread_only_while_ours_call_it(small_tiles, monkeypatch):
    from tinygrad_nn.cores import one_blas_thread

    counts = [4]
    library = SimpleNamespace(get_num_threads=lambda: counts[-1], set_num_threads=counts.append)
    monkeypatch.setattr(one_blas_thread(), "libraries", [library])
    assert_compiles_right(lambda X: X @ X, [np.eye(30)])
    assert counts == [4, 1, 4]


def test_a_large_array_in_fortrans_order_is_not_copied():
    X, v = np.random.default_rng(0).normal(size=(2, 300, 100)), np.ones(100)
    columns = np.asfortranarray(X[0])
    compiled = assert_compiles_right(
        lambda X, v: (X @ v, np.arctan(X[5]), X[:3] + 0), [columns, v], [X[1, ::-1], v]
    )
    assert peak_of(compiled, (columns, v)) < columns.nbytes / 10
    assert_same(compiled(X[1], v), compiled.__wrapped__(X[1], v))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_saturated_units_reach_their_limits_and_never_pass_them(dtype):
    x = np.arange(-50_000, 50_001, dtype=dtype) / 1000
    squashed, logistic = tn.jit(lambda x: (np.tanh(x), tn.sigmoid(x)))(x)
    assert np.all(np.abs(squashed) <= 1) and np.all(np.abs(squashed[np.abs(x) > 20]) == 1)
    assert np.all(logistic <= 1) and np.all(logistic[x > 40] == 1)
    assert (squashed[50_000], logistic[50_000]) == (0, 0.5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_with_odd_columns_and_long_sums(any_cpu, dtype):
    def products(X, weights):
        return [(F.linear(X[:, : W.shape[1]], W, W[:, 0]), X[:, : W.shape[1]] @ W.T) for W in weights]

    rng = np.random.default_rng(0)
    weights = [rng.normal(size=shape).astype(dtype) for shape in [(17, 67), (34, 2003), (9, 32)]]
    assert_compiles_right(products, [rng.normal(size=(53, 2003)).astype(dtype), weights])


def test_a_few_rows_times_a_wide_matrix(any_cpu):
    x, W = (np.random.default_rng(0).normal(size=shape) for shape in [(3, 9), (9, 131)])
    assert_compiles_right(lambda x, W: [x[:rows] @ W for rows in (1, 2, 3)], [x, W])
