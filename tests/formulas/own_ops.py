"""A user's op under the name of one of the library's ops, or of a node of the expression tree."""

import numpy as np

import tinygrad_nn as tn

LIBRARY_NAMES = [
    "sum", "mean", "max", "prod", "add", "negative", "exp", "absolute", "sigmoid", "softmax", "relu", "erf",
    "matmul", "linear", "conv", "transpose", "reshape", "getitem", "concatenate", "identity", "full_like",
    "less", "where", "ones", "size", "delta", "variable", "literal",
]  # fmt: skip


def op_called(name):
    def forward(x):
        return np.sin(x) / 2

    forward.__name__ = name
    return tn.op(x=lambda g, x: g * np.cos(x) / 2, elementwise=True)(forward)
