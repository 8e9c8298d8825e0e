"""grad, value_and_grad, jacobian, hessian, vjp, jvp and hvp."""

from collections import namedtuple

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der, rosen_hess

import tinygrad_nn as tn

X, V = np.array([1.3, 0.7, -0.8, 1.9]), np.array([0.5, -1.0, 2.0, 0.25])
A = np.arange(12.0).reshape(3, 4) / 10
JACOBIAN = np.cos(A @ X)[:, None] * A


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def layer(x):
    return np.sin(A @ x)


def assert_array(result, expected):
    assert type(result) is np.ndarray and result.flags.writeable
    assert result.shape == np.shape(expected)
    assert_allclose(result, expected, rtol=1e-12, atol=1e-12)


def test_each_gives_the_known_array():
    value, gradient = tn.value_and_grad(rosenbrock)(X)
    assert_array(value, rosen(X))
    assert_array(gradient, rosen_der(X))
    assert_array(tn.grad(rosenbrock)(X), rosen_der(X))
    assert_array(tn.hessian(rosenbrock)(X), rosen_hess(X))
    assert_array(tn.hvp(rosenbrock, X, V), rosen_hess(X) @ V)
    assert_array(tn.jacobian(layer)(X), JACOBIAN)
    value, tangent = tn.jvp(layer, (X,), (V,))
    assert_array(value, layer(X))
    assert_array(tangent, JACOBIAN @ V)


def test_a_pullback_can_be_called_again_and_keeps_the_values_that_it_saw():
    x = X.copy()
    value, pullback = tn.vjp(layer, x)
    x[:], value[:] = 0, 0
    for upstream in (V[:3], V[1:]):
        assert_array(pullback(upstream)[0], upstream @ JACOBIAN)


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "CG", "TNC", "SLSQP"])
def test_scipy_takes_value_and_grad(method):
    result = scipy.optimize.minimize(
        tn.value_and_grad(rosenbrock), [0.5, 0.5], jac=True, method=method, tol=1e-9
    )
    assert_allclose(result.x, 1, atol=1e-3)


@pytest.mark.parametrize("method", ["Newton-CG", "trust-ncg", "trust-krylov", "trust-constr"])
def test_scipy_takes_hvp(method):
    result = scipy.optimize.minimize(
        tn.value_and_grad(rosenbrock),
        [0.5, 0.5],
        jac=True,
        hessp=lambda x, v: tn.hvp(rosenbrock, x, v),
        method=method,
    )
    assert_allclose(result.x, 1, atol=1e-3)


@pytest.mark.filterwarnings("ignore:numpy.isfortran is deprecated")  # SciPy's own use of it
def test_scipy_takes_hessian_jacobian_and_extra_arguments():
    def cost(x, centre):
        return rosenbrock(x - centre)

    result = scipy.optimize.minimize(cost, X, (2.0,), "trust-exact", tn.grad(cost), tn.hessian(cost))
    assert_allclose(result.x, 3, atol=1e-4)
    assert_array(tn.hvp(cost, X, V, 2.0), rosen_hess(X - 2) @ V)  # as SciPy calls hessp

    def residuals(x):
        return layer(x) - layer(X)

    assert scipy.optimize.least_squares(residuals, X + 0.1, tn.jacobian(residuals)).cost < 1e-12


def test_results_nest_as_the_arguments_do():
    Pair = namedtuple("Pair", "first second")
    parameters = {"layers": [Pair(X, 2), (V,)], "unused": 1.0}

    def f(p):
        return p["layers"][0].second * (p["layers"][0].first @ p["layers"][1][0])

    gradient = tn.grad(f)(parameters)
    assert list(gradient) == ["layers", "unused"]
    pair, single = gradient["layers"]
    assert (type(gradient["layers"]), type(pair), type(single)) == (list, Pair, tuple)
    for result, expected in [
        (pair.first, 2 * V),
        (pair.second, X @ V),
        (single[0], 2 * X),
        (gradient["unused"], 0),
    ]:
        assert_array(result, expected)
    direction = {"unused": 5.0, "layers": [Pair(V, 0.0), (0 * V,)]}
    assert_array(tn.jvp(f, (parameters,), (direction,))[1], 2 * V @ V)
    assert_array(tn.hvp(f, parameters, direction)["layers"][1][0], 2 * V)
    assert_array(tn.hessian(f)(parameters)["layers"][0].first["layers"][1][0], 2 * np.eye(4))


def test_results_of_f_may_nest_too():
    def f(x):
        return {"y": layer(x), "rest": (x, 3.0, x > 0)}

    value, tangent = tn.jvp(f, (X,), (V,))
    assert_array_equal(value["rest"][2], X > 0)
    assert_array(tangent["y"], JACOBIAN @ V)
    assert_array(tangent["rest"][0], V)
    assert_array(tangent["rest"][1], 0)
    assert_array(tn.jacobian(f)(X)["rest"][0], np.eye(4))


def test_many_outputs_are_pulled_back_in_one_pass():
    calls = []
    shared = tn.op(x=lambda g: calls.append(1) or g)(lambda x: x)

    def f(x):
        y = shared(x)
        return [y, y, 2 * y, y > 0, (y**2).sum().astype(np.float32)]

    x, upstream = np.ones(3000), np.full(3000, 0.5)
    (gradient,) = tn.vjp(f, x)[1]([upstream, upstream, upstream, upstream, 10])
    assert_array_equal(gradient, np.full(3000, 22.0), strict=True)
    assert len(calls) == 1 and (upstream == 0.5).all()


def test_an_output_keeps_the_gradient_that_another_passes_over():
    def f(x):
        root = np.sqrt(x)
        return np.where(x > 1, root, 0), root

    x, ones = np.array([0.25, 4]), np.ones(2)
    assert_array_equal(tn.vjp(f, x)[1]((ones, ones))[0], [1, 0.5])
    assert_array_equal(tn.jacobian(lambda u: tn.vjp(f, x)[1]((ones, u))[0])(ones), np.diag([1, 0.25]))


def test_argnums_and_keywords():
    def f(a, label, b, power=1):
        assert label == "text"
        return a * b**power

    assert tn.grad(f, 2)(2.0, "text", 3.0, power=2) == 12
    assert tn.grad(f, (-1, 0))(2.0, "text", 3.0, power=2) == (12, 9)
    assert tn.hessian(f, (0, 2))(2.0, "text", 3.0, power=2) == ((0, 6), (6, 4))


def test_one_array_given_twice_is_two_arguments():
    for x in (X, tn.Tensor(X), tn.Tensor(X, requires_grad=True)):
        with tn.no_grad():
            first, second = tn.grad(lambda a, b: np.sum(a + 2 * b), (0, 1))(x, x)
        assert_array(first, np.ones(4))
        assert_array(second, np.full(4, 2))


def test_results_share_no_memory():
    first, second = tn.grad(lambda a, b: np.sum(a + b), (0, 1))(X, X)
    value, tangent = tn.jvp(lambda x: x, (X,), (V,))
    assert not any(np.shares_memory(*pair) for pair in [(first, second), (value, X), (tangent, V)])


def test_dtypes_and_empty_arrays():
    single = X.astype(np.float32)
    results = [tn.grad(rosenbrock)(single), tn.hessian(rosenbrock)(single), tn.hvp(rosenbrock, single, V)]
    assert [x.dtype for x in (*results, tn.jvp(np.sin, (single,), (V,))[1])] == [np.float32] * 4
    assert_array(tn.grad(lambda x: x**-1)(2), -0.25)
    assert_array(tn.jacobian(lambda x: x[:0])(X), np.zeros((0, 4)))
    assert_array(tn.hessian(np.sum)(X[:0]), np.zeros((0, 0)))


def test_what_does_not_depend_on_the_argument_gives_zeros():
    for f in (lambda x: 3.0, lambda x: np.sum(x.detach()), lambda x: np.sum(x > 0)):
        assert_array(tn.grad(f)(X), np.zeros(4))
        assert_array(tn.jvp(f, (X,), (V,))[1], 0)
    assert_array(tn.hvp(np.sum, X, V), np.zeros(4))
    assert_array(tn.hessian(lambda x: x @ V)(X), np.zeros((4, 4)))


def forward(f):
    return lambda x: tn.jvp(f, (x,), (1.0,))[1]


def pulled(f):
    return lambda x: tn.vjp(f, x)[1](1.0)[0]


MODES = [tn.grad, tn.jacobian, forward, pulled]


@pytest.mark.parametrize("outer", MODES)
@pytest.mark.parametrize("inner", MODES)
def test_they_nest_in_any_mix(outer, inner):
    assert_array(outer(inner(outer(inner(lambda x: x**5))))(2.0), 240)
    # Each level must tell its own argument from the one that it closes over.
    assert_array(outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0), 1)
    assert_array(outer(lambda x: x * inner(lambda y: x * y)(x))(3.0), 6)
    assert_array(outer(lambda x: inner(lambda y: x * x)(x) + x)(3.0), 1)


def test_tangents_and_upstream_gradients_can_be_differentiated():
    assert_array(tn.jacobian(lambda v: tn.jvp(layer, (X,), (v,))[1])(V), JACOBIAN)
    assert_array(tn.jacobian(lambda u: tn.vjp(layer, X)[1](u)[0])(V[:3]), JACOBIAN.T)
    assert_array(tn.jacobian(lambda v: tn.hvp(rosenbrock, X, v))(V), rosen_hess(X))


def test_forward_mode_passes_over_the_branch_not_taken():
    def f(x):
        with np.errstate(all="ignore"):
            return np.where(x > 0, np.sqrt(x), 0)

    x, ones = np.array([-1.0, 0, 4]), np.ones(3)
    assert_array(tn.jvp(f, (x,), (ones,))[1], [0, 0, 0.25])
    assert_array(tn.hvp(lambda x: f(x).sum(), x, ones), [0, 0, -1 / 32])
    assert_array(tn.jacobian(f)(x), np.diag([0, 0, 0.25]))
    assert_array(tn.hessian(lambda x: f(x).sum())(x), np.diag([0, 0, -1 / 32]))


def test_the_function_may_write_to_its_argument():
    def f(x):
        x[0] = x[1] * x[2]
        x *= 2
        return x.sum()

    x = X.copy()
    assert_array(tn.grad(f)(x), [0, 2 + 2 * X[2], 2 + 2 * X[1], 2])
    assert_array_equal(x, X)


def test_a_gradient_penalty_trains_and_no_grad_is_touched_before():
    w = tn.Tensor(V, requires_grad=True)
    hidden = (w * 1).named("hidden")
    slope = tn.grad(lambda x: np.sum(hidden * x**2))(X)
    tn.hessian(lambda x: np.sum(hidden * x**3))(X)
    assert isinstance(slope, tn.Tensor) and w.grad is None and hidden.grad is None
    np.sum(slope**2).backward()
    assert_array(w.grad, 8 * V * X**2)


def test_a_step_of_descent_can_be_differentiated():
    w = tn.Tensor(X, requires_grad=True)
    rosenbrock(w - 1e-3 * tn.grad(rosenbrock)(w)).backward()
    assert_array(w.grad, (np.eye(4) - 1e-3 * rosen_hess(X)) @ rosen_der(X - 1e-3 * rosen_der(X)))


def test_under_no_grad_they_give_arrays():
    w = tn.Tensor(V, requires_grad=True)
    with tn.no_grad():
        assert_array(tn.grad(lambda x: w @ x)(X), V)
        assert_array(tn.hvp(lambda x: w @ x**2, X, V), 2 * V * V)
        assert_array(tn.jvp(lambda x: w * x, (X,), (V,))[1], V * V)


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: tn.grad(layer)(X), ValueError, "jacobian"),
        (lambda: tn.grad(lambda x: (x.sum(), 1))(X), ValueError, "tuple"),
        (lambda: tn.grad(lambda x: None)(X), TypeError, "return"),
        (lambda: tn.grad(rosenbrock, 1)(X), TypeError, "argnums"),
        (lambda: tn.grad(rosenbrock)(x=X), TypeError, "by position"),
        (lambda: tn.grad(rosenbrock, (0, 0))(X), ValueError, "twice"),
        (lambda: tn.grad(lambda x: float(x))(1.0), TypeError, "graph"),
        (lambda: tn.grad(np.abs)(1j), TypeError, "real"),
        (lambda: tn.jvp(layer, X, V), TypeError, "tuple"),
        (lambda: tn.jvp(layer, (X,), (V, V)), ValueError, "nest"),
        (lambda: tn.jvp(layer, (X,), (V[:2],)), ValueError, r"\(2,\)"),
        (lambda: tn.hvp(rosenbrock, X, 1.0), ValueError, r"\(4,\)"),
        (lambda: tn.hvp(lambda p: p["a"] ** 2, {"a": 1.0}, {"b": 1.0}), ValueError, "nest"),
    ],
)
def test_mistakes_are_named(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()
