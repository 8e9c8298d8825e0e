"""Recognising handwritten digits.

Exercise 4 of the course trains a complete network in six steps: initialise the weights at random, run the
forward pass, compute the cost, run backpropagation, check the gradient, and minimise the cost. The images
have 20×20 pixels, and the network has 25 hidden units and ten sigmoid outputs.

The course also gives three guidelines for the architecture. Start with one hidden layer. If there are several
hidden layers, give them the same width. More hidden units usually give better results, but need more
computation.
"""

import numpy as np

from tinygrad_nn.check import strategies as st
from tinygrad_nn.notes import ex4
from tinygrad_nn.notes.claims import at_least, at_most, near
from tinygrad_nn.notes.dataset import upright
from tinygrad_nn.notes.derivation import Derivation, with_inputs
from tinygrad_nn.notes.lab import Lab
from tinygrad_nn.notes.lessons.backprop import theta_cost
from tinygrad_nn.notes.measures import accuracy
from tinygrad_nn.notes.plain import Array, sigmoid, with_bias
from tinygrad_nn.viz.plots import plot_images

FORMULAS = [
    r"J = -\frac{1}{m} \sum [y \,\log\, h + (1 - y) \,\log(1 - h)]"
    r" + \frac{\lambda}{2m} \sum_{j \geq 1} \Theta_{ij}^2",
    r"\delta^{(3)} = a^{(3)} - y",
    r"\delta^{(2)} = (\delta^{(3)} \Theta^{(2)}_{:,1:}) \odot a^{(2)} \odot (1 - a^{(2)})",
]


def cost(Theta1: Array, Theta2: Array, X: Array, Y: Array, lam: float) -> Array:
    squares = np.sum(Theta1[:, 1:] ** 2) + np.sum(Theta2[:, 1:] ** 2)
    return theta_cost(Theta1, Theta2, X, Y) + lam / (2 * len(X)) * squares


def by_hand(Theta1: Array, Theta2: Array, X: Array, Y: Array, lam: float) -> dict[str, Array]:
    m = len(X)
    a2 = sigmoid(with_bias(X) @ Theta1.T)
    a3 = sigmoid(with_bias(a2) @ Theta2.T)
    delta3 = a3 - Y  # cross-entropy cancels g′(z³)
    delta2 = delta3 @ Theta2[:, 1:] * a2 * (1 - a2)  # the bias unit has no δ
    grad1 = delta2.T @ with_bias(X) / m
    grad2 = delta3.T @ with_bias(a2) / m
    grad1[:, 1:] += lam / m * Theta1[:, 1:]  # column 0, the bias, is not penalised
    grad2[:, 1:] += lam / m * Theta2[:, 1:]
    return {"z3": delta3, "z2": delta2, "Theta2": grad2, "Theta1": grad1}


EXERCISE_4 = Derivation(
    "Backpropagation in exercise 4",
    cost,
    by_hand,
    st.inputs(Theta1="h n+1", Theta2="k h+1", X="m n", Y=st.one_hot("m k"), lam=st.positive()),
    mistake=("without the penalty", with_inputs(by_hand, lam=0.0)),
    helpers=(theta_cost,),
)
DERIVATIONS = [EXERCISE_4]


def run(lab: Lab) -> None:
    if lab.data.ex4_weights and lab.data.is_mnist:
        the_courses_weights(lab, ex4.Network(lab.data.ex4_weights))
    the_six_steps(lab)
    architecture_guidelines(lab)


def the_courses_weights(lab: Lab, net: ex4.Network) -> None:
    X, y = train = lab.data.ex4.train
    Y = ex4.one_hot(y, 10)
    for lam, published in (0, 0.287629), (1, 0.383770), (3, 0.576051):
        lab.claim(
            f"The course’s weights give the published cost at λ = {lam}",
            ex4.cost(net, X, Y, lam / len(X)),
            near(published, 1e-6),
            control=("images flattened row by row", ex4.cost(net, upright(X), Y, lam / len(X))),
        )
    lab.claim(
        "The course’s weights give the published training accuracy",
        accuracy(net, train),
        near(97.52, 0.01),
        control=("images flattened row by row", accuracy(net, train._replace(X=upright(X)))),
        unit="%",
    )


def the_six_steps(lab: Lab) -> None:
    X, y = train = lab.data.ex4.train
    Y = ex4.one_hot(y, lab.data.classes)
    m = len(X)

    net = ex4.digit_network(lab, 25)  # 1. initialise
    J = ex4.cost(net, X, Y, decay=1 / m)  # 2. and 3. forward, and the cost
    J.backward()  # 4. backpropagate

    Theta1, Theta2 = net.thetas()

    def hand_derived(lam: float) -> Array:
        gradients = by_hand(Theta1, Theta2, X, Y, lam)
        return gradients["Theta1"], gradients["Theta2"]

    lab.equal(  # 5. check
        f"On all {m:,} images, the hand-derived gradient equals the engine’s (relative difference)",
        hand_derived(lam=1),
        net.gradients(),
        within=1e-10,
        control=("without the penalty", hand_derived(lam=0)),
    )

    lab.steps(
        "Step through the untrained network of exercise 4. There is only one image, so each ∇z equals δ.",
        theta_cost,
        Theta1=Theta1,
        Theta2=Theta2,
        X=X[:1],
        Y=Y[:1],
    )

    untrained = accuracy(net, train)
    costs = ex4.fit(lab, "exercise 4", net, train, max_iter=50, method="CG")  # 6. minimise
    lab.finding(
        "After 50 iterations of CG at λ = 1, the training accuracy is close to the course’s 95.3%",
        accuracy(net, train),
        near(95.3, 2),
        control=("untrained", untrained),
        unit="%",
    )
    costs += ex4.fit(lab, "exercise 4, continued", net, train, max_iter=50, method="CG")[1:]
    lab.finding(
        "After 50 more iterations, the training accuracy is at least 95%",
        accuracy(net, train),
        at_least(95),
        control=("untrained", untrained),
        unit="%",
    )

    # Ten logistic regressions share no weight, so minimising the sum of their costs minimises each.
    one_vs_all = ex4.constant_network(0.0, 400, lab.data.classes)
    untrained = accuracy(one_vs_all, train)
    linear_costs = ex4.fit(lab, "one-vs-all", one_vs_all, train, max_iter=100, lam=0.1)
    lab.finding(
        "One-vs-all logistic regression at λ = 0.1 reaches a training accuracy of about 95%",
        accuracy(one_vs_all, train),
        near(95, 1.5),
        control=("untrained", untrained),
        unit="%",
    )

    lab.figure("These are 100 of the training images.", plot_images(upright(train.few(100).X)))
    lab.figure(
        "Each image shows the weights of one of the 25 hidden units. Positive weights are light, and "
        "negative weights are dark.",
        plot_images(upright(net.thetas()[0][:, 1:])),
    )
    curves = {"the network, by CG": costs, "one-vs-all, by L-BFGS": linear_costs}
    lab.curves("The cost of each model falls during training.", curves, ylim=(0, 3.5))


def architecture_guidelines(lab: Lab) -> None:
    train, test = lab.data.ex4
    train = train._replace(X=train.X.astype(np.float32))
    score = {}
    weights = {}
    for hidden in (), (5,), (10,), (25,), (50,), (25, 25), (45, 5), (5, 45):
        net = ex4.digit_network(lab, *hidden).float()
        ex4.fit(lab, f"hidden layers {hidden}", net, train, max_iter=100)
        score[hidden] = accuracy(net, test)
        weights[hidden] = sum(p.size for p in net.parameters())

    lab.finding(
        "One hidden layer is a good default, because a second adds little "
        "(gain in test accuracy, in percentage points)",
        score[25, 25] - score[25,],
        at_most(1.5),
        control=("the gain from the first hidden layer", score[25,] - score[()]),
    )
    best = max(score[25, 25], score[45, 5], score[5, 45])
    lab.finding(
        "Equal widths are a good default: 25 and 25 units do about as well as the best of three ways to "
        "divide 50 (loss of test accuracy, in percentage points)",
        best - score[25, 25],
        at_most(1.5),
        control=("5 and 45 units", best - score[5, 45]),
    )
    lab.finding(
        "A layer of 50 hidden units does better than a layer of 5 "
        "(gain in test accuracy, in percentage points)",
        score[50,] - score[5,],
        at_least(5),
        control=("50 units compared with 25", score[50,] - score[25,]),
    )
    lab.claim(
        "A layer of 50 hidden units needs ten times as many multiplications as a layer of 5 "
        "(ratio of the numbers of weights)",
        weights[50,] / weights[5,],
        near(10, 0.5),
        control=("50 units compared with 25", weights[50,] / weights[25,]),
    )
    widths = [5, 10, 25, 50]
    lab.curves(
        "The test accuracy depends on the width of the hidden layer.",
        {
            "one hidden layer": [score[width,] for width in widths],
            "no hidden layer": [score[()]] * len(widths),
        },
        x=widths,
        marker="o",
        xlabel="hidden units",
        ylabel="test accuracy, %",
    )
