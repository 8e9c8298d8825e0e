"""A user's op is treated by what it does, even if it has the name of a built-in op."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.check.helpers import X, told, unplaced, w
from tinygrad_nn import check

NAMES = [
    "add", "cast", "clip", "concatenate", "detach", "divide", "full_like", "getitem", "log", "matmul", "max",
    "mean", "multiply", "negative", "power", "reshape", "sqrt", "sum", "transfer", "where",
]  # fmt: skip


def sine_called(name, rule=lambda g, x: g * np.cos(x)):
    def forward(x):
        return np.sin(x)

    forward.__name__ = name
    return tn.op(x=rule, elementwise=True)(forward)


def diagnoses(name):
    """Of a mistake in the op's derivative, of one after the op, and of one in a sum of two terms."""
    sine = sine_called(name)

    def cost(w):
        z = sine(w)
        return np.tanh(z) @ X[0] + w @ w

    derivations = [
        lambda w: X[0] / np.cosh(np.sin(w)) ** 2 + 2 * w,
        lambda w: X[0] * np.cos(w) + 2 * w,
        lambda w: 2 * w,
    ]
    return [told(cost, by_hand, w=w / 3) for by_hand in derivations]


@pytest.mark.parametrize("name", NAMES)
def test_its_name_does_not_change_a_diagnosis(name):
    expected = diagnoses("my_op")
    assert [text.partition(":")[0] for text in expected] == [
        "missing-derivative at w",
        "missing-derivative at z",
        "missing-term at w",
    ]
    assert diagnoses(name) == [text.replace("my_op", name) for text in expected]


@pytest.mark.parametrize("name", NAMES)
def test_its_wrong_rule_is_blamed(name):
    sine = sine_called(name, lambda g, x: -g * np.cos(x))
    with pytest.raises(check.GradientError) as caught:
        check.gradcheck(sine, w)
    assert f"The rule for x of {name} (HERE) is wrong: its sign is reversed." in unplaced(caught.value)
    report = check.compare(lambda w: sine(w) @ X[0], lambda w: np.cos(w) * X[0], inputs={"w": w})
    assert report.ok
    assert f"the op {name} may have a wrong rule" in report.notes[0]
