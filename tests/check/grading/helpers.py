"""Small files to grade, and a way to grade one."""

from pathlib import Path

from tinygrad_nn.check.grading.assignment import Assignment
from tinygrad_nn.check.grading.processes import grade

RIGHT, WRONG, UNCHECKED = "right", "wrong", "unchecked"
INPUTS = 'inputs = {"W": [2.0, 3.0], "b": 1.0}\n'
COST = "def cost(W, b):\n    print('noise')\n    return W[0] * W[1] + b\n"
BY_HAND = 'def by_hand(W, b):\n    return {"W": [W[1], W[0]], "b": 1.0}\n'
JOINT = "def cost(W, b):\n    return W[0] * W[1] + b, (W[::-1], 1.0)\n"
ONLY_B = "Compared: b. Not compared: W[0] and W[1]."


def saved(source, name="net.py"):
    Path(name).write_bytes(source.encode() if isinstance(source, str) else source)
    return Path(name)


def marks_of(target, reference, seconds=60, reveal="why"):
    [marks] = grade([str(target)], Assignment(reference), seconds, reveal, has_pages=True)
    return marks


def outcome(target, reference, seconds=60):
    """The verdict and the text for a reference that has one function."""
    [mark] = marks_of(target, reference, seconds)
    return mark.verdict, mark.line()
