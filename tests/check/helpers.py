"""Small fixed problems, and ways to look at one stage of a check."""

import os
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tinygrad_nn import check
from tinygrad_nn.check import diagnosis
from tinygrad_nn.check.case import Case
from tinygrad_nn.check.comparison import undiagnosed
from tinygrad_nn.check.gradients import Gradients
from tinygrad_nn.check.problem import Problem

rng = np.random.default_rng(0)
W, X = rng.normal(size=(3, 2)), rng.normal(size=(5, 3))
INPUTS = {"W": W, "X": X}
w = np.array([0.5, -1.5, 2.25])


def squares(W, X):
    z = X @ W
    return np.sum(z**2) / (2 * len(X))


def slope(W, X):
    return X.T @ X @ W / len(X)


def case(cost, by_hand=None, **inputs):
    with np.errstate(all="ignore"):
        return Case(Problem(cost, by_hand), inputs)


def gradients(cost, by_hand=None, **inputs):
    with np.errstate(all="ignore"):
        return Gradients(case(cost, by_hand, **inputs))


def table(cost, by_hand=None, **inputs):
    """The Report, with no diagnosis."""
    return undiagnosed(cost, by_hand, inputs)


def verdict(cost, by_hand=None, inputs=INPUTS, **keywords):
    try:
        return check.verify(cost, by_hand, inputs=inputs, **{"max_examples": 5} | keywords)
    except check.GradientError as error:
        return error.report


def environment():
    """For a process that must import this copy of the package from any working directory."""
    return os.environ | {"PYTHONPATH": str(Path(check.__file__).parents[2])}


def unplaced(text):
    """With HERE for each `file.py, line 12`, so that a test can move."""
    return re.sub(r"\w+\.py, line \d+", "HERE", str(text))


def refusal(function, *args, **keywords):
    with pytest.raises(check.CheckError) as caught:
        function(*args, **keywords)
    return unplaced(caught.value)


def finding(text):
    """What a diagnosis says after the sentence that locates the mistake."""
    return re.sub(r".*?The mistake enters at .*?\. ", "", text, count=1).strip()


def told(cost, by_hand, **inputs):
    """What the numbers alone show, on one line: no repair is looked for, and no formula is given."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(diagnosis.messages, "right_formula", lambda *_: "")
        patch.setattr(diagnosis.messages, "Repairs", lambda *_: SimpleNamespace(find=lambda: ([], set())))
        found = check.compare(cost, by_hand, inputs=inputs).diagnosis
    lines = [line for line in unplaced(found.text).split("\n") if not line.startswith((" ", "Wrong: "))]
    return " ".join([f"{found.kind} at {found.where}:", *lines])
