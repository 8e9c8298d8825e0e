"""An op of your own: declare its value and one rule per input, then check it, train with it and nest it.

The op is Swish, x σ(βx), whose β is learned.
"""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import check, optim


def slope_in_x(g, x, beta, out):
    # A rule's parameters say what to save. g is the gradient of the result, and out is the result.
    gate = tn.sigmoid(beta * x)
    return g * (gate + beta * out * (1 - gate))


def slope_in_beta(g, x, beta, out):
    # This has x's shape. The engine sums it down to beta's, so a rule never undoes broadcasting.
    return g * x * out * tn.sigmoid(-beta * x)


@tn.op(x=slope_in_x, beta=slope_in_beta, elementwise=True)
def swish(x, beta):
    return x * tn.sigmoid(beta * x)


x = np.linspace(-3, 3, 13)

print("The rules, and the second derivatives that follow from them, against finite differences:")
print(check.gradcheck(swish, x, 1.5, order=2))
print("The curvature at 0, which is β/2:", tn.grad(tn.grad(swish))(0.0, 1.5))

beta, target = tn.Tensor(0.1, requires_grad=True), swish(x, 2.0)
optim.minimize(lambda: np.mean((swish(x, beta) - target) ** 2), [beta])
print(f"β fitted to a curve that was made with 2: {beta:.4f}")


@tn.op(x=lambda g, x: g * tn.sigmoid(x))  # the product rule's second term is missing
def wrong_swish(x):
    return x * tn.sigmoid(x)


print("\nA wrong rule is caught:")
try:
    check.gradcheck(wrong_swish, x)
except check.GradientError as error:
    print(error)
