"""Every op gives on "cuda" what it gives on the host, where the registry's own tests prove it right."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.ops.derivatives import parts
from tests.ops.test_numpy_names import CALLS, TN, prepared
from tests.ops.test_registry import Call
from tinygrad_nn.engine import REGISTRY
from tinygrad_nn.engine.traversal import Traversal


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


@pytest.fixture
def every_buffer_is_reused(monkeypatch):
    registry = pytest.importorskip("tinygrad_nn.fast.registry")
    edges_of = Traversal.edges_of

    def as_if_large(traversal, node):
        if node.op is not None and 1 < node.op.large < math.inf:
            monkeypatch.setattr(node.op, "large", 1)
        return edges_of(traversal, node)

    monkeypatch.setattr(registry, "REUSE", 1)
    monkeypatch.setattr(Traversal, "edges_of", as_if_large)


@pytest.mark.parametrize("name", sorted(REGISTRY.keys() - {"transfer"}))
@settings(max_examples=settings().max_examples // 3)
@given(seed=st.integers(0, 2**32))
def test_op(cupy, name, seed):
    on_host, on_gpu = (value_and_two_derivatives(REGISTRY[name], seed, device) for device in ("cpu", "cuda"))
    for actual, expected in zip(on_gpu, on_host, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-9, strict=True)


@pytest.mark.parametrize("large", [False, True], ids=["small", "large"])
@pytest.mark.parametrize("call", CALLS)
def test_numpy_call(cupy, request, call, large):
    """These reach the functions that are composed of ops, with their keywords."""
    f, xs = prepared(call)
    if large:  # the backward pass then reuses its buffers
        request.getfixturevalue("every_buffer_is_reused")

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
