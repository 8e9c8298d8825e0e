"""How long `check` takes: python -m benchmarks.check"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from tinygrad_nn import check

from .harness import print_table, race

rng = np.random.default_rng(0)


def cost(W1, b1, W2, b2, W3, b3, X, Y, lam):
    z2 = X @ W1.T + b1
    a2 = 1 / (1 + np.exp(-z2))
    z3 = a2 @ W2.T + b2
    a3 = 1 / (1 + np.exp(-z3))
    z4 = a3 @ W3.T + b3
    a4 = 1 / (1 + np.exp(-z4))
    error = -np.sum(Y * np.log(a4) + (1 - Y) * np.log(1 - a4))
    return (error + lam / 2 * (np.sum(W1**2) + np.sum(W2**2) + np.sum(W3**2))) / len(X)


def derivation(through_sigmoid):
    def by_hand(W1, b1, W2, b2, W3, b3, X, Y, lam):
        a2 = 1 / (1 + np.exp(-(X @ W1.T + b1)))
        a3 = 1 / (1 + np.exp(-(a2 @ W2.T + b2)))
        d4 = 1 / (1 + np.exp(-(a3 @ W3.T + b3))) - Y
        d3 = d4 @ W3 * a3 * (1 - a3)
        d2 = through_sigmoid(d3 @ W2, a2)
        gradients = {"z4": d4, "z3": d3, "z2": d2}
        for layer, (d, a, W) in enumerate([(d2, X, W1), (d3, a2, W2), (d4, a3, W3)], 1):
            gradients |= {f"W{layer}": (d.T @ a + lam * W) / len(X), f"b{layer}": d.mean(axis=0)}
        return gradients

    return by_hand


DERIVATIONS = {
    "right": derivation(lambda g, a: g * a * (1 - a)),
    "named mistake": derivation(lambda g, a: g * (1 - a**2)),
    "unknown mistake": derivation(lambda g, a: np.sin(g + a)),  # every guess is tried
}


def small_inputs():
    st = check.strategies
    return st.inputs(
        W1="h n", b1="h", W2="g h", b2="g", W3="k g", b3="k", X="m n", Y=st.one_hot("m k"), lam=st.positive()
    )


def large_inputs(rows=100):
    inputs = {"X": rng.random((rows, 784)), "Y": np.eye(10)[rng.integers(10, size=rows)], "lam": 1.0}
    for layer, shape in enumerate([(200, 784), (200, 200), (10, 200)], 1):
        inputs |= {f"W{layer}": rng.normal(0, 0.05, shape), f"b{layer}": rng.normal(0, 0.05, shape[0])}
    return inputs


def looped(function):
    """As the courses first have it written: one example at a time."""

    def over_examples(W1, b1, W2, b2, W3, b3, X, Y, lam):
        parts = [function(W1, b1, W2, b2, W3, b3, X[i : i + 1], Y[i : i + 1], lam) for i in range(len(X))]
        if function is cost:
            return sum(parts)
        return {name: sum(part[name] for part in parts) for name in parts[0] if not name.startswith("z")}

    return over_examples


def long_inputs(rows=100):
    example = check.strategies.example(small_inputs())
    return example | {name: rng.random((rows, example[name].shape[1])) for name in "XY"}


def seconds_for(name, inputs, style=lambda function: function):
    start = time.perf_counter()
    try:
        outcome = check.verify(style(cost), style(DERIVATIONS[name]), inputs=inputs).ok and "right"
    except check.GradientError as error:
        outcome = "unknown mistake" if error.report.diagnosis.kind == "unknown" else "named mistake"
    assert outcome == name
    return time.perf_counter() - start


def command_seconds():
    """From the shell, with Python's start and every import."""
    command = [sys.executable, "-c", "from tinygrad_nn.cli import main; main()"]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "net.py")
        subprocess.run([*command, "new", file], check=True, capture_output=True)
        file.write_text(
            file.read_text(encoding="utf-8").replace("W2 * a2 * (1 - a2)", "W2"), encoding="utf-8"
        )
        start = time.perf_counter()
        assert subprocess.run([*command, "check", file], capture_output=True, check=False).returncode == 1
        return time.perf_counter() - start


SCRIPT = """
import numpy as np

rng = np.random.default_rng(0)
X, Y = rng.random(({rows}, {inputs}), dtype=np.float32), np.eye(10)[rng.integers(10, size={rows})]
W1, b1 = rng.normal(0, 0.05, ({inputs}, {hidden})), np.zeros({hidden})
W2, b2 = rng.normal(0, 0.05, ({hidden}, 10)), np.zeros(10)
for epoch in range(100):
    for start in range(0, len(X), {batch}):
        x, y = X[start : start + {batch}], Y[start : start + {batch}]
        a = np.tanh(x @ W1 + b1)
        p = np.exp(a @ W2 + b2)
        p /= p.sum(axis=1, keepdims=True)
        loss = -np.sum(y * np.log(p)) / len(x)
        d2 = (p - y) / len(x)
        d1 = {delta}
        W1 -= 0.1 * x.T @ d1
        b1 -= 0.1 * d1.sum(axis=0)
        W2 -= 0.1 * a.T @ d2
        b2 -= 0.1 * d2.sum(axis=0)
"""
SIZES = {
    "4-8-10, 150 rows": {"rows": 150, "inputs": 4, "hidden": 8, "batch": 150},
    "784-128-10, 60,000 rows in batches": {"rows": 60_000, "inputs": 784, "hidden": 128, "batch": 64},
    "784-128-10, 60,000 rows at once": {"rows": 60_000, "inputs": 784, "hidden": 128, "batch": 60_000},
}
DELTAS = {"right": "d2 @ W2.T * (1 - a**2)", "repaired": "d2 @ W2.T"}


def program_seconds(sizes, outcome):
    """From the shell, with Python's start and the making of the data."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "train.py")
        file.write_text(SCRIPT.format(**sizes, delta=DELTAS[outcome]), encoding="utf-8")
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "tinygrad_nn", "check", file], capture_output=True, text=True
        )
        assert ("Right:" if outcome == "right" else "every gradient is right") in done.stdout, done
        return time.perf_counter() - start


FUNCTIONS = {
    "tanh, 4": (lambda lib, x: lib.tanh(x), [(4,)]),
    "tanh(x @ w + b), 3×4, 4×5": (lambda lib, x, w, b: lib.tanh(x @ w + b), [(3, 4), (4, 5), (5,)]),
    "two layers to a scalar, 8×6×5×3": (
        lambda lib, x, v, w: ((lib.tanh(x @ v) @ w) ** 2).mean(),
        [(8, 6), (6, 5), (5, 3)],
    ),
    "softmax, 10×10": (lambda lib, x: lib.exp(x) / lib.exp(x).sum(1)[:, None], [(10, 10)]),
    "x @ w, 20×20": (lambda lib, x, w: x @ w, [(20, 20), (20, 20)]),
}


def gradcheck_race(function, shapes):
    arrays = [rng.normal(size=shape) for shape in shapes]
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    contenders = {
        "tinygrad-nn": lambda: check.gradcheck(lambda *xs: function(np, *xs), *arrays),
        "pytorch": lambda: torch.autograd.gradcheck(lambda *xs: function(torch, *xs), tensors),
    }
    assert all(run() for run in contenders.values())
    return race(contenders, rounds=5)


def main():
    programs = {
        title: {name: program_seconds(sizes, name) for name in DELTAS} for title, sizes in SIZES.items()
    }
    print_table("tinygrad-nn check train.py", programs)
    first = seconds_for("named mistake", small_inputs())
    verdicts = {"three layers, named mistake, first call": first}
    for title, inputs in [("three layers", small_inputs()), ("784-200-200-10, 100 rows", large_inputs())]:
        verdicts |= {f"{title}, {name}": seconds_for(name, inputs) for name in DERIVATIONS}
    for name in ("right", "named mistake"):
        verdicts[f"a loop over 100 examples, {name}"] = seconds_for(name, long_inputs(), looped)
    verdicts["tinygrad-nn check, named mistake"] = command_seconds()
    print_table("verify, with diagnosis", {case: {"time": seconds} for case, seconds in verdicts.items()})
    print_table("gradcheck", {name: gradcheck_race(*case) for name, case in FUNCTIONS.items()})


if __name__ == "__main__":
    main()
