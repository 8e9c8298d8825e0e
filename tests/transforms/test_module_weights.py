"""A gradient through a module's weights is right, or is an error that names a route that works."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F

X, REPAIR = np.ones((4, 3)), r"loss\.backward\(\).*F\.linear\(x, W\)"
TRANSFORMS = {
    "grad": lambda f, W: tn.grad(f)(W),
    "hessian": lambda f, W: tn.hessian(f)(W),
    "jvp": lambda f, W: tn.jvp(f, (W,), (np.ones((1, 3)),)),
    "hvp": lambda f, W: tn.hvp(f, W, np.ones((1, 3))),
    "in a dict": lambda f, W: tn.grad(lambda given: f(given["W"]))({"W": W}),
    "compiled": lambda f, W: tn.jit(tn.grad(f))(W),
}


@tn.no_grad
def write(model, W):
    model.weight[...] = W


@tn.no_grad
def add(model, W):
    model.weight += W


@tn.no_grad
def unflatten(model, W):
    model.weight[...] = W.ravel()[:3].reshape(1, 3)


ROUTES = {
    "unflatten": unflatten,
    "data": lambda model, W: setattr(model.weight, "data", W),
    "data, computed": lambda model, W: setattr(model.weight, "data", 2 * W.ravel()[None]),
    "Parameter": lambda model, W: setattr(model, "weight", nn.Parameter(W)),
    "attribute": lambda model, W: setattr(model, "weight", W),
    "load_state_dict": lambda model, W: model.load_state_dict({"weight": W}),
    "write": write,
    "init": lambda model, W: nn.init.constant_(model.weight, W[0, 0]),
    "add": add,
}


@pytest.fixture(params=[True, False], ids=["trained", "frozen"])
def model(request):
    layer = nn.Linear(3, 1, bias=False, dtype=float)
    layer.weight.data = 1
    return layer.requires_grad_(request.param)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("route", ROUTES)
def test_setting_weights_from_the_argument(model, route, transform):
    def loss(W):
        ROUTES[route](model, W)
        return np.sum(model(X) ** 2)

    with pytest.raises((tn.GraphError, TypeError), match=REPAIR):
        TRANSFORMS[transform](loss, np.full((1, 3), 2.0))
    assert_allclose(model.weight.data, 1)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("penalty", [lambda W: 0, lambda W: np.sum(W**2)], ids=["alone", "with a penalty"])
def test_passing_a_parameter_that_the_module_reads(model, penalty, transform):
    was_tracked = model.weight.requires_grad
    with pytest.raises(tn.GraphError, match=REPAIR):
        TRANSFORMS[transform](lambda W: np.sum(model(X) ** 2) + penalty(W), model.weight)
    assert model.weight.requires_grad == was_tracked


def test_passing_a_plain_leaf_that_only_a_closure_reads():
    w = tn.Tensor(3.0, requires_grad=True)
    with pytest.raises(tn.GraphError, match=REPAIR):
        tn.grad(lambda _: w**2)(w)
    assert tn.grad(lambda y: w * y)(w).item() == 3  # here the closure is a constant, as in JAX


def test_passing_a_slice_of_a_parameter_that_the_module_reads():
    model = nn.Linear(3, 1)
    with pytest.raises(tn.GraphError, match=REPAIR):
        tn.grad(lambda row: model(X).sum())(model.weight[0])


def test_the_routes_that_the_error_names(model):
    assert_allclose(tn.grad(lambda W: np.sum(F.linear(X, W) ** 2))(model.weight).data, 24)
    assert_allclose(tn.grad(lambda W: np.sum(model(X) ** 2) + W.sum())(model.weight.numpy()).data, 1)
    np.sum(model.requires_grad_()(X) ** 2).backward()
    assert_allclose(model.weight.grad, 24)


def test_weights_may_be_set_from_what_is_not_being_differentiated(model):
    other = nn.Parameter(np.full((1, 3), 2.0))

    def loss(x):
        model.weight.data = 2 * other
        model.load_state_dict({"weight": model.weight + x.detach()[:1]})
        return model(x).sum()

    assert_allclose(tn.grad(loss)(X).data, 5)
    model.weight.data = other * 3
    assert_allclose(model.weight.data, 6)
