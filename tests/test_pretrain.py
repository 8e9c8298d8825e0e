import sys

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import data, nn, pretrain


@pytest.fixture(scope="module")
def digits():
    (X, y), _ = data.mnist_sample()
    return X[:200, ::4], y[:200]


def accuracy(net, X, y):
    return np.mean(net(X).numpy().argmax(axis=1) == y)


@pytest.mark.parametrize("supervised", [False, True])
def test_each_layer_learns_from_the_frozen_output_of_the_last(digits, supervised):
    X, y = digits
    stages = []

    def fit(stage, model, cost, features, *more, **settings):
        costs = pretrain.lbfgs(stage, model, cost, features, *more, **settings)
        stages.append((features, next(model.parameters()).numpy(), costs))
        return costs

    tn.manual_seed(0)
    if supervised:
        stack = pretrain.with_labels(X, y, [12, 7], max_iter=10, fit=fit)
    else:
        stack = pretrain.with_autoencoders(X, [12, 7], max_iter=10, fit=fit)

    assert [type(layer) for layer in stack] == [nn.Linear, nn.Sigmoid] * 2
    np.testing.assert_array_equal(stages[1][0].numpy(), stack[:2](tn.Tensor(X)).numpy())
    for layer, (features, weight_when_trained, costs) in zip(stack[::2], stages, strict=True):
        assert costs[-1] < 0.9 * costs[0] and not features.requires_grad
        np.testing.assert_array_equal(layer.weight.numpy(), weight_when_trained)


def test_softmax_leaves_the_stack_alone_and_fine_tuning_moves_what_is_not_frozen(digits):
    tn.manual_seed(0)
    stack = pretrain.with_autoencoders(digits[0], [20, 20], max_iter=20)
    pretrained = stack.state_dict()
    net = pretrain.add_softmax(stack, *digits, max_iter=20)

    def moved():
        return [name for name, array in stack.state_dict().items() if (array != pretrained[name]).any()]

    before = accuracy(net, *digits)
    assert moved() == []
    net[0].requires_grad_(False)
    pretrain.fine_tune(net, *digits, max_iter=60)
    assert moved() == ["2.weight", "2.bias"] and accuracy(net, *digits) > before + 0.1


@pytest.mark.parametrize("given, used", [("f4", "f4"), ("f8", "f8"), ("u1", "f4"), ("?", "f4")])
def test_the_layers_take_the_datas_dtype(given, used):
    X, y = np.eye(4, dtype=given), [0, 1, 0, 1]
    for stack in pretrain.with_autoencoders(X, [3], max_iter=1), pretrain.with_labels(X, y, [3], max_iter=1):
        assert {p.dtype for p in pretrain.add_softmax(stack, X, y, max_iter=1).parameters()} == {
            np.dtype(used)
        }


def test_data_that_is_not_rows_is_refused():
    with pytest.raises(ValueError, match=r"one example in each row.*\(5, 4, 4\)"):
        pretrain.with_autoencoders(np.zeros((5, 4, 4)), [3])


def test_the_compiler_is_not_needed(monkeypatch):
    monkeypatch.setitem(sys.modules, "tinygrad_nn.compiler", None)
    assert pretrain.with_autoencoders(np.eye(4), [3], max_iter=2)(np.eye(4)).shape == (4, 3)
