"""Self-taught learning.

Unlabelled data is cheap, and it need not even show the classes that we care about. A sparse autoencoder
that sees only the digits 5 to 9 learns pen strokes, and those describe 0 to 4 better than their pixels do.
When the unlabelled images do come from the same classes, the method is called semi-supervised. Either way,
the labels can then fine-tune the features too.
"""

import copy

import numpy as np

from tinygrad_nn import nn, pretrain
from tinygrad_nn.notes.claims import at_least, at_most, near
from tinygrad_nn.notes.lab import Lab
from tinygrad_nn.notes.lessons import stacked_autoencoder
from tinygrad_nn.notes.measures import accuracy, predictions
from tinygrad_nn.notes.plain import Array

FORMULAS = [
    r"a = \sigma(x W^\top + b), \quad W, b \text{ learnt without labels}",
    r"p(y \mid x) = \text{softmax}(a \theta^\top)",
]
DERIVATIONS = [stacked_autoencoder.FINE_TUNING]


def compactness(images: Array, shape: tuple[int, int]) -> float:
    """The median percentage of an image’s sum of squares that lies in its strongest 10×10 pixels."""
    energy = images.reshape(-1, *shape) ** 2
    windows = np.lib.stride_tricks.sliding_window_view(energy, np.minimum(shape, 10).tolist(), axis=(1, 2))
    return 100 * np.median(windows.sum(axis=(3, 4)).max(axis=(1, 2)) / energy.sum(axis=(1, 2)))


def run(lab: Lab) -> None:
    everything, test = lab.data.chosen
    middle = lab.data.classes / 2
    unlabelled = everything.X[everything.y >= middle]
    train = everything.take(everything.y < middle)
    if lab.data.full:  # The published recipe tests on the second half of these training images.
        half = len(train.y) // 2
        train, test = train.take(slice(half)), train.take(slice(half, None))
    else:
        test = test.take(test.y < middle)

    def features(images: Array, max_iter: int) -> nn.Sequential:
        return pretrain.with_autoencoders(
            images, [200], rho=0.1, beta=3, weight_decay=3e-3, max_iter=max_iter, fit=lab.fit
        )

    def classifier(stack: nn.Sequential) -> nn.Sequential:
        return pretrain.add_softmax(stack, *train, weight_decay=1e-4, max_iter=100, fit=lab.fit)

    net = classifier(features(unlabelled, 400))
    taught = accuracy(net, test)
    semi_supervised = accuracy(classifier(features(train.X, 100)), test)
    raw = accuracy(classifier(nn.Sequential()), test)
    random = accuracy(classifier(pretrain.layerwise(train.X, [200], pretrain.random_layer)), test)

    lab.accuracy(
        "Classifying 0–4 from raw pixels",
        raw,
        published=near(96, 1),
        on_sample=at_least(94),
        control=("untrained", accuracy(pretrain.softmax_layer(train.X.shape[1], train.y.max() + 1), test)),
    )
    lab.accuracy(
        "Classifying 0–4 from features learnt on 5–9",
        taught,
        published=at_least(98),
        on_sample=at_least(96),
        control=("raw pixels", raw),
    )
    lab.finding(
        "Self-taught features beat raw pixels (points of test accuracy)",
        taught - raw,
        at_least(1),
        control=("200 random features", random - raw),
    )
    lab.finding(
        "So do semi-supervised ones, learnt on the training images of 0–4 without their labels",
        semi_supervised - raw,
        at_least(1),
        control=("200 random features", random - raw),
    )

    filters = net[0].weight.numpy()
    lab.finding(
        "The features are strokes, not whole digits (how much of one lies within 10×10 pixels)",
        compactness(filters, lab.data.shape),
        at_least(65),
        control=("the digits themselves", compactness(unlabelled[:500], lab.data.shape)),
        unit="%",
    )
    lab.images("Some of the unlabelled images.", unlabelled[:49])
    lab.images("Some of the 200 features learnt from them.", filters[:49])

    def errors(net: nn.Sequential) -> int:
        return np.sum(predictions(net, train.X) != train.y)

    def errors_left(frozen: bool) -> float:
        tuned = copy.deepcopy(net)
        tuned[0].requires_grad_(not frozen)
        pretrain.fine_tune(tuned, *train, weight_decay=1e-4, max_iter=30, fit=lab.fit)
        return 100 * errors(tuned) / max(errors(net), 1)

    lab.finding(
        "Fine-tuning the whole lowers the training error (the errors that are left)",
        errors_left(frozen=False),
        at_most(50),
        control=("with the features frozen", errors_left(frozen=True)),
        unit="%",
    )
