"""What depth gives, and what it costs.

Layers add nothing without a non-linearity between them. With one, each layer can fold what the last one
made, so a deep network draws with a few units what a shallow one needs exponentially many for. But deep
sigmoid networks are hard to train. The slope of σ is at most ¼, so δ shrinks on its way back, and from a
random start the network stalls. Training the layers one at a time first, without labels, gives it a better
start.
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
        "Three linear layers equal one, whose matrix is their product (relative difference)",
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
        """One hidden layer that bends at even spaces, with the output weights that fit the sawtooth best."""
        bends = np.arange(units) / units
        weights = np.linalg.lstsq(tn.relu(x[:, None] - bends), deep(x))[0]
        return lambda x: tn.relu(x[:, None] - bends) @ weights

    def pieces(f: Callable[[Array], Array]) -> int:
        slopes = tn.grad(lambda x: f(x).sum())(x)
        return 1 + np.sum(abs(np.diff(slopes)) > 1e-6)

    lab.claim(
        "10 ReLUs in 5 layers make a sawtooth of 32 straight pieces",
        pieces(deep),
        exactly(32),
        control=("10 ReLUs in one layer", pieces(shallow(10))),
    )
    lab.equal(
        "One hidden layer, where each unit adds one bend, draws it with 32 (the largest error)",
        shallow(32)(x),
        deep(x),
        within=1e-9,
        control=("with 30", shallow(30)(x)),
        measure=largest_difference,
    )
    curves = {"10 ReLUs in 5 layers": deep(x), "10 ReLUs in one layer": shallow(10)(x)}
    lab.curves("Each layer doubles the teeth.", curves, x=x, xlabel="x", ylim=(0, 1.3), ylabel="")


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
        "In a deep sigmoid network, ‖δ‖ shrinks at every layer on its way back (the largest ratio)",
        largest_ratio(with_sigmoid),
        at_most(0.35),
        control=("tanh", largest_ratio(with_tanh)),
    )
    lab.curves(
        "δ at a random start. The first layer of the sigmoid network hardly learns.",
        {"σ": with_sigmoid, "tanh": with_tanh},
        x=range(1, 9),
        marker="o",
        yscale="log",
        xlabel="hidden layer",
        ylabel="‖δ‖",
    )


def training_deep(lab: Lab) -> None:
    train, test = lab.data.sample
    recipe: dict = {"weight_decay": 1e-4, "fit": lab.fit}

    def tuned(stack: nn.Sequential, examples: Examples = train) -> tuple[nn.Sequential, list[float]]:
        net = nn.Sequential(*copy.deepcopy(stack), pretrain.softmax_layer(64, lab.data.classes))
        return net, pretrain.fine_tune(net, *examples, max_iter=100, **recipe)

    def random_stack(depth: int) -> nn.Sequential:
        return pretrain.layerwise(train.X, [64] * depth, pretrain.random_layer)

    stack = pretrain.with_autoencoders(train.X, [64] * 5, rho=0.1, beta=3, max_iter=60, **recipe)
    pretrained, pretrained_costs = tuned(stack)
    deep, deep_costs = zip(*(tuned(random_stack(5)) for _ in range(3)), strict=True)
    two_layers, two_layer_costs = tuned(random_stack(2))

    lab.finding(
        "From random starts, five hidden layers stall (the best of three costs after 100 iterations)",
        min(costs[-1] for costs in deep_costs),
        at_least(0.025),
        control=("pre-trained", pretrained_costs[-1]),
    )

    def disagreement(nets: Iterable[nn.Sequential]) -> float:
        answers = [predictions(net, train.X) for net in nets]
        return 100 * max(np.mean(a != b) for a, b in combinations(answers, 2))

    lab.finding(
        "The solutions differ (the training images on which two of them disagree)",
        disagreement(deep),
        at_least(2),
        control=("two networks that did not stall", disagreement([pretrained, two_layers])),
        unit="%",
    )
    two_layer_gain = accuracy(tuned(stack[:4])[0], test) - accuracy(two_layers, test)
    lab.finding(
        "Layer-wise pre-training ends better (its lead over their mean, in points of test accuracy)",
        accuracy(pretrained, test) - np.mean([accuracy(net, test) for net in deep]),
        at_least(2),
        control=("with two hidden layers", two_layer_gain),
    )

    few = train.few(100)
    overfitted, _ = tuned(stack, few)
    lab.finding(
        "A deep network overfits 100 labels (training less test accuracy, in points)",
        accuracy(overfitted, few) - accuracy(overfitted, test),
        at_least(20),
        control=(f"{len(train.y):,} labels", accuracy(pretrained, train) - accuracy(pretrained, test)),
    )

    curves = {f"five layers, random start {n}": costs for n, costs in enumerate(deep_costs, 1)}
    curves |= {"five layers, pre-trained": pretrained_costs, "two layers, random start": two_layer_costs}
    lab.curves(
        "Hidden layers of 64 sigmoid units. From a random start, five linger at the cost of guessing.",
        curves,
        yscale="log",
        xlabel="iteration of L-BFGS",
    )
