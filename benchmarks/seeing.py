"""Times `draw`, `draw_network`, `explain` and `detect_anomaly`: python -m benchmarks.seeing [PART...].

Each time is the least of a few runs. torchviz needs Graphviz's `dot` program, and is skipped without it.
"""

import contextlib
import functools
import importlib.util
import itertools
import shutil
import sys
import time
import warnings

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn

rng = np.random.default_rng(0)


def seconds(job, runs=3):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def report(what, ours, runs=3, **peers):
    theirs = "".join(f"  {name} {1000 * seconds(job, runs):.1f}" for name, job in peers.items())
    print(f"{what:<44}{1000 * seconds(ours, runs):9.1f} ms{theirs}", flush=True)


def tracked(library, values):
    return (tn.Tensor if library is tn else library.tensor)(values, requires_grad=True)


def scalar_graph(library, nodes):
    """Ops in no repeating order, so that nothing folds. Each looks back up to eight values."""
    rng = np.random.default_rng(nodes)
    values = [tracked(library, rng.random()) for _ in range(8)]
    ops = [lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: library.tanh(a)]
    while len(values) < nodes:
        values.append(ops[rng.integers(4)](values[-1], values[-1 - rng.integers(8)]))
    return values[-1]


def chain(library, rows, width, steps):
    h, W = (tracked(library, rng.random((n, width), np.float32) / width) for n in (rows, width))
    for _ in range(steps):
        h = library.tanh(h @ W) / 2 + h
    return h.sum()


def draw():
    import torch

    sys.setrecursionlimit(10_000)  # torchviz recurses
    has_peer = shutil.which("dot") and importlib.util.find_spec("torchviz")
    torchviz = importlib.import_module("torchviz") if has_peer else None
    cases = [(f"{n} nodes that do not fold", scalar_graph, (n,)) for n in (20, 200, 1000)]
    cases.append(("25 steps of a recurrent net", chain, (16, 32, 25)))
    for (what, make, sizes), kind in itertools.product(cases, ("svg", "png")):
        if sizes != (1000,) or kind == "svg":
            ours, theirs = make(tn, *sizes), make(torch, *sizes)
            peers = {"torchviz": lambda y=theirs, k=kind: torchviz.make_dot(y).pipe(k)} if torchviz else {}
            report(f"draw {what}, {kind}", lambda y=ours, k=kind: tn.draw(y).pipe(k), 2, **peers)
    for steps in 250, 2500:
        loss = chain(tn, 16, 32, steps)
        report(f"draw {steps} steps, svg", lambda y=loss: tn.draw(y).svg(), 2)
    for nodes in 10_000, 100_000:
        report(f"refuse {nodes} nodes", functools.partial(refused, scalar_graph(tn, nodes)), 1)


def refused(tensor):
    with contextlib.suppress(ValueError):
        tn.draw(tensor)


def network():
    for sizes in (2, 3, 1), (784, 500, 10), (7840, 500, 10), (9,) * 5, (9,) * 41:
        pairs = itertools.pairwise(sizes)
        model = nn.Sequential(*(part for pair in pairs for part in (nn.Linear(*pair), nn.Sigmoid())))
        what = f"draw_network {sizes[0]} inputs, {len(sizes) - 1} layers, svg"
        report(what, lambda model=model, n=sizes[0]: tn.draw_network(model, np.ones(n)).svg())


def cost(W, X, Y, xp=np):
    a = X
    for weights in W:
        a = 1 / (1 + xp.exp(-a @ weights))
    return -xp.sum(Y * xp.log(a) + (1 - Y) * xp.log(1 - a)) / len(X)


def by_sympy(rows, sizes):
    """Entry by entry and at these sizes alone, with no simplifying."""
    import sympy

    sympy.core.cache.clear_cache()
    W = [sympy.symarray(f"W{i}", shape) for i, shape in enumerate(itertools.pairwise(sizes))]

    class Symbolic:
        exp, log, sum = np.frompyfunc(sympy.exp, 1, 1), np.frompyfunc(sympy.log, 1, 1), np.sum

    J = cost(W, sympy.symarray("X", (rows, sizes[0])), sympy.symarray("Y", (rows, sizes[-1])), Symbolic)
    return [J.diff(weight) for layer in W for weight in layer.flat]


def explain():
    import jax

    from tinygrad_nn.formulas import tidying

    def ours(inputs):
        tidying.tidy.cache_clear()
        explanation = tn.explain(cost, **inputs)
        return str(explanation), explanation.source

    def by_jax(inputs):
        """A listing of the gradient's ops at these sizes alone, with no simplifying."""
        return str(jax.make_jaxpr(jax.grad(lambda *args: cost(*args, jax.numpy)))(*inputs.values()))

    large = 784, 200, 200, 10
    for rows, sizes in (
        (5, (3, 4, 2)),
        (5, (6,) * 3),
        (5, (6,) * 21),
        (100, large),
        (1000, large),
        (10_000, large),
    ):
        W = [rng.normal(size=shape) / shape[0] for shape in itertools.pairwise(sizes)]
        inputs = {"W": W, "X": rng.random((rows, sizes[0])), "Y": rng.random((rows, sizes[-1]))}
        peers = {"jax": lambda inputs=inputs: by_jax(inputs)}
        peers |= {"sympy": lambda: by_sympy(5, (3, 4, 2))} if sizes == (3, 4, 2) else {}
        what = f"explain {len(sizes) - 1} layers, {rows} rows of {sizes[0]}"
        report(what, lambda inputs=inputs: ours(inputs), 2, **peers)


def anomaly():
    import torch

    def step(library, watch, sizes):
        with watch():
            chain(library, *sizes).backward()

    for sizes in (4, 8, 20), (4, 8, 200), (200, 100, 5), (2000, 100, 5):
        report(
            "detect_anomaly, {}×{}, {} steps".format(*sizes),
            lambda sizes=sizes: step(tn, tn.detect_anomaly, sizes),
            7,
            torch=lambda sizes=sizes: step(torch, torch.autograd.detect_anomaly, sizes),
        )


PARTS = {"draw": draw, "network": network, "explain": explain, "anomaly": anomaly}

if __name__ == "__main__":
    warnings.simplefilter("ignore")  # PyTorch says that its anomaly mode is slow, and the graphs overflow
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
