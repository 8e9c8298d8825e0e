"""The source that `explain` writes is right for each op in the registry, however it prints."""

import numpy as np
import pytest
from latex2mathml.converter import convert

import tinygrad_nn as tn
from tests.formulas.costs import gradients_of
from tests.ops.samples import sample_arguments
from tinygrad_nn.engine import REGISTRY

tn.ops.load_all()


@pytest.mark.parametrize("name", sorted(name for name, op in REGISTRY.items() if not op.random))
def test_source_agrees_with_the_engine(name):
    op = REGISTRY[name]
    arguments = sample_arguments(op, 0)
    roles = op.bind(tuple(range(len(arguments))))
    places = [i for key, rule in op.rules.items() if rule for i in np.ravel(roles[key]).astype(int)]
    inputs = {f"x{i}": arguments[i] for i in places if np.asarray(arguments[i]).dtype.kind == "f"} | {
        "w": 0.7
    }
    rest = [tn.Tensor(x) if isinstance(x, np.ndarray) else x for x in arguments]

    def cost(w, **given):
        return np.sum(np.sin(w * op(*[given.get(f"x{i}", x) for i, x in enumerate(rest)])))

    explanation = tn.explain(cost, **inputs)
    for formula in explanation.forward + explanation.backward:
        convert(formula.latex)
    assert "Thread" not in explanation.source
    ours = gradients_of(explanation)(**inputs)
    for key, expected in tn.grad(lambda inputs: cost(**inputs))(inputs).items():
        assert np.shape(ours[key]) == expected.shape
        np.testing.assert_allclose(ours[key], expected, rtol=1e-7, atol=1e-10)
