"""Random initialisation.

Hidden units that start with the same weights compute the same output. They therefore get the same δ and the
same update, and they stay identical. The whole layer can then represent no more than one unit can. Small
random weights break this symmetry. (After very many iterations, rounding errors would also break it.)

Logistic regression has no hidden units, so it trains well when all its weights start at zero.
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
    """Returns a row for each hidden unit, with its incoming and outgoing weights."""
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
            f"Hidden units that start with {start} weights stay identical during 50 iterations of CG "
            "(largest difference between their weights)",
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
        "Logistic regression trains well from zero weights (training accuracy)",
        accuracy(logistic, train),
        at_least(90),
        control=("a network with a hidden layer, from zero", accuracy(zero, train)),
        unit="%",
    )

    lab.curves(
        "Each of the four models is trained for 50 iterations of conjugate gradients (CG).",
        costs,
        ylim=(0, 7),
    )
    units = np.vstack([net.thetas()[0][:8, 1:] for net in (zero, equal, random)])
    lab.figure(
        "Each row shows the weights of eight hidden units after training. They started at zero (top), "
        "equal (middle) or random (bottom).",
        plot_images(upright(units), columns=8),
    )
