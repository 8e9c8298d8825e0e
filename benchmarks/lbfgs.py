"""One L-BFGS iteration of the MNIST autoencoder, optimiser included, beside torch.optim.LBFGS.

python -m benchmarks.lbfgs [--rows 1000 10000] [--iterations 40] [--history 20]

Both start from the same weights, keep the same history length and search by the strong Wolfe conditions.
"""

import argparse

import numpy as np
import torch

import tinygrad_nn as tn
from tinygrad_nn import data, nn, optim

from .harness import assert_agree, print_table, race

HIDDEN, RHO, BETA, DECAY = 196, 0.1, 3.0, 3e-3


def torch_cost(W1, b1, W2, b2, X):
    F = torch.nn.functional
    hidden = torch.sigmoid(F.linear(X, W1, b1))
    error = F.mse_loss(torch.sigmoid(F.linear(hidden, W2, b2)), X, reduction="sum") / (2 * len(X))
    rho_hat = hidden.mean(0)
    KL = RHO * torch.log(RHO / rho_hat) + (1 - RHO) * torch.log((1 - RHO) / (1 - rho_hat))
    return error + DECAY / 2 * (W1.square().sum() + W2.square().sum()) + BETA * KL.sum()


def time_an_iteration(images, iterations, history, rounds):
    tn.manual_seed(0)
    model = nn.SparseAutoencoder(images.shape[1], HIDDEN, RHO, BETA, DECAY)
    start, X, X_torch = model.state_dict(), tn.Tensor(images), torch.tensor(images)
    runs = {}

    def torch_start():
        return [torch.tensor(array, requires_grad=True) for array in start.values()]

    def ours():
        model.load_state_dict(start)
        result = optim.minimize(
            lambda: model.cost(X), model, max_iter=iterations, history_size=history, jit=True
        )
        runs["tinygrad-nn"] = result.nit, result.nfev, result.fun

    def pytorch():
        params, costs = torch_start(), []
        optimiser = torch.optim.LBFGS(
            params, max_iter=iterations, max_eval=10**6, history_size=history, line_search_fn="strong_wolfe"
        )

        def closure():
            optimiser.zero_grad()
            J = torch_cost(*params, X_torch)
            J.backward()
            costs.append(J.item())
            return J

        optimiser.step(closure)
        runs["pytorch"] = optimiser.state[params[0]]["n_iter"], len(costs), min(costs)

    model.cost(X).backward()
    params = torch_start()
    theirs = torch.autograd.grad(torch_cost(*params, X_torch), params)
    assert_agree({"tinygrad-nn": [p.grad for p in model.parameters()], "pytorch": theirs})

    seconds = race({"tinygrad-nn": ours, "pytorch": pytorch}, rounds=rounds)
    for name, (done, evaluations, cost) in runs.items():
        print(f"{len(images):,} rows, {name}: {done} iterations, {evaluations} evaluations, cost {cost:.2f}")
    return {name: seconds[name] / runs[name][0] for name in seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 10_000], help="at most 10,000")
    parser.add_argument("--iterations", type=int, default=40)
    parser.add_argument("--history", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    images = np.vstack([X for X, _ in data.mnist_sample()])
    cases = {
        f"{len(images[:rows]):,} rows": time_an_iteration(
            images[:rows], args.iterations, args.history, args.rounds
        )
        for rows in args.rows
    }
    print_table(f"One L-BFGS iteration, 784-{HIDDEN}-784, float32, history {args.history}", cases)


if __name__ == "__main__":
    main()
