"""Stacked autoencoders.

Train a sparse autoencoder on the images, and freeze its weights. Train a second autoencoder on the features
of the first, and then a softmax classifier on the features of the second. This is greedy layer-wise training:
each layer is trained without regard to the layers after it. Finally, fine-tune all the layers together by
backpropagation, which removes most of the remaining errors.

Greedy training can also use the labels. Each layer is then trained with a temporary softmax classifier, which
is removed afterwards.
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
from tinygrad_nn.notes.plain import Array, sigmoid, sigmoid_derivative, softmax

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
    last_delta = error @ theta * sigmoid_derivative(features)
    # Weight decay applies only to the softmax layer.
    return {"theta": error.T @ features / len(X) + lam * theta} | backward(
        W, a, last_delta, sigmoid_derivative
    )


FINE_TUNING = Derivation(
    "Backpropagation for fine-tuning a stack of any depth",
    cost,
    by_hand,
    st.networks(theta="c k", Y=st.one_hot("m c")),
    mistake=("without the penalty", with_inputs(by_hand, lam=0.0)),
    helpers=(forward, backward),
)
DERIVATIONS = [FINE_TUNING]


def run(lab: Lab) -> None:
    train, test = lab.data.chosen
    settings: dict = {"weight_decay": 3e-3, "max_iter": 400 if lab.data.full else 100, "fit": lab.fit}

    stack = pretrain.with_autoencoders(train.X, [200, 200], rho=0.1, beta=3, **settings)
    net = pretrain.add_softmax(stack, *train, **settings)
    tuned = copy.deepcopy(net)
    costs = pretrain.fine_tune(tuned, *train, **settings)

    before = accuracy(net, test)
    after = accuracy(tuned, test)
    untrained = nn.Sequential(*stack, pretrain.softmax_layer(200, lab.data.classes))
    lab.accuracy(
        "Before fine-tuning, two autoencoders and softmax classify most images correctly",
        before,
        published=near(87.7, 1),
        on_sample=at_least(77),
        control=("softmax untrained", accuracy(untrained, test)),
    )
    lab.accuracy(
        "After fine-tuning, they make far fewer errors",
        after,
        published=at_least(97.5),
        on_sample=at_least(91),
        control=("before fine-tuning", before),
    )
    frozen_layers(lab, net)
    supervised_layers(lab)

    W1, W2, theta = (layer.weight.numpy() for layer in net[::2])
    lab.images(
        "Layer 1 responds to curves and strokes, which get narrower with longer training. Each image shows "
        "the weights of one of 64 units.",
        W1[:64],
    )
    lab.images(
        "Layer 2 responds to larger shapes. Each of these 64 images is the sum of layer 1’s images, "
        "weighted by one unit’s weights.",
        W2[:64] @ W1,
    )
    lab.images(
        "The softmax units respond to whole classes. Each image is a weighted sum of layer 2’s images.",
        theta @ W2 @ W1,
    )
    lab.curves(
        f"Fine-tuning changes the test accuracy from {before:.1f}% to {after:.1f}%.",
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
        "A frozen layer does not change while the layers after it learn (number of weights that change)",
        weights_moved(frozen=True),
        exactly(0),
        control=("not frozen", weights_moved(frozen=False)),
    )


def supervised_layers(lab: Lab) -> None:
    train, test = lab.data.sample
    settings: dict = {"weight_decay": 3e-3, "max_iter": 50, "fit": lab.fit}

    def score(stack: nn.Sequential) -> float:
        return accuracy(pretrain.add_softmax(stack, *train, **settings), test)

    lab.finding(
        "Layers that are trained greedily on the labels do well without fine-tuning "
        "(test accuracy on the sample)",
        score(pretrain.with_labels(*train, [200, 200], **settings)),
        at_least(88),
        control=("random layers", score(pretrain.layerwise(train.X, [200, 200], pretrain.random_layer))),
        unit="%",
    )
