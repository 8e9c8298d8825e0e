"""Every op, and its gradient, compiled and plain."""

import os

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.compiler.comparing import assert_compiles_right, places_of_arrays
from tests.ops.samples import sample_arguments
from tinygrad_nn.engine import REGISTRY

tn.ops.load_all()
EFFORT = int(os.environ.get("TINYGRAD_NN_EFFORT", "1"))


def is_float(x):
    return isinstance(x, np.ndarray | np.generic) and x.dtype.kind == "f"


@pytest.mark.usefixtures("backend", "never_plain")
@pytest.mark.parametrize("op", REGISTRY.values(), ids=REGISTRY)
def test_value_and_gradient(op):
    @settings(max_examples=2 * EFFORT, phases=[Phase.generate])
    @given(st.integers(0, 2**32), st.sampled_from([np.float64, np.float32]))
    def check(seed, dtype):
        args = [np.asarray(x, dtype) if is_float(x) else x for x in sample_arguments(op, seed)]
        places = {name: np.atleast_1d(at).tolist() for name, at in op.bind(tuple(range(len(args)))).items()}
        given = places_of_arrays(op, args)
        tracked = [i for name, rule in op.rules.items() for i in places[name] if rule and is_float(args[i])]

        def value_and_gradient(*arrays):
            tensors = {
                i: tn.Tensor(x, requires_grad=i in tracked) for i, x in zip(given, arrays, strict=True)
            }
            out = op(*[tensors.get(i, arg) for i, arg in enumerate(args)])
            if out.requires_grad:
                out.backward(np.random.default_rng(seed).normal(size=out.shape))
            return out.detach(), [tensor.grad for tensor in tensors.values()]

        assert_compiles_right(value_and_gradient, [args[i] for i in given])

    check()
