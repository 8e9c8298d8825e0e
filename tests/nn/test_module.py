"""Modules, containers and the plain layers."""

import copy
import pickle

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

X = np.linspace(-1, 1, 8, dtype=np.float32).reshape(4, 2)


def small():
    return nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1))


def train(model, opt):
    opt.zero_grad()
    model(X).sum().backward()
    opt.step()


def test_a_seed_fixes_the_weights_and_the_dropout():
    def draw(seed):
        tn.manual_seed(seed)
        return nn.Sequential(nn.Linear(2, 9), nn.Dropout())(X).numpy().tolist()

    assert draw(1) == draw(1) != draw(2)


def test_a_state_dict_is_a_copy_both_ways():
    model = small()
    state = model.state_dict()
    before = copy.deepcopy(state)
    train(model, optim.SGD(model.parameters(), 0.1))
    assert model.state_dict()["2.bias"] != before["2.bias"]
    model.load_state_dict(state)
    np.testing.assert_equal(model.state_dict(), before)
    train(model, optim.SGD(model.parameters(), 0.1))
    np.testing.assert_equal(state, before)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"2.bias": np.ones(2)}, r"2.bias has shape \(2,\) in the state and \(1,\)"),
        ({"2.bias": 1.0}, r"2.bias has shape \(\)"),
        ({"2.bias": np.ones(1, complex)}, "complex"),
        ({"2.bias": ...}, "lacks '2.bias'"),
        ({"3.bias": np.ones(1)}, "has no '3.bias'"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(change, message):
    model = small()
    before = model.state_dict()
    with pytest.raises(ValueError, match=message):
        model.load_state_dict({k: v for k, v in (small().state_dict() | change).items() if v is not ...})
    np.testing.assert_equal(model.state_dict(), before)


def test_loading_part_of_a_state_keeps_the_dtype():
    model = nn.Linear(1, 1)
    assert model.load_state_dict({"bias": [2.0], "other": 1}, strict=False) == (["weight"], ["other"])
    assert model.bias.dtype == np.float32
    assert model.bias.item() == 2


def test_loading_between_forward_and_backward_keeps_the_gradient_right():
    model, x = nn.Linear(1, 1), nn.Parameter([1.0])
    weight, y = model.weight.item(), model(x)
    model.load_state_dict({"weight": [[9.0]], "bias": [0.0]})
    y.backward()
    assert x.grad == [weight]


def test_plain_containers_and_references_to_a_parent():
    model = nn.Module()
    model.layers = [nn.Linear(1, 1, bias=False), {"drop": nn.Dropout()}]
    model.layers[0].parent = model
    assert list(model.state_dict()) == ["layers.0.weight"]
    assert not model.eval().layers[1]["drop"].training
    assert "(layers.1.drop): Dropout" in repr(model)
    model.history, model.layers[0].weight.grad = [0.0] * 99, 1
    model.zero_grad()
    assert model.layers[0].weight.grad is None
    seen = []
    model.apply(seen.append)
    assert seen == [model.layers[0], model.layers[1]["drop"], model]


def test_a_plain_list_that_only_mentions_layers_again_adds_no_keys():
    model = nn.Module()
    model.layers = [nn.Linear(1, 1, bias=False)]
    model.net = nn.Sequential(*model.layers)
    model.decayed = [model.net[0].weight]
    assert list(model.state_dict()) == list(dict(model.named_parameters())) == ["net.0.weight"]


def test_a_layer_may_override_train():
    class AlwaysOn(nn.Dropout):
        def train(self, mode=True):
            return super().train(True)

    assert [m.training for m in nn.Sequential(AlwaysOn(), nn.Dropout()).eval()] == [True, False]


def test_a_frozen_layer_stays_put_even_with_momentum():
    model = small()
    opt = optim.SGD(model.parameters(), 0.1, momentum=0.9)
    train(model, opt)
    model[0].requires_grad_(False)
    before = model.state_dict()
    train(model, opt)
    assert [np.array_equal(before[k], v) for k, v in model.state_dict().items()] == [True, True, False, False]
    assert "13 parameters, 9 frozen" in repr(model)


class Wide(nn.Conv1d):
    def __init__(self, channels):
        super().__init__(channels, channels, 9)


@pytest.mark.parametrize(
    "layer, text",
    [
        (nn.Conv2d(3, 8, 3, padding="same"), "Conv2d(3, 8, (3, 3), padding='same')"),
        (nn.Conv2d(3, 8, 1, stride=(1, 2)), "Conv2d(3, 8, (1, 1), stride=(1, 2))"),
        (nn.RNN(3, 4, 2, "relu", bias=False), "RNN(3, 4, num_layers=2, nonlinearity='relu', bias=False)"),
        (nn.BatchNorm1d(3, momentum=None), "BatchNorm1d(3, momentum=None)"),
        (nn.Embedding(5, 2, padding_idx=0), "Embedding(5, 2, padding_idx=0)"),
        (nn.NLLLoss(np.ones(2), reduction="sum"), "NLLLoss(reduction='sum')"),
        (nn.MaxPool2d(2), "MaxPool2d(2)"),
        (Wide(2), "Wide(2, 2, (9,))"),
    ],
)
def test_a_layer_prints_its_sizes_and_the_settings_that_are_not_at_their_defaults(layer, text):
    assert repr(layer).partition("  #")[0] == text


def test_changing_dtype_takes_gradients_and_optimiser_state_along():
    model = small()
    model.register_buffer("count", 0)
    opt = optim.Adam(model.parameters())
    train(model, opt)
    model.to(np.float64)
    assert model[0].weight.grad.dtype == np.float64
    assert model.count.dtype.kind == "i"
    train(model, opt)
    assert model[0].weight.grad.dtype == opt.state[model[0].weight]["exp_avg"].dtype == np.float64


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_trains_on_its_own(clone):
    model = small()
    before, twin = model.state_dict(), clone(model)
    train(twin, optim.SGD(twin.parameters(), 0.1))
    np.testing.assert_equal(model.state_dict(), before)
    assert twin.state_dict()["2.bias"] == pytest.approx(before["2.bias"] - 0.4)


def test_numpy_data_is_promoted_as_in_numpy():
    layer = nn.Linear(2, 1)
    assert layer(X).dtype == np.float32
    for data in (X.astype(float), [[0, 1]]):
        layer.zero_grad()
        (result := layer(data)).sum().backward()
        assert (result.dtype, layer.weight.grad.dtype) == (np.float64, np.float32)


def test_a_call_marks_only_the_nodes_that_it_made():
    layer, w = nn.Linear(2, 1), nn.Parameter([1.0])
    assert [module for module, _ in layer(X)._node.calls] == [layer]
    assert nn.Identity()(w)._node.calls == ()


def test_editing_containers():
    model = small()
    assert list(model[2:].append(nn.Linear(1, 1, False)).state_dict()) == ["2.weight", "2.bias", "3.weight"]
    model[-1] = nn.Identity()
    del model[1]
    assert [type(layer) for layer in model] == [nn.Linear, nn.Identity]
    named = nn.Sequential({"hidden": nn.Linear(2, 1)})
    assert named.hidden is named[0]
    del named.hidden
    assert len(named) == 0
    layers = nn.ModuleList()
    layers += [nn.Linear(1, 1, False)]
    layers.insert(0, nn.ReLU())
    assert list(layers.state_dict()) == ["1.weight"]


def test_dropout_keeps_the_mean_and_passes_the_same_mask_back():
    tn.manual_seed(0)
    x = nn.Parameter(np.ones(20_000, np.float32))
    y = nn.Dropout(0.75)(x)
    y.sum().backward()
    assert y.dtype == np.float32
    assert set(y.numpy()) == {0, 4}
    assert y.mean().item() == pytest.approx(1, abs=0.04)
    np.testing.assert_array_equal(x.grad, y.numpy())


def test_an_activation_in_place_changes_its_input():
    w = nn.Parameter([-1.0, 2.0])
    z = w * 1
    nn.ReLU(inplace=True)(z)
    z.sum().backward()
    assert (z.numpy().tolist(), w.grad.tolist()) == ([0, 2], [0, 1])


def test_clipping_gradients_too_large_to_square():
    w = nn.Parameter([0, 0], dtype=np.float32)
    w.grad = [3e30, 4e30]
    assert nn.utils.clip_grad_norm_([w, w], 1).item() == pytest.approx(5e30)
    np.testing.assert_allclose(w.grad, [0.6, 0.8], rtol=1e-6)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: nn.Linear(3, 2)(np.ones((5, 4))), ValueError, r"Linear.*\(2, 3\).*\(5, 4\)"),
        (lambda: nn.Linear(3, 2)(1.0), ValueError, r"Linear.*\(\)"),
        (lambda: nn.Linear(2.5, 2), ValueError, "in_features"),
        (lambda: nn.Linear(3, 2, dtype=int), TypeError, "float dtype"),
        (lambda: setattr(nn.Linear(1, 1), "bias", np.ones(1)), TypeError, r"\.bias\.data = "),
        (lambda: nn.Sequential(nn.ReLU), TypeError, r"ReLU\(\.\.\.\)"),
        (lambda: nn.Sequential([nn.ReLU()]), TypeError, r"\*layers"),
        (lambda: nn.Module()(X), NotImplementedError, "forward"),
        (lambda: nn.ReLU(X), TypeError, "then call it"),
        (lambda: nn.ELU(beta=1), TypeError, "beta"),
        (lambda: nn.Dropout(1.5), ValueError, "1.5"),
        (lambda: nn.Embedding(3, 2)([0, 3]), IndexError, "Embedding.* 3 is out of range"),
        (lambda: nn.Embedding(3, 2)([-1]), IndexError, "-1 is out of range"),
        (lambda: nn.Embedding(3, 2)([1.0]), TypeError, "astype"),
        (lambda: nn.Embedding(3, 2, max_norm=1), TypeError, "max_norm"),
        (lambda: nn.Flatten()(np.ones(3)), ValueError, r"Flatten.*\(3,\)"),
        (lambda: F.softmax(np.ones((2, 2, 2))), ValueError, "dim="),
        (lambda: small().load_state_dict("model.safetensors"), TypeError, r"tn\.load"),
        (lambda: small().to("gpu"), TypeError, '"cuda"'),
        (lambda: nn.utils.clip_grad_norm_(iter([]), 1), ValueError, "again"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
