"""The figures that the Coursera course publishes."""

import json

import numpy as np
import pytest

from tinygrad_nn.notes import ex4
from tinygrad_nn.notes.dataset import Dataset
from tinygrad_nn.notes.lessons import digits, gradient_check
from tinygrad_nn.notes.measures import accuracy, unrolled


@pytest.mark.parametrize("folder", [".", "coursera"], ids=["from all of MNIST", "from the bundled sample"])
def test_the_cost_and_accuracy_of_the_courses_weights(data_dir, folder):
    dataset = Dataset.load(data_dir / folder, full=False)
    assert dataset.is_mnist
    train, net = dataset.ex4.train, ex4.Network(dataset.ex4_weights)
    X, Y = train.X, ex4.one_hot(train.y, 10)
    for lam, published in (0, 0.287629), (1, 0.383770), (3, 0.576051):
        assert round(ex4.cost(net, X, Y, lam / 5000).item(), 6) == published
        assert round(digits.cost(*dataset.ex4_weights, X, Y, lam), 6) == published
    assert accuracy(net, train) == pytest.approx(97.52)


@pytest.mark.parametrize("lam, published", [(0, 2.100950569902), (3, 2.146359815024)])
def test_the_38_printed_gradients(lam, published):
    thetas, X, Y = gradient_check.rolled(gradient_check.THETA), gradient_check.X, gradient_check.Y
    net = ex4.Network(thetas)
    J = ex4.cost(net, X, Y, lam / 5)
    J.backward()
    hand = digits.by_hand(*thetas, X, Y, lam)
    assert round(J.item(), 12) == published
    for gradients in net.gradients(), [hand["Theta1"], hand["Theta2"]]:
        np.testing.assert_allclose(unrolled(gradients), gradient_check.PRINTED[f"lambda_{lam}"], 0, 1e-9)


def test_the_bundled_gradients_are_the_courses(data_dir):
    assert json.loads((data_dir / "coursera/printed_gradients.json").read_text()) == gradient_check.PRINTED


def test_training_from_a_random_start_reaches_95_percent(sample, trainer):
    train, net = sample.ex4.train, ex4.random_network(np.random.default_rng(1), 400, 25, 10)
    trainer.fit(
        "ex4", net, ex4.cost, train.X, ex4.one_hot(train.y, 10), max_iter=50, method="CG", decay=1 / 5000
    )
    assert accuracy(net, train) >= 95


def test_the_documented_images_give_the_courses_cost(data_dir):
    X, y = ex4.images()
    weights = Dataset.load(data_dir / "coursera", full=False).ex4_weights
    assert round(digits.cost(*weights, X, np.eye(10)[y - 1], 0), 6) == 0.287629
