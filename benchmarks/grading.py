"""How long a class takes to grade, and how much memory that needs: python -m benchmarks.grading"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

SOLUTION = """\
import numpy as np


def affine_forward(x, w, b):
    return x.reshape(len(x), -1).dot(w) + b, (x, w)


def affine_backward(dout, cache):
    x, w = cache
    return dout.dot(w.T).reshape(x.shape), x.reshape(len(x), -1).T.dot(dout), dout.sum(axis=0)


def relu_forward(x):
    return np.maximum(x, 0), x


def relu_backward(dout, cache):
    return dout * (cache > 0)


def batchnorm_forward(x, gamma, beta):
    std = np.sqrt(x.var(axis=0) + 1e-5)
    xhat = (x - x.mean(axis=0)) / std
    return gamma * xhat + beta, (xhat, gamma, std)


def batchnorm_backward(dout, cache):
    xhat, gamma, std = cache
    dxhat = dout * gamma
    dx = (dxhat - dxhat.mean(axis=0) - xhat * (dxhat * xhat).mean(axis=0)) / std
    return dx, (dout * xhat).sum(axis=0), dout.sum(axis=0)


def pool_forward(x):
    out = np.zeros((len(x), 2, 2))
    for n, i, j in np.ndindex(out.shape):
        out[n, i, j] = np.max(x[n, 2 * i : 2 * i + 3, 2 * j : 2 * j + 3])
    return out, x


def pool_backward(dout, x):
    dx = np.zeros_like(x)
    for n, i, j in np.ndindex(dout.shape):
        window = np.s_[n, 2 * i : 2 * i + 3, 2 * j : 2 * j + 3]
        dx[window] += dout[n, i, j] * (x[window] == np.max(x[window]))
    return dx


def softmax_loss(x, y):
    p = np.exp(x - x.max(axis=1, keepdims=True))
    p /= p.sum(axis=1, keepdims=True)
    loss = -np.mean(np.log(p[np.arange(len(x)), y]))
    return loss, (p - np.eye(x.shape[1])[y]) / len(x)
"""
ASSIGNMENT = """
from tinygrad_nn.check import strategies as st

assignment = [
    dict(forward=affine_forward, backward=affine_backward, inputs=st.inputs(x="N a c", w="a*c M", b="M")),
    dict(forward=relu_forward, backward=relu_backward, inputs=st.inputs(x="N D")),
    dict(forward=batchnorm_forward, backward=batchnorm_backward,
         inputs=st.inputs(x="N D", gamma="D", beta="D")),
    dict(forward=pool_forward, backward=pool_backward, inputs=st.inputs(x="N 5 5")),
    dict(forward=softmax_loss, inputs=st.inputs(x="N C", y=st.labels("N", "C"))),
]
"""
MISTAKES = [
    ("T.dot(dout), dout.sum", "T.dot(dout), dout.mean"),
    ("(cache > 0)", "(dout > 0)"),
    ("dout * gamma", "dout"),
    ("dx[window] +=", "dx[window] ="),
    ("[y]) / len(x)", "[y])"),
    ("np.maximum(x, 0)", "np.abs(x)"),
    ("return dx\n", "return None\n"),
    (" - xhat * (dxhat * xhat).mean(axis=0)", ""),
]


def grade(count):
    """Half of the class has a mistake. Returns the seconds, and the peak MB of the grader and of all."""
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "reference.py").write_text(SOLUTION + ASSIGNMENT, encoding="utf-8")
        names = [f"class/student{i}" for i in range(count)]
        for i, name in enumerate(names):
            Path(folder, name).mkdir(parents=True)
            Path(folder, name, "layers.py").write_text(
                SOLUTION.replace(*rng.choice(MISTAKES), i % 2), encoding="utf-8"
            )
        command = [sys.executable, "-m", "tinygrad_nn", "check", *names, "--against", "reference.py"]
        start, own, total = time.perf_counter(), 0, 0
        grader = psutil.Popen([*command, "--out", "marks"], cwd=folder, stdout=subprocess.DEVNULL)
        while grader.poll() is None:
            try:
                sizes = [process.memory_info().rss for process in [grader, *grader.children(recursive=True)]]
                own, total = max(own, sizes[0]), max(total, sum(sizes))
            except psutil.Error:  # one has just ended
                continue
            time.sleep(0.2)
        rows = Path(folder, "marks/grades.csv").read_text("utf-8").splitlines()[1:]
        assert [row.split(",")[1] for row in rows] == ["5", "4"] * (count // 2)
        return time.perf_counter() - start, own / 1e6, total / 1e6


if __name__ == "__main__":
    for count in 20, 200:
        seconds, own, total = grade(count)
        print(f"{count} submissions: {seconds:.0f} s, {own:.0f} MB in the grader, {total:.0f} MB in all")
