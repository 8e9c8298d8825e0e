"""Modules as arguments of transforms, `functional_call` and `has_aux`."""

import numpy as np
import pytest
import scipy.optimize

import tinygrad_nn as tn
from tests.transforms.test_vmap import assert_same
from tinygrad_nn import nn

X = np.random.default_rng(0).normal(size=(5, 3))


@pytest.fixture
def model():
    tn.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3)).double()
    yield model
    assert all(p.grad is None for p in model.parameters())


def loss(model, X):
    return np.mean((model(X) - X) ** 2) + sum(np.sum(p**2) for p in model.parameters()) / 100


@pytest.mark.parametrize("is_tied", [False, True])
@pytest.mark.parametrize("compiler", [lambda f: f, tn.jit])
def test_the_gradient_of_a_module_is_a_dict_of_what_backward_gives(model, is_tied, compiler):
    if is_tied:
        model[2].weight = model[0].weight
    with tn.no_grad():
        found = compiler(tn.grad(loss))(model, X)
    loss(model, X).backward()
    assert list(found) == [name for name, _ in model.named_parameters()]
    assert_same(list(found.values()), [p.grad for p in model.parameters()])
    model.zero_grad()


def test_a_gradient_goes_through_a_step_of_descent(model):
    def after_a_step(params):
        slopes = tn.grad(lambda params: np.sum(tn.functional_call(model, params, (X,)) ** 2))(params)
        return tn.functional_call(model, {name: params[name] - slopes[name] / 9 for name in params}, X).sum()

    assert tn.check.gradcheck(after_a_step, model.state_dict()).ok


def test_functional_call_takes_buffers_and_keywords_and_leaves_the_module_alone():
    norm, attention = nn.BatchNorm1d(3).double().eval(), nn.MultiheadAttention(3, 1)
    shifted = tn.functional_call(norm, {"running_mean": np.ones(3)}, (X,))
    assert_same(shifted, norm(X - 1))
    assert tn.functional_call(attention, {}, (X, X, X), {"need_weights": False})[1] is None


def test_scipy_minimises_over_an_input_and_over_the_parameters(model):
    target = model(X[0] / 2).numpy()
    over_input = tn.value_and_grad(lambda x: np.sum((model(x) - target) ** 2))
    assert scipy.optimize.minimize(over_input, np.zeros(3), jac=True).fun < 1e-6

    def over_parameters(vector):
        return np.mean((tn.functional_call(model, vector, X) - X / 2) ** 2)

    start = np.concatenate([p.numpy().ravel() for p in model.parameters()])
    assert scipy.optimize.minimize(tn.value_and_grad(over_parameters), start, jac=True).fun < 1e-4


def test_aux_is_returned_where_jax_returns_it():
    def f(x):
        return np.sum(x**2), {"double": 2 * x, "label": "text"}

    x = X[0]
    (value, first), gradient = tn.value_and_grad(f, has_aux=True)(x)
    _, pullback, second = tn.vjp(f, x, has_aux=True)
    pairs = [(gradient, first), (pullback(1.0)[0], second)]
    for found, aux in pairs + [each(f, has_aux=True)(x) for each in (tn.grad, tn.jacobian)]:
        assert_same([value, found, aux["double"]], [x @ x, 2 * x, 2 * x])
        assert aux["label"] == "text" and type(aux["double"]) is np.ndarray


def test_aux_keeps_an_outer_gradient():
    def outer(a):
        return tn.grad(lambda x: (x * x, a * x), has_aux=True)(3.0)[1]

    assert tn.grad(outer)(2.0) == 3


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: tn.functional_call(model, {"weight": X}, X), "no 'weight'. It has 0.weight"),
        (lambda model: tn.functional_call(model, {"0.bias": X}, X), r"0.bias has shape \(3,\)"),
        (lambda model: tn.functional_call(model, X[0], X), "a vector of 24 numbers"),
        (lambda model: tn.grad(loss, has_aux=True)(model, X), r"\(result, aux\)"),
        (lambda model: tn.grad(lambda copy: loss(model, X))(model), "reads one of its arguments directly"),
    ],
)
def test_bad_input_is_named(model, call, words):
    with pytest.raises((ValueError, TypeError, tn.GraphError), match=words):
        call(model)
