"""A variational autoencoder for digits. Its noise is drawn inside the compiled training step."""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import data, nn, optim
from tinygrad_nn.nn import functional as F

tn.manual_seed(0)
(images, labels), test_set = data.mnist_sample()
encoder = nn.Sequential(nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 2 * 8))
decoder = nn.Sequential(nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 784))
optimizer = optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=3e-3)


@tn.jit
def step(x):
    mean, log_variance = np.split(encoder(x), 2, axis=1)
    z = tn.random.normal(mean, np.exp(log_variance / 2))  # it is differentiable in both arguments
    error = F.binary_cross_entropy_with_logits(decoder(z), x, reduction="sum")
    divergence = np.sum(np.exp(log_variance) + mean**2 - 1 - log_variance) / 2
    loss = (error + divergence) / len(x)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


losses = [np.mean([step(x).item() for x in data.batches(images, size=50)]) for _ in range(5)]
print("The negative evidence lower bound in each epoch:", np.round(losses))
assert losses[-1] < 0.75 * losses[0]
