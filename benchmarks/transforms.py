"""`vmap` and `scan` beside JAX's, and `vmap` without a compiler beside PyTorch's.

    python -m benchmarks.transforms [seed]

The sizes are drawn from the seed. Each problem is written once, for any of the three libraries.
"""

import itertools
import sys
import time
from types import SimpleNamespace

import jax
import numpy as np
import torch

import tinygrad_nn as tn
from tinygrad_nn.trees import leaves, map_leaves

from .harness import assert_agree, print_table, race

OURS = SimpleNamespace(xp=np, grad=tn.grad, vmap=tn.vmap, scan=tn.scan)
JAX = SimpleNamespace(xp=jax.numpy, grad=jax.grad, vmap=jax.vmap, scan=jax.lax.scan)
TORCH = SimpleNamespace(xp=torch, grad=torch.func.grad, vmap=torch.func.vmap)


def drawn(rng, *shape):
    return (rng.normal(size=shape) / shape[-1] ** 0.5).astype(np.float32)


def layers(rng, widths, *stack):
    return [(drawn(rng, *stack, m, n), drawn(rng, *stack, n)) for m, n in itertools.pairwise(widths)]


def squared_error(xp):
    def loss(params, x, y):
        for W, b in params[:-1]:
            x = xp.tanh(x @ W + b)
        return ((x @ params[-1][0] + params[-1][1] - y) ** 2).mean()

    return loss


def per_example_gradients(rng, rows, *widths):
    def make(lib):
        return lib.vmap(lib.grad(squared_error(lib.xp)), (None, 0, 0))

    return make, (layers(rng, widths), drawn(rng, rows, widths[0]), drawn(rng, rows, widths[-1]))


def ensemble(rng, members, rows, *widths):
    def make(lib):
        return lib.vmap(lib.grad(squared_error(lib.xp)), (0, None, None))

    return make, (layers(rng, widths, members), drawn(rng, rows, widths[0]), drawn(rng, rows, widths[-1]))


def recurrence(rng, steps, rows, hidden):
    def make(lib):
        def loss(W, h, xs):
            def step(h, x):
                h = lib.xp.tanh(h @ W + x)
                return h, (h * h).sum()

            return lib.scan(step, h, xs)[1].mean()

        return lib.grad(loss)

    return make, (drawn(rng, hidden, hidden) * 0.9, drawn(rng, rows, hidden), drawn(rng, steps, rows, hidden))


def cases(rng):
    """Each problem at a small size and at a larger one, every size within a quarter of the usual."""
    usual = [
        (per_example_gradients, 32, 20, 32, 5),
        (per_example_gradients, 128, 200, 100, 10),
        (ensemble, 16, 32, 10, 16, 4),
        (ensemble, 64, 128, 30, 64, 10),
    ]
    for problem, *sizes in usual:
        yield problem, [round(n * rng.uniform(0.75, 1.25)) for n in sizes]
    for sizes in (1, 16), (16, 64):
        yield recurrence, [4000, *(round(n * rng.uniform(0.75, 1.25)) for n in sizes)]


def calls(make, args, compiled):
    """Each library's call, which waits for its result."""
    if compiled:
        ours, theirs, given = tn.jit(make(OURS)), jax.jit(make(JAX)), jax.device_put(args)
        return {"tn.jit": lambda: ours(*args), "jax.jit": lambda: jax.block_until_ready(theirs(*given))}
    ours, theirs, given = make(OURS), make(TORCH), map_leaves(torch.tensor, args)
    return {"tn.vmap": lambda: ours(*args), "torch.func.vmap": lambda: theirs(*given)}


def first_call(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main(seed=0):
    rng = np.random.default_rng(seed)
    tables = {True: {}, False: {}}
    for problem, sizes in cases(rng):
        make, args = problem(rng, *sizes)
        for compiled in (True,) if problem is recurrence else tables:
            contenders = calls(make, args, compiled)
            assert_agree({name: leaves(call()) for name, call in contenders.items()})
            tables[compiled][f"{problem.__name__} {sizes}"] = race(contenders)
    print_table("Compiled", tables[True])
    print_table("Not compiled", tables[False])
    first_calls = {}
    for hidden, steps in enumerate([40, 400, 4000, 40_000], 21):  # a new size, so that no kernel is reused
        contenders = calls(*recurrence(rng, steps, 1, hidden), compiled=True)
        first_calls[f"{steps} steps"] = {name: first_call(call) for name, call in contenders.items()}
    print_table("The first call of a scan's gradient", first_calls)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
