"""The fast forms of the activations, normalisations and losses, against their reference definitions."""

import collections

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.engine import op_of
from tinygrad_nn.engine.sums import unbroadcast
from tinygrad_nn.ops.networks import activations, losses, normalization

# For each op: its arguments, given an array x of three axes, and the functions that a large x compiles.
CALLS = {
    activations.normal_cdf: (lambda x: (x,), "normal_cdf single_precision_cdf"),
    activations.gelu: (lambda x: (x,), "gelu"),
    activations.leaky_relu: (lambda x: (x, 0.1), "leaky_relu"),
    activations.elu: (lambda x: (x, 1.5), "elu"),
    activations.softplus_up_to: (lambda x: (x, 1.0), "softplus_up_to"),
    normalization.normalised: (lambda x: (x, x[0, 0], x[1, 0], 0.1, -1), "normalised"),
    losses.sum_of_squares: (lambda x: (x, 0.3), ""),
    losses.logistic_loss: (lambda x: (x, (x[::-1] > 0).astype(x.dtype), 0.3), "logistic_losses"),
    losses.cross_entropy_op: (
        lambda x: (x.reshape(-1, x.shape[2]), np.arange(x[..., 0].size) % x.shape[2], -100, True),
        "cross_entropy_op",
    ),
}


def by_reference(op, args, g):
    """The result of the op's reference definition, and that of each of its rules."""
    results = op.forward(*args)
    values = op.bind(args) | dict(
        zip(["out", *op.residuals], results if op.residuals else [results], strict=True)
    )
    values |= {f"{name}_shape": np.shape(values[name]) for name in op.parameters}
    gradients = [
        unbroadcast(rule.function(g, *map(values.get, rule.saves)), values[name].shape)
        for name, rule in op.rules.items()
        if rule
    ]
    return values["out"], *gradients


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("route", ["small", "large", "compiled"])
@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
def test_a_fast_form_agrees_with_its_reference(function, route, dtype, monkeypatch):
    compiled, rng, op = collections.defaultdict(dict), np.random.default_rng(0), op_of(function)
    if route == "compiled":
        pytest.importorskip("llvmlite")
        monkeypatch.setattr("tinygrad_nn.compiler.eager.kernels", compiled)
    else:
        monkeypatch.setattr("tinygrad_nn.fast.kernels.find_compiler", lambda: None)
    arguments, names = CALLS[function]
    args = arguments(rng.normal(size=(2, 5, 3) if route == "small" else (7, 101, 143)).astype(dtype))
    tensors = {name: tn.Tensor(op.bind(args)[name], True) for name, rule in op.rules.items() if rule}
    out = function(*(op.bind(args) | tensors).values())
    g = rng.normal(size=out.shape).astype(dtype)
    out.backward(g)
    made = {each.__name__ for each, kernels in compiled.items() if any(kernels.values())}
    assert route != "compiled" or not names or made & set(names.split())

    monkeypatch.setattr("tinygrad_nn.fast.kernels.find_compiler", lambda: None)
    found, tolerance = [out.numpy(), *[x.grad for x in tensors.values()]], 100 * np.finfo(dtype).eps
    for ours, wanted in zip(found, by_reference(op, args, g), strict=True):
        np.testing.assert_allclose(ours, wanted, tolerance, tolerance * np.max(abs(wanted)), strict=True)
