"""Runs a call, given as text, on arrays and on Tensors, and compares the two."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tests.ops.derivatives import assert_derivatives, parts

RNG = np.random.default_rng(0)
SHAPES = {"s": (), "v": 5, "A": (3, 4), "M": (3, 3), "T": (2, 3, 4), "E": (0, 3)}
ARRAYS = {letter: np.asarray(RNG.uniform(0.5, 2, shape)) for letter, shape in SHAPES.items()}
ARRAYS["N"] = np.where([[0, 1, 0, 0], [0, 0, 0, 0], [1, 0, 0, 1]], np.nan, ARRAYS["A"])
NAMES = vars(np) | {"fft": np.fft, "windows": sliding_window_view, "whole": np.arange(12).reshape(3, 4)}


def calls(text):
    return [call.strip() for line in text.strip().splitlines() for call in line.split(";")]


def evaluate(call, convert=np.copy, **given):
    return eval(call, NAMES | {letter: convert(x) for letter, x in ARRAYS.items()} | given)


def tracked(x):
    return tn.Tensor(x, requires_grad=True)


def assert_value(call):
    for ours, wanted in zip(parts(evaluate(call, tracked)), parts(evaluate(call)), strict=True):
        ours, tolerance = tn.Tensor(tn.detach(ours)).numpy(), 1e-5 if "float32" in call else 1e-12
        assert_allclose(ours, wanted, rtol=tolerance, strict=True)


def assert_gradient(call):
    letters = sorted(ARRAYS.keys() & compile(call, call, "eval").co_names)

    def real_parts(*xs):
        results = parts(evaluate(call, **dict(zip(letters, xs, strict=True))))
        return [x for x in results if x.dtype.kind == "f"] + [np.float64(0)]

    assert_derivatives(real_parts, [ARRAYS[letter] for letter in letters], np.random.default_rng(0), order=1)
