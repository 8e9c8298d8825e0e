"""The derivatives of activations, as people write them, rightly and wrongly."""

from collections.abc import Callable

import numpy as np

from ...engine import Array
from ...ir.chains import sigmoid

Derivative = Callable[[Array], Array]
# How each is written, the activation that it belongs to, and its value. "{0}" stands for its argument.
STANDARD: list[tuple[str, str, Derivative]] = [
    ("{0} * (1 - {0})", "sigmoid", lambda a: a * (1 - a)),
    ("1 - {0}**2", "tanh", lambda a: 1 - a**2),
    ("sigmoid({0}) * (1 - sigmoid({0}))", "sigmoid", lambda z: sigmoid(z) * (1 - sigmoid(z))),
    ("1 - np.tanh({0})**2", "tanh", lambda z: 1 - np.tanh(z) ** 2),
    ("({0} > 0)", "ReLU", lambda z: 1.0 * (z > 0)),
]
# These are written in place of a standard one. A wrong operator or an extra factor is named by its repair.
MISREMEMBERED: list[tuple[str, str, Derivative]] = [
    ("sigmoid({0})", "", sigmoid),
    ("{0}", "", lambda x: x),
    ("1 - {0}", "", lambda x: 1 - x),
    ("(1 - {0})**2", "", lambda x: (1 - x) ** 2),
    ("np.tanh({0})", "", np.tanh),
    ("np.sign({0})", "", np.sign),
    ("np.exp({0})", "", np.exp),
]
