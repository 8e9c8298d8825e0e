import dataclasses

import numpy as np
import pytest
from hypothesis import settings

import tinygrad_nn as tn
from tinygrad_nn import check, nn, pretrain
from tinygrad_nn.notes.lab import Lab, Outcome
from tinygrad_nn.notes.lesson import LESSONS
from tinygrad_nn.notes.lessons import gates, sparse_autoencoder, stacked_autoencoder

DERIVATIONS = dict.fromkeys(d for lesson in LESSONS.values() for d in lesson.module.DERIVATIONS)


@pytest.mark.parametrize("derivation", DERIVATIONS, ids=lambda derivation: derivation.title)
def test_each_formula_is_right_and_its_control_is_wrong(derivation):
    count = settings().max_examples
    report = check.verify(
        derivation.cost, derivation.by_hand, inputs=derivation.inputs, max_examples=count, seed=7
    )
    assert report.examples >= count // 2
    assert all(None not in (row.hand, row.engine, row.numeric) for row in report.rows)
    example = check.strategies.example(derivation.inputs)
    assert not check.compare(derivation.cost, derivation.mistake[1], inputs=example).ok


def test_a_wrong_formula_fails_its_claim_and_is_diagnosed(sample, trainer, capsys):
    outcome = Outcome(LESSONS["gates"])
    Lab(outcome, sample, trainer).verify(dataclasses.replace(gates.NEURONS, by_hand=gates.wrong_sign), seed=0)
    assert not outcome.ok and "sign" in capsys.readouterr().out


@pytest.mark.parametrize(
    "derivation, decoder", [*zip(sparse_autoencoder.DERIVATIONS, ["sigmoid", "linear"], strict=True)]
)
def test_the_autoencoder_that_trains_is_the_one_that_was_derived(derivation, decoder):
    tn.manual_seed(0)
    X = np.random.default_rng(0).random((7, 5))
    net = nn.SparseAutoencoder(5, 3, rho=0.2, beta=2, weight_decay=0.1, decoder=decoder, dtype=float)
    net.cost(X).backward()
    hand = derivation.by_hand(*net.state_dict().values(), X, lam=0.1, beta=2, rho=0.2)
    for name, parameter in zip(["W1", "b1", "W2", "b2"], net.parameters(), strict=True):
        np.testing.assert_allclose(parameter.grad, hand[name], rtol=1e-9)


def test_the_stack_that_is_fine_tuned_is_the_one_that_was_derived():
    tn.manual_seed(0)
    X, y = np.random.default_rng(0).random((7, 5)), np.arange(7) % 2
    stack = pretrain.layerwise(X, [4, 3], pretrain.random_layer)
    net = nn.Sequential(*stack, pretrain.softmax_layer(3, 2, float))
    pretrain.softmax_cost(net, X, y, weight_decay=0.1).backward()
    W1, b1, W2, b2, theta = net.state_dict().values()
    hand = stacked_autoencoder.by_hand([W1, W2], [b1, b2], theta, X, np.eye(2)[y], lam=0.1)
    expected = hand["W"][0], hand["b"][0], hand["W"][1], hand["b"][1], hand["theta"]
    for parameter, gradient in zip(net.parameters(), expected, strict=True):
        np.testing.assert_allclose(parameter.grad, gradient, rtol=1e-8)
