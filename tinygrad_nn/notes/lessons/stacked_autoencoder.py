"""Stacked autoencoders.

Train a sparse autoencoder on the images, and freeze it. Train a second on the first one’s features, and
softmax on the second’s. So far no layer depends on those above it, so last, fine-tune them all together by
backpropagation: that removes most of the remaining errors. Each layer can also be trained greedily on
the labels, under a softmax that is then discarded.
"""

import copy

import numpy as np

from tinygrad_nn import nn, pretrain
from tinygrad_nn.check import strategies as st
from tinygrad_nn.notes.claims import at_least, exactly, near
from tinygrad_nn.notes.derivation import Derivation, with_inputs
from tinygrad_nn.notes.lab import Lab
from tinygrad_nn.notes.lessons.backprop import backward, forward
from tinygrad_nn.notes.measures import accuracy
from tinygrad_nn.notes.plain import Array, sigmoid, sigmoid_slope, softmax

FORMULAS = [
    r"P = \text{softmax}(a^{(n)} \theta^\top)",
    r"\delta^{(n)} = ((P - Y) \theta) \odot g'(z^{(n)})",
    r"\delta^{(l)} = (\delta^{(l+1)} W^{(l)}) \odot g'(z^{(l)})",
]


def cost(W: list[Array], b: list[Array], theta: Array, X: Array, Y: Array, lam: float) -> Array:
    features = forward(W, b, X, sigmoid)[-1]
    P = softmax(features @ theta.T)
    return -np.sum(Y * np.log(P)) / len(X) + lam / 2 * np.sum(theta**2)


def by_hand(W: list[Array], b: list[Array], theta: Array, X: Array, Y: Array, lam: float) -> dict:
    *a, features = forward(W, b, X, sigmoid)
    error = softmax(features @ theta.T) - Y
    last_delta = error @ theta * sigmoid_slope(features)
    # Only softmax's weights decay.
    return {"theta": error.T @ features / len(X) + lam * theta} | backward(W, a, last_delta, sigmoid_slope)


FINE_TUNING = Derivation(
    "Every δ and gradient in fine-tuning a stack of any depth",
    cost,
    by_hand,
    st.networks(theta="c k", Y=st.one_hot("m c")),
    mistake=("the penalty left out", with_inputs(by_hand, lam=0.0)),
    helpers=(forward, backward),
)
DERIVATIONS = [FINE_TUNING]


def run(lab: Lab) -> None:
    train, test = lab.data.chosen
    recipe: dict = {"weight_decay": 3e-3, "max_iter": 400 if lab.data.full else 100, "fit": lab.fit}

    stack = pretrain.with_autoencoders(train.X, [200, 200], rho=0.1, beta=3, **recipe)
    net = pretrain.add_softmax(stack, *train, **recipe)
    tuned = copy.deepcopy(net)
    costs = pretrain.fine_tune(tuned, *train, **recipe)

    before = accuracy(net, test)
    after = accuracy(tuned, test)
    untrained = nn.Sequential(*stack, pretrain.softmax_layer(200, lab.data.classes))
    lab.accuracy(
        "Two autoencoders and softmax, before fine-tuning",
        before,
        published=near(87.7, 1),
        on_sample=at_least(77),
        control=("softmax untrained", accuracy(untrained, test)),
    )
    lab.accuracy(
        "After fine-tuning",
        after,
        published=at_least(97.5),
        on_sample=at_least(91),
        control=("before", before),
    )
    frozen_layers(lab, net)
    supervised_layers(lab)

    W1, W2, theta = (layer.weight.numpy() for layer in net[::2])
    lab.images(
        "Layer 1 responds to curves and strokes, which narrow as it trains on: 64 of its units.", W1[:64]
    )
    lab.images(
        "Layer 2 responds to larger shapes: 64 units, each the sum of layer 1’s images by its weights.",
        W2[:64] @ W1,
    )
    lab.images("The softmax units respond to whole classes: the same sum, one layer up.", theta @ W2 @ W1)
    lab.curves(
        f"Fine-tuning takes test accuracy from {before:.1f}% to {after:.1f}%.",
        {"fine-tuning": costs},
        yscale="log",
        xlabel="iteration of L-BFGS",
    )


def frozen_layers(lab: Lab, net: nn.Sequential) -> None:
    def weights_moved(frozen: bool) -> int:
        again = copy.deepcopy(net)
        again[0].requires_grad_(not frozen)
        pretrain.fine_tune(again, *lab.data.sample.train.few(200), max_iter=5)
        return int(np.sum(again[0].weight.numpy() != net[0].weight.numpy()))

    lab.claim(
        "A frozen layer stays as it is while those above it learn (the weights that move)",
        weights_moved(frozen=True),
        exactly(0),
        control=("not frozen", weights_moved(frozen=False)),
    )


def supervised_layers(lab: Lab) -> None:
    train, test = lab.data.sample
    recipe: dict = {"weight_decay": 3e-3, "max_iter": 50, "fit": lab.fit}

    def score(stack: nn.Sequential) -> float:
        return accuracy(pretrain.add_softmax(stack, *train, **recipe), test)

    lab.finding(
        "Layers trained greedily on the labels do well without fine-tuning (test accuracy, on the sample)",
        score(pretrain.with_labels(*train, [200, 200], **recipe)),
        at_least(88),
        control=("random layers", score(pretrain.layerwise(train.X, [200, 200], pretrain.random_layer))),
        unit="%",
    )
