"""Compiled attention against the same functions in NumPy."""

import collections

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.ops.networks.attention import long_attention, self_attention


@pytest.mark.parametrize("is_long", [False, True])
def test_compiled_attention_is_numpys_on_inputs_that_it_was_not_compiled_for(is_long, monkeypatch):
    def attend(packed):
        if is_long:
            return long_attention(packed.reshape(2, -1), penalty, ((256, 32),) * 3, True)
        return self_attention(packed, penalty, 2)

    def results():
        return attend(packed), tn.grad(lambda packed: np.sum(attend(packed) ** 2))(packed)

    pytest.importorskip("llvmlite")
    compiled, rng = collections.defaultdict(dict), np.random.default_rng(0)
    monkeypatch.setattr("tinygrad_nn.compiler.eager.kernels", compiled)
    for hidden_row in 0, 7:
        packed, penalty = rng.normal(size=(2, 256, 96)), rng.normal(size=(256, 256))
        penalty[hidden_row] = -np.inf
        ours = results()
    names = {function.__name__ for function, kernels in compiled.items() if any(kernels.values())}
    assert names >= ({"block_forward", "block_back"} if is_long else {"self_attention", "through_heads"})
    monkeypatch.setattr("tinygrad_nn.fast.kernels.find_compiler", lambda: None)
    for found, wanted in zip(ours, results(), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-10)
