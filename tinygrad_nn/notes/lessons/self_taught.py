"""Self-taught learning.

Unlabelled data is easy to collect, and it is useful even if it contains none of the classes that we want to
recognise. A sparse autoencoder that is trained only on the digits 5 to 9 learns to detect pen strokes. These
features are better than raw pixels for classifying the digits 0 to 4.

If the unlabelled images come from the same classes as the labelled ones, the method is called semi-supervised
learning. In both cases, the labels can then be used to fine-tune the features.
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
    """Returns the median percentage of an image’s sum of squares that lies in its strongest 10×10 window."""
    energy = images.reshape(-1, *shape) ** 2
    windows = np.lib.stride_tricks.sliding_window_view(energy, np.minimum(shape, 10).tolist(), axis=(1, 2))
    return 100 * np.median(windows.sum(axis=(3, 4)).max(axis=(1, 2)) / energy.sum(axis=(1, 2)))


def run(lab: Lab) -> None:
    everything, test = lab.data.chosen
    middle = lab.data.classes / 2
    unlabelled = everything.X[everything.y >= middle]
    train = everything.take(everything.y < middle)
    if lab.data.full:  # The published experiment tests on the second half of these training images.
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
        "Softmax regression classifies the digits 0–4 from their raw pixels",
        raw,
        published=near(96, 1),
        on_sample=at_least(94),
        control=("untrained", accuracy(pretrain.softmax_layer(train.X.shape[1], train.y.max() + 1), test)),
    )
    lab.accuracy(
        "It classifies them better from features that were learnt on the digits 5–9",
        taught,
        published=at_least(98),
        on_sample=at_least(96),
        control=("raw pixels", raw),
    )
    lab.finding(
        "Self-taught features do better than raw pixels (gain in test accuracy, in percentage points)",
        taught - raw,
        at_least(1),
        control=("200 random features", random - raw),
    )
    lab.finding(
        "Semi-supervised features, learnt on the training images of 0–4 without their labels, also do "
        "better than raw pixels (the same measure)",
        semi_supervised - raw,
        at_least(1),
        control=("200 random features", random - raw),
    )

    filters = net[0].weight.numpy()
    lab.finding(
        "The features are pen strokes, not whole digits "
        "(part of a feature’s sum of squares that lies in one 10×10 window)",
        compactness(filters, lab.data.shape),
        at_least(65),
        control=("the digits themselves", compactness(unlabelled[:500], lab.data.shape)),
        unit="%",
    )
    lab.images("These are some of the unlabelled images.", unlabelled[:49])
    lab.images("These are some of the 200 features that were learnt from them.", filters[:49])

    def errors(net: nn.Sequential) -> int:
        return np.sum(predictions(net, train.X) != train.y)

    def errors_left(frozen: bool) -> float:
        tuned = copy.deepcopy(net)
        tuned[0].requires_grad_(not frozen)
        pretrain.fine_tune(tuned, *train, weight_decay=1e-4, max_iter=30, fit=lab.fit)
        return 100 * errors(tuned) / max(errors(net), 1)

    lab.finding(
        "Fine-tuning the whole network lowers the training error "
        "(errors after it, as a percentage of the errors before it)",
        errors_left(frozen=False),
        at_most(50),
        control=("with the features frozen", errors_left(frozen=True)),
        unit="%",
    )
