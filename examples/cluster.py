"""A sparse autoencoder trained on a Dask cluster: python examples/cluster.py [SCHEDULER_ADDRESS]

With no address it starts two workers on this machine. It needs the extra `dask`.
"""

import sys

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import data, nn, optim
from tinygrad_nn.nn import functional as F


def sums(model, X):
    """Runs on the workers, once for each part of the rows."""
    hidden = tn.sigmoid(model[0](X))
    return np.sum((tn.sigmoid(model[1](hidden)) - X) ** 2), hidden.sum(axis=0)


def cost(totals, rows):
    """The penalty needs each unit's mean over all the rows, so it is taken after the sum."""
    error, activity = totals
    return error / (2 * rows) + 3 * F.kl_sparsity(activity / rows, 0.1)


def main(address=None):
    (X, _), _ = data.mnist_sample()
    tn.manual_seed(0)
    model = nn.ModuleList([nn.Linear(784, 32), nn.Linear(32, 784)])
    with tn.distributed.connect(address) if address else tn.distributed.local_cluster(workers=2) as client:
        shards = tn.distributed.scatter(client, X)
        print(shards)
        result = optim.minimize(
            lambda: cost(shards.sum(sums, model), len(X)), model.parameters(), max_iter=10
        )
    print(f"The cost fell from {result.history[0]:.3f} to {result.fun:.3f} in {result.nit} iterations.")
    print(f"In one process it comes to {cost(sums(model, X), len(X)):.3f}.")


if __name__ == "__main__":  # each worker imports this file
    main(*sys.argv[1:])
