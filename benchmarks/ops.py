"""Each family of ops, forward plus backward, on about 10 and on 1,000,000 entries, beside PyTorch.

python -m benchmarks.ops [FAMILY or CASE ...] [--sides 100 100000x10] [--dtype float32] [--in-graph]

By default `backward` is handed an upstream gradient that the caller keeps. PyTorch then lets `.grad`
share that memory, where we copy it. With --in-graph both differentiate sum(result * weights), which
adds the same work to each and gives each op an upstream gradient that it may keep, as in a network.
"""

import argparse
import functools
import math

import numpy as np
import scipy.special
import torch

import tinygrad_nn as tn

from .harness import assert_agree, print_table, race


def both(function):
    return function, function


def assign(x, y):
    x = x * 1
    x[::2] = y[::2]
    return x


@functools.cache
def picks(size, shape):
    """Positions along an axis of a given size, with repeats, as each library wants them."""
    index = np.random.default_rng(0).integers(size, size=shape)
    return index, torch.tensor(index)


def pick(x, axis, shape):
    return picks(x.shape[axis], shape)[isinstance(x, torch.Tensor)]


def add_at(x, y):
    x = x * 1
    np.add.at(x, pick(x, 0, len(x)), y)
    return x


# A case takes one array or two. It is written for us, then for PyTorch.
FAMILIES = {
    "arithmetic": {
        "add": both(lambda x, y: x + y),
        "multiply": both(lambda x, y: x * y),
        "divide": both(lambda x, y: x / y),
        "power": both(lambda x: x**3),
        "maximum": (lambda x, y: np.maximum(x, y), lambda x, y: torch.maximum(x, y)),
        "where": (lambda x, y: np.where(x > 1, x, y), lambda x, y: torch.where(x > 1, x, y)),
        "clip": both(lambda x: x.clip(0.8, 1.2)),
    },
    "elementary": {
        "exp": both(lambda x: x.exp()),
        "log": both(lambda x: x.log()),
        "tanh": both(lambda x: x.tanh()),
        "sigmoid": both(lambda x: x.sigmoid()),
        "relu": both(lambda x: x.relu()),
        "sin": both(lambda x: x.sin()),
        "arctan": (lambda x: np.arctan(x), lambda x: x.atan()),
        "sinh": (lambda x: np.sinh(x), lambda x: x.sinh()),
    },
    "special": {
        "erf": (lambda x: scipy.special.erf(x), lambda x: x.erf()),
        "gammaln": (lambda x: scipy.special.gammaln(x), lambda x: x.lgamma()),
        "xlogy": (lambda x, y: scipy.special.xlogy(x, y), lambda x, y: x.xlogy(y)),
    },
    "reductions": {
        "sum": both(lambda x: x.sum(-1)),
        "mean": both(lambda x: x.mean(0)),
        "max": (lambda x: x.max(-1), lambda x: x.amax(-1)),
        "prod": both(lambda x: x.prod(-1)),
        "var": (lambda x: x.var(-1, ddof=1), lambda x: x.var(-1)),
        "std": (lambda x: x.std(0, ddof=1), lambda x: x.std(0)),
        "nansum": (lambda x: np.nansum(x, -1), lambda x: x.nansum(-1)),
        "nanmean": (lambda x: np.nanmean(x, -1), lambda x: x.nanmean(-1)),
        "cov": (lambda x: np.cov(x, dtype=x.dtype), lambda x: x.cov()),
    },
    "probability": {
        "softmax": both(lambda x: x.softmax(1)),
        "log_softmax": both(lambda x: x.log_softmax(1)),
        "logsumexp": both(lambda x: x.logsumexp(1)),
    },
    "shapes": {
        "transpose": both(lambda x: x.swapaxes(0, -1)),
        "reshape": both(lambda x: x.reshape(-1)),
        "broadcast_to": (lambda x: np.broadcast_to(x, (2, *x.shape)), lambda x: x.expand(2, *x.shape)),
        "concatenate": (lambda x, y: np.concatenate([x, y]), lambda x, y: torch.cat([x, y])),
        "hstack": (lambda x, y: np.hstack([x, y]), lambda x, y: torch.hstack([x, y])),
        "stack": (lambda x, y: np.stack([x, y], -1), lambda x, y: torch.stack([x, y], -1)),
        "split": (lambda x: np.array_split(x, 3, -1)[1], lambda x: x.tensor_split(3, -1)[1]),
        "flip": (lambda x: np.flip(x, -1), lambda x: x.flip(-1)),
        "tile": (lambda x: np.tile(x, 2), lambda x: x.tile(2)),
        "repeat": (lambda x: x.repeat(2, -1), lambda x: x.repeat_interleave(2, -1)),
        "roll": (lambda x: np.roll(x, 1, -1), lambda x: x.roll(1, -1)),
        "pad": (lambda x: np.pad(x, 1), lambda x: torch.nn.functional.pad(x, [1, 1] * x.ndim)),
        "reflect": (
            lambda x: np.pad(x, 1, "reflect"),
            lambda x: torch.nn.functional.pad(x[None], [1, 1] * x.ndim, "reflect")[0],
        ),
        "tril": (lambda x: np.tril(x), lambda x: x.tril()),
        "trace": (lambda x: x.trace(), lambda x: x.diagonal().sum(-1)),
    },
    "indexing": {
        "slice": both(lambda x: x[1:, ::2]),
        "rows": both(lambda x: x[pick(x, 0, len(x))]),
        "columns": both(lambda x: x[..., pick(x, -1, x.shape[-1])]),
        "pairs": both(lambda x: x[pick(x, 0, len(x)), pick(x, 1, len(x))]),
        "mask": both(lambda x: x[x > 1]),
        "assign": both(assign),
        "add_at": (add_at, lambda x, y: (x * 1).index_add_(0, pick(x, 0, len(x)), y)),
        "take_along_axis": (
            lambda x: np.take_along_axis(x, pick(x, -1, x.shape), -1),
            lambda x: x.gather(-1, pick(x, -1, x.shape)),
        ),
    },
    "scans": {
        "cumsum": both(lambda x: x.cumsum(-1)),
        "cumsum_down": both(lambda x: x.cumsum(0)),
        "cumprod": both(lambda x: x.cumprod(-1)),
        "cummax": (lambda x: np.maximum.accumulate(x, -1), lambda x: x.cummax(-1).values),
        "diff": (lambda x: np.diff(x), lambda x: x.diff()),
    },
    "signals": {
        "convolve": (
            lambda x, y: np.correlate(x.ravel(), y.ravel()[:9]),
            lambda x, y: torch.conv1d(x.reshape(1, -1), y.ravel()[None, None, :9])[0],
        ),
        "gradient": (lambda x: np.gradient(x, axis=-1), lambda x: torch.gradient(x, dim=-1)[0]),
        "trapezoid": (lambda x: np.trapezoid(x), lambda x: torch.trapezoid(x)),
        "windows": (
            lambda x: np.lib.stride_tricks.sliding_window_view(x, 3, -1),
            lambda x: x.unfold(-1, 3, 1),
        ),
    },
    "steps": {
        "floor": (lambda x: np.floor(x), lambda x: x.floor()),
        "remainder": both(lambda x, y: x % y),
    },
    "sorting": {
        "sort": (lambda x: np.sort(x), lambda x: x.sort().values),
        "median": (lambda x: np.median(x, -1), lambda x: x.quantile(0.5, -1)),
    },
    "products": {
        "matmul": both(lambda x, y: x @ y),
        "einsum": (lambda x, y: np.einsum("ij,kj->ik", x, y), lambda x, y: torch.einsum("ij,kj->ik", x, y)),
        "vecdot": (lambda x, y: np.vecdot(x, y), lambda x, y: torch.linalg.vecdot(x, y)),
        "outer": (lambda x, y: np.outer(x[0], y[0]), lambda x, y: x[0].outer(y[0])),
    },
    "linalg": {
        "norm": (lambda x: np.linalg.norm(x), lambda x: torch.linalg.norm(x)),
        "solve": (lambda x, y: np.linalg.solve(x, y), lambda x, y: torch.linalg.solve(x, y)),
        "inv": (lambda x: np.linalg.inv(x), lambda x: torch.linalg.inv(x)),
        "det": (lambda x: np.linalg.det(x), lambda x: torch.linalg.det(x)),
        "slogdet": (lambda x: np.linalg.slogdet(x)[1], lambda x: torch.linalg.slogdet(x)[1]),
    },
    "factors": {  # x + x.T, since PyTorch takes a symmetric matrix for granted
        "cholesky": (lambda x: np.linalg.cholesky(x + x.T), lambda x: torch.linalg.cholesky(x + x.T)),
        "qr": (lambda x: np.linalg.qr(x).Q, lambda x: torch.linalg.qr(x).Q),
        "eigvalsh": (lambda x: np.linalg.eigvalsh(x + x.T), lambda x: torch.linalg.eigvalsh(x + x.T)),
        "svdvals": (lambda x: np.linalg.svdvals(x), lambda x: torch.linalg.svdvals(x)),
    },
}


def operands(case, family, count, shape, dtype):
    """Distinct values near 1; or, to factorise, matrices whose eigenvalues are spread around 1."""
    rng, size = np.random.default_rng(0), math.prod(shape)
    xs = [0.5 + rng.permutation(size).reshape(shape) / size for _ in range(count)]
    if family in ("linalg", "factors"):
        xs[0] = (xs[0] - 1) / shape[0] + np.diag(np.geomspace(0.5, 2, shape[0]))
    if case in ("prod", "cumprod"):  # so that a long product does not underflow
        xs[0] = 1 + (xs[0] - 1) / math.sqrt(shape[-1])
    return [x.astype(dtype) for x in xs]


def forward_and_backward(function, leaves, convert, in_graph):
    shape, dtype = (result := function(*leaves)).shape, np.asarray(result.detach()).dtype
    upstream = convert(np.random.default_rng(1).normal(size=shape).astype(dtype))

    def call():
        for leaf in leaves:
            leaf.grad = None
        if in_graph:
            (function(*leaves) * upstream).sum().backward()
        else:
            function(*leaves).backward(upstream)
        return [leaf.grad for leaf in leaves]

    return call


def contenders(family, case, shape, dtype, in_graph):
    ours, theirs = FAMILIES[family][case]
    xs = operands(case, family, ours.__code__.co_argcount, shape, dtype)
    our_leaves = [tn.Tensor(x, requires_grad=True) for x in xs]
    their_leaves = [torch.tensor(x, requires_grad=True) for x in xs]
    return {
        "tinygrad-nn": forward_and_backward(ours, our_leaves, tn.Tensor, in_graph),
        "pytorch": forward_and_backward(theirs, their_leaves, torch.tensor, in_graph),
    }


def sides(text):
    """The shape that "100" or "1000x10" stands for."""
    shape = tuple(map(int, text.split("x")))
    return shape if len(shape) > 1 else shape * 2


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("only", nargs="*", metavar="FAMILY or CASE")
    parser.add_argument("--dtype", default="float64", choices=["float32", "float64"])
    parser.add_argument(
        "--sides", type=sides, nargs="+", default=[(3, 3), (1000, 1000)], help="100 or 1000x10"
    )
    parser.add_argument("--in-graph", action="store_true")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.only).difference(FAMILIES, *FAMILIES.values()):
        parser.error(f"there is no {unknown.pop()}. The families are {', '.join(FAMILIES)}")
    for shape in options.sides:
        rows = {}
        for family, cases in FAMILIES.items():
            for case in cases:
                if options.only and not {family, case} & set(options.only):
                    continue
                calls = contenders(family, case, shape, options.dtype, options.in_graph)
                assert_agree({name: call() for name, call in calls.items()})
                rows[f"{family}: {case}"] = race(calls, options.rounds, round_seconds=0.03)
        print_table(
            f"Forward plus backward on {' × '.join(map(str, shape))} entries of {options.dtype}", rows
        )


if __name__ == "__main__":
    main()
