"""Every op gives on "cuda" what it gives on the host, where the registry's own tests prove it right."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.ops.derivatives import parts
from tests.ops.test_numpy_names import CALLS, TN, prepared
from tests.ops.test_registry import Call
from tinygrad_nn.engine import REGISTRY


def value_and_two_derivatives(op, seed, device):
    call = Call(op, seed)
    call.args = [tn.Tensor(x).to(device) if isinstance(x, np.ndarray | np.generic) else x for x in call.args]
    inputs = [call.args[place] for place in call.places]
    out = call(*inputs)
    found = [out.data]
    if inputs and out.dtype.kind == "f":
        upstream = tn.to(call.rng.normal(size=out.shape), device)
        directions = [tn.to(call.rng.normal(size=x.shape), device) for x in inputs]
        for x in inputs:
            x.requires_grad = True
        call(*inputs).backward(upstream)
        found += [x.grad for x in inputs]
        found += tn.hvp(lambda xs: np.sum(call(*xs) * upstream), [x.detach() for x in inputs], directions)
    assert {tn.Tensor(x).device for x in found} == {device}
    return [tn.to(x, "cpu") for x in found]


@pytest.mark.parametrize("name", sorted(REGISTRY.keys() - {"transfer"}))
@settings(max_examples=settings().max_examples // 3)
@given(seed=st.integers(0, 2**32))
def test_op(cupy, name, seed):
    on_host, on_gpu = (value_and_two_derivatives(REGISTRY[name], seed, device) for device in ("cpu", "cuda"))
    for actual, expected in zip(on_gpu, on_host, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-9, strict=True)


@pytest.mark.parametrize("large", [False, True], ids=["small", "large"])
@pytest.mark.parametrize("call", CALLS)
def test_numpy_call(cupy, monkeypatch, call, large):
    """These reach the functions that are composed of ops, with their keywords."""
    f, xs = prepared(call)
    if large:  # the backward pass then reuses its buffers
        monkeypatch.setattr(sys.modules["tinygrad_nn.engine.backward"], "LARGE", 1)

    def values_and_gradients(device):
        tensors = [tn.Tensor(tn.to(x, device), requires_grad=True) for x in xs]
        results = parts(f(TN, *tensors))
        for result in results:
            if isinstance(result, tn.Tensor) and result.requires_grad:
                np.sum(np.nan_to_num(result) ** 2).backward(retain_graph=True)
        found = [result.data if isinstance(result, tn.Tensor) else result for result in results]
        return [tn.to(x, "cpu") for x in found + [t.grad for t in tensors if t.grad is not None]]

    for actual, expected in zip(values_and_gradients("cuda"), values_and_gradients("cpu"), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-9)
