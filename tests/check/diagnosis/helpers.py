"""Ways to read one part of a diagnosis."""

import numpy as np

from tests.check.helpers import X, finding, gradients, told, w
from tinygrad_nn.check import diagnosis
from tinygrad_nn.check.verdict import judged

v, c, d = w / 3, X[0], X[1]


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def cubes(w):
    return np.sum(w**3) / 3


def named(cost, by_hand, **inputs):
    """`kind at where: The description.`"""
    heading, _, text = told(cost, by_hand, **inputs or {"w": v}).partition(":")
    return f"{heading}: {finding(text)}"


def evidence(cost, by_hand, **inputs):
    found = gradients(cost, by_hand, **inputs)
    with np.errstate(all="ignore"):
        return diagnosis.Evidence(found, judged(found))
