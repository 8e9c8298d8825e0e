"""Model-agnostic meta-learning: weights from which one step of descent fits a new sine wave."""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, optim

tn.manual_seed(0)
model = nn.Sequential(nn.Linear(1, 40), nn.ReLU(), nn.Linear(40, 40), nn.ReLU(), nn.Linear(40, 1))
optimizer = optim.Adam(model.parameters(), lr=3e-3)


def error(params, x, y):
    return np.mean((tn.functional_call(model, params, x) - y) ** 2)


def errors_on_a_wave(amplitude, phase):
    """The error on new points, before and after one step on ten others."""
    x = tn.random.uniform(-5, 5, (2, 10, 1), np.float32)
    y = amplitude * np.sin(x + phase)
    params = dict(model.named_parameters())
    gradient = tn.grad(error)(params, x[0], y[0])
    adapted = {name: p - 0.01 * gradient[name] for name, p in params.items()}
    return error(params, x[1], y[1]), error(adapted, x[1], y[1])


@tn.jit
def step():
    amplitudes, phases = (tn.random.uniform(0, high, 25, np.float32) for high in (5, np.pi))
    before, after = tn.vmap(errors_on_a_wave)(amplitudes, phases)
    optimizer.zero_grad()
    after.mean().backward()  # this goes back through the inner gradient too
    optimizer.step()
    return before.mean().detach(), after.mean().detach()


before, after = np.mean([[x.item() for x in step()] for _ in range(1000)][-100:], axis=0)
print(f"The error on a new wave is {before:.2f} at first, and {after:.2f} after one step.")
assert after < before / 2
