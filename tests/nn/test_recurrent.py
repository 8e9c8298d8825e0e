import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.nn.twins import assert_close, assert_same, seeds, sizes, torch, twins
from tinygrad_nn import nn

KINDS = [("RNN", {}), ("RNN", {"nonlinearity": "relu"}), ("GRU", {}), ("LSTM", {})]
options = st.fixed_dictionaries(
    {"num_layers": st.integers(1, 3)} | dict.fromkeys(["bias", "batch_first", "bidirectional"], st.booleans())
)
batches = st.sampled_from([(3,), (1,), ()])


@pytest.mark.parametrize(("name", "extra"), [*KINDS, ("LSTM", {"proj_size": 1})])
@settings(max_examples=2 * settings().max_examples)
@given(seeds, sizes, sizes, options, st.sampled_from([9, 4, 3, 1]), batches, st.booleans())
def test_layers_match_pytorch(name, extra, rng, inputs, hidden, options, steps, batch, with_state):
    hidden += extra.get("proj_size", 0)
    layers = twins(name, rng, inputs, hidden, **options, **extra)
    x = rng.normal(size=(*batch, steps, inputs) if options["batch_first"] else (steps, *batch, inputs))
    leading = options["num_layers"] * (1 + options["bidirectional"]), *batch
    h, c = (rng.normal(size=(*leading, size)) for size in (extra.get("proj_size", hidden), hidden))
    assert_same(*layers, rng, x, None if not with_state else (h, c) if name == "LSTM" else h)


@pytest.mark.parametrize(("name", "extra"), KINDS)
@given(seeds, sizes, sizes, st.booleans(), batches, st.booleans())
def test_cells_match_pytorch(name, extra, rng, inputs, hidden, bias, batch, with_state):
    cells = twins(name + "Cell", rng, inputs, hidden, bias, **extra)
    x, h, c = (rng.normal(size=(*batch, size)) for size in (inputs, hidden, hidden))
    assert_same(*cells, rng, x, None if not with_state else (h, c) if name == "LSTM" else h)


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_a_gradient_penalty_matches_pytorch(name):
    rng = np.random.default_rng(0)
    (ours, theirs), x = twins(name, rng, 2, 3, bidirectional=True), rng.normal(size=(6, 2, 2))
    (tn.grad(lambda x: ours(x)[0].sum())(x) ** 2).sum().backward()
    x = torch.tensor(x, requires_grad=True)
    (torch.autograd.grad(theirs(x)[0].sum(), x, create_graph=True)[0] ** 2).sum().backward()
    for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_close(mine.grad, other.grad)


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_a_sequence_long_enough_to_be_compiled_matches_pytorch(name):
    rng = np.random.default_rng(0)
    layers = twins(name, rng, 3, 4, batch_first=True, bidirectional=True)
    assert_same(*layers, rng, rng.normal(size=(45, 12, 3)))


def test_a_retained_graph_follows_each_new_upstream_gradient():
    layer, upstream = nn.LSTM(2, 3, dtype=float), np.ones((6, 2, 3))
    output, _ = layer(np.ones((6, 2, 2)))
    output.backward(upstream, retain_graph=True)
    once = layer.weight_hh_l0.grad.copy()
    upstream *= 2
    output.backward(upstream)
    np.testing.assert_allclose(layer.weight_hh_l0.grad, 3 * once)


def test_dropout_acts_between_layers_in_training_only():
    rng = np.random.default_rng(0)
    ours, theirs = twins("GRU", rng, 2, 3, num_layers=2, dropout=1.0)
    for training in True, False:
        assert_same(ours.train(training), theirs.train(training), rng, rng.normal(size=(5, 2, 2)))


@pytest.mark.parametrize("layer", [nn.RNN(2, 3), nn.GRU(2, 3), nn.LSTM(2, 3)])
@pytest.mark.parametrize("shape", [(1, 2, 2), (8, 2, 2), (8, 0, 2)])
def test_huge_inputs_stay_finite_in_float32(layer, shape):
    output, _ = layer(np.full(shape, 1e6, np.float32))
    output.sum().backward()
    assert output.dtype == np.float32
    assert np.isfinite(output.numpy()).all()
    assert all(np.isfinite(p.grad).all() for p in layer.parameters())


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.LSTM(3, 4)(np.ones((5, 2, 7))), r"LSTM\(3, 4\).*\(steps, batch, 3\).*\(5, 2, 7\)"),
        (lambda: nn.GRU(3, 4)(np.ones((0, 2, 3))), "at least one step"),
        (
            lambda: nn.GRU(3, 4)(np.ones((5, 2, 3)), np.ones((2, 4))),
            r"GRU.*state of shape \(1, 2, 4\).*\(2, 4\)",
        ),
        (lambda: nn.LSTM(3, 4)(np.ones((5, 2, 3)), np.ones((2, 1, 2, 4))), r"a pair \(h, c\)"),
        (lambda: nn.RNNCell(3, 4)(np.ones((5, 2, 3))), r"RNNCell\(3, 4\).*\(batch, 3\).*\(5, 2, 3\)"),
        (lambda: nn.GRUCell(3, 4)(np.ones((2, 3)), np.ones((1, 4))), r"\(2, 4\).*\(1, 4\)"),
        (lambda: nn.RNN(3, 4, nonlinearity="gelu"), "gelu"),
        (lambda: nn.RNN(3, 0), "hidden_size must be a whole number"),
        (lambda: nn.RNN(3, 4, dropout=2), "probability"),
        (lambda: nn.LSTM(3, 4, proj_size=4), "proj_size"),
        (lambda: nn.GRU(3, 4, proj_size=2), "proj_size"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()
