"""Why the weights start at random.

Hidden units that start with the same weights compute the same thing, so they get the same δ, take the same
step and stay the same: the layer is one unit, many times over. Small random weights break the symmetry.
Logistic regression has no hidden units to confuse, and trains well from zero. (Given long enough, rounding
errors alone would separate the units.)
"""

import numpy as np

from tinygrad_nn.notes import ex4
from tinygrad_nn.notes.claims import at_least, at_most
from tinygrad_nn.notes.dataset import upright
from tinygrad_nn.notes.lab import Lab
from tinygrad_nn.notes.lessons import backprop
from tinygrad_nn.notes.measures import accuracy, spread
from tinygrad_nn.viz.plots import plot_images

FORMULAS = [
    r"W^{(1)}_{i,:} = W^{(1)}_{j,:} \text{ and } W^{(2)}_{:,i} = W^{(2)}_{:,j}"
    r" \;\Rightarrow\; \delta^{(2)}_i = \delta^{(2)}_j",
    r"W_{ij} \text{ uniform in } \pm \varepsilon",
]
DERIVATIONS = [backprop.SIGMOID_NETWORK]

HIDDEN = 25


def hidden_units(net: ex4.Network) -> np.ndarray:
    """A row for each hidden unit, with the weights into it and out of it."""
    Theta1, Theta2 = net.thetas()
    return np.c_[Theta1, Theta2[:, 1:].T]


def run(lab: Lab) -> None:
    train = lab.data.ex4.train.few(1000)
    classes = lab.data.classes
    nets = {
        "from zero": ex4.constant_network(0.0, 400, HIDDEN, classes),
        "from equal weights": ex4.constant_network(0.1, 400, HIDDEN, classes),
        "from random weights": ex4.digit_network(lab, HIDDEN),
        "logistic regression from zero": ex4.constant_network(0.0, 400, classes),
    }
    costs = {name: ex4.fit(lab, name, net, train, max_iter=50, method="CG") for name, net in nets.items()}
    zero, equal, random, logistic = nets.values()

    for start, net in ("zero", zero), ("equal", equal):
        lab.claim(
            f"From {start} weights, the hidden units stay identical over 50 iterations of CG (their spread)",
            spread(hidden_units(net)),
            at_most(1e-6),
            control=("from random weights", spread(hidden_units(random))),
        )
    lab.finding(
        "Uniform weights in ±0.12 break the symmetry, and the network learns (training accuracy)",
        accuracy(random, train),
        at_least(90),
        control=("from zero", accuracy(zero, train)),
        unit="%",
    )
    lab.finding(
        "Logistic regression trains well from zero (training accuracy)",
        accuracy(logistic, train),
        at_least(90),
        control=("the network from zero", accuracy(zero, train)),
        unit="%",
    )

    lab.curves("Four starts, 50 iterations of CG.", costs, ylim=(0, 7))
    units = np.vstack([net.thetas()[0][:8, 1:] for net in (zero, equal, random)])
    lab.figure(
        "Eight hidden units after training: from zero (top), from equal weights, and from random ones.",
        plot_images(upright(units), columns=8),
    )
