"""Training in which each example's gradient is clipped and noise is added, as in private training."""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import data, nn
from tinygrad_nn.nn import functional as F

LIMIT, NOISE, RATE = 1.0, 0.5, 1.0

tn.manual_seed(0)
(X_train, y_train), (X_test, y_test) = data.mnist_sample()
model = nn.Sequential(nn.Linear(784, 32), nn.ReLU(), nn.Linear(32, 10))


def clipped_gradient(x, y):
    gradient = tn.grad(lambda model: F.cross_entropy(model(x), y))(model)
    norm = np.sqrt(sum(np.sum(g * g) for g in gradient.values()))
    return {name: g * (LIMIT / np.maximum(norm, LIMIT)) for name, g in gradient.items()}


@tn.jit
@tn.no_grad
def step(X, y):
    gradients = tn.vmap(clipped_gradient)(X, y)
    for name, p in model.named_parameters():
        p -= RATE * tn.random.normal(gradients[name].sum(0), NOISE * LIMIT) / len(X)


for _ in range(4):
    for X, y in data.batches(X_train, y_train, size=50):
        step(X, y)
accuracy = np.mean(model(X_test).numpy().argmax(axis=1) == y_test)
print(f"{accuracy:.1%} of the test images are classified rightly.")
assert accuracy > 0.7
