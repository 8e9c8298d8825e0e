"""The benefits and difficulties of depth.

Without a non-linear activation between them, several layers compute no more than one layer can. With one,
each layer can double the number of linear pieces in the function. A deep network can then represent, with a
few units, a function for which a shallow network needs exponentially many.

However, deep sigmoid networks are hard to train. The derivative of σ is at most ¼, so δ gets smaller at each
layer of the backward pass. This is the vanishing gradient problem, and it makes training from random weights
very slow. Pre-training one layer at a time, without labels, gives better initial weights.
"""

import copy
from collections.abc import Callable, Iterable
from itertools import combinations

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, pretrain
from tinygrad_nn.nn import functional as F
from tinygrad_nn.notes.claims import at_least, at_most, exactly
from tinygrad_nn.notes.dataset import Examples
from tinygrad_nn.notes.lab import Lab
from tinygrad_nn.notes.lessons import backprop
from tinygrad_nn.notes.measures import accuracy, largest_difference, predictions
from tinygrad_nn.notes.plain import Array

FORMULAS = [
    r"(x W^{(1)\top}) W^{(2)\top} = x (W^{(2)} W^{(1)})^\top",
    r"\text{fold}(x) = 2\,\text{relu}(x) - 4\,\text{relu}(x - \tfrac{1}{2})",
    r"\delta^{(l)} = (\delta^{(l+1)} W^{(l)}) \odot \sigma'(z^{(l)}), \quad \sigma' \leq \tfrac{1}{4}",
]
DERIVATIONS = [backprop.SIGMOID_NETWORK]


def run(lab: Lab) -> None:
    linear_layers(lab)
    sawtooth(lab)
    vanishing_delta(lab)
    training_deep(lab)


def linear_layers(lab: Lab) -> None:
    X = lab.rng.normal(size=(20, 4))
    first, second, third = (nn.Linear(4, 4, bias=False, dtype=float) for _ in range(3))
    lab.equal(
        "Three linear layers equal one layer whose matrix is the product of theirs (relative difference)",
        third(second(first(X))).numpy(),
        X @ (third.weight @ second.weight @ first.weight).numpy().T,
        within=1e-12,
        control=("with tanh between them", third(np.tanh(second(np.tanh(first(X))))).numpy()),
    )


def sawtooth(lab: Lab) -> None:
    x = (np.arange(1024) + 0.5) / 1024

    def deep(x: Array) -> Array:
        for _ in range(5):
            x = 2 * tn.relu(x) - 4 * tn.relu(x - 0.5)
        return x

    def shallow(units: int) -> Callable[[Array], Array]:
        """Returns one hidden layer with evenly spaced kinks, fitted to the sawtooth by least squares."""
        kinks = np.arange(units) / units
        weights = np.linalg.lstsq(tn.relu(x[:, None] - kinks), deep(x))[0]
        return lambda x: tn.relu(x[:, None] - kinks) @ weights

    def pieces(f: Callable[[Array], Array]) -> int:
        slopes = tn.grad(lambda x: f(x).sum())(x)
        return 1 + np.sum(abs(np.diff(slopes)) > 1e-6)

    lab.claim(
        "A network of 10 ReLUs in 5 layers computes a sawtooth function with 32 linear pieces",
        pieces(deep),
        exactly(32),
        control=("10 ReLUs in one layer", pieces(shallow(10))),
    )
    lab.equal(
        "In a single hidden layer, each unit adds one linear piece, so the same function needs 32 units "
        "(largest error)",
        shallow(32)(x),
        deep(x),
        within=1e-9,
        control=("with 30 units", shallow(30)(x)),
        measure=largest_difference,
    )
    curves = {"10 ReLUs in 5 layers": deep(x), "10 ReLUs in one layer": shallow(10)(x)}
    lab.curves(
        "Each layer doubles the number of linear pieces.", curves, x=x, xlabel="x", ylim=(0, 1.3), ylabel=""
    )


def vanishing_delta(lab: Lab) -> None:
    X, y = lab.data.sample.train.few(500)
    layers = pretrain.layerwise(X, [64] * 8, pretrain.random_layer)[::2]
    top = pretrain.softmax_layer(64, lab.data.classes)

    def sizes_of_delta(g: Callable) -> Array:
        a = X
        zs = []
        for layer in layers:
            zs.append(layer(a).retain_grad())
            a = g(zs[-1])
        F.cross_entropy(top(a), y).backward()
        return len(X) * np.array([np.linalg.norm(z.grad) for z in zs])

    with_sigmoid = sizes_of_delta(tn.sigmoid)
    with_tanh = sizes_of_delta(np.tanh)

    def largest_ratio(sizes: Array) -> float:
        return max(sizes[:-1] / sizes[1:])

    lab.claim(
        "In a deep sigmoid network, ‖δ‖ gets smaller at every layer of the backward pass "
        "(largest ratio of one layer’s ‖δ‖ to the next layer’s)",
        largest_ratio(with_sigmoid),
        at_most(0.35),
        control=("tanh", largest_ratio(with_tanh)),
    )
    lab.curves(
        "With random initial weights, δ in the first layer of the sigmoid network is so small that this "
        "layer learns very slowly.",
        {"σ": with_sigmoid, "tanh": with_tanh},
        x=range(1, 9),
        marker="o",
        yscale="log",
        xlabel="hidden layer",
        ylabel="‖δ‖",
    )


def training_deep(lab: Lab) -> None:
    train, test = lab.data.sample
    settings: dict = {"weight_decay": 1e-4, "fit": lab.fit}

    def tuned(stack: nn.Sequential, examples: Examples = train) -> tuple[nn.Sequential, list[float]]:
        net = nn.Sequential(*copy.deepcopy(stack), pretrain.softmax_layer(64, lab.data.classes))
        return net, pretrain.fine_tune(net, *examples, max_iter=100, **settings)

    def random_stack(depth: int) -> nn.Sequential:
        return pretrain.layerwise(train.X, [64] * depth, pretrain.random_layer)

    stack = pretrain.with_autoencoders(train.X, [64] * 5, rho=0.1, beta=3, max_iter=60, **settings)
    pretrained, pretrained_costs = tuned(stack)
    deep, deep_costs = zip(*(tuned(random_stack(5)) for _ in range(3)), strict=True)
    two_layers, two_layer_costs = tuned(random_stack(2))

    lab.finding(
        "From random weights, a network with five hidden layers trains slowly "
        "(lowest cost of three runs, after 100 iterations)",
        min(costs[-1] for costs in deep_costs),
        at_least(0.025),
        control=("pre-trained", pretrained_costs[-1]),
    )

    def disagreement(nets: Iterable[nn.Sequential]) -> float:
        answers = [predictions(net, train.X) for net in nets]
        return 100 * max(np.mean(a != b) for a, b in combinations(answers, 2))

    lab.finding(
        "The three runs reach different solutions (training images on which two of them disagree)",
        disagreement(deep),
        at_least(2),
        control=("two networks that trained well", disagreement([pretrained, two_layers])),
        unit="%",
    )
    two_layer_gain = accuracy(tuned(stack[:4])[0], test) - accuracy(two_layers, test)
    lab.finding(
        "Layer-wise pre-training gives a better result "
        "(gain in test accuracy over the mean of the three runs, in percentage points)",
        accuracy(pretrained, test) - np.mean([accuracy(net, test) for net in deep]),
        at_least(2),
        control=("with two hidden layers", two_layer_gain),
    )

    few = train.few(100)
    overfitted, _ = tuned(stack, few)
    lab.finding(
        "A deep network overfits 100 labelled examples "
        "(training accuracy minus test accuracy, in percentage points)",
        accuracy(overfitted, few) - accuracy(overfitted, test),
        at_least(20),
        control=(f"{len(train.y):,} examples", accuracy(pretrained, train) - accuracy(pretrained, test)),
    )

    curves = {f"five layers, random start {n}": costs for n, costs in enumerate(deep_costs, 1)}
    curves |= {"five layers, pre-trained": pretrained_costs, "two layers, random start": two_layer_costs}
    lab.curves(
        "Each hidden layer has 64 sigmoid units. From random weights, the cost of five layers stays near "
        "that of a random guess for many iterations.",
        curves,
        yscale="log",
        xlabel="iteration of L-BFGS",
    )
