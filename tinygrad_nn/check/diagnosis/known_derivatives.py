"""The derivatives of activations, as people write them, rightly and wrongly."""

from collections.abc import Callable

import numpy as np

from ...engine import Array
from ...ir.chains import sigmoid

Derivative = Callable[[Array], Array]
# How each is written, and the activation that it belongs to. "{0}" stands for its argument.
STANDARD = {
    "{0} * (1 - {0})": "sigmoid",
    "1 - {0}**2": "tanh",
    "sigmoid({0}) * (1 - sigmoid({0}))": "sigmoid",
    "1 - np.tanh({0})**2": "tanh",
    "({0} > 0)": "ReLU",
}
# These are written in place of a standard one. A wrong operator or an extra factor is named by its repair.
MISREMEMBERED = [
    "sigmoid({0})",
    "{0}",
    "1 - {0}",
    "(1 - {0})**2",
    "np.tanh({0})",
    "np.sign({0})",
    "np.exp({0})",
]


def computed(formula: str, x: Array) -> Array:
    """The value of one of these formulas. The text that users are shown is thus the one that was tested."""
    return 1.0 * eval(formula.format("x"), {"np": np, "sigmoid": sigmoid, "x": x})
