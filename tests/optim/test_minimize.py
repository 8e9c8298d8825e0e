"""Full-batch minimisation."""

import numpy as np
import pytest
import scipy.optimize
import threadpoolctl
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tinygrad_nn import compiler, nn, optim
from tinygrad_nn.nn import functional as F
from tinygrad_nn.optim.lbfgs import FullMemory, Memory

each_method = pytest.mark.parametrize("method", ["L-BFGS", "CG", "BFGS"])


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@each_method
@pytest.mark.parametrize("dtype, error", [(np.float64, 1e-6), (np.float32, 1e-3)])
def test_rosenbrock(method, dtype, error):
    x = nn.Parameter([-1.2, 1], dtype=dtype)
    result = optim.minimize(lambda: rosenbrock(x), [x], method, 300)
    assert isinstance(result, scipy.optimize.OptimizeResult)
    assert result.success
    assert (x.dtype, x.grad) == (dtype, None)
    np.testing.assert_allclose(x.numpy(), 1, atol=error)
    np.testing.assert_array_equal(result.x, x.numpy())
    assert result.history[0] == pytest.approx(24.2, rel=1e-6)
    assert result.history[-1] == result.fun == rosenbrock(x).item()
    assert len(result.history) == result.nit + 1
    assert result.history == sorted(result.history, reverse=True)


@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 9))
def test_the_compact_form_equals_the_bfgs_updates(seed, size, steps):
    rng = np.random.default_rng(seed)
    pairs = [(s, s * rng.uniform(0.5, 2, 5)) for s in rng.normal(size=(steps, 5))]
    memory = Memory(size, rng.normal(size=5))
    for s, y in pairs:
        memory.add(s, memory.gradient - y)  # curves the wrong way, and so is not kept
        memory.add(s, memory.gradient + y)
    inverse = np.eye(5) * (s @ y) / (y @ y)
    for s, y in pairs[-size:]:
        turn = np.eye(5) - np.outer(s, y) / (s @ y)
        inverse = turn @ inverse @ turn.T + np.outer(s, s) / (s @ y)
    np.testing.assert_allclose(memory.direction(), -inverse @ memory.gradient, atol=1e-10)


@given(st.integers(0, 999), st.integers(1, 9))
def test_the_full_matrix_follows_the_bfgs_updates(seed, steps):
    rng = np.random.default_rng(seed)
    pairs = [(s, s * rng.uniform(0.5, 2, 5)) for s in rng.normal(size=(steps, 5))]
    memory, (s, y) = FullMemory(rng.normal(size=5)), pairs[0]
    inverse = np.eye(5) * max((s @ y) / (y @ y), 1)
    for s, y in pairs:
        memory.add(s, memory.gradient - y)  # curves the wrong way, and so is not kept
        memory.add(s, memory.gradient + y)
        turn = np.eye(5) - np.outer(s, y) / (s @ y)
        inverse = turn @ inverse @ turn.T + np.outer(s, s) / (s @ y)
    np.testing.assert_allclose(memory.direction(), -inverse @ memory.gradient, atol=1e-9)


@pytest.mark.parametrize("method", ["L-BFGS", "BFGS"])
def test_float32_runs_all_its_iterations_at_about_one_evaluation_each(method):
    tn.manual_seed(0)
    X = tn.Tensor(np.random.default_rng(0).uniform(0.1, 0.9, (200, 16)), dtype=np.float32)
    model = nn.SparseAutoencoder(16, 8, rho=0.05, weight_decay=1e-4)
    result = optim.minimize(lambda: model.cost(X), model.parameters(), method, max_iter=150)
    assert (result.nit, result.status) == (150, 1)
    assert result.nfev < 1.25 * result.nit


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e12])
@pytest.mark.parametrize("distance", [1e-3, 1e6])
@pytest.mark.parametrize("method", ["L-BFGS", "BFGS"])
def test_any_scale(scale, distance, method):
    x = nn.Parameter(np.zeros(3))
    optim.minimize(lambda: scale * np.sum([1, 10, 100] * (x - distance) ** 2), [x], method, tol=0)
    np.testing.assert_allclose(x.numpy(), distance, rtol=1e-6)


@each_method
def test_it_backs_off_from_where_the_cost_is_undefined(method):
    x = nn.Parameter([0.5, 0.9])
    result = optim.minimize(lambda: np.sum(100 * x - np.log(x)), [x], method)
    assert result.success
    np.testing.assert_allclose(x.numpy(), 0.01, rtol=1e-5)


@each_method
@pytest.mark.parametrize("good_calls", [0, 1, 6])
def test_a_cost_that_turns_nan_keeps_the_best_point(method, good_calls):
    x, seen = nn.Parameter([-1.2, 1]), []

    def cost():
        seen.append(rosenbrock(x).item())
        return rosenbrock(x) * (np.nan if len(seen) > good_calls else 1)

    result = optim.minimize(cost, [x], method)
    assert not result.success
    assert "NaN" in result.message
    assert rosenbrock(x).item() == min(seen[: max(good_calls, 1)])


@each_method
def test_a_cliff_of_nan_before_the_minimum_is_no_success(method):
    x = nn.Parameter([0.0])
    result = optim.minimize(lambda: np.sum((x - 5) ** 2 + 0 * np.sqrt(2 - x)), [x], method)
    assert not result.success
    assert "NaN" in result.message
    assert 0 < x.item() < 2
    assert result.fun == (x.item() - 5) ** 2


@each_method
def test_a_random_cost_is_not_called_converged(method):
    tn.manual_seed(0)
    x = nn.Parameter(np.zeros(20))
    result = optim.minimize(lambda: np.sum((F.dropout(x) - 1) ** 2), [x], method, 500)
    assert not result.success
    assert "eval()" in result.message


@each_method
def test_a_cost_with_no_minimum_is_not_called_converged(method):
    x = nn.Parameter([1.0, 2.0])
    assert not optim.minimize(x.sum, [x], method).success


@each_method
def test_an_interruption_leaves_the_best_point(method):
    x, seen = nn.Parameter([-1.2, 1]), []

    def cost():
        if len(seen) == 7:
            raise KeyboardInterrupt
        seen.append(rosenbrock(x).item())
        return rosenbrock(x)

    with pytest.raises(KeyboardInterrupt):
        optim.minimize(cost, [x], method)
    assert rosenbrock(x).item() == min(seen)


@each_method
def test_the_callback_sees_each_iteration_and_may_stop_it(method):
    x, seen = nn.Parameter([-1.2, 1]), []

    def callback(progress):
        seen.append(progress.fun)
        assert rosenbrock(x).item() == progress.fun
        if progress.nit == 4:
            raise StopIteration

    result = optim.minimize(lambda: rosenbrock(x), [x], method, callback=callback)
    assert (seen, result.status) == (result.history[1:], 99)


@each_method
@pytest.mark.parametrize("max_iter", [0, 3])
def test_frozen_and_unused_parameters_stay(method, max_iter):
    model = nn.Sequential(nn.Linear(2, 2).requires_grad_(False), nn.Linear(2, 2), nn.Linear(2, 2))
    before, X = model.state_dict(), np.array([[0, 1], [1, 0], [1, 1]])
    with tn.no_grad():
        result = optim.minimize(lambda: F.cross_entropy(model[:2](X), [0, 0, 1]), model, method, max_iter)
    moved = [name for name, value in model.state_dict().items() if not np.array_equal(value, before[name])]
    assert (result.nit, moved) == (max_iter, ["1.weight", "1.bias"] if max_iter else [])


def test_compiling_changes_nothing_but_rounding(monkeypatch):
    compiled, X = [], np.random.default_rng(0).random((30, 4))
    monkeypatch.setattr(compiler, "jit", lambda f, jit=compiler.jit: compiled.append(jit(f)) or compiled[-1])

    def history(jit):
        tn.manual_seed(0)
        model, unused = nn.SparseAutoencoder(4, 3, dtype=float), nn.Parameter(1.0)
        return optim.minimize(
            lambda: model.cost(X), [unused, *model.parameters()], max_iter=9, jit=jit
        ).history

    np.testing.assert_allclose(history(True), history(None), rtol=1e-9)
    assert [function.compilations for function in compiled] == [1]


def test_a_compiled_run_gives_blas_its_threads_back():
    def interrupt(progress):
        raise KeyboardInterrupt

    x = nn.Parameter([-1.2, 1])
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = threadpoolctl.threadpool_info()
        with pytest.raises(KeyboardInterrupt):
            optim.minimize(lambda: rosenbrock(x), [x], jit=True, callback=interrupt)
        assert threadpoolctl.threadpool_info() == before


def test_a_cost_that_cannot_be_compiled_runs_as_it_is():
    x, calls = nn.Parameter([-1.2, 1]), []

    def cost():
        calls.append(None)
        return rosenbrock(x) if x[0] < 9 else x[0] ** 9

    result = optim.minimize(cost, [x], jit=True)
    assert len(calls) >= result.nfev
    np.testing.assert_allclose(x.numpy(), 1, atol=1e-6)


@pytest.mark.parametrize("settings", [{}, {"jit": None}, {"jit": False}])
def test_nothing_is_compiled_unless_asked(settings, monkeypatch):
    monkeypatch.setattr(compiler, "jit", lambda f: pytest.fail("The cost was compiled."))
    x = nn.Parameter(np.ones(10**5))
    assert optim.minimize(lambda: np.sum((x - 2) ** 2), [x], max_iter=10**6, **settings).success


@each_method
@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("scale", [1e-3, 100])
def test_float16_parameters_whose_gradient_float16_cannot_square(method, jit, scale):
    target, weights = np.float16([0.5, -1, 2, 3]), scale * np.float32([1, 2, 3, 4])
    x = nn.Parameter(np.zeros(4, np.float16))
    result = optim.minimize(lambda: np.sum(weights * (x - target) ** 2), [x], method, jit=jit)
    assert result.success
    np.testing.assert_allclose(x.numpy(), target, rtol=1e-3, strict=True)


def test_a_cost_that_prints_does_so_each_time(capsys):
    x = nn.Parameter(np.ones(10**5))

    def cost():
        print("evaluating")
        return np.sum((x - np.arange(10**5)) ** 2)

    assert optim.minimize(cost, [x], max_iter=10**4, tol=1e-3).nfev == capsys.readouterr().out.count("\n")


def with_backward(x):
    (J := x.sum()).backward()
    return J


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda x: optim.minimize(x.sum(), [x]), TypeError, "lambda"),
        (lambda x: optim.minimize(lambda: x * 2, [x]), ValueError, r"scalar.*\(2,\)"),
        (lambda x: optim.minimize(lambda: x.sum().item(), [x]), TypeError, "item"),
        (lambda x: optim.minimize(lambda: with_backward(x), [x]), TypeError, "backward"),
        (lambda x: optim.minimize(x.sum, [nn.Parameter(1.0)]), ValueError, "none of the parameters"),
        (lambda x: optim.minimize(x.sum, [x.detach()]), ValueError, "requires_grad"),
        (lambda x: optim.minimize(x.sum, []), ValueError, "no parameters"),
        (lambda x: optim.minimize(x.sum, [x], "Newton"), ValueError, "Newton"),
        (lambda x: optim.minimize(x.sum, [x], max_iter=-1), ValueError, "max_iter"),
        (lambda x: optim.minimize(x.sum, [nn.Parameter(np.ones(10**5))], "BFGS"), ValueError, "L-BFGS"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(nn.Parameter([1.0, 2.0]))
